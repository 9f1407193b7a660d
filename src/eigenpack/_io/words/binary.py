"""word2vec binary: the counts on a line, then each key, a space and its float32 values."""

from __future__ import annotations

import re

import numpy as np

from ..._core.errors import InputError
from ..._core.files import PathLike
from ..._core.limits import MAX_KEY_LENGTH, check_shape
from ..._core.vectors import Vectors
from ..source import READ_BYTES, RowSink, Source, cut_short, row_blocks, writing
from . import fasttext
from .shared import word_vectors, words_to_write


def read(source: Source) -> Vectors:
    sink, words, rest = RowSink(source), list[bytes](), b""
    with source.open() as stream:
        if stream.read(4) == fasttext.MAGIC:
            return fasttext.read(source)
        stream.seek(0)
        header = re.fullmatch(rb"(\d+) (\d+)\s*", stream.readline(40))
        if not header:
            raise InputError(
                f"{source} does not start with word2vec's two counts, or as fastText's models do. "
                "If it is of another kind, set format (--format)."
            )
        count, width = int(header[1]), int(header[2])
        check_shape(count, width, str(source))
        size = 4 * width
        while more := stream.read(READ_BYTES):
            data, at, rows = rest + more, 0, []
            if not words and re.match(rb"\S+( -?\d+\.\d+){%d}" % min(width, 4), data):
                raise InputError(
                    f"{source} is word2vec text, not binary. Set format (--format) to word2vec."
                )
            while 0 <= (space := data.find(b" ", at)) < len(data) - size:
                words.append(data[at:space].lstrip(b"\n"))
                rows.append(data[space + 1 : (at := space + 1 + size)])
            sink.append(np.frombuffer(b"".join(rows), "<f4").reshape(-1, width))
            if len(rest := data[at:]) > size + 4 * MAX_KEY_LENGTH:
                break
    if sink.count != count:
        raise cut_short(source, count, sink.count)
    if rest.strip():
        raise InputError(f"{source} has {len(rest):,} stray bytes after its {count:,} rows.")
    return word_vectors(source, words, sink.matrix())


def write(vectors: Vectors, path: PathLike, kind: str) -> None:
    words = words_to_write(vectors, path)
    with writing(path) as stream:
        stream.write(b"%d %d\n" % vectors.matrix.shape)
        for span, block in row_blocks(vectors):
            rows = zip(words[span], block.astype("<f4"), strict=True)
            stream.write(b"".join(b"%b %b\n" % (word, row.tobytes()) for word, row in rows))

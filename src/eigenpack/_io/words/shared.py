"""What the text and binary word-vector formats share."""

from __future__ import annotations

import re

import numpy as np

from ..._core.errors import InputError, listing, notify
from ..._core.files import PathLike
from ..._core.keys import as_keys, repeats
from ..._core.vectors import Vectors
from ..source import Source, notify_metadata_lost


def word_vectors(source: Source, words: list[bytes], matrix: np.ndarray) -> Vectors:
    try:
        names = [word.decode() for word in words]
    except UnicodeDecodeError:
        names = [word.decode(errors="backslashreplace") for word in words]
        broken = [name for name, word in zip(names, words, strict=True) if name.encode() != word]
        notify(
            f"{source}: {len(broken):,} key(s) are not whole UTF-8, and are kept with the stray "
            f"bytes spelled out: {listing(broken)}."
        )
    keys = as_keys(names)
    if len(again := repeats(keys)):
        notify(
            f"{source}: {len(again):,} key(s) repeat; the first of each is kept: "
            f"{listing(keys[again])}."
        )
        keys, matrix = np.delete(keys, again), np.delete(matrix, again, axis=0)
    return Vectors(matrix, keys=keys)


def words_to_write(vectors: Vectors, path: PathLike) -> list[bytes]:
    words = [str(key).encode() for key in vectors.keys.tolist()]
    if bad := [word.decode() for word in words if not re.fullmatch(rb"\S+", word)]:
        raise InputError(
            f"{path}: word-vector files cannot hold empty keys or keys with spaces, such as "
            f"{listing(bad)}. Replace the spaces, or write Parquet."
        )
    notify_metadata_lost(vectors, path)
    return words

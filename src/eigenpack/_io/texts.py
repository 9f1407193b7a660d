"""Reading texts: as running text for a corpus, or one to a row with keys and metadata."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import CorpusLike
from .._core.errors import InputError, listing
from .._core.files import existing
from .formats import BatchFormat, CellFormat, known_format, module_of
from .naming import find_column, plain_name
from .source import Options, Source, log, reading

if TYPE_CHECKING:
    import pyarrow as pa

_PIECE_CHARACTERS = 2**21  # of a corpus, read at once: more saves calls, and costs memory
_TEXT_NAMES = ("text", "content", "body", "document", "passage", "chunk", "sentence")
_TABLES = ("csv", "tsv", "xlsx", "parquet", "arrow", "jsonl")


def files_of(name: str | os.PathLike[str]) -> list[Path]:
    """A file; or those of a folder or a glob, in order, but for hidden ones."""
    name = os.path.expanduser(name)
    if not os.path.exists(name) and (matches := glob.glob(name, recursive=True)):
        return sorted(path for path in map(Path, matches) if path.is_file())
    if not (root := existing(name)).is_dir():
        return [root]
    inside = (path for path in root.rglob("*") if path.is_file())
    return sorted(
        p for p in inside if not any(part[0] == "." for part in p.relative_to(root).parts)
    )


def is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def running_text(corpus: CorpusLike, encoding: str = "utf-8-sig") -> Iterator[str | list[str]]:
    """Pieces of at most a few megabytes, cut between words; a document's last ends with a newline.

    The corpus is a path, or an iterable of paths, of texts, or of lists of tokens, which pass
    through.
    """
    if isinstance(corpus, str | os.PathLike):
        corpus = files_of(corpus)
    elif isinstance(corpus, list | tuple) and corpus and all(map(is_path, corpus)):
        corpus = map(Path, corpus)
    for item in corpus:
        if isinstance(item, os.PathLike):
            for path in files_of(item):
                yield from _pieces(Source(path, Options(encoding=encoding)))
        elif isinstance(item, str):
            yield f"{item}\n"
        elif isinstance(item, Iterable) and all(map(_is_str, tokens := list(item))):
            yield tokens
        else:
            raise InputError(
                f"The corpus holds {item!r:.60}; expected texts, lists of tokens, or paths."
            )


def _is_str(value: object) -> bool:
    return isinstance(value, str)


def _pieces(source: Source) -> Iterator[str]:
    rest = ""
    with reading(source), source.open_text(newline=None) as stream:
        while more := stream.read(_PIECE_CHARACTERS):
            if "\0" in more:
                raise UnicodeError("it holds zero bytes")
            text = rest + more
            cut = max(text.rfind(space) for space in " \n\t") + 1 or len(text)
            yield text[:cut]
            rest = text[cut:]
    yield f"{rest}\n"


@dataclass(frozen=True)
class Texts:
    texts: list[str]
    keys: np.ndarray | None
    metadata: pa.Table


def read_table(name: str, options: Options, format: str | None = None) -> tuple[pa.Table, bool]:
    """A whole table, whose first full row is its header; and whether every cell was text."""
    import pyarrow as pa

    from .grid import read_grid

    tables, from_text = [], False
    for path in files_of(name):
        source = Source(
            path, Options(header=options.header, encoding=options.encoding, sheet=options.sheet)
        )
        module = module_of(format or known_format(path) or "csv")
        with reading(source):
            from_text = isinstance(module, CellFormat)
            if isinstance(module, CellFormat):
                batches = read_grid(source, module.rows(source)).batches
            elif isinstance(module, BatchFormat):
                batches = module.batches(source)
            else:
                raise InputError(f"{path} is not a table; expected one of {listing(_TABLES, 9)}.")
            tables += [batch.table for batch in batches]
    if not tables:
        raise InputError(f"{name} has no rows.")
    return pa.concat_tables(tables, promote_options="permissive"), from_text


def read_texts(name: str, options: Options, format: str | None = None) -> Texts:
    """A table's column of text, a text file's lines, or a folder's files. The text stays as
    metadata."""
    import pyarrow as pa

    from .cells import typed, undefuse
    from .table_keys import is_text, split_keys

    paths = files_of(name)
    if not paths or (format or known_format(paths[0])) not in _TABLES:
        whole = ["".join(_pieces(Source(path, options))) for path in paths]
        if os.path.isfile(os.path.expanduser(name)):
            texts, keys = [line for line in whole[0].split("\n") if line.strip()], None
        else:
            texts = [text.strip() for text in whole]
            keys = np.array(
                [os.path.relpath(path, name if os.path.isdir(name) else ".") for path in paths],
                object,
            )
        if not texts:
            raise InputError(f"{name} holds no text.")
        return Texts(texts, keys, pa.table({"text": texts}))

    table, from_text = read_table(name, options, format)
    names = [column for column in table.column_names if is_text(table[column].type)]
    if options.columns:
        chosen = [find_column(name, column, names) for column in options.columns]
    elif len(chosen := [c for c in names if plain_name(c) in _TEXT_NAMES] or names) != 1:
        raise InputError(
            f"{name}: the text could be in any of {listing(chosen, 12)}. Name it with --columns."
        )
    if from_text:
        table = pa.table({column: undefuse(table[column]) for column in table.column_names})
    texts = [
        " ".join(filter(None, cells))
        for cells in zip(*(table[c].to_pylist() for c in chosen), strict=True)
    ]
    if blank := [row for row, text in enumerate(texts) if not text.strip()]:
        raise InputError(
            f"{name}: the row(s) {listing(blank)} (counting from 0) have no text. Drop them."
        )
    key = find_column(name, options.key, table.column_names) if options.key else options.key
    key_name, keys, rest = split_keys(
        name, table if key in chosen else table.drop_columns(chosen), key, [], from_text
    )
    log.info(
        "%s: texts are from %s; keys are %s",
        name,
        listing(chosen),
        f"from {key_name!r}" if key_name is not None else "row numbers",
    )
    others = {c: typed(rest[c], ".") if from_text else rest[c] for c in rest.column_names}
    return Texts(texts, keys, pa.table({c: table[c] for c in chosen if c != key_name} | others))

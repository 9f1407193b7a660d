"""Reading texts one to a row, with keys and metadata, a batch at a time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._core.column_fit import is_text
from .._core.errors import InputError, listing, notify
from .._core.records import REMAINING
from .._core.vectors import Vectors
from .._documents.kinds import kind_of
from .._documents.plain import cleaned, marked_encoding
from .._io import formats
from .._io.naming import TEXT_NAMES, find_column, plain_name
from .._io.options import refuse_unused
from .._io.source import Options, Source, codec_name, log, reading
from .._io.text_files import files_of
from .document_files import files_named, texts_of

if TYPE_CHECKING:
    import pyarrow as pa

_TEXTS_AT_ONCE = 2048  # A batch ends at this many texts. More needs less padding, and more memory.
_CHARACTERS_AT_ONCE = 2**22  # A batch also ends at this many characters. More takes more memory.
_BEIR_COLUMNS = {"_id", "title", "text"}  # A table with these is embedded as BEIR does it.
_WITHOUT_LINES = ("html", "pdf", "word", "notebook")  # Such a file is always one text.


@dataclass(frozen=True)
class Texts:
    """A batch of texts, with their keys and metadata. `keys` is None if the rows are numbered."""

    texts: list[str]
    keys: np.ndarray | None
    metadata: pa.Table
    columns: tuple[str, ...] = ("text",)  # the columns of the metadata that hold the texts


def read_texts(name: str, options: Options, format: str | None = None) -> Texts:
    """Read all the texts of the table, text file or folder at the path `name`, as one batch."""
    import pyarrow as pa

    each = list(text_batches(name, options, format, skips_blank=False))
    keys = [batch.keys for batch in each if batch.keys is not None]
    return Texts(
        [text for batch in each for text in batch.texts],
        np.concatenate(keys) if keys else None,
        pa.concat_tables([batch.metadata for batch in each]),
        each[0].columns,
    )


def text_batches(
    name: str,
    options: Options,
    format: str | None = None,
    whole: bool = False,
    skips_blank: bool = True,
) -> Iterator[Texts]:
    """Yield the texts at the path `name` in batches, with each text also kept as metadata.

    A table gives its text column, a text file gives its lines, and a folder gives one text for each
    file. If `whole` is true, a single file is one text too, and white space is not stripped.
    `skips_blank` is as `table_batches` takes it.
    """
    files, is_file = files_named(name), os.path.isfile(os.path.expanduser(name))
    paths = list(files.paths.values())
    if _are_tables(name, paths, format, is_file):
        table, from_text = read_table(name, options, format)
        yield from table_batches(name, table, from_text, options, skips_blank)
        return
    refuse_unused(name, replace(options, key=options.key or None), ("encoding",))
    encoding = codec_name(options.encoding)
    named: Iterable[tuple[str | None, str]] = texts_of(files, encoding)
    if is_file and not whole and kind_of(paths[0]).name not in _WITHOUT_LINES:
        named = _lines(Source(paths[0], options))
    elif not whole:
        named = ((key, text.strip()) for key, text in named)
    empty = True
    for batch in batched(named):
        empty = False
        yield replace(batch, keys=None) if options.key is False else batch
    if empty:
        raise InputError(
            f"{name} holds no text{'' if is_file else ' that is not hidden or ignored'}."
        )


def _are_tables(name: str, paths: list[Path], format: str | None, is_file: bool) -> bool:
    """Return whether the files are all parts of one table. Ignore files often name such data."""
    if format:
        return format in formats.TEXT_TABLES
    if any(formats.known_format(path, asked=True) not in formats.TEXT_TABLES for path in paths):
        return False
    kinds = {formats.known_format(path, is_file) for path in paths or files_of(name)}
    return not kinds.isdisjoint(formats.TEXT_TABLES)


def batched(named: Iterable[tuple[str | None, str]]) -> Iterator[Texts]:
    """Gather pairs of a key and a text into batches. Either every key is None or no key is."""
    import pyarrow as pa

    named = iter(named)
    while True:
        keys, texts, size = [], [], 0
        for key, text in islice(named, _TEXTS_AT_ONCE):
            keys.append(key)
            texts.append(text)
            if (size := size + len(text)) > _CHARACTERS_AT_ONCE:
                break
        if not texts:
            return
        try:
            table = pa.table({"text": pa.array(texts, pa.string())})
        except UnicodeError as error:
            raise InputError(f"A text is not valid Unicode: {error}.") from None
        yield Texts(texts, None if keys[0] is None else np.array(keys, object), table)


def _lines(source: Source) -> Iterator[tuple[None, str]]:
    with reading(source), source.open() as stream:
        encoding = marked_encoding(stream.read(3), source.options.encoding)
    source = Source(source.path, replace(source.options, encoding=encoding))
    with reading(source), source.open_text(newline=None) as stream:
        for line in map(cleaned, stream):
            if "\0" in line:
                raise UnicodeError("it holds zero bytes")
            if line.strip():
                yield None, line.removesuffix("\n")


def read_table(name: str, options: Options, format: str | None) -> tuple[pa.Table, bool]:
    """Return the table at the path `name`, and whether its format is untyped, as CSV is."""
    from .._io.tables.sparse import move_sparse
    from .._io.tables.spill import TableSink

    sink, from_text = TableSink(), False
    named = [options.key, *(options.columns or ()), *(options.exclude or ())]
    layout = Options(header=options.header, encoding=options.encoding, sheet=options.sheet)
    for path in files_of(name):
        kind = format or formats.known_format(path, asked=True) or "csv"
        module = formats.module_of(kind)
        refuse_unused(path, options, set(formats.FORMATS[kind].options) - {"binary"})
        with reading(source := Source(path, layout)):
            from_text = isinstance(module, formats.CellFormat)
            if isinstance(module, formats.CellFormat):
                batches = module.table(source).batches((), ".")
            elif isinstance(module, formats.BatchFormat):
                batches = module.batches(source)
            else:
                expected = listing(formats.TEXT_TABLES, len(formats.TEXT_TABLES))
                raise InputError(f"{path} is not a table; expected one of {expected}.")
            for batch in batches:
                is_json = kind in ("json", "jsonl")
                sink.append(move_sparse([batch.table], named)[0] if is_json else batch.table)
    if not sink.count:
        raise InputError(f"{name} has no rows.")
    return sink.table(), from_text


def table_batches(
    name: str, table: pa.Table, from_text: bool, options: Options, skips_blank: bool = False
) -> Iterator[Texts]:
    """Yield a table's texts in batches. Several columns of text are joined with spaces.

    `from_text` says that every cell is text, so that the other columns' types must be inferred.
    A row without text is left out with a notice if `skips_blank` is true, and is otherwise an
    error.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from .._io.key_column import split_keys
    from .._io.tables.cells import infer_type
    from .._io.tables.typed import plain_table

    left_out = [find_column(name, column, table.column_names) for column in options.exclude or ()]
    table = plain_table(table.drop_columns(left_out))
    chosen = _text_columns(name, table, options)
    if (
        not options.columns
        and {*table.column_names} >= _BEIR_COLUMNS
        and is_text(table["title"].type)
    ):
        chosen = ["title", "text"]
    filled = np.zeros(len(table), bool)
    for column in chosen:
        text = table[column]
        filled |= np.asarray(pc.match_substring_regex(text, r"[^\s\pZ]").fill_null(False), bool)
    blank = f"{name}: the row(s) {listing(np.flatnonzero(~filled))} (counting from 0) have no text"
    if not (filled.any() if skips_blank else filled.all()):
        raise InputError(f"{blank}. Drop them.")
    key = find_column(name, options.key, table.column_names) if options.key else options.key
    candidates = table if key in chosen else table.drop_columns(chosen)
    key_name, keys, rest = split_keys(name, candidates, key, from_text)
    keys_from = "row numbers" if key_name is None else f"from {key_name!r}"
    log.info("%s: texts are from %s; keys are %s", name, listing(chosen), keys_from)
    kept = {c: table[c] for c in chosen if c != key_name}
    mark = options.decimal or "."
    others = {c: infer_type(rest[c], mark) if from_text else rest[c] for c in rest.column_names}
    metadata = pa.table(kept | others)
    table = table.select(chosen)
    if not filled.all():
        notify(f"{blank}, so {np.count_nonzero(~filled):,} row(s) were left out.")
        table, metadata = table.filter(filled), metadata.filter(filled)
        keys = np.flatnonzero(filled) if keys is None else keys[filled]
    for start in range(0, len(table), _TEXTS_AT_ONCE):
        span = slice(start, start + _TEXTS_AT_ONCE)
        rows = zip(*(column.to_pylist() for column in table[span].columns), strict=True)
        texts = [" ".join(filter(None, cells)) for cells in rows]
        yield Texts(texts, None if keys is None else keys[span], metadata[span], tuple(kept))


def batches_of_vectors(vectors: Vectors, options: Options) -> Iterator[Texts]:
    """Yield the texts in the metadata of some vectors, with their keys and all their fields."""
    table = vectors.metadata
    names = [c for c in table.column_names if is_text(table[c].type)] if table else []
    if table is None or not (options.columns or "text" in names):
        raise InputError("The vectors have no field 'text' to embed. Name theirs with columns.")
    chosen = [find_column("The vectors", column, names) for column in options.columns or ["text"]]
    for start in range(0, len(table), _TEXTS_AT_ONCE):
        span = slice(start, start + _TEXTS_AT_ONCE)
        rows = list(zip(*(table[column][span].to_pylist() for column in chosen), strict=True))
        if lacking := [n for n, cells in enumerate(rows, start) if set(cells) == {None}]:
            raise InputError(
                f"The row(s) {listing(vectors.keys[lacking])} have no text. Drop them."
            )
        keys = None if vectors.labels.keys is None else vectors.keys[span]
        yield Texts(
            [" ".join(filter(None, cells)) for cells in rows], keys, table[span], (*chosen,)
        )


def _text_columns(name: str, table: pa.Table, options: Options) -> list[str]:
    """Return the columns that were asked for, or else the one likely column of text."""
    names = [c for c in table.column_names if is_text(table[c].type) and c != REMAINING]
    if options.columns:
        return [find_column(name, column, names) for column in options.columns]
    if len(chosen := [c for c in names if plain_name(c) in TEXT_NAMES] or names) == 1:
        return chosen
    fault = f"the text could be in any of {listing(chosen, 12)}" if chosen else "no column is text"
    raise InputError(f"{name}: {fault}. Name it with columns (--columns).")


def table_texts(name: str, options: Options) -> Iterator[str]:
    """Yield the non-empty cells of the text columns of the table at the path `name`."""
    return texts_in(name, read_table(name, options, None)[0], options)


def texts_in(name: str, table: pa.Table, options: Options) -> Iterator[str]:
    """Yield the cells of a table's columns of text, for a corpus. Empty cells are skipped."""
    for column in _text_columns(name, table, options):
        for start in range(0, len(table), _TEXTS_AT_ONCE):
            yield from filter(None, table[column][start : start + _TEXTS_AT_ONCE].to_pylist())

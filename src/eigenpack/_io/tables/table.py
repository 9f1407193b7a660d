"""From batches of any table to vectors, keys and metadata."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.accepted import Json
from ..._core.errors import InputError, listing, notify
from ..._core.model import model_record
from ..._core.progress import track
from ..._core.vectors import Vectors
from ..naming import choose_vector, features_among, find_column, unused_name
from ..source import Options, RowSink, log, row_blocks
from .cells import Place, is_vector, parse_numbers, split_vectors, typed, undefuse
from .keys import is_text, split_keys
from .totals import without_totals

_JUDGED_CELLS = 20  # of a text column that may hold vectors: more is surer, and slower
Kinds = dict[str, str]  # each column's name, and "number", "vector" or "other"
NOTE = b"eigenpack"  # in the schema of a table that we wrote: which column is what, and the model


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    place: Place


def numbered_batches(name: object, tables: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[Batch]:
    first = 0
    for table in map(pa.table, tables):
        table.validate(full=True)
        yield Batch(table, partial(_row_place, name, first))
        first += len(table)


def _row_place(name: object, first: int, row: int) -> str:
    return f"{name}, row {first + row:,} (counting from 0)"


def from_arrow(name: object, batches: Iterator[Batch], options: Options) -> Vectors:
    first = next(batches, None)
    if first is None:
        raise InputError(f"{name} holds no vectors.")
    notes = first.table.schema.metadata or {}
    if len(set(first.table.column_names)) < first.table.num_columns:
        raise InputError(
            f"{name} has columns of the same name: {listing(first.table.column_names, 12)}."
        )
    try:
        ours = json.loads(notes.get(NOTE, b"{}"))
        index = [
            c
            for c in json.loads(notes.get(b"pandas", b"{}")).get("index_columns", [])
            if isinstance(c, str)
        ]
        options = replace(
            options,
            key=ours.get("key")
            if options.key is None and ours.get("key") in (False, *first.table.column_names)
            else options.key,
            columns=options.columns
            or (
                ours["columns"]
                if set(ours.get("columns", [None])) <= set(first.table.column_names)
                else None
            ),
        )
    except (ValueError, AttributeError, TypeError):
        raise InputError(f"{name} is damaged: the notes in its schema cannot be read.") from None
    kinds = {c: "other" if c in index else _kind(first.table[c]) for c in first.table.column_names}
    vectors = from_batches(
        name, kinds, chain([first], batches), options, index=index, model=ours.get("model")
    )
    vectors.origin.lossy = bool(ours.get("lossy"))
    return vectors


def _is_list(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _kind(column: pa.ChunkedArray) -> str:
    kind = (
        column.type.storage_type if isinstance(column.type, pa.BaseExtensionType) else column.type
    )
    if is_text(kind):
        cells = [cell for cell in column[:_JUDGED_CELLS].to_pylist() if cell]
        return "vector" if cells and 2 * sum(map(is_vector, cells)) > len(cells) else "other"
    return (
        "vector"
        if _is_list(kind) and _is_numeric(kind.value_type)
        else "number"
        if _is_numeric(kind)
        else "other"
    )


def from_batches(
    name: object,
    kinds: Kinds,
    batches: Iterable[Batch],
    options: Options,
    *,
    decimal: str | None = None,
    index: list[str] | None = None,
    model: Json = None,
) -> Vectors:
    """A decimal mark says that every cell is text."""
    key = find_column(name, options.key, list(kinds)) if options.key else options.key
    chosen, in_one_cell = _vector_columns(
        name, {c: kind for c, kind in kinds.items() if c != key}, options
    )
    sink, others, present, empty_places = RowSink(name), [], [], list[str]()
    for batch in track(batches, "Reading"):
        if lacking := [column for column in chosen if column not in batch.table.schema.names][:1]:
            raise InputError(
                f"{batch.place(0)}: the column {lacking[0]!r} is missing from here on."
            )
        block, has_vector = (
            _cell_vectors(batch, chosen[0])
            if in_one_cell
            else _features(batch, chosen, decimal or ".")
        )
        sink.append(block)
        present.append(has_vector)
        empty_places += map(
            batch.place, np.flatnonzero(~has_vector)[: 3 - len(empty_places)].tolist()
        )
        others.append(batch.table.drop_columns(chosen))
    matrix, kept = sink.matrix(), np.concatenate(present)
    if empty_places:
        notify(
            f"{len(kept) - len(matrix):,} row(s) have no vector, and are left out: "
            f"{'; '.join(empty_places)}."
        )

    rest = pa.concat_tables(others, promote_options="permissive")
    rest = pa.table({c: _simple(rest[c], decimal is not None) for c in rest.column_names})
    if empty_places and rest.num_columns:
        rest = rest.filter(kept)
    if decimal is not None and not in_one_cell:
        count = without_totals(name, matrix, rest)
        matrix, rest = matrix[:count], rest.slice(0, count)
    key_name, keys, rest = split_keys(name, rest, key, index or [], decimal is not None)
    if decimal is not None:
        texts = {c: typed(rest[c], decimal) for c in rest.column_names}
        rest = pa.table(
            {c: v for c, v in texts.items() if v.null_count < len(v) or not c.startswith("column ")}
        )
    if keys is None and empty_places:
        keys = np.flatnonzero(kept)[: len(matrix)]
    log.info(
        "%s: vectors are from %s; keys are %s%s",
        name,
        f"the column {chosen[0]!r}"
        if len(chosen) == 1
        else f"the {len(chosen):,} columns {listing(chosen)}",
        "row numbers"
        if key_name is None
        else f"from {key_name!r}"
        if key_name
        else "from the unnamed first column",
        f"; metadata is {listing(rest.column_names, 8)}" if rest.num_columns else "",
    )
    vectors = Vectors(matrix, keys=keys, metadata=rest, model=model)
    vectors.origin.features, vectors.origin.key_name = None if in_one_cell else chosen, key_name
    return vectors


def _simple(column: pa.ChunkedArray, from_text: bool) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    return undefuse(column) if from_text else column


def _vector_columns(name: object, kinds: Kinds, options: Options) -> tuple[list[str], bool]:
    """The columns that hold the vectors, and whether each is whole in one cell."""
    if options.columns is not None:
        chosen = [find_column(name, column, list(kinds)) for column in options.columns]
        if not chosen or len(set(chosen)) < len(chosen):
            raise InputError(
                f"columns is {options.columns!r}; expected one or more distinct names."
            )
        return chosen, len(chosen) == 1 and kinds[chosen[0]] != "number"
    if whole := [column for column, kind in kinds.items() if kind == "vector"]:
        return [choose_vector(name, whole, "column")], True
    if chosen := features_among([column for column, kind in kinds.items() if kind == "number"]):
        return chosen, False
    raise InputError(
        f"{name} has no column of vectors or of numbers among {listing(kinds, 12)}. "
        "Name it with columns (--columns), or make vectors of text with `eigenpack embed`."
    )


def _features(batch: Batch, names: list[str], decimal: str) -> tuple[np.ndarray, np.ndarray]:
    columns = []
    for name in names:
        column = batch.table[name].combine_chunks()
        if is_text(column.type):
            place = lambda row, name=name: f"{batch.place(row)}, column {name!r}"  # noqa: E731
            columns.append(parse_numbers(column.cast(pa.string()), decimal, place))
        elif pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            columns.append(column.to_numpy(zero_copy_only=False))
        elif (
            _is_numeric(column.type)
            or pa.types.is_boolean(column.type)
            or pa.types.is_null(column.type)
        ):
            columns.append(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
        else:
            raise InputError(
                f"{batch.place(0)}: the column {name!r} holds {column.type}; expected numbers."
            )
    block = np.array(columns).T
    present = ~np.isnan(block).all(axis=1)
    return block if present.all() else block[present], present


def _cell_vectors(batch: Batch, name: str) -> tuple[np.ndarray, np.ndarray]:
    def place(row: int) -> str:
        return f"{batch.place(row)}, column {name!r}"

    column = batch.table[name].combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_null(column.type):
        return np.empty((0, 1)), np.zeros(len(column), bool)
    if is_text(column.type):
        column = split_vectors(column.cast(pa.large_string()), place)
    if not _is_list(column.type) or pa.types.is_nested(column.type.value_type):
        raise InputError(f"{place(0)} holds {column.type}; expected lists of numbers.")
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    rows = np.flatnonzero(lengths)
    width = int(np.median(lengths[rows[: len(rows) - 1 | 1]])) if len(rows) else 1
    if len(odd := rows[lengths[rows] != width]):
        raise InputError(
            f"{place(int(odd[0]))} has {lengths[odd[0]]:,} values; expected {width:,}, "
            "as in the others."
        )
    flat = column.flatten()
    if is_text(flat.type):
        values = parse_numbers(flat, ".", lambda at: place(int(rows[at // width])))
    else:
        plain = pa.types.is_floating(flat.type) or pa.types.is_integer(flat.type)
        values = (flat if plain else flat.cast(pa.float64())).to_numpy(zero_copy_only=False)
    return values.reshape(len(rows), width), lengths > 0


def labels_of(vectors: Vectors) -> tuple[pa.Table, dict[str, Json]]:
    """The keys and metadata as one table, and the note that says which is which."""
    names = [] if vectors.metadata is None else vectors.metadata.column_names
    columns = [] if vectors.metadata is None else vectors.metadata.columns
    key = vectors.labels.keys is not None and unused_name(vectors.origin.key_name or "key", names)
    if key:
        names, columns = [key, *names], [pa.array(vectors.keys), *columns]
    note = {"key": key, "model": model_record(vectors.model), "lossy": vectors.origin.lossy}
    return pa.table(columns, names=names), note


def to_tables(vectors: Vectors) -> Iterator[pa.Table]:
    """A column a feature where the features have names, or else one column of vectors."""
    labels, note = labels_of(vectors)
    names = [
        unused_name(name, labels.column_names) for name in vectors.origin.features or ["vector"]
    ]
    notes = {NOTE: json.dumps({**note, "columns": names})}
    for span, block in row_blocks(vectors):
        values = (
            list(block.T)
            if vectors.origin.features
            else [pa.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])]
        )
        columns = [column[span] for column in labels.columns]
        yield pa.table([*columns, *values], names=[*labels.column_names, *names], metadata=notes)

"""JSON Lines: an object on each line, or a bare list of numbers."""

from __future__ import annotations

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..._core.accepted import Json
from ..._core.errors import InputError
from ..._core.files import PathLike
from ..._core.results import plain
from ..._core.vectors import Vectors
from ..source import READ_BYTES, Source, writing
from .table import Batch, from_arrow, to_tables


def batches(source: Source) -> Iterator[Batch]:
    done, names = 0, dict[str, None]()
    with source.open_text() as stream:
        while lines := stream.readlines(READ_BYTES):
            numbers = [number for number, line in enumerate(lines, done + 1) if line.strip()]
            records = [_record(source, number, lines[number - done - 1]) for number in numbers]
            done += len(lines)
            names |= {name: None for record in records for name in record}
            if records:
                table = pa.table({name: _column(source, name, records) for name in names})
                yield Batch(table, lambda row, numbers=numbers: f"{source}, line {numbers[row]:,}")  # type: ignore[misc]


def _record(source: Source, number: int, line: str) -> dict[str, Json]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source}, line {number:,}: expected one whole JSON object on each line ({error})."
        ) from None
    return record if isinstance(record, dict) else {"vector": record}


def _column(source: Source, name: str, records: list[dict[str, Json]]) -> pa.Array:
    values = [record.get(name) for record in records]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        if any(isinstance(value, list | dict) for value in values):
            raise InputError(
                f"{source}: the field {name!r} holds values of different kinds ({error})."
            ) from None
        return pa.array(
            [
                value if value is None or isinstance(value, str) else json.dumps(value)
                for value in values
            ]
        )


def read(source: Source) -> Vectors:
    return from_arrow(source, batches(source), source.options)


def write(vectors: Vectors, path: PathLike, kind: str) -> None:
    with writing(path) as stream:
        for table in to_tables(vectors):
            columns = [_values(column) for column in table.columns]
            for row in zip(*columns, strict=True):
                record = dict(zip(table.column_names, row, strict=True))
                stream.write(f"{json.dumps(record, ensure_ascii=False)}\n".encode())


def _values(column: pa.ChunkedArray) -> list[Json]:
    if pa.types.is_fixed_size_list(column.type) and not column.null_count:
        flat = column.combine_chunks().flatten().to_numpy(zero_copy_only=False)
        if flat.dtype.kind in "iuf" and np.isfinite(flat).all():
            return list(flat.reshape(len(column), column.type.list_size).tolist())
    return list(plain(column.to_pylist()))

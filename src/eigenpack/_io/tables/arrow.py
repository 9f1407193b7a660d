"""Arrow files and streams, and tables in memory."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from ..._core.accepted import VectorsLike
from ..._core.errors import InputError
from ..._core.files import PathLike
from ..._core.matrix import is_instance
from ..._core.vectors import Vectors
from ..source import Options, Source, writing
from .output import to_tables
from .table import Batch
from .typed import from_typed, numbered_batches


def batches(source: Source) -> Iterator[Batch]:
    with source.open() as stream:
        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        # A mapped file cannot be made to allocate what a damaged header claims.
        data = stream if source.zipped else pa.memory_map(str(source.path))
        reader = pa.ipc.open_file(data) if is_file else pa.ipc.open_stream(data)
        parts = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        count = None
        if is_file and b"pandas" in (reader.schema.metadata or {}):
            count = sum(len(reader.get_batch(n)) for n in range(reader.num_record_batches))
        yield from numbered_batches(source, parts, count)


def read(source: Source) -> Vectors:
    return from_typed(source, batches(source), source.options)


def read_object(table: VectorsLike, options: Options) -> Vectors:
    try:
        if is_instance(table, "pandas", "DataFrame"):
            numbered = table.index.name is None and table.index.equals(
                type(table)(index=range(len(table))).index
            )
            table = pa.Table.from_pandas(table.rename(columns=str), preserve_index=not numbered)
        streamed = isinstance(table, pa.RecordBatchReader)
        parts, count = (table, None) if streamed else ([table], len(table))
        return from_typed("The table", numbered_batches("The table", parts, count), options)
    except pa.ArrowException as error:
        raise InputError(f"The table cannot be read: {error}") from None


def write(vectors: Vectors, path: PathLike, kind: str) -> None:
    first = next(tables := to_tables(vectors))
    with writing(path) as stream, pa.ipc.new_file(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)

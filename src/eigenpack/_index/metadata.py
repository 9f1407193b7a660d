"""An index's metadata, which stays as Arrow bytes until a filter or a hit needs it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._core.errors import FormatError, InputError

if TYPE_CHECKING:
    import pyarrow as pa


class Metadata:
    def __init__(self, count: int, source: pa.Table | np.ndarray) -> None:
        self._count, self._source = count, source

    @cached_property
    def table(self) -> pa.Table:
        import pyarrow as pa

        if not isinstance(self._source, np.ndarray):
            return self._source
        try:
            table = pa.ipc.open_stream(pa.py_buffer(self._source)).read_all()
            table.validate(full=True)
            if len(table) != self._count:
                raise ValueError(f"{len(table):,} rows for {self._count:,} vectors")
            return table.rename_columns(table.column_names)  # which decodes the names
        except (pa.ArrowException, OSError, ValueError) as error:
            raise FormatError(
                f"The index's metadata is damaged ({error}). Pack it again."
            ) from None

    @cached_property
    def stored(self) -> np.ndarray:
        if isinstance(self._source, np.ndarray):
            return self._source
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._source.schema) as writer:
            writer.write_table(self._source.combine_chunks())
        return np.frombuffer(sink.getvalue(), np.uint8)


def stacked(parts: Sequence[tuple[int, Metadata | None]]) -> pa.Table | None:
    """One table from runs of rows, each with its count. Columns that a run lacks are null."""
    present = [metadata.table for _, metadata in parts if metadata]
    if not present:
        return None
    import pyarrow as pa

    name = present[0].column_names[0]
    tables = [part.table if part else pa.table({name: pa.nulls(count)}) for count, part in parts]
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The metadata does not match the index's: {error}.") from None


def completed(new: pa.Table | None, old: pa.Table | None) -> pa.Table | None:
    """The new table, with the old one's columns that it lacks."""
    if new is None or old is None:
        return old if new is None else new
    for name in old.column_names:
        if name not in new.column_names:
            new = new.append_column(name, old[name])
    return new


def for_index(table: pa.Table | None) -> Metadata | None:
    """With categories and views spelled out, so that tables from any source can be joined."""
    if table is None:
        return None
    import pyarrow as pa

    def simple(kind: pa.DataType) -> pa.DataType:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    columns = [column.cast(simple(column.type)) for column in table.columns]
    return Metadata(len(table), pa.table(columns, names=table.column_names))

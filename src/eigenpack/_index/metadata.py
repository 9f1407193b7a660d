"""An index's metadata, which stays as Arrow bytes until a filter or a hit needs it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Json
from .._core.errors import FormatError, InputError
from .._core.results import plain

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Metadata:
    """Of one segment. The bytes are its own, so nothing that the caller does can change them."""

    count: int
    stored: np.ndarray  # an Arrow IPC stream
    trusted: bool = False  # written by this process, and not read from a file

    @classmethod
    def of(cls, table: pa.Table | None) -> Metadata | None:
        if table is None:
            return None
        import pyarrow as pa

        from .column_types import in_one_piece, simplified

        table = in_one_piece(simplified(table))

        def write(sink: pa.NativeFile) -> None:
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)

        write(counter := pa.MockOutputStream())
        buffer = pa.allocate_buffer(counter.size())
        write(pa.FixedSizeBufferWriter(buffer))
        return cls(len(table), np.frombuffer(buffer, np.uint8), trusted=True)

    @cached_property
    def table(self) -> pa.Table:
        import pyarrow as pa

        from .column_types import in_one_piece

        try:
            table = pa.ipc.open_stream(pa.py_buffer(self.stored)).read_all()
            if self.trusted:
                return table
            table.validate(full=True)
            if len(table) != self.count:
                raise ValueError(f"{len(table):,} rows for {self.count:,} vectors")
            return in_one_piece(table.rename_columns(table.column_names))  # decodes the names
        except (pa.ArrowException, OSError, ValueError) as error:
            raise FormatError(
                f"The index's metadata is damaged ({error}). Pack it again."
            ) from None

    def __reduce__(self) -> tuple[type[Metadata], tuple[int, np.ndarray]]:
        return Metadata, (self.count, self.stored)


@dataclass(frozen=True, eq=False)
class Columns:
    """The metadata of several segments as one. A column that a segment lacks is null there."""

    starts: np.ndarray  # each segment's first row, and then the count
    segments: tuple[Metadata | None, ...]  # not all None

    @cached_property
    def schema(self) -> pa.Schema:
        return stacked([(0, own.table.slice(0, 0)) for own in self.segments if own]).schema

    @cached_property
    def table(self) -> pa.Table:
        counts = np.diff(self.starts).tolist()
        return stacked(
            [(n, own.table if own else None) for n, own in zip(counts, self.segments, strict=True)]
        )

    def at(self, rows: np.ndarray) -> pa.Table:
        """Null for a row of -1. It reads only those rows, however large the index."""
        from .column_types import in_one_piece, taken

        owners = np.searchsorted(self.starts, rows, "right") - 1
        if len(self.segments) == 1 and (only := self.segments[0]) and not owners.any():
            return taken(only.table, rows)
        places, done = np.full(len(rows), -1), 0
        tables = [(0, self.schema.empty_table())]
        for owner in np.unique(owners[rows >= 0]).tolist():
            if own := self.segments[owner]:
                some = np.flatnonzero(owners == owner)
                places[some] = np.arange(done, done := done + len(some))
                tables.append((len(some), taken(own.table, rows[some] - self.starts[owner])))
        return taken(in_one_piece(stacked(tables)), np.ma.masked_less(places, 0))

    def dicts_at(self, rows: np.ndarray) -> list[dict[str, Json]]:
        return list(plain(self.at(rows).to_pylist()))

    def fitted(self, new: pa.Table | None, replaced: np.ndarray) -> pa.Table | None:
        """New rows in the types of these columns. Each takes the columns that it lacks from the
        row that it replaces, or -1. Raises InputError now if a save could not join them."""
        if new is None:
            return self.at(replaced) if (replaced >= 0).any() else None
        from .column_types import conformed, simplified

        new = conformed(simplified(new), self.schema)
        lacking = [name for name in self.schema.names if name not in new.column_names]
        if lacking and (replaced >= 0).any():
            old = self.at(replaced)
            for name in lacking:
                new = new.append_column(name, old[name])
        joined = stacked([(0, self.schema.empty_table()), (len(new), new)])
        if any(joined.schema.field(field.name).type != field.type for field in self.schema):
            stacked([(len(self.table), self.table), (len(new), new)])  # the old values must fit
        return joined


def stacked(tables: Sequence[tuple[int, pa.Table | None]]) -> pa.Table:
    """One table from several, each with its count of rows."""
    import pyarrow as pa

    name = next(table for _, table in tables if table is not None).column_names[0]
    filled = [pa.table({name: pa.nulls(n)}) if table is None else table for n, table in tables]
    try:
        return pa.concat_tables(filled, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The metadata does not match the index's: {error}.") from None

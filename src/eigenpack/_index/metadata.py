"""An index's metadata, which stays as Arrow bytes until a filter or a hit needs it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Json
from .._core.column_fit import sparse_columns
from .._core.errors import FormatError
from .._core.recent import RECENT_FIELDS, recently
from .._core.records import REMAINING
from .._core.results import json_ready
from .._core.values import Record
from .._filters.conditions import Test, distinct
from .._metadata.stacking import stacked

if TYPE_CHECKING:
    import pyarrow as pa

    from .._filters.field_values import FieldValues, Reader


@dataclass(frozen=True, eq=False)
class Metadata:
    """One segment's metadata. It is a copy, so later edits to a user's table cannot reach it."""

    count: int
    # This is an Arrow IPC stream or, after an update, a table that shares the unchanged columns.
    source: np.ndarray | pa.Table
    trusted: bool = False  # This process wrote it, so it needs no validating.
    _fields: dict[str, list[FieldValues]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, table: pa.Table | None) -> Metadata | None:
        """Copy a user's table, converting its columns to the Arrow types that an index stores.

        Return None if `table` is None.
        """
        if table is None:
            return None
        from .._metadata.column_types import stored_form

        return cls.copy_of(stored_form(table))

    @classmethod
    def copy_of(cls, table: pa.Table) -> Metadata:
        """Copy a table whose columns already have the Arrow types that an index stores."""
        from .._metadata.column_types import in_one_piece

        return cls(len(table), _stream(in_one_piece(table)), trusted=True)

    @property
    def stored(self) -> np.ndarray:
        """Return the bytes of the Arrow IPC stream."""
        return self.source if isinstance(self.source, np.ndarray) else _stream(self.source)

    @property
    def nbytes(self) -> int:
        """Return the size of `stored`, without writing the stream."""
        return self.source.nbytes if isinstance(self.source, np.ndarray) else _size(self.source)

    @cached_property
    def table(self) -> pa.Table:
        if not isinstance(self.source, np.ndarray):
            return self.source
        import pyarrow as pa

        from .._metadata.column_types import in_one_piece

        try:
            table = pa.ipc.open_stream(pa.py_buffer(self.source)).read_all()
            if self.trusted:
                return table
            table.validate(full=True)
            if len(table) != self.count:
                raise ValueError(f"{len(table):,} rows for {self.count:,} vectors")
            # A snapshot of release 0.2.0 marks its columns of JSON text, which are read as text.
            fields = [f if f.name == REMAINING else pa.field(f.name, f.type) for f in table.schema]
            return in_one_piece(pa.Table.from_arrays(table.columns, schema=pa.schema(fields)))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise FormatError(
                f"The index's metadata is damaged ({error}). Pack it again."
            ) from None

    def parts_of(self, name: str) -> tuple[list[FieldValues], Reader]:
        """Return the values of the field `name`, grouped by type for filtering, and a reader.

        The reader fetches given rows' complete values, for those too long to be held in the groups.
        """
        from .._filters.table_fields import field_in, whole_values

        parts = recently(self._fields, name, partial(field_in, self.table, name), RECENT_FIELDS)
        return parts, partial(whole_values, self.table, name)

    def __reduce__(self) -> tuple[type[Metadata], tuple[int, np.ndarray]]:
        return Metadata, (self.count, self.stored)


def _write(table: pa.Table, sink: pa.NativeFile) -> None:
    import pyarrow as pa

    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def _size(table: pa.Table) -> int:
    import pyarrow as pa

    _write(table, counter := pa.MockOutputStream())
    return int(counter.size())


def _stream(table: pa.Table) -> np.ndarray:
    import pyarrow as pa

    buffer = pa.allocate_buffer(_size(table))
    _write(table, pa.FixedSizeBufferWriter(buffer))
    return np.frombuffer(buffer, np.uint8)


@dataclass(frozen=True, eq=False)
class Columns:
    """Several segments' metadata as one table. A column is null in a segment that lacks it."""

    starts: np.ndarray  # each segment's first row, followed by the total number of rows
    segments: tuple[Metadata | None, ...]  # At least one is not None.

    @cached_property
    def schema(self) -> pa.Schema:
        first, *others = (segment.table.schema for segment in self.segments if segment)
        if all(first.equals(other, check_metadata=True) for other in others):
            return first
        return stacked([(0, schema.empty_table()) for schema in (first, *others)]).schema

    def stored_at(self, rows: np.ndarray) -> pa.Table:
        """Return the metadata of `rows` as a table, in the Arrow types that the index stores.

        A row number of -1 gives a row of nulls. No other rows are read.
        """
        from .._metadata.column_types import in_one_piece, taken

        owners = np.searchsorted(self.starts, rows, "right") - 1
        if len(self.segments) == 1 and (only := self.segments[0]) and not owners.any():
            return taken(only.table, rows)
        places, done = np.full(len(rows), -1), 0
        tables = [(0, self.schema.empty_table())]
        for owner in np.unique(owners[rows >= 0]).tolist():
            if segment := self.segments[owner]:
                some = np.flatnonzero(owners == owner)
                places[some] = np.arange(done, done := done + len(some))
                tables.append((len(some), taken(segment.table, rows[some] - self.starts[owner])))
        return taken(in_one_piece(stacked(tables)), np.ma.masked_less(places, 0))

    def at(self, rows: np.ndarray) -> pa.Table | None:
        from .._core.record_tables import shown_table

        return shown_table(self.stored_at(rows))

    def records_at(self, rows: np.ndarray) -> list[Record]:
        """Return each row's metadata as a dict of Python values, including its remaining fields."""
        from .._core.record_tables import keeps_records, overlaid, remaining_fields

        table = self.stored_at(rows)
        if REMAINING not in table.column_names:
            return list(table.to_pylist())
        typed = table.drop_columns([REMAINING]).to_pydict()
        return overlaid(typed, remaining_fields(table), keeps_records(table.schema))

    def dicts_at(self, rows: np.ndarray) -> list[dict[str, Json]]:
        """Return each row's metadata as a dict of values that JSON can hold."""
        return list(json_ready(self.records_at(rows)))

    def picked(self, rows: np.ndarray) -> Columns:
        """Return a copy of only those rows, numbered from 0."""
        return Columns(np.array([0, len(rows)]), (Metadata.copy_of(self.stored_at(rows)),))

    def _parts_of(self, name: str) -> Iterator[tuple[int, FieldValues, Reader]]:
        for start, segment in zip(self.starts.tolist(), self.segments, strict=False):
            if segment:
                parts, read = segment.parts_of(name)
                yield from ((start, part, read) for part in parts)

    def passing(self, test: Test) -> np.ndarray:
        """Return the rows that pass, in order. A row that lacks the field passes no test."""
        from .._filters.matching import Matcher

        matcher, parts = Matcher(test), self._parts_of(test.name)
        return distinct([matcher.passing(part, read) + start for start, part, read in parts])

    def groups(self, name: str) -> tuple[np.ndarray, list[Hashable]]:
        """Group the rows by the field `name`, and return their group numbers and the group values.

        Rows without a value are in group -1, so the list of values ends with None.
        """
        from .._filters.groups import NO_VALUE, Grouping

        grouping, numbers = Grouping(), np.full(self.starts[-1], NO_VALUE, np.int32)
        for start, part, read in self._parts_of(name):
            for rows, groups in grouping.of(part, read):
                numbers[rows + start] = groups
        return numbers, [*grouping.known, None]

    def fitted(self, new: pa.Table | None, replaced: np.ndarray) -> pa.Table | None:
        """Return the metadata to store for added rows, converted to the existing columns' types.

        `replaced` has the row that each added row replaces, or -1. An added row inherits that row's
        values in any column that `new` lacks. Raises InputError if the old and new columns cannot
        be concatenated.
        """
        if new is None:
            return self.stored_at(replaced) if (replaced >= 0).any() else None
        from .._metadata.table_changes import field_names, with_fields_set

        table = self.conforming(new)
        if not (replaced >= 0).any():
            return table
        given = [field_names(new)] * len(new)
        return with_fields_set(self.stored_at(replaced), np.arange(len(new)), table, given)

    def conforming(self, new: pa.Table) -> pa.Table:
        """Convert the table `new` to the existing columns' types, widening a type where it must.

        Raises InputError if the old and new values cannot share a column.
        """
        from .._metadata.table_changes import fitted_to

        new = fitted_to(self.schema, new, int(self.starts[-1]))
        held = {field.name: field.type for field in self.schema}
        differing = [f.name for f in new.schema if held.get(f.name, f.type) != f.type]
        if differing:
            empty = self.schema.empty_table().select(differing)
            joined = stacked([(0, empty), (len(new), new.select(differing))]).schema
            if widened := [name for name in differing if joined.field(name).type != held[name]]:
                self._check_widening(new.select(widened))
        return new

    def _check_widening(self, new: pa.Table) -> None:
        """Raise InputError unless the old values fit the wider types of `new`.

        A large integer, for example, may not fit a float.
        """
        for segment in filter(None, self.segments):
            names = [name for name in new.column_names if name in segment.table.column_names]
            if names:
                stacked([(0, segment.table.select(names)), (0, new.select(names).slice(0, 0))])


def without_sparse_columns(each: Sequence[Metadata | None], rows: int) -> list[Metadata | None]:
    """Return each segment's metadata with its too sparse columns moved to the remaining fields.

    Sparseness is judged over all the segments together, which have `rows` rows. A segment that has
    no such column is returned as the same object.
    """
    tables = [segment.table for segment in each if segment]
    sparse = sparse_columns(tables, rows) - {REMAINING}
    if not sparse:
        return list(each)
    from .._core.record_tables import moved_to_remaining

    def moved(segment: Metadata) -> Metadata:
        table = moved_to_remaining(segment.table, sparse)
        return segment if table is segment.table else Metadata.copy_of(table)

    return [segment and moved(segment) for segment in each]

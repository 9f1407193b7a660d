"""The fields of a collection's records that filters have asked for, kept in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import apsw
import numpy as np

from .._core.records import ABSENT, looked_up
from .._filters.conditions import Test, distinct
from .._filters.field_values import Block, FieldValues, joined_values, sorted_values
from .._filters.groups import NO_VALUE, Grouping, notify_of_one_group
from .._filters.matching import LONGEST_KEPT, Matcher
from .._search.store import Groups
from . import reading
from .derived import RecordBlock, parsed

# A part of a field is joined with those after it once it is at most this many times their size.
# More leaves fewer parts to test, and copies each value more often.
_MERGE_RATIO = 4


@dataclass(frozen=True)
class FieldIndex:
    """An in-memory index of one field's value in every row, for filters and grouping.

    Long values are not kept, and are read from the database when needed.
    """

    name: str
    parts: tuple[FieldValues, ...] = ()
    # Once groups are asked for, this holds the ids in order, and the group of each.
    _groups: list[np.ndarray] = field(default_factory=list, init=False)

    def following(self, outdated: np.ndarray, blocks: Iterable[RecordBlock]) -> FieldIndex:
        parts = [part.without(outdated) if len(outdated) else part for part in self.parts]
        new = [sorted_values(self._values(block), LONGEST_KEPT) for block in blocks]
        while parts and parts[-1].size <= _MERGE_RATIO * sum(part.size for part in new):
            new.insert(0, parts.pop())
        if any(part.size for part in new):
            parts.append(joined_values(new))
        return FieldIndex(self.name, tuple(parts))

    def passing(self, connection: apsw.Connection, test: Test) -> np.ndarray:
        """Return the ids of the rows that pass `test`, in ascending order."""
        matcher, read = Matcher(test), partial(self._whole_values, connection)
        return distinct([matcher.passing(part, read) for part in self.parts])

    def groups(self, connection: apsw.Connection, row_count: int) -> Groups:
        """Return a function that maps ids to group numbers, by their value of this field."""
        if row_count and not any(part.size for part in self.parts):
            notify_of_one_group(self.name)
        if not self._groups:
            grouping, read = Grouping(), partial(self._whole_values, connection)
            found = [pair for part in self.parts for pair in grouping.of(part, read)]
            # The last id is past all the others, so that a search among them always ends on one.
            found.append((np.array([np.iinfo(np.int64).max]), np.array([NO_VALUE])))
            ids, groups = (np.concatenate(side) for side in zip(*found, strict=True))
            self._groups[:] = np.sort(ids), groups[ids.argsort()]
        in_order, numbers = self._groups

        def group_of(ids: np.ndarray) -> np.ndarray:
            places = in_order.searchsorted(ids)
            return np.where(in_order[places] == ids, numbers[places], NO_VALUE)

        return group_of

    def _whole_values(self, connection: apsw.Connection, ids: np.ndarray) -> Iterator[Block]:
        return map(self._values, parsed(reading.records_at(connection, ids)))

    def _values(self, block: RecordBlock) -> Block:
        """Return the rows that have the field, each with its value."""
        values = ((row, looked_up(record, self.name)) for row, record in block)
        return [(row, value) for row, value in values if value is not ABSENT]

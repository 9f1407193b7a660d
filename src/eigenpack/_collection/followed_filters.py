"""The rows that pass a recent filter, brought up to date from only the rows that have changed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import apsw
import numpy as np

from .._filters.conditions import Condition, Test, rows_passing
from .._index.contents import Contents
from .._search.store import Candidates
from . import reading
from .derived import parsed
from .folder import Head
from .loose import giving_ids
from .tombstones import MOST_TOMBSTONES, NO_IDS, skipping

# Up to this many changed records are read and tested for each filter. Past that, the filter is
# worked out from the fields in memory, which all filters share.
_MOST_CHANGES = 256


@dataclass(frozen=True)
class FollowedFilter:
    """The ids that pass a filter as of `head`, in order, and a search of those in the index's file.

    `search` covers the ids `indexed`, of which the `tombstones` no longer pass. It is None if there
    is no file. `loose` has the passing ids that were added since the file was written.
    """

    head: Head
    indexed: np.ndarray
    search: Candidates | None
    loose: np.ndarray
    tombstones: np.ndarray

    @classmethod
    def of(cls, head: Head, contents: Contents | None, ids: np.ndarray) -> FollowedFilter:
        """Start to follow a filter that `ids` pass. `contents` has the index file's rows."""
        if contents is None:
            return cls(head, NO_IDS, None, ids, NO_IDS)
        indexed, loose = np.split(ids, [ids.searchsorted(head.indexed_id, "right")])
        search = giving_ids(contents.only(contents.find(indexed)), contents.keys_at, contents.find)
        return cls(head, indexed, search, loose, NO_IDS)

    @cached_property
    def in_file(self) -> Candidates | None:
        return self.search and skipping(self.search, self.tombstones)

    def following(
        self,
        connection: apsw.Connection,
        head: Head,
        contents: Contents | None,
        condition: Condition,
    ) -> FollowedFilter | None:
        """Return the filter as of `head`, or None if too many rows have changed to test each.

        `head` must name the same index file as before.
        """
        seen = self.head
        removed = edited = NO_IDS
        if head.last_removal > seen.last_removal:
            removed = reading.removed_after(connection, seen.last_removal)
        if head.last_edit > seen.last_edit:
            edited = reading.edited_after(connection, seen.last_edit)
        if len(edited) + head.last_id - seen.last_id > _MOST_CHANGES:
            return None
        changed = np.union1d(edited, np.arange(seen.last_id, head.last_id) + 1)
        passing = _passing(connection, condition, np.setdiff1d(changed, removed))
        failing = np.setdiff1d(np.append(removed, edited), passing)

        boundary = passing.searchsorted(head.indexed_id if contents else 0, "right")
        loose = np.union1d(np.setdiff1d(self.loose, failing), passing[boundary:])
        tombstones = np.union1d(self.tombstones, failing[_is_among(failing, self.indexed)])
        tombstones = np.setdiff1d(tombstones, passing)
        joined = passing[:boundary][~_is_among(passing[:boundary], self.indexed)]
        if len(joined) or len(tombstones) > MOST_TOMBSTONES:
            indexed = np.union1d(np.setdiff1d(self.indexed, tombstones, True), joined)
            return FollowedFilter.of(head, contents, np.append(indexed, loose))
        return replace(self, head=head, loose=loose, tombstones=tombstones)


def _passing(connection: apsw.Connection, condition: Condition, ids: np.ndarray) -> np.ndarray:
    """Read the records of a few live rows, and return the ids of those that pass `condition`."""
    from .fields import FieldIndex

    def passing(test: Test) -> np.ndarray:
        blocks = parsed(reading.records_at(connection, ids))
        return FieldIndex(test.name).following(NO_IDS, blocks).passing(connection, test)

    return rows_passing(condition, passing, lambda: ids) if len(ids) else ids


def _is_among(ids: np.ndarray, in_order: np.ndarray) -> np.ndarray:
    return np.asarray(in_order.searchsorted(ids) < in_order.searchsorted(ids, "right"))

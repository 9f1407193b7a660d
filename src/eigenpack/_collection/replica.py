"""What a process holds in memory to search a collection, and how that catches up with changes.

The index's file has most rows. Those added since are loose: they are searched exactly, and so
cannot lower the recall. Those removed since are listed as tombstones. Searches return database ids.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import apsw
import numpy as np

from .._engines.found import Found
from .._index.state import IndexState
from .._search.store import Candidates, together
from . import reading
from .derived import Followed
from .folder import Head
from .followed_filters import FollowedFilter
from .index_file import IndexFile
from .loose import LooseBlock, giving_ids, with_rows
from .tombstones import MOST_TOMBSTONES, NO_IDS, skipping


@dataclass(frozen=True)
class Replica:
    """An immutable, searchable copy of a collection's rows as of one head.

    `version` is the first four numbers of that head.
    """

    generation: int = -1
    last_id: int = 0
    last_removal: int = 0
    last_edit: int = 0
    file: IndexFile | None = None
    indexed: IndexState | None = None  # the file's state, less the removed rows that were masked
    loose: tuple[LooseBlock, ...] = ()
    tombstones: np.ndarray = field(default_factory=NO_IDS.copy)  # removed ids, not yet masked
    derived: dict[str, Followed] = field(default_factory=dict)  # never ahead of this version
    followed: dict[str, FollowedFilter] = field(default_factory=dict)  # nor are these
    recent_filters: dict[str, Candidates] = field(default_factory=dict)

    @cached_property
    def version(self) -> tuple[int, ...]:
        return self.generation, self.last_id, self.last_removal, self.last_edit

    def reopened(self, head: Head, file: IndexFile | None) -> Replica:
        """Return a replica that holds only `file`, the index file that `head` names.

        If `file` is None, the replica is empty, and `caught_up` loads every row as a loose row.
        """
        last_id, indexed = (head.indexed_id, file.state) if file else (0, None)
        version = head.generation, last_id, head.indexed_removal, 0
        return Replica(*version, file, indexed, derived=dict(self.derived))

    def caught_up(self, connection: apsw.Connection, head: Head) -> Replica:
        """Return a new replica with the additions and removals up to `head` applied.

        `head` must name the same generation of the index file as this replica.
        """
        indexed, loose, tombstones = self.indexed, self.loose, self.tombstones
        if head.last_removal > self.last_removal:
            removed = reading.removed_after(connection, self.last_removal)
            loose = tuple(block.without(removed) for block in loose)
            if indexed is not None:
                in_file = removed[indexed.contents.find(removed) >= 0]
                tombstones = np.sort(np.append(tombstones, in_file))
                if len(tombstones) > MOST_TOMBSTONES:
                    left = indexed.contents.without(indexed.contents.find(tombstones))
                    indexed, tombstones = replace(indexed, contents=left), NO_IDS
        if head.last_id > self.last_id:
            ids, matrix = reading.vectors_after(connection, self.last_id, head.settings.width)
            if len(ids):
                loose = with_rows(loose, ids, matrix, head.settings.metric)
        return Replica(
            *head[:4],
            self.file,
            indexed,
            loose,
            tombstones,
            dict(self.derived),
            dict(self.followed),
        )

    @cached_property
    def everything(self) -> Candidates:
        each = [block.everything for block in self.loose]
        if self.indexed is not None:
            contents = self.indexed.contents
            among = giving_ids(contents.everything, contents.keys_at, contents.find)
            each.insert(0, skipping(among, self.tombstones))
        return self._together(each)

    def only(self, ids: np.ndarray) -> Candidates:
        """Return a search function restricted to `ids`, with their count. All must be live."""
        each = [block.only(ids) for block in self.loose]
        if self.indexed is not None:
            rows = (contents := self.indexed.contents).find(ids)
            each.insert(
                0, giving_ids(contents.only(rows[rows >= 0]), contents.keys_at, contents.find)
            )
        return self._together(each)

    def passing(self, known: FollowedFilter) -> Candidates:
        """Return a search function over the rows that pass a filter, which must be up to date."""
        each = [block.only(known.loose) for block in self.loose]
        return self._together([known.in_file, *each] if known.in_file else each)

    def _together(self, each: list[Candidates]) -> Candidates:
        if not (each := [part for part in each if part.size]):
            return Candidates(_search_nothing, 0)
        space = self.indexed.contents.space if self.indexed else self.loose[0].engine.space
        return together(space, each)

    @cached_property
    def ids(self) -> np.ndarray:
        """Return the ids of the live rows, in order."""
        each = [block.ids[block.alive] for block in self.loose]
        if self.indexed is not None:
            ids = self.indexed.contents.keys_at(self.indexed.contents.live_rows())
            each.insert(0, ids[~np.isin(ids, self.tombstones)])
        return np.concatenate([NO_IDS, *each])


def _search_nothing(queries: np.ndarray, k: int, effort: float, hidden: object = None) -> Found:
    raise ValueError("fewer rows than k")

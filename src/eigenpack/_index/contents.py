"""The rows of an index, in segments. A change makes a new `Contents`, so searches need no lock."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from .._codec.space import Space
from .._core.keys import SUGGESTION_POOL, Key
from .._core.recent import RECENT_FIELDS, recently
from .._engines.engine import Engine, PickedRows, Rows
from .._filters.conditions import HAS_FIELD, Condition, Test, distinct, rows_passing
from .._keywords.keyword_index import KeywordIndex
from .._keywords.settings import KeywordSettings
from .._search.local_keywords import LocalKeywords
from .._search.store import Candidates, Groups, together
from .key_tables import KeyTable, Runs, Strings, key_table
from .keywords import keywords_of, postings_at
from .metadata import Columns, Metadata, without_sparse_columns

if TYPE_CHECKING:
    import pyarrow as pa

# A segment is merged with those after it once it is at most this many times their size. More
# leaves fewer segments to search, and copies each row more often.
_MERGE_RATIO = 2


@dataclass(frozen=True)
class Segment:
    """A segment is a set of rows that were stored together.

    Removed rows stay until the segment is merged. They are False in `alive`, which is None if no
    row was removed. `keywords` has only the live rows. Every segment of an index has it, or none.
    """

    engine: Engine
    rows: Rows
    keys: KeyTable
    metadata: Metadata | None
    alive: np.ndarray | None = None
    keywords: KeywordIndex | None = None

    @cached_property
    def count(self) -> int:
        return len(self.rows) if self.alive is None else int(np.count_nonzero(self.alive))

    @cached_property
    def key_bound(self) -> int:
        """Return one more than the largest key. The keys must be integers."""
        return int(self.keys.at(self.live_rows()).max(initial=-1)) + 1

    def live_rows(self) -> np.ndarray:
        return np.arange(len(self.rows)) if self.alive is None else np.flatnonzero(self.alive)


@dataclass(frozen=True)
class Contents:
    """All the segments of an index. A read view gets its keys, metadata and vectors from here.

    Rows are numbered consecutively across the segments, removed ones included. A live row is one
    that has not been removed. Segments may differ in their engines, but not in metric or width.
    """

    engine: Engine  # It encodes new rows. Saving converts any other engine's rows to it.
    segments: tuple[Segment, ...]
    # These caches fill as searches ask for filters and groups.
    recent_filters: dict[str, Candidates] = field(default_factory=dict, init=False)
    _groups: dict[str, tuple[np.ndarray, list[Hashable]]] = field(default_factory=dict, init=False)
    # A shard's keywords are in another file, and are kept here under its checksum.
    attached: dict[str, KeywordIndex] = field(default_factory=dict, init=False)
    rescores = False

    @cached_property
    def count(self) -> int:
        return sum(segment.count for segment in self.segments)

    @cached_property
    def starts(self) -> np.ndarray:
        """Return the number of each segment's first row, followed by the total number of rows."""
        return np.cumsum([0, *(len(segment.rows) for segment in self.segments)])

    @cached_property
    def width(self) -> int:
        return self.engine.space.width

    @property
    def space(self) -> Space:
        return self.engine.space

    @property
    def exact(self) -> bool:
        return self.engine.exact

    @property
    def row_error(self) -> float:
        return float(self.space.scale * self.engine.info.get("error", 0.0) ** 0.5)

    @property
    def key_bound(self) -> int:
        return max(segment.key_bound for segment in self.segments)

    @cached_property
    def keys_are_rows(self) -> bool:
        """Return whether each row's key is its row number, so that no key table need be read."""
        pairs = zip(self.segments, self.starts.tolist(), strict=False)
        return all(
            isinstance(part.keys, Runs) and part.keys.counts_from(first) for part, first in pairs
        )

    @property
    def text_keys(self) -> bool:
        return isinstance(self.segments[0].keys, Strings)

    @cached_property
    def metadata(self) -> Columns | None:
        each = tuple(segment.metadata for segment in self.segments)
        return Columns(self.starts, each) if any(each) else None

    @cached_property
    def everything(self) -> Candidates:
        return self._candidates([segment.alive for segment in self.segments])

    def only(self, rows: np.ndarray) -> Candidates:
        passes = np.zeros(self.starts[-1], bool)
        passes[rows] = True
        pairs = zip(self.segments, np.split(passes, self.starts[1:-1]), strict=True)
        masks = [mask if segment.alive is None else mask & segment.alive for segment, mask in pairs]
        return self._candidates(masks)

    def _candidates(self, masks: Sequence[np.ndarray | None]) -> Candidates:
        """Return a search over the rows that `masks` selects, together with their count.

        There is one mask for each segment. A mask of None selects all of that segment's rows.
        """
        groups: dict[int, tuple[Engine, list[PickedRows]]] = {}
        for segment, mask, first in zip(self.segments, masks, self.starts.tolist(), strict=False):
            picks = groups.setdefault(id(segment.engine), (segment.engine, []))[1]
            picks.append(PickedRows(segment.rows, mask, first))
        each = [
            Candidates(engine.searcher(picks), sum(pick.count for pick in picks))
            for engine, picks in groups.values()
        ]
        return together(self.space, each)

    def matching(self, condition: Condition) -> Candidates:
        return self.only(self.passing(condition))

    def live_rows(self) -> np.ndarray:
        pairs = zip(self.segments, self.starts, strict=False)
        return np.concatenate([segment.live_rows() + start for segment, start in pairs])

    def passing(self, condition: Condition) -> np.ndarray:
        from .._filters.table_fields import for_table

        return self.passing_as_it_is(for_table(condition, self._schema()))

    def passing_as_it_is(self, condition: Condition) -> np.ndarray:
        """Return the numbers of the live rows that pass `condition`.

        Unlike `passing`, this does not check the condition against the metadata's schema or adapt
        it. The caller must have done so with `for_table`.
        """
        passing = self.metadata.passing if self.metadata else lambda _: distinct([])
        rows = rows_passing(condition, passing, self.live_rows)
        return rows if self.count == self.starts[-1] else rows[self._alive[rows]]

    def _schema(self) -> pa.Schema | None:
        return self.metadata.schema if self.metadata else None

    @cached_property
    def _alive(self) -> np.ndarray:
        alive = np.zeros(self.starts[-1], bool)
        alive[self.live_rows()] = True
        return alive

    def groups(self, name: str, option: str = "group_by") -> Groups:
        from .._filters.groups import notify_of_one_group
        from .._filters.table_fields import check_column

        check_column(self._schema(), name, option)
        numbers, keys = self.groups_and_keys(name)
        if keys == [None] and self.count and not len(self.passing(Test(name, HAS_FIELD, []))):
            notify_of_one_group(name)
        return numbers.__getitem__

    def groups_and_keys(self, name: str) -> tuple[np.ndarray, list[Hashable]]:
        """Group the rows by the field `name`, and return their group numbers and the group values.

        Rows without a value are in group -1, so the list of values ends with None.
        """
        if self.metadata is None:
            return np.full(self.starts[-1], -1), [None]
        return recently(self._groups, name, partial(self.metadata.groups, name), RECENT_FIELDS)

    @cached_property
    def keyword_index(self) -> KeywordIndex | None:
        """Return the keywords of all the segments as one index, if they have any."""
        if (first := self.segments[0].keywords) is None:
            return None
        parts = (
            replace(part, first=start)
            for segment, start in zip(self.segments, self.starts.tolist(), strict=False)
            for part in (segment.keywords.parts if segment.keywords else ())
        )
        return KeywordIndex(first.settings, tuple(parts))

    def keywords(self) -> LocalKeywords | None:
        index = self.keyword_index
        return LocalKeywords(index.settings, lambda: index, self.passing) if index else None

    def with_keywords(self, settings: KeywordSettings | None) -> Contents:
        """Return a copy whose words are indexed with those settings, or are not if it is None."""
        segments = []
        for segment in self.segments:
            keywords = (
                keywords_of(settings, segment.metadata, len(segment.rows)) if settings else None
            )
            if keywords and segment.alive is not None:
                keywords = keywords.without(np.flatnonzero(~segment.alive))
            segments.append(replace(segment, keywords=keywords))
        return Contents(self.engine, tuple(segments))

    def find(self, keys: np.ndarray) -> np.ndarray:
        found = np.full(len(keys), -1)
        if (keys.dtype == object) != self.text_keys:
            return found
        if len(self.segments) == 1 and self.segments[0].alive is None:
            return self.segments[0].keys.find(keys)
        for segment, start in zip(self.segments, self.starts, strict=False):
            rows = segment.keys.find(keys)
            present = np.flatnonzero(rows >= 0)
            if segment.alive is not None:
                present = present[segment.alive[rows[present]]]
            found[present] = rows[present] + start
        return found

    def first_keys(self) -> Iterator[Key]:
        """Yield the keys of the first few live rows of each segment."""
        for segment in self.segments:
            rows = np.arange(min(len(segment.rows), SUGGESTION_POOL))
            live = rows if segment.alive is None else rows[segment.alive[rows]]
            yield from segment.keys.at(live).tolist()

    def keys_at(self, rows: np.ndarray) -> np.ndarray:
        if self.keys_are_rows:
            return rows.copy()
        if len(self.segments) == 1 or rows.max(initial=0) < self.starts[1]:
            return self.segments[0].keys.at(rows)
        keys = np.empty(rows.shape, object if self.text_keys else np.int64)
        for number, where, local in self.by_segment(rows):
            keys[where] = self.segments[number].keys.at(local)
        return keys

    def labels_at(self, rows: np.ndarray) -> tuple[np.ndarray, Columns | None, np.ndarray]:
        metadata = self.metadata
        if metadata is None and self.keys_are_rows:
            return rows, None, rows
        return self.keys_at(rows), metadata, rows

    def decode(self, rows: np.ndarray) -> np.ndarray:
        each = self.by_segment(rows)
        parts = [(where, self.segments[number].rows.decode(local)) for number, where, local in each]
        if len(parts) <= 1:
            return parts[0][1] if parts else self.segments[0].rows.decode(rows)
        out = np.empty((len(rows), self.width), np.result_type(*(p for _, p in parts)))
        for where, part in parts:
            out[where] = part
        return out

    def by_segment(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Split rows among the segments that hold them.

        Yield each such segment's number, a mask over `rows`, and those rows' numbers within the
        segment.
        """
        owners = np.searchsorted(self.starts, rows, "right") - 1
        for number in np.flatnonzero(np.bincount(owners.ravel())).tolist():
            where = owners == number
            yield number, where, rows[where] - self.starts[number]

    def without(self, rows: np.ndarray) -> Contents:
        """Return the contents with those rows marked as removed."""
        if not len(rows):
            return self
        segments = list(self.segments)
        for number, _, local in self.by_segment(rows):
            old = segments[number]
            alive = np.ones(len(old.rows), bool) if old.alive is None else old.alive.copy()
            alive[local] = False
            segments[number] = replace(
                old, alive=alive, keywords=old.keywords and old.keywords.without(local)
            )
        return Contents(self.engine, tuple(segments))

    def relabelled(
        self, rows: np.ndarray, new: Metadata, given: Sequence[Collection[str]]
    ) -> Contents:
        """Return a copy in which some metadata fields of `rows` are overwritten.

        Row `rows[i]` takes the fields named in `given[i]` from row i of `new`.
        """
        from .._metadata.column_types import taken
        from .._metadata.stacking import null_rows
        from .._metadata.table_changes import with_fields_set

        each = [*(segment.metadata for segment in self.segments), new]
        *old, fitted = without_sparse_columns(each, int(self.starts[-1]))
        segments = list(_with_metadata(self.segments, old))
        for number, where, local in self.by_segment(rows):
            segment = segments[number]
            places, size = np.flatnonzero(where), len(segment.rows)
            table = with_fields_set(
                segment.metadata.table if segment.metadata else null_rows(size),
                local,
                taken((fitted or new).table, places),
                [given[place] for place in places.tolist()],
            )
            if table.num_columns:
                metadata, keywords = Metadata(size, table), segment.keywords
                if keywords and keywords.settings.reads_any(set().union(*given)):
                    postings = postings_at(keywords.settings, metadata, local)
                    keywords = keywords.without(local).plus(local, postings)
                segments[number] = replace(segment, metadata=metadata, keywords=keywords)
        return Contents(self.engine, tuple(segments))

    def plus(self, segment: Segment) -> Contents:
        """Return the contents with `segment` appended.

        Trailing segments of similar size and the same engine are merged, as digits carry in a
        binary counter. So there are at most about log n segments, and a row is copied about log n
        times in all.
        """
        segments, size = (*self.segments, segment), len(segment.rows)
        each = without_sparse_columns([part.metadata for part in segments], self.starts[-1] + size)
        segments = _with_metadata(segments, each)
        first = len(segments) - 1
        while (
            first
            and segments[first - 1].engine is segment.engine
            and segments[first - 1].count <= _MERGE_RATIO * size
        ):
            first -= 1
            size += segments[first].count
        return Contents(self.engine, (*segments[:first], _merged(segment.engine, segments[first:])))

    def at_effort(self, effort: float) -> Contents:
        """Return a copy in which every engine has that default effort: see `Engine.at_effort`."""
        engines = [self.engine, *(part.engine for part in self.segments)]
        tuned = {id(engine): engine.at_effort(effort) for engine in engines}
        segments = (replace(part, engine=tuned[id(part.engine)]) for part in self.segments)
        return Contents(tuned[id(self.engine)], tuple(segments))

    def compacted(self) -> Contents:
        """Return contents in which all the live rows form one segment, stored by `self.engine`."""
        whole = _merged(self.engine, self.segments)
        return self if whole is self.segments[0] else Contents(self.engine, (whole,))


def _with_metadata(
    segments: Sequence[Segment], each: Sequence[Metadata | None]
) -> tuple[Segment, ...]:
    return tuple(
        segment if metadata is segment.metadata else replace(segment, metadata=metadata)
        for segment, metadata in zip(segments, each, strict=True)
    )


def _merged(engine: Engine, segments: Sequence[Segment]) -> Segment:
    """Merge the segments' live rows into one segment that `engine` stores.

    Rows that another engine stored are decoded, and encoded again.
    """
    if len(segments) == 1 and segments[0].alive is None and segments[0].engine is engine:
        return segments[0]
    rows = engine.merge(
        [
            PickedRows(segment.rows, segment.alive)
            if segment.engine is engine
            else PickedRows(engine.store(segment.rows.decode(segment.live_rows())))
            for segment in segments
            if segment.engine is engine or segment.count
        ]
    )
    keys = np.concatenate([segment.keys.at(segment.live_rows()) for segment in segments])
    joined = Contents(engine, tuple(segments))
    columns = joined.metadata
    metadata = Metadata.copy_of(columns.stored_at(joined.live_rows())) if columns else None
    words = joined.keyword_index
    keywords = words and KeywordIndex.of(words.settings, words.postings())
    return Segment(engine, rows, key_table(keys), metadata, keywords=keywords)

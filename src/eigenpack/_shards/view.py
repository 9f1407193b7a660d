"""The read view of shards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from .._codec.space import Space
from .._core.column_fit import scattered_columns
from .._core.keys import SUGGESTION_POOL, Key
from .._engines.engine import Hidden
from .._engines.exclusions import Exclusions
from .._engines.found import Found, best_of, first_of
from .._filters.conditions import Condition
from .._index.contents import Contents
from .._index.metadata import Columns, Metadata
from .._metadata.stacking import stacked
from .._search.store import Candidates, Groups
from . import serving
from .files import ShardFile
from .keywords import KeywordFile, ShardKeywords
from .manifest import Manifest, keywords_name
from .serving import ShardSelection, answer
from .workers import ask_each

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")


class ShardsView:
    """The read view of shards, which sends each call to their workers and merges the results.

    Rows are numbered consecutively across the shards.
    """

    rescores = False

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest, entries, self.schema = manifest, manifest.shards, manifest.schema()
        self.files = [ShardFile(folder / entry.name, entry.checksum) for entry in entries]
        self._starts = np.cumsum([0, *(entry.count for entry in entries)])
        self.count, self.width, self.exact = int(self._starts[-1]), manifest.width, manifest.exact
        self.space = Space(manifest.metric, np.zeros(self.width), 1.0)  # Only its metric is used.
        self.row_error = manifest.scale * manifest.squared_error**0.5
        self.text_keys = entries[0].largest_key is None
        self.key_bound = max(entry.largest_key or 0 for entry in entries) + 1
        self.next_number = self.key_bound if manifest.numbered else None
        self.keys_are_places, self.in_order = manifest.numbered, manifest.in_order
        self.model, self.features = manifest.model, manifest.features
        self.key_name, self.lossy = manifest.key_name, not self.exact or manifest.history.lossy_rows
        self.static = None
        self.recent_filters: dict[str, Candidates] = {}

    @property
    def keys(self) -> ShardsView:
        """Return the view itself, which also serves as its own `fields` and `vectors`."""
        return self

    fields = vectors = keys

    @property
    def keywords(self) -> ShardKeywords | None:
        if not self._keyword_files:
            return None
        settings = self._keyword_files[0].settings
        return ShardKeywords(settings, self._keyword_files, self._starts, self._prepared)

    @cached_property
    def _keyword_files(self) -> list[KeywordFile]:
        if (listed := self.manifest.keywords) is None:
            return []
        pairs = enumerate(zip(self.files, listed.checksums, strict=True))
        return [
            KeywordFile(
                file, file.path.with_name(keywords_name(listed.tag, n)), checksum, listed.settings
            )
            for n, (file, checksum) in pairs
        ]

    def _ask(
        self, function: Callable[..., T], arguments: Mapping[int, Sequence[object]]
    ) -> list[T]:
        """Run `function(shard, *args)` on the workers of some shards, and return the results.

        `arguments` maps the number of each of those shards to its `args`.
        """
        tasks = [partial(answer, self.files[n], function, *given) for n, given in arguments.items()]
        return ask_each(tasks, list(arguments))

    def _ask_all(self, function: Callable[..., T], *arguments: object) -> list[T]:
        return self._ask(function, dict.fromkeys(range(len(self.files)), arguments))

    def _ask_owners(
        self, function: Callable[[Contents, np.ndarray], T], rows: np.ndarray
    ) -> tuple[list[T], np.ndarray]:
        """Run `function(shard, its_rows)` on each shard that holds any of `rows`.

        Return the results, and each row's position in them once they are concatenated.
        """
        distinct, places = np.unique(rows, return_inverse=True)
        owners = {n: (local,) for n, local in enumerate(self._split(distinct)) if len(local)}
        return self._ask(function, owners or {0: (distinct,)}), places.reshape(rows.shape)

    def _split(self, rising: np.ndarray) -> list[np.ndarray]:
        """Split sorted rows among the shards, and number them from 0 within each."""
        each = np.split(rising, np.searchsorted(rising, self._starts[1:-1]))
        return [rows - first for rows, first in zip(each, self._starts, strict=False)]

    @cached_property
    def everything(self) -> Candidates:
        return self._candidates([None] * len(self.files), np.diff(self._starts).tolist())

    def only(self, rows: np.ndarray) -> Candidates:
        each = self._split(np.unique(rows))
        return self._candidates(each, list(map(len, each)))

    def _prepared(self, condition: Condition) -> Condition:
        from .._filters.table_fields import for_table

        return for_table(condition, self.schema)

    def matching(self, condition: Condition) -> Candidates:
        condition = self._prepared(condition)
        sizes = self._ask_all(serving.size, condition)
        return self._candidates([condition] * len(self.files), sizes)

    def _candidates(self, each: Sequence[ShardSelection], sizes: list[int]) -> Candidates:
        numbers = [number for number, size in enumerate(sizes) if size]

        def search(queries: np.ndarray, k: int, effort: float, hidden: Hidden = None) -> Found:
            asked = np.atleast_2d(queries)
            excluded = hidden if isinstance(hidden, Exclusions) else None
            own = {n: excluded and excluded.between(*self._starts[n : n + 2]) for n in numbers}
            tasks = {n: (each[n], asked, k, effort, own[n]) for n in numbers}
            lists = self._ask(serving.search, tasks)
            pairs = zip(lists, self._starts[numbers], strict=True)
            founds = [(rows + first, scores) for (rows, scores), first in pairs]
            found = best_of(self.space, founds, k)
            return first_of(found) if queries.ndim == 1 else found

        return Candidates(search, sum(sizes))

    def live_rows(self) -> np.ndarray:
        return np.arange(self.count)

    def passing(self, condition: Condition) -> np.ndarray:
        each = self._ask_all(Contents.passing_as_it_is, self._prepared(condition))
        return np.concatenate([rows + self._starts[number] for number, rows in enumerate(each)])

    def groups(self, name: str, option: str = "group_by") -> Groups:
        from .._filters.groups import Grouping
        from .._filters.table_fields import check_column

        check_column(self.schema, name, option)
        grouping = Grouping()

        def group_of(rows: np.ndarray) -> np.ndarray:
            keys, places = self._ask_owners(partial(serving.group_keys, name=name), rows)
            return np.asarray(grouping.numbers(chain.from_iterable(keys))[places])

        return group_of

    def find(self, keys: np.ndarray) -> np.ndarray:
        each = zip(self._ask_all(Contents.find, keys), self._starts, strict=False)
        return np.asarray(np.max([np.where(rows < 0, -1, rows + first) for rows, first in each], 0))

    def first_keys(self) -> list[Key]:
        return list(self.keys_at(np.arange(min(self.count, SUGGESTION_POOL))).tolist())

    def keys_at(self, rows: np.ndarray) -> np.ndarray:
        if self.manifest.keys_are_rows:
            return rows.copy()
        keys, places = self._ask_owners(Contents.keys_at, rows)
        return np.asarray(np.concatenate(keys)[places])

    def labels_at(self, rows: np.ndarray) -> tuple[np.ndarray, Columns | None, np.ndarray]:
        if self.schema is None:
            return self.keys_at(rows), None, rows
        from .._core.record_tables import moved_to_remaining

        each, places = self._ask_owners(serving.labels, rows)
        keys = np.concatenate([some for some, _ in each])
        scattered, columns = self._layout
        tables = [
            (len(some), None if table is None else moved_to_remaining(table, scattered))
            for some, table in each
        ]
        metadata = Metadata.copy_of(stacked([(0, columns), *tables]))
        return keys[places], Columns(np.array([0, len(keys)]), (metadata,)), places

    @cached_property
    def _layout(self) -> tuple[set[str], pa.Table]:
        """Return the names of the metadata columns that cannot be concatenated across the shards.

        They are too rare or too irregular in type, and go into the remaining fields. Also return an
        empty table of the columns that every hit then has.
        """
        from .._core.record_tables import moved_to_remaining

        schemas = self.manifest.schemas()
        scattered = scattered_columns(schemas)
        empty = [(0, moved_to_remaining(each.empty_table(), scattered)) for each in schemas]
        return scattered, stacked(empty)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        blocks, places = self._ask_owners(Contents.decode, rows)
        return np.asarray(np.concatenate(blocks)[places])

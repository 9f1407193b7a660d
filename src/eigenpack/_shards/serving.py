"""What a worker is asked of one shard. Its rows are numbered from 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._engines.found import Found
from .._index.conditions import Condition, rows_passing
from .._index.finding import find, remembered
from .._index.moment import Candidates
from .files import ShardFile

if TYPE_CHECKING:
    import pyarrow as pa

Among = Condition | np.ndarray | None  # the rows that pass, or those rows, or all


@dataclass(frozen=True)
class Served:
    file: ShardFile
    schema: pa.Schema | None  # of the whole collection's metadata

    def search(self, among: Among, queries: np.ndarray, k: int, effort: float) -> Found:
        return find(self.file.state().contents, self._candidates(among), queries, k, effort)

    def size(self, among: Among) -> int:
        return self._candidates(among).size

    def _candidates(self, among: Among) -> Candidates:
        contents = self.file.state().contents
        if among is None:
            return contents.everything
        if isinstance(among, np.ndarray):
            return contents.only(among)
        return remembered(contents, among, lambda: contents.only(self.passing(among)))

    def passing(self, condition: Condition) -> np.ndarray:
        from .._index.filters import passing

        every = self.file.state().contents.live_rows
        return rows_passing(condition, partial(passing, self._table(None)), every)

    def is_plain_text(self, name: str) -> bool:
        from .._index.filters import is_plain_text

        return is_plain_text(self._table(None), name)

    def find(self, keys: np.ndarray) -> np.ndarray:
        return self.file.state().contents.find(keys)

    def keys(self, rows: np.ndarray) -> np.ndarray:
        return self.file.state().contents.keys_at(rows)

    def labels(self, rows: np.ndarray) -> tuple[np.ndarray, pa.Table | None]:
        return self.keys(rows), self._table(rows)

    def values(self, name: str, rows: np.ndarray) -> pa.ChunkedArray:
        from .._index.filters import column_named

        return column_named(self._table(rows), name, "group_by")

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return self.file.state().contents.decode(rows)

    def _table(self, rows: np.ndarray | None) -> pa.Table | None:
        """With the columns that only other shards have, as nulls."""
        if self.schema is None:
            return None
        from .._index.metadata import stacked

        contents = self.file.state().contents
        own = contents.metadata and (
            contents.metadata.table if rows is None else contents.metadata.at(rows)
        )
        count = contents.count if rows is None else len(rows)
        return stacked([(0, self.schema.empty_table()), (count, own)])

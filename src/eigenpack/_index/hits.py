"""What a search returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.results import Result, Table, plain
from .contents import Contents

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Hits(Result):
    """`keys` and `scores`, best first: of shape (queries, k), or (k,) for one 1-D query."""

    keys: np.ndarray
    scores: np.ndarray
    _contents: Contents = field(repr=False)
    _rows: np.ndarray = field(repr=False)

    def _metadata(self) -> pa.Table | None:
        table = self._contents.metadata
        return None if table is None else table.take(self._rows.ravel())

    def _columns(self) -> dict[str, np.ndarray]:
        places = np.indices(self.keys.shape).reshape(self.keys.ndim, -1)
        query = {"query": places[0]} if self.keys.ndim == 2 else {}
        return query | {
            "rank": places[-1] + 1,
            "key": self.keys.ravel(),
            "score": self.scores.ravel(),
        }

    def to_arrow(self) -> pa.Table:
        """A row a hit: its query's number (for a batch), rank, key, score and metadata."""
        import pyarrow as pa

        table = pa.table(self._columns())
        if (metadata := self._metadata()) is not None:
            for name, column in zip(metadata.column_names, metadata.columns, strict=True):
                table = table.append_column(
                    f"metadata.{name}" if name in table.column_names else name, column
                )
        return table

    def to_dict(self) -> dict[str, Any]:
        found = super().to_dict()
        if (metadata := self._metadata()) is not None:
            found["metadata"] = plain(
                np.array(metadata.to_pylist(), object).reshape(self.keys.shape)
            )
        return found

    def _table(self, limit: int | None = None) -> Table:
        columns: dict[str, list[Any]] = {
            name: c[:limit].tolist() for name, c in self._columns().items()
        }
        if self._contents.metadata is not None:
            columns = self.to_arrow().slice(0, limit).to_pydict()
        return Table(list(columns), list(zip(*columns.values(), strict=True)))

    def _parts(self) -> list[str | Table]:
        more = self.keys.size - 60
        return [self._table(60), *([f"... and {more:,} more hits"] if more > 0 else [])]

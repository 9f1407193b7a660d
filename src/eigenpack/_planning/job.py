"""The inputs of planning, and the operations on them that every planner needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from .._codec.cells import Cells, fit_cells, sample_size
from .._codec.clumps import Hubs
from .._codec.codec import Codec
from .._codec.space import Space
from .._core.blocks import Matrix
from .._engines.engine import Engine, PickedRows, Rows, hidden_or_none
from .._engines.packed import PackedEngine, PackedRows, pack_rows
from .certify import RecallGoal
from .copies import Copies, find_copies
from .query_pool import QueryPool, QuerySet
from .routing import RowsInCells, likely_share
from .truth import RowFinder, interval

_SMALL = 10_000  # A collection of fewer rows is all trained on, and all scanned.
_SMALL_FOR_SPEED = 4000  # This is the same limit for a fast index. Less leaves too few stand-ins.
_HUB_FACTOR = 3  # A hub is a hit this many times as often as most rows are. Less finds more hubs.
_MOST_HUBS = 1000  # At most this many hubs are searched for clumps. More take longer to compare.

Codes = TypeVar("Codes", bound=RowsInCells)
AnyJob: TypeAlias = "PackingJob[Any]"


class Unpackable(Exception):
    """The vectors cannot be stored in the way that was tried. The message says why."""


@dataclass(frozen=True)
class PackingJob(ABC, Generic[Codes]):
    """The inputs to packing: the rows, their metric, `k`, a random generator, and any user queries.

    `Codes` is the type in which a subclass holds the encoded rows.
    """

    space: Space
    matrix: Matrix
    queries: np.ndarray | None
    k: int
    rng: np.random.Generator

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.space, self.matrix)

    @property
    def raw_bytes(self) -> int:
        """Return the number of bytes in one original row."""
        return self.space.width * self.matrix.dtype.itemsize

    def query_pool(self, wanted: int, fastest: bool = False) -> QueryPool:
        """Return a pool of up to `wanted` queries: the user's if given, or else stand-ins."""
        large = len(self.matrix) >= (_SMALL_FOR_SPEED if fastest else _SMALL)
        return QueryPool(
            self.space, self.matrix, self.copies, self.queries, self.k, wanted, self.rng, large
        )

    def goal(self, pool: QueryPool, target: float) -> RecallGoal:
        """Return a `RecallGoal` for `target` that is checked on half of the pool's queries.

        The other half is left for tuning. Raises Unpackable if the queries are so few that even a
        perfect search could not show the target.
        """
        size, k = pool.count // 2, min(self.k, len(self.matrix))
        if size < 2 or interval(np.ones(size), k)[0] < target:
            source = "rows" if pool.count == len(self.matrix) else "rows unlike each other"
            raise Unpackable(
                f"{pool.count:,} {'queries' if pool.given else source} are too few to "
                f"show a recall of {target:g}"
            )
        return RecallGoal(target, k, size)

    def sample(self, pool: QueryPool, cells: int) -> np.ndarray:
        """Return a random training sample large enough to fit `cells` cells, centred and scaled.

        It leaves out duplicates, and rows that are held out as queries.
        """
        rows = self.copies.distinct
        if pool.held_out is not None:
            rows = np.setdiff1d(rows, pool.held_out, assume_unique=True)
        size = min(len(rows), sample_size(cells, self.space.width))
        return self.space.place(self.matrix, np.sort(self.rng.choice(rows, size, replace=False)))

    def cells(self, points: np.ndarray, count: int, tuning: QuerySet | None) -> Cells:
        """Cluster the points into up to `count` cells by k-means.

        Under dot, clustering by angle instead of distance can halve the rows to scan, but can also
        hide the few long rows that score best. So both are tried, and the one that needs the
        shorter scan for the `tuning` queries is returned.
        """
        cells = fit_cells(points, count, self.rng)
        if tuning is None or self.space.metric != "dot":
            return cells
        other = fit_cells(points, count, self.rng, by_direction=True)
        return min(cells, other, key=lambda each: likely_share(tuning.kinds[0], each))

    def hubs(self, tuning: QuerySet) -> Hubs:
        """Return the rows that are the tuning queries' hits far more often than others are."""
        truth = tuning.kinds[0]
        rows, counts = np.unique(truth.rows[:: truth.repeats, : truth.k], return_counts=True)
        usual = max(counts.sum() / len(self.copies.distinct), 1)
        most = min(np.count_nonzero(counts >= _HUB_FACTOR * usual), _MOST_HUBS)
        often = np.argsort(-counts, kind="stable")[:most]
        return Hubs(self.space.place(self.matrix, rows[often]), counts[often] / counts.sum())

    def tunes(self, pool: QueryPool) -> bool:
        """Return whether the share of cells to scan can be tuned. If not, searches scan every cell.

        Tuning needs many rows, and queries that were held out of training. If the cells were fitted
        to the queries, the recall of a partial scan would be overestimated.
        """
        return pool.holds_out and pool.held_out is not None

    @abstractmethod
    def encode(self, codec: Codec) -> tuple[PackedEngine, Codes]:
        """Encode every row and fit the codec's table of gains. Return the engine and the codes."""

    @abstractmethod
    def store(self, engine: Engine) -> Codes | Rows:
        """Return all of the job's rows in the stored form of `engine`, which is already fitted."""

    @abstractmethod
    def answer_from_codes(self, engine: PackedEngine, stored: Codes) -> RowFinder:
        """Return a function that searches the codes from `encode`, here or on workers."""

    @abstractmethod
    def inspect(
        self, engine: PackedEngine, stored: Codes, queries: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Return `PackedEngine.inspect` for each query's `rows`, among the codes from `encode`."""

    def answer(self, engine: Engine, stored: Rows) -> RowFinder:
        """Return a function that searches `stored` in this process, at the default effort."""
        search, groups = engine.searcher([PickedRows(stored)]), self.copies.first_of
        return lambda queries, k, lists: search(queries, k, 1.0, hidden_or_none(groups, lists))[0]


class LocalJob(PackingJob[PackedRows]):
    """A job whose rows are all encoded and searched in this process."""

    def encode(self, codec: Codec) -> tuple[PackedEngine, PackedRows]:
        return pack_rows(codec, self.matrix, "Encoding")

    def store(self, engine: Engine) -> Rows:
        return engine.store(self.matrix)

    def answer_from_codes(self, engine: PackedEngine, stored: PackedRows) -> RowFinder:
        return self.answer(engine, stored)

    def inspect(
        self, engine: PackedEngine, stored: PackedRows, queries: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        return engine.inspect(stored, queries, rows)

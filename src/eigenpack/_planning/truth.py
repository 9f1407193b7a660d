"""Measuring recall against true neighbours."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._codec.space import Space
from .._engines.brute import true_neighbours, true_scores

Search = Callable[[np.ndarray, int], np.ndarray]  # queries and k to rows of the matrix


@dataclass(frozen=True)
class GroundTruth:
    """Queries with their true neighbours, best first, some way past the k-th."""

    space: Space
    matrix: np.ndarray
    k: int
    queries: np.ndarray
    own_rows: np.ndarray | None  # for queries that are rows, and must not count themselves
    rows: np.ndarray
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, part: slice) -> GroundTruth:
        own = None if self.own_rows is None else self.own_rows[part]
        return replace(
            self,
            queries=self.queries[part],
            own_rows=own,
            rows=self.rows[part],
            keys=self.keys[part],
        )

    def recalls(self, search: Search) -> np.ndarray:
        """For each query, the share of its hits that score as well as its true k-th neighbour."""
        if self.k == 0:
            return np.ones(len(self))
        hits = search(self.queries, self.k + (self.own_rows is not None))
        hits = np.take_along_axis(hits, _others(hits, self.own_rows), 1)
        last = self.keys[:, self.k - 1, None]
        bar = last + 1e-12 * np.abs(last)
        offsets = np.arange(len(self))[:, None] << 32
        good = np.isin(hits + offsets, (self.rows + offsets)[self.keys <= bar])
        # Where the ties run past the end of the list, the hits themselves have to be scored.
        unsure = (self.keys[:, -1] <= bar[:, 0]) & ~good.all(axis=1)
        if unsure.any():
            scores = true_scores(self.space, self.matrix, self.queries[unsure], hits[unsure])
            good[unsure] = self.space.keys(scores) <= bar[unsure]
        return np.asarray(good.mean(axis=1))


def ground_truth(
    space: Space,
    matrix: np.ndarray,
    queries: np.ndarray,
    own_rows: np.ndarray | None,
    k: int,
    beyond: int = 1,
    allowed: np.ndarray | None = None,
) -> GroundTruth:
    depth = k + beyond + (own_rows is not None)
    rows, scores = true_neighbours(
        space, matrix, queries, depth, allowed, "Finding true neighbours"
    )
    others = _others(rows, own_rows)
    rows, scores = np.take_along_axis(rows, others, 1), np.take_along_axis(scores, others, 1)
    return GroundTruth(
        space, matrix, min(k, rows.shape[1]), queries, own_rows, rows, space.keys(scores)
    )


def _others(rows: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
    """The places of all but the query's own row, or of all but the last where that is absent."""
    if own_rows is None:
        return np.broadcast_to(np.arange(rows.shape[1]), rows.shape)
    return np.argsort(rows == own_rows[:, None], axis=1, kind="stable")[:, :-1]


def interval(recalls: np.ndarray, k: int, count: int | None = None) -> tuple[float, float]:
    """A 95% interval for the mean recall, as `count` such queries would give it.

    It is Wilson's, on as many independent trials as the spread among the queries is worth: one
    query's misses come together, so they are fewer than queries times k.
    """
    count = len(recalls) if count is None else count
    mean = float(recalls.mean())
    if count < 2 or len(recalls) < 2:
        return 0.0, 1.0
    spread = float(recalls.var(ddof=1))
    trials = count * (
        min(max(mean * (1 - mean) / spread, 1), k) if spread > 0 else math.sqrt(k or 1)
    )
    z = 1.96 + 2.4 / (count - 1) + 8 / (count - 1) ** 2  # Student's t
    centre = (mean + z**2 / (2 * trials)) / (1 + z**2 / trials)
    reach = z * math.sqrt(mean * (1 - mean) / trials + z**2 / (4 * trials**2)) / (1 + z**2 / trials)
    return min(mean, max(0.0, centre - reach)), max(mean, min(1.0, centre + reach))

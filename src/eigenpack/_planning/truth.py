"""Measuring recall against true neighbours."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._codec.space import Space
from .._core.blocks import Matrix
from .._engines.brute import true_neighbours, true_scores
from .._engines.found import NO_ROW, TIE, among, keep_hits
from .copies import Copies

# A search that takes queries, k and the rows that each query may not find, and returns row numbers.
RowFinder = Callable[[np.ndarray, int, np.ndarray | None], np.ndarray]


@dataclass(frozen=True)
class GroundTruth:
    """Queries with their true nearest neighbours, listed best first and continuing past the k-th.

    A group of duplicates is listed once, as its earliest row. `rows` holds the neighbours' row
    numbers, and `keys` their scores, signed so that lower is better.
    """

    space: Space
    matrix: Matrix
    copies: Copies
    k: int
    queries: np.ndarray
    hidden: np.ndarray | None  # for each query, the first rows that it may not find
    rows: np.ndarray
    keys: np.ndarray
    repeats: int = 1  # This many consecutive queries are variants of one, and count as one.

    def __len__(self) -> int:
        return len(self.queries) // self.repeats

    def __getitem__(self, part: slice | np.ndarray) -> GroundTruth:
        at = np.arange(len(self.queries)).reshape(-1, self.repeats)[part].ravel()
        hidden = None if self.hidden is None else self.hidden[at]
        return replace(
            self, queries=self.queries[at], hidden=hidden, rows=self.rows[at], keys=self.keys[at]
        )

    def without(self, hidden: np.ndarray | None, beyond: int) -> GroundTruth:
        """Return a copy without the `hidden` rows, with each list cut to `k + beyond` neighbours.

        `hidden` has a list of rows for each query. Only queries whose lists become too short are
        searched again.
        """
        rows, keys = self.rows, self.keys
        if hidden is not None:
            rows, keys = keep_hits((rows, keys), ~among(rows, hidden))
        rows, keys = rows[:, : self.k + beyond].copy(), keys[:, : self.k + beyond].copy()
        short = (rows == NO_ROW).any(axis=1)
        if hidden is not None and (short.any() or rows.shape[1] < min(self.k, self.rows.shape[1])):
            short |= rows.shape[1] < self.k
            place = self.space, self.matrix, self.copies, self.queries[short]
            again = ground_truth(*place, self.k, beyond, hidden[short])
            if short.all():
                return again
            depth = min(rows.shape[1], again.rows.shape[1])
            rows, keys = rows[:, :depth], keys[:, :depth]
            rows[short], keys[short] = again.rows[:, :depth], again.keys[:, :depth]
            return replace(self, k=again.k, hidden=hidden, rows=rows, keys=keys)
        return replace(self, hidden=self.hidden if hidden is None else hidden, rows=rows, keys=keys)

    def harder(self) -> GroundTruth:
        """Return the same queries with the nearer half of their k nearest rows hidden.

        A real query is often less like any row than one row is like another. Its neighbours are
        then further off, closer to each other in score, and spread over more cells. So are these.
        """
        count = max(0, min(-(-self.k // 2), self.rows.shape[1] - self.k))
        nearest, rows = np.hsplit(self.rows, [count])
        hidden = np.hstack([nearest] if self.hidden is None else [self.hidden, nearest])
        return replace(self, hidden=hidden, rows=rows, keys=self.keys[:, count:])

    @cached_property
    def _bar(self) -> np.ndarray:
        """Return each query's highest key that ties with its k-th neighbour's, as a column."""
        kth = (np.cumsum(self.copies.counts[self.rows], axis=1) >= self.k).argmax(axis=1)
        last = np.take_along_axis(self.keys, kth[:, None], 1)
        return np.asarray(last + TIE * np.abs(last))

    def recalls_if_ranked(self, keys: np.ndarray) -> np.ndarray:
        """Return each query's recall, if a search saw only the listed rows, and gave them `keys`.

        `keys` has the shape of `rows`. A row with an infinite key is not found.
        """
        if self.k == 0:
            return np.ones(len(self))
        order = keys.argsort(axis=1)[:, : self.k]
        good = np.take_along_axis((self.keys <= self._bar) & (keys < np.inf), order, 1)
        counts = self.copies.counts[np.take_along_axis(self.rows, order, 1)]
        places = np.diff(np.minimum(counts.cumsum(axis=1), self.k), prepend=0)
        return np.asarray(
            ((places * good).sum(axis=1) / self.k).reshape(len(self), -1).mean(axis=1)
        )

    def recalls(self, answer: RowFinder) -> np.ndarray:
        """Run the search `answer`, and return each query's recall.

        A hit is correct if it scores at least as well as the true k-th neighbour, so ties count.
        """
        if self.k == 0:
            return np.ones(len(self))
        hits = self.copies.first_of[answer(self.queries, self.k, self.hidden)]
        bar = self._bar
        good = among(hits, np.where(self.keys <= bar, self.rows, NO_ROW))
        # Where the ties run past the end of the list, the hits themselves have to be scored.
        unsure = (self.keys[:, -1] <= bar[:, 0]) & ~good.all(axis=1)
        if unsure.any():
            scores = true_scores(self.space, self.matrix, self.queries[unsure], hits[unsure])
            good[unsure] = self.space.sort_keys(scores) <= bar[unsure]
        return np.asarray(good.reshape(len(self), -1).mean(axis=1))


def ground_truth(
    space: Space,
    matrix: Matrix,
    copies: Copies,
    queries: np.ndarray,
    k: int,
    beyond: int = 1,
    hidden: np.ndarray | None = None,
) -> GroundTruth:
    """Find each query's `k + beyond` nearest distinct rows by exact search.

    `hidden` lists, for each query, the rows to leave out. `k` is lowered if some query has fewer
    than `k` rows left to find.
    """
    most_hidden = 0 if hidden is None else hidden.shape[1]
    rows, scores = true_neighbours(
        space, matrix, queries, k + beyond + most_hidden, copies.mask, "Finding true neighbours"
    )
    if hidden is not None:
        visible = ~among(rows, hidden)
        depth = min(k + beyond, visible.sum(axis=1).min())
        rows, scores = (side[:, :depth] for side in keep_hits((rows, scores), visible))
    k = min(k, int(copies.counts[rows].sum(axis=1).min()))
    return GroundTruth(space, matrix, copies, k, queries, hidden, rows, space.sort_keys(scores))


def interval(recalls: np.ndarray, k: int, count: int | None = None) -> tuple[float, float]:
    """Return a 95% confidence interval for the mean of the queries' `recalls`.

    If `count` is given, the interval is the one to expect from that many similar queries. It is
    Wilson's interval, with an effective sample size estimated from the variance among the queries.
    That size is at most `k` for each query, and usually less, because one query's misses are
    correlated.
    """
    count = len(recalls) if count is None else count
    mean = float(recalls.mean())
    if count < 2 or len(recalls) < 2:
        return 0.0, 1.0
    spread = float(recalls.var(ddof=1))
    per_query = min(max(mean * (1 - mean) / spread, 1), k) if spread > 0 else math.sqrt(k or 1)
    trials = count * per_query
    z = 1.96 + 2.4 / (count - 1) + 8 / (count - 1) ** 2  # Student's t
    centre = (mean + z**2 / (2 * trials)) / (1 + z**2 / trials)
    reach = z * math.sqrt(mean * (1 - mean) / trials + z**2 / (4 * trials**2)) / (1 + z**2 / trials)
    return min(mean, max(0.0, centre - reach)), max(mean, min(1.0, centre + reach))

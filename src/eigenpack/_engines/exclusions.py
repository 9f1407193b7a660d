"""The rows that each query of a batch leaves out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Exclusions:
    """A list of rows for each query, end to end. Each list rises, and has no repeats."""

    starts: np.ndarray  # where each query's list starts, followed by the total number of rows
    rows: np.ndarray

    @classmethod
    def of(cls, queries: np.ndarray, rows: np.ndarray, count: int) -> Exclusions:
        """Return the lists of `count` queries, in which query `queries[i]` leaves out `rows[i]`."""
        bound = int(rows.max(initial=0)) + 1
        pairs = np.sort(queries * bound + rows)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return cls(pairs.searchsorted(np.arange(count + 1) * bound), pairs % bound)

    @property
    def counts(self) -> np.ndarray:
        return np.asarray(self.starts[1:] - self.starts[:-1])

    def for_queries(self, queries: np.ndarray | slice) -> Exclusions:
        """Return the lists of only some queries, which are given as numbers, a mask or a slice."""
        if isinstance(queries, slice) and queries == slice(None):
            return self
        counts, firsts = self.counts[queries], self.starts[:-1][queries]
        starts = np.append(0, counts.cumsum())
        places = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)
        return Exclusions(starts, self.rows[places])

    def renumbered(self, numbers_of: Callable[[np.ndarray], np.ndarray]) -> Exclusions:
        """Map the rows to other numbers, which must keep their order. Those under 0 are dropped."""
        numbers = numbers_of(self.rows)
        kept = np.flatnonzero(numbers >= 0)
        return Exclusions(kept.searchsorted(self.starts), numbers[kept])

    def between(self, first: int, end: int) -> Exclusions:
        """Return the lists of only the rows from `first` to before `end`, numbered from 0."""
        return self.renumbered(lambda rows: np.where(rows < end, rows - first, -1))

    def plus(self, rows: np.ndarray) -> Exclusions:
        """Return the lists with `rows` added to each."""
        queries = np.arange(len(self.starts) - 1)
        owners = np.append(queries.repeat(self.counts), queries.repeat(len(rows)))
        return Exclusions.of(
            owners, np.append(self.rows, np.tile(rows, len(queries))), len(queries)
        )

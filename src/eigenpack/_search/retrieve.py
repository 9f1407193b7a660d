"""The second step: a retriever ranks the selected rows in its own way."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from .ranking import Ranking

Queries = np.ndarray | slice  # These are some of a request's queries, by their numbers.


class Retriever(Protocol):
    """One way to rank rows for a request. It may be called repeatedly, with other limits."""

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        """Return up to `depth` rows for each of those queries, and none that it excludes.

        The hits are among `rows`, which must be selected ones, or if that is None among the
        request's selection. A list is shorter than `depth` only if it has all the rows that its
        query can find.
        """


def numbers_of(queries: Queries, count: int) -> list[int]:
    """Return the queries' numbers as a list. The request has `count` queries."""
    return list(range(count)[queries] if isinstance(queries, slice) else queries.tolist())

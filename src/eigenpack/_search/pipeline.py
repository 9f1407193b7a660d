"""The steps between selecting rows and describing the hits: retrieve, fuse and refine."""

from __future__ import annotations

import numpy as np

from .fuse import fuse
from .ranking import Ranking
from .refine import best_of_groups, diversified
from .request import SearchRequest
from .rescoring import LEAST_RESCORED
from .retrieve import RETRIEVERS
from .store import ReadView

_POOL_FACTOR = 10  # Diverse hits are picked among this many times k rows. More reaches further.
_SMALLEST_POOL = 100  # They are picked among at least this many, so that a small k has a choice.


def ranked(view: ReadView, request: SearchRequest, k: int) -> Ranking:
    """Retrieve, fuse, group and diversify as `request` asks, and return up to k rows a query."""
    source = _FusedRetrievers(view, request)
    depth = max(_POOL_FACTOR * k, _SMALLEST_POOL) if request.diversity else k
    if request.group_by is None:
        ranking = source.best(slice(None), depth, None)
    else:
        ranking = best_of_groups(view, request, source, depth)
    if request.diversity and (pool := ranking.even()).rows.size:
        return diversified(view, request, pool, k)
    return ranking.first(k)


class _FusedRetrievers:
    """A retriever that fuses the others' rankings, and drops each query's `left_out` rows."""

    def __init__(self, view: ReadView, request: SearchRequest) -> None:
        self._left_out = request.left_out
        self._retrievers = [made for make in RETRIEVERS if (made := make(view, request))]

    def best(self, queries: np.ndarray | slice, depth: int, rows: np.ndarray | None) -> Ranking:
        longer = depth
        if self._left_out is not None:  # Fewer hits are then the first of ten, as in a search.
            longer = max(depth, LEAST_RESCORED) + self._left_out.shape[1]
        ranking = fuse([each.best(queries, longer, rows) for each in self._retrievers], longer)
        if self._left_out is None:
            return ranking
        return ranking.without(self._left_out[queries]).first(depth)

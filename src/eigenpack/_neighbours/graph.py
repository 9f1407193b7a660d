"""Finding the nearest rows of a matrix for many queries, with an index that is built for that."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.errors import quietly
from .._core.matrix import native_rows
from .._core.offloading import offloadable
from .._core.threads import thread_count
from .._engines.found import Found, best_of
from .._index.index import Index
from .._index.pack import pack, pack_quickly
from .._kernels import native
from .._planning.quick import SPARE_HITS

_FEWEST_PACKED = 10_000  # With fewer rows, exact search is about as fast as planning an index.
_ROWS_A_NEIGHBOUR = 100  # Exact search is also used with fewer rows than this for each neighbour.


# It takes queries and k, and returns each query's k nearest rows and their exact scores.
Finder = Callable[[np.ndarray, int], Found]


class NeighbourSearch:
    """This finds about the share `recall` of a query's true `k` nearest rows."""

    def __init__(self, rows: np.ndarray, metric: str, k: int, recall: float) -> None:
        self._find, self._metric = finder_of(rows, metric, k, recall), metric

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's k nearest rows, nearest first, and their exact distances.

        Under cosine, a distance is 1 minus the similarity.
        """
        near, scores = self._find(native_rows(queries), k)
        return near, scores if self._metric == "euclidean" else np.maximum(1 - scores, 0)


@offloadable
def finder_of(rows: np.ndarray, metric: str, k: int, recall: float) -> Finder:
    worth_it = recall < 1 and len(rows) >= max(_FEWEST_PACKED, _ROWS_A_NEIGHBOUR * k)
    with quietly():
        quick = pack_quickly(rows, metric, k, recall) if worth_it else None
        return partial(_find, quick or pack(rows, metric=metric, exact=True), rows)


def _find(index: Index, rows: np.ndarray, queries: np.ndarray, k: int) -> Found:
    contents = index.state.contents
    hits = index.search(queries, k if contents.exact else k + SPARE_HITS)
    if contents.exact:
        return hits.keys, hits.scores
    scores = np.empty(hits.keys.shape)
    native.score_rows(contents.space.handle, rows, queries, hits.keys, scores, thread_count())
    return best_of(contents.space, [(hits.keys, scores)], k)

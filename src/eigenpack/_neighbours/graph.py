"""Finding the nearest rows of a matrix for many queries, with an index that is built for that."""

from __future__ import annotations

import numpy as np

from .._core.errors import quietly
from .._core.matrix import native_rows
from .._core.threads import thread_count
from .._engines.found import best_of
from .._index.pack import pack, pack_quickly
from .._kernels import native
from .._planning.quick import SPARE_HITS

_FEWEST_PACKED = 10_000  # With fewer rows, exact search is about as fast as planning an index.
_ROWS_A_NEIGHBOUR = 100  # Exact search is also used with fewer rows than this for each neighbour.


class NeighbourSearch:
    """This finds about the share `recall` of a query's true `k` nearest rows."""

    def __init__(self, rows: np.ndarray, metric: str, k: int, recall: float) -> None:
        self._rows, self._metric = rows, metric
        worth_it = recall < 1 and len(rows) >= max(_FEWEST_PACKED, _ROWS_A_NEIGHBOUR * k)
        with quietly():
            quick = pack_quickly(rows, metric, k, recall) if worth_it else None
            self._index = quick or pack(rows, metric=metric, exact=True)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's k nearest rows, nearest first, and their exact distances.

        Under cosine, a distance is 1 minus the similarity.
        """
        contents, queries = self._index.state.contents, native_rows(queries)
        hits = self._index.search(queries, k if contents.exact else k + SPARE_HITS)
        near, scores = hits.keys, hits.scores
        if not contents.exact:
            space, scores = contents.space, np.empty(near.shape)
            native.score_rows(space.handle, self._rows, queries, near, scores, thread_count())
            near, scores = best_of(space, [(near, scores)], k)
        return near, scores if self._metric == "euclidean" else np.maximum(1 - scores, 0)

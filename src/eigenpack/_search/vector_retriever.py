"""The retriever that finds the rows nearest to a vector, through the store's engines."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core.blocks import spans
from .._core.errors import FormatError, positive
from .._core.matrix import check_values
from .._engines.engine import NOT_FINITE
from .._engines.found import Found, empty_found
from .._filters.conditions import EVERY_ROW, Condition
from .._kernels import native
from .originals import reranked, with_true_scores
from .ranking import Ranking
from .request import SearchRequest
from .select import Selection, checked_names, selected_rows
from .store import Candidates, ReadView, StoredVectors

QUERIES_AT_ONCE = 8192  # Ctrl-C is answered between batches. Smaller ones share less work.
_RERANK_FACTOR = 4  # Reranking scores this many times k rows. More misses fewer, and reads more.
_RERANK_EXTRA = 30  # It also scores at least this many rows beyond k, which matters for a small k.
_RECENT_FILTERS = 16  # This many filters stay worked out. Each holds up to a byte or two a row.


class VectorRetriever:
    """A retriever that searches by vector, and rescores the hits from any originals.

    Rescoring comes before fusion, so that rankings are fused by true scores.
    """

    def __init__(self, view: ReadView, request: SearchRequest) -> None:
        self._vectors, self._request = view.vectors, request
        self._selected = candidates(view, request.selection)

    def best(self, queries: np.ndarray | slice, depth: int, rows: np.ndarray | None) -> Ranking:
        vectors, request, matrix = self._vectors, self._request, self._request.queries[queries]
        among = self._selected if rows is None else vectors.only(rows)
        if request.originals is not None and among.size:
            longer = max(_RERANK_FACTOR * depth, depth + _RERANK_EXTRA)
            listed = nearest(among, matrix, longer, request.effort)[0]
            found = reranked(vectors.space, request.originals, matrix, listed, depth)
        else:
            found = nearest(among, matrix, depth, request.effort)
            if request.true_scores and vectors.rescores and found[0].size:
                found = with_true_scores(vectors, matrix, found)
        return Ranking(*found, vectors.space.metric == "euclidean")


def candidates(view: ReadView, selection: Selection) -> Candidates:
    """Return a search function that is restricted to the rows of `selection`, with their count."""
    vectors, (rows, condition) = view.vectors, selection
    if rows is not None:
        return vectors.only(selected_rows(view, selection))
    if condition == EVERY_ROW:
        return vectors.everything
    return remembered(
        vectors, condition, lambda: vectors.matching(checked_names(view.fields, condition))
    )


def remembered(
    vectors: StoredVectors, condition: Condition, work_out: Callable[[], Candidates]
) -> Candidates:
    """Return the cached `Candidates` for the filter `condition`.

    On a cache miss, `work_out` computes them, and the oldest entry is evicted if the cache is full.
    """
    recent = vectors.recent_filters
    if not (chosen := recent.get(text := repr(condition))):
        for oldest in list(recent)[: 1 - _RECENT_FILTERS]:
            recent.pop(oldest, None)
        chosen = recent[text] = work_out()
    return chosen


def nearest(among: Candidates, queries: np.ndarray, k: int, effort: float) -> Found:
    """Search `among` for each query's k best rows, and return their row numbers and scores.

    Both arrays have the shape (queries, k), or are narrower if `among` has fewer than k rows.
    """
    effort = effort if type(effort) is float and effort > 0 else positive("effort", effort)
    search, k = among.search, min(k, among.size)
    if not k or not len(queries):
        check_values(queries, "The queries")
        return empty_found(len(queries), k)
    try:
        if len(queries) <= QUERIES_AT_ONCE:
            return search(queries, k, effort)
        batches = spans(len(queries), 1, QUERIES_AT_ONCE)
        founds = [search(queries[batch], k, effort) for batch in batches]
    except native.UnusableValue:
        check_values(queries, "The queries")
        raise FormatError(NOT_FINITE) from None
    return np.concatenate([rows for rows, _ in founds]), np.concatenate([s for _, s in founds])

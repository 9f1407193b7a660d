"""The retriever that finds the rows nearest to a vector, through the store's engines."""

from __future__ import annotations

import numpy as np

from .._core.blocks import spans
from .._core.errors import FormatError, positive
from .._core.matrix import as_array, check_values
from .._engines.engine import NOT_FINITE
from .._engines.exclusions import Exclusions
from .._engines.found import Found, empty_found, first_of
from .._filters.conditions import EVERY_ROW, excluding
from .._kernels import native
from .ranking import Ranking
from .recent_filters import remembered
from .request import SearchRequest
from .rescoring import LEAST_RESCORED, LONGER, best_by_own_originals, best_by_true_scores
from .retrieve import Queries
from .select import Selection, checked_names, selected_rows
from .store import Candidates, ReadView, StoredVectors

QUERIES_AT_ONCE = 8192  # Ctrl-C is answered between batches. Smaller ones share less work.
# Fusion takes at least fifty hits, of which the last count for little. At this effort, a search
# for so many still does more work than a usual one for ten.
_EFFORT_FOR_FUSION = 0.5


class VectorRetriever:
    """A retriever that searches by vector, and rescores the hits from any originals."""

    def __init__(self, view: ReadView, request: SearchRequest) -> None:
        self._view, self._request = view, request
        self._selected = candidates(view, request.selection)

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        vectors, request, matrix = self._view.vectors, self._request, self._request.queries[queries]
        among = self._selected if rows is None else vectors.only(rows)
        excluded = request.excluded and request.excluded.for_queries(queries)
        ascending = vectors.space.metric == "euclidean"
        if excluded is None or not len(excluded.rows):
            return Ranking(*self._found(among, matrix, depth, None), ascending)
        if not (few_left := among.size - excluded.counts < LONGER * depth).any():
            return Ranking(*self._found(among, matrix, depth, excluded), ascending)
        # A query that may be left with too few rows to fill its list searches just those, alone.
        rows = selected_rows(self._view, request.selection) if rows is None else rows
        found = self._found(among, matrix[~few_left], depth, excluded.for_queries(~few_left))
        others, lists = zip(*found, strict=True), []
        for query, own in enumerate(np.split(excluded.rows, excluded.starts[1:-1])):
            if few_left[query]:
                left = vectors.only(excluding(rows, own))
                lists.append(first_of(self._found(left, matrix[query][None], depth, None)))
            else:
                lists.append(next(others))
        return Ranking.of_lists(lists, ascending)

    def _found(
        self, among: Candidates, matrix: np.ndarray, depth: int, excluded: Exclusions | None
    ) -> Found:
        """Search `among`, of which no query may exclude so many that it has too few hits."""
        vectors, request = self._view.vectors, self._request
        left = among.size - (int(excluded.counts.max(initial=0)) if excluded else 0)

        effort = request.effort * (_EFFORT_FOR_FUSION if request.mode == "hybrid" else 1.0)

        def search(some: np.ndarray, length: int, theirs: Exclusions | None) -> Found:
            return nearest(among, some, min(length, left), effort, theirs)

        if not among.size or not len(matrix):
            return search(matrix, depth, None)
        if request.originals is not None:
            length = LONGER * max(depth, LEAST_RESCORED)
            return best_by_true_scores(
                search, vectors.space, request.originals, matrix, depth, length, excluded
            )
        # Fusion needs fifty rough scores. It does not spend time on their originals.
        if request.true_scores and vectors.rescores and request.mode == "vectors":
            return best_by_own_originals(search, vectors, matrix, depth, excluded)
        return search(matrix, depth, excluded)


def with_true_scores(vectors: StoredVectors, queries: np.ndarray, k: int, effort: float) -> Found:
    """Search all the rows of a store that keeps originals. One 1-D query gets 1-D lists."""
    search, size = vectors.everything
    matrix = queries.reshape(-1, vectors.width)
    found = best_by_own_originals(
        lambda some, length, _: search(some, min(length, size), effort), vectors, matrix, k
    )
    return first_of(found) if queries.ndim == 1 else found


def candidates(view: ReadView, selection: Selection) -> Candidates:
    """Return a search function that is restricted to the rows of `selection`, with their count."""
    vectors, (rows, condition) = view.vectors, selection
    if rows is not None:
        return vectors.only(selected_rows(view, selection))
    if condition == EVERY_ROW:
        return vectors.everything
    return remembered(
        vectors.recent_filters,
        condition,
        lambda: vectors.matching(checked_names(view.fields, condition)),
    )


def nearest(
    among: Candidates,
    queries: np.ndarray,
    k: int,
    effort: float,
    excluded: Exclusions | None = None,
) -> Found:
    """Search `among` for each query's k best rows, and return their row numbers and scores.

    Both arrays have the shape (queries, k), or are narrower if `among` has fewer than k rows.
    """
    effort = effort if type(effort) is float and effort > 0 else positive("effort", effort)
    search, k = among.search, min(k, among.size)
    if not k or not len(queries):
        check_values(as_array(queries, "The queries"), "The queries")
        return empty_found(len(queries), k)
    try:
        if len(queries) <= QUERIES_AT_ONCE:
            return search(queries, k, effort, excluded)
        batches = spans(len(queries), 1, QUERIES_AT_ONCE)
        founds = [
            search(queries[b], k, effort, excluded and excluded.for_queries(b)) for b in batches
        ]
    except native.UnusableValue:
        check_values(queries, "The queries")
        raise FormatError(NOT_FINITE) from None
    return np.concatenate([rows for rows, _ in founds]), np.concatenate([s for _, s in founds])

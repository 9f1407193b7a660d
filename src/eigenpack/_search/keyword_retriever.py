"""The retriever that ranks rows by BM25."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._core.blocks import spans
from .._core.errors import notify
from .._engines.found import Found, empty_found
from .._keywords.bm25 import WeightedTerms
from .._keywords.queries import parse_query
from .ranking import Ranking
from .request import SearchRequest
from .retrieve import Queries, numbers_of
from .select import checked_names, selected_rows
from .store import KeywordCandidates, ReadView, StoredKeywords

_QUERIES_AT_ONCE = 1024  # Ctrl-C is answered between batches. Smaller ones take more calls.


class KeywordRetriever:
    """A retriever that finds the rows that have any of a query's terms, best first."""

    def __init__(
        self, view: ReadView, keywords: StoredKeywords, request: SearchRequest, texts: list[str]
    ) -> None:
        self._view, self._request, self.keywords = view, request, keywords
        self.queries = [parse_query(text, keywords.settings.language) for text in texts]
        terms = {term for query in self.queries for term in query.counts}
        self.statistics = keywords.statistics(list(terms))
        self.weighted = [self.statistics.weighted(query.counts) for query in self.queries]
        if self.statistics.rows and not self.statistics.words:
            notify(f"Keywords find nothing: no row has a word in {keywords.settings}.")

    @cached_property
    def selected(self) -> KeywordCandidates:
        view, selection = self._view, self._request.selection
        if selection.rows is not None:
            return self.keywords.only(selected_rows(view, selection))
        return self.keywords.matching(checked_names(view.fields, selection.condition))

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        asked = [self.weighted[query] for query in numbers_of(queries, len(self.queries))]
        return self.best_for(asked, queries, depth, rows)

    def best_for(
        self, asked: Sequence[WeightedTerms], queries: Queries, depth: int, rows: np.ndarray | None
    ) -> Ranking:
        """Return what `best` does, but with the terms `asked` in place of the queries' own."""
        among = self.selected if rows is None else self.keywords.only(rows)
        excluded = self._request.excluded and self._request.excluded.for_queries(queries)
        depth, saturation = min(depth, self.statistics.rows), self.statistics.saturation
        if not depth or not asked:
            return Ranking(*empty_found(len(asked), 0), ascending=False)
        if len(asked) <= _QUERIES_AT_ONCE:
            return Ranking(*among.best(asked, saturation, depth, excluded), ascending=False)
        founds: list[Found] = [
            among.best(asked[span], saturation, depth, excluded and excluded.for_queries(span))
            for span in spans(len(asked), 1, _QUERIES_AT_ONCE)
        ]
        found_rows, scores = map(np.concatenate, zip(*founds, strict=True))
        return Ranking(found_rows, scores, ascending=False)

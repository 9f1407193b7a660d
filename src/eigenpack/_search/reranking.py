"""Ranking the best hits again with a reranker, which reads each one's text beside the query."""

from __future__ import annotations

import numpy as np

from .._core.errors import InputError, listing
from .._text.rerankers import Reranker, reranker_scores
from .describe import text_fields, texts_at
from .ranking import Ranking
from .retrieve import Queries, Retriever, numbers_of
from .store import ReadView

_FEWEST_RERANKED = 50  # The reranker reads at least this many hits. More finds more, and is slower.


class Reranked:
    """A retriever that orders another's hits by a reranker's scores."""

    def __init__(
        self, view: ReadView, texts: list[str], reranker: Reranker, source: Retriever
    ) -> None:
        self._view, self._texts, self._reranker, self._source = view, texts, reranker, source
        self._scores: dict[int, dict[int, float]] = {}  # for each query, and each row that was read

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        found = self._source.best(queries, max(depth, _FEWEST_RERANKED), rows).lists()
        pairs = zip(numbers_of(queries, len(self._texts)), found, strict=True)
        lists = [(hits, self._scored(query, hits.tolist())) for query, (hits, _) in pairs]
        return Ranking.of_lists(lists, ascending=False).in_order().first(depth)

    def _scored(self, query: int, rows: list[int]) -> np.ndarray:
        known, settings = self._scores.setdefault(query, {}), text_fields(self._view)
        if unread := [row for row in rows if row not in known]:
            texts = ["\n".join(each) for each in texts_at(self._view, settings, np.array(unread))]
            if not known and not any(texts):
                raise InputError(
                    f"A reranker reads the hits' texts, and none has any in "
                    f"{listing(settings.fields)}. Name the field of text with index_keywords."
                )
            scores = reranker_scores(self._reranker, self._texts[query], texts)
            known.update(zip(unread, scores.tolist(), strict=True))
        return np.array([known[row] for row in rows])

"""Keeping only the hits in whose texts a query's quoted phrases stand.

Postings hold no positions, which would more than double their size. They give the rows that have
all of a phrase's words, and the texts of those are then read.
"""

from __future__ import annotations

import numpy as np

from .._filters.conditions import shared
from .._keywords.queries import comparable
from .describe import texts_at
from .keyword_retriever import KeywordRetriever
from .ranking import Ranking
from .retrieve import Queries, Retriever, numbers_of
from .store import ReadView

# If many rows have the words, the best of them are read first, this many for each hit. That is
# enough for a common phrase. More spares reading them all for rarer phrases, and reads more in
# vain.
_READ_FOR_EACH_HIT = 8


class WithPhrases:
    """A retriever that limits another to the rows that have each query's phrases."""

    def __init__(self, view: ReadView, words: KeywordRetriever, source: Retriever) -> None:
        self._view, self._words, self._source = view, words, source
        # This has a verdict for each query, and each row that was read.
        self._verdicts: dict[int, dict[int, bool]] = {}

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        parsed = self._words.queries
        numbers = numbers_of(queries, len(parsed))
        plain = np.array([query for query in numbers if not parsed[query].phrases], np.int64)
        others = iter(self._source.best(plain, depth, rows).lists())
        lists = [
            self._quoted(query, depth, rows) if parsed[query].phrases else next(others)
            for query in numbers
        ]
        return Ranking.of_lists(lists, ascending=False)

    def _quoted(
        self, query: int, depth: int, rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        terms = {term for phrase in self._words.queries[query].phrases for term in phrase.terms}
        likely, alone = self._words.selected.having(list(terms)), np.array([query])
        likely = likely if rows is None else shared(likely, rows)
        if len(likely) > (longer := _READ_FOR_EACH_HIT * depth):
            ((found, scores),) = self._source.best(alone, longer, likely).lists()
            if (stands := self._have_phrases(query, found)).sum() >= depth:
                return found[stands][:depth], scores[stands][:depth]
        return self._source.best(alone, depth, likely[self._have_phrases(query, likely)]).lists()[0]

    def _have_phrases(self, query: int, rows: np.ndarray) -> np.ndarray:
        """Return whether each row has all of the query's phrases. No phrase spans two texts."""
        known, phrases = self._verdicts.setdefault(query, {}), self._words.queries[query].phrases
        unread = [row for row in rows.tolist() if row not in known]
        read = texts_at(self._view, self._words.keywords.settings, np.array(unread, np.int64))
        for row, texts in zip(unread, read, strict=True):
            texts = list(map(comparable, texts))
            known[row] = all(any(map(phrase.stands_in, texts)) for phrase in phrases)
        return np.array([known[row] for row in rows.tolist()], bool)

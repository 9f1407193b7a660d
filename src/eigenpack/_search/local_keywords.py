"""The keywords of a store whose postings are all in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .._filters.conditions import EVERY_ROW, Condition
from .._keywords.bm25 import Statistics
from .._keywords.keyword_index import KeywordIndex, PickedPostings
from .._keywords.settings import KeywordSettings
from .vector_retriever import keep_recent


class LocalKeywords:
    """The `StoredKeywords` of an index, a collection or one shard.

    `current` returns the index of the words, which may take work, and so is called only for a
    search. `passing` returns the rows that pass a filter.
    """

    def __init__(
        self,
        settings: KeywordSettings,
        current: Callable[[], KeywordIndex],
        passing: Callable[[Condition], np.ndarray],
    ) -> None:
        self.settings, self._current, self._passing = settings, current, passing

    def statistics(self, terms: Sequence[int]) -> Statistics:
        return self._current().statistics(terms)

    def only(self, rows: np.ndarray) -> PickedPostings:
        return self._current().only(rows)

    def matching(self, condition: Condition) -> PickedPostings:
        index = self._current()
        if condition is EVERY_ROW or condition == EVERY_ROW:
            return index.everything
        if not (picked := index.recent_filters.get(text := repr(condition))):
            keep_recent(index.recent_filters, text, picked := index.only(self._passing(condition)))
        return picked

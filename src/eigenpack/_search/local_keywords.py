"""The keywords of a store whose postings are all in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .._filters.conditions import EVERY_ROW, Condition
from .._keywords.bm25 import Statistics
from .._keywords.keyword_index import KeywordIndex, PickedPostings
from .._keywords.settings import KeywordSettings
from .recent_filters import remembered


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
        return remembered(
            index.recent_filters, condition, lambda: index.only(self._passing(condition))
        )

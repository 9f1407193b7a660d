"""The result that passes from one step of a search to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._engines.found import NO_ROW, keep_hits, lengths


class Ranking(NamedTuple):
    """A list of rows for each query, best first, with their scores.

    Both arrays have the shape (queries, longest list). A shorter list is padded with `NO_ROW`.
    """

    rows: np.ndarray
    scores: np.ndarray
    ascending: bool  # Lower scores are better, as distances are.

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[np.ndarray]], ascending: bool) -> Ranking:
        """Make a ranking from each query's rows and scores, in the order given."""
        shape = len(lists), max((len(rows) for rows, *_ in lists), default=0)
        ranking = cls(np.full(shape, NO_ROW), np.full(shape, np.nan), ascending)
        for query, (rows, scores, *_) in enumerate(lists):
            ranking.rows[query, : len(rows)], ranking.scores[query, : len(rows)] = rows, scores
        return ranking

    def lists(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each query's rows and scores, without the padding."""
        each = zip(self.rows, self.scores, lengths(self[:2]), strict=True)
        return [(rows[:length], scores[:length]) for rows, scores, length in each]

    def sort_keys(self, scores: np.ndarray) -> np.ndarray:
        """Return `scores`, negated if higher is better, so that the best sorts first."""
        return scores if self.ascending else -scores

    def first(self, k: int) -> Ranking:
        """Cut each list to its first k rows."""
        if self.rows.shape[1] <= k:
            return self
        return Ranking(self.rows[:, :k], self.scores[:, :k], self.ascending)

    def in_order(self) -> Ranking:
        """Sort each list by its scores. Ties keep their order."""
        order = self.sort_keys(self.scores).argsort(kind="stable")
        rows, scores = (np.take_along_axis(side, order, 1) for side in self[:2])
        return Ranking(rows, scores, self.ascending)

    def without(self, rows: np.ndarray) -> Ranking:
        """Return the ranking with `rows[i]` removed from the list of query `i`."""
        stays = (self.rows[:, :, None] != rows[:, None, :]).all(axis=2) & (self.rows != NO_ROW)
        return Ranking(*keep_hits(self[:2], stays), self.ascending) if len(rows) else self

    def trimmed(self) -> Ranking:
        """Cut the padding that every list has."""
        if not self.rows.size or NO_ROW not in self.rows[:, -1].tolist():
            return self
        return self.first(int(lengths(self[:2]).max()))

    def even(self) -> Ranking:
        """Cut every list to the length of the shortest."""
        if not self.rows.size or NO_ROW not in self.rows[:, -1].tolist():
            return self
        return self.first(int(lengths(self[:2]).min()))

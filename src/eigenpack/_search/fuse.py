"""The third step: fusing the hits by vector with the hits by keywords.

Each side's scores are scaled so that its best hit has 1 and its fiftieth about 0. A row's score is
a weighted sum of the two. Fusing by rank alone would give a side that has found nothing as much say
as one that has found the answer. So the keywords' share is chosen for each query, from how clearly
their best hit stands out. docs/keywords.md gives the rule and the measurements.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .keyword_retriever import KeywordRetriever
from .ranking import Ranking
from .retrieve import Queries, Retriever, numbers_of

_POOL = 50  # Each side gives at least this many hits. More are slower.
_TAIL = 0.01  # The fiftieth hit scores this, and later ones less, so that they stay in order.
_EVEN_CLARITY = 0.46  # At this clarity both sides count the same. More favours the vectors.
_ENOUGH_MATCHED = 0.15  # A best hit with less of the query's weight is trusted less.
_KEYWORDS_SHARE = (0.1, 0.85)  # Within these bounds, the weaker side still settles close calls.
_RARE = 10  # An identifier lifts the rows that have it, if there are at most this many.
_LIFTED_FULLY = 2  # If there are at most this many, they come before all other rows.

_List = tuple[np.ndarray, np.ndarray]  # These are rows and their scores, with the highest first.


class _Scale(NamedTuple):
    """The scores of one side's best hit and of its fiftieth, for one query."""

    top: float
    floor: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores on a scale from 0 to 1."""
        span = self.top - self.floor
        share = (scores - self.floor) / span if span > 0 else scores - self.top + 1.0
        head = _TAIL + (1 - _TAIL) * np.minimum(share, 1)
        return np.where(share >= 0, head, _TAIL / (1 + np.abs(share)))


class _Blend(NamedTuple):
    """How one query's lists are fused."""

    by_vector: _Scale
    by_words: _Scale
    keywords_share: float


class HybridRetriever:
    """A retriever that ranks rows by vector and by keywords together.

    `weight` fixes the vectors' share of the score. With None it is chosen for each query, and rare
    identifiers lift the rows that have them. `is_blank` marks the queries whose vector is as near
    to one row as to another, such as the zeros that word vectors give for unknown words. Only
    their keywords count.
    """

    def __init__(
        self,
        vectors: Retriever,
        words: KeywordRetriever,
        weight: float | None,
        is_blank: np.ndarray,
    ) -> None:
        self._is_blank = is_blank
        self._vectors, self._words, self._weight = vectors, words, weight
        self._blends: dict[int, _Blend] = {}

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        numbers = numbers_of(queries, len(self._words.queries))
        sides = self._sides(queries, max(depth, _POOL), rows)
        # A blend comes from all the selected rows, so that the scores of all calls are comparable.
        if rows is None:
            self._choose_blends(numbers, sides)
        elif new := [query for query in numbers if query not in self._blends]:
            self._choose_blends(new, self._sides(np.array(new), _POOL, None))
        lifts = self._lifts(numbers, rows)
        lists = [
            _fused(self._blends[query], *pair, lifts[query], depth)
            for query, pair in zip(numbers, sides, strict=True)
        ]
        return Ranking.of_lists(lists, ascending=False)

    def _sides(
        self, queries: Queries, depth: int, rows: np.ndarray | None
    ) -> list[tuple[_List, _List]]:
        near = self._vectors.best(queries, depth, rows)
        near = Ranking(near.rows, -near.sort_keys(near.scores), ascending=False)
        blanks = self._is_blank[numbers_of(queries, len(self._is_blank))]
        lists = [
            (found[:0], scores[:0]) if is_blank else (found, scores)
            for (found, scores), is_blank in zip(near.lists(), blanks, strict=True)
        ]
        return list(zip(lists, self._words.best(queries, depth, rows).lists(), strict=True))

    def _choose_blends(self, numbers: list[int], sides: list[tuple[_List, _List]]) -> None:
        for query, ((_, near), (_, matched)) in zip(numbers, sides, strict=True):
            if query in self._blends:
                continue
            by_vector = _Scale(*near[:_POOL][[0, -1]].tolist()) if len(near) else _Scale(0, 0)
            # A row that has none of the words scores 0.
            by_words = _Scale(
                *(float(matched[n]) if n < len(matched) else 0 for n in (0, _POOL - 1))
            )
            share = self._share(query, by_words) if self._weight is None else 1 - self._weight
            self._blends[query] = _Blend(by_vector, by_words, share)

    def _share(self, query: int, scale: _Scale) -> float:
        """Return the keywords' share of the query's scores.

        A BM25 score is a logarithm of odds, and it takes log(rows) of that to single out one row.
        The best hit's lead is measured against this. It is also measured against the best score
        itself, since the words of a long query give some row a large lead by chance.
        """
        if not scale.top or self._is_blank[query]:
            return float(self._is_blank[query])
        statistics, counts = self._words.statistics, self._words.queries[query].counts
        whole_weight = sum(count * statistics.rarity(term) for term, count in counts.items())
        lead = scale.top - scale.floor
        clarity = lead / math.log(1 + statistics.rows) * lead / scale.top
        clarity *= min(1.0, scale.top / whole_weight / _ENOUGH_MATCHED)
        least, most = _KEYWORDS_SHARE
        return min(max(clarity**2 / (clarity**2 + _EVEN_CLARITY**2), least), most)

    def _lifts(self, numbers: list[int], rows: np.ndarray | None) -> dict[int, list[_List]]:
        """Return, for each rare identifier of each query, its rows and what it adds to them."""
        lifts: dict[int, list[_List]] = {query: [] for query in numbers}
        having = self._words.statistics.frequencies
        rare = [
            (query, term)
            for query in (numbers if self._weight is None else ())
            for term in dict.fromkeys(self._words.queries[query].identifiers)
            if 0 < having[term] <= _RARE
        ]
        if rare:
            asked, whose = [[(term, 1.0)] for _, term in rare], np.array([q for q, _ in rare])
            found = self._words.best_for(asked, whose, _RARE, rows).lists()
            for (query, term), (its_rows, _) in zip(rare, found, strict=True):
                lift = min(1.0, _LIFTED_FULLY / having[term])
                lifts[query].append((its_rows, np.array(lift)))
        return lifts


def _fused(blend: _Blend, near: _List, matched: _List, lifts: list[_List], depth: int) -> _List:
    """Add up what each list gives its rows, and return the best `depth` of them."""
    parts = [
        (near[0], (1 - blend.keywords_share) * blend.by_vector(near[1])),
        (matched[0], blend.keywords_share * blend.by_words(matched[1])),
        *((rows, np.full(len(rows), lift)) for rows, lift in lifts),
    ]
    listed, given = map(np.concatenate, zip(*parts, strict=True))
    rows, places = np.unique(listed, return_inverse=True)
    scores = np.bincount(places, given, len(rows)) / (1 + sum(lift for _, lift in lifts))
    order = (-scores).argsort(kind="stable")[:depth]
    return rows[order], scores[order]

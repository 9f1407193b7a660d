"""BM25 as Lucene has it: the weight of a term, and how its repeats and a text's length count."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_K1 = 1.2  # More lets a term's repeats in one text count for longer.
_B = 0.75  # More marks a long text down further, from 0 to 1.

WeightedTerms = list[tuple[int, float]]


class Statistics(NamedTuple):
    """The numbers of a store's rows, of their words, and of the rows with each of some terms."""

    rows: int
    words: int
    frequencies: dict[int, int]

    @classmethod
    def total(cls, each: Iterable[Statistics]) -> Statistics:
        """Add up the statistics of several sets of rows, which must be of the same terms."""
        rows, words, frequencies = zip(*each, strict=True)
        summed = {term: sum(counts[term] for counts in frequencies) for term in frequencies[0]}
        return cls(sum(rows), sum(words), summed)

    def rarity(self, term: int) -> float:
        """Return the term's inverse document frequency."""
        having = self.frequencies[term]
        return math.log(1 + (self.rows - having + 0.5) / (having + 0.5))

    def weighted(self, counts: Mapping[int, float]) -> WeightedTerms:
        """Weigh a query's terms, given how often it has each. Those that no row has are dropped."""
        having, rarity = self.frequencies, self.rarity
        return [(term, count * rarity(term)) for term, count in counts.items() if having[term]]

    @property
    def saturation(self) -> tuple[float, float]:
        """Return a and b, where a term scores weight * repeats / (repeats + a + b * words)."""
        return _K1 * (1 - _B), _K1 * _B * self.rows / max(1, self.words)

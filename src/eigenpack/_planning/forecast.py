"""Predicting the recall of codes of any size from the spectrum, without encoding a row."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable

import numpy as np

from .._codec.cells import Cells
from .._codec.space import unit_rows
from .._codec.training import CodecFamily
from .query_pool import QuerySet
from .truth import GroundTruth

_MOST_CORRECTION = 30  # A trial scales the predicted errors by at most this, up or down.
_CORRECTION_STEPS = 9  # This many bisections find that scale. More are finer, and slower.


class Forecast:
    """A model of the recall that a scan of every row would have on the tuning queries.

    Coding a row moves it a little along each direction, by an amount that follows from the
    direction's variance and its bits. That changes the row's distance from a query in proportion to
    how far apart the two lie along that direction. The model adds random errors of that size to the
    true neighbours' scores, and ranks them again.
    """

    def __init__(self, family: CodecFamily, cells: Cells, tuning: QuerySet) -> None:
        self._family, self._scale = family, 1.0
        self._kinds = [_Model(family, cells, truth) for truth in tuning.kinds]

    def budget_for(self, passes: Callable[[np.ndarray], bool], low: int, high: int) -> int:
        """Return the fewest bytes above `low` whose predicted recalls pass, or else `high`."""
        budgets = range(low + 1, high)
        return low + 1 + bisect.bisect(budgets, False, key=lambda each: passes(self._recalls(each)))

    def correct(self, budget: int, recalls: np.ndarray) -> None:
        """Scale the errors to match the `recalls` that real codes gave the first queries."""
        low, high = 1 / _MOST_CORRECTION, float(_MOST_CORRECTION)
        for _ in range(_CORRECTION_STEPS):
            self._scale = math.sqrt(low * high)
            too_good = self._recalls(budget)[: len(recalls)].mean() > recalls.mean()
            low, high = (self._scale, high) if too_good else (low, self._scale)
        self._scale = math.sqrt(low * high)

    def _recalls(self, budget: int) -> np.ndarray:
        errors = (self._family.errors(budget) * self._scale**2).astype(np.float32)
        return min((kind.recalls(errors) for kind in self._kinds), key=np.mean)


class _Model:
    """The forecast for one kind of query. A query's k-th neighbour stands for all those listed."""

    def __init__(self, family: CodecFamily, cells: Cells, truth: GroundTruth) -> None:
        space, count = truth.space, len(truth.queries)
        rows = space.place(truth.matrix, truth.rows[:, min(truth.k, truth.rows.shape[1]) - 1])
        residuals = rows - cells.centres[cells.label(rows)]
        if space.metric == "dot":
            gaps = np.zeros_like(rows)
            gaps[:, : space.width] = unit_rows(truth.queries)
            lengths = np.linalg.norm(truth.queries.astype(np.float64), axis=1, keepdims=True)
            keys = truth.keys / np.maximum(lengths * space.scale, 1e-300)
        else:
            gaps = space.place(truth.queries, np.arange(count)) - rows
            halves = truth.keys if space.metric == "cosine" else truth.keys**2 / 2
            keys = halves / space.scale**2
        self._truth, self._keys = truth, keys - keys[:, :1]
        # A product with each direction's squared error gives the variance of a query's keys.
        self._exposure = (gaps @ family.basis.T) ** 2 * np.vecdot(residuals, residuals)[:, None]
        self._noise = np.random.default_rng(0).standard_normal(keys.shape)

    def recalls(self, errors: np.ndarray) -> np.ndarray:
        deviations = np.sqrt(self._exposure @ errors)[:, None]
        return self._truth.recalls_if_ranked(self._keys + deviations * self._noise)

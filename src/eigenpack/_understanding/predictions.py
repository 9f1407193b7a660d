"""Two predictions of each point's class, neither of which has seen the point's own label."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from .._core.blocks import sample_rows, spans, take
from .._core.progress import track
from .study import Graph

_LANDMARKS = 1200  # The kernel has this many centres. More follow finer borders, and are slower.
_FITTED = 100_000  # It is fitted on this many points. More are steadier, and slower.
_PENALTIES = 10.0 ** np.arange(-5, 1)  # These are tried, as shares of the mean eigenvalue.
# Past this, a point's fit is nearly all its own label, and rounding would let that through.
_MOST_LEVERAGE = 0.98
_TRIED_ON = 3000  # This many points choose among them.
_BLOCK_VALUES = 2**22  # This many features are held at once. More take more memory.


def votes(graph: Graph, shares: sparse.csr_array) -> sparse.csr_array:
    """Return each class's share of each point's neighbours, of which the nearer count for more.

    `shares` has a row for each point, with the share of its rows that are of each class.
    """
    count, k = graph.near.shape
    weights = 1 / np.arange(1.0, k + 1) ** 0.5
    parts = np.tile(weights / weights.sum(), count), graph.near.ravel(), k * np.arange(count + 1)
    return sparse.csr_array(sparse.csr_array(parts, (count, count)) @ shares)


class KernelRidge:
    """Ridge regression from a Gaussian kernel's values at some landmarks to the classes.

    Leaving out one point changes a ridge regression in a known way. So each point gets a prediction
    that is free of its own label, from a single fit.
    """

    def __init__(self, codes: np.ndarray, shares: sparse.csr_array) -> None:
        self._codes, self._shares = codes, shares
        fitted = sample_rows(len(codes), _FITTED)
        self._is_fitted = np.isin(np.arange(len(codes)), fitted)
        self._landmarks = take(
            codes, fitted[sample_rows(len(fitted), min(_LANDMARKS, len(fitted) // 2 + 1), 1)]
        )
        lengths = np.linalg.norm(self._landmarks - np.median(self._landmarks, axis=0), axis=1)
        self._sharpness = np.float32(1 / (np.median(lengths) ** 2 or 1))
        self._mean = np.zeros(len(self._landmarks), np.float32)
        self._mean = self._features(fitted[sample_rows(len(fitted), _TRIED_ON, 2)]).mean(axis=0)
        self._prior = np.asarray(shares[fitted].mean(axis=0))
        products, sums = (
            np.zeros((len(self._mean),) * 2),
            np.zeros((shares.shape[1], len(self._mean))),
        )
        parts = spans(len(fitted), len(self._mean), _BLOCK_VALUES)
        for span in track(parts, "Learning the classes", len(parts)):
            features = self._features(fitted[span])
            products += features.T @ features
            sums += self._targets(fitted[span]).T @ features
        values, axes = linalg.eigh(products, driver="evd")
        self._values, self._axes = np.maximum(values, 0), axes.astype(np.float32)
        self._sums = (sums @ axes).T
        tried = fitted[sample_rows(len(fitted), _TRIED_ON, 3)]
        turned, targets = self._features(tried) @ self._axes, self._targets(tried)
        self._penalty = min(
            _PENALTIES * (self._values.mean() or 1),
            key=lambda each: ((self._left_out(tried, turned, each) - targets) ** 2).sum(),
        )

    def predicted(self, points: np.ndarray) -> np.ndarray:
        """Return a score for each of those points and each class, of about 0 to 1."""
        turned = self._features(points) @ self._axes
        return np.asarray(self._left_out(points, turned, self._penalty) + self._prior)

    def _features(self, points: np.ndarray) -> np.ndarray:
        codes = take(self._codes, points)
        found = codes @ (2 * self._sharpness * self._landmarks.T)
        found -= self._sharpness * np.vecdot(codes, codes)[:, None]
        found -= self._sharpness * np.vecdot(self._landmarks, self._landmarks)
        np.exp(np.clip(found, -30, 0, out=found), out=found)
        found -= self._mean
        found[:, 0] = 1  # Without an intercept, centring would give away a left-out point's label.
        return np.asarray(found)

    def _targets(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self._shares[points].toarray() - self._prior, np.float32)

    def _left_out(self, points: np.ndarray, turned: np.ndarray, penalty: float) -> np.ndarray:
        weights = (1 / (self._values + penalty)).astype(np.float32)
        fitted = turned @ (weights[:, None] * self._sums).astype(np.float32)
        leverage = (turned**2 @ weights * self._is_fitted[points])[:, None]
        left_out = (fitted - leverage * self._targets(points)) / np.maximum(1 - leverage, 1e-6)
        return np.where(leverage < _MOST_LEVERAGE, left_out, 0)

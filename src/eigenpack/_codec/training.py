"""Fitting principal directions to the residuals, and making a codec of any size from them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._core.blocks import spans
from .._core.container import Arrays
from .._kernels import BASIS_UNIT, GROUP, MAX_BITS, padded
from .._linear.moments import second_moment_axes
from .allocation import DISTORTION, allocate_bits, deviations_of, lay_out, level_shapes
from .cells import Cells
from .codec import Codec
from .space import Space

_RESIDUALS = 20_000  # This many residuals give the directions. More are surer, and build slower.
_RESIDUALS_A_COLUMN = 16  # Wide rows use this many for each column, if that is more.
_MAGNITUDES = 4096  # This many residuals show how heavy-tailed each direction is.
_CENTRES_WEIGHT = 1e-4  # In the PCA, the centres have this weight relative to the residuals.
# Trailing directions without bits are dropped if that adds at most this share to the code's error.
_DROPPED_SHARE = 0.02
_ALONG_DOT = 2.0  # Under dot, an error along a row counts this many times one across it.
_ALONG = 0.3  # Under other metrics it counts this much. More gives the gain a third byte sooner.
# A direction's error is weighted by the queries' variance along it, raised to this power.
_QUERY_EXPONENT = 0.6


@dataclass(frozen=True)
class CodecFamily:
    """The fitted cells and principal directions, from which `codec` makes a codec of any size.

    The directions are in descending order of their claim on bits, which grows with their variance
    among residuals and among queries. They are zero-padded to a multiple of 16.
    """

    space: Space
    basis: np.ndarray
    centres: np.ndarray  # in the basis
    variances: np.ndarray  # each direction's share of the variance of unit residuals
    query_variances: np.ndarray
    magnitudes: np.ndarray
    lengths: np.ndarray  # the lengths of a sample's residuals
    cell_arrays: dict[str, np.ndarray]

    @property
    def most_bytes(self) -> int:
        """Return the most bytes a row can use: a 3-byte tag, and `MAX_BITS` for each direction."""
        return 3 + math.ceil(np.count_nonzero(self.variances) * MAX_BITS / 8)

    def errors(self, budget: int) -> np.ndarray:
        """Return each direction's expected squared error in a unit residual, at `budget` bytes."""
        weights = self.variances * self.query_variances**_QUERY_EXPONENT
        bits = allocate_bits(weights, 8 * (budget - self._tag_bytes(budget, weights)))
        return np.asarray(self.variances * DISTORTION[bits])

    def codec(self, budget: int) -> Codec:
        """Return a codec that spends at most `budget` bytes a row. Its gains are not yet fitted."""
        importance = self.query_variances**_QUERY_EXPONENT
        weights = self.variances * importance
        tag_bytes = self._tag_bytes(budget, weights)
        bits = allocate_bits(weights, 8 * (budget - tag_bytes))
        kept = slice(self._directions_needed(bits))
        bits, deviations = bits[kept], np.sqrt(self.variances[kept])
        linear, quintic = level_shapes(bits, deviations, self.magnitudes[kept])
        fields, head_weights, head_errors = lay_out(bits, deviations, self.query_variances[kept])

        centres = self.centres[:, kept]
        spread = np.maximum(np.sqrt((centres**2).mean(axis=0)), 1e-15)
        scales = np.maximum(np.abs(centres / spread).max(axis=1) / 127, 1e-15)
        floats = {
            "centre_scales": scales,
            "spread": spread,
            "linear": linear,
            "quintic": quintic,
            "importance": importance[kept] / max(importance.max(), 1e-30),
            "gains": np.zeros(min(256, 256**tag_bytes // len(centres))),
            "head_weights": head_weights,
            "head_errors": head_errors,
        }
        integers = {
            "basis": np.rint(self.basis[kept] * BASIS_UNIT).astype(np.int16, order="C"),
            "centres": np.rint(centres / spread / scales[:, None]).astype(np.int8, order="C"),
            "bits": bits,
            "fields": fields,
        }
        floats = {name: values.astype(np.float32) for name, values in floats.items()}
        return Codec(self.space, floats | self.cell_arrays | integers)

    def _tag_bytes(self, budget: int, weights: np.ndarray) -> int:
        """Return how many of the `budget` bytes go to the tag, which holds a row's cell and gain.

        The tag takes a third byte if finer gains would reduce the error in scores more than a
        longer code would. A gain's error is weighted separately, because it is parallel to the row,
        and so nearly parallel to the queries near that row.
        """
        levels = 256**2 // len(self.centres)
        if budget == 1 or len(self.centres) == 1:
            return 1
        if budget == 2 or levels >= 256 or not weights.any():
            return 2
        bits = allocate_bits(weights, 8 * (budget - 2))
        distortion = float(self.variances @ DISTORTION[bits])
        dimensions = 1 / float(self.variances @ self.variances)
        step = 5 * float(self.lengths.std() / self.lengths.mean()) / levels
        along = _ALONG_DOT if self.space.metric == "dot" else _ALONG
        worth_of_a_byte = distortion * min(1, 11 / np.count_nonzero(bits))
        return 3 if along * dimensions * step**2 / 12 > worth_of_a_byte else 2

    def _directions_needed(self, bits: np.ndarray) -> int:
        """Return how many leading directions the codec keeps, rounded up to a multiple of 16.

        It keeps those that have bits, and any more that are needed to represent the centres
        accurately.
        """
        error = float(self.variances @ DISTORTION[bits]) * float((self.lengths**2).mean())
        beyond = np.cumsum((self.centres**2).mean(axis=0)[::-1])[::-1]
        return padded(max(1, int(np.count_nonzero((bits > 0) | (beyond > _DROPPED_SHARE * error)))))


def variances_of(arrays: Arrays) -> np.ndarray:
    """Return each direction's share of a residual's variance, from the arrays of a fitted codec.

    A direction without bits has no levels to show it, so its share follows from its importance.
    """
    bits, weights = arrays["bits"], arrays["importance"].astype(np.float64) ** (1 / _QUERY_EXPONENT)
    coded = deviations_of(bits[bits > 0], arrays["linear"][bits > 0]) ** 2
    last = (
        coded[-1] / max(weights[len(coded) - 1], 1e-30)
        if len(coded)
        else 1 / max(weights.sum(), 1e-30)
    )
    return np.append(coded, last * weights[len(coded) :])


def fit_family(space: Space, points: np.ndarray, cells: Cells) -> CodecFamily:
    """Fit the directions by PCA of the unit-length residuals, and return them with the cells.

    `points` is the sample that `cells` was fitted to, and is overwritten.
    """
    centres, labels = cells.centres, cells.labels
    stride = max(1, len(points) // max(_RESIDUALS, _RESIDUALS_A_COLUMN * space.width))
    labels = labels[::stride]
    residuals = points[: len(labels)]  # They are gathered at the front, so that nothing is copied.
    for span in spans(len(residuals), residuals.shape[1], 2**17):
        residuals[span] = points[::stride][span] - centres[labels[span]]
    lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
    residuals /= np.maximum(lengths, 1e-18)[:, None]

    # The centres join the PCA with a small weight, so that the basis spans them even where no
    # residual points their way. Under dot the mean joins too, since queries point along it.
    unit_centres = centres / max(float(np.linalg.norm(centres)), 1e-18)
    extra = [unit_centres * math.sqrt(_CENTRES_WEIGHT * len(residuals))]
    if space.metric == "dot":
        mean = np.pad(space.mean, (0, points.shape[1] - space.width)) / space.scale
        mean /= max(float(np.sqrt((lengths**2).mean())), float(np.linalg.norm(mean)) / 30, 1e-18)
        extra.append(mean[None] * math.sqrt(len(residuals)))
    count = len(residuals) + sum(map(len, extra))
    if count <= len(points):
        stacked, points[len(residuals) : count] = points[:count], np.concatenate(extra)
    else:
        stacked = np.concatenate([residuals, *extra], dtype=np.float32)
    query_variances, basis = second_moment_axes(stacked[:, : space.width])
    basis = np.pad(basis, ((0, -len(basis) % GROUP), (0, -space.width % GROUP))).astype(np.float32)
    query_variances = np.pad(query_variances, (0, len(basis) - len(query_variances)))

    sample = np.ascontiguousarray(residuals[:: max(1, len(residuals) // _MAGNITUDES)])
    coordinates = basis @ sample.T
    squares = query_variances if space.metric != "dot" else (coordinates**2).mean(axis=1)
    variances = np.where(squares > 1e-12 * squares.max(), squares, 0).astype(np.float64)
    variances /= max(variances.sum(), 1e-30)
    order = np.argsort(-variances * query_variances**_QUERY_EXPONENT, kind="stable")
    return CodecFamily(
        space,
        basis[order],
        centres @ basis[order].T,
        variances[order],
        query_variances[order],
        np.sort(np.abs(coordinates[order]), axis=1),
        lengths.astype(np.float64) + 1e-30,
        cells.arrays,
    )

"""Allocating bits to directions, and ordering a code's bits from most to least informative."""

from __future__ import annotations

import functools
import math

import numpy as np

from .._kernels import GROUP, MAX_BITS, MAX_HEAD

# For a Gaussian of unit variance under the 256-state trellis, by bits from 0: the mean squared
# error in decibels, and the best levels of the form u * (linear + quintic * u^4).
_DECIBELS = (0, 5.45, 10.9, 16.54, 22.3, 28.1, 33.9, 39.8, 45.7, 51.6, 57.5, 63.4, 69.3)
DISTORTION = 10 ** (-np.array(_DECIBELS) / 10)
_LINEAR = np.array((0, 0.97, 1.54, 1.63, 1.66, 1.66, 1.72, 1.72, 1.75, 1.75, 1.75, 1.75, 1.75))
_QUINTIC = np.array((0, 2.12, 1.06, 1.35, 1.66, 2.01, 2.25, 2.65, 2.8, 3.1, 3.3, 3.5, 3.7))

# The head ends where it leaves this share of the code's variance unexplained.
_HEAD_ERROR = 0.2
# A near neighbour also agrees with the query outside the head, so the head underestimates its
# score. The head's weights are therefore divided by its share of the variance, to this power.
_EXTRAPOLATION = 0.7


def allocate_bits(weights: np.ndarray, total: int) -> np.ndarray:
    """Return the number of bits for each direction, out of `total` bits in all.

    Each bit goes where it most reduces the squared error times the direction's weight. `weights`
    must be in descending order.
    """
    savings = np.outer(weights, -np.diff(DISTORTION)).ravel()
    chosen = np.argsort(-savings, kind="stable")[: min(total, np.count_nonzero(savings))]
    return np.bincount(chosen // MAX_BITS, minlength=len(weights)).astype(np.uint8)


def level_shapes(
    bits: np.ndarray, deviations: np.ndarray, magnitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the linear and quintic coefficients of each direction's levels.

    A level is u * (linear + quintic * u^4), for u evenly spaced between -1 and 1. `bits` and
    `deviations` hold each direction's bit count and standard deviation. `magnitudes` holds a
    sample's sorted absolute values, with a row for each direction. If a direction is more
    heavy-tailed than a Gaussian, its outer levels are stretched to cover the same share of values.
    """
    linear, quintic = _LINEAR[bits] * deviations, _QUINTIC[bits] * deviations
    outermost = 1 - 0.5 ** (np.arange(MAX_BITS + 1) + 1)
    reach = outermost * (_LINEAR + _QUINTIC * outermost**4)
    beyond = np.array([math.erfc(value / math.sqrt(2)) for value in reach])[bits]
    count = magnitudes.shape[1]
    ranks = np.minimum((1 - beyond) * count, count - 1).astype(int)
    needed = magnitudes[np.arange(len(bits)), ranks]
    stretched = (needed / outermost[bits] - linear) / outermost[bits] ** 4
    return linear, np.where(bits >= 3, np.maximum(quintic, stretched), quintic)


def deviations_of(bits: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Return the standard deviations that gave `level_shapes` these linear coefficients."""
    return np.asarray(linear / _LINEAR[bits])


@functools.cache
def plane_fit(bits: int, planes: int) -> tuple[np.ndarray, float]:
    """Fit a linear estimate of a `bits`-bit level from only its `planes` most significant bits.

    The fit is by least squares, for a Gaussian of unit variance, with each bit counted as -1/2 or
    1/2. Returns the weight of each bit, and the unexplained variance.
    """
    numbers = np.arange(2 << bits)
    u = (numbers + 0.5) / 2**bits - 1
    levels = u * (_LINEAR[bits] + _QUINTIC[bits] * u**4)
    odds = np.exp(-(levels**2) / 2) * (np.gradient(levels) if bits else 1)
    root = np.sqrt(odds / odds.sum())
    design = ((numbers[:, None] >> bits - np.arange(planes) & 1) - 0.5) * root[:, None]
    weights = np.linalg.lstsq(design, levels * root)[0]
    return weights, float(((design @ weights - levels * root) ** 2).sum())


def lay_out(
    bits: np.ndarray, deviations: np.ndarray, query_variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Order a code's bit planes by usefulness, and choose how many of the first bits form the head.

    A bit plane holds one bit from each direction in a group of 16. The arguments hold each
    direction's bit count, standard deviation, and variance among queries. Returns the group of each
    bit plane in order, the weight of each bit of the head, and the variance that the head leaves
    unexplained in each direction.
    """
    left = np.zeros((MAX_BITS + 1, MAX_BITS + 1))
    for count in np.unique(bits).tolist():
        left[count, : count + 1] = [plane_fit(count, planes)[1] for planes in range(count + 1)]
    stakes = deviations**2 * query_variances
    present = np.arange(MAX_BITS) < bits[:, None]
    explained = -np.diff(left, axis=1)[bits] * stakes[:, None] * present

    by_group = (-1, GROUP, MAX_BITS)
    sizes = present.reshape(by_group).sum(axis=1)
    explained_a_bit = explained.reshape(by_group).sum(axis=1) / np.maximum(sizes, 1)
    worth = np.minimum.accumulate(explained_a_bit, axis=1)
    order = np.argsort(-worth.ravel(), kind="stable")
    groups, planes = np.divmod(order[sizes.ravel()[order] > 0], MAX_BITS)
    counts = sizes[groups, planes]
    lanes = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    directions, planes = np.repeat(groups * GROUP, counts) + lanes, np.repeat(planes, counts)

    unweighted = explained / np.maximum(query_variances, 1e-30)[:, None]
    so_far = np.cumsum(unweighted[directions, planes])
    enough = np.searchsorted(so_far, (1 - _HEAD_ERROR) * so_far[-1:].sum()) + 1
    head_bits = 32 * min(math.ceil(enough / 32), len(directions) // 32, MAX_HEAD // 4)
    in_head = np.bincount(directions[:head_bits], minlength=len(bits))
    weights = [
        plane_fit(int(bits[direction]), int(in_head[direction]))[0][plane] * deviations[direction]
        for direction, plane in zip(directions[:head_bits], planes[:head_bits], strict=True)
    ]
    errors = left[bits, in_head] * deviations**2
    kept = 1 - errors.sum() / max((left[bits, 0] * deviations**2).sum(), 1e-30)
    return groups.astype(np.uint16), np.array(weights) / max(kept, 0.3) ** _EXTRAPOLATION, errors

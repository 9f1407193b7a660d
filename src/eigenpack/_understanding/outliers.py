"""Scoring each point as an outlier, by its neighbours and by what a PCA cannot rebuild."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.blocks import spans, take
from .._linear.solvers import Solution
from .study import Study, principal

FEWEST_POINTS = 10  # Among fewer points, none can be called unusual.
LISTED_FROM = 3.5  # A point is listed from this score. Less lists more of the merely rare ones.
_TRIMMED = 0.05  # This share of the loneliest points is left out of the PCA, lest it fit them.
_MOST_RANK = 64  # The PCA has at most this many components. More also rebuild the outliers.
_KEPT = 0.9  # It has no more than keep this share of the variance, for the same reason.
_GAP = 10  # Where the variance then falls by this factor, the PCA runs up to that fall.
_POINTS_A_RANK = 5  # It also has at least this many points for each component.
_UPPER = 0.84  # In a normal distribution, this quantile is one deviation above the median.
_LEAST_DEVIATION = 0.05  # A deviation counts as at least this share of the median.


class Strangeness(NamedTuple):
    """Three figures for each point."""

    scores: np.ndarray  # the greater of the other two, in deviations above their medians
    distances: np.ndarray  # the mean distance to its neighbours, over the median point's
    residuals: np.ndarray  # its distance from the PCA's subspace, over the median point's


def strangeness(study: Study) -> Strangeness:
    if len(study.points) < FEWEST_POINTS:
        ones = np.ones(len(study.points))
        return Strangeness(0 * ones, ones, ones)
    reach = study.graph.distances[:, : len(study.points) // 2].mean(axis=1, dtype=np.float64)
    residuals = _residuals(study.points, reach <= np.quantile(reach, 1 - _TRIMMED))
    distances = reach / (np.median(reach) or 1)
    residuals = residuals / max(np.median(residuals), 1e-3)  # A point's usual length is 1.
    return Strangeness(
        np.maximum(_deviations(distances), _deviations(residuals)), distances, residuals
    )


def _deviations(ratios: np.ndarray) -> np.ndarray:
    return np.asarray((ratios - 1) / max(np.quantile(ratios, _UPPER) - 1, _LEAST_DEVIATION))


def _residuals(points: np.ndarray, is_usual: np.ndarray) -> np.ndarray:
    """Return each point's distance from the principal subspace of the other half of the points.

    A PCA that had seen a point would rebuild it too well, above all where the rows are few.
    """
    halves = np.array_split(np.random.default_rng(0).permutation(len(points)), 2)
    residuals, rank = np.empty(len(points)), None
    for fitted, scored in (halves, halves[::-1]):
        fitted, scored = np.sort(fitted[is_usual[fitted]]), np.sort(scored)
        solution = principal(points, fitted, _MOST_RANK)
        rank = _rank(solution, len(fitted)) if rank is None else rank
        mean, axes = (a.astype(np.float32) for a in (solution.frame.mean, solution.directions))
        for span in spans(len(scored), points.shape[1], 2**20):
            rest = take(points, scored[span]) - mean
            rest -= rest @ axes[:rank].T @ axes[:rank]
            residuals[scored[span]] = np.sqrt(np.vecdot(rest, rest, dtype=np.float64))
    return residuals


def _rank(solution: Solution, count: int) -> int:
    """Return the rank that keeps most of the variance, or else a later one that a gap follows."""
    most = min(len(solution.directions), len(solution.frame.mean) - 1, count // _POINTS_A_RANK)
    squares = solution.squares[: most + 1]
    held = np.cumsum(squares) / (solution.column_squares.sum() or 1)
    rank = min(int(np.searchsorted(held, _KEPT)) + 1, most)
    (gaps,) = (squares[:-1] > _GAP * squares[1:]).nonzero()
    return int(next((gap + 1 for gap in gaps if gap + 1 >= rank), rank))

"""Finding and breaking chains, in which a group's rows are linked only through one another."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from .._codec.space import unit_rows
from .._core.blocks import spans, take

_BLOCK_ROWS = 512  # This many rows of a group are placed at once. More take memory, and save calls.
_ROUNDING = 1e-6  # A score may miss the threshold by this share, as that of two copies may.


def strays(matrix: np.ndarray, firsts: np.ndarray, metric: str, threshold: float) -> np.ndarray:
    """Return the rows that are not linked to the first row of their group, which `firsts` gives."""
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    is_linked = np.empty(len(later), bool)
    for span in spans(len(later), matrix.shape[1]):
        own, first = (_points(matrix, rows, metric) for rows in (later[span], firsts[later[span]]))
        is_distance = metric == "euclidean"
        scores = np.linalg.norm(own - first, axis=1) if is_distance else np.vecdot(own, first)
        is_linked[span] = _passes(scores, metric, threshold)
    return later[~is_linked]


def unchained(matrix: np.ndarray, firsts: np.ndarray, metric: str, threshold: float) -> np.ndarray:
    """Split the groups, so that each row joins the earliest first row that it is linked to.

    A row that is linked to none becomes a first row itself. This is leader clustering.
    """
    far, split = strays(matrix, firsts, metric, threshold), firsts.copy()
    far = far[np.argsort(firsts[far], kind="stable")]
    for group in np.split(far, np.flatnonzero(np.diff(firsts[far])) + 1):
        while len(group):
            block, group = group[:_BLOCK_ROWS], group[_BLOCK_ROWS:]
            points = _points(matrix, block, metric)
            links, is_first = _links(points, points, metric, threshold), np.zeros(len(block), bool)
            for place, row in enumerate(block):
                earlier = block[links[place] & is_first]
                split[row], is_first[place] = (earlier[0], False) if len(earlier) else (row, True)
            is_placed = np.zeros(len(group), bool)
            for span in spans(len(group), matrix.shape[1] + _BLOCK_ROWS):
                later = _points(matrix, group[span], metric)
                links = _links(later, points[is_first], metric, threshold)
                split[group[span]] = block[is_first][links.argmax(axis=1)]
                is_placed[span] = links.any(axis=1)
            group = group[~is_placed]
    return split


def _points(matrix: np.ndarray, rows: np.ndarray, metric: str) -> np.ndarray:
    found = take(matrix, rows).astype(np.float64)
    return unit_rows(found) if metric == "cosine" else found


def _links(left: np.ndarray, right: np.ndarray, metric: str, threshold: float) -> np.ndarray:
    return _passes(
        cdist(left, right) if metric == "euclidean" else left @ right.T, metric, threshold
    )


def _passes(scores: np.ndarray, metric: str, threshold: float) -> np.ndarray:
    slack = _ROUNDING * abs(threshold)
    return scores <= threshold + slack if metric == "euclidean" else scores >= threshold - slack

"""Scaling columns, and detecting that they were scaled before a reduction."""

from __future__ import annotations

import numpy as np

from .._core.vectors import Vectors
from .._io.source import RowSink
from .maps import Joint, best_map, unexplained
from .pairs import Side, blocks, joint_moments

_ROUNDING = 1e-3  # A map may be this far from exact, or from a rotation. Less misses rounded codes.


def column_scales(joint: Joint) -> np.ndarray | None:
    """Return the factors by which the columns were multiplied before a rotation or projection.

    `joint` holds the moments of the original rows (its source) and of their reduced codes (its
    target). Return None if the factors are all equal, or if no such factors explain the codes.
    """
    source, across, target = joint.scatters()
    left = unexplained(source, across, target, joint.moments.count)
    if left is None or left > _ROUNDING or not target.any():
        return None
    spreads = np.sqrt(np.maximum(source.diagonal(), 0))
    matrix = best_map(joint, "affine")[0]
    varies = spreads > 1e-12 * spreads.max()
    if _keeps_lengths(matrix[varies]):
        return None
    standard = np.where(varies, 1 / np.where(varies, spreads, 1), 0)
    for scales in (standard, np.linalg.norm(matrix, axis=1) * varies):
        used = scales > 0
        if used.sum() > 1 and _keeps_lengths(matrix[used] / scales[used, None]):
            return np.asarray(scales)
    return None


def _keeps_lengths(matrix: np.ndarray) -> bool:
    """Return whether all the singular values of `matrix` are equal, up to rounding."""
    singular = np.linalg.svd(matrix, compute_uv=False)
    return bool(singular[-1] >= (1 - _ROUNDING) * singular[0])


def scaled(side: Side, mean: np.ndarray, scales: np.ndarray) -> Side:
    sink = RowSink("The scaled rows")
    for block in blocks(side):
        sink.append((block - mean) * scales)
    return Side(Vectors(sink.matrix()), np.arange(len(side)))


def standardised(side: Side, like: Side) -> Side:
    """Return the rows of `side` with their keys, centred and scaled as those of `like` would be."""
    moments = joint_moments(like)
    deviations = np.sqrt(moments.column_squares / max(len(like) - 1, 1))
    varies = deviations > 1e-12 * np.abs(moments.mean)
    matrix = scaled(side, moments.mean, 1 / np.where(varies, deviations, 1)).vectors.matrix
    keys = (
        None if side.vectors.labels.keys is None and len(side) == len(side.vectors) else side.keys()
    )
    return Side(Vectors(matrix, keys=keys), np.arange(len(side)))

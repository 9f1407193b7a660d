"""Guessing at an index's original vectors, to estimate a recall when they are not at hand.

A decoded row differs from its original by an error whose size along each direction is known. Adding
a random error of that size gives a row that could have been the original. A search ranks such rows
about as well as it ranks the true ones.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._codec.allocation import DISTORTION
from .._codec.training import variances_of
from .._core.container import Arrays
from .._kernels import BASIS_UNIT
from .engine import Engine, Rows
from .fast import FastRows
from .packed import PackedEngine, PackedRows

_ERRORS = 1021  # Each row takes one of this many random errors. More take longer to draw.

Guess = Callable[[np.ndarray], np.ndarray]  # It maps row numbers to likely originals.


def likely_originals(engine: Engine, stored: Rows) -> Guess:
    """Return a function that guesses stored rows' originals. Equal codes get equal guesses."""
    if isinstance(stored, PackedRows) and isinstance(engine, PackedEngine):
        return _of_codes(engine, stored)
    return _of_bodies(stored) if isinstance(stored, FastRows) else stored.decode


def _drawn_for(rows: np.ndarray) -> np.ndarray:
    """Return the number of each row's random error, which depends only on the row's bytes."""
    return np.asarray(rows.view(np.uint32).sum(axis=1, dtype=np.uint64) % np.uint64(_ERRORS))


def _of_bodies(stored: FastRows) -> Guess:
    codec = stored.codec
    roundings = np.random.default_rng(0).uniform(-0.5, 0.5, (_ERRORS, len(codec.arrays["spread"])))

    def guess(rows: np.ndarray) -> np.ndarray:
        cells, bodies = stored.arrays["cells"][rows], stored.arrays["bodies"][rows]
        return codec.restore(cells, bodies, roundings[_drawn_for(bodies)])

    return guess


def _of_codes(engine: PackedEngine, stored: PackedRows) -> Guess:
    arrays, space, cells = engine.codec.arrays, engine.space, stored.cells
    basis = arrays["basis"][:, : space.width] / np.float32(BASIS_UNIT)
    centres = arrays["centres"] * arrays["centre_scales"][:, None] * arrays["spread"]
    mean_square = max(float(np.mean(stored.gains.astype(np.float64) ** 2)), 1e-60)
    # The errors are those of a residual of length 1, and the engine knows their mean on its rows.
    error = min(engine.expected_error / mean_square, 1.0)
    errors = _unit_errors(arrays, basis) * np.float32(error**0.5)

    def guess(rows: np.ndarray) -> np.ndarray:
        points = np.empty((len(rows), len(basis)), np.float32)
        stored.handle.decode(rows, points)
        residuals = points - (own := centres[cells[rows]])
        lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
        # A code keeps its residual's length, so the error must not add to that.
        moved = (own + (1 - error) ** 0.5 * residuals) @ basis + lengths * errors[
            _drawn_for(points)
        ]
        return np.asarray(np.nan_to_num(moved * np.float64(space.scale) + space.mean))

    return guess


def _unit_errors(arrays: Arrays, basis: np.ndarray) -> np.ndarray:
    """Return random errors whose mean squared length is 1, shared among directions as a code's are.

    The directions outside the basis are taken to share evenly what the others leave of a residual.
    """
    variances, width = variances_of(arrays), basis.shape[1]
    others = width - np.count_nonzero(basis.any(axis=1))
    outside = np.sqrt(max(1 - variances.sum(), 0) / others) if others > 0 else 0.0
    noise = np.random.default_rng(0).standard_normal((_ERRORS, width))
    along = (noise @ basis.T) * (np.sqrt(variances * DISTORTION[arrays["bits"]]) - outside)
    errors = outside * noise + along @ basis
    return np.asarray(errors / max(np.sqrt(np.vecdot(errors, errors).mean()), 1e-30), np.float32)

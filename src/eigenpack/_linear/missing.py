"""Missing values, filled from the components by iterative imputation."""

from __future__ import annotations

import numpy as np

from .._core.blocks import spans
from .._core.errors import InputError, notify
from .._core.progress import track
from .rows import DenseRows
from .solvers import Request, Solution, solve

# Imputing stops when a round moves this share of the energy, or after so many: time against error.
_SETTLED, _MOST_ROUNDS = 1e-12, 500
_FILL_VALUES = 2**22  # of the masked directions held at once: more saves calls, and costs memory


def noise_square(solution: Solution) -> float:
    """The mean squared singular value of the directions that are left out."""
    rank, width = solution.directions.shape
    rest = min(solution.count, width) - rank
    return tail_energies(solution)[rank] / rest if rest else 0.0


def tail_energies(solution: Solution) -> np.ndarray:
    """For each rank from 0, the sum of the squared singular values past it."""
    complete = len(solution.squares) == min(solution.count, len(solution.column_squares))
    unknown = 0 if complete else max(0, solution.column_squares.sum() - solution.squares.sum())
    return np.asarray(np.append(np.cumsum(solution.squares[::-1])[::-1], 0) + unknown)


def filled(solution: Solution, matrix: np.ndarray) -> np.ndarray:
    """A copy with each NaN replaced by its expected value, given the rest of its row.

    The codes are shrunk as probabilistic PCA says, so that few known values cannot send them far.
    """
    directions, frame = solution.directions, solution.frame
    rank, width = directions.shape
    noise = max(noise_square(solution), 1e-12 * solution.squares[0], 1e-300)
    ridge = np.diag(noise / np.maximum(solution.squares[:rank] - noise, 1e-6 * noise))
    out = np.array(matrix, np.result_type(matrix.dtype, np.float32))
    gappy = np.flatnonzero(np.isnan(out).any(axis=1))
    for span in spans(len(gappy), rank * width, _FILL_VALUES):
        rows = out[gappy[span]]
        known = ~np.isnan(rows)
        seen = directions * known[:, None, :]
        centred = np.where(known, (rows - frame.mean) / frame.scale, 0)
        codes = np.linalg.solve(seen @ directions.T + ridge, (centred @ directions.T)[..., None])[
            ..., 0
        ]
        out[gappy[span]] = np.where(known, rows, codes @ directions * frame.scale + frame.mean)
    return out


def solve_with_gaps(matrix: np.ndarray, request: Request) -> Solution:
    """Fill with the columns' means; then fit and fill again until the filled values settle."""
    gaps = np.isnan(matrix)
    if not isinstance(request.wanted, int) or request.wanted >= min(matrix.shape):
        raise InputError(
            f"To impute, n_components must be a count under {min(matrix.shape):,}; it is "
            f"{request.wanted!r}."
        )
    if len(empty := np.flatnonzero(gaps.all(axis=0))):
        raise InputError(
            f"Column {empty[0]} (counting from 0) has no values to impute from. Leave it out."
        )
    matrix = np.asarray(matrix, np.float64)
    current = np.where(gaps, np.nanmean(matrix, axis=0), matrix)
    for _ in track(range(_MOST_ROUNDS), "Imputing"):
        solution = solve(DenseRows(current), request)
        before, current = current, filled(solution, matrix)
        moved = (((current - before) / solution.frame.scale) ** 2).sum()
        if moved <= _SETTLED * solution.column_squares.sum():
            break
    else:
        notify(
            f"The imputed values were still moving after {_MOST_ROUNDS} rounds. Try "
            "fewer components."
        )
    return solution

"""The mean and scatter of rows, taken block by block and merged."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from .._core.blocks import map_blocks, spans
from .._core.matrix import check_values
from .._core.offloading import offloadable
from .._core.results import percent
from .._core.threads import thread_count
from .pool import parallel_map

_RUN = 4096  # One float32 product takes this many rows. More round worse, and add up faster.
_RUN_VALUES = 2**23  # A run of wide rows has this many values. More are faster, and cost memory.
_LEAST_RUN = 256  # A run has at least this many rows, because BLAS is slow on fewer.
# Rows need no shift where each column's squared mean is within this many times its variance.
NEAR_ORIGIN = 8
CONSTANT = 1e-15  # A column that spreads by under this share of its mean varies only by rounding.
SHIFT_SAMPLE = 256  # The rough mean is of this many rows. More centre better, and take longer.
_WIDEST_SIDE_BY_SIDE = 1024  # Past this width, BLAS's threads beat a product on each of ours.
_RUNS_PER_THREAD = 4  # Our threads are used if each gets this many runs. Fewer share out unevenly.
_SWAMPING = 0.9  # One column with this share of the variance is named. Less names sound tables.
_BLOCK_VALUES = 2**26  # A larger block saves merges of width x width matrices, and costs memory.


@dataclass(frozen=True)
class Moments:
    """Moments holds the count, mean and scatter matrix of some rows, in float64.

    The scatter matrix is the sum of the outer products of the centred rows. Adding two `Moments`
    gives the moments of all their rows.
    """

    count: int
    mean: np.ndarray
    scatter: np.ndarray

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        gap = other.mean - self.mean
        between = np.outer(gap, gap * (self.count * other.count / count))
        between += self.scatter
        between += other.scatter
        return Moments(count, self.mean + gap * (other.count / count), between)

    @property
    def column_squares(self) -> np.ndarray:
        return np.maximum(self.scatter.diagonal(), 0)

    def about_origin(self) -> Moments:
        """Return the uncentred moments, whose mean is 0 and whose scatter is rows.T @ rows."""
        scatter = self.scatter + self.count * np.outer(self.mean, self.mean)
        return Moments(self.count, 0 * self.mean, scatter)

    def axes(self, scale: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Return the scatter's eigenvalues, largest first, and its eigenvectors as rows.

        Each column of the data is first divided by `scale`.
        """
        return eigenpairs(self.scatter / np.outer(scale, scale))


@offloadable
def eigenpairs(matrix: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return a scatter or Gram matrix's `count` largest eigenvalues, and their vectors as rows."""
    if count is None:
        values, vectors = np.linalg.eigh(matrix)
    else:
        from scipy.linalg import eigh  # Searching imports this module, and need not load SciPy.

        values, vectors = eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))
    return np.maximum(values[::-1], 0), vectors.T[::-1]


@offloadable
def block_moments(block: np.ndarray, first_row: int = 0, precise: bool = False) -> Moments:
    """Return the count, mean and scatter matrix of a block of rows.

    If `precise` is True, all products are in float64. Rows are shifted by a rough mean before they
    are multiplied, so that a large mean does not use up float32's digits. `first_row` is the
    block's offset in the whole matrix, for error messages.
    """
    count, width = block.shape
    dtype = np.float64 if precise else np.result_type(block.dtype, np.float32)
    runs = spans(count, 1, min(_RUN, max(_LEAST_RUN, _RUN_VALUES // width)))
    products, sums, ones = np.zeros((width, width)), np.zeros(width), np.ones(runs[0].stop, dtype)

    def multiply(span: slice) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):  # Each thread has its own error state.
            moved = block[span] if near else np.subtract(block[span], shift, dtype=dtype)
            return moved.T @ moved, ones[: len(moved)] @ moved

    # With a run for each thread, the steps between the products use all cores too.
    side_by_side = width <= _WIDEST_SIDE_BY_SIDE and len(runs) >= _RUNS_PER_THREAD * thread_count()
    with np.errstate(all="ignore"), parallel_map() if side_by_side else nullcontext(map) as each:
        sample = block[:: max(1, count // SHIFT_SAMPLE)].astype(np.float64)
        shift = sample.mean(axis=0).astype(dtype)
        all_float32 = block.dtype == dtype == np.float32
        near = all_float32 and (shift**2 <= NEAR_ORIGIN * sample.var(axis=0)).all()
        for product, total in each(multiply, runs):
            products += product
            sums += total
    if not np.isfinite(products.diagonal()).all():
        check_values(block, "The rows", first_row)
    if dtype == np.float32 and not 1e-20 < products.diagonal().max() < 1e36:
        return block_moments(block, first_row, precise=True)
    products -= np.outer(sums, sums / count)
    return Moments(count, sums / count + (0 if near else shift), products)


def moments_of(
    matrix: np.ndarray, work: Callable[..., Moments] = block_moments, label: str | None = None
) -> Moments:
    return functools.reduce(Moments.__add__, map_blocks(matrix, work, label, _BLOCK_VALUES))


def swamping(names: list[str] | None, column_squares: np.ndarray) -> str | None:
    """Return a sentence that names a column with nearly all the variance, if a table has one."""
    most, total = int(column_squares.argmax()), column_squares.sum()
    if not names or len(names) < 3 or column_squares[most] <= _SWAMPING * total:
        return None
    share = percent(float(column_squares[most] / total))
    return f"The column {names[most]!r} alone holds {share} of the variance."


def second_moment_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run an uncentred PCA, and return the eigenvalues and the eigenvectors (as rows).

    They are those of `points.T @ points / len(points)`, largest first. If there are fewer points
    than columns, there is one for each point.
    """
    count, width = points.shape
    if count < width:
        _, singular, directions = np.linalg.svd(points.astype(np.float64), full_matrices=False)
        return singular**2 / count, directions
    squares, directions = moments_of(points).about_origin().axes()
    return squares / count, directions

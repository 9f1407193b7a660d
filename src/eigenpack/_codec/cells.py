"""Dividing the rows into cells (IVF lists) by k-means on a sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._core.blocks import spans
from .._core.offloading import offloadable
from .._core.threads import thread_count
from .._kernels import native

_CELLS_A_ROOT = 3.2  # There are this times sqrt(rows) cells. More rank slower, and scan less.
MAX_CELLS = 2**14  # With this many cells, a tag of two bytes still has room for a gain.
FEWEST_A_CELL = 16  # With fewer rows a cell than this, the centres outweigh what they save.
# The sample has this many rows a cell. More make better cells, and build slower.
_ROWS_A_CELL = 100
_FEWEST_SAMPLED = 10_000  # It has at least this many rows, with the same trade.
_SAMPLE_VALUES = 80_000_000  # It has at most about this many values. More take more memory.
_ROUGH_ROWS_A_CELL = 25  # The first rounds of k-means use only this many rows a cell.
_ROUGH_ROUNDS = 4  # There are this many such rounds. More make better cells, and build slower.
_ROUNDS = 2  # This many rounds then use the whole sample, with the same trade.
_PRIOR = 2  # Each radius includes this many average rows, to steady the estimate for small cells.


@dataclass(frozen=True)
class Cells:
    """The result of k-means on a sample: the centres, each point's cell, and each cell's radius."""

    centres: np.ndarray
    labels: np.ndarray  # the cell of each point of the sample
    radii: np.ndarray  # the root mean square distance of a new row from each centre
    by_direction: bool  # a row goes to the centre at the least angle, and not the nearest

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the `by_direction` flag as an array for a codec to save, or {} if it is false."""
        return {"by_direction": np.ones(1, np.uint8)} if self.by_direction else {}

    def label(self, points: np.ndarray) -> np.ndarray:
        """Return the number of the cell to which each point is assigned."""
        return run_kmeans(self.centres.copy(), points, [1], self.by_direction)


def most_cells(budget: int | None = None) -> int:
    """Return the most cells that a row's tag can name. A `budget` of 1 byte allows only 128."""
    return 128 if budget == 1 else MAX_CELLS


def cell_count(rows: int, budget: int | None = None) -> int:
    """Return how many cells to fit to `rows` rows, which may take `budget` bytes each."""
    return max(1, min(round(_CELLS_A_ROOT * rows**0.5), rows // FEWEST_A_CELL, most_cells(budget)))


def sample_size(cells: int, width: int) -> int:
    """Return how many rows of `width` columns to sample for fitting `cells` cells."""
    return max(min(max(_ROWS_A_CELL * cells, _FEWEST_SAMPLED), _SAMPLE_VALUES // width), 8 * cells)


def fit_cells(
    points: np.ndarray, count: int, rng: np.random.Generator, by_direction: bool = False
) -> Cells:
    """Fit up to `count` cells by k-means, and drop any that end up empty.

    If `by_direction` is true, points are assigned to centres by angle instead of distance.
    """
    centres = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    rough_step = max(1, len(points) // (_ROUGH_ROWS_A_CELL * count))
    labels = run_kmeans(centres, points, [rough_step] * _ROUGH_ROUNDS + [1] * _ROUNDS, by_direction)
    used, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centres, squares = centres[used], np.empty(len(points))
    for span in spans(len(points), points.shape[1], 2**16):
        residuals = points[span] - centres[labels[span]]
        squares[span] = np.vecdot(residuals, residuals)
    sums = np.bincount(labels, squares) + _PRIOR * squares.mean()
    return Cells(centres, labels, np.sqrt(sums / (sizes - 1 + _PRIOR)), by_direction)


@offloadable
def run_kmeans(
    centres: np.ndarray, points: np.ndarray, steps: list[int], by_direction: bool
) -> np.ndarray:
    """Move the centres in place by a round of k-means for each step, and return the last labels.

    A round uses every `step`-th point, so the last step must be 1.
    """
    labels = np.empty(len(points), np.uint32)
    native.kmeans(points, centres, labels, steps, by_direction, thread_count())
    return labels

"""Parting a sample into cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._core.blocks import spans
from .._core.threads import thread_count
from .._kernels import native

# Cells, over the root of the rows. More are longer to rank, and leave fewer rows to scan.
_CELLS_A_ROOT = 3.2
MAX_CELLS = 2**14  # so that a tag of two bytes still has room for a gain
FEWEST_A_CELL = 16  # rows: with fewer, the centres outweigh what they save
# The training sample, and the rounds of k-means on a part of it and then on all. More leave fewer
# rows to scan, and build slower.
_ROWS_A_CELL, _FEWEST_SAMPLED, _SAMPLE_VALUES = 100, 10_000, 80_000_000
_ROUGH_ROWS_A_CELL, _ROUGH_ROUNDS, _ROUNDS = 25, 4, 2
_PRIOR = 2  # usual rows that are counted into each cell's radius, to steady a small cell's


@dataclass(frozen=True)
class Cells:
    centres: np.ndarray
    labels: np.ndarray  # of the sample
    radii: np.ndarray  # the root mean square distance of a new row from each centre
    by_direction: bool  # a row goes to the centre at the least angle, and not the nearest

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What a codec holds beside the centres, to choose a row's cell."""
        return {"by_direction": np.ones(1, np.uint8)} if self.by_direction else {}

    def label(self, points: np.ndarray) -> np.ndarray:
        return _moved(self.centres.copy(), points, 1, self.by_direction)


def cell_count(rows: int, budget: int | None = None) -> int:
    most = 128 if budget == 1 else MAX_CELLS
    return max(1, min(round(_CELLS_A_ROOT * rows**0.5), rows // FEWEST_A_CELL, most))


def sample_size(cells: int, width: int) -> int:
    return max(min(max(_ROWS_A_CELL * cells, _FEWEST_SAMPLED), _SAMPLE_VALUES // width), 8 * cells)


def fit_cells(
    points: np.ndarray, count: int, rng: np.random.Generator, by_direction: bool = False
) -> Cells:
    """By k-means. Cells that end up empty are dropped."""
    centres = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    part = points[:: max(1, len(points) // (_ROUGH_ROWS_A_CELL * count))]
    _moved(centres, np.ascontiguousarray(part), _ROUGH_ROUNDS, by_direction)
    labels = _moved(centres, points, _ROUNDS, by_direction)
    used, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centres, squares = centres[used], np.empty(len(points))
    for span in spans(len(points), points.shape[1], 2**16):
        residuals = points[span] - centres[labels[span]]
        squares[span] = np.vecdot(residuals, residuals)
    sums = np.bincount(labels, squares) + _PRIOR * squares.mean()
    return Cells(centres, labels, np.sqrt(sums / (sizes - 1 + _PRIOR)), by_direction)


def _moved(centres: np.ndarray, points: np.ndarray, rounds: int, by_direction: bool) -> np.ndarray:
    """Moves the centres in place, and returns the labels that they were last moved by."""
    labels = np.empty(len(points), np.uint32)
    native.kmeans(points, centres, labels, rounds, by_direction, thread_count())
    return labels

"""Choosing how cells are ranked, and how much more a hard query scans than an easy one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._codec.cells import Cells
from .._codec.space import unit_rows
from .._core.blocks import spans
from .._engines.reach import LEAST_STRETCH, MOST_STRETCH, ScanExtent
from .._kernels import GROUP, native
from .truth import GroundTruth

_QUERIES = 2000  # At most this many queries fit the routing. More are surer, and slower.
_KEYS = 2**23  # The queries times the cells stay under this number. More takes more memory.
_QUERIES_TO_COMPARE = 500  # This many queries compare two sets of cells. More are surer.
_USUAL_RECALL = 0.97  # The two are compared at this recall. Higher weighs the hardest queries more.
_HIGHEST_RECALL = 0.99  # No higher recall is fitted for: a few neighbours would decide it.
# Under a distance, a cell's bias is one of these times half its squared radius: a wide cell's rows
# are further away than its centre.
_BIAS_FACTORS = (0.0, 0.2, 0.4, 0.6, 0.85)
# Under dot, it is one of these times the radius: a wide cell's best rows outscore its centre.
_DOT_BIAS_FACTORS = (0.0, -0.05, -0.1, -0.18, -0.3)
_WINDOWS = (0.0, 0.2, 0.4, 0.6, 0.75)  # These windows are tried: see `ScanExtent`.
_POWERS = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5)  # These powers of a query's hardness are tried.
# Real queries are harder than rows in just the way that hardness measures. So one more in the power
# is worth a scan that is longer by this share. More serves them better, and slows easy queries.
_WORTH_OF_POWER = 0.08
_LEAST = 1e-6  # Neither part of a query's hardness is less than this, as in native/routing.h.


@dataclass(frozen=True)
class Routing:
    """A fitted rule for ranking cells, with the share of rows to scan for any given recall.

    `cell_biases` are added to the cells' distances from a query before ranking, and are saved as
    the array "leans". `extent` says how much more a hard query scans. `needs` is sorted, and has
    one value for each true neighbour of the tuning queries: the share of rows that a typical query
    must scan for this one to reach the neighbour's cell.
    """

    cell_biases: np.ndarray
    extent: ScanExtent
    needs: np.ndarray

    def reach(self, share: float, k: int) -> ScanExtent:
        return replace(self.extent, share=share, k=k)

    def share_for(self, recall: float) -> float:
        """Return the share of rows to scan to cover a share `recall` of the true neighbours."""
        return float(self.needs[min(int(recall * len(self.needs)), len(self.needs) - 1)])

    def recall_at(self, share: float) -> float:
        """Return the share of true neighbours covered by scanning `share` of the rows."""
        return float(np.searchsorted(self.needs, share, "right") / len(self.needs))

    def needs_of(self, truth: GroundTruth, cells: Cells, stored: RowsInCells) -> np.ndarray:
        """Return the same as `needs` for all the rows that `truth` lists, in their shape."""
        wanted, counts = stored.cells_at(truth.rows), stored.cell_sizes()
        needs = np.empty(wanted.shape)
        for span in spans(len(wanted), len(cells.centres), _KEYS):
            ranking = _CellRanking.of(truth, truth.queries[span], cells, counts)
            ranking = ranking.biased(self.cell_biases)
            stretch = ranking.stretch(self.extent.window, self.extent.power, self.extent.usual)
            needs[span] = ranking.ahead(wanted[span]) / stretch
        return needs


class RowsInCells(Protocol):
    """Stored rows that can report the cell of each row, and the number of rows in each cell."""

    def __len__(self) -> int: ...
    def cells_at(self, rows: np.ndarray) -> np.ndarray: ...
    def cell_sizes(self) -> np.ndarray: ...


class _CellRanking:
    """Each query's key for each cell, lowest first, from which follows what a search would scan.

    `sizes` holds each cell's share of the rows. Adding `half_squares` to a query's keys gives half
    its squared distances. Under dot there are none, and it is None.
    """

    def __init__(
        self, keys: np.ndarray, sizes: np.ndarray, half_squares: np.ndarray | None
    ) -> None:
        self.keys, self.sizes, self.half_squares = keys, sizes, half_squares
        self._padded = np.pad(keys, ((0, 0), (0, -len(sizes) % GROUP)))
        self._best = keys.min(axis=1, keepdims=True)
        self._lead = keys.mean(axis=1, keepdims=True) - self._best
        distance = 1.0 if half_squares is None else np.maximum(self._best + half_squares, _LEAST)
        self._hardness = distance / np.maximum(self._lead, _LEAST).astype(np.float64)

    @classmethod
    def of(
        cls, truth: GroundTruth, queries: np.ndarray, cells: Cells, counts: np.ndarray
    ) -> _CellRanking:
        """Rank the cells for some of the queries of `truth`. `counts` has each cell's rows."""
        space, centres = truth.space, cells.centres
        sizes = (np.pad(counts, (0, len(centres) - len(counts))) / counts.sum()).astype(np.float32)
        points = space.place(queries, np.arange(len(queries)))
        if space.metric == "dot":
            points[:, : space.width] = unit_rows(queries)
            return cls(-points @ centres.T, sizes, None)
        keys = np.vecdot(centres, centres) / 2 - points @ centres.T
        return cls(keys, sizes, np.vecdot(points, points)[:, None] / 2)

    def biased(self, cell_biases: np.ndarray) -> _CellRanking:
        return _CellRanking(self.keys + cell_biases, self.sizes, self.half_squares)

    def ahead(self, wanted: np.ndarray) -> np.ndarray:
        """Return, for each of a query's `wanted` cells, the share of rows in better cells."""
        through = self._share_up_to(np.take_along_axis(self.keys, wanted.astype(np.intp), 1))
        return np.asarray(np.maximum(through - self.sizes[wanted], 0))

    def signs(self, window: float, power: float) -> np.ndarray:
        """Return a column that says how hard each query seems, in no particular unit."""
        near = self._share_up_to(self._best + window * self._lead) + 1e-12 if window else 1.0
        return np.asarray(np.sqrt(near) * self._hardness**power)

    def stretch(self, window: float, power: float, usual: float) -> np.ndarray:
        """Return a column with the multiple of a typical query's rows that each query scans."""
        stretch = self.signs(window, power) / usual**0.5
        return np.asarray(stretch.clip(LEAST_STRETCH, MOST_STRETCH))

    def _share_up_to(self, bars: np.ndarray) -> np.ndarray:
        shares, sizes = np.empty_like(bars), np.pad(self.sizes, (0, -len(self.sizes) % GROUP))
        native.weigh_cells(self._padded, sizes, bars, shares)
        return shares


def fit_routing(truth: GroundTruth, cells: Cells, stored: RowsInCells, recall: float) -> Routing:
    """Fit the biases, window and power that reach `recall` on `truth` with the shortest scan."""
    truth = truth[: max(1, min(_QUERIES, _KEYS // len(cells.centres)) // truth.repeats)]
    wanted = stored.cells_at(_neighbours(truth))
    return _fitted(truth, cells, stored.cell_sizes(), wanted, min(recall, _HIGHEST_RECALL))


def likely_share(truth: GroundTruth, cells: Cells) -> float:
    """Estimate the share of rows that a search must scan for a typical recall, with these cells.

    Only the true neighbours are assigned to cells, so the collection need not be encoded.
    """
    truth = truth[: max(1, _QUERIES_TO_COMPARE // truth.repeats)]
    rows, places = np.unique(_neighbours(truth), return_inverse=True)
    wanted = cells.label(truth.space.place(truth.matrix, rows))[places]
    routing = _fitted(truth, cells, np.bincount(cells.labels), wanted, _USUAL_RECALL)
    return _cost(routing.needs, _USUAL_RECALL)


def _neighbours(truth: GroundTruth) -> np.ndarray:
    return truth.copies.repeated(truth.rows, truth.k)


def _fitted(
    truth: GroundTruth, cells: Cells, counts: np.ndarray, wanted: np.ndarray, recall: float
) -> Routing:
    """Choose the biases, and then the window and power, that reach `recall` most cheaply.

    `counts` holds the number of rows in each cell, and `wanted` the cell of each true neighbour.
    """
    if truth.space.metric == "dot":
        options = [factor * cells.radii for factor in _DOT_BIAS_FACTORS]
    else:
        options = [factor * cells.radii**2 / 2 for factor in _BIAS_FACTORS]
    ranking = plain = _CellRanking.of(truth, truth.queries, cells, counts)
    cell_biases, ahead = np.zeros(len(cells.centres), np.float32), plain.ahead(wanted)
    for option in (option.astype(np.float32) for option in options[1:]):
        tried = plain.biased(option)
        if _cost(tried_ahead := tried.ahead(wanted), recall) >= _cost(ahead, recall):
            break
        cell_biases, ranking, ahead = option, tried, tried_ahead

    def choice(window: float, power: float) -> tuple[float, ScanExtent, np.ndarray]:
        usual = float(np.clip(np.median(ranking.signs(window, power)) ** 2, 1e-30, 1e30))
        stretch = ranking.stretch(window, power, usual)
        cost = _cost(ahead / stretch, recall) * stretch.mean() / (1 + _WORTH_OF_POWER) ** power
        return cost, ScanExtent(window=window, usual=usual, power=power), ahead / stretch

    choices = (choice(window, power) for window in _WINDOWS for power in _POWERS)
    _, extent, needs = min(choices, key=lambda each: each[0])
    return Routing(cell_biases, extent, np.sort(needs, axis=None))


def _cost(needs: np.ndarray, recall: float) -> float:
    """Return the share of rows to scan for `recall`, averaged over nearby recalls to reduce noise.

    `needs` holds the share that must be scanned to reach each true neighbour.
    """
    levels = 1 - (1 - recall) * np.array([2, 1.4, 1, 0.7])
    places = (np.clip(levels, 0, 1) * (needs.size - 1)).astype(int)
    return float(np.sort(needs, axis=None)[places].mean())

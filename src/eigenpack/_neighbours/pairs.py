"""Connected components of the graph that joins two rows if their score reaches a threshold.

Rows are sorted into cells, and each row visits the cells nearest to it, where it is compared with
their members by float32 dot products. If a pair is within rounding error of the threshold, it is
scored again in float64.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._codec.cells import fit_cells
from .._codec.space import Space, sampled_space
from .._core.blocks import sample_rows, spans, take
from .._core.offloading import offloadable
from .._core.progress import track
from .._engines.brute import true_scores
from .._io.source import RowSink

EXACT_UP_TO = 10_000  # Up to this many rows, all pairs are compared. More would be slow.
_CELLS_A_ROOT = 1.5  # There are this many cells per √rows. More are smaller, and slower to rank.
_ROWS_A_CELL = 40  # This many rows train each cell. More fit the cells better, and take longer.
_TRIALS = 4000  # This many synthetic pairs set how many cells a row visits. More are steadier.
_MET = 0.998  # This share of those pairs must be found. More misses fewer pairs, and is slower.
_FEWEST_VISITS = 4  # A row visits at least this many cells. More miss fewer pairs, and are slower.
_MOST_VISITED = 0.3  # Past this share of the cells, comparing every pair costs about the same.
_ROUNDING = 2e-7  # This bounds float32's relative error, per √width. More rescores more pairs.
_TILE = 2**21  # This many dot products are held at once. More save calls, and cost memory.
_VISITS_AT_ONCE = 2**23  # This many visits are sorted at once. More save calls, and cost memory.
_CROWDED = 4  # Above this many passing pairs per row, merging a few first often settles the rest.


class Components:
    """A union-find structure with vectorised operations. A set's root is its lowest member."""

    def __init__(self, count: int) -> None:
        self.parents = np.arange(count)

    def roots(self, members: np.ndarray) -> np.ndarray:
        roots = self.parents[members]
        while not np.array_equal(above := self.parents[roots], roots):
            roots = above
        self.parents[members] = roots
        return np.asarray(roots)

    def join(self, left: np.ndarray, right: np.ndarray) -> None:
        if len(left):
            roots, ends = np.unique([self.roots(left), self.roots(right)], return_inverse=True)
            graph = coo_array((np.ones(len(left), bool), tuple(ends)), (len(roots),) * 2)
            labels = connected_components(graph, directed=False)[1]
            self.parents[roots] = roots[np.unique(labels, return_index=True)[1]][labels]


@dataclass(frozen=True)
class _Pairing:
    """The state for comparing rows, and merging the components of pairs that pass the threshold.

    `points` are the rows, scaled and sorted by cell. Rows i and j pass if `offsets[i] + offsets[j]
    - dot(points[i], points[j]) <= limit`. An offset is half the point's squared norm, or 0 under
    the dot metric. `errors[i] + errors[j]` bounds the float32 rounding error of that test.
    """

    space: Space
    matrix: np.ndarray
    threshold: float
    rows: np.ndarray  # row numbers in the matrix, sorted by cell
    points: np.ndarray
    offsets: np.ndarray
    errors: np.ndarray
    limit: float
    components: Components

    def compare(self, visitors: np.ndarray, members: slice) -> None:
        for first in range(members.start, members.stop, step := math.isqrt(_TILE)):
            tile = np.arange(first, min(first + step, members.stop))
            for span in spans(len(visitors), len(tile), _TILE):
                self._compare_tile(visitors[span], tile)

    def _compare_tile(self, visitors: np.ndarray, members: np.ndarray) -> None:
        roots = self.components.roots
        if (homes := roots(members)).min() == homes.max():  # This keeps one huge group cheap.
            visitors = visitors[roots(visitors) != homes[0]]
        within = slice(members[0], members[-1] + 1)
        surplus = self.points[visitors] @ self.points[within].T
        surplus -= self.offsets[within] - self.errors[within]
        bars = self.offsets[visitors] - self.errors[visitors] - self.limit
        near = np.flatnonzero(surplus.max(axis=1) >= bars)
        surplus = surplus[near] - bars[near, None]
        passes = (surplus >= 0) & (roots(visitors[near])[:, None] != homes)
        if np.count_nonzero(passes) > _CROWDED * len(near):
            for left, right in (
                (np.arange(len(near)), passes.argmax(axis=1)),
                (passes.argmax(axis=0), np.arange(len(members))),
            ):
                self._join(visitors[near[left]], members[right], surplus[left, right])
            passes &= roots(visitors[near])[:, None] != roots(members)
        left, right = np.nonzero(passes)
        self._join(visitors[near[left]], members[right], surplus[left, right])

    def _join(self, left: np.ndarray, right: np.ndarray, surplus: np.ndarray) -> None:
        """Merge the components of each pair `left[i]`, `right[i]` that passes the threshold.

        `surplus` says by how much each pair passes if all rounding error is counted in its favour.
        A pair that might fail without that help is scored again in float64.
        """
        sure = surplus >= 2 * (self.errors[left] + self.errors[right])
        doubtful = np.flatnonzero(~sure & (surplus >= 0))
        for span in spans(len(doubtful), self.space.width):
            some = doubtful[span]
            queries, others = take(self.matrix, self.rows[left[some]]), self.rows[right[some], None]
            scores = true_scores(self.space, self.matrix, queries, others)[:, 0]
            limit = self.space.sort_keys(np.array(self.threshold))
            sure[some] = self.space.sort_keys(scores) <= limit
        self.components.join(left[sure], right[sure])


@offloadable
def first_of_component(
    matrix: np.ndarray, rows: np.ndarray, metric: str, threshold: float
) -> tuple[np.ndarray, bool]:
    """Return the lowest row number in each row's component, and whether all pairs were compared.

    Only `rows` of the matrix take part, and they must be in rising order. Two rows are connected if
    their score is `threshold` or better.
    """
    rng = np.random.default_rng(0)
    space = sampled_space(matrix, metric, rng, rows)
    frame = space
    if metric == "dot":  # Dot products would change if the rows were centred.
        size = math.hypot(space.scale, float(np.linalg.norm(space.mean)))
        frame = Space("euclidean", np.zeros(space.width), size)
    squared = 2 - 2 * threshold if metric == "cosine" else threshold**2
    limit = (-threshold if metric == "dot" else squared / 2) / frame.scale**2

    count = max(1, round(_CELLS_A_ROOT * len(rows) ** 0.5)) if len(rows) > EXACT_UP_TO else 1
    sample = frame.place(matrix, rows[sample_rows(len(rows), _ROWS_A_CELL * count, rng)])
    centres = fit_cells(sample, count, rng).centres
    exact = metric == "dot" or len(rows) <= EXACT_UP_TO
    visits = 1 if exact else _visits(frame, matrix, rows, centres, math.sqrt(2 * limit), rng)
    exact = exact or visits > _MOST_VISITED * len(centres)

    parts = spans(len(rows), max(len(centres), space.width), _TILE)
    cells = np.concatenate([_ranks(frame.place(matrix, rows[p]), centres).argmin(1) for p in parts])
    order = np.argsort(cells, kind="stable")
    starts, sink = np.searchsorted(cells[order], np.arange(len(centres) + 1)), RowSink("The rows")
    for part in parts:
        sink.append(frame.place(matrix, rows[order[part]]))
    points = np.asarray(sink.matrix())
    halves = np.einsum("ij,ij->i", points, points) / 2
    errors = _ROUNDING * (8 + space.width**0.5) * (halves + abs(limit))
    offsets = np.zeros_like(halves) if metric == "dot" else halves
    components = Components(len(rows))
    pairing = _Pairing(
        space, matrix, threshold, rows[order], points, offsets, errors, limit, components
    )

    members = [slice(*starts[cell : cell + 2]) for cell in range(len(centres))]
    for cell in track(members, "Comparing", len(members)):
        pairing.compare(np.arange(cell.start, cell.stop), cell)
    if exact:
        for cell in track(members, "Comparing across cells", len(members)):
            pairing.compare(np.arange(cell.stop, len(rows)), cell)
    else:
        for block in spans(len(rows), visits, _VISITS_AT_ONCE):
            visited = _nearest(points[block], centres, visits)
            by_cell = np.argsort(visited, axis=None, kind="stable")
            ends = np.searchsorted(visited.ravel()[by_cell], np.arange(1, len(centres)))
            pairs = zip(members, np.split(by_cell // visits + block.start, ends), strict=True)
            for cell, visitors in track(pairs, "Comparing across cells", len(members)):
                pairing.compare(visitors[(visitors < cell.start) | (visitors >= cell.stop)], cell)

    roots, lowest = components.roots(np.arange(len(rows))), np.full(len(rows), len(matrix))
    np.minimum.at(lowest, roots, rows[order])
    return lowest[roots][np.argsort(order)], exact


def _ranks(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return half the squared distance from each point to each centre, less a constant.

    The constant differs between points, so the values serve only to rank one point's centres.
    """
    return np.asarray(np.vecdot(centres, centres) / 2 - points @ centres.T)


def _nearest(points: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    parts = (_ranks(points[span], centres) for span in spans(len(points), len(centres), _TILE))
    return np.concatenate([part.argpartition(count)[:, :count].astype(np.int32) for part in parts])


def _visits(
    frame: Space,
    matrix: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    radius: float,
    rng: np.random.Generator,
) -> int:
    """Estimate how many cells a row must visit to meet nearly all rows within `radius`.

    Each trial makes a synthetic pair, by moving a row by `radius` along the difference of two other
    rows. Such a move crosses more cell borders than one in a random direction would, so the
    estimate errs on the safe side. `frame` centres and scales the rows as it did the centres.
    """
    here, there, elsewhere = (frame.place(matrix, rng.choice(rows, _TRIALS)) for _ in range(3))
    moves = (there - elsewhere) * np.float32(radius)
    moves /= np.maximum(np.linalg.norm(there - elsewhere, axis=1, keepdims=True), 1e-30)
    ranks = _ranks(here, centres), _ranks(here + moves, centres)
    places = [
        (these < np.take_along_axis(these, other.argmin(axis=1)[:, None], 1)).sum(axis=1)
        for these, other in (ranks, ranks[::-1])
    ]
    return max(_FEWEST_VISITS, 1 + math.ceil(np.quantile(np.minimum(*places), _MET)))

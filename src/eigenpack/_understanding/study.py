"""A set of rows as the analyses see it: distinct points, their neighbours and their PCA codes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._codec.space import Space, unit_rows
from .._core.blocks import sample_rows, spans, take
from .._core.errors import quietly
from .._core.progress import track
from .._core.vectors import Vectors
from .._io.source import RowSink
from .._linear.rows import DenseRows
from .._linear.solvers import Solution, SolverRequest, solve
from .._neighbours.graph import NeighbourSearch
from .._planning.copies import find_copies
from .given import Given

NEIGHBOURS = 20  # Each point has this many neighbours. More are steadier, and slower.
_RECALL = 0.95  # The graph has this share of the true neighbours. More changed no result we tried.
_FRAME_ROWS = 1024  # This many rows give the centre and the scale, which need only be rough.
_COMPONENTS = 128  # The codes have this many components. More keep detail, and are slower.
COARSE_COMPONENTS = 48  # Topics are found in this many of them. More keep detail that blurs them.
_FITTED_VALUES = 2**23  # A PCA is fitted on this many values. More steady it, and are slower.
_QUERY_VALUES = 2**23  # This many values are searched for at once. More take more memory.


class Graph(NamedTuple):
    """The nearest points to each of some queries, nearest first. Both are of shape (queries, k)."""

    near: np.ndarray
    distances: np.ndarray


@dataclass(frozen=True, eq=False)
class Study:
    """A Study holds each distinct row once, as a *point*, so that copies cannot outvote others.

    Points are centred and scaled, and under cosine they were first made of unit length. So every
    analysis measures them by euclidean distance.
    """

    vectors: Vectors
    space: Space
    points: np.ndarray
    first_rows: np.ndarray  # for each point, the first row that equals it
    point_of: np.ndarray  # for each row

    @classmethod
    def of(cls, given: Given) -> Study:
        vectors, metric, matrix = given.vectors, given.metric, given.vectors.matrix
        sample = take(matrix, sample_rows(len(matrix), _FRAME_ROWS)).astype(np.float64)
        sample = unit_rows(sample) if metric == "cosine" else sample
        centre = np.median(sample, axis=0)  # One wild row would drag a mean away from all others.
        radii = np.linalg.norm(sample - centre, axis=1)
        space = Space(metric, centre, float(np.median(radii[radii > 0])) if radii.any() else 1.0)
        copies = find_copies(space, matrix)
        points = placed(space, matrix, copies.distinct)
        point_of = np.searchsorted(copies.distinct, copies.first_of)
        return cls(vectors, space, points, copies.distinct, point_of)

    @property
    def metric(self) -> str:
        return self.space.metric

    @cached_property
    def counts(self) -> np.ndarray:
        """Return the number of rows that each point stands for."""
        return np.bincount(self.point_of)

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.points)

    @cached_property
    def codes(self) -> np.ndarray:
        """Return the points' leading principal components, as float32."""
        if self.points.shape[1] <= COARSE_COMPONENTS:
            return np.asarray(self.points)
        solution = principal(self.points, np.arange(len(self.points)), _COMPONENTS)
        return DenseRows(self.points).project(solution.frame, solution.directions)

    def keys_of(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.vectors.keys[self.first_rows[points]])

    def in_metric(self, distances: np.ndarray) -> np.ndarray:
        """Convert distances between points to the rows' own, or to 1 minus their cosine."""
        scaled = distances.astype(np.float64) * self.space.scale
        return scaled if self.metric == "euclidean" else scaled**2 / 2

    def between_points(self, distance: float) -> float:
        """Undo `in_metric`."""
        return (
            distance if self.metric == "euclidean" else (2 * distance) ** 0.5
        ) / self.space.scale


def placed(space: Space, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return those rows as points, which are mapped from a temporary file if they are many."""
    sink = RowSink("The vectors")
    for span in spans(len(rows), space.width):
        sink.append(space.place(matrix, rows[span])[:, : space.width])
    return sink.matrix()


def principal(points: np.ndarray, among: np.ndarray, rank: int) -> Solution:
    """Return at most `rank` principal directions of a sample of the points numbered `among`."""
    most = max(4 * rank, _FITTED_VALUES // points.shape[1])
    sample = take(points, among[sample_rows(len(among), most)])
    with quietly():
        return solve(DenseRows(sample), SolverRequest(min(rank, *sample.shape)))


def nearest(points: np.ndarray, queries: np.ndarray, k: int) -> Graph:
    search = NeighbourSearch(points, "euclidean", k, _RECALL)
    parts = spans(len(queries), queries.shape[1], _QUERY_VALUES)
    found = Graph(np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32))
    for span in track(parts, "Finding neighbours", len(parts)):
        found.near[span], found.distances[span] = search.nearest(queries[span], k)
    return found


def graph_of(points: np.ndarray, k: int = NEIGHBOURS) -> Graph:
    """Return each point's k nearest others, or all the others if they are fewer."""
    near, distances = nearest(points, points, min(k + 1, len(points)))
    is_other = near != np.arange(len(points))[:, None]
    is_other[is_other.all(axis=1), -1] = False
    shape = len(points), near.shape[1] - 1
    return Graph(near[is_other].reshape(shape), distances[is_other].reshape(shape))

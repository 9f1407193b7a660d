"""The two layouts of the map: a projection onto a plane, and t-SNE."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._core.blocks import sample_rows, spans, take
from .._core.errors import quietly, require_extra
from .._core.results import percent
from .._core.threads import thread_count
from .._core.vectors import Vectors
from .._geometry.neighbours import neighbours
from .._geometry.pairs import Side, blocks
from .._index.index import Index
from .._index.pack import pack
from .._linear.moments import block_moments
from .._linear.solvers import signed
from .page import NEIGHBOURS

LAYOUTS = ("pca", "neighbors")
_PLANE_VALUES = 2**23  # The plane is fitted on this many values. More steady it, and take longer.
_PERPLEXITY = 30  # t-SNE draws a point to about this many neighbours. More favours large structure.
_ANCHORS = 5  # This many neighbours place a further row. More steady it, and pull it into a crowd.
# With fewer points, a step of t-SNE is shorter than the wait for a thread on a busy machine.
_THREADED_POINTS = 1000
_FEWEST_POINTS = 8  # With fewer points, t-SNE has no neighbourhoods to tell apart.


class MapLayout(Protocol):
    """A MapLayout gives each row a 2-D position. `meaning` is the caption that explains it."""

    @property
    def axes_names(self) -> tuple[str, str] | None: ...

    @property
    def meaning(self) -> str: ...

    def place(self, side: Side) -> np.ndarray: ...


@dataclass(frozen=True)
class Plane:
    """A Plane projects rows onto two principal directions, so parallel lines stay parallel."""

    mean: np.ndarray
    axes: np.ndarray
    unit: bool
    meaning: str
    axes_names: tuple[str, str] | None = None

    @classmethod
    def of(cls, side: Side, metric: str) -> Plane:
        unit = metric == "cosine"
        sample = side[sample_rows(len(side), _PLANE_VALUES // side.width)]
        moments = block_moments(sample.values(unit))
        squares, axes = moments.axes()
        two = np.zeros((2, side.width))
        two[: side.width] = signed(axes[:2])
        kept = percent(float(squares[:2].sum() / (squares.sum() or 1)))
        meaning = (
            f"The axes are their two leading principal directions, with {kept} of the variance."
        )
        return cls(moments.mean, two, unit, meaning)

    @classmethod
    def of_codes(cls, width: int) -> Plane:
        """Return the plane that plots the first two of a PCA's codes unchanged."""
        meaning = "The axes are its pc1 and pc2."
        names = ("pc1", "pc2" if width > 1 else "")
        return cls(np.zeros(width), np.eye(2, width), False, meaning, names)

    def place(self, side: Side) -> np.ndarray:
        placed = [(block - self.mean) @ self.axes.T for block in blocks(side, unit=self.unit)]
        return np.concatenate(placed)


@dataclass(frozen=True)
class NeighbourMap:
    """A NeighbourMap lays out a sample of rows by t-SNE.

    A row outside the sample is placed at the median position of its nearest sampled rows.
    """

    sample: Side
    points: np.ndarray
    index: Index
    axes_names = None
    meaning = (
        "It is laid out by t-SNE to keep neighbours together: the sizes of clusters, and the gaps "
        "between them, mean little."
    )

    @classmethod
    def of(cls, sample: Side, metric: str, start: np.ndarray) -> NeighbourMap:
        require_extra("report", "openTSNE")
        from openTSNE import TSNE
        from openTSNE.affinity import PerplexityBasedNN
        from openTSNE.nearest_neighbors import PrecomputedNeighbors

        count, alone = len(sample), isolated(sample)
        near = neighbours(alone, metric, np.arange(count), min(3 * _PERPLEXITY, count - 1))
        # Only the differences among a row's squared distances count, so similarities serve too.
        squares = near.scores**2 if metric == "euclidean" else near.scores[:, :1] - near.scores
        distances = np.sqrt(np.maximum(squares, 0) / (squares.mean() or 1)).astype(np.float64)
        threads = thread_count() if count >= _THREADED_POINTS else 1
        affinities = PerplexityBasedNN(
            knn_index=PrecomputedNeighbors(near.places, distances),
            perplexity=near.places.shape[1] / 3,
            n_jobs=threads,
        )
        jitter = np.random.default_rng(0).normal(0, 0.01, start.shape)
        start = 1e-4 * ((start - start.mean(axis=0)) / (start[:, 0].std() or 1) + jitter)
        points = TSNE(n_jobs=threads, random_state=0).fit(
            affinities=affinities, initialization=start
        )
        with quietly():
            return cls(sample, np.array(points), pack(alone.vectors, metric=metric, exact=True))

    def place(self, side: Side) -> np.ndarray:
        at = np.minimum(np.searchsorted(self.sample.rows, side.rows), len(self.sample) - 1)
        points, others = self.points[at], np.flatnonzero(self.sample.rows[at] != side.rows)
        for span in spans(len(others), side.width):
            rows = take(side.vectors.matrix, side.rows[others[span]])
            with quietly():
                anchors = self.index.search(rows, _ANCHORS).keys
            points[others[span]] = np.median(self.points[anchors], axis=1)
        return points


def lay_out(name: str, plane: Plane, sample: Side, metric: str) -> MapLayout:
    if name == "pca" or len(sample) < _FEWEST_POINTS:
        return plane
    return NeighbourMap.of(sample, metric, plane.place(sample))


def isolated(side: Side) -> Side:
    """Copy the selected rows to a new matrix, so that a search need not scan the others."""
    return Side(Vectors(take(side.vectors.matrix, side.rows)), np.arange(len(side)))


def neighbours_kept(sample: Side, points: np.ndarray, metric: str) -> tuple[float, int]:
    """Return how well the 2-D `points` preserve the k nearest neighbours in `sample`, and k.

    The figure is the mean recall of the neighbours on the map against those by `metric`.
    """
    every = np.arange(len(sample))
    before = neighbours(isolated(sample), metric, every, NEIGHBOURS)
    after = neighbours(Side(Vectors(points), every), "euclidean", every, NEIGHBOURS)
    return float(before.kept_by(after).mean()), before.truth.k

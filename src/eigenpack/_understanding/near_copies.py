"""Telling which points are near copies of each other, and not just neighbours."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .study import Graph

EQUAL = 1e-6  # Points that are this near differ only by rounding.
_USUAL_RANK = 10  # The distance is a share of that from a usual point to this neighbour of its.
_MOST_SHARE = 1 / 3  # For sentences, this share is a cosine of about 0.95.
_BY_CHANCE = 0.05  # Among all the points, this many pairs may be as near by chance.


def near_copy_radius(graph: Graph) -> float:
    """Return the greatest distance between near copies.

    In few dimensions, some neighbours are very near by chance. So the distance shrinks with the
    points' intrinsic dimension, which is estimated as Levina and Bickel do.
    """
    count, k = graph.distances.shape
    if k < 2 or not (usual := np.median(graph.distances[:, min(k, _USUAL_RANK) - 1])):
        return 0.0
    outer = np.maximum(graph.distances[:, k // 4 :], usual * 1e-6).astype(np.float64)
    ranks = np.arange(k // 4, k) + 1.0
    growth = np.log(outer[:, -1:] / outer).sum(axis=1) / np.log(k / ranks).sum()  # 1 / dimension
    by_chance = (_BY_CHANCE / (count * min(k, _USUAL_RANK))) ** np.median(growth)
    return float(usual * min(_MOST_SHARE, by_chance))


def earlier_copies(graph: Graph, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's nearest earlier point within `radius`, or -1, and the distance to it."""
    later, earlier, distances = _pairs(graph, radius)
    order = np.lexsort((distances, later))
    firsts = order[np.unique(later[order], return_index=True)[1]]
    of, far = np.full(len(graph.near), -1), np.zeros(len(graph.near))
    of[later[firsts]], far[later[firsts]] = earlier[firsts], distances[firsts]
    return of, far


def copy_groups(graph: Graph) -> np.ndarray:
    """Return a number for each point, which it shares with its near copies and with theirs."""
    later, earlier, _ = _pairs(graph, near_copy_radius(graph))
    links = coo_array((np.ones(len(later), bool), (later, earlier)), (len(graph.near),) * 2)
    return np.asarray(connected_components(links, directed=False)[1])


def _pairs(graph: Graph, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points, ranks = np.nonzero(graph.distances <= radius)
    others = graph.near[points, ranks]
    return np.maximum(points, others), np.minimum(points, others), graph.distances[points, ranks]

"""Louvain's method, which finds the groups of a graph that are linked more within than between."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._kernels import native


def links_of(near: np.ndarray) -> sparse.csr_array:
    """Return the symmetric graph of each point's neighbours. A mutual link counts twice."""
    count, k = near.shape
    parts = np.ones(near.size), near.ravel(), k * np.arange(count + 1)
    one_way = sparse.csr_array(parts, (count, count))
    return sparse.csr_array(one_way + one_way.T)


def louvain(links: sparse.csr_array, resolution: float) -> np.ndarray:
    """Return each node's community. On the way back down, the nodes of each level move again."""
    rng, levels = np.random.default_rng(0), []
    while True:
        labels = _moved(links, np.arange(links.shape[0]), resolution, rng)
        if labels.max() + 1 == len(labels):
            break
        levels.append((links, labels))
        links = between(links, labels)
    for finer, merged in reversed(levels):
        labels = _moved(finer, labels[merged], resolution, rng)
    return labels


def _moved(
    links: sparse.csr_array, start: np.ndarray, resolution: float, rng: np.random.Generator
) -> np.ndarray:
    labels, order = start.astype(np.int32), rng.permutation(len(start)).astype(np.int32)
    starts, ends = links.indptr.astype(np.int64), links.indices.astype(np.int32)
    native.move_nodes(starts, ends, links.data, order, resolution, labels)
    return np.unique(labels, return_inverse=True)[1]


def membership(labels: np.ndarray) -> sparse.csr_array:
    """Return the matrix that has a row for each group, with a 1 for each of its members."""
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))


def between(links: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    members = membership(labels)
    return sparse.csr_array(members @ links @ members.T)


def cut_share(links: sparse.csr_array, labels: np.ndarray) -> float:
    """Return the share of the links that lead from one group to another."""
    return float(1 - between(links, labels).trace() / links.sum())


def modularity(links: sparse.csr_array, labels: np.ndarray) -> float:
    shares = np.bincount(labels, links.sum(axis=1)) / links.sum()
    return float(1 - cut_share(links, labels) - shares @ shares)

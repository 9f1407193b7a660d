"""Soft, overlapping regions of a set of points, in which a change of share is easiest to see.

A hard partition cuts a class into pieces and mixes it with others, and so hides a change in it. A
region here is a small group that has spread along the neighbour graph for some steps.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .louvain import links_of, louvain
from .study import COARSE_COMPONENTS, NEIGHBOURS, Study, graph_of

_RESOLUTION = 8  # The groups are found at this resolution. More gives more and smaller ones.
_MOST_GROUPS = 100  # The largest of them spread. More see smaller changes, and more by chance.
_STEPS = (0, 8, 20)  # Each gives a region after this many steps.


def soft_regions(study: Study) -> np.ndarray:
    """Return how far each point belongs to each region, from 0 to 1, of shape (points, regions)."""
    codes = study.codes[:, :COARSE_COMPONENTS]
    if len(codes) == 1:
        return np.ones((1, 1), np.float32)
    # This is halfway to whitening, so that the first components do not drown the others.
    evened = codes / np.sqrt(np.maximum(codes.std(axis=0), 1e-6))
    links = links_of(graph_of(evened, min(NEIGHBOURS, round(len(codes) ** 0.5))).near)
    labels = louvain(links, _RESOLUTION)
    largest = np.argsort(-np.bincount(labels), kind="stable")[:_MOST_GROUPS]
    walk = sparse.csr_array(links / links.sum(axis=1)[:, None], dtype=np.float32)
    spread, regions = (labels[:, None] == largest).astype(np.float32), []
    for step in range(_STEPS[-1] + 1):
        if step in _STEPS:
            regions.append(np.sqrt(spread / spread.max(axis=0)))
        spread = walk @ spread
    return np.hstack(regions)


def core_of(region: np.ndarray) -> np.ndarray:
    """Return the mask of the points that belong most, cut where it best follows the region."""
    falling = np.sort(region.astype(np.float64))[::-1]
    inside = np.arange(1, len(region))
    fits = np.cumsum(falling - falling.mean())[:-1] / np.sqrt(inside * (len(region) - inside))
    return np.asarray(region >= falling[fits.argmax()])

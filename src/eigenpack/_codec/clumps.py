"""Giving a cell of its own to each clump of nearly equal rows that many queries find.

k-means leaves a small clump in a large cell. The clump's rows then share one long residual, and a
code's error in that residual is larger than the differences between the rows, so no query can rank
them. Around a centre of their own, the whole code describes those differences.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .cells import Cells

# Two rows are in one clump if their squared distance is under this share of the squared distance to
# their cell's centre. More gives cells to looser clumps, which gain less from one.
_TIGHT = 0.15
_FEWEST = 4  # A clump has at least this many of the rows that are looked at. Fewer add more cells.


class Hubs(NamedTuple):
    """The rows that queries find most often, the most frequent first."""

    points: np.ndarray  # centred and scaled
    shares: np.ndarray  # each one's share of all the hits


def with_clumps(cells: Cells, points: np.ndarray, hubs: np.ndarray, most: int) -> Cells:
    """Return the cells with one more for each clump among `hubs`, up to `most` cells in all.

    `points` is the sample that the cells were fitted to. `hubs` are the points of `Hubs`.
    """
    if not len(hubs):
        return cells
    residuals, exact = hubs - cells.centres[cells.label(hubs)], hubs.astype(np.float64)
    squares = np.vecdot(exact, exact)
    distances = squares[:, None] + squares - 2 * exact @ exact.T
    near = distances < _TIGHT * np.vecdot(residuals, residuals)[:, None]
    free, centres, radii = np.ones(len(hubs), bool), list[np.ndarray](), list[float]()
    for hub in np.flatnonzero(near.sum(axis=1) >= _FEWEST):
        members = near[hub] & free
        if members.sum() >= _FEWEST and len(cells.centres) + len(centres) < most:
            centres.append(hubs[members].mean(axis=0))
            radii.append(np.sqrt(hubs[members].var(axis=0).sum()))
            free &= ~members
    if not centres:
        return cells
    all_centres, all_radii = np.vstack([cells.centres, centres]), np.append(cells.radii, radii)
    joined = replace(cells, centres=all_centres, radii=all_radii)
    return replace(joined, labels=joined.label(points))

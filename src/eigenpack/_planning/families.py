"""Finding a row's family: its near copies and siblings.

A new query would have no such rows in the collection, so they are hidden while the row stands in
for a query.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from .._codec.space import Space, fit_space
from .._core.blocks import Matrix, spans, take
from .._engines.brute import true_scores
from .._engines.found import NO_ROW
from .copies import Copies
from .truth import GroundTruth, ground_truth

_BEYOND = 40  # This many neighbours are listed past the k-th. More show larger families, slowly.
# A neighbour is family if it is within this share of the farthest listed neighbour's distance.
# More also hides true neighbours, which makes the planner spend more bytes than are needed.
_NEAR = 0.5
_BY_CHANCE = 0.02  # It must also be so near that chance would put only this many rows there.
# Usually under a fifth of the rows have a neighbour too near for chance. If more do, families are
# everywhere, as with overlapping passages, and are hard to tell from true neighbours. As that share
# rises from the first value to the second, the wider limits below apply to more of the rows.
_PERVASIVE = 0.2, 0.3
_NEAR_IF_PERVASIVE = 0.88  # This is `_NEAR` when it is widened. More hides more.
_BY_CHANCE_IF_PERVASIVE = 3.0  # This is `_BY_CHANCE` when it is widened. More hides more.
_SIBLING_STEP = 2  # Neighbours that follow each other within this many rows are siblings.
_NEARLY_ALL = 0.95  # If this share of the rows has kin, the families may form chains.
_CHAINED = 16  # Chains are then followed among this many neighbours. More take longer.
_LINK = 1.2  # A link of a chain is at most this times the distance to the row's nearest neighbour.
_WIDER = 1 / 32  # A row's wider radius holds this share of all rows. More finds more rows crowded.
_CROWDED = 0.2  # A crowded row's listed neighbours are all within this share of that radius.
_SAMPLE = 256  # The radius is estimated from this many rows. More are steadier, and slower.
# Hiding a true neighbour as family does little harm, so the limits above are generous. What is
# reported as a near copy must meet stricter ones. It lies within this share of the usual distance
# between two rows, which for centred rows is a cosine of 0.94.
_COPY_DISTANCE = 0.25
_COPY_BY_CHANCE = 0.001  # This replaces `_BY_CHANCE` for a reported near copy.
_COPY_SAMPLE = 1000  # Under dot, this many rows are searched for near copies. More are surer.


@dataclass(frozen=True)
class Families:
    """A sample of rows, each with its nearest neighbours and flags that mark its family among them.

    A row is `crowded` if its family seems to fill its whole list of neighbours. The rest of that
    family is then unknown, and cannot be hidden.
    """

    rows: np.ndarray
    near: GroundTruth  # each row's true neighbours, with only its exact copies hidden
    kin: np.ndarray  # which places of near.rows are family
    close_kin: np.ndarray  # the number of those that are so near that codes may confuse them
    crowded: np.ndarray
    has_near_copy: np.ndarray  # in the strict sense that `near_copy_share` reports

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | np.ndarray) -> Families:
        flags = self.kin[part], self.close_kin[part], self.crowded[part], self.has_near_copy[part]
        return Families(self.rows[part], self.near[part], *flags)

    @property
    def members(self) -> np.ndarray:
        """Return a matrix that lists each sampled row and then its family, padded with NO_ROW."""
        others = -np.sort(-np.where(self.kin, self.near.rows, NO_ROW), axis=1)
        return np.column_stack([self.rows, others[:, : self.kin.sum(axis=1).max(initial=0)]])


def find_families(
    space: Space, matrix: Matrix, copies: Copies, rows: np.ndarray, k: int
) -> Families:
    """Search for the nearest neighbours of `rows`, and mark those that are near copies or siblings.

    `k` is the number of hits for which recall will be measured. The lists run well past it.
    """
    near = ground_truth(space, matrix, copies, take(matrix, rows), k, _BEYOND, rows[:, None])
    if near.rows.shape[1] < _BEYOND:  # There are too few rows to tell near from far.
        none = np.zeros(len(rows), bool)
        return Families(rows, near, np.zeros(near.rows.shape, bool), none, none, none)
    frame, scores = space, space.sort_keys(near.keys)
    if space.metric == "dot":  # Dot measures no distance, and a rescaled row is a copy too.
        frame = fit_space(matrix, rows[:_SAMPLE], "cosine")
        scores = true_scores(frame, matrix, near.queries, near.rows)
    distances = _distances(frame, scores)
    end, dimension = distances.max(axis=1), _local_dimension(distances)
    kin = _strikingly_near(distances / end[:, None], dimension)
    if kin.any(axis=1).mean() > _NEARLY_ALL:
        kin |= _near_to_kin(frame, matrix, near.rows, distances, kin)
    kin |= _siblings(rows, near.rows)

    sample = copies.distinct[np.linspace(0, len(copies.distinct) - 1, _SAMPLE).astype(int)]
    wider = _distance_to_nth(frame, take(matrix, sample), near.queries, round(_WIDER * _SAMPLE))
    # In few dimensions all neighbours are close, even with no family. So a row is crowded only if
    # the density near it also predicts far more rows within the wider radius than there are.
    surplus = max(_WIDER * len(copies.distinct) / distances.shape[1], math.e)
    foretold = np.log(wider / end) * np.minimum(dimension, space.width)
    crowded = (end < _CROWDED * wider) & (foretold > 4 * math.log(surplus))

    nearest = distances.min(axis=1)
    by_chance = distances.shape[1] * (nearest / end) ** np.minimum(dimension, space.width)
    stands_out = (nearest < _NEAR * end) & (by_chance < _COPY_BY_CHANCE)
    is_close = nearest < _COPY_DISTANCE * math.sqrt(2) * frame.scale
    close_kin = (kin & (distances < _NEAR * end[:, None])).sum(axis=1)
    return Families(rows, near, kin, close_kin, crowded, is_close & (stands_out | crowded))


def near_copy_share(families: Families) -> float:
    """Return the share of the sampled rows that have a near copy.

    The figure is shown to users, so it uses stricter limits than those that define a family.
    """
    near = families.near
    if near.space.metric == "dot":  # The best hits under dot are long rows, and may be far.
        space, rows = replace(near.space, metric="euclidean"), families.rows[:_COPY_SAMPLE]
        families = find_families(space, near.matrix, near.copies, rows, near.k)
    return float(families.has_near_copy.mean())


def _distances(frame: Space, scores: np.ndarray) -> np.ndarray:
    lengths = scores if frame.metric == "euclidean" else np.sqrt(np.maximum(2 - 2 * scores, 0))
    return np.asarray(np.maximum(lengths, 1e-7 * frame.scale))


def _distance_to_nth(frame: Space, sample: np.ndarray, queries: np.ndarray, n: int) -> np.ndarray:
    others, points = (frame.place(side, np.arange(len(side))) for side in (sample, queries))
    squares = np.vecdot(points, points)[:, None] + np.vecdot(others, others) - 2 * points @ others.T
    return np.asarray(np.sqrt(np.maximum(np.partition(squares, n)[:, n], 1e-14)) * frame.scale)


def _strikingly_near(shares: np.ndarray, dimension: np.ndarray) -> np.ndarray:
    """Return a mask of the neighbours that are too near to their row for chance to explain.

    `shares` holds each distance divided by the longest in its list. `dimension` holds the intrinsic
    dimension around each row.
    """
    by_chance = shares.shape[1] * shares ** dimension[:, None]
    striking = by_chance < _BY_CHANCE
    wide = (by_chance < _BY_CHANCE_IF_PERVASIVE) & (shares < _NEAR_IF_PERVASIVE)
    widened = np.interp(striking.any(axis=1).mean(), _PERVASIVE, (0, 1))
    evenly = np.diff(np.floor(np.arange(len(shares) + 1) * widened)) > 0
    return np.where(evenly[:, None], wide, striking & (shares < _NEAR))


def _near_to_kin(
    frame: Space, matrix: Matrix, near: np.ndarray, distances: np.ndarray, kin: np.ndarray
) -> np.ndarray:
    """Return a mask of the neighbours that are about as near to a row's kin as those are to it.

    Overlapping passages form chains. A passage that shares little with a row is no nearer to it
    than chance explains, but shares much with the passage between them.
    """
    found, chained = np.zeros_like(kin), np.flatnonzero(kin.any(axis=1))
    for span in spans(len(chained), _CHAINED * frame.width, 2**22):
        some = chained[span]
        points = frame.place(matrix, near[some, :_CHAINED].ravel()).reshape(len(some), _CHAINED, -1)
        squares = np.vecdot(points, points)
        apart = squares[:, :, None] + squares[:, None] - 2 * points @ points.mT
        bar = (_LINK * distances[some].min(axis=1) / frame.scale) ** 2
        found[some, :_CHAINED] = ((apart < bar[:, None, None]) & kin[some, None, :_CHAINED]).any(
            axis=2
        )
    return found


def _local_dimension(distances: np.ndarray) -> np.ndarray:
    """Estimate the intrinsic dimension around each row, from the distances to its neighbours.

    In m dimensions, j * log(d[j + 1] / d[j]) for the sorted distances d is exponentially
    distributed with a mean of 1 / m. The estimate uses the median, so that the one large jump from
    a family to the other neighbours does not distort it.
    """
    gaps = np.diff(np.log(np.sort(distances, axis=1)), axis=1) * np.arange(1, distances.shape[1])
    return np.asarray(math.log(2) / np.maximum(np.median(gaps, axis=1), 1e-9))


def _siblings(rows: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Return a mask of the neighbours in `near` that are stored beside their row.

    A neighbour counts if its row number and the row's own are in one nearly consecutive run of
    neighbours, as the passages of one document are.
    """
    offsets = np.column_stack([near - rows[:, None], np.zeros_like(rows)])
    order = np.argsort(offsets, axis=1)
    steps = np.diff(np.take_along_axis(offsets, order, 1), axis=1, prepend=0)
    runs = np.empty_like(order)
    np.put_along_axis(runs, order, np.cumsum(steps > _SIBLING_STEP, axis=1), 1)
    return np.asarray(runs[:, :-1] == runs[:, -1:])

"""A row's family: the near copies and siblings that a query new to the collection would lack."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._codec.space import Space, fit_space
from .._core.blocks import take
from .._engines.brute import true_scores
from .._engines.found import NO_ROW
from .copies import Copies
from .truth import GroundTruth, ground_truth

_BEYOND = 40  # neighbours listed past the k-th: more shows larger families, and costs time
# A neighbour is a near copy within this share of the distance to the list's end. Higher also hides
# true neighbours, and so asks for more bytes than are needed.
_NEAR = 0.5
# It must also be so near that, by the density around the row, only this many would be by chance.
_BY_CHANCE = 0.02
# In ordinary collections under a fifth of the rows have such a neighbour at any range. With more,
# the collection is made of families, as overlapping passages are, whose members fade into true
# neighbours. Between these two shares, both limits are widened for more and more of the rows.
_PERVASIVE = 0.2, 0.3
_NEAR_IF_PERVASIVE, _BY_CHANCE_IF_PERVASIVE = 0.88, 3.0
_SIBLING_STEP = 2  # neighbours this close in the rows' order, link by link, are siblings
# A row is crowded if its whole list lies within this share of the distance that takes in
# _WIDER of the collection: its family is then too large to be seen, and hidden.
_CROWDED = 0.2
_WIDER = 1 / 32
_SAMPLE = 256  # rows on which that distance is taken


@dataclass(frozen=True)
class Families:
    rows: np.ndarray
    near: GroundTruth  # of those rows as queries, with only their exact copies hidden
    kin: np.ndarray  # which places of near.rows are family
    crowded: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | np.ndarray) -> Families:
        return Families(self.rows[part], self.near[part], self.kin[part], self.crowded[part])

    @property
    def members(self) -> np.ndarray:
        """For each row: itself, then its family, padded with NO_ROW."""
        others = -np.sort(-np.where(self.kin, self.near.rows, NO_ROW), axis=1)
        return np.column_stack([self.rows, others[:, : self.kin.sum(axis=1).max(initial=0)]])


def find_families(
    space: Space, matrix: np.ndarray, copies: Copies, rows: np.ndarray, k: int
) -> Families:
    near = ground_truth(space, matrix, copies, take(matrix, rows), k, _BEYOND, rows[:, None])
    if near.rows.shape[1] < _BEYOND:  # too few rows to tell near from far
        return Families(rows, near, np.zeros(near.rows.shape, bool), np.zeros(len(rows), bool))
    frame, scores = space, space.keys(near.keys)
    if space.metric == "dot":  # which measures no distance; a rescaled row is a copy too
        frame = fit_space(matrix, rows[:_SAMPLE], "cosine")
        scores = true_scores(frame, matrix, near.queries, near.rows)
    distances = _distances(frame, scores)
    end, dimension = distances.max(axis=1), _local_dimension(distances)
    kin = _near_copies(distances / end[:, None], dimension) | _siblings(rows, near.rows)

    sample = copies.distinct[np.linspace(0, len(copies.distinct) - 1, _SAMPLE).astype(int)]
    wider = _distance_to_nth(frame, take(matrix, sample), near.queries, round(_WIDER * _SAMPLE))
    # In few dimensions a list is short in any case. In a crowd, the density near the row would
    # put far more rows within the wider distance than there are.
    surplus = max(_WIDER * len(copies.distinct) / distances.shape[1], math.e)
    foretold = np.log(wider / end) * np.minimum(dimension, space.width)
    crowded = (end < _CROWDED * wider) & (foretold > 4 * math.log(surplus))
    return Families(rows, near, kin, crowded)


def _distances(frame: Space, scores: np.ndarray) -> np.ndarray:
    lengths = scores if frame.metric == "euclidean" else np.sqrt(np.maximum(2 - 2 * scores, 0))
    return np.asarray(np.maximum(lengths, 1e-7 * frame.scale))


def _distance_to_nth(frame: Space, sample: np.ndarray, queries: np.ndarray, n: int) -> np.ndarray:
    others, points = (frame.place(side, np.arange(len(side))) for side in (sample, queries))
    squares = np.vecdot(points, points)[:, None] + np.vecdot(others, others) - 2 * points @ others.T
    return np.asarray(np.sqrt(np.maximum(np.partition(squares, n)[:, n], 1e-14)) * frame.scale)


def _near_copies(shares: np.ndarray, dimension: np.ndarray) -> np.ndarray:
    """From the distances, as shares of each list's longest."""
    by_chance = shares.shape[1] * shares ** dimension[:, None]
    striking = by_chance < _BY_CHANCE
    wide = (by_chance < _BY_CHANCE_IF_PERVASIVE) & (shares < _NEAR_IF_PERVASIVE)
    widened = np.interp(striking.any(axis=1).mean(), _PERVASIVE, (0, 1))
    evenly = np.diff(np.floor(np.arange(len(shares) + 1) * widened)) > 0
    return np.where(evenly[:, None], wide, striking & (shares < _NEAR))


def _local_dimension(distances: np.ndarray) -> np.ndarray:
    """In m dimensions, j log(distance j + 1 / distance j) is exponential with a mean of 1 / m.
    The median is not moved by the gap behind a family."""
    gaps = np.diff(np.log(np.sort(distances, axis=1)), axis=1) * np.arange(1, distances.shape[1])
    return np.asarray(math.log(2) / np.maximum(np.median(gaps, axis=1), 1e-9))


def _siblings(rows: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Passages of one document, or frames of one film, are stored side by side."""
    offsets = np.column_stack([near - rows[:, None], np.zeros_like(rows)])
    order = np.argsort(offsets, axis=1)
    steps = np.diff(np.take_along_axis(offsets, order, 1), axis=1, prepend=0)
    runs = np.empty_like(order)
    np.put_along_axis(runs, order, np.cumsum(steps > _SIBLING_STEP, axis=1), 1)
    return np.asarray(runs[:, :-1] == runs[:, -1:])

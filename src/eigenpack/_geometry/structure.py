"""What can be said of vectors alone: how many directions they use, their hubs and their twins."""

from __future__ import annotations

from typing import TypedDict

import numpy as np

from .._core.blocks import sample_rows
from .._core.keys import Key
from .neighbours import EVERY_ROW, Neighbours, neighbours
from .pairs import Side, blocks

_TWINS = 0.05  # of the median distance from a row to its k-th neighbour
_EXAMPLES = 10  # hubs, and pairs of twins, that are listed


class Hub(TypedDict):
    key: Key
    count: int  # of the rows whose neighbour it is


class _Hubs(TypedDict):
    hubness: float
    hubs: list[Hub]


class _Duplicates(TypedDict):
    duplicate_share: float
    duplicates: list[list[Key]]


class Figures(_Hubs, _Duplicates):
    effective_rank: float
    anisotropy: float


def figures(near: Neighbours, squares: np.ndarray) -> Figures:
    """From the rows' neighbours and their scatter along each principal direction."""
    return {
        "effective_rank": _effective_rank(squares),
        "anisotropy": _anisotropy(near.side),
        **_hubs(near),
        **_duplicates(near),
    }


def _effective_rank(squares: np.ndarray) -> float:
    """The exponential of the entropy of the variance's shares: k for k equal directions."""
    shares = squares[squares > 0] / (squares.sum() or 1)
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def _anisotropy(side: Side) -> float:
    """The mean cosine over all pairs of different rows."""
    total, squares = np.zeros(side.width), 0.0
    for block in blocks(side, unit=True):
        total += block.sum(axis=0)
        squares += np.vdot(block, block)
    return float((total @ total - squares) / (len(side) * (len(side) - 1)))


def _hubs(near: Neighbours) -> _Hubs:
    """How often each row is among the others' neighbours: within a sample, if there are many."""
    if len(near.asked) < len(near.side):
        some = near.side[sample_rows(len(near.side), EVERY_ROW)]
        near = neighbours(some, near.truth.space.metric, np.arange(len(some)), near.truth.k)
    counts = np.bincount(near.places.ravel(), minlength=len(near.side))
    top = np.argsort(-counts, kind="stable")[:_EXAMPLES]
    keys = near.side[top].keys().tolist()
    return {
        "hubness": float(((counts - counts.mean()) ** 3).mean() / (counts.std() ** 3 or 1)),
        "hubs": [
            {"key": key, "count": int(counts[place])} for key, place in zip(keys, top, strict=True)
        ],
    }


def _duplicates(near: Neighbours) -> _Duplicates:
    """Rows whose nearest is far nearer than neighbours usually are."""
    side, metric = near.side, near.truth.space.metric
    if metric == "dot":  # the largest product is seldom with the nearest row
        near = neighbours(side, "euclidean", near.asked, near.truth.k)
    ours, theirs = (
        side[places].values(metric == "cosine") for places in (near.asked, near.places[:, 0])
    )
    gaps = np.linalg.norm(ours - theirs, axis=1)
    last = side[near.places[:, -1]].values(metric == "cosine")
    twins = np.flatnonzero(gaps <= _TWINS * np.median(np.linalg.norm(ours - last, axis=1)))
    pairs = np.sort(
        np.column_stack([near.asked, near.places[:, 0]])[
            twins[np.argsort(gaps[twins], kind="stable")]
        ],
        axis=1,
    )
    distinct = list(dict.fromkeys(map(tuple, pairs.tolist())))[:_EXAMPLES]
    return {
        "duplicate_share": len(twins) / len(gaps),
        "duplicates": [side[np.array(pair)].keys().tolist() for pair in distinct],
    }

"""Groups of rows that are the same, or nearly."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._codec.space import sampled_space
from .._core.accepted import DeviceLike, KeysLike, VectorsLike
from .._core.blocks import map_blocks
from .._core.errors import InputError, listing, notify
from .._core.keys import Key
from .._core.limits import MAX_INDEX_WIDTH, check_shape
from .._core.matrix import check_values
from .._core.offloading import using
from .._core.results import PrintedTable, Result, Sheet
from .._core.vectors import Vectors
from .._io import as_vectors, load_if_saved
from .._planning.copies import find_copies
from .._search.searchable import metric_for
from .chains import strays, unchained
from .pairs import first_of_component

_SHOWN = 10  # This many of the largest groups are printed. More make the table longer.


@dataclass(frozen=True)
class Duplicates(Result):
    """The groups of duplicate or near-duplicate rows that `duplicates` found.

    Attributes
    ----------
    groups : list of lists of keys
        Each group has two or more keys, in the order of the rows.
    keep : list of keys
        These are the first key of each group, and the key of every row that is in no group.
    count, metric, threshold
        `count` rows were compared by `metric`, and linked at a score of `threshold` or better.
    exact : bool
        This says whether every pair was compared. If not, a few pairs that barely pass may have
        been missed.
    """

    groups: list[list[Key]]
    keep: list[Key]
    count: int
    metric: str
    threshold: float
    exact: bool

    def _parts(self) -> list[str | PrintedTable]:
        largest = sorted(self.groups, key=len, reverse=True)[:_SHOWN]
        parts: list[str | PrintedTable] = [
            f"{len(self.groups):,} group(s) at {self.threshold:g} by {self.metric}. Keeping one of "
            f"each leaves {len(self.keep):,} of {self.count:,} rows."
        ]
        if not self.exact:
            parts.append("Only near rows were compared, so a few pairs may have been missed.")
        rows = [(f"{len(group):,}", listing(group)) for group in largest]
        whole = [{"group": n, "key": key} for n, group in enumerate(self.groups) for key in group]
        return (
            [*parts, PrintedTable(("rows", "keys"), rows, Sheet("duplicates", whole))]
            if rows
            else parts
        )


def duplicates(
    vectors: VectorsLike,
    threshold: float,
    *,
    metric: str | None = None,
    keys: KeysLike | None = None,
    chain: bool = True,
    device: DeviceLike = "cpu",
) -> Duplicates:
    """Find the groups of duplicate and near-duplicate rows.

    Two rows are linked if their score is `threshold` or better. A group holds all the rows that are
    linked to each other, directly or through other rows.

    Every pair is compared if there are at most 10,000 distinct rows, or if the metric is dot.
    Otherwise a row is compared only with those in nearby cells (k-means clusters). Enough cells are
    visited to find nearly every pair that just passes.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, d), a collection, or a path
        These rows are compared with each other.
    threshold : float
        This is the least similarity that links two rows, or for euclidean the greatest distance.
    metric : "cosine", "dot" or "euclidean", optional
        The default is an index's or a collection's own metric, and otherwise cosine.
    keys : n keys, optional
        These replace the keys that `vectors` has.
    chain : bool
        If False, a group holds only rows that are linked to its first. Every row that `keep` leaves
        out is then near one that it keeps. If True, a notice says when that is not so.
    device : str or torch.device
        With "cuda", every pair is compared, on a GPU.

    Raises
    ------
    InputError
        If a value is not finite, or the threshold is not one that the metric can have.
    """
    source = load_if_saved(vectors)
    metric = metric_for(source, metric)
    _check_threshold(threshold, metric)
    rows = as_vectors(source, keys=keys)
    check_shape(len(rows), rows.matrix.shape[1], "The vectors", MAX_INDEX_WIDTH)
    if rows.origin.lossy:
        notify(
            "These rows were decoded from a packed index, so near copies score lower than they "
            "should, and some will be missed. Give the originals."
        )
    with using(device):
        firsts, exact = _firsts(rows, metric, float(threshold))
    if not chain:
        firsts = unchained(rows.matrix, firsts, metric, float(threshold))
    elif far := len(strays(rows.matrix, firsts, metric, float(threshold))):
        notify(
            f"Groups chain: {far:,} row(s) are linked to their group's first row only through "
            "others, and may be unlike it. With chain=False (--no-chain), each is near a kept row."
        )
    grouped = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    grouped = grouped[np.argsort(firsts[grouped], kind="stable")]
    names = rows.keys[grouped].tolist()
    starts = np.flatnonzero(np.diff(firsts[grouped], prepend=-1))
    groups = [names[start:end] for start, end in pairwise([*starts, len(names)])]
    keep = rows.keys[firsts == np.arange(len(rows))].tolist()
    return Duplicates(groups, keep, len(rows), metric, float(threshold), exact)


def _check_threshold(threshold: object, metric: str) -> None:
    value = float(threshold) if isinstance(threshold, numbers.Real) else math.nan
    fits, expected = {
        "cosine": (0 < value <= 1, "a cosine above 0 and at most 1, such as 0.95"),
        "dot": (math.isfinite(value), "a number"),
        "euclidean": (0 <= value < math.inf, "a distance of 0 or more"),
    }[metric]
    if not fits:
        raise InputError(f"threshold is {threshold!r}; expected {expected}.")


def _firsts(rows: Vectors, metric: str, threshold: float) -> tuple[np.ndarray, bool]:
    """Return the first row of each row's group, and whether every pair was compared.

    From each set of equal rows, only one is compared with the others.
    """
    matrix, alone = rows.matrix, np.arange(len(rows))
    if not len(rows):
        return alone, True
    squares = np.concatenate(list(map_blocks(matrix, _squares, "Checking")))
    usable = squares > 0 if metric == "cosine" else np.ones(len(rows), bool)  # Zeros score 0.
    if not usable.any():
        return alone, True
    space = sampled_space(matrix, metric)
    copies, firsts = find_copies(space, matrix, usable), alone.copy()
    firsts[copies.distinct], exact = first_of_component(matrix, copies.distinct, metric, threshold)
    if metric == "dot":  # A short row's dot product with its copy may be under the threshold.
        usable = (squares >= threshold) | (np.bincount(firsts)[firsts] > 1)[copies.first_of]
    return np.where(usable, firsts[copies.first_of], alone), exact


def _squares(block: np.ndarray, first_row: int) -> np.ndarray:
    check_values(block, "The vectors", first_row)
    return np.asarray(np.einsum("ij,ij->i", block, block, dtype=np.float64))

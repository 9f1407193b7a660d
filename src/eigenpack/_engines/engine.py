"""The interface between an index and an engine, which stores rows and searches them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .._codec.space import Space
from .._core.accepted import Json
from .._core.blocks import Matrix
from .._core.container import Arrays
from .._core.errors import notify
from .exclusions import Exclusions
from .found import Found

NOT_FINITE = "The index holds values that are not finite. Pack it again."


class Rows(Protocol):
    """The vectors of one segment, in the form that an engine stores. They never change."""

    def __len__(self) -> int: ...
    @property
    def arrays(self) -> Arrays: ...
    @property
    def row_bytes(self) -> int: ...
    def decode(self, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class PickedRows:
    """The stored rows of one segment, with a mask of those that a search may return."""

    rows: Rows
    mask: np.ndarray | None = None  # None for all of them
    first: int = 0  # the number that the segment's first row has in a search's results

    @cached_property
    def count(self) -> int:
        return len(self.rows) if self.mask is None else int(np.count_nonzero(self.mask))


class HiddenRows(NamedTuple):
    """The groups of rows that each query must not find, as if they had never been stored.

    When a stored row serves as a query to measure recall, this hides its copies and its family.
    """

    groups: np.ndarray  # int32: each row's group, indexed by the row numbers that a search returns
    lists: np.ndarray  # int64: for each query, the groups that it may not find


Hidden = HiddenRows | Exclusions | None


def hidden_or_none(groups: np.ndarray, lists: np.ndarray | None) -> HiddenRows | None:
    return None if lists is None else HiddenRows(groups, lists)


class Search(Protocol):
    """A function that returns the row numbers and scores of each query's k nearest rows.

    It searches the rows that were given to `Engine.searcher`, and can be called many times. k is at
    least 1, and at most the number of those rows. `effort` (like nprobe or ef) multiplies the
    default work. A query of shape (width,) gets lists of shape (k,). If exclusions leave a query
    fewer than k rows, its list ends in scores of NaN.
    """

    def __call__(
        self, queries: np.ndarray, k: int, effort: float, hidden: Hidden = None, /
    ) -> Found: ...


class Misfit(NamedTuple):
    """The excess squared error of added rows over the rows that the codec was fitted to."""

    excess: float = 0.0  # the sum of (squared error - usual mean) / usual mean over the rows
    bad: bool = False  # whether that is more than chance explains


def misfit_of(error: float, count: int, usual: float, worst: float) -> Misfit:
    """Return the excess error of `count` added rows, whose mean squared error is `error`.

    `usual` and `worst` are the mean and the largest squared error of the rows first packed.
    """
    # With long codes, one row's error can be hundreds of times the mean. So few rows get leeway.
    floor = max(usual, 1e-6)
    bad = error > 2 * floor + max(8 * floor, 2 * worst) / math.sqrt(count)
    return Misfit((error - usual) / floor * count, bad)


def notify_of_misfit(misfit: Misfit, error: float, usual: float) -> None:
    if misfit.bad:
        notify(
            f"The added vectors fit this index badly: their squared error is {error:.2g} of the "
            f"collection's variance, against {usual:.2g} for rows like those first packed. "
            "Pack the whole collection again to fit them."
        )


class Engine(Protocol):
    """An engine stores rows in one form and searches them.

    Its methods accept only `Rows` that the same engine has stored, merged or opened.
    """

    @property
    def space(self) -> Space: ...
    @property
    def exact(self) -> bool: ...
    @property
    def arrays(self) -> Arrays: ...
    @property
    def info(self) -> dict[str, Json]: ...
    def store(self, matrix: Matrix) -> Rows: ...
    def misfit(self, stored: Rows) -> Misfit:
        """Return the excess squared error of the rows that `store` has just returned."""

    def at_effort(self, effort: float) -> Engine:
        """Return a copy whose default effort is that multiple of the one that was first tuned."""

    def open(self, arrays: Arrays) -> Rows: ...
    def merge(self, picks: Sequence[PickedRows]) -> Rows: ...
    def searcher(self, picks: Sequence[PickedRows]) -> Search: ...

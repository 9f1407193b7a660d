"""What an index asks of the way its rows are stored, packed or exact."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from .._codec.space import Space
from .._core.container import Arrays

Found = tuple[np.ndarray, np.ndarray]  # rows and scores, each (queries, k), best first


class Rows(Protocol):
    """An immutable run of stored rows."""

    def __len__(self) -> int: ...
    @property
    def arrays(self) -> Arrays: ...


class Engine(Protocol):
    """Rows are numbered through the given parts in turn. A mask of None keeps a whole part."""

    @property
    def space(self) -> Space: ...
    @property
    def arrays(self) -> Arrays: ...
    @property
    def info(self) -> dict[str, Any]: ...
    def row_bytes(self, part: Any) -> int: ...
    def store(self, matrix: np.ndarray) -> Rows: ...
    def open(self, arrays: Arrays) -> Rows: ...
    def merge(self, parts: Sequence[Any], masks: Sequence[np.ndarray | None]) -> Rows: ...
    def decode(self, part: Any, rows: np.ndarray) -> np.ndarray: ...
    def select(self, parts: Sequence[Any], masks: Sequence[np.ndarray | None]) -> Any:
        """Prepare what `search` takes; it serves any number of searches."""

    def search(self, selected: Any, queries: np.ndarray, k: int, effort: float) -> Found: ...


def empty_found(queries: int, k: int) -> Found:
    return np.empty((queries, k), np.int64), np.empty((queries, k))


def best_of(space: Space, founds: Sequence[Found], k: int) -> Found:
    """The best k of several results. Ties go to the one that is listed first."""
    rows, scores = (np.concatenate(parts, axis=1) for parts in zip(*founds, strict=True))
    order = np.argsort(space.keys(scores), axis=1, kind="stable")[:, :k]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)

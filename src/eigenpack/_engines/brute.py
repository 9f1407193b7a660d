"""Exact nearest-neighbour search in float64. 8-bit sketches rule out most rows unscored."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._codec.space import Space, WithHandle, locating
from .._core.blocks import Matrix, reduce_blocks, spans, take
from .._core.container import Arrays
from .._core.offloading import offloadable
from .._core.threads import thread_count
from .._kernels import PANEL, TERMS, native, padded
from .exclusions import Exclusions
from .found import Found, best_of, empty_found

NO_BASIS = np.empty((0, 0), np.float32)
_NO_VALUES, _NO_TERMS, _ALL = np.empty(0, np.uint8), np.empty(0, np.float32), np.empty(0, bool)
_NO_EXCLUSIONS = np.empty(0, np.int64), np.empty(0, np.int64)
_FEW_QUERIES = 6  # Fewer queries cost less to score against every row than a sketch does to make.
_BLOCK_VALUES = 2**26  # This many values are searched at once. More save calls, and cost memory.


class RowFlags(Protocol):
    """A Boolean mask over a matrix's rows, which need only support slicing."""

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Sketcher(WithHandle):
    """A sketcher rounds rows to bytes that bound their scores, and searches with those bounds."""

    space: Space
    basis: np.ndarray  # orthonormal rows; empty to keep the coordinates as they are

    @cached_property
    def handle(self) -> native.Sketcher:
        return native.Sketcher(self.space.handle, self.basis)

    @property
    def width(self) -> int:
        return len(self.basis) or padded(self.space.width)

    def sketch(self, block: np.ndarray, first_row: int = 0) -> dict[str, np.ndarray]:
        """Return the 8-bit sketch of a block of rows, and the terms that bound their scores.

        `first_row` is unused, and lets this be passed to `map_blocks`.
        """
        panels = padded(len(block), PANEL) // PANEL
        values = np.empty((panels, self.width // 4, PANEL, 4), np.uint8)
        terms = np.empty((panels, TERMS, PANEL), np.float32)
        self.handle.sketch(block, values, terms, thread_count())
        return {"sketch": values, "terms": terms}

    def search(
        self,
        arrays: Arrays,
        allowed: np.ndarray | None,
        queries: np.ndarray,
        k: int,
        excluded: Exclusions | None = None,
    ) -> Found:
        """Find each query's true k nearest rows in `arrays["raw"]`.

        The sketch is used if `arrays` holds one. `allowed` is a mask of the rows that may be
        returned, or None for all of them.
        """
        found = empty_found(len(queries), k)
        self.handle.search(
            arrays["raw"],
            arrays.get("sketch", _NO_VALUES),
            arrays.get("terms", _NO_TERMS),
            _ALL if allowed is None else allowed,
            queries,
            (excluded.starts, excluded.rows) if excluded else _NO_EXCLUSIONS,
            *found,
            thread_count(),
        )
        return found


def true_neighbours(
    space: Space,
    matrix: Matrix,
    queries: np.ndarray,
    k: int,
    allowed: RowFlags | None = None,
    label: str | None = None,
) -> Found:
    """Find each query's true k nearest rows, in one pass over the matrix.

    Only rows that are true in `allowed` are returned, so a list may be shorter than k. `label` is
    the caption of the progress display.
    """
    work = functools.partial(search_block.bound(), space, queries, k, allowed)
    join = functools.partial(_better, space, k)
    return reduce_blocks(matrix, work, join, empty_found(len(queries), 0), label, _BLOCK_VALUES)


def _better(space: Space, k: int, *founds: Found) -> Found:
    return best_of(space, founds, k)


@offloadable
def search_block(
    space: Space,
    queries: np.ndarray,
    k: int,
    allowed: RowFlags | None,
    block: np.ndarray,
    first_row: int,
) -> Found:
    sketcher, numbers = Sketcher(space, NO_BASIS), np.arange(len(block))
    if allowed is not None:
        numbers = np.flatnonzero(allowed[first_row : first_row + len(block)])
        block = block[numbers]
    if not len(block):
        return empty_found(len(queries), 0)
    sketch = sketcher.sketch(block, first_row) if len(queries) >= _FEW_QUERIES else {}
    rows, scores = sketcher.search({"raw": block, **sketch}, None, queries, min(k, len(block)))
    return numbers[rows] + first_row, scores


def true_scores(space: Space, matrix: Matrix, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the exact score of each query against each row in its line of `rows`.

    `rows` has the shape (queries, n), as does the result. No other rows of `matrix` are read.
    """
    scores = np.empty(rows.shape)
    for span in spans(len(rows), max(1, rows.shape[1]) * space.width):
        distinct, local = np.unique(rows[span], return_inverse=True)
        block = take(matrix, distinct)
        with locating(block, "The original vectors", distinct):
            native.score_rows(
                space.handle, block, queries[span], local, scores[span], thread_count()
            )
    return scores

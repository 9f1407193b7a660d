"""The exact engine, which stores the originals, and a sketch that lets a search skip most rows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._codec.space import Space
from .._core.accepted import Json
from .._core.blocks import Matrix, map_blocks, spans
from .._core.container import Arrays
from .._core.matrix import is_dask, native_rows
from .._io.source import RowSink
from .._kernels import TERMS
from .brute import Sketcher, true_neighbours
from .engine import Hidden, HiddenRows, Misfit, PickedRows, Rows, Search
from .found import Found, among, best_of, first_of, visible_hits

# If a filter passes less than this share of the rows, they are copied out and searched alone.
_SPARSE = 0.03


@dataclass(frozen=True)
class ExactRows:
    arrays: Arrays
    row_bytes: int

    def __len__(self) -> int:
        return len(self.arrays["raw"])

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.arrays["raw"][rows])


@dataclass(frozen=True)
class ExactEngine:
    sketcher: Sketcher
    sketched: bool
    exact = True

    @property
    def space(self) -> Space:
        return self.sketcher.space

    @property
    def arrays(self) -> Arrays:
        return {"basis": self.sketcher.basis}

    @property
    def info(self) -> dict[str, Json]:
        return {"storage": "exact", "sketched": self.sketched}

    def _rows(self, arrays: Arrays) -> ExactRows:
        sketch = self.sketcher.width + 4 * TERMS if self.sketched else 0
        return ExactRows(arrays, self.space.width * arrays["raw"].itemsize + sketch)

    def misfit(self, stored: Rows) -> Misfit:
        return Misfit()

    def at_effort(self, effort: float) -> ExactEngine:
        return self

    def open(self, arrays: Arrays) -> ExactRows:
        raw = arrays["raw"]
        if raw.ndim != 2 or raw.shape[1] != self.space.width or raw.dtype.kind not in "iuf":
            raise ValueError(f"rows of shape {raw.shape} and type {raw.dtype}")
        if len(raw):  # A search with no queries raises if the arrays' sizes disagree.
            self.sketcher.search(arrays, None, raw[:0], 1)
        return self._rows(arrays)

    def store(self, matrix: Matrix) -> ExactRows:
        """Store a copy of the rows, since the caller may change the array or rewrite the file.

        A large mapped file is copied to a temporary file.
        """
        if isinstance(matrix, np.memmap) and len(matrix):
            sink = RowSink("The vectors")
            for span in spans(*matrix.shape):
                sink.append(np.array(matrix[span]))
            return self._with_sketch(sink.matrix())
        raw = native_rows(np.asarray(matrix))
        shared = not is_dask(matrix) and np.may_share_memory(raw, matrix)
        return self._with_sketch(raw.copy() if shared else raw)

    def _with_sketch(self, raw: np.ndarray) -> ExactRows:
        if not self.sketched or not len(raw):
            return self._rows({"raw": raw})
        blocks = list(map_blocks(raw, self.sketcher.sketch, "Sketching"))
        sketch = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return self._rows({"raw": raw, **sketch})

    def merge(self, picks: Sequence[PickedRows]) -> ExactRows:
        """Concatenate the selected rows of several segments, and sketch them again.

        The result has the first segment's dtype, or a wider one if a cast would change a value.
        """
        parts = [
            pick.rows.arrays["raw"][slice(None) if pick.mask is None else pick.mask]
            for pick in picks
        ]
        narrow = parts[0].dtype
        with np.errstate(all="ignore"):
            fits = all(np.array_equal(rows.astype(narrow), rows) for rows in parts[1:])
        raw = np.concatenate(parts, dtype=narrow if fits else None, casting="unsafe")
        return self._with_sketch(raw)

    def searcher(self, picks: Sequence[PickedRows]) -> Search:
        return functools.partial(self._search, [pick for pick in picks if pick.count])

    def _search(
        self,
        picks: list[PickedRows],
        queries: np.ndarray,
        k: int,
        effort: float,
        hidden: Hidden = None,
    ) -> Found:
        if queries.ndim == 1:
            return first_of(self._search(picks, queries[None], k, effort, hidden))
        if isinstance(hidden, HiddenRows):
            return visible_hits(
                lambda some, depth: self._search(picks, some, depth, effort),
                lambda rows, numbers: ~among(hidden.groups[rows], hidden.lists[numbers]),
                queries,
                k,
                (k + hidden.lists.shape[1], sum(pick.count for pick in picks)),
            )
        founds = []
        for pick in picks:
            arrays, depth = pick.rows.arrays, min(k, pick.count)
            excluded = hidden and hidden.between(pick.first, pick.first + len(pick.rows))
            if excluded or (self.sketched and pick.count > _SPARSE * len(pick.rows)):
                rows, scores = self.sketcher.search(arrays, pick.mask, queries, depth, excluded)
            else:
                rows, scores = true_neighbours(self.space, arrays["raw"], queries, depth, pick.mask)
            founds.append((rows + pick.first, scores))
        return founds[0] if len(founds) == 1 else best_of(self.space, founds, k)

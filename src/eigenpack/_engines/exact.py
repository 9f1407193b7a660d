"""Rows stored whole, beside a sketch that rules most of them out of a search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._codec.space import Space
from .._core.blocks import map_blocks
from .._core.container import Arrays
from .._core.matrix import is_dask, native_rows
from .._kernels import TERMS
from .brute import Sketcher, true_neighbours
from .engine import Found, best_of

# A filter that passes less than this share is served by gathering the rows that pass.
_SPARSE = 0.03


@dataclass(frozen=True)
class ExactRows:
    arrays: Arrays

    def __len__(self) -> int:
        return len(self.arrays["raw"])


@dataclass(frozen=True)
class Chosen:
    part: ExactRows
    first_row: int
    mask: np.ndarray | None
    count: int


@dataclass(frozen=True)
class ExactEngine:
    sketcher: Sketcher
    sketched: bool

    @property
    def space(self) -> Space:
        return self.sketcher.space

    @property
    def arrays(self) -> Arrays:
        return {"basis": self.sketcher.basis}

    @property
    def info(self) -> dict[str, Any]:
        return {"storage": "exact", "sketched": self.sketched}

    def row_bytes(self, part: ExactRows) -> int:
        sketch = self.sketcher.width + 4 * TERMS if self.sketched else 0
        return self.space.width * part.arrays["raw"].itemsize + sketch

    def open(self, arrays: Arrays) -> ExactRows:
        raw = arrays["raw"]
        if raw.ndim != 2 or raw.shape[1] != self.space.width or raw.dtype.kind not in "iuf":
            raise ValueError(f"rows of shape {raw.shape} and type {raw.dtype}")
        if len(raw):  # so that sizes which disagree are found now
            self.sketcher.search(arrays, None, raw[:0], 1)
        return ExactRows(arrays)

    def store(self, matrix: np.ndarray) -> ExactRows:
        """Rows that the caller could change are copied; a read-only mapped file stays on disk."""
        raw = native_rows(np.asarray(matrix))
        on_disk = isinstance(matrix, np.memmap) and not matrix.flags.writeable
        if not on_disk and not is_dask(matrix) and np.may_share_memory(raw, matrix):
            raw = raw.copy()
        return self._with_sketch(raw)

    def _with_sketch(self, raw: np.ndarray) -> ExactRows:
        if not self.sketched or not len(raw):
            return ExactRows({"raw": raw})
        blocks = list(map_blocks(raw, self.sketcher.sketch, "Sketching"))
        sketch = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return ExactRows({"raw": raw, **sketch})

    def merge(self, parts: Sequence[ExactRows], masks: Sequence[np.ndarray | None]) -> ExactRows:
        """Rows of different types are all widened to one that holds each."""
        kept = [
            part.arrays["raw"][slice(None) if mask is None else mask]
            for part, mask in zip(parts, masks, strict=True)
        ]
        narrow = kept[0].dtype
        with np.errstate(all="ignore"):
            fits = all(np.array_equal(rows.astype(narrow), rows) for rows in kept[1:])
        return self._with_sketch(
            np.concatenate(kept, dtype=narrow if fits else None, casting="unsafe")
        )

    def decode(self, part: ExactRows, rows: np.ndarray) -> np.ndarray:
        return np.asarray(part.arrays["raw"][rows])

    def select(
        self, parts: Sequence[ExactRows], masks: Sequence[np.ndarray | None]
    ) -> list[Chosen]:
        firsts = np.cumsum([0, *map(len, parts)]).tolist()
        chosen = [
            Chosen(part, first, mask, len(part) if mask is None else int(np.count_nonzero(mask)))
            for part, first, mask in zip(parts, firsts, masks, strict=False)
        ]
        return [each for each in chosen if each.count]

    def search(self, selected: list[Chosen], queries: np.ndarray, k: int, effort: float) -> Found:
        founds = []
        for each in selected:
            arrays, depth = each.part.arrays, min(k, each.count)
            if self.sketched and each.count > _SPARSE * len(each.part):
                rows, scores = self.sketcher.search(arrays, each.mask, queries, depth)
            else:
                rows, scores = true_neighbours(self.space, arrays["raw"], queries, depth, each.mask)
            founds.append((rows + each.first_row, scores))
        return founds[0] if len(founds) == 1 else best_of(self.space, founds, k)

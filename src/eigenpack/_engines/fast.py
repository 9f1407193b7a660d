"""Rows stored for speed: larger than packed ones, and read with no decoding."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import cast

import numpy as np

from .._codec.fast import Bodies, FastCodec, row_bytes
from .._codec.space import Space
from .._core.accepted import Json
from .._core.blocks import map_blocks, spans
from .._core.container import Arrays
from .._io.source import RowSink
from .._kernels import native
from .engine import Misfit, Pick, Rows, Search, judged, notify_of_misfit
from .reach import Reach, through_cells

_ALL = np.empty(0, bool)
# The short list grows by this power of the effort. Higher spends more on the heads' mistakes, and
# less on those of the cells.
_LIST_EXPONENT = 0.35


class FastRows:
    """Cells and bodies in row order; heads in cell order."""

    def __init__(self, codec: FastCodec, arrays: Arrays, error: float = 0.0) -> None:
        self.codec, self.arrays = codec, arrays
        self.error = error  # the mean squared error, where the rows were just encoded
        self.row_bytes = row_bytes(codec.space.width, codec.head_width)
        if arrays["cells"].ndim != 1 or arrays["bodies"].shape[:-1] != arrays["cells"].shape:
            raise ValueError(f"bodies of shape {arrays['bodies'].shape}")
        self.handle = native.FastRows(
            codec.handle, arrays["cells"], arrays["bodies"], arrays["heads"]
        )

    def __len__(self) -> int:
        return len(self.arrays["cells"])

    def decode(self, rows: np.ndarray) -> np.ndarray:
        space = self.codec.space
        out = np.empty((len(rows), space.width), space.decoded_type)
        for span in spans(len(out), space.width, 2**20):
            out[span] = self.codec.restore(
                self.arrays["cells"][rows[span]], self.arrays["bodies"][rows[span]]
            )
        return out


@dataclass(frozen=True)
class FastEngine:
    codec: FastCodec
    error: float  # the mean squared error of the rows first packed, over their variance
    worst: float  # the largest among them
    reach: Reach
    listed: float  # rows that are scored in full, for each hit
    exact = False

    @property
    def space(self) -> Space:
        return self.codec.space

    @property
    def arrays(self) -> Arrays:
        return self.codec.arrays

    @property
    def info(self) -> dict[str, Json]:
        errors = {"error": self.error, "worst": self.worst}
        return {"storage": "fast", **errors, "reach": asdict(self.reach), "listed": self.listed}

    def open(self, arrays: Arrays) -> FastRows:
        return FastRows(self.codec, arrays)

    def store(self, matrix: np.ndarray) -> FastRows:
        stored = with_heads(self.codec, encode_bodies(self.codec, matrix))
        notify_of_misfit(self.misfit(stored), stored.error, self.error)
        return stored

    def misfit(self, stored: Rows) -> Misfit:
        return judged(cast(FastRows, stored).error, len(stored), self.error, self.worst)

    def merge(self, picks: Sequence[Pick]) -> FastRows:
        def blocks() -> Iterable[Bodies]:
            for pick in picks:
                cells, bodies = pick.rows.arrays["cells"], pick.rows.arrays["bodies"]
                for span in spans(*bodies.shape) or [slice(0)]:
                    kept = slice(None) if pick.mask is None else pick.mask[span]
                    yield Bodies(cells[span][kept], bodies[span][kept], np.zeros(1))

        return with_heads(self.codec, _joined(blocks()))

    def searcher(self, picks: Sequence[Pick]) -> Search:
        handles = [
            native.FastPick(
                cast(FastRows, pick.rows).handle,
                _ALL if pick.mask is None else pick.mask,
                pick.first,
            )
            for pick in picks
        ]
        handle = native.FastSearch(self.codec.handle, handles)
        return through_cells(handle, picks, self.reach, self._list_length)

    def _list_length(self, k: int, effort: float) -> float:
        """The rows listed beyond the hits do not fall with k: a head errs as much for one hit."""
        return k + (self.listed - 1) * max(k, self.reach.k) * math.pow(effort, _LIST_EXPONENT) + 0.5


def encode_bodies(codec: FastCodec, matrix: np.ndarray) -> Bodies:
    return _joined(map_blocks(matrix, codec.encode, "Encoding"))


def with_heads(codec: FastCodec, bodies: Bodies) -> FastRows:
    heads = codec.heads(bodies.cells, bodies.values)
    arrays = {"cells": bodies.cells, "bodies": bodies.values, "heads": heads}
    return FastRows(codec, arrays, float(bodies.errors.mean(dtype=np.float64)))


def _joined(blocks: Iterable[Bodies]) -> Bodies:
    """Many bodies go to a temporary file, which is then mapped."""
    sink, cells, errors = RowSink("The index"), [], []
    for block in blocks:
        sink.append(block.values)
        cells.append(block.cells)
        errors.append(block.errors)
    values = sink.matrix() if sink.count else np.array(block.values)
    return Bodies(np.concatenate(cells), values, np.concatenate(errors))

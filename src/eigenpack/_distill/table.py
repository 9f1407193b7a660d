"""A static encoder's table as it is stored, at about 4 bits a value, and the sum of its rows."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._codec.cells import fit_cells
from .._codec.codec import Codec
from .._codec.space import Space, fit_space
from .._codec.training import fit_family
from .._core.container import Arrays, prefixed, section
from .._engines.packed import PackedRows, pack_rows
from .vocabulary import Vocabulary

_BITS = 4  # Each value gets about this many bits. Fewer make it smaller and rougher.
_CELLS = 64  # The codec has this many cells. Each adds a centre to the file.


@dataclass(frozen=True)
class Table:
    """The arrays of a static encoder. docs/format.md lists them."""

    arrays: Arrays

    @classmethod
    def of(cls, tokens: list[str], rows: np.ndarray, centre: np.ndarray, radius: float) -> Table:
        """Pack `rows`, of which each token has one. Their lengths are kept apart from the codes."""
        lengths, every = np.linalg.norm(rows, axis=1), np.arange(len(rows))
        units = rows / np.maximum(lengths, 1e-30)[:, None]
        space = fit_space(units, every, "cosine")
        points = space.place(units, every)
        cells = fit_cells(points, min(_CELLS, 1 + len(rows) // 256), np.random.default_rng(0))
        budget = math.ceil(rows.shape[1] * _BITS / 8) + 2
        engine, stored = pack_rows(fit_family(space, points, cells).codec(budget), units)
        arrays = {
            "tokens": np.frombuffer(zlib.compress("\n".join(tokens).encode(), 9), np.uint8),
            "lengths": (lengths / max(lengths.max(), 1e-30)).astype(np.float16),
            "centre": centre.astype(np.float32),
            "radius": np.array([radius], np.float32),
            "mean": space.mean,
            "scale": np.array([space.scale]),
        }
        return cls(arrays | prefixed("model", engine.arrays) | prefixed("rows", stored.arrays))

    def __reduce__(self) -> tuple[type[Table], tuple[Arrays]]:
        return Table, ({name: np.asarray(array) for name, array in self.arrays.items()},)

    @cached_property
    def _opened(self) -> tuple[Vocabulary, np.ndarray, np.ndarray, float]:
        arrays = self.arrays
        space = Space("cosine", arrays["mean"], float(arrays["scale"][0]))
        stored = PackedRows(Codec(space, section("model", arrays)), section("rows", arrays))
        rows = stored.decode(np.arange(len(stored))).astype(np.float32, copy=False)
        rows *= arrays["lengths"][:, None]
        tokens = zlib.decompress(arrays["tokens"].tobytes()).decode().split("\n")
        return Vocabulary(tokens), rows, np.array(arrays["centre"]), float(arrays["radius"][0])

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Return, for each text, the centre plus the sum of its rows scaled to the radius."""
        vocabulary, rows, centre, radius = self._opened
        out = np.empty((len(texts), len(centre)), np.float32)
        for place, text in enumerate(texts):
            total = np.add.reduce(rows.take(vocabulary.rows_of(text), 0))
            total *= radius / (math.sqrt(total.dot(total)) or 1)
            np.add(total, centre, out[place])
        return out

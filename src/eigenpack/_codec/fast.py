"""The fast index's codec: an 8-bit body for scoring each row, and a 4-bit head for scanning."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.blocks import spans
from .._core.offloading import offloadable
from .._core.threads import thread_count
from .._kernels import TILE, aligned, native, padded
from .._linear.moments import second_moment_axes
from .cells import Cells
from .clumps import Hubs
from .space import Space, WithHandle, unit_rows

_AXES_ROWS = 20_000  # This many rows give the directions. More are surer, and build slower.
_AXES_ROWS_A_COLUMN = 8  # Wide rows use this many for each column, if that is more.
_HEAVIEST_MEAN = 30  # Under dot, PCA caps the mean at this times the scale, or it would dominate.
_STEP_BYTES, _CELL_BYTES, _HEAD_TERM_BYTES = 4, 2, 8  # as docs/format.md lays a row out


@dataclass(frozen=True)
class Bodies:
    """A block of rows encoded as a cell and an 8-bit residual each, before their heads are made."""

    cells: np.ndarray
    values: np.ndarray
    errors: np.ndarray  # each row's squared error

    def __len__(self) -> int:
        return len(self.cells)

    def cells_at(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.cells[rows])

    def cell_sizes(self) -> np.ndarray:
        return np.bincount(self.cells)


def row_bytes(columns: int, head_width: int) -> int:
    """Return the bytes that a fast index stores for one row, not counting links."""
    return padded(columns) + _STEP_BYTES + _CELL_BYTES + head_width // 2 + _HEAD_TERM_BYTES


@dataclass(frozen=True)
class FastCodec(WithHandle):
    """A codec that stores each residual twice: as an 8-bit body, and as a shorter 4-bit head."""

    space: Space
    arrays: dict[str, np.ndarray]  # docs/format.md lists them

    @cached_property
    def handle(self) -> native.FastCodec:
        return native.FastCodec(self.space.handle, self.arrays)

    @property
    def head_width(self) -> int:
        return len(self.arrays["basis"])

    @property
    def cell_count(self) -> int:
        return len(self.arrays["leans"])

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the arrays that rank cells: the head's basis, the centres, and their offsets.

        A cell's offset is its bias plus, except under dot, half its centre's squared length.
        """
        arrays = self.arrays
        basis = arrays["basis"] * arrays["basis_scales"][:, None] / arrays["spread"]
        centres = arrays["centres"] * arrays["centre_scales"][:, None]
        squares = 0 if self.space.metric == "dot" else np.vecdot(centres, centres)
        return basis, centres, arrays["leans"] + squares / 2

    def best_cells(self, queries: np.ndarray) -> np.ndarray:
        """Return the cell that a search would rank first for each query, ignoring rounding errors.

        A search ranks cells using only the head's directions, and adds their biases. So the first
        cell need not be the nearest.
        """
        space, (basis, centres, biases) = self.space, self._ranking
        cells = np.empty(len(queries), np.uint16)
        for span in spans(len(queries), max(space.width, self.cell_count), 2**20):
            if space.metric == "dot":
                heads = unit_rows(queries[span]) @ basis[:, : space.width].T
            else:
                heads = space.place(queries, np.arange(span.start, span.stop)) @ basis.T
            cells[span] = (biases - heads @ centres.T).argmin(axis=1)
        return cells

    def encode(self, block: np.ndarray, first_row: int = 0) -> Bodies:
        """Assign each row to its nearest cell, and encode its residual as a body."""
        return encode_block_as_bodies(self, block)

    def encode_added(self, block: np.ndarray, first_row: int = 0) -> Bodies:
        """Encode rows added after fitting, each in the cell that a search for it would rank first.

        If a row is far from every centre, a search for it may never scan its nearest cell. Under
        dot the nearest cell is still used, because the first-ranked one may be very far from the
        row.
        """
        if self.space.metric == "dot":
            return self.encode(block)
        return _encoded(self, block, self.best_cells(block), assigned=True)

    def heads(self, cells: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """Compute the rows' heads from their bodies, and return them in tiles, grouped by cell."""
        tiles = int((-(-np.bincount(cells) // TILE)).sum())
        heads = aligned((tiles, (self.head_width // 2 + _HEAD_TERM_BYTES) // 4, TILE, 4), np.uint8)
        self.handle.write_heads(cells, bodies, heads, thread_count())
        return heads

    def restore(
        self, cells: np.ndarray, bodies: np.ndarray, roundings: np.ndarray | int = 0
    ) -> np.ndarray:
        """Decode bodies into rows, after adding any `roundings` to their bytes.

        Under cosine the rows have unit length.
        """
        space, arrays = self.space, self.arrays
        steps = np.ascontiguousarray(bodies[:, -_STEP_BYTES:]).view("<f4")
        points = arrays["anchors"][cells] * arrays["anchor_scales"][cells, None]
        points = (points + (bodies[:, :-_STEP_BYTES] + roundings) * steps) * arrays["spread"]
        rows = points[:, : space.width] * np.float64(space.scale) + space.mean
        return unit_rows(rows * (steps >= 0)) if space.metric == "cosine" else rows


@offloadable
def encode_block_as_bodies(codec: FastCodec, block: np.ndarray) -> Bodies:
    return _encoded(codec, block, np.empty(len(block), np.uint16), assigned=False)


def _encoded(codec: FastCodec, block: np.ndarray, cells: np.ndarray, assigned: bool) -> Bodies:
    errors = np.empty(len(block), np.float32)
    values = np.empty((len(block), padded(codec.space.width) + _STEP_BYTES), np.int8)
    codec.handle.encode(block, cells, values, errors, thread_count(), assigned)
    return Bodies(cells, values, errors)


@dataclass(frozen=True)
class Axes:
    """The principal directions of a sample, their variances, and a scale factor for each column."""

    directions: np.ndarray
    variances: np.ndarray
    spread: np.ndarray


def fit_axes(space: Space, points: np.ndarray, hubs: Hubs | None = None) -> Axes:
    """Compute the principal directions of the points, and a scale factor for each column.

    Any `hubs` also count, by their share of the hits. Heads that leave out the direction of a clump
    of hubs would misjudge it for every query, however few its rows are.
    """
    sample = points[:: max(1, len(points) // max(_AXES_ROWS, _AXES_ROWS_A_COLUMN * space.width))]
    # Wide-ranging columns are scaled down, but none is scaled up. A mostly constant column has rare
    # large values, which scaling up would make the largest of their row, coarsening its rounding.
    squares = np.einsum("ij,ij->j", sample, sample) / len(sample)
    spread = np.sqrt(np.maximum(squares / max(float(squares.mean()), 1e-30), 1))
    if hubs is not None:
        weights = np.sqrt(hubs.shares * len(sample))[:, None]
        sample = np.concatenate([sample, hubs.points * weights], dtype=np.float32)
    sample = sample[:, : space.width]
    if space.metric == "dot":  # Queries also point along the mean.
        mean = space.mean / max(space.scale, float(np.linalg.norm(space.mean)) / _HEAVIEST_MEAN)
        sample = np.concatenate([sample, mean[None] * len(sample) ** 0.5], dtype=np.float32)
    variances, directions = second_moment_axes(sample)
    return Axes(directions, variances, spread.astype(np.float32))


def fast_codec(
    space: Space, axes: Axes, cells: Cells, head_width: int, cell_biases: np.ndarray | None = None
) -> FastCodec:
    """Build a fast codec whose heads use the first `head_width` principal directions.

    The bodies do not depend on `head_width` or `cell_biases`, so they can be reused when those
    change.
    """
    anchors, anchor_scales = _rounded(cells.centres / axes.spread)
    # A random rotation evens out the coordinates' variances, so that one step size suits them all.
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((head_width, head_width)))[0]
    leading = np.pad(axes.directions[:head_width], ((0, 0), (0, len(axes.spread) - space.width)))
    basis, basis_scales = _rounded(turn[:, : len(leading)] @ leading * axes.spread)
    projected = (anchors * anchor_scales[:, None]) @ (basis * basis_scales[:, None]).T
    centres, centre_scales = _rounded(projected)
    arrays = {
        "spread": axes.spread,
        "anchors": anchors,
        "anchor_scales": anchor_scales,
        "basis": basis,
        "basis_scales": basis_scales,
        "centres": centres,
        "centre_scales": centre_scales,
        "leans": np.zeros(len(anchors), np.float32) if cell_biases is None else cell_biases,
    }
    return FastCodec(space, arrays | cells.arrays)


def _rounded(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantise each row to int8, and return the integers and each row's scale factor."""
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, 1e-15).astype(np.float32)
    return np.rint(rows / scales[:, None]).astype(np.int8, order="C"), scales

"""The packed engine, which stores rows as short codes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import cast

import numpy as np

from .._codec.codec import Codec, Encoded
from .._codec.space import Space
from .._core.accepted import Json
from .._core.blocks import Matrix, map_blocks, spans
from .._core.container import Arrays
from .._core.threads import thread_count
from .._io.source import IN_MEMORY, RowSink
from .._kernels import TILE, native, padded
from .engine import Misfit, PickedRows, Rows, Search, misfit_of, notify_of_misfit
from .reach import ScanExtent, search_through_cells
from .vacancies import check_cell_arrays, listed_cells, vacancy_arrays

_MARGIN_EXPONENT = 0.2  # The margin grows by this power of the effort. More decodes more rows.
_MARGIN_STEP = 0.3  # It also grows by this for each doubling of the effort past 1.
_NO_BIASES = np.empty(0, np.float32)


@dataclass(frozen=True)
class Effort:
    """The tuned settings of a packed search: how many rows it scans, and how many it decodes."""

    reach: ScanExtent = field(default_factory=ScanExtent)
    margin: float = 5.0  # the standard errors by which a head may underestimate a row's score
    cell_biases: np.ndarray = field(default_factory=_NO_BIASES.copy)  # each cell's bias


class PackedRows:
    """One segment of a packed index: a tag and a code for each row.

    A tag is one integer that holds the row's cell and its quantised gain. The tags are in row
    order. The codes are sorted by cell, and each is split into a head and a tail.
    """

    def __init__(self, codec: Codec, arrays: Arrays, error: float = 0.0) -> None:
        self.codec, self.arrays = codec, arrays
        self.error = error  # the mean squared error, where the rows were just encoded
        self.row_bytes = codec.tag_bytes + codec.code_bytes
        self.handle = native.PackedRows(
            codec.handle, arrays["tags"], arrays["heads"], arrays["tails"]
        )

    def __len__(self) -> int:
        return len(self.arrays["tags"])

    @property
    def cells(self) -> np.ndarray:
        return _cells(self.codec, _wide(self.arrays["tags"]))

    @property
    def gains(self) -> np.ndarray:
        table = self.codec.arrays["gains"]
        return np.asarray(table[_wide(self.arrays["tags"]) % len(table)])

    def cells_at(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.cells[rows])

    def cell_sizes(self) -> np.ndarray:
        return np.bincount(self.cells)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), self.codec.space.width), self.codec.space.decoded_type)
        for span in spans(len(out), out.shape[1], 2**22):
            points = np.empty((len(rows[span]), len(self.codec.arrays["bits"])), np.float32)
            self.handle.decode(rows[span], points)
            out[span] = self.codec.restore(points)
        return out


@dataclass(frozen=True)
class PackedEngine:
    codec: Codec
    error: float  # the mean squared error of the rows first packed, over their variance
    worst: float  # the largest among them
    effort: Effort
    exact = False

    @property
    def space(self) -> Space:
        return self.codec.space

    @property
    def arrays(self) -> Arrays:
        biases = self.effort.cell_biases
        return self.codec.arrays | ({"leans": biases} if len(biases) else {})

    @property
    def info(self) -> dict[str, Json]:
        errors = {"error": self.error, "worst": self.worst}
        effort = {"reach": asdict(self.effort.reach), "margin": self.effort.margin}
        return {"storage": "packed", **errors, **effort}

    @property
    def expected_error(self) -> float:
        """Return the mean squared error expected of new rows, if the data has not drifted."""
        return float(np.max(self.codec.arrays.get("held_out_error", 0.0), initial=self.error))

    def open(self, arrays: Arrays) -> PackedRows:
        check_cell_arrays(arrays, len(self.codec.arrays["centres"]))
        return PackedRows(self.codec, arrays)

    def store(self, matrix: Matrix) -> PackedRows:
        stored, _ = _assemble(self.codec, _encoded(self.codec, matrix, "Encoding"))
        notify_of_misfit(self.misfit(stored), stored.error, self.expected_error)
        return stored

    def misfit(self, stored: Rows) -> Misfit:
        error = cast(PackedRows, stored).error
        return misfit_of(error, len(stored), self.expected_error, self.worst)

    def merge(self, picks: Sequence[PickedRows]) -> PackedRows:
        tags, codes = [], []
        for pick in picks:
            arrays, run_tags = pick.rows.arrays, _wide(pick.rows.arrays["tags"])
            kept = slice(None) if pick.mask is None else pick.mask
            tags.append(run_tags[kept])
            places = _positions(self.codec, run_tags)[kept]
            heads = arrays["heads"][places // TILE, :, places % TILE]
            codes.append(np.concatenate([heads, arrays["tails"][places]], axis=1))
        merged, first = _arrange(self.codec, np.concatenate(tags), codes), picks[0].rows.arrays
        before, after = (
            np.bincount(_cells(self.codec, run_tags), minlength=len(self.codec.arrays["centres"]))
            for run_tags in (_wide(first["tags"]), np.concatenate(tags))
        )
        vacancies = vacancy_arrays(first, before, after)
        return PackedRows(self.codec, {**merged.arrays, **vacancies}) if vacancies else merged

    def searcher(self, picks: Sequence[PickedRows]) -> Search:
        handles = []
        for pick in picks:
            rows = cast(PackedRows, pick.rows).handle
            selection = None if pick.mask is None else rows.select(pick.mask)
            handles.append(native.Pick(rows, selection, pick.first))
        far = listed_cells(picks[0].rows.arrays, "far_cells")
        handle = native.PackedSearch(self.codec.handle, handles, self.effort.cell_biases, far)
        return search_through_cells(handle, picks, self.effort.reach, self._settings)

    def inspect(self, stored: PackedRows, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return what a search would learn of each query's `rows`, in the shape (3, *rows.shape).

        The three values are a row's key, its head's estimate of that key, and the standard error of
        the estimate. Lower keys are better.
        """
        pick = native.Pick(stored.handle, None, 0)
        out = np.empty((*rows.shape, 3), np.float32)
        handle = native.PackedSearch(self.codec.handle, [pick], _NO_BIASES)
        handle.inspect(queries, np.ascontiguousarray(rows), out, thread_count())
        return np.ascontiguousarray(np.moveaxis(out, -1, 0))

    def at_effort(self, effort: float) -> PackedEngine:
        reach = replace(self.effort.reach, effort=effort)
        return replace(self, effort=replace(self.effort, reach=reach))

    def _settings(self, depth: int, effort: float) -> dict[str, float]:
        """Return the margin at that effort."""
        widened = self.effort.margin * math.pow(effort, _MARGIN_EXPONENT)
        return {"care": widened + _MARGIN_STEP * math.log2(max(effort, 1))}


def pack_rows(
    codec: Codec, matrix: Matrix, label: str | None = None
) -> tuple[PackedEngine, PackedRows]:
    """Encode a matrix, and return the engine and the stored rows.

    The engine's codec has its table of gains fitted to these rows. `label` is the caption of the
    progress display.
    """
    blocks = _encoded(codec, matrix, label)
    codec = codec.with_gains_for(np.concatenate([block.gains for block in blocks]))
    if codec.snaps:
        blocks.clear()
        blocks = _encoded(codec, matrix, label)
    stored, worst = _assemble(codec, blocks)
    return PackedEngine(codec, stored.error, worst, Effort()), stored


def _encoded(codec: Codec, matrix: Matrix, label: str | None) -> list[Encoded]:
    """Encode the matrix, and return the encoded blocks.

    If the codes are large they spill to disk, so that they and their sorted copy are never both in
    memory.
    """
    blocks = map_blocks(matrix, codec.encode, label)
    if len(matrix) * codec.code_bytes < IN_MEMORY:
        return list(blocks)
    sink, rest = RowSink("The codes"), []
    for block in blocks:
        sink.append(block.codes)
        rest.append(replace(block, codes=np.empty(0)))
    codes = np.split(sink.matrix(), np.cumsum([len(block.cells) for block in rest[:-1]]))
    return [replace(block, codes=part) for block, part in zip(rest, codes, strict=True)]


def _assemble(codec: Codec, blocks: list[Encoded]) -> tuple[PackedRows, float]:
    """Combine encoded blocks into one segment, and return it with its largest squared error.

    `blocks` is emptied, so that each block is freed as soon as it is used.
    """
    table = codec.arrays["gains"]
    tags, codes, error, worst = [], [], 0.0, 0.0
    while blocks:
        block = blocks.pop(0)
        gains = codec.gain_codes(block)
        errors = block.squared_errors(table[gains])
        error, worst = error + float(errors.sum()), max(worst, float(errors.max()))
        tags.append(block.cells * np.uint32(len(table)) + gains.astype(np.uint32))
        codes.append(block.codes)
    stored = _arrange(codec, np.concatenate(tags), codes)
    stored.error = error / len(stored)
    return stored, worst


def _wide(tags: np.ndarray) -> np.ndarray:
    """Convert tags from rows of one to three little-endian bytes to uint32."""
    return np.pad(tags, ((0, 0), (0, 4 - tags.shape[1]))).view("<u4")[:, 0]


def _cells(codec: Codec, tags: np.ndarray) -> np.ndarray:
    return (tags // len(codec.arrays["gains"])).astype(np.uint16)


def _positions(codec: Codec, tags: np.ndarray) -> np.ndarray:
    """Return each row's place when the rows are sorted by cell."""
    cells = _cells(codec, tags)
    positions = np.empty(len(tags), np.int32)
    positions[np.argsort(cells, kind="stable")] = np.arange(len(tags), dtype=np.int32)
    return positions


def _arrange(codec: Codec, tags: np.ndarray, codes: list[np.ndarray]) -> PackedRows:
    """Return a segment made of these tags and these blocks of codes.

    The codes are sorted by cell, and split into heads and tails. `codes` is emptied to free memory.
    """
    count, head = len(tags), codec.head_bytes
    positions = _positions(codec, tags)
    heads = np.zeros((padded(count, TILE) // TILE, head, TILE), np.uint8)
    tails = np.empty((count, codec.code_bytes - head), np.uint8)
    while codes:
        block = codes.pop(0)
        places, positions = positions[: len(block)], positions[len(block) :]
        heads[places // TILE, :, places % TILE] = block[:, :head]
        tails[places] = block[:, head:]
    narrow = tags.astype("<u4").view(np.uint8).reshape(count, 4)[:, : codec.tag_bytes]
    return PackedRows(codec, {"tags": np.ascontiguousarray(narrow), "heads": heads, "tails": tails})

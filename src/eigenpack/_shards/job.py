"""Planning one codec and one effort for all the shards, as for an index of all their rows."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
import xxhash

from .._codec.cells import sample_size
from .._codec.codec import Codec
from .._core.blocks import sample_rows, spans, take
from .._core.container import Arrays
from .._core.errors import quietly
from .._engines.engine import Engine, PickedRows, hidden_or_none
from .._engines.found import NO_ROW, Found, best_of
from .._engines.packed import Effort, PackedEngine, PackedRows, pack_rows
from .._index.contents import Contents, Segment
from .._index.key_tables import numbered
from .._index.state import IndexState
from .._planning.copies import Copies
from .._planning.history import ChangeHistory
from .._planning.job import PackingJob
from .._planning.measurement import Measurement
from .._planning.query_pool import QueryPool
from .._planning.truth import RowFinder
from .files import ShardFile, done_before, write_shard
from .matrix import ShardedMatrix, ShardRows
from .repeats import copies_among
from .workers import ask_each, run_each

_SAMPLE_VALUES = 2**25  # Cells are fitted on this many values. More take the client's memory.
_GAIN_VALUES = 2**22  # The gains are fitted on this many values. More take memory too.
_FEWEST_A_CELL = 8  # The sample has at least this many rows per cell, however wide they are.


@dataclass(frozen=True)
class EncodedShards:
    """The temporary files of all the shards' encoded rows, without their keys or metadata.

    `starts` has each file's first row number, followed by the total number of rows.
    """

    files: list[ShardFile]
    starts: np.ndarray

    def __len__(self) -> int:
        return int(self.starts[-1])

    def cells_at(self, rows: np.ndarray) -> np.ndarray:
        owners, cells = np.searchsorted(self.starts, rows, "right") - 1, np.empty(rows.shape, int)
        tasks = [
            partial(_cells_at, file, rows[owners == n] - self.starts[n])
            for n, file in enumerate(self.files)
        ]
        for number, found in enumerate(ask_each(tasks, range(len(tasks)))):
            cells[owners == number] = found
        return cells

    def cell_sizes(self) -> np.ndarray:
        each = ask_each([partial(_cell_sizes, f) for f in self.files], range(len(self.files)))
        cells = max(map(len, each))
        return np.sum([np.pad(sizes, (0, cells - len(sizes))) for sizes in each], axis=0)


@dataclass(frozen=True)
class ShardJob(PackingJob[EncodedShards]):
    """A packing job whose rows are encoded and searched by workers, one shard to a task.

    This process holds only samples and mapped files, so its memory does not grow with the rows.
    """

    matrix: ShardedMatrix
    work: Path

    @cached_property
    def copies(self) -> Copies:
        return copies_among(self.space, self.matrix.shares, self.work)

    def sample(self, pool: QueryPool, cells: int) -> np.ndarray:
        distinct, width = self.copies.distinct, self.space.width
        held = np.empty(0, int) if pool.held_out is None else pool.held_out
        size = min(sample_size(cells, width), max(_SAMPLE_VALUES // width, _FEWEST_A_CELL * cells))
        rows = np.setdiff1d(distinct[sample_rows(len(distinct), size + len(held), self.rng)], held)
        return self.space.place(self.matrix, rows[sample_rows(len(rows), size, self.rng)])

    def encode(self, codec: Codec) -> tuple[PackedEngine, EncodedShards]:
        some = sample_rows(len(self.matrix), _GAIN_VALUES // self.space.width)
        engine = pack_rows(codec, take(self.matrix, some))[0]
        return engine, self.store(engine)

    def store(self, engine: Engine) -> EncodedShards:
        plan, shares = digest_of(engine.info, engine.arrays), self.matrix.shares
        tasks = [
            partial(_encode, engine, share, self.work / f"codes-{number}.epk", plan)
            for number, share in enumerate(shares)
        ]
        files = list(run_each(tasks, range(len(tasks))))
        return EncodedShards(files, self.matrix.starts)

    def answer_from_codes(self, engine: PackedEngine, stored: EncodedShards) -> RowFinder:
        def answer(queries: np.ndarray, k: int, lists: np.ndarray | None) -> np.ndarray:
            tasks = [
                partial(_answer, file, engine.effort, int(first), self.work, queries, k, lists)
                for file, first in zip(stored.files, stored.starts, strict=False)
            ]
            return best_of(self.space, ask_each(tasks, range(len(tasks))), k)[0]

        return answer

    def inspect(
        self, engine: PackedEngine, stored: EncodedShards, queries: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Encode the few rows again in this process, which gives the codes that the shards have."""
        parts = []
        for span in spans(len(rows), rows.shape[1] * self.space.width):
            distinct, places = np.unique(rows[span], return_inverse=True)
            with quietly():
                some = engine.store(take(self.matrix, distinct))
            parts.append(engine.inspect(some, queries[span], places))
        return np.concatenate(parts, axis=1)


def digest_of(info: object, arrays: Arrays) -> str:
    """Return a hash of some settings and arrays, by which a resumed build recognises its files."""
    digest = xxhash.xxh3_64(json.dumps(info, sort_keys=True, default=str).encode())
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).tobytes())
    return digest.hexdigest()


def _encode(engine: Engine, share: ShardRows, path: Path, plan: str) -> ShardFile:
    """Encode one shard's rows into a file at `path`, and return that file.

    If an interrupted build wrote the file with the same hash `plan`, it is reused.
    """
    if done := done_before(path, plan):
        return done
    with quietly():  # A shard of one topic may fit worse than the rest. All are measured.
        rows = engine.store(share)
    contents = Contents(engine, (Segment(engine, rows, numbered(0, len(share)), None),))
    state = IndexState(contents, Measurement(), ChangeHistory(0), None, None, False)
    return write_shard(path, state, plan)


def _stored(file: ShardFile) -> PackedRows:
    return cast(PackedRows, file.state().contents.segments[0].rows)


def _cells_at(file: ShardFile, rows: np.ndarray) -> np.ndarray:
    return _stored(file).cells_at(rows)


def _cell_sizes(file: ShardFile) -> np.ndarray:
    return _stored(file).cell_sizes()


def _answer(
    file: ShardFile,
    effort: Effort,
    first: int,
    work: Path,
    queries: np.ndarray,
    k: int,
    lists: np.ndarray | None,
) -> Found:
    """Return each query's k best rows in one shard, and their scores, padded with NO_ROW and NaN.

    `first` is the shard's first row number among all the shards, and the results use that
    numbering. `lists` has, for each query, the groups of rows that it must not find. A group is a
    set of copies, named by its first row in any shard, as recorded in the folder `work`.
    """
    engine, stored = cast(PackedEngine, file.state().contents.engine), _stored(file)
    groups = np.array(np.load(work / "first_of.npy", "r")[first : first + len(stored)])
    search = replace(engine, effort=effort).searcher([PickedRows(stored)])
    depths = np.full(len(queries), min(k, len(stored)))
    if lists is not None:
        depths = np.minimum(k, len(stored) - _hidden_counts(groups, lists))
    rows, scores = np.full((len(queries), k), NO_ROW), np.full((len(queries), k), np.nan)
    for depth in np.unique(depths[depths > 0]).tolist():
        some = depths == depth
        hidden = hidden_or_none(groups, None if lists is None else lists[some])
        shard_rows, scores[some, :depth] = search(queries[some], depth, 1.0, hidden)
        rows[some, :depth] = shard_rows + first
    return rows, scores


def _hidden_counts(groups: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Return how many of a shard's rows are hidden from each query.

    `groups` has each row's group, and `lists` has each query's hidden groups. The count is needed
    because a search must not ask for more rows than remain visible, which in a small shard, or one
    full of copies, may be fewer than k.
    """
    listed, lists = np.sort(groups[np.isin(groups, lists)]), np.sort(lists, axis=1)
    counts = listed.searchsorted(lists, "right") - listed.searchsorted(lists)
    counts[:, 1:][lists[:, 1:] == lists[:, :-1]] = 0
    return np.asarray(counts.sum(axis=1))

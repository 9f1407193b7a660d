"""Loose rows: those added since a collection's index was written, held uncompressed in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._codec.space import fit_space
from .._core.blocks import sample_rows
from .._engines.brute import NO_BASIS, Sketcher
from .._engines.engine import Hidden, PickedRows
from .._engines.exact import ExactEngine, ExactRows
from .._engines.exclusions import Exclusions
from .._engines.found import Found
from .._search.store import Candidates

# A block is merged with those after it once it is at most this many times their size. More leaves
# fewer blocks for each query to search, and copies each row more often.
_MERGE_RATIO = 8
_SMALL_BLOCK = 32  # A block of up to this many rows is always merged. More copies more often.
# The search that finds new rows waits for their merge. So a block of this many rows is merged only
# with as many others, and one of the next size never. More leaves fewer blocks, and longer waits.
_LARGE_BLOCK = 512
_LARGEST_MERGED = 4096
_FRAME_ROWS = 256  # This many rows fix the centre and scale, which bear only on speed.


@dataclass(frozen=True)
class LooseBlock:
    """A block of loose rows, which is searched exactly. Removed rows are False in `alive`."""

    engine: ExactEngine
    rows: ExactRows
    ids: np.ndarray  # rising
    alive: np.ndarray

    @cached_property
    def everything(self) -> Candidates:
        return self._among(None if self.alive.all() else self.alive)

    def only(self, ids: np.ndarray) -> Candidates:
        return self._among(self._marked(ids))

    def without(self, ids: np.ndarray) -> LooseBlock:
        gone = self._marked(ids)
        return replace(self, alive=self.alive & ~gone) if gone.any() else self

    def _marked(self, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that are alive and among the ids."""
        ids = ids[(ids >= self.ids[0]) & (ids <= self.ids[-1])]
        rows, marked = self.ids.searchsorted(ids), np.zeros(len(self.ids), bool)
        marked[rows[self.ids[rows] == ids]] = True
        return np.asarray(marked & self.alive)

    def _among(self, mask: np.ndarray | None) -> Candidates:
        pick = PickedRows(self.rows, mask)
        among = Candidates(self.engine.searcher([pick]), pick.count)
        return giving_ids(among, self.ids.take, self._rows_of)

    def _rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the row of each id, or -1 for an id that the block lacks."""
        rows = self.ids.searchsorted(ids)
        return np.where(self.ids.take(rows, mode="clip") == ids, rows, -1)


def giving_ids(
    among: Candidates,
    ids_at: Callable[[np.ndarray], np.ndarray],
    rows_of: Callable[[np.ndarray], np.ndarray],
) -> Candidates:
    """Wrap `among` so that its search speaks of ids. The two functions map rows to ids and back."""

    def search(queries: np.ndarray, k: int, effort: float, hidden: Hidden = None) -> Found:
        if not isinstance(hidden, Exclusions):
            rows, scores = among.search(queries, k, effort)
            return ids_at(rows), scores
        rows, scores = among.search(queries, k, effort, hidden.renumbered(rows_of))
        return ids_at(np.maximum(rows, 0)), scores  # A list that is too short ends in NO_ROW.

    return Candidates(search, among.size)


def with_rows(
    blocks: tuple[LooseBlock, ...], ids: np.ndarray, matrix: np.ndarray, metric: str
) -> tuple[LooseBlock, ...]:
    """Return `blocks` with a new block for the vectors `matrix`, merged with small last blocks.

    The new `ids` must be greater than every id in `blocks`.
    """
    if blocks:
        engine = blocks[0].engine
    else:
        space = fit_space(matrix, sample_rows(len(matrix), _FRAME_ROWS), metric)
        engine = ExactEngine(Sketcher(space, NO_BASIS), True)
    kept, size = len(blocks), len(ids)
    while kept and _is_merged(blocks[kept - 1].everything.size, size):
        kept -= 1
        size += blocks[kept].everything.size
    if merged := blocks[kept:]:
        live_vectors = [block.rows.arrays["raw"][block.alive] for block in merged]
        matrix = np.concatenate([*live_vectors, matrix])
        ids = np.concatenate([*(block.ids[block.alive] for block in merged), ids])
    return *blocks[:kept], LooseBlock(engine, engine.store(matrix), ids, np.ones(len(ids), bool))


def _is_merged(size: int, later: int) -> bool:
    """Return whether a block of `size` rows is merged with the `later` rows after it."""
    if size < _LARGE_BLOCK:
        return size <= max(_MERGE_RATIO * later, _SMALL_BLOCK)
    return size <= later and size < _LARGEST_MERGED

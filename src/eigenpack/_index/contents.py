"""The rows of an index at one moment. A change makes a new one, so searches need no lock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.blocks import spans
from .._core.keys import Key, missing_key
from .engine import Engine, Rows
from .key_tables import KeyTable, Strings, key_table
from .metadata import Metadata, stacked

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Chunk:
    """Rows that were stored together. Removed ones stay, marked, until the chunk is merged."""

    rows: Rows
    keys: KeyTable
    metadata: Metadata | None
    alive: np.ndarray | None = None

    @cached_property
    def count(self) -> int:
        return len(self.rows) if self.alive is None else int(np.count_nonzero(self.alive))

    def live_rows(self) -> np.ndarray:
        return np.arange(len(self.rows)) if self.alive is None else np.flatnonzero(self.alive)


@dataclass(frozen=True)
class Contents:
    """Rows are numbered through the chunks in turn, removed ones included."""

    engine: Engine
    chunks: tuple[Chunk, ...]

    @cached_property
    def count(self) -> int:
        return sum(chunk.count for chunk in self.chunks)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *(len(chunk.rows) for chunk in self.chunks)])

    @property
    def text_keys(self) -> bool:
        return isinstance(self.chunks[0].keys, Strings)

    @cached_property
    def metadata(self) -> pa.Table | None:
        return stacked([(len(chunk.rows), chunk.metadata) for chunk in self.chunks])

    @cached_property
    def everything(self) -> tuple[Any, int]:
        """What the engine searches when there is no filter, and how many rows that is."""
        masks = [chunk.alive for chunk in self.chunks]
        return self.engine.select([chunk.rows for chunk in self.chunks], masks), self.count

    def only(self, passes: np.ndarray) -> tuple[Any, int]:
        masks = [
            own if chunk.alive is None else own & chunk.alive
            for chunk, own in zip(self.chunks, np.split(passes, self.starts[1:-1]), strict=True)
        ]
        count = sum(int(np.count_nonzero(mask)) for mask in masks)
        return self.engine.select([chunk.rows for chunk in self.chunks], masks), count

    def live_rows(self) -> np.ndarray:
        pairs = zip(self.chunks, self.starts, strict=False)
        return np.concatenate([chunk.live_rows() + start for chunk, start in pairs])

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or -1."""
        found = np.full(len(keys), -1)
        if (keys.dtype == object) != self.text_keys:
            return found
        for chunk, start in zip(self.chunks, self.starts, strict=False):
            rows = chunk.keys.find(keys)
            present = np.flatnonzero(rows >= 0)
            if chunk.alive is not None:
                present = present[chunk.alive[rows[present]]]
            found[present] = rows[present] + start
        return found

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        rows = self.find(keys)
        if (rows < 0).any():
            raise missing_key(keys[rows < 0][0], self.iter_keys())
        return rows

    def iter_keys(self) -> Iterator[Key]:
        rows = self.live_rows()
        for span in spans(len(rows), 1, 2**16):
            yield from self.keys_at(rows[span]).tolist()

    def keys_at(self, rows: np.ndarray) -> np.ndarray:
        if len(self.chunks) == 1:
            return self.chunks[0].keys.at(rows)
        keys = np.empty(rows.shape, object if self.text_keys else np.int64)
        for chunk, where, own in self._by_chunk(rows):
            keys[where] = chunk.keys.at(own)
        return keys

    def decode(self, rows: np.ndarray) -> np.ndarray:
        parts = [
            (where, self.engine.decode(chunk.rows, own))
            for chunk, where, own in self._by_chunk(rows)
        ]
        if len(parts) <= 1:
            return parts[0][1] if parts else self.engine.decode(self.chunks[0].rows, rows)
        out = np.empty((len(rows), self.engine.space.width), np.result_type(*(p for _, p in parts)))
        for where, part in parts:
            out[where] = part
        return out

    def metadata_at(self, rows: np.ndarray) -> pa.Table | None:
        """Null for a row of -1. It reads only those rows, however large the index."""
        places, parts = np.full(len(rows), -1), list[tuple[int, Metadata | None]]()
        for chunk, where, own in self._by_chunk(rows[rows >= 0]):
            if chunk.metadata:
                first = sum(count for count, _ in parts)
                places[np.flatnonzero(rows >= 0)[where]] = first + np.arange(len(own))
                parts.append((len(own), Metadata(len(own), chunk.metadata.table.take(own))))
        table = stacked(parts)
        return None if table is None else table.take(np.ma.masked_less(places, 0))

    def _by_chunk(self, rows: np.ndarray) -> Iterator[tuple[Chunk, np.ndarray, np.ndarray]]:
        """Each chunk that holds some of the rows, which of them, and their numbers within it."""
        owners = np.searchsorted(self.starts, rows, "right") - 1
        for owner in np.unique(owners).tolist():
            where = owners == owner
            yield self.chunks[owner], where, rows[where] - self.starts[owner]

    def without(self, rows: np.ndarray) -> Contents:
        if not len(rows):
            return self
        changed = {}
        for chunk, _, own in self._by_chunk(rows):
            alive = np.ones(len(chunk.rows), bool) if chunk.alive is None else chunk.alive.copy()
            alive[own] = False
            changed[id(chunk)] = replace(chunk, alive=alive)
        return Contents(self.engine, tuple(changed.get(id(chunk), chunk) for chunk in self.chunks))

    def plus(self, chunk: Chunk) -> Contents:
        """Chunks of like size are merged, as in a counter: there are never more than about log n,
        and a row is copied about log n times in all."""
        chunks, size = [*self.chunks, chunk], len(chunk.rows)
        first = len(chunks) - 1
        while first and chunks[first - 1].count <= 2 * size:
            first -= 1
            size += chunks[first].count
        return Contents(self.engine, (*chunks[:first], self._merged(chunks[first:])))

    def compacted(self) -> Contents:
        whole = self._merged(self.chunks)
        return self if whole is self.chunks[0] else Contents(self.engine, (whole,))

    def _merged(self, chunks: Sequence[Chunk]) -> Chunk:
        if len(chunks) == 1 and chunks[0].alive is None:
            return chunks[0]
        some = Contents(self.engine, tuple(chunks))
        rows = self.engine.merge(
            [chunk.rows for chunk in chunks], [chunk.alive for chunk in chunks]
        )
        keys = np.concatenate([chunk.keys.at(chunk.live_rows()) for chunk in chunks])
        table = some.metadata
        metadata = None if table is None else Metadata(len(rows), table.take(some.live_rows()))
        return Chunk(rows, key_table(keys), metadata)

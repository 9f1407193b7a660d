"""An index's read view, in which searches run on a device."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from .._engines.engine import Engine, Hidden, HiddenRows, Rows
from .._engines.fast import FastEngine, FastRows, link_candidates
from .._engines.found import Found, first_of
from .._index.contents import Contents
from .._index.state import IndexState, Viewer, viewer
from .._search.store import Candidates, together
from .rows import DeviceRows


def _on_device(device: torch.device, rows: Rows, engine: Engine) -> DeviceRows:
    """Return stored rows as they decode. Searching those exactly is a scan of all the codes."""
    space = engine.space
    precision = None if engine.exact else space.decoded_type

    def fetch(span: slice) -> np.ndarray:
        return np.asarray(rows.decode(np.arange(span.start, span.stop)), precision)

    return DeviceRows(device, space.metric, (len(rows), space.width), fetch)


@dataclass(frozen=True)
class _DeviceContents(Contents):
    device: torch.device
    held: tuple[DeviceRows, ...]  # one for each segment

    def holds(self, queries: object) -> bool:
        if not isinstance(queries, torch.Tensor):
            return False
        return queries.layout == torch.strided and queries.device == self.device

    def _candidates(self, masks: Sequence[np.ndarray | None]) -> Candidates:
        each = [
            Candidates(
                functools.partial(_search, rows, mask, first, len(segment.rows)),
                len(segment.rows) if mask is None else int(np.count_nonzero(mask)),
            )
            for segment, rows, mask, first in zip(
                self.segments, self.held, masks, self.starts.tolist(), strict=False
            )
        ]
        return together(self.space, each)


def _search(
    rows: DeviceRows,
    mask: np.ndarray | None,
    first: int,
    count: int,
    queries: np.ndarray,
    k: int,
    effort: float,
    hidden: Hidden = None,
    /,
) -> Found:
    """Search one segment. Every row is scanned, so `effort` has nothing to change."""
    assert not isinstance(hidden, HiddenRows)  # Recall is measured by the index's own engine.
    excluded = hidden and hidden.between(first, first + count)
    numbers, scores = rows.nearest(queries.reshape(-1, queries.shape[-1]), k, mask, excluded)
    found = np.where(numbers < 0, numbers, numbers + first), scores
    return first_of(found) if queries.ndim == 1 else found


class _DeviceViewer:
    """This makes the view of each new state, and sends only the segments that are new."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock = device, threading.RLock()
        self._last: tuple[IndexState, IndexState] | None = None
        self._held: dict[
            int, DeviceRows
        ] = {}  # by the identity of stored rows, which it keeps alive

    def __call__(self, state: IndexState) -> IndexState:
        with self._lock:
            if self._last is None or self._last[0] is not state:
                contents, self._last = state.contents, None
                stored = [segment.rows for segment in contents.segments]
                self._held = {id(s): self._held[id(s)] for s in stored if id(s) in self._held}
                for rows in (rows for rows in stored if id(rows) not in self._held):
                    (sent := _on_device(self._device, rows, contents.engine)).send()
                    self._held[id(rows)] = sent
                held = tuple(self._held[id(rows)] for rows in stored)
                placed = _DeviceContents(contents.engine, contents.segments, self._device, held)
                self._last = state, replace(state, contents=placed)
            return self._last[1]


@viewer.on_device
def _viewer(device: torch.device) -> Viewer | None:
    return _DeviceViewer(device)


@link_candidates.on_device
def _link_candidates(
    device: torch.device, engine: FastEngine, stored: FastRows, depth: int
) -> Callable[[np.ndarray], np.ndarray]:
    rows = _on_device(device, stored, engine)
    return lambda sources: rows.nearest(stored.decode(sources), depth)[0]

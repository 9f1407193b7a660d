"""Rows that are searched on a device, in as many blocks as its memory calls for."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

import numpy as np
import torch

from .._core.blocks import spans
from .._core.devices import naming_a_full_device
from .._core.limits import MAX_VALUE
from .._core.matrix import check_values
from .._engines.exclusions import Exclusions
from .._engines.found import NO_ROW, Found
from . import block, memory

_VALUE_BYTES = 10  # A value takes at most this many bytes on the device: a float64 and a float16.
_KEPT_SHARE = 0.6  # The rows may keep this share of the memory that was free. The rest is for work.
_FETCHED_VALUES = 2**24  # This many values are read and sent at once. More take the host's memory.


class DeviceRows:
    """`fetch` returns a slice of the rows. Blocks that do not fit are sent for each search."""

    def __init__(
        self,
        device: torch.device,
        metric: str,
        shape: tuple[int, ...],
        fetch: Callable[[slice], np.ndarray],
    ) -> None:
        self._device, self._metric, self._shape, self._fetch = device, metric, shape, fetch
        self._spans = memory.steps(device, shape[0], _VALUE_BYTES * shape[1])
        self._room = _KEPT_SHARE * memory.free_bytes(device)
        self._kept: dict[int, block.Block] = {}
        self._lock = threading.RLock()  # Searches take turns, since each may use all spare memory.

    def __reduce__(self) -> tuple[type[DeviceRows], tuple[object, ...]]:
        return DeviceRows, (self._device, self._metric, self._shape, self._fetch)

    def send(self) -> None:
        """Send the blocks that fit now, so that the first search need not."""
        with self._lock, naming_a_full_device(self._device):
            for span in filter(self._fits, self._spans):
                self._block(span)

    def _fits(self, span: slice) -> bool:
        return bool(span.stop * self._shape[1] * _VALUE_BYTES <= self._room)

    def _block(self, span: slice) -> block.Block:
        if (found := self._kept.get(span.start)) is None:
            parts = spans(span.stop - span.start, self._shape[1], _FETCHED_VALUES)
            slices = (slice(span.start + part.start, span.start + part.stop) for part in parts)
            raw = torch.cat([memory.sent(self._device, self._fetch(each)) for each in slices])
            found = block.Block(raw, self._metric)
            if self._fits(span):
                self._kept[span.start] = found
        return found

    @torch.inference_mode()
    def nearest(
        self,
        queries: np.ndarray | torch.Tensor,
        k: int,
        mask: np.ndarray | None = None,
        excluded: Exclusions | None = None,
    ) -> Found:
        """Return each query's true k nearest rows, among those that are true in `mask`."""
        device = self._device
        with self._lock, naming_a_full_device(device):
            asked = queries if isinstance(queries, torch.Tensor) else memory.sent(device, queries)
            if not ((asked := asked.double()).abs() <= MAX_VALUE).all():
                check_values(asked.cpu().numpy(), "The queries")
            found = block.Found(asked[:, :0].long(), asked[:, :0])
            for span in self._spans:
                if mask is not None and not mask[span].any():
                    continue
                allowed = None if mask is None else memory.sent(device, np.flatnonzero(mask[span]))
                own = _pairs(device, excluded.between(span.start, span.stop)) if excluded else None
                rows, keys = self._block(span).nearest(asked, k, allowed, own)
                parts = (found.rows, rows + span.start), (found.keys, keys)
                found = block.best(block.Found(*(torch.cat(part, dim=1) for part in parts)), k)
            numbers, values = found.rows.cpu().numpy(), found.keys.cpu().numpy()
        scores, is_hit = values if self._metric == "euclidean" else 0 - values, values < math.inf
        return np.where(is_hit, numbers, NO_ROW), np.where(is_hit, scores, np.nan)


def _pairs(device: torch.device, excluded: Exclusions) -> block.Pairs:
    owners = np.arange(len(excluded.counts)).repeat(excluded.counts)
    return block.Pairs(memory.sent(device, owners), memory.sent(device, excluded.rows))

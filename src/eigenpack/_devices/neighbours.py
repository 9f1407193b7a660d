"""True neighbours, the neighbour graph and the groups of duplicates, all by exact search."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch

from .._codec.space import Space
from .._core.blocks import spans, take
from .._core.progress import track
from .._engines.brute import RowFlags, search_block
from .._engines.found import Found
from .._neighbours.graph import Finder, finder_of
from .._neighbours.pairs import Components, first_of_component
from .rows import DeviceRows

_DEPTHS = (16, 256)  # A row's links are sought among this many nearest rows, and then among more.


@search_block.on_device
def _search_block(
    device: torch.device,
    space: Space,
    queries: np.ndarray,
    k: int,
    allowed: RowFlags | None,
    block: np.ndarray,
    first_row: int,
) -> Found:
    mask = None if allowed is None else allowed[first_row : first_row + len(block)]
    held = DeviceRows(device, space.metric, block.shape, block.__getitem__)
    rows, scores = held.nearest(queries, k, mask)
    return rows + first_row, scores


@finder_of.on_device
def _finder_of(
    device: torch.device, rows: np.ndarray, metric: str, k: int, recall: float
) -> Finder:
    return DeviceRows(device, metric, rows.shape, partial(np.ndarray.__getitem__, rows)).nearest


@first_of_component.on_device
def _first_of_component(
    device: torch.device, matrix: np.ndarray, rows: np.ndarray, metric: str, threshold: float
) -> tuple[np.ndarray, bool]:
    shape, components = (len(rows), matrix.shape[1]), Components(len(rows))
    held = DeviceRows(device, metric, shape, lambda span: take(matrix, rows[span]))

    def link(asked: np.ndarray, depth: int, mask: np.ndarray | None) -> np.ndarray:
        """Join those rows to their nearest that pass, and return those for which all did."""
        is_crowded, parts = np.empty(len(asked), bool), spans(len(asked), shape[1] + depth)
        for span in track(parts, "Comparing", len(parts)):
            near, scores = held.nearest(take(matrix, rows[asked[span]]), depth, mask)
            passes = scores <= threshold if metric == "euclidean" else scores >= threshold
            components.join(asked[span][passes.nonzero()[0]], near[passes])
            is_crowded[span] = passes.all(axis=1)
        return asked[is_crowded]

    crowded = np.arange(len(rows))
    for depth in _DEPTHS:
        crowded = link(crowded, depth, None)
    # Only links between two crowded rows can have been missed. One group after another is grown,
    # by asking its rows for their nearest among the crowded rows outside it.
    is_outside = np.isin(np.arange(len(rows)), crowded)
    while is_outside.any():
        seed, frontier = np.flatnonzero(is_outside)[:1], crowded[:0]
        while True:
            outside = np.flatnonzero(is_outside)
            joined = outside[components.roots(outside) == components.roots(seed)]
            is_outside[joined] = False
            if not len(frontier := np.union1d(frontier, joined)) or not is_outside.any():
                break
            frontier = link(frontier, _DEPTHS[0], is_outside)
    return rows[components.roots(np.arange(len(rows)))], True

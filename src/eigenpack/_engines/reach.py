"""How many rows a search scans, for a given k and effort."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._core.threads import thread_count
from .._kernels import native
from .engine import Hidden, HiddenRows, PickedRows, Search
from .found import Found

# If k exceeds the tuned k, the scan grows by their ratio to this power. More is slower and surer.
_DEPTH_EXPONENT = 0.6
_FEWEST_SCANNED = 16  # the fewest rows scanned for each hit, so that a large k opens several cells
# A query scans between these multiples of a typical query's rows, as in native/routing.h.
LEAST_STRETCH, MOST_STRETCH = 0.25, 12
WHOLE_SHARE = 1 / LEAST_STRETCH  # At this share, even the easiest query scans every row.


@dataclass(frozen=True)
class ScanExtent:
    """An index's reach: the settings that decide how many rows a search scans (like nprobe).

    A typical query scans `share` of the rows to find `k` hits. The cells that rank within `window`
    of a query's best cell are nearly as good. A query scans more if those cells hold many rows, and
    in proportion to its hardness to the `power`. `usual` makes the two come to 1 for a typical
    query, as native/routing.h explains. `effort` multiplies the effort of every search, and so
    is what `calibrate` sets.
    """

    share: float = 1.0
    k: int = 10
    window: float = 0.0
    usual: float = 1.0
    power: float = 0.0
    effort: float = 1.0

    def rows(self, total: int, k: int, effort: float) -> float:
        """Return how many of `total` rows a typical query scans, for k hits at that effort.

        A search counts only the rows that pass its filter towards this number. So a stricter filter
        makes it open more cells.
        """
        rows = total * self.share
        if k > self.k:
            rows *= (k / self.k) ** _DEPTH_EXPONENT
        return effort * max(rows, _FEWEST_SCANNED * k)


def search_through_cells(
    handle: native.PackedSearch | native.FastSearch,
    picks: Sequence[PickedRows],
    reach: ScanExtent,
    engine_settings: Callable[[int, float], dict[str, float]],
) -> Search:
    """Wrap the C++ search object `handle` as a `Search` over `picks`.

    `engine_settings(depth, effort)` returns the engine's own arguments of `native.Settings`. A
    search for fewer hits than were tuned for does all the work of the tuned search, and returns its
    first hits. Less work would save little time, and would make the best hits less sure.
    """
    run, total, threads = handle.search, sum(len(pick.rows) for pick in picks), thread_count()

    @functools.lru_cache
    def settings(k: int, effort: float) -> native.Settings:
        depth, effort = max(k, reach.k), effort * reach.effort
        extent = reach.rows(total, depth, effort), reach.window, reach.usual, reach.power
        return native.Settings(k, depth, *extent, **engine_settings(depth, effort))

    def search(queries: np.ndarray, k: int, effort: float, hidden: Hidden = None) -> Found:
        if hidden is None or isinstance(hidden, HiddenRows):
            return run(queries, settings(k, effort), hidden, threads)
        return run(queries, settings(k, effort), (hidden.starts, hidden.rows), threads)

    return search

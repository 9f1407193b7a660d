"""Tracking the cells that have lost many of their rows to removals.

A query inside a removed topic has many rows about equally far from it, and must search further than
the effort was tuned for. While the removed rows are only masked, the search detects this itself
(`far_stretch` in native/routing.h). A merge drops those rows and that evidence, so it records such
cells as far cells.
"""

from __future__ import annotations

import numpy as np

from .._core.container import Arrays

# A cell's lack is how many fewer rows it has than uniform removals would leave. It is far if the
# lack, as a share of those rows, exceeds the first number, and its squared z-score the second.
# Lower values protect the recall around smaller removed topics, and slow more queries.
_LARGE_LACK = 0.5, 6
# Where rows merely come and go, a cell often has a small lack. That needs stronger evidence.
_SMALL_LACK = 0.2, 20


def vacancy_arrays(first: Arrays, before: np.ndarray, after: np.ndarray) -> Arrays:
    """Return the arrays "peak_sizes" and, if any cell is far, "far_cells" for a merged segment.

    The result is empty if no cell has shrunk. `first` has the arrays of the first segment merged.
    `before` is the size of each cell in that segment, removed rows included, and `after` is its
    size after the merge. Sizes are compared with each cell's peak, so that a topic which is removed
    over many merges is detected too.
    """
    peaks = np.maximum(np.maximum(before, after), first.get("peak_sizes", 0))
    if not after.any() or np.array_equal(peaks, after):
        return {}
    kept = after.sum() / peaks.sum()
    expected = kept * peaks
    lack, far = expected - after, np.zeros(len(peaks), bool)
    for share, variances in (_LARGE_LACK, _SMALL_LACK):
        far |= (lack > share * expected) & (lack**2 > variances * expected * (1 - kept))
    return {"peak_sizes": peaks.astype(np.uint32), **cell_list("far_cells", far)}


def cell_list(name: str, flags: np.ndarray) -> Arrays:
    """Return `{name: the numbers of the cells set in flags}`, or an empty dict if none is set."""
    return {name: np.flatnonzero(flags).astype(np.uint16)} if flags.any() else {}


def listed_cells(arrays: Arrays, name: str) -> list[int]:
    return list(arrays[name].tolist()) if name in arrays else []


def check_cell_arrays(arrays: Arrays, count: int) -> None:
    """Raise ValueError if the peak sizes, far cells or scanned cells do not fit `count` cells."""
    peaks = arrays.get("peak_sizes")
    if peaks is not None and (peaks.dtype != np.uint32 or peaks.shape != (count,)):
        raise ValueError(f"peak_sizes of shape {peaks.shape} and type {peaks.dtype}")
    for name in arrays.keys() & {"far_cells", "scanned_cells"}:
        cells = arrays[name]
        if cells.dtype != np.uint16 or cells.ndim != 1 or (cells >= count).any():
            raise ValueError(f"{name} that are not among the {count:,} cells")

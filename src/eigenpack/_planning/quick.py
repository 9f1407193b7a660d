"""Building a fast index quickly, for uses that make only about one search for each row.

Full planning would take far longer than all of those searches. So the number of cells and the head
width are guessed, and only the effort is tuned, with a few rows as queries. The recall is not
certified.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from .._codec.cells import fit_cells
from .._codec.fast import fast_codec, fit_axes
from .._codec.space import Space
from .._core.blocks import take
from .._engines.brute import true_scores
from .._engines.engine import PickedRows
from .._engines.fast import FastEngine, FastRows, encode_bodies, with_heads
from .._engines.found import TIE
from .._kernels import GROUP, padded
from .copies import no_copies
from .routing import fit_routing
from .truth import ground_truth
from .tune import least_passing, smallest_passing

SPARE_HITS = 2  # A caller reranks this many extra hits, since 8-bit scores misorder close ones.
_CELLS_A_ROOT = 1.5  # There are this times sqrt(rows) cells. More plan slower, and scan less.
_ROWS_A_CELL = 24  # This many rows train each cell. More make better cells, and a slower plan.
_QUERIES = 400  # This many rows tune the effort. More are surer, and slower.
_HEAD_VARIANCE = 0.92  # The head holds this share of variance. More scans slower, and lists less.
# The short list's tolerance is sought between these. A higher end serves flatter spectra.
_TOLERANCES = 0.01, 0.3
_CELLS_MISSES = 0.85  # The cells may cause this share of the misses. More needs a longer list.
_MOST_SCANNED = 0.6  # Past this share of the rows, exact search costs little more than a scan.


def plan_quickly(
    space: Space, matrix: np.ndarray, k: int, target: float
) -> tuple[FastEngine, FastRows] | None:
    """Return a fast engine tuned to a recall of `target` for `k` hits, and its stored rows.

    The caller must fetch `SPARE_HITS` extra hits and rerank them. Returns None if the target needs
    so long a scan that exact search would cost little more.
    """
    rng, count = np.random.default_rng(0), round(_CELLS_A_ROOT * len(matrix) ** 0.5)
    asked, trained = np.split(rng.permutation(len(matrix)), [_QUERIES])
    points = space.place(matrix, np.sort(trained[: _ROWS_A_CELL * count]))
    cells, axes = fit_cells(points, count, rng), fit_axes(space, points)
    held = np.cumsum(axes.variances) / max(axes.variances.sum(), 1e-30)
    head = padded(min(int(np.searchsorted(held, _HEAD_VARIANCE)) + 1, len(held)))
    bodies = encode_bodies(fast_codec(space, axes, cells, GROUP), matrix)
    queries = take(matrix, asked)
    truth = ground_truth(space, matrix, no_copies(len(matrix)), queries, k, 0)
    aim = 1 - _CELLS_MISSES * (1 - target)
    routing = fit_routing(truth, cells, bodies, aim)
    codec = fast_codec(space, axes, cells, head, routing.cell_biases)
    stored = with_heads(codec, bodies)

    kth = truth.keys[:, -1:]
    bars = kth + TIE * np.abs(kth)
    error = stored.error, float(bodies.errors.max())

    def engine(share: float, tolerance: float) -> FastEngine:
        reach = routing.reach(share, k + SPARE_HITS)
        return FastEngine(codec, *error, reach, list_tolerance=tolerance)

    def passes(share: float, tolerance: float, allowed: float = 1.0) -> bool:
        search = engine(share, tolerance).searcher([PickedRows(stored)])
        rows = search(queries, k + SPARE_HITS, 1.0)[0]
        good = space.sort_keys(true_scores(space, matrix, queries, rows)) <= bars
        misses = 1 - np.minimum(good.sum(axis=1), k) / k
        return bool(misses.mean() + misses.std() / _QUERIES**0.5 <= allowed * (1 - target))

    least, ample = 1 / count, _TOLERANCES[1]
    guess = min(max(routing.share_for(aim), least), _MOST_SCANNED)
    share = least_passing(
        lambda each: passes(each, ample, _CELLS_MISSES), guess, 2, (least, _MOST_SCANNED), 2
    )
    if share is None:
        return None
    return engine(share, smallest_passing(partial(passes, share), *_TOLERANCES, 4)), stored

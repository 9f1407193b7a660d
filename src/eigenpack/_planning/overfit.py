"""Estimating a codec's error on rows that it was not fitted to.

With few rows for each column, the principal directions overfit the sample: 300 rows span only 300
of 384 directions. New rows from the same distribution then have a larger error than the first ones.
That is not drift, and deserves no notice unless it harms the recall.
"""

from __future__ import annotations

import numpy as np

from .._codec.cells import cell_count, fit_cells, sample_size
from .._codec.codec import Codec
from .._codec.training import fit_family
from .._core.blocks import sample_rows, take
from .._core.errors import quietly
from .._engines.brute import true_neighbours
from .._engines.engine import PickedRows
from .._engines.found import among
from .._engines.packed import PackedEngine, pack_rows
from .._linear.moments import second_moment_axes
from .job import AnyJob
from .query_pool import QueryPool

# With this many distinct rows for each column, new rows are stored about as well as the first.
_ROWS_A_COLUMN = 24
# One row in this many is held out. Holding out more steadies the estimate, but worsens the codec.
_HELD_OUT_ONE_IN = 6
_GAIN_ROWS = 1000  # The trial codec's gains are fitted to this many rows. More are slower.
# The trial adds one row for this many old ones, near the most that keeps a stated recall valid.
_ADDED_ONE_IN = 30
_MOST_HARM = 0.15  # A larger fall in recall shows a bad fit. Less raises more false alarms.
_QUERIES = 100  # The trial asks this many queries. More give a steadier recall, and take longer.
# A head may leave out this share more of new rows than of old ones. More allows narrower heads on
# few rows, and overstates their recall more.
_MOST_HEAD_GAP = 0.25
_HITS = 10  # The trial's recall is that of this many hits, which is the usual k.


def with_held_out_error(job: AnyJob, codec: Codec, budget: int) -> Codec:
    """Return the codec with the squared error to expect of new rows, if it was fitted to few rows.

    The error is measured on held-out rows, under a trial codec of `budget` bytes that is fitted to
    the rest. It is stored as "held_out_error", so that adding similar rows is not reported as
    drift.

    If adding a few held-out rows badly lowers the recall, the codec is returned unchanged, so that
    such rows are reported. That can happen under the Euclidean metric, where a row that has lost
    its component outside the basis seems nearer to every query.
    """
    space, count = job.space, len(job.copies.distinct)
    if not 1 < count < _ROWS_A_COLUMN * space.width:
        return codec
    rng = np.random.default_rng(0)
    cells = cell_count(count, budget)
    drawn = rng.permutation(count)[: sample_size(cells, space.width)]
    parts = np.split(drawn, [max(1, len(drawn) // _HELD_OUT_ONE_IN)])
    held_out, rest = (job.copies.distinct[np.sort(part)] for part in parts)
    points = space.place(job.matrix, rest)
    family = fit_family(space, points, fit_cells(points, cells, rng))
    sample = take(job.matrix, rest[sample_rows(len(rest), _GAIN_ROWS)])
    engine, old = pack_rows(family.codec(budget), sample)
    new_rows = take(job.matrix, held_out)
    with quietly():
        new = engine.store(new_rows)

    added = np.arange(len(new)) < max(1, len(old) // _ADDED_ONE_IN)
    before = _recall(engine, [PickedRows(old)], sample)
    picks = [PickedRows(old), PickedRows(new, added, len(old))]
    if before - _recall(engine, picks, np.concatenate([sample, new_rows[added]])) > _MOST_HARM:
        return codec
    return Codec(space, codec.arrays | {"held_out_error": np.array([new.error], np.float32)})


def safe_head_widths(pool: QueryPool, widths: list[int]) -> list[int]:
    """Return the widest of `widths`, and those at which a head suits new rows about as well as old.

    This matters if the pool's stand-ins are trained on, since a narrow head then seems better than
    it is. Directions are fitted to half of the stand-ins, and tried on the other half.
    """
    space, rows = pool.space, pool.stand_ins
    if len(rows) < 2 or pool.family_count >= _ROWS_A_COLUMN * space.width:
        return widths
    halves = [space.place(pool.matrix, rows[first::2])[:, : space.width] for first in (0, 1)]
    directions = second_moment_axes(halves[0])[1].astype(np.float32)
    old, new = (
        np.vecdot(half, half).mean() - ((half @ directions.T) ** 2).mean(axis=0).cumsum()
        for half in halves
    )
    # The gap shrinks in proportion to the rows, and the codec is fitted to more of them.
    is_safe = (new - old) * min(len(rows) / pool.family_count, 1) <= _MOST_HEAD_GAP * old
    narrower = [width for width in widths[:-1] if width < len(is_safe) and is_safe[width - 1]]
    return narrower + widths[-1:]


def _recall(engine: PackedEngine, picks: list[PickedRows], originals: np.ndarray) -> float:
    """Return the recall of a search over `picks`, using the first rows of `originals` as queries.

    `originals` holds the uncompressed vectors of the picked rows, in the same order.
    """
    queries, k = originals[: min(_QUERIES, picks[0].count)], min(_HITS, picks[0].count)
    truth = true_neighbours(engine.space, originals, queries, k)[0]
    return float(among(engine.searcher(picks)(queries, k, 1.0)[0], truth).mean())

"""The first step of planning a packed index: fitting a codec to a byte budget or a recall."""

from __future__ import annotations

import logging
import math
from typing import Generic

import numpy as np

from .._codec.cells import Cells, cell_count, most_cells
from .._codec.clumps import with_clumps
from .._codec.training import CodecFamily, fit_family
from .._core.container import size_of
from .._core.errors import InputError
from .._core.progress import track
from .._engines.packed import PackedEngine
from .certify import RecallGoal
from .job import AnyJob, Codes, PackingJob, Unpackable
from .overfit import with_held_out_error
from .packed_effort import PackedTuner, affordable_loss
from .query_pool import QueryPool, QuerySet
from .size import fewest_bytes

log = logging.getLogger("eigenpack")

_MOST_ROOM = 0.006  # At most this much recall is reserved for a partial scan. More costs bytes.
_TARGET_LOSS_SHARE = 0.08  # Within that, it is this share of the allowed miss rate.
# If every row is scanned, no effort can be added for real queries, which are harder than rows. This
# share of that room then goes to them. More serves them better, and takes more bytes.
_ROOM_FOR_HARDER = 0.5
_LEAST_ROOM = 1 / 3  # Codes must prove to have this share of their room. More re-encodes more.
_ATTEMPTS = 5  # The collection is encoded at most this many times. More fall back to exact later.
# For speed, codes get this many more bits a direction than the target needs, so that a search
# can skip more cells and still meet it. More bits would only take longer to decode.
_SPARE_BITS = 1.5


class BudgetPlanner(Generic[Codes]):
    """A planner for a packed index of `budget` bytes a row.

    If `tuning` is None, there are no queries to tune the effort on, so searches scan every row.
    """

    def __init__(
        self, job: PackingJob[Codes], pool: QueryPool, tuning: QuerySet | None, budget: int
    ) -> None:
        self.job, self.tuning, self.budget = job, tuning, budget
        self.cells, self.family = _train(job, pool, tuning, budget)

    def fit(self, goal: RecallGoal, shortfall: float) -> tuple[PackedEngine, Codes]:
        codec = self.family.codec(self.budget)
        return self.job.encode(with_held_out_error(self.job, codec, self.budget))

    def tune(self, engine: PackedEngine, stored: Codes, goal: RecallGoal) -> PackedEngine:
        if self.tuning is None:
            return engine
        tuner = PackedTuner(self.job, engine, stored, self.tuning)
        return tuner.tuned(self.cells, affordable_loss(float(tuner.full_scan.mean())))


class RecallPlanner(Generic[Codes]):
    """A planner for the smallest packed index that meets a target recall.

    If `fastest` is true, it spends extra bytes so that searches can scan fewer rows. `limit`, if
    given, is the most bytes a row may take.
    """

    def __init__(
        self,
        job: PackingJob[Codes],
        pool: QueryPool,
        goal: RecallGoal,
        tuning: QuerySet,
        fastest: bool = False,
        limit: int | None = None,
    ) -> None:
        self.job, self.tuning, self.fastest, self.limit = job, tuning, fastest, limit
        self.tunes, self.attempts, raw = job.tunes(pool), 0, job.raw_bytes
        self.cells, self.family = _train(job, pool, tuning, limit)
        self.most = min(self.family.most_bytes, raw, limit or raw)
        # The codes must beat the goal by this much, so that tuning can trade it for speed.
        self.room = min(_MOST_ROOM, _TARGET_LOSS_SHARE * (1 - goal.target))
        if not self.tunes:
            self.room *= 0 if pool.given else _ROOM_FOR_HARDER
        self.budget = fewest_bytes(job, self.family, self.cells, tuning, goal, self.room, self.most)
        if fastest and self.tunes:
            ample = math.ceil(_bytes_for(self.family, self.budget, 1, 2**-_SPARE_BITS))
            self.budget = max(self.budget, min(ample, self.most, raw // 2))

    def fit(self, goal: RecallGoal, shortfall: float) -> tuple[PackedEngine, Codes]:
        """Encode all rows, retrying with longer codes until a scan of every row meets the goal.

        Returns the engine and the encoded rows.
        """
        job, count = self.job, len(self.job.matrix)
        while True:
            if shortfall:
                self._add_bytes(goal, shortfall)
            codec = self.family.codec(self.budget)
            saves = size_of(codec.arrays) + count * self.budget < count * job.raw_bytes
            if not saves and self.limit is None:
                raise Unpackable(
                    f"for a recall of {goal.target:g}, the codes and their model would be no "
                    "smaller"
                )
            engine, stored = job.encode(with_held_out_error(job, codec, self.budget))
            tuner = PackedTuner(job, engine, stored, self.tuning)
            self.full_scan = tuner.full_scan
            reserved = 0 if self.budget == self.most else _LEAST_ROOM * self.room
            if (shortfall := reserved - goal.surplus(self.full_scan)) <= 0:
                self.tuner = tuner
                return engine, stored
            del engine, stored, tuner

    def tune(self, engine: PackedEngine, stored: Codes, goal: RecallGoal) -> PackedEngine:
        tuner = self.tuner
        del self.tuner  # It holds the codes, and another fit may need their memory.
        if not self.tunes:
            return engine
        full, spare = float(self.full_scan.mean()), goal.surplus(self.full_scan)
        return tuner.tuned(self.cells, spare if self.fastest else min(spare, affordable_loss(full)))

    def _add_bytes(self, goal: RecallGoal, shortfall: float) -> None:
        """Raise the bytes a row by the amount estimated to recover `shortfall` in recall.

        The increase is doubled for each earlier failure. Raises Unpackable or InputError if no size
        or attempt is left.
        """
        log.info("%d bytes a vector fall %.4f short of the target", self.budget, shortfall)
        budget, full = self.budget, float(self.full_scan.mean())
        hopeless = budget >= self.most and full < goal.target + shortfall
        if hopeless or self.attempts + 1 == _ATTEMPTS:
            if self.limit is not None and self.limit < self.job.raw_bytes:
                raise InputError(
                    f"A recall of {goal.target:g} cannot be shown within {self.limit:,} bytes a "
                    f"vector: scanning every row gives {full:.4f}, and the lower end of its "
                    "interval must reach the target. Allow more bytes, or ask for a lower recall."
                )
            raise Unpackable(f"no code reached a recall of {goal.target:g}")
        misses = max(1 - full, 1e-4)
        step = _bytes_for(self.family, budget, misses, misses - shortfall - self.room / 2) - budget
        self.budget = min(self.most, budget + max(1, math.ceil(step)) * 2**self.attempts)
        self.attempts += 1


def _train(
    job: AnyJob, pool: QueryPool, tuning: QuerySet | None, budget: int | None
) -> tuple[Cells, CodecFamily]:
    """Fit the cells and the principal directions to a sample of the rows.

    Returns the cells, and a `CodecFamily` that makes a codec of any size from them.
    """
    count = cell_count(len(job.copies.distinct), budget)
    for _ in track([None], "Finding cells and directions"):
        points = job.sample(pool, count)
        cells = job.cells(points, count, tuning if job.tunes(pool) else None)
        if tuning is not None:
            cells = with_clumps(cells, points, job.hubs(tuning).points, most_cells(budget))
        family = fit_family(job.space, points, cells)
    return cells, family


def _bytes_for(family: CodecFamily, budget: int, misses: float, wanted: float) -> float:
    """Estimate the bytes a row needed to bring the miss rate (1 - recall) to `wanted`.

    `misses` is the miss rate at `budget` bytes. One more bit for each coded direction about halves
    it.
    """
    directions = min(int(np.count_nonzero(family.variances)), 4 * budget)
    return budget + directions / 8 * math.log2(misses / max(wanted, misses / 8))

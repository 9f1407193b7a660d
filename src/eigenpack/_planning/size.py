"""Finding the fewest bytes that meet a recall: a forecast, which a trial or two then corrects."""

from __future__ import annotations

import logging
import math

import numpy as np

from .._codec.cells import Cells
from .._codec.training import CodecFamily
from .._core.blocks import take
from .._core.progress import track
from .._engines.engine import PickedRows, hidden_or_none
from .._engines.packed import pack_rows
from .certify import RecallGoal
from .forecast import Forecast
from .job import AnyJob
from .query_pool import QuerySet
from .rehearsal import full_scan_recalls, rehearsed

log = logging.getLogger("eigenpack")

_TRIAL_QUERIES = 1200  # A trial encodes the neighbours of this many queries. More are surer.
_TRIAL_VALUES = 30_000_000  # Those rows hold at most about this many values. More take memory.
_FEWEST_TRIAL_QUERIES = 100  # However wide the rows are, it has this many queries.
_TRIALS = 8  # At most this many sizes are tried. More can save a byte.
# The forecast is trusted if a trial's miss rate was within this factor of the one that is wanted.
# More tries fewer sizes, and strays further from the fewest bytes.
_NEAR = 1.4
# However wrong the forecast is, the next trial moves by this share of the size, or of the range of
# sizes that is left. More narrows that range sooner, and overshoots more.
_LEAST_STEP = 0.15


def fewest_bytes(
    job: AnyJob,
    family: CodecFamily,
    cells: Cells,
    tuning: QuerySet,
    goal: RecallGoal,
    room: float,
    most: int,
) -> int:
    """Estimate the fewest bytes a row, up to `most`, that exceed the goal by `room` in recall."""

    def passes(recalls: np.ndarray) -> bool:
        return goal.surplus(recalls) >= room

    forecast, trial = Forecast(family, cells, tuning), _Trial(job, tuning)
    low, high = 1, most  # `low` bytes fall short, and `high` bytes are not known to.
    budget = forecast.budget_for(passes, low, high)
    for _ in track(range(_TRIALS), "Choosing the size"):
        recalls = trial.recalls(family, budget)
        misses, spare = 1 - float(recalls.mean()), goal.surplus(recalls) - room
        log.debug("%d bytes a vector give a recall near %.4f", budget, 1 - misses)
        forecast.correct(budget, recalls)
        if misses / _NEAR < misses + spare < misses * _NEAR:
            return forecast.budget_for(passes, low, high)
        low, high = (low, budget) if spare >= 0 else (budget, high)
        if high - low <= 1:
            break
        step = math.ceil(_LEAST_STEP * min(high - low, budget))
        highest = high - step if high < most or spare >= 0 else high
        budget = min(max(forecast.budget_for(passes, low, high), low + step), highest)
    return high


class _Trial:
    """The rows nearest to some of the tuning queries, on which to try codes of several sizes.

    Nearly all wrong hits come from those rows, so the others need not be encoded.
    """

    def __init__(self, job: AnyJob, tuning: QuerySet) -> None:
        each = sum(kind.rows.shape[1] for kind in tuning.kinds)
        room = max(_TRIAL_VALUES // job.space.width, _FEWEST_TRIAL_QUERIES * each)
        if len(job.copies.distinct) > room:
            tuning = tuning[: room // each]
        self._copies, self._queries = job.copies, tuning[:_TRIAL_QUERIES]
        self._rows = np.unique(np.concatenate([kind.rows.ravel() for kind in self._queries.kinds]))
        self._matrix = take(job.matrix, self._rows)

    def recalls(self, family: CodecFamily, budget: int) -> np.ndarray:
        """Return each query's recall, if those rows take `budget` bytes and are all scanned."""
        engine, stored = pack_rows(family.codec(budget), self._matrix)
        search, groups = engine.searcher([PickedRows(stored)]), self._rows.astype(np.int32)
        depth = min(self._queries.k, *(kind.rows.shape[1] for kind in self._queries.kinds))

        def scan(queries: np.ndarray, k: int, lists: np.ndarray | None) -> np.ndarray:
            found = search(queries, depth, 1.0, hidden_or_none(groups, lists))[0]
            return self._copies.repeated(self._rows[found], k)

        def inspect(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return engine.inspect(stored, queries, self._rows.searchsorted(rows))

        return full_scan_recalls(self._queries, rehearsed(self._queries, inspect, scan), scan)

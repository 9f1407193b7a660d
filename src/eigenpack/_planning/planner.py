"""Choosing the bytes and the search effort, and measuring the outcome on other queries."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._codec.space import Space
from .._codec.training import CodecFamily, cell_count, fit_family, sample_size
from .._core.blocks import take
from .._core.container import size_of
from .._core.progress import track
from .._engines.engine import Pick
from .._engines.packed import Effort, PackedEngine, PackedRows, pack_rows
from .measurement import Measurement, measurement
from .truth import GroundTruth, Search, ground_truth, interval

log = logging.getLogger("eigenpack")

_SMALL = 10_000  # rows: a smaller collection is all trained on, and all scanned
_MOST_LOSS = 0.008  # of recall, that the default effort may give up for speed
_POOL_VALUES = 30_000_000
_ATTEMPTS = 5


@dataclass(frozen=True)
class Plan:
    engine: PackedEngine
    stored: PackedRows
    measured: Measurement


class Unpackable(Exception):
    """Says why the vectors have to be stored exactly."""


@dataclass(frozen=True)
class Job:
    space: Space
    matrix: np.ndarray
    queries: np.ndarray | None
    k: int
    rng: np.random.Generator

    def prepare(self, questions: int, budget: int | None) -> tuple[CodecFamily, np.ndarray]:
        """Train, and draw the queries: the user's, or rows that the training did not see."""
        count, width = self.matrix.shape
        cells = cell_count(count, budget)
        wanted = sample_size(cells, width)
        drawn = self.rng.choice(count, min(count, wanted + questions), replace=False)
        if self.queries is not None:
            asked = self.rng.permutation(len(self.queries))[:questions]
            training = drawn[:wanted]
        elif count < _SMALL:
            asked, training = drawn[:questions], drawn
        else:
            asked, training = np.split(drawn, [min(questions, count * 2 // 5)])
        for _ in track([None], "Finding cells and directions"):
            family = fit_family(
                self.space, self.space.place(self.matrix, np.sort(training)), cells, self.rng
            )
        return family, asked

    def truth(self, asked: np.ndarray, beyond: int = 1) -> GroundTruth:
        source = self.matrix if self.queries is None else self.queries
        own = asked if self.queries is None else None
        return ground_truth(self.space, self.matrix, take(source, asked), own, self.k, beyond)


def plan_for_budget(job: Job, budget: int) -> Plan:
    family, asked = job.prepare(1600, budget)
    engine, stored = pack_rows(family.codec(budget), job.matrix, "Encoding")
    truth = job.truth(asked)
    tuning = len(truth) * 3 // 8 if len(stored) >= _SMALL and len(truth) >= 200 else 0
    if tuning:
        engine = _tuned(engine, stored, truth[:tuning], lambda recalls: True)
    recalls = truth[tuning:].recalls(_searcher(engine, stored))
    return Plan(engine, stored, measurement(recalls, truth.k, job.queries is not None, None))


def plan_for_recall(job: Job, target: float) -> Plan:
    count, width = job.matrix.shape
    raw_bytes = count * width * job.matrix.dtype.itemsize
    size = 2000 if target < 0.995 else 4000
    family, asked = job.prepare(4 * size, None)
    size = min(size, len(asked) // 2)
    if size < 2 or interval(np.ones(size), min(job.k, count))[0] < target:
        source = "rows" if job.queries is None else "queries"
        raise Unpackable(f"{len(asked):,} {source} are too few to show a recall of {target:g}")
    tuning = job.truth(asked[:size], beyond=max(20, job.k))
    checks = [asked[start : start + size] for start in range(size, len(asked) - size + 1, size)]
    # The tuning queries must clear the bar by enough that the checking ones, which are another
    # draw, will probably clear it too.
    cushion = 0.5

    def surplus(recalls: np.ndarray) -> float:
        mean, low = recalls.mean(), interval(recalls, tuning.k, size)[0]
        return float(low - min(cushion * (mean - low), 0.006 * cushion / 0.5) - target)

    allowance = min(_MOST_LOSS, 0.1 * (1 - target)) if count >= _SMALL else 0.0
    most = min(family.most_bytes, raw_bytes // count)
    budget = _fewest_bytes(family, tuning, lambda recalls: surplus(recalls) - allowance, most)
    for attempt in range(_ATTEMPTS):
        codec = family.codec(budget)
        if size_of(codec.arrays) + count * budget >= raw_bytes:
            raise Unpackable(
                f"for a recall of {target:g}, the codes and their model would be no smaller"
            )
        engine, stored = pack_rows(codec, job.matrix, "Encoding")
        recalls = tuning.recalls(_searcher(engine, stored))
        shortfall = -surplus(recalls)
        if shortfall <= 0:
            if count >= _SMALL:
                engine = _tuned(engine, stored, tuning, lambda recalls: surplus(recalls) >= 0)
            truth = job.truth(checks.pop(0) if len(checks) > 1 else checks[0])
            recalls = truth.recalls(_searcher(engine, stored))
            measured = measurement(recalls, truth.k, job.queries is not None, target)
            if measured.recall_interval[0] >= target:
                return Plan(engine, stored, measured)
            shortfall = target - measured.recall_interval[0]
        log.info("%d bytes a vector fall %.4f short of the target", budget, shortfall)
        if budget >= most:
            break
        cushion += 0.25
        misses = max(1 - float(recalls.mean()), 1e-4)
        step = _bytes_for(family, budget, misses, misses - shortfall - allowance / 2) - budget
        budget = min(most, budget + max(1, math.ceil(step)) * 2**attempt)
        del engine, stored
    raise Unpackable(f"no code reached a recall of {target:g}")


def _searcher(engine: PackedEngine, stored: PackedRows) -> Search:
    search = engine.searcher([Pick(stored)])
    return lambda queries, k: search(queries, k, 1.0)[0]


def _bytes_for(family: CodecFamily, budget: int, misses: float, wanted: float) -> float:
    """A first guess: one more bit for each coded direction about halves the misses."""
    directions = min(int(np.count_nonzero(family.variances)), 4 * budget)
    return budget + directions / 8 * math.log2(misses / max(wanted, misses / 8))


def _fewest_bytes(
    family: CodecFamily, truth: GroundTruth, surplus: Callable[[np.ndarray], float], most: int
) -> int:
    """Tries each size on a pool of the queries' nearest rows, which hold nearly all mistakes."""
    room = max(_POOL_VALUES // family.space.width, truth.rows.shape[1] * 100)
    if len(truth.matrix) > room:
        truth = truth[: room // truth.rows.shape[1]]
    own = [] if truth.own_rows is None else [truth.own_rows]
    pool_rows = np.unique(np.concatenate([truth.rows.ravel(), *own]))
    pool = take(truth.matrix, pool_rows)

    low, high = 1, most  # low falls short; high is the least that is not known to
    budget = min(max(2, round(0.2 / float(family.variances @ family.variances + 1e-9))), most)
    tried: list[tuple[int, float]] = []
    for _ in track(range(12), "Choosing the size"):
        search = _searcher(*pack_rows(family.codec(budget), pool))
        recalls = truth.recalls(lambda queries, k: pool_rows[search(queries, k)])  # noqa: B023
        spare, misses = surplus(recalls), max(1 - float(recalls.mean()), 1e-5)
        log.debug("%d bytes a vector give a recall near %.4f", budget, 1 - misses)
        low, high = (low, budget) if spare >= 0 else (budget, high)
        if high - low <= max(1, high // 40) or 0 <= spare < 0.03 * misses:
            break
        guess = _bytes_for(family, budget, misses, misses + spare)
        if tried and (tried[-1][0] - budget) * (tried[-1][1] - misses) < 0:
            slope = (tried[-1][0] - budget) / math.log(tried[-1][1] / misses)
            guess = budget + slope * math.log(max(misses + spare, misses / 8) / misses)
        tried.append((budget, misses))
        budget = min(
            max(math.ceil(guess), budget // 3, low + 1), high - (high < most or spare >= 0)
        )
    return high


def _tuned(
    engine: PackedEngine,
    stored: PackedRows,
    truth: GroundTruth,
    holds: Callable[[np.ndarray], bool],
) -> PackedEngine:
    """The least effort that loses little against a full scan, and for which `holds` stays true."""

    def with_effort(share: float, margin: float) -> PackedEngine:
        return replace(engine, effort=Effort(share, margin, truth.k + (truth.own_rows is not None)))

    full = float(truth.recalls(_searcher(engine, stored)).mean())
    allowance = min(_MOST_LOSS, max(0.15 * (1 - full), 0.0005))

    def passes(candidate: PackedEngine, part_of_allowance: float) -> bool:
        recalls = truth.recalls(_searcher(candidate, stored))
        return full - recalls.mean() <= part_of_allowance * allowance and holds(recalls)

    widest = engine.effort.margin
    share = _least(
        lambda value: passes(with_effort(value, widest), 0.75), 256 / len(stored), 1.0, 6
    )
    margin = _least(lambda value: passes(with_effort(share, value), 1.0), 1.2, widest, 4)
    return with_effort(share, margin)


def _least(passes: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """Bisection on a logarithmic scale; `high` is taken to pass."""
    for _ in track(range(steps), "Tuning the search"):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high

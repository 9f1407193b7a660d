"""Choosing the bytes and the search effort, and measuring the outcome on other queries."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._codec.space import Space
from .._codec.training import CodecFamily, cell_count, fit_family, sample_size
from .._core.blocks import take
from .._core.container import size_of
from .._core.progress import track
from .._engines.engine import Pick, hiding
from .._engines.packed import Effort, PackedEngine, PackedRows, pack_rows
from .copies import Copies, find_copies
from .measurement import Measurement, measurement
from .questions import Questions, Trial
from .truth import Answer, interval

log = logging.getLogger("eigenpack")

_SMALL = 10_000  # rows: a smaller collection is all trained on, and all scanned
_MOST_LOSS = 0.008  # of recall, that the default effort may give up for speed
_LOSS_SHARE = 0.15  # nor more than this share of the misses that the code itself causes
_POOL_VALUES = 30_000_000  # in the rows on which sizes are tried: more is slower, and surer
_ATTEMPTS = 5  # to encode the whole collection, before it is stored exactly
# Queries that choose the bytes, and that check them. More narrow the interval, which saves bytes.
_QUERIES, _QUERIES_NEAR_ONE = 2000, 4000
_BUDGET_QUERIES, _BUDGET_TUNING_SHARE, _FEWEST_TO_TUNE = 1600, 3 / 8, 200
# The tuning queries must clear the bar by this share of their interval's reach, so that the
# checking ones, which are another draw, will probably clear it too. Each failure adds half again.
_CUSHION, _WIDEST_REACH = 0.5, 0.012
_FEWEST_SCANNED, _LEAST_MARGIN = 256, 1.2  # the lowest effort that is tried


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

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.space, self.matrix)

    def questions(self, wanted: int) -> Questions:
        large = len(self.matrix) >= _SMALL
        return Questions(
            self.space, self.matrix, self.copies, self.queries, self.k, wanted, self.rng, large
        )

    def train(self, questions: Questions, budget: int | None) -> CodecFamily:
        """On distinct rows, and not on those that stand in for queries."""
        rows = self.copies.distinct
        cells = cell_count(len(rows), budget)
        if questions.held_out is not None:
            rows = np.setdiff1d(rows, questions.held_out, assume_unique=True)
        size = min(len(rows), sample_size(cells, self.space.width))
        points = self.space.place(self.matrix, np.sort(self.rng.choice(rows, size, replace=False)))
        for _ in track([None], "Finding cells and directions"):
            family = fit_family(self.space, points, cells, self.rng)
        return family

    def tunes(self, questions: Questions) -> bool:
        """Cells that were fitted to the queries would flatter a partial scan."""
        return len(self.matrix) >= _SMALL and questions.held_out is not None

    def answer(self, engine: PackedEngine, stored: PackedRows) -> Answer:
        search, groups = engine.searcher([Pick(stored)]), self.copies.first_of
        return lambda queries, k, lists: search(queries, k, 1.0, hiding(groups, lists))[0]


def plan_for_budget(job: Job, budget: int) -> Plan:
    questions = job.questions(_BUDGET_QUERIES)
    engine, stored = pack_rows(job.train(questions, budget).codec(budget), job.matrix, "Encoding")
    count = questions.count
    if job.tunes(questions) and count >= _FEWEST_TO_TUNE:
        tuning = questions.draw(int(count * _BUDGET_TUNING_SHARE))
        engine, count = _tuned(job, engine, stored, tuning, lambda _: True), count - len(tuning)
    measured = measurement(questions, questions.draw(count), job.answer(engine, stored), None)
    return Plan(engine, stored, measured)


def plan_for_recall(job: Job, target: float) -> Plan:
    count, width = job.matrix.shape
    raw_bytes = count * width * job.matrix.dtype.itemsize
    questions = job.questions(2 * (_QUERIES if target < 0.995 else _QUERIES_NEAR_ONE))
    size = questions.count // 2
    if size < 2 or interval(np.ones(size), min(job.k, count))[0] < target:
        source = (
            "queries"
            if questions.given
            else "rows"
            if questions.count == count
            else "distinct rows"
        )
        raise Unpackable(f"{questions.count:,} {source} are too few to show a recall of {target:g}")
    family = job.train(questions, None)
    tuning, check = questions.draw(size), None
    cushion = _CUSHION

    def surplus(recalls: np.ndarray) -> float:
        mean, low = recalls.mean(), interval(recalls, tuning.k, size)[0]
        return float(low - cushion * min(mean - low, _WIDEST_REACH) - target)

    allowance = min(_MOST_LOSS, 0.1 * (1 - target)) if job.tunes(questions) else 0.0
    most = min(family.most_bytes, raw_bytes // count)
    budget = _fewest_bytes(job, family, tuning, lambda recalls: surplus(recalls) - allowance, most)
    for attempt in range(_ATTEMPTS):
        codec = family.codec(budget)
        if size_of(codec.arrays) + count * budget >= raw_bytes:
            raise Unpackable(
                f"for a recall of {target:g}, the codes and their model would be no smaller"
            )
        engine, stored = pack_rows(codec, job.matrix, "Encoding")
        recalls = tuning.recalls(job.answer(engine, stored))
        shortfall, misses = -surplus(recalls), 1 - float(recalls.mean())
        if shortfall <= 0:
            if job.tunes(questions):
                engine = _tuned(job, engine, stored, tuning, lambda r: surplus(r) >= 0, recalls)
            check = questions.draw(size) if check is None else questions.redraw(size) or check
            measured = measurement(questions, check, job.answer(engine, stored), target)
            if measured.recall_interval[0] >= target:
                return Plan(engine, stored, measured)
            shortfall, misses = target - measured.recall_interval[0], 1 - measured.recall
        log.info("%d bytes a vector fall %.4f short of the target", budget, shortfall)
        if budget >= most:
            break
        cushion += _CUSHION / 2
        misses = max(misses, 1e-4)
        step = _bytes_for(family, budget, misses, misses - shortfall - allowance / 2) - budget
        budget = min(most, budget + max(1, math.ceil(step)) * 2**attempt)
        del engine, stored
    raise Unpackable(f"no code reached a recall of {target:g}")


def _bytes_for(family: CodecFamily, budget: int, misses: float, wanted: float) -> float:
    """A first guess: one more bit for each coded direction about halves the misses."""
    directions = min(int(np.count_nonzero(family.variances)), 4 * budget)
    return budget + directions / 8 * math.log2(misses / max(wanted, misses / 8))


def _fewest_bytes(
    job: Job, family: CodecFamily, trial: Trial, surplus: Callable[[np.ndarray], float], most: int
) -> int:
    """Tries each size on a pool of the queries' nearest rows, which hold nearly all mistakes."""
    each = sum(kind.rows.shape[1] for kind in trial.kinds)
    room = max(_POOL_VALUES // family.space.width, 100 * each)
    if len(job.copies.distinct) > room:
        trial = trial[: room // each]
    pool_rows = np.unique(np.concatenate([kind.rows.ravel() for kind in trial.kinds]))
    pool, groups = take(job.matrix, pool_rows), pool_rows.astype(np.int32)
    depth = min(trial.k, *(kind.rows.shape[1] for kind in trial.kinds))

    def recalls_at(budget: int) -> np.ndarray:
        engine, stored = pack_rows(family.codec(budget), pool)
        search = engine.searcher([Pick(stored)])
        return trial.recalls(
            lambda queries, k, lists: job.copies.repeated(
                pool_rows[search(queries, depth, 1.0, hiding(groups, lists))[0]], k
            )
        )

    low, high = 1, most  # low falls short; high is the least that is not known to
    budget = min(max(2, round(0.2 / float(family.variances @ family.variances + 1e-9))), most)
    tried: list[tuple[int, float]] = []
    for _ in track(range(12), "Choosing the size"):
        recalls = recalls_at(budget)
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
    job: Job,
    engine: PackedEngine,
    stored: PackedRows,
    trial: Trial,
    holds: Callable[[np.ndarray], bool],
    full_scan: np.ndarray | None = None,
) -> PackedEngine:
    """The least effort that loses little against a full scan, and for which `holds` stays true."""

    def with_effort(share: float, margin: float) -> PackedEngine:
        return replace(engine, effort=Effort(share, margin, trial.k))

    if full_scan is None:
        full_scan = trial.recalls(job.answer(engine, stored))
    full = float(full_scan.mean())
    allowance = min(_MOST_LOSS, max(_LOSS_SHARE * (1 - full), 0.0005))

    def passes(candidate: PackedEngine, part_of_allowance: float) -> bool:
        recalls = trial.recalls(job.answer(candidate, stored))
        return full - recalls.mean() <= part_of_allowance * allowance and holds(recalls)

    widest, fewest = engine.effort.margin, _FEWEST_SCANNED / len(stored)
    share = _least(lambda value: passes(with_effort(value, widest), 0.75), fewest, 1.0, 6)
    margin = _least(lambda value: passes(with_effort(share, value), 1.0), _LEAST_MARGIN, widest, 4)
    return with_effort(share, margin)


def _least(passes: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """Bisection on a logarithmic scale; `high` is taken to pass."""
    for _ in track(range(steps), "Tuning the search"):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high

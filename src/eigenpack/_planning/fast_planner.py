"""Choosing the fast engine's cells, head and effort for the least counted work at a recall."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from .._codec.cells import FEWEST_A_CELL, MAX_CELLS, Cells, cell_count, fit_cells
from .._codec.fast import Axes, Bodies, fast_codec, fit_axes, row_bytes
from .._core.progress import track
from .._engines.fast import FastEngine, FastRows, encode_bodies, with_heads
from .._engines.reach import Reach
from .._kernels import GROUP, TILE, padded
from .job import Goal, Job, Plan, Unpackable, least
from .measurement import measurement
from .questions import Questions, Trial
from .routing import Routing, fit_routing

log = logging.getLogger("eigenpack")

# Work is counted in bytes of head scanned. These are what other steps cost in that unit, from
# profiles of batches and of single queries. They decide only which index is fastest.
_RANKING = 1.7  # for a cell, over a row
_TURNING = 0.35  # for each value of the basis
_SCORING, _FETCHING = 14, 600  # for each byte of a body, and so many bytes more for reaching it
_SCAN_LAW = 0.45  # the rows to scan fall by this power of the number of cells
_WORTH_REFITTING = 1.5  # the cells are fitted again if the best number is off by this factor
_FIRST_VARIANCE = 0.88  # that the first head to be tried explains
_LISTS = (1.2, 1.5, 1.9, 2.5, 3.4, 5, 8, 14, 30, 80)  # rows scored for each hit, to be tried
_MISSED_BY_CELLS = 0.7  # the share of the allowed misses at which cells and heads are compared
_QUERIES_TO_CHOOSE = 1500  # the head and the list; all the tuning queries then set the share
_SHARE_DOUBT = 1.6  # the factor within which those foretell it
_ATTEMPTS = 4


@dataclass(frozen=True)
class _Layout:
    """The cells, and the rows in them."""

    cells: Cells
    bodies: Bodies
    routing: Routing


@dataclass(frozen=True)
class _Choice:
    work: float
    engine: FastEngine


def plan_fast(
    job: Job, questions: Questions, goal: Goal, tuning: Trial, budget: int | None
) -> Plan:
    """Raises Unpackable if a byte for each column is too many, or too few."""
    widths = _head_widths(job.space.width, budget)
    recall = 1 - _MISSED_BY_CELLS * (1 - goal.target)
    axes, layout = _lay_out(job, questions, tuning, recall)
    scans_all = not job.tunes(questions)

    def choose(place: int) -> _Choice | None:
        codec = fast_codec(job.space, axes, layout.cells, widths[place], layout.routing.leans)
        stored = with_heads(codec, layout.bodies)
        errors = stored.error, float(layout.bodies.errors.max())
        engine = FastEngine(codec, *errors, Reach(k=tuning.k), 1)
        routing = None if scans_all else layout.routing
        return _cheapest(job, engine, stored, goal, tuning[:_QUERIES_TO_CHOOSE], routing)

    explained = np.cumsum(axes.variances) / max(axes.variances.sum(), 1e-30)
    first = np.searchsorted(widths, np.searchsorted(explained, _FIRST_VARIANCE))
    tried: dict[int, _Choice | None] = {}
    place = min(int(first), len(widths) - 1)
    for _ in track(range(len(widths)), "Choosing the head"):
        tried[place] = choose(place)
        reached = {at: choice for at, choice in tried.items() if choice}
        best = min(reached, key=lambda at: reached[at].work, default=max(tried))
        beside = (best + 1, best - 1) if reached else (len(widths) - 1,)
        if not (untried := [at for at in beside if 0 <= at < len(widths) and at not in tried]):
            break
        place = untried[0]
    if not reached:
        raise Unpackable("a byte for each column is too coarse")
    engine = reached[best].engine
    return _checked(job, questions, goal, tuning, engine, with_heads(engine.codec, layout.bodies))


def _head_widths(columns: int, budget: int | None) -> list[int]:
    whole = padded(columns)
    steps = {padded(int(GROUP * 2 ** (step / 2.5))) for step in range(30)}
    widths = [width for width in sorted(steps) if width * 1.1 < whole] + [whole]
    if budget is not None:
        widest = 2 * (budget - row_bytes(columns, 0)) // GROUP * GROUP
        widths = sorted({min(width, widest) for width in widths})
    if widths[0] < GROUP:
        raise Unpackable("a byte for each column is over the budget")
    return widths


def _lay_out(job: Job, questions: Questions, tuning: Trial, recall: float) -> tuple[Axes, _Layout]:
    """With as many cells as balance ranking them against scanning their rows."""
    space, distinct = job.space, len(job.copies.distinct)

    def laid_out(cells: Cells) -> _Layout:
        bodies = encode_bodies(fast_codec(space, axes, cells, GROUP), job.matrix)
        return _Layout(cells, bodies, fit_routing(tuning.kinds[0], cells, bodies.cells, recall))

    count, tunes = cell_count(distinct), job.tunes(questions)
    if not tunes:  # every cell is opened, so each only adds a half-empty tile
        count = max(1, count // TILE)
    for _ in track([None], "Finding cells and directions"):
        points = job.sample(questions, count)
        cells, axes = job.cells(points, count, tuning if tunes else None), fit_axes(space, points)
    del points
    layout = laid_out(cells)
    if not tunes:
        return axes, layout
    rows = layout.routing.share_for(recall) * len(job.matrix) + len(job.matrix) / count
    ratio = (_SCAN_LAW * rows / (_RANKING * count)) ** (1 / (1 + _SCAN_LAW))
    better = max(1, min(round(ratio * count), distinct // (2 * FEWEST_A_CELL), MAX_CELLS))
    log.debug("%d cells need %.0f rows scanned; %d would balance", count, rows, better)
    if max(better / count, count / better) < _WORTH_REFITTING:
        return axes, layout
    del layout
    for _ in track([None], "Finding cells again"):
        cells = fit_cells(job.sample(questions, better), better, job.rng, cells.by_direction)
    return axes, laid_out(cells)


def _work(engine: FastEngine, count: int) -> float:
    codec, reach = engine.codec, engine.reach
    cells, columns = len(codec.arrays["leans"]), codec.space.width
    scanned = reach.share * (count + cells * TILE / 2) + _RANKING * cells
    return (
        scanned * (row_bytes(columns, codec.head_width) - row_bytes(columns, 0) + 8)
        + _TURNING * codec.head_width * columns
        + _SCORING * engine.listed * reach.k * (columns + _FETCHING)
    )


def _cheapest(
    job: Job,
    engine: FastEngine,
    stored: FastRows,
    goal: Goal,
    tuning: Trial,
    routing: Routing | None,
) -> _Choice | None:
    """Recall is taken as the product of what the cells keep and what the short list keeps, so one
    search for each length of list is enough."""
    reach, opened = engine.reach, 1.0
    if routing is not None:
        share = routing.share_for(1 - _MISSED_BY_CELLS * (1 - goal.target) / 2)
        reach = routing.reach(max(share, 1 / len(stored)), tuning.k)
        opened = routing.recall_at(reach.share)
    best, last = None, 0.0
    for listed in _LISTS:
        tried = replace(engine, reach=reach, listed=listed)
        recalls = tuning.recalls(job.answer(tried, stored))
        mean = float(recalls.mean())
        needed = opened * (mean - goal.surplus(recalls)) / max(mean, 1e-9)
        if needed < 1 or (routing is None and needed == 1):
            if routing is not None:
                share = max(routing.share_for(needed), 1 / len(stored))
                tried = replace(tried, reach=replace(reach, share=share))
            work = _work(tried, len(stored))
            log.debug(
                "head %d, list %g: %.4f, work %.0f", stored.codec.head_width, listed, mean, work
            )
            if best and work >= best.work:
                break
            best = _Choice(work, tried)
        elif mean <= last:
            break
        last = mean
    return best


def _checked(
    job: Job, questions: Questions, goal: Goal, tuning: Trial, engine: FastEngine, stored: FastRows
) -> Plan:
    """Sets the effort by searching, and measures it on other queries."""
    for _ in range(_ATTEMPTS):
        engine = _settled(job, engine, stored, goal, tuning, job.tunes(questions))
        check = questions.check(goal.size)
        measured = measurement(questions, check, job.answer(engine, stored), goal.target)
        if measured.recall_interval[0] >= goal.target:
            return Plan(engine, stored, measured)
        goal, engine = goal.stricter().stricter(), replace(engine, listed=engine.listed * 1.1)
    raise Unpackable("no effort reached the target")


def _settled(
    job: Job, engine: FastEngine, stored: FastRows, goal: Goal, tuning: Trial, partial: bool
) -> FastEngine:
    def holds(candidate: FastEngine) -> bool:
        return goal.surplus(tuning.recalls(job.answer(candidate, stored))) >= 0

    def scanning(share: float) -> FastEngine:
        return replace(engine, reach=replace(engine.reach, share=share))

    for _ in range(_ATTEMPTS):
        share = engine.reach.share
        if holds(ample := scanning(share * _SHARE_DOUBT if partial else share)):
            if not partial:
                return ample
            low, high = share / _SHARE_DOUBT, ample.reach.share
            return scanning(least(lambda value: holds(scanning(value)), low, high, 5))
        engine = replace(ample, listed=engine.listed * 1.25)
    raise Unpackable("no effort reached the target")

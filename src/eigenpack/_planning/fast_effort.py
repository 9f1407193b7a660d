"""The least effort at which a fast engine meets a recall, and the work that it is counted as."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from .._codec.fast import row_bytes
from .._engines.fast import FastEngine, FastRows
from .._engines.links import node_bytes
from .._kernels import TILE
from .job import Goal, Job, Plan, Unpackable, least
from .measurement import measurement
from .questions import Questions, Trial
from .routing import Routing

log = logging.getLogger("eigenpack")

# Work is counted in bytes of head scanned. These are what other steps cost in that unit, from
# profiles of batches and of single queries. They decide only which index is fastest.
RANKING = 1.7  # for a cell, over a row
_TURNING = 0.35  # for each value of the basis
_SCORING, _FETCHING = 7.5, 450  # for each byte of a body, and so many bytes more for reaching it
_WALKING, _REACHING = 1.3, 700  # the same for a head that a walk meets
_NEW_SHARE, _STEPS_MORE = 0.55, 2  # of a row's links, that lead to new rows; steps beyond the beam
_USUAL_DEGREE = 20
_LISTS = (1.2, 1.5, 1.9, 2.5, 3.4, 5, 8, 14, 30, 80)  # rows scored for each hit, to be tried
_IDLE_LISTS = 4  # times longer with no gain, before giving up: copies of one row can fill a list
_LISTS_TO_WALK = 3  # of those, that are tried with links
_MISSED_BY_CELLS = 0.7  # the share of the allowed misses at which cells and heads are compared
_SHARE_DOUBT = 1.6  # the factor within which a few queries foretell the share, or the beam
_WIDEST_BEAM = 1000  # that is planned for: native/fast_search.cpp scans from twice that
_ATTEMPTS = 4


@dataclass(frozen=True)
class Choice:
    work: float
    engine: FastEngine
    stored: FastRows


def aim_of_cells(goal: Goal) -> float:
    """The share of the true neighbours whose cells should be opened."""
    return 1 - _MISSED_BY_CELLS * (1 - goal.target)


def _work(engine: FastEngine, scanned: float) -> float:
    codec = engine.codec
    cells, columns = len(codec.arrays["leans"]), codec.space.width
    return (
        (scanned + RANKING * cells)
        * (row_bytes(columns, codec.head_width) - row_bytes(columns, 0) + 8)
        + _TURNING * codec.head_width * columns
        + _SCORING * engine.listed * engine.reach.k * (columns + _FETCHING)
    )


def _scan_work(engine: FastEngine, count: int) -> float:
    return _work(
        engine, engine.reach.share * (count + len(engine.codec.arrays["leans"]) * TILE / 2)
    )


def _step_work(engine: FastEngine, degree: float) -> float:
    return _NEW_SHARE * degree * _WALKING * (node_bytes(engine.codec.head_width) + _REACHING)


def could_walk(scan: Choice) -> bool:
    """Whether a walk of just one step for each hit would be less work. Linking takes long."""
    engine = scan.engine
    return (
        _work(engine, 0) + (engine.reach.k + _STEPS_MORE) * _step_work(engine, _USUAL_DEGREE)
        < scan.work
    )


def cheapest_walk(
    job: Job, engine: FastEngine, stored: FastRows, goal: Goal, tuning: Trial, limit: float
) -> Choice | None:
    """None unless it meets the goal in less work than the limit. A walk misses other rows than a
    scan does, so longer lists than the engine's are tried too."""
    links, cells = stored.arrays["links"], np.bincount(stored.arrays["cells"])
    degree = np.count_nonzero(links < len(links)) / len(stored)
    step = _step_work(engine, degree)
    best = None
    for listed in _LISTS[_LISTS.index(engine.listed) :][:_LISTS_TO_WALK]:
        tried = replace(engine, listed=listed)
        fixed = _work(tried, float(cells @ cells) / len(stored)) + _STEPS_MORE * step
        widest = int(min((limit - fixed) / max(step, 1), _WIDEST_BEAM))
        if beam := _least_beam(job, tried, stored, goal, tuning, 0, widest):
            limit = fixed + beam * step
            log.debug(
                "head %d, list %g, beam %d: work %.0f", engine.codec.head_width, listed, beam, limit
            )
            best = Choice(limit, replace(tried, beam=beam), stored)
        elif best:
            break
    return best


def _least_beam(
    job: Job, engine: FastEngine, stored: FastRows, goal: Goal, tuning: Trial, low: int, high: int
) -> int:
    """Above `low`, or 0 if `high` is too narrow."""

    def holds(beam: int) -> bool:
        return goal.surplus(tuning.recalls(job.answer(replace(engine, beam=beam), stored))) >= 0

    if high <= low or not holds(high):
        return 0
    while high - low > max(1, high // 30):
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def cheapest_scan(
    job: Job,
    engine: FastEngine,
    stored: FastRows,
    goal: Goal,
    tuning: Trial,
    routing: Routing | None,
) -> Choice | None:
    """Recall is taken as the product of what the cells keep and what the short list keeps, so one
    search for each length of list is enough."""
    reach, opened = engine.reach, 1.0
    if routing is not None:
        share = routing.share_for(1 - _MISSED_BY_CELLS * (1 - goal.target) / 2)
        reach = routing.reach(max(share, 1 / len(stored)), tuning.k)
        opened = routing.recall_at(reach.share)
    best, last, gained = None, 0.0, _LISTS[0]
    for listed in _LISTS:
        tried = replace(engine, reach=reach, listed=listed)
        recalls = tuning.recalls(job.answer(tried, stored))
        mean = float(recalls.mean())
        needed = opened * (mean - goal.surplus(recalls)) / max(mean, 1e-9)
        if needed < 1 or (routing is None and needed == 1):
            if routing is not None:
                share = max(routing.share_for(needed), 1 / len(stored))
                tried = replace(tried, reach=replace(reach, share=share))
            work = _scan_work(tried, len(stored))
            log.debug(
                "head %d, list %g: %.4f, work %.0f", stored.codec.head_width, listed, mean, work
            )
            if best and work >= best.work:
                break
            best = Choice(work, tried, stored)
        elif mean > last:
            last, gained = mean, listed
        elif listed > _IDLE_LISTS * gained:
            break
    return best


def checked(
    job: Job, questions: Questions, goal: Goal, tuning: Trial, engine: FastEngine, stored: FastRows
) -> Plan:
    """Sets the effort by searching, and measures it on other queries.

    With links, the scan's effort is set too: it serves filters, and rows that are added.
    """
    for _ in range(_ATTEMPTS):
        beam = engine.beam
        engine = _settled(job, replace(engine, beam=0), stored, goal, tuning, job.tunes(questions))
        if beam:
            bounds = int(beam / _SHARE_DOUBT), min(4 * beam, _WIDEST_BEAM)
            engine = replace(engine, beam=_least_beam(job, engine, stored, goal, tuning, *bounds))
        check = questions.check(goal.size)
        measured = measurement(questions, check, job.answer(engine, stored), goal.target)
        if measured.recall_interval[0] >= goal.target:
            return Plan(engine, stored, measured)
        goal = goal.stricter(goal.target - measured.recall_interval[0])
        engine = replace(engine, listed=engine.listed * 1.1)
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

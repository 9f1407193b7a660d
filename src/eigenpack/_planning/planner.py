"""Choosing between a packed, fast or exact index, and how many queries tune and check it."""

from __future__ import annotations

import logging

from .._core.errors import InputError, notify
from .._engines.engine import Rows
from .._engines.sketching import plan_exact
from .certify import RecallGoal
from .fit_codes import BudgetPlanner, RecallPlanner
from .fit_fast import FastPlanner
from .job import Codes, PackingJob, Unpackable
from .measurement import Measurement
from .steps import Plan, fit_tune_certify

log = logging.getLogger("eigenpack")

# This many queries tune the settings, and as many check them. More narrow the interval, which
# saves bytes or effort, and take longer to answer.
_QUERIES = 2000
_MORE_QUERIES = 4000  # This many are used for a target near 1, and at most for speed.
_NEAR_ONE = 0.995  # A target counts as near 1 from here. Lower spends those queries more often.
_ROWS_A_QUERY = 25  # For speed, one row in this many is a query. Fewer leave less to fit cells to.
_BUDGET_QUERIES = 1600  # A budget takes this many queries in all, with the same trade as above.
_BUDGET_TUNING_SHARE = 3 / 8  # This share of them tunes. More widens the stated interval.
_FEWEST_TO_TUNE = 200  # With fewer queries every row is scanned. Lower tunes on more noise.


def planned(
    job: PackingJob[Codes], target: float | None, budget: int | None, fastest: bool
) -> Plan[Codes | Rows]:
    """Build an index for a `target` recall, a `budget` of bytes a row, or both.

    If `fastest` is true, the target is met with the fastest search instead of the fewest bytes. The
    rows are stored exactly if neither limit is given, if there is only a budget and the originals
    fit in it, or if no compressed form meets the target. In that last case, InputError is raised if
    the originals exceed the budget.
    """
    plan: Plan[Codes | Rows] | None = None
    note, raw = "", job.raw_bytes
    fits_whole = budget is None or raw <= budget
    if target == 1:
        if not fits_whole:
            raise InputError(
                f"A recall of 1 needs the vectors whole: {raw:,} bytes, not {budget:,}."
            )
        note = "Only exact storage has a recall of 1."
    elif target is not None:
        try:
            plan = _for_speed(job, target, budget) if fastest else _for_recall(job, target)
        except Unpackable as reason:
            if not fits_whole:
                raise InputError(
                    f"The recall cannot be met within {budget:,} bytes a vector: {reason}. "
                    "Give only one of the two."
                ) from None
            notify(note := f"The vectors are stored exactly: {reason}.")
    elif budget is not None and not fits_whole:
        plan = _for_budget(job, budget)
    elif budget is not None:
        note = f"The vectors fit whole in {budget:,} bytes."
    if plan is not None:
        if plan.measured.note:
            notify(plan.measured.note)
        return plan
    engine = plan_exact(job.space, job.matrix, job.rng, budget)
    measured = Measurement(k=job.k, target=target, note=note, copies=job.copies.share)
    return Plan(engine, job.store(engine), measured)


def _for_budget(job: PackingJob[Codes], budget: int) -> Plan[Codes]:
    pool = job.query_pool(_BUDGET_QUERIES)
    tuning, count = None, pool.count
    if job.tunes(pool) and count >= _FEWEST_TO_TUNE:
        tuning = pool.draw(int(count * _BUDGET_TUNING_SHARE))
        count -= len(tuning)
    planner = BudgetPlanner(job, pool, tuning, budget)
    return fit_tune_certify(planner, job.answer_from_codes, pool, RecallGoal(0.0, job.k, count))


def _for_recall(job: PackingJob[Codes], target: float) -> Plan[Codes]:
    pool = job.query_pool(2 * (_QUERIES if target < _NEAR_ONE else _MORE_QUERIES))
    goal = job.goal(pool, target)
    planner = RecallPlanner(job, pool, goal, pool.draw(goal.size))
    return fit_tune_certify(planner, job.answer_from_codes, pool, goal)


def _for_speed(job: PackingJob[Codes], target: float, budget: int | None) -> Plan[Codes | Rows]:
    """Plan a fast index. If none meets the target and budget, plan a packed one for speed."""
    each = min(max(len(job.matrix) // _ROWS_A_QUERY, _QUERIES), _MORE_QUERIES)
    pool = job.query_pool(2 * (each if target < _NEAR_ONE else _MORE_QUERIES), fastest=True)
    goal = job.goal(pool, target)
    tuning = pool.draw(goal.size)
    try:
        return fit_tune_certify(
            FastPlanner(job, pool, goal, tuning, budget), job.answer, pool, goal
        )
    except Unpackable as reason:
        log.info("Codes are used instead: %s", reason)
    planner = RecallPlanner(job, pool, goal, tuning, fastest=True, limit=budget)
    return fit_tune_certify(planner, job.answer_from_codes, pool, goal)

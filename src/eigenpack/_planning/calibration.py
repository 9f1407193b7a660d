"""Tuning the effort of an index that is already built, on a user's real queries."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._codec.space import sampled_space
from .._core.blocks import take
from .._core.errors import InputError, notify
from .._core.matrix import check_values
from .certify import RecallGoal, certify
from .copies import find_copies
from .measurement import Measurement
from .packed_effort import affordable_loss
from .quality import Quality
from .query_pool import QueryPool
from .truth import RowFinder
from .tune import least_passing

FEWEST_QUERIES = 50  # With fewer, half of them would show the recall only to within about 0.05.
MOST_QUERIES = 4000  # At most this many are used. More narrow the interval, and take longer.
_EFFORTS = 1 / 16, 32.0  # The effort stays within these multiples of what was first tuned.
_STEP = 2  # The search for the effort moves by this factor, and then bisects.
_STEPS = 3  # It bisects this many times. More are finer, and slower.


def distinct_queries(queries: np.ndarray, metric: str) -> np.ndarray:
    """Return a sample of the queries without copies, which would narrow the interval falsely.

    Under cosine and dot, a multiple of a query is a copy of it, and any hit is right for a query of
    zeros, so those are left out. Raises InputError if too few are left, or a value is not finite.
    """
    check_values(queries, "The queries")
    firsts = np.flatnonzero(queries.any(axis=1) | (metric == "euclidean"))
    if len(firsts):
        space = sampled_space(queries, "cosine" if metric == "dot" else metric, rows=firsts)
        firsts = np.intersect1d(firsts, find_copies(space, queries).distinct)
    if len(firsts) < FEWEST_QUERIES:
        raise InputError(
            f"Calibrating needs at least {FEWEST_QUERIES} different queries, and was given "
            f"{len(firsts):,}. A thousand give a much surer figure."
        )
    return take(queries, np.sort(np.random.default_rng(0).permutation(firsts)[:MOST_QUERIES]))


def notify_of_shortfall(quality: Quality) -> None:
    """Give a notice if the real queries that measured `quality` do not reach its target."""
    if quality.exact or quality.recall >= (target := quality.target or 0):
        return
    remedy = "To meet it, pack again with queries= (--queries)."
    if quality.recall_interval[1] >= target:
        remedy = f"That may be chance, since only {quality.query_count:,} measured it. Give more."
    notify(
        f"These queries have a recall of {quality.recall:.3f}, under the target of {target:g}. "
        + remedy
    )


def calibrated_effort(
    pool: QueryPool, answer_at: Callable[[float], RowFinder], target: float | None, fastest: bool
) -> tuple[float, Measurement]:
    """Return the least effort that serves half of the pool's queries, and the other half's recall.

    `answer_at` makes the search for an effort. The effort meets `target` if any does. Unless
    `fastest` is true and it meets the target, it also gives up as little recall as `pack` allows.
    """
    tuning = pool.draw(pool.count // 2)
    goal = RecallGoal(target or 0.0, tuning.k, pool.count - len(tuning))
    best = tuning.recalls(answer_at(_EFFORTS[1]))
    is_in_reach, most = goal.surplus(best) >= 0, float(best.mean())
    least = 0.0 if fastest and is_in_reach else most - affordable_loss(most)

    def passes(effort: float) -> bool:
        recalls = tuning.recalls(answer_at(effort))
        return bool(recalls.mean() >= least) and (goal.surplus(recalls) >= 0 or not is_in_reach)

    effort = least_passing(passes, 1.0, _STEP, _EFFORTS, _STEPS) or _EFFORTS[1]
    return effort, certify(pool, goal.size, answer_at(effort), target)

"""Tuning the effort of an index that is already built, on a user's real queries."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core.errors import InputError
from .._core.matrix import check_values
from .certify import RecallGoal, certify
from .measurement import Measurement
from .packed_effort import affordable_loss
from .query_pool import QueryPool
from .truth import RowFinder
from .tune import least_passing

FEWEST_QUERIES = 50  # With fewer, half of them would show the recall only to within about 0.05.
MOST_QUERIES = 4000  # At most this many are used. More narrow the interval, and take longer.
_EFFORTS = 1 / 16, 16.0  # The effort stays within these multiples of what it was.
_STEP = 2  # The search for the effort moves by this factor, and then bisects.
_STEPS = 3  # It bisects this many times. More are finer, and slower.


def distinct_queries(queries: np.ndarray) -> np.ndarray:
    """Return a sample of the queries without repeats, which would narrow the interval falsely.

    Raises InputError if there are too few, or a value is not finite.
    """
    check_values(queries, "The queries")
    as_bytes = np.ascontiguousarray(queries).view(f"V{queries.itemsize * queries.shape[1]}")
    firsts = np.sort(np.unique(as_bytes, return_index=True)[1])
    if len(firsts) < FEWEST_QUERIES:
        raise InputError(
            f"There are {len(firsts):,} different queries; calibrating needs at least "
            f"{FEWEST_QUERIES}, and a thousand give a much surer figure."
        )
    return np.asarray(queries[np.sort(np.random.default_rng(0).permutation(firsts)[:MOST_QUERIES])])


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

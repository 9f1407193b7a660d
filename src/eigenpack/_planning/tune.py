"""Searching for the least value of a setting that meets a goal."""

from __future__ import annotations

import math
from collections.abc import Callable

from .._core.progress import track


def smallest_passing(passes: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """Return about the smallest value from `low` to `high` for which `passes` is true.

    It must be true for `high`. The range is bisected `steps` times, on a logarithmic scale.
    """
    for _ in track(range(steps), "Tuning the search"):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high


def least_passing(
    passes: Callable[[float], bool],
    guess: float,
    factor: float,
    bounds: tuple[float, float],
    steps: int,
) -> float | None:
    """Return about the least value within `bounds` for which `passes` is true, or None if none is.

    It moves from `guess` by `factor` at a time until the answer changes, and then bisects.
    """
    low = high = guess
    while not passes(high):
        if high >= bounds[1]:
            return None
        low, high = high, min(high * factor, bounds[1])
    if low == high:
        while high > bounds[0] and passes(low := max(high / factor, bounds[0])):
            high = low
    return high if low == high else smallest_passing(passes, low, high, steps)

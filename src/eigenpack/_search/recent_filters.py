"""Keeping what was worked out for the last few filters, so that a repeated one costs little."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .._core.recent import recently
from .._filters.conditions import Condition

T = TypeVar("T")
RECENT_FILTERS = 16  # This many filters stay worked out. Each holds up to a byte or two a row.


def remembered(recent: dict[str, T], condition: Condition, work_out: Callable[[], T]) -> T:
    """Return what the cache `recent` holds for the filter `condition`.

    On a cache miss, `work_out` computes it, and the oldest entry is evicted if the cache is full.
    """
    return recently(recent, repr(condition), work_out, RECENT_FILTERS)

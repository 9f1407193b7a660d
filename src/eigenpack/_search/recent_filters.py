"""Keeping what was worked out for the last few filters, so that a repeated one costs little."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .._filters.conditions import Condition

T = TypeVar("T")
_RECENT_FILTERS = 16  # This many filters stay worked out. Each holds up to a byte or two a row.


def remembered(recent: dict[str, T], condition: Condition, work_out: Callable[[], T]) -> T:
    """Return what the cache `recent` holds for the filter `condition`.

    On a cache miss, `work_out` computes it, and the oldest entry is evicted if the cache is full.
    """
    if (value := recent.get(text := repr(condition))) is None:
        keep_recent(recent, text, value := work_out())
    return value


def keep_recent(recent: dict[str, T], text: str, value: T) -> None:
    """Store `value` as the newest in a cache of filters, and drop the oldest if that is full."""
    recent.pop(text, None)
    for oldest in list(recent)[: 1 - _RECENT_FILTERS]:
        recent.pop(oldest, None)
    recent[text] = value

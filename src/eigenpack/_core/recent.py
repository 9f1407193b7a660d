"""Keeping only the newest entries of a dict that threads share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# This many fields stay in memory for filters and groups. Without a limit, a server's clients could
# fill its memory by naming new ones.
RECENT_FIELDS = 64


def keep_recent(recent: dict[str, T], name: str, value: T, most: int) -> None:
    """Store `value` as the newest entry, and drop the oldest ones if there are over `most`."""
    recent.pop(name, None)
    for oldest in list(recent)[: 1 - most]:
        recent.pop(oldest, None)
    recent[name] = value


def recently(recent: dict[str, T], name: str, work_out: Callable[[], T], most: int) -> T:
    """Return the entry `name`, which `work_out` makes if it is missing."""
    if (value := recent.get(name)) is None:
        keep_recent(recent, name, value := work_out(), most)
    return value

"""Progress of long jobs. The library is silent; the command line installs a display."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int | None], Iterator[Any]]
display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(steps: Iterable[T], label: str | None, total: int | None = None) -> Iterator[T]:
    show = display.get()
    return show(steps, label, total) if show and label else iter(steps)

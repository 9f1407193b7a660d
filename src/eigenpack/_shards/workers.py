"""Where tasks run: on the current Dask client's workers or, without one, in this process."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from .._core.errors import notify, quietly

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")


def current_client() -> Client | None:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def run_each(tasks: Sequence[Callable[[], T]], homes: Iterable[int] | None = None) -> Iterator[T]:
    """The results in order. Tasks of one home, such as a shard's number, prefer one worker.

    A task holds no data but its arguments, so Dask can run it again if its worker is lost.
    """
    if (client := current_client()) is None:
        yield from (task() for task in tasks)
        return
    addresses = [] if homes is None else sorted(client.nthreads())
    preferred: list[list[str] | None] = [None] * len(tasks)
    if addresses:
        preferred = [[addresses[home % len(addresses)]] for home in homes or ()]
    futures = [
        client.submit(with_notices, task, pure=False, workers=at, allow_other_workers=bool(at))
        for task, at in zip(tasks, preferred, strict=True)
    ]
    while futures:
        yield passed_on(futures.pop(0).result())


def with_notices(task: Callable[[], T]) -> tuple[T, list[str]]:
    with quietly() as notices:
        return task(), notices


def passed_on(outcome: tuple[T, list[str]]) -> T:
    for notice in outcome[1]:
        notify(notice)
    return outcome[0]

"""Answering like searches together, since a batch costs much less than its queries one by one.

A search that arrives while a like one is running joins the next batch. So an idle server answers at
once, and a busy one gathers larger batches.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import Executor
from typing import Generic, TypeVar

Asked = TypeVar("Asked")
Answer = TypeVar("Answer")
_LARGEST_BATCH = 32  # A batch has at most this many searches. More delays the first ones' answers.
# After a batch, its clients get this many seconds to ask again and join those who are waiting. More
# makes larger batches, and delays searches if those clients do not come back.
_GATHERING = 0.002


class _Queue(Generic[Asked, Answer]):
    """The searches of one kind that are waiting, and the task that answers them."""

    task: asyncio.Task[None]

    def __init__(self) -> None:
        self.waiting: list[tuple[Asked, asyncio.Future[Answer]]] = []
        self._wanted, self._is_full = 0, asyncio.Event()

    def put(self, asked: Asked, answer: asyncio.Future[Answer]) -> None:
        self.waiting.append((asked, answer))
        if len(self.waiting) == self._wanted:
            self._is_full.set()

    async def gather(self, wanted: int) -> None:
        """Wait until that many are waiting, but only for a moment."""
        if len(self.waiting) < wanted:
            self._wanted = wanted
            self._is_full.clear()
            timer = asyncio.get_running_loop().call_later(_GATHERING, self._is_full.set)
            await self._is_full.wait()
            timer.cancel()


class Batcher(Generic[Asked, Answer]):
    """A queue for each kind of search. It belongs to one event loop, and so needs no lock."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._queues: dict[Hashable, _Queue[Asked, Answer]] = {}

    def answer(
        self, kind: Hashable, asked: Asked, work: Callable[[list[Asked]], list[Answer]]
    ) -> asyncio.Future[Answer]:
        """Return the future answer. `work` must be able to answer anything of this `kind`."""
        if (queue := self._queues.get(kind)) is None:
            queue = self._queues[kind] = _Queue()
            queue.task = asyncio.create_task(self._serve(kind, work))
        queue.put(asked, answer := asyncio.get_running_loop().create_future())
        return answer

    async def _serve(self, kind: Hashable, work: Callable[[list[Asked]], list[Answer]]) -> None:
        queue = self._queues[kind]
        try:
            while batch := queue.waiting[:_LARGEST_BATCH]:
                del queue.waiting[:_LARGEST_BATCH]
                await self._settle(batch, work)
                if (clients := len(batch) + len(queue.waiting)) > 1:
                    await queue.gather(min(clients, _LARGEST_BATCH))
        finally:
            del self._queues[kind]

    async def _settle(
        self,
        batch: list[tuple[Asked, asyncio.Future[Answer]]],
        work: Callable[[list[Asked]], list[Answer]],
    ) -> None:
        loop, futures = asyncio.get_running_loop(), [future for _, future in batch]
        try:
            answers = await loop.run_in_executor(self._threads, work, [each for each, _ in batch])
        except Exception as error:
            if len(batch) > 1:  # One client's mistake must not fail the others' searches.
                await asyncio.gather(*(self._settle([each], work) for each in batch))
            elif not futures[0].done():
                futures[0].set_exception(error)
        else:
            for future, answer in zip(futures, answers, strict=True):
                if not future.done():
                    future.set_result(answer)

"""The process that makes a server's changes.

Parsing and storing a large batch of rows holds Python's global lock for a long time. In the
server's own process, that would stall every search.
"""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from fastapi import Response
from pydantic import BaseModel

import eigenpack as ep

from .answers import as_json
from .failures import EXPECTED, answer_to
from .stores import Served

_CLOSING_SECONDS = 5  # A change that is still running gets this long when the server stops.
Change = Callable[[Served, Any], object]


class Writer:
    """This hands changes to the process one at a time, and starts it again if it has died."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._process: BaseProcess | None = None

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs,))
        self._process.start()
        theirs.close()

    async def change(
        self, served: Served, call: Change, kind: type[BaseModel], data: bytes
    ) -> Response:
        """Have the process read `data` as a body of that `kind`, and make the call with it."""
        job = served.opener, served.name, call, kind, data
        status, body = await asyncio.wrap_future(self._thread.submit(self._exchange, job))
        return Response(body, status, media_type="application/json")

    def _exchange(self, job: object) -> Any:
        if self._process is None or not self._process.is_alive():
            self.start()
        try:
            self._pipe.send(job)
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process = None  # It may still count as alive, while its threads end.
            raise OSError(
                "The writing process ended. Its change was made whole, or not at all."
            ) from None

    def stop(self) -> None:
        if self._process is not None:
            self._thread.submit(self._pipe.close)  # This comes after any change that is running.
            self._process.join(_CLOSING_SECONDS)
            self._process.kill()
        self._thread.shutdown(cancel_futures=True)


def _work(pipe: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The server says when to end.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_server, daemon=True).start()
    warnings.simplefilter("ignore", ep.Notice)
    stores: dict[str, Served] = {}
    while True:
        try:
            opener, name, call, kind, data = pipe.recv()
        except EOFError:
            break
        try:
            if name not in stores:
                stores[name] = opener()
            answer = as_json(call(stores[name], kind.model_validate_json(data)))
        except EXPECTED as error:
            answer = answer_to(error)
        pipe.send((answer.status_code, answer.body))
    for served in stores.values():
        served.close()


def _end_with_server() -> None:
    if (server := multiprocessing.parent_process()) is not None:
        server.join()
        os._exit(1)

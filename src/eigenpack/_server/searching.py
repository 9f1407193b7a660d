"""Answering searches, which are most of a server's work."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import partial

from fastapi import Response
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from . import answers, bodies, calls, limits
from .batching import Batcher
from .failures import EXPECTED, answer_to
from .stores import Served


class Searches:
    """This runs searches in batches. `reranker` names the cross-encoder that they may ask for."""

    def __init__(self, threads: Executor, reranker: str | None) -> None:
        self._batcher, self._reranker = Batcher[bodies.Search, answers.Found](threads), reranker

    async def answer(self, served: Served, body: bodies.Search) -> Response:
        work = partial(calls.search, served, self._reranker)
        found = await self._batcher.answer((served.name, calls.batch_kind(body)), body, work)
        return answers.as_json(found)


class Shortcut:
    """ASGI middleware that answers a search itself, and passes all else on to `app`.

    FastAPI's routing and parsing of a request take about as long as the search does.
    """

    def __init__(self, app: ASGIApp, stores: dict[str, Served], searches: Searches) -> None:
        self._app, self._searches = app, searches
        self._stores = {f"/collections/{name}/search": served for name, served in stores.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        served = self._stores.get(scope["path"]) if scope.get("method") == "POST" else None
        length = int(dict(scope["headers"]).get(b"content-length", 0)) if served else 0
        if served is None or not 0 < length <= limits.BODY_BYTES:
            return await self._app(scope, receive, send)

        try:
            data = await Request(scope, receive).body()
            response = await self._searches.answer(served, bodies.Search.model_validate_json(data))
        except EXPECTED as error:
            response = answer_to(error)
        await response(scope, receive, send)

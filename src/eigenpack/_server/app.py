"""Putting the web application together: its guard, its API, its page and its errors."""

from __future__ import annotations

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

import eigenpack as ep

from .failures import EXPECTED, answer_to
from .guard import OPEN_PATHS, Access, Guard
from .routes import add_routes
from .searching import Searches, Shortcut
from .stores import Served
from .writer import Writer

_READERS = 16  # This many reads run at once. More helps only where they wait, as for a service.
_PAGE = {"/": "index.html", "/page.css": "page.css", "/page.js": "page.js"}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# The browser itself keeps the page from loading anything else, and from running a document's text.
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


def make_app(stores: dict[str, Served], access: Access, reranker: str | None = None) -> ASGIApp:
    """Return the application. `reranker` names the cross-encoder that a search may ask for."""
    readers, writer = ThreadPoolExecutor(_READERS), Writer()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if access.writable:
            writer.start()
        try:
            yield
        finally:
            writer.stop()
            readers.shutdown(cancel_futures=True)

    # FastAPI's own pages of documentation would load scripts from elsewhere.
    app = FastAPI(
        title="eigenpack",
        version=ep.__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    searches = Searches(readers, reranker)
    add_routes(app, stores, searches, readers, writer, access.writable)
    for path, name in _PAGE.items():
        _add_file(app, path, name)
    for kind in EXPECTED:
        app.add_exception_handler(kind, _failed)
    if access.token is not None:
        _describe_token(app.openapi())
    inner: ASGIApp = Shortcut(app, stores, searches)
    if access.origins:
        inner = CORSMiddleware(inner, access.origins, ("GET", "POST"), ("Authorization",))
    return Guard(inner, access)


def _add_file(app: FastAPI, path: str, name: str) -> None:
    content, kind = (files(__package__) / "page" / name).read_bytes(), name.partition(".")[2]

    async def send(_: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=_TYPES[kind])

    app.add_route(path, send, include_in_schema=False)


def _describe_token(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in OPEN_PATHS else [{"token": []}]


async def _failed(_: Request, error: Exception) -> Response:
    return answer_to(error)

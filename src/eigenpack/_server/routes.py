"""The paths of the API. Each names its body and its answer, and hands the work to a thread."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import from_json

from . import answers, bodies, calls, limits
from .answers import as_json
from .searching import Searches
from .stores import Served
from .writer import Writer

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": answers.Refusal, "description": meaning}
    for status, meaning in {
        400: "The body is not JSON.",
        401: "The token is missing or wrong.",
        403: "The Host or the Origin is not allowed, or the server is read-only.",
        404: "There is no such collection, or no such key.",
        413: "The body is too large.",
        415: "The body is not marked as JSON.",
        422: "The request is not understood, or is past a limit.",
        503: "The store or its model cannot be used just now.",
    }.items()
}


class _Request(Request):
    async def json(self) -> Any:
        """Parse the body with pydantic, which is faster than `json` and limits the nesting."""
        try:
            return from_json(await self.body(), allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_our_parser(request: Request) -> Response:
            return await handle(_Request(request.scope, request.receive))

        return with_our_parser


def add_routes(
    app: FastAPI,
    stores: dict[str, Served],
    searches: Searches,
    readers: Executor,
    writer: Writer,
    writable: bool,
) -> None:
    """Add the API to `app`. Reads run in the threads of `readers`."""
    Name: Any = Annotated[str, Path(json_schema_extra={"enum": [*stores]})]

    def route(
        method: str, path: str, answer: Any, change: type[BaseModel] | None = None
    ) -> Callable[[Any], None]:
        """`change` is the kind of body of a request that the writer is to parse."""
        content = {"application/json": {"schema": change.model_json_schema()}} if change else {}
        return lambda handler: app.add_api_route(
            path,
            handler,
            methods=[method],
            response_model=answer,
            responses=_REFUSALS,
            operation_id=handler.__name__,
            max_body_size=limits.WRITING_BODY_BYTES if change else limits.BODY_BYTES,
            openapi_extra={"requestBody": {"required": True, "content": content}} if change else {},
        )

    def named(name: str) -> Served:
        if name not in stores:
            raise HTTPException(404, f"There is no collection {name!r:.80}; there are {[*stores]}.")
        return stores[name]

    async def run(call: Callable[..., object], *arguments: Any) -> Response:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(readers, lambda: as_json(call(*arguments)))

    app.router.route_class = _Route

    @route("POST", "/collections/{name}/search", answers.Found)
    async def search(name: Name, body: bodies.Search) -> Response:
        """Find the best rows for a text, a vector or a stored key."""
        return await searches.answer(named(name), body)

    @route("POST", "/collections/{name}/records", answers.Rows)
    async def records(name: Name, body: bodies.Listing) -> Response:
        """Read the metadata of some rows."""
        return await run(calls.records, named(name), body)

    @route("POST", "/collections/{name}/around", answers.Rows)
    async def around(name: Name, body: bodies.Around) -> Response:
        """Read a passage with those before and after it, in order."""
        return await run(calls.around, named(name), body)

    @route("POST", "/collections/{name}/facets", answers.Facets)
    async def facets(name: Name, body: bodies.Faceting) -> Response:
        """Count the rows that have each value of a field, the commonest first."""
        return await run(calls.facets, named(name), body)

    @route("POST", "/collections/{name}/count", answers.Counted)
    async def count(name: Name, body: bodies.Counting) -> Response:
        """Count the rows that pass a filter."""
        return await run(calls.count, named(name), body)

    @route("POST", "/collections/{name}/add", answers.Added, bodies.Adding)
    async def add(name: Name, request: Request) -> Response:
        """Store rows, either all of them or none. They are on disk when this answers."""
        return await writer.change(named(name), calls.add, bodies.Adding, await request.body())

    @route("POST", "/collections/{name}/update", answers.Updated, bodies.Updating)
    async def update(name: Name, request: Request) -> Response:
        """Set some fields of metadata, and keep the others."""
        return await writer.change(named(name), calls.update, bodies.Updating, await request.body())

    @route("POST", "/collections/{name}/remove", answers.Removed, bodies.Removing)
    async def remove(name: Name, request: Request) -> Response:
        """Remove rows by their keys, by a filter, or by both."""
        return await writer.change(named(name), calls.remove, bodies.Removing, await request.body())

    @route("GET", "/collections/{name}/quality", dict[str, Any])
    async def quality(name: Name) -> Response:
        """Give the store's size, and its recall as last measured."""
        return await run(calls.quality, named(name))

    @route("GET", "/collections/{name}", answers.Description)
    async def describe(name: Name) -> Response:
        """Say what kind of store this is, and how it can be searched."""
        return await run(calls.describe, named(name), writable)

    @route("GET", "/collections", answers.Descriptions)
    async def collections() -> Response:
        """Describe every store."""
        each = (calls.describe(served, writable) for served in stores.values())
        return await run(lambda: {"collections": [*each]})

    @route("GET", "/health", answers.Health)
    async def health() -> Response:
        """Say that the server is up. This needs no token."""
        return as_json({"status": "ok"})

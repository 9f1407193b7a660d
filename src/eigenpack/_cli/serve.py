import re
from typing import Annotated

import typer

from .._core.errors import InputError, require_extra
from .inputs import EndpointUrl
from .serving import QueryModel, Stores, serving


def run(
    paths: Stores,
    host: Annotated[
        str, typer.Option(help="Listen on this address. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Listen on this port.")] = 8000,
    write: Annotated[
        bool, typer.Option("--write", help="Let requests add, update and remove rows.")
    ] = False,
    token: Annotated[
        str | None,
        typer.Option(envvar="EIGENPACK_TOKEN", help="Answer only requests that bear this token."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also answer to this host name.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="Let pages of this site ask, as in https://a.example."),
    ] = None,
    reranker: Annotated[
        str | None, typer.Option(help="Let a search ask for this cross-encoder.")
    ] = None,
    model: QueryModel = None,
    endpoint: EndpointUrl = None,
) -> None:
    """Answer searches over HTTP, with a search page at / and OpenAPI at /openapi.json."""
    require_extra("server", "fastapi", "uvicorn")
    from .._server.app import make_app
    from .._server.guard import Access
    from .._server.running import listening, run_until_stopped

    hosts = _matching("--allow-host", allow_host, r"[\w.-]+", "a name such as search.example")
    origins = _matching(
        "--allow-origin", allow_origin, r"https?://[\w.:\[\]-]+", "a site such as https://a.example"
    )
    access = Access(token, write, (*hosts, host.lower()), origins)
    with listening(host, port, access) as listener, serving(paths, model, endpoint) as stores:
        for served in stores.values():
            served.warm_up()
        if reranker is not None:
            from .._text.rerankers import as_reranker

            as_reranker(reranker)
        run_until_stopped(make_app(stores, access, reranker), listener)


def _matching(flag: str, given: list[str] | None, pattern: str, expected: str) -> tuple[str, ...]:
    values = tuple(value.lower().removesuffix("/") for value in given or ())
    if odd := [value for value in values if not re.fullmatch(pattern, value)]:
        raise InputError(f"{flag} is {odd[0]!r}; expected {expected}.")
    return values

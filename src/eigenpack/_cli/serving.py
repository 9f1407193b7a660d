"""What the commands `serve` and `mcp` share."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .._core.errors import InputError, Notice
from .._server.stores import Served
from .inputs import chosen_model

Stores = Annotated[
    list[Path],
    typer.Argument(
        metavar="INDEX...", help="Open these collections, indexes or folders of shards."
    ),
]
QueryModel = Annotated[
    str | None,
    typer.Option(help="Embed texts by this: the model's new place, or its name at --endpoint."),
]


@contextmanager
def serving(
    paths: list[Path], model: str | None, endpoint: str | None
) -> Iterator[dict[str, Served]]:
    """Open the stores by name. Notices within the block are about requests, and are dropped."""
    stores: dict[str, Served] = {}
    with ExitStack() as stack, warnings.catch_warnings():
        for path in paths:
            new = stack.enter_context(closing(Served(path, partial(chosen_model, model, endpoint))))
            if stores.setdefault(new.name, new) is not new:
                raise InputError(f"Two stores are named {new.name!r}. Rename one of them.")
        warnings.simplefilter("ignore", Notice)
        yield stores

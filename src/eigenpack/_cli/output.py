"""Printing of results, which go to stdout, and of progress, which goes to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from .._core.results import Result, json_ready

if TYPE_CHECKING:
    from rich.progress import Progress
T = TypeVar("T")
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
_bars: list[Progress] = []  # Only the outermost job shows a bar.


def show(result: object, as_json: bool, text: object = None) -> None:
    """Print `result` as JSON. Without `as_json`, print `text`, or `result` if there is no text."""
    if as_json:
        print(json.dumps(json_ready(result.to_dict() if isinstance(result, Result) else result)))
    else:
        print(result if text is None else text)


def error_message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error.args[0]) if isinstance(error, KeyError) else str(error) or "out of memory"


def progress_bar(steps: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    if _bars:
        yield from steps
        return
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=Console(file=sys.stderr), transient=True) as bar:
        _bars.append(bar)
        try:
            yield from bar.track(steps, total=total, description=label)
        finally:
            _bars.clear()

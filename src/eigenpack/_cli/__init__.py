"""The `eigenpack` command. Each subcommand is the function `run` of the module of its name."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from importlib import import_module
from itertools import pairwise
from typing import Annotated

import typer

from .._core.container import holds_shards
from .._core.errors import FormatError, InputError, Notice
from .._core.progress import display
from .._core.results import printable
from .._core.system import prepare_output
from .._core.version import __version__
from .output import error_message, progress_bar

COMMANDS = (
    "pack",
    "search",
    "analogy",
    "facets",
    "info",
    "keywords",
    "calibrate",
    "sync",
    "serve",
    "mcp",
    "add",
    "remove",
    "backup",
    "compact",
    "topics",
    "audit",
    "drift",
    "coreset",
    "duplicates",
    "sweep",
    "judge",
    "convert",
    "reduce",
    "embed",
    "reembed",
    "distill",
    "learn",
    "export",
    "evaluate",
    "compare",
    "align",
    "report",
    "lab",
)
_FOR_SHARDS = ("search", "facets", "info", "keywords", "add", "judge", "serve", "mcp")


def _version(asked: bool) -> None:
    if asked:
        print(f"eigenpack {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """Pack embeddings into the fewest bytes that keep their neighbours, and search them."""


def build(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    """Build the application with only the named commands, so that no others are imported."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_top)
    for name in names:
        command = import_module(f".{name}", __name__).run
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command. An expected error prints one line, and exits with status 1."""
    prepare_output()
    arguments = sys.argv[1:] if arguments is None else arguments
    app = build((arguments[0],) if arguments and arguments[0] in COMMANDS else COMMANDS)
    log, handler = logging.getLogger("eigenpack"), _Stderr()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    shown = display.set(progress_bar if sys.stderr.isatty() else None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", Notice)
            warnings.showwarning = _show_notice
            _refuse_shards(arguments)
            app(arguments, prog_name="eigenpack")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (InputError, FormatError, KeyError, OSError, ModuleNotFoundError, MemoryError) as error:
        print(f"Error: {printable(error_message(error))}", file=sys.stderr)
        sys.exit(1)
    finally:
        display.reset(shown)
        log.removeHandler(handler)


def _refuse_shards(arguments: list[str]) -> None:
    """Refuse a folder of shards for any command that would decode all its rows in this process."""
    if arguments and arguments[0] not in _FOR_SHARDS:
        for before, word in pairwise(arguments):
            if word and before not in ("-o", "--output") and holds_shards(word):
                raise InputError(
                    f"{word} holds shards, which `eigenpack {arguments[0]}` does not take. "
                    f"These do: {', '.join(_FOR_SHARDS)}."
                )


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def _show_notice(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Note: {printable(message)}", file=sys.stderr)

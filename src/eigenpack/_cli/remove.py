from pathlib import Path
from typing import Annotated

import typer

from .._core.errors import InputError
from .._load import edit
from .inputs import IndexPath, read_lines, typed_keys
from .output import Json, show


def run(
    path: IndexPath,
    keys: Annotated[list[str] | None, typer.Argument(help="The keys to remove.")] = None,
    listed: Annotated[
        Path | None, typer.Option("--keys", help="A text file of keys, one a line.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Remove vectors from an index. If any key is missing, nothing is removed."""
    if not keys and listed is None:
        raise InputError("Name the keys to remove, or a file of them with --keys.")
    words = [*(keys or []), *(read_lines(listed) if listed else [])]
    with edit(path) as index:
        before = len(index)
        index.remove(typed_keys(index, words))
    text = f"Removed {before - len(index):,}; the index holds {len(index):,} vectors."
    show({"removed": before - len(index), "count": len(index)}, as_json, text)

from typing import Annotated

import typer

from .._load import edit
from .inputs import IndexPath, Input, Reader, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    path: IndexPath,
    source: Input,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite keys that are already there.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add vectors to an index, with no refit."""
    vectors = reader(source)
    with edit(path) as index:
        before = len(index)
        keys = index.add(vectors, replace=replace)
    added, replaced = len(index) - before, len(keys) - (len(index) - before)
    numbered = (
        f" as the keys {keys[0]} to {keys[-1]}" if vectors.labels.keys is None and len(keys) else ""
    )
    text = (
        f"Added {added:,}{numbered} and replaced {replaced:,}; the index holds "
        f"{len(index):,} vectors."
    )
    show({"added": added, "replaced": replaced, "count": len(index), "keys": keys}, as_json, text)

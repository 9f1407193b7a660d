from typing import Annotated

import typer

from .._core.errors import InputError
from .._core.kinds import Summarised
from .._core.model import as_model
from .._core.results import byte_size, printable
from .._index.index import Index
from .._index.searchable import Searchable
from .._load import edit, load
from .inputs import IndexPath, Queries, Reader, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    path: IndexPath,
    measure: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Measure recall again against these originals, and save it."
        ),
    ] = None,
    queries: Queries = None,
    as_json: Json = False,
) -> None:
    """Say what a saved file or a collection holds: its size, and what was kept and lost."""
    if path.is_dir() and (measure or queries):
        raise InputError("A collection measures itself, on its own rows: give only its folder.")
    if measure is not None:
        with edit(path) as index:
            index.measure(reader(measure), queries=queries)
    elif queries is not None:
        raise InputError(
            "--queries is for measuring: give the original vectors too, as --measure FILE."
        )
    thing = load(path)
    if not isinstance(thing, Searchable):
        return show(thing.summary_ if isinstance(thing, Summarised) else thing, as_json)
    lines = [str(quality := thing.quality)]
    if model := as_model(thing.model):
        lines.append(f"model   {printable(model.describe())}")
    if not isinstance(thing, Index):
        size = sum(file.stat().st_size for file in path.iterdir())
        lines.append(f"folder  {byte_size(size)}, with the original vectors and the metadata")
    elif (metadata := thing.state.contents.metadata) is not None:
        lines.append(f"columns {printable(', '.join(metadata.schema.names))}")
    show(quality, as_json, "\n".join(lines))

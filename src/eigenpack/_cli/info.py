from typing import Annotated

import typer

from .._core.errors import InputError
from .._core.kinds import Summarised
from .._core.results import printable
from .._index.index import Index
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
    """Say what a saved file holds: its size, and what was kept and lost."""
    if measure is not None:
        with edit(path) as index:
            index.measure(reader(measure), queries=queries)
    elif queries is not None:
        raise InputError(
            "--queries is for measuring: give the original vectors too, as --measure FILE."
        )
    thing = load(path)
    if not isinstance(thing, Index):
        return show(thing.summary_ if isinstance(thing, Summarised) else thing, as_json)
    lines, metadata = [str(thing.quality)], thing.state.contents.metadata
    if thing.state.model:
        lines.append(f"model   {printable(thing.state.model.describe())}")
    if metadata is not None:
        lines.append(f"columns {printable(', '.join(metadata.schema.names))}")
    show(thing.quality, as_json, "\n".join(lines))

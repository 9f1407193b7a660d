from pathlib import Path
from typing import Annotated

import typer

from .._collection.collection import Collection
from .._core.accepted import TextsLike, VectorsLike
from .._core.container import holds_shards
from .._core.errors import InputError
from .._load import edit, load_as
from .inputs import Reader, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    path: Annotated[Path, typer.Argument(metavar="INDEX", help="Tune this index or collection.")],
    queries: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use the query vectors of this file.")
    ] = None,
    texts: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Use the texts of this file, with the index's model."),
    ] = None,
    originals: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Find an index's true neighbours among these vectors."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Tune the default effort on real queries, and measure their recall. The result is saved."""
    if holds_shards(path):
        raise InputError("Shards are tuned when they are packed. Pack them again with --queries.")
    if path.is_dir() and originals is not None:
        raise InputError("A collection has its original vectors: leave out --originals.")
    asked: VectorsLike | TextsLike
    if queries is not None and texts is None:
        asked = reader(queries)
    elif texts is not None and queries is None:
        asked = list(reader.texts(texts).texts)
    else:
        raise InputError("Give real queries, either as vectors (--queries) or as --texts.")
    if path.is_dir():
        with load_as(path, Collection) as collection:
            quality = collection.calibrate(asked)
    else:
        with edit(path) as index:
            quality = index.calibrate(asked, originals=originals)
    show(quality, as_json, str(quality))

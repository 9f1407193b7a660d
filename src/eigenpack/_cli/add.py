from typing import Annotated

import typer

from .._codec.space import survey
from .._collection.collection import Collection
from .._core.errors import InputError
from .._core.model import as_model, check_same_model
from .._io.formats import known_format
from .changing import changing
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
    metric: Annotated[
        str | None, typer.Option(help="Of a new collection: cosine, dot or euclidean.")
    ] = None,
    recall: Annotated[
        float | None, typer.Option(help="That a new collection keeps; 0.95 by default.")
    ] = None,
    optimize: Annotated[
        str | None, typer.Option(help="Of a new collection: size (the default) or speed.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="What made the vectors, if the file does not say.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add vectors to an index, with no refit, or to a collection, which is made if missing."""
    vectors = reader(source)
    check_same_model(vectors.model, as_model(model), "The vectors")
    vectors.model = vectors.model or as_model(model)
    is_new = not path.exists() and path.suffix.lower() != ".epk" and not known_format(path)
    if is_new and len(vectors):  # so that bad rows leave no folder behind
        survey(vectors, "dot")
    if is_new or path.is_dir():
        Collection(path, metric=metric, recall=recall, optimize=optimize).close()
    elif metric or optimize or recall is not None:
        raise InputError("--metric, --recall and --optimize are for a collection, not an index.")
    with changing(path) as index:
        before = len(index)
        keys, count = index.add(vectors, replace=replace), len(index)
    added, replaced = count - before, len(keys) - (count - before)
    numbered = (
        f" as the keys {keys[0]} to {keys[-1]}" if vectors.labels.keys is None and len(keys) else ""
    )
    kind = f"{'new ' * is_new}{type(index).__name__.lower()}"
    text = f"Added {added:,}{numbered} and replaced {replaced:,}; "
    text += f"the {kind} holds {count:,} vectors."
    show({"added": added, "replaced": replaced, "count": count, "keys": keys}, as_json, text)

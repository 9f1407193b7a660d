from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from .._core.container import holds_shards, is_saved
from .._core.errors import InputError, listing
from .._core.kinds import Summarised
from .._core.model import as_model
from .._core.results import PrintedTable, byte_size, printable, short
from .._core.vectors import Vectors
from .._index.index import Index
from .._io.formats import suffix_of
from .._keywords.settings import KeywordSettings
from .._load import edit, load
from .._search.searchable import Searchable
from .inputs import Queries, Reader, reads_input
from .output import Json, show

_MOST_LISTED = 50  # A longer run of features is listed on one line, as a vector.


@reads_input
def run(
    reader: Reader,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="INDEX", help="Describe this index, model, collection or file of vectors."
        ),
    ],
    measure: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Measure recall again on these originals, and save it."),
    ] = None,
    queries: Queries = None,
    as_json: Json = False,
) -> None:
    """Say what a saved file or a collection holds: its size, and what was kept and lost.

    For a file of vectors, say how each column is read, and why.
    """
    if not is_saved(path) and suffix_of(path) != ".epk" and not (measure or queries):
        return _show_columns(reader(path.as_posix().replace("hf:/", "hf://", 1)), as_json)
    if holds_shards(path) and (measure or queries):
        raise InputError("Shards are measured when they are packed. Pack them again to renew that.")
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
        lines += [f"prompt  {text!r} before a {role}" for role, text in model.prompts.items()]
    if thing.keywords:
        lines.append(f"words   {printable(KeywordSettings(tuple(thing.keywords), thing.language))}")
    with thing.__eigenpack_view__() as view:
        if static := view.static:
            summary = static.summary_
            lines.append(f"static  {summary.tokens:,} tokens, recall {summary.recall:.2f}")
    if holds_shards(path):
        lines.append(f"shards  {len(list(path.glob('shard-*.epk'))):,}")
    elif not isinstance(thing, Index):
        size = sum(file.stat().st_size for file in path.iterdir())
        lines.append(f"folder  {byte_size(size)}, with the original vectors and the metadata")
    elif (metadata := thing.state.contents.metadata) is not None:
        lines.append(f"columns {printable(', '.join(metadata.schema.names))}")
    show(quality, as_json, "\n".join(lines))


def _show_columns(vectors: Vectors, as_json: bool) -> None:
    (count, width), columns = vectors.matrix.shape, vectors.origin.columns
    keys = "row numbers" if vectors.labels.keys is None else f"such as {listing(vectors.keys, 3)}"
    lines = [f"{count:,} x {width:,} {vectors.matrix.dtype}; keys are {printable(keys)}"]
    if model := as_model(vectors.model):
        lines.append(f"model   {printable(model.describe())}")
    if vectors.origin.metric:
        lines.append(f"metric  {vectors.origin.metric}")
    rows = []
    for (role, why), each in groupby(columns, lambda column: (column.role, column.why)):
        if len(run := list(each)) > _MOST_LISTED and role == "feature":
            names = f"{short(run[0].name, 20)} to {short(run[-1].name, 20)} ({len(run):,})"
            rows.append((names, role, why, "--exclude NAME"))
        else:
            rows += [(column.name or "(no name)", role, why, column.flag) for column in run]
    if rows:
        lines += ["", str(PrintedTable(("column", "role", "why", "to change it"), rows))]
    elif vectors.metadata is not None:
        lines.append(f"columns {printable(', '.join(vectors.metadata.column_names))}")
    show({"count": count, "width": width, "columns": columns}, as_json, "\n".join(lines))

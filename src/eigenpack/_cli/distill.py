from pathlib import Path
from typing import Annotated

import typer

from .._core.accepted import Unchecked
from .._core.container import holds_shards, is_saved
from .._core.errors import InputError
from .._load import load_searchable
from .changing import changing
from .inputs import EndpointUrl, Input, Reader, check_saved_output, chosen_model, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Input,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Save it in this .epk file, and not in the store IN."),
    ] = None,
    texts: Annotated[str, typer.Option(metavar="COLUMN", help="This has the texts.")] = "text",
    queries: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also fit the real queries in these texts.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Start from this model, if IN's is elsewhere, or from none.")
    ] = None,
    endpoint: EndpointUrl = None,
    as_json: Json = False,
) -> None:
    """Fit a static encoder to texts and their vectors, so that --text needs no model."""
    from .._distill.distill import distill

    is_store = is_saved(source)
    if output is None and (not is_store or holds_shards(source)):
        raise InputError("Only an index or a collection can keep a static encoder. Give -o.")
    recorded = load_searchable(source).model if is_store and endpoint else None
    options: dict[str, Unchecked] = {
        "texts": texts,
        "queries": queries and Reader().texts(queries).texts,
        "model": model != "none" and chosen_model(model, endpoint, recorded),
    }
    if output is None:
        with changing(Path(source)) as store:
            static = store.distill(**options)
    else:
        check_saved_output(output, source)
        (static := distill(reader(source), **options)).save(output)
    show(static.summary_, as_json)

from pathlib import Path
from typing import Annotated

import typer

from .._collection.collection import Collection
from .._core.results import printable
from .._load import load_as
from .inputs import Device, DocumentPrompt, EndpointUrl, QueryPrompt, chosen_model
from .output import Json, show


def run(
    path: Annotated[Path, typer.Argument(metavar="COLLECTION", help="Embed this one's texts.")],
    model: Annotated[str, typer.Option(help="Use this model, as embed takes it.")],
    endpoint: EndpointUrl = None,
    query_prompt: QueryPrompt = None,
    document_prompt: DocumentPrompt = None,
    texts: Annotated[str, typer.Option(metavar="COLUMN", help="This has the texts.")] = "text",
    metric: Annotated[str | None, typer.Option(help="Also change the metric to this.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Change a copy in this new folder.")
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Move a collection to another model, while others use it. If stopped, run it again."""
    with (
        load_as(path, Collection) as collection,
        collection.reembed(
            chosen_model(model, endpoint) or model,
            query_prompt=query_prompt,
            document_prompt=document_prompt,
            texts=texts,
            metric=metric,
            to=output,
            device=device,
        ) as moved,
    ):
        count, name = len(moved), moved.model
    text = printable(f"{output or path} holds {count:,} vectors of {name}.")
    show({"count": count, "model": name}, as_json, text)

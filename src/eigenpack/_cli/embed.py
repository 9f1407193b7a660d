from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer

from .._core.container import is_saved, stated_checksum
from .._core.errors import InputError, notify
from .._core.files import existing
from .._core.kinds import ItemModel, Network, Transformer, takes_text
from .._core.model import Model, check_same_model
from .._core.vectors import Vectors
from .._io import write
from .._io.formats import format_of
from .._io.images import image_files
from .._load import load
from .inputs import Device, Output, Reader, check_output, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Annotated[
        str,
        typer.Argument(
            metavar="IN",
            help="A text file, a table or a folder; for a saved model, what it was fitted on.",
        ),
    ],
    output: Output,
    model: Annotated[
        str,
        typer.Option(
            help="A sentence-transformers model, by name or folder, or a file that eigenpack saved."
        ),
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    as_queries: Annotated[
        bool, typer.Option("--as-queries", help="These are queries, not documents.")
    ] = False,
    query_prompt: Annotated[
        str | None, typer.Option(help="Put before each query, such as 'query: '.")
    ] = None,
    document_prompt: Annotated[str | None, typer.Option(help="Put before each document.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Turn texts, images or rows into vectors with a model."""
    check_output(output, source, model)
    kind = format_of(output, None, writing=True)
    saved = _saved_model(model, device) if is_saved(model) else None
    if saved is None or takes_text(saved[0]):
        found = reader.texts(source)
        prompts = {
            role: p
            for role, p in (("query", query_prompt), ("document", document_prompt))
            if p is not None
        }
        embedded = embed_texts(
            found.texts,
            Model(model, prompts=prompts),
            "query" if as_queries else "document",
            device,
        )
        vectors = Vectors(
            embedded.matrix, keys=found.keys, metadata=found.metadata, model=embedded.model
        )
    else:
        vectors = saved[0].transform(
            source if isinstance(saved[0], ItemModel) and image_files(source) else reader(source)
        )
        vectors.model = vectors.model or saved[1]
    write(vectors, output)
    if kind not in ("npy", "parquet", "arrow"):
        notify(
            f"{output} cannot record the model. To search by text, pass --model to pack, or write "
            "Parquet."
        )
    count, width = vectors.matrix.shape
    show(
        {"count": count, "width": width, "model": vectors.model},
        as_json,
        f"Wrote {count:,} x {width:,} to {output}.",
    )


def _saved_model(name: str, device: str) -> tuple[Transformer, Model]:
    thing = load(name)
    if not isinstance(thing, Transformer):
        raise InputError(f"{name} holds a saved {type(thing).__name__}; expected a model.")
    if isinstance(thing, Network):
        thing.device = device
    return thing, Model(str(existing(name).resolve()), stated_checksum(existing(name)))


def embed_texts(texts: Sequence[str], model: Model, role: str, device: str = "auto") -> Vectors:
    if not is_saved(model):
        from .._learn.sentences import encode, open_model

        network, found = open_model(model, device)
        return Vectors(encode(network, texts, found.prompts.get(role)), model=found)
    thing, found = _saved_model(model, device)
    if model.revision:
        check_same_model(found, model, "The texts' vectors would")
    if not takes_text(thing):
        raise InputError(
            f"The model {model} does not take text. Search with --vector or --queries."
        )
    return Vectors(thing.transform(list(texts)), model=found)

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import typer

from .._collection.upkeep import FEWEST_PACKED
from .._core.container import is_saved
from .._core.errors import InputError, notify
from .._core.kinds import ItemModel, takes_text
from .._core.model import given_prompts, with_prompts
from .._core.vectors import Vectors
from .._index.pack import pack
from .._io import write
from .._io.formats import format_of, module_of, suffix_of
from .._io.images import image_files
from .._text.documents import text_batches
from .._text.embed import USUAL_MODEL, embed_batches, join_parts
from .._text.encoders import encoder_of, open_encoder, saved_model
from .._text.images import embed_images, images_for, refuse_for_images
from .._text.text_encoder import StandIn
from .inputs import (
    Backend,
    Device,
    DocumentPrompt,
    EndpointUrl,
    Output,
    QueryPrompt,
    Reader,
    Split,
    Tokens,
    check_output,
    check_saved_output,
    chosen_model,
    reads_input,
)
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Annotated[
        str,
        typer.Argument(
            metavar="IN",
            help="Read this text file, table, or folder of documents or images. A saved model "
            "takes the kind of data that it was fitted on.",
        ),
    ],
    output: Output,
    model: Annotated[
        str,
        typer.Option(
            help="Use this sentence model, image model, saved model or file of word vectors."
        ),
    ] = USUAL_MODEL,
    as_queries: Annotated[
        bool, typer.Option("--as-queries", help="Embed the texts as queries, not documents.")
    ] = False,
    query_prompt: QueryPrompt = None,
    document_prompt: DocumentPrompt = None,
    split: Split = False,
    tokens: Tokens = None,
    endpoint: EndpointUrl = None,
    device: Device = "auto",
    backend: Backend = "auto",
    as_json: Json = False,
) -> None:
    """Turn texts, images or rows into vectors with a model.

    If the output's name ends in .epk, the vectors are saved as an index.
    """
    kind = "index" if suffix_of(output) == ".epk" else format_of(output, None, writing=True)
    (check_saved_output if kind == "index" else check_output)(output, source, model)
    if endpoint and model is USUAL_MODEL:
        raise InputError("--endpoint needs --model, the service's name for a model.")
    saved = saved_model(model, device) if is_saved(model) and not endpoint else None
    asked, size = None if model is USUAL_MODEL else model, split if tokens is None else tokens
    if saved is None and not endpoint and (images := images_for(source, asked)):
        unused = {"query_prompt": query_prompt, "document_prompt": document_prompt}
        refuse_for_images(
            source, reader.options, backend, as_queries=as_queries, split=size, **unused
        )
        parts, in_parts = embed_images(images, device), True
    elif saved is None or takes_text(saved[0]) or isinstance(saved[0], StandIn):
        prompts = given_prompts(query_prompt, document_prompt)
        batches = text_batches(source, reader.options, reader.format, bool(size))
        load = partial(open_encoder, chosen_model(model, endpoint), prompts, device, backend)
        if saved is not None and backend == "auto":
            load = partial(encoder_of, with_prompts(model, prompts), *saved)
        parts, in_parts = embed_batches(batches, load, as_queries, size), True
    else:
        vectors = saved[0].transform(
            source if isinstance(saved[0], ItemModel) and image_files(source) else reader(source)
        )
        vectors.model = vectors.model or saved[1]
        parts, in_parts = iter([vectors]), False

    count, width, maker = 0, 0, None

    def counted() -> Iterator[Vectors]:
        nonlocal count, width, maker
        for part in parts:
            count, width, maker = count + len(part), part.matrix.shape[1], part.model
            yield part

    if kind == "parquet":
        module_of(kind).write_parts(counted(), output)
    else:
        whole = join_parts(counted()) if in_parts else next(counted())
        if kind == "index":
            pack(whole, exact=count < FEWEST_PACKED).save(output)
        else:
            write(whole, output)
    if kind not in ("npy", "parquet", "arrow", "index"):
        notify(
            f"{output} cannot record the model. To search by text, pass --model to pack, or write "
            "Parquet."
        )
    text = f"Wrote {count:,} x {width:,} to {output}."
    show({"count": count, "width": width, "model": maker}, as_json, text)

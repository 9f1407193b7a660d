"""Turning texts into vectors with an encoder, a batch at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from .._core.accepted import (
    DataFrame,
    DeviceLike,
    EncoderLike,
    KeysLike,
    MetadataLike,
    TextsLike,
)
from .._core.errors import InputError, notify
from .._core.keys import as_keys, check_distinct
from .._core.kinds import Store
from .._core.metadata import as_metadata
from .._core.model import given_prompts
from .._core.progress import track
from .._core.vectors import Documents, Vectors
from .._io import as_vectors
from .._io.options import refuse_unused
from .._io.source import Options, RowSink
from .documents import Texts, batched, batches_of_vectors, table_batches, text_batches
from .encoders import open_encoder
from .images import embed_images, images_for, refuse_for_images
from .text_encoder import TextEncoder
from .unknown_tokens import notify_of_unknown, unknown_count

USUAL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_IN_MEMORY = 2**25  # Past this many bytes, vectors go to a file. More spares the disk.


def embed(
    texts: TextsLike,
    *,
    model: EncoderLike = USUAL_MODEL,
    keys: KeysLike | None = None,
    metadata: MetadataLike | None = None,
    as_queries: bool = False,
    split: bool | int = False,
    columns: str | list[str] | None = None,
    encoding: str = "utf-8-sig",
    device: DeviceLike = "auto",
    backend: str = "auto",
    query_prompt: str | None = None,
    document_prompt: str | None = None,
) -> Vectors:
    """Turn texts or images into vectors. A notice says how many texts were too long, and cut short.

    Parameters
    ----------
    texts : strings, a table, Vectors with the field "text", or the path of a table, a text file or
    a folder
        A lone string that could be a path is taken for one. A file gives its lines, and a
        folder its files, keyed by their paths. A PDF, a Word file, a web page or a notebook is one
        text. A folder's hidden files, and those that its ignore files name, are left out.
    model : str, path, Encoder, function or SentenceTransformer
        A name or a path leads to a sentence-transformers model, a model that eigenpack saved, or a
        file of word vectors, which gives each text the mean of its words. With an image model of
        transformers, a folder gives its images, and a notice names any that are damaged. The
        default for a folder that holds only images is facebook/dinov2-small.
    keys, metadata : optional
        These go with strings, in any form that `Vectors` takes.
    as_queries : bool
        Use the model's prompt for queries, and not that for documents.
    split : bool or int
        Cut each text, or a whole file, into overlapping passages of 128 tokens, or of this many.
        A passage's metadata has its `source` (the text's key), `start` (in characters) and `text`.
    columns : str or list of str, optional
        These columns of a table hold the text.
    encoding : str
        This is the encoding of files that have no byte-order mark.
    device : str or torch.device
        The encoder runs on this device, such as "auto", "cpu" or "cuda".
    backend : "auto", "onnx" or "torch"
        This runs a sentence-transformers model. On a CPU, "auto" is ONNX Runtime if that is
        installed and can run the model exactly.
    query_prompt, document_prompt : str, optional
        These replace the model's prompts. Both are recorded, so that a search uses the right one.

    Returns
    -------
    Vectors of shape (n, width)
        They record the model, and have the texts as metadata, or an image's `path` and `folder`.
        Large ones are mapped from temporary files.

    Raises
    ------
    InputError
        If there are no texts, one is not a string, or a text file cannot be read.
    FileNotFoundError
        If the path or the model is not found.
    """
    options = Options(columns=[columns] if isinstance(columns, str) else columns, encoding=encoding)
    if isinstance(texts, str) and is_prose(texts):
        texts = [texts]
    if isinstance(texts, Store):
        texts = as_vectors(texts)
    if isinstance(texts, str | os.PathLike) and (found := images_for(texts, _asked(model))):
        settings = {"keys": keys, "metadata": metadata, "as_queries": as_queries, "split": split}
        unused = {"query_prompt": query_prompt, "document_prompt": document_prompt}
        refuse_for_images(texts, options, backend, **settings, **unused)
        return join_parts(embed_images(found, device))
    if not isinstance(texts, str | os.PathLike):
        refuse_unused("The texts", replace(options, columns=None), ())
    if not isinstance(texts, str | os.PathLike | DataFrame | Vectors):
        batches = _with_labels(
            batched((None, text) for text in _noting_paths(texts)), keys, metadata
        )
    elif keys is not None or metadata is not None:
        raise InputError("keys and metadata go with strings; a table or a folder has its own.")
    elif isinstance(texts, Vectors):
        batches = batches_of_vectors(texts, options)
    elif isinstance(texts, DataFrame):
        table = as_metadata(texts, 0)
        batches = table_batches("The table", table, False, options, True) if table else iter([])
    else:
        batches = text_batches(os.fspath(texts), options, whole=bool(split))
    prompts = given_prompts(query_prompt, document_prompt)
    load = partial(open_encoder, model, prompts, device, backend)
    return join_parts(embed_batches(batches, load, as_queries, split))


def _asked(model: EncoderLike) -> EncoderLike | None:
    return None if model is USUAL_MODEL else model


def is_prose(text: str) -> bool:
    """Return whether a lone string is a text to embed, and not a path.

    Whatever looks like a path is taken for one, so that a mistyped path is an error.
    """
    like_a_path = re.search(r"/|\.\w{1,8}$", text) or (text.isascii() and len(text.split()) < 2)
    return not like_a_path and not os.path.exists(text)


def embed_strings(texts: Iterable[str], encoder: TextEncoder, as_queries: bool) -> Vectors:
    """Embed strings without keeping them as metadata, which is quickest for a query."""
    if not (listed := list(checked_strings(texts))):
        raise InputError("There are no texts.")
    matrix, cut = encoder.embed(listed, as_queries)
    encoder.settle()
    notify_of_cuts(encoder, cut, len(listed))
    if not as_queries:
        notify_of_unknown(encoder, unknown_count(encoder, listed), len(listed))
    return Vectors(matrix, model=encoder.model or None)


def embed_batches(
    batches: Iterator[Texts], load: Callable[[], TextEncoder], as_queries: bool, split: bool | int
) -> Iterator[Vectors]:
    """Embed each batch of texts, and yield its `Vectors`. Raise InputError if there are none.

    The first batch is read before the encoder is loaded, so that bad input fails early. If `split`
    is set, the texts are cut into passages, as in `embed`. The `origin.documents` of the last
    result then describes all the results together.
    """
    if (first := next(batches, None)) is None:
        raise InputError("There are no texts.")
    encoder, count, cut, unknown = load(), 0, 0, 0
    batches, blank = chain([first], batches), list[str]()
    if split:
        from .passages import passages

        batches = passages(batches, encoder, split, as_queries, blank)
    for batch in track(batches, "Embedding"):
        matrix, more = encoder.embed(batch.texts, as_queries)
        count, cut = count + len(matrix), cut + more
        unknown += unknown_count(encoder, batch.texts)
        part = Vectors(
            matrix, keys=batch.keys, metadata=batch.metadata, model=encoder.model or None
        )
        part.origin.documents = Documents(count, blank, first.keys is not None) if split else None
        yield part
    if not count:
        raise InputError("There are no passages: every text is blank.")
    encoder.settle()
    notify_of_cuts(encoder, cut, count)
    notify_of_unknown(encoder, unknown, count)


def join_parts(parts: Iterable[Vectors]) -> Vectors:
    """Concatenate the results of `embed_batches`. Large ones are mapped from temporary files."""
    from .._io.tables.spill import TableSink

    rows, labels, keys = RowSink("The texts", _IN_MEMORY), TableSink(), []
    for part in parts:
        rows.append(part.matrix)
        keys += [] if part.labels.keys is None else [part.keys]
        if part.metadata is not None:
            labels.append(part.metadata)
    whole = Vectors(
        rows.matrix(),
        keys=np.concatenate(keys) if keys else None,
        metadata=labels.table() if labels.count else None,
        model=part.model,
    )
    whole.origin.documents = part.origin.documents
    return whole


def notify_of_cuts(encoder: TextEncoder, cut: int, count: int) -> None:
    if cut:
        notify(
            f"{cut:,} of {count:,} text(s) were cut short: the model reads only the first "
            f"{encoder.token_limit:,} tokens. To keep the rest, embed with split=True "
            "(--split)."
        )


def checked_strings(texts: TextsLike) -> Iterator[str]:
    """Yield each text. Raise InputError if one is not a valid string."""
    if not isinstance(texts, Iterable) or isinstance(texts, Mapping | Set | bytes | DataFrame):
        raise InputError(f"The texts are a {type(texts).__name__}; expected a list of strings.")
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Text {number} (counting from 0) is {text!r:.60}; expected a string.")
        try:
            text.encode()
        except UnicodeError:
            raise InputError(f"Text {number} (counting from 0) is not valid Unicode.") from None
        yield str(text)


def _noting_paths(texts: TextsLike) -> Iterator[str]:
    """Yield each text, with a notice if the first is the path of a file or a folder."""
    for number, text in enumerate(checked_strings(texts)):
        if not number and re.search(r"/|\.\w{1,8}$", text) and os.path.exists(text):
            notify(
                f"The text {text!r} is also a path. Strings in a list are embedded as they are. "
                "To embed what files hold, give one path, folder or glob, outside a list."
            )
        yield text


def _with_labels(
    batches: Iterator[Texts], keys: KeysLike | None, metadata: MetadataLike | None
) -> Iterator[Texts]:
    """Yield the batches with the user's keys and metadata attached.

    The texts are stored in the metadata column "text", unless the user's metadata has that column.
    """
    if keys is None and metadata is None:
        yield from batches
        return
    held = list(batches)
    count = sum(len(batch.texts) for batch in held)
    names, table = None if keys is None else as_keys(keys), as_metadata(metadata, count)
    for what, given in (("keys", names), ("rows of metadata", table)):
        if given is not None and len(given) != count:
            raise InputError(f"There are {len(given):,} {what} for {count:,} texts.")
    if names is not None:
        check_distinct(names)
    done = 0
    for batch in held:
        span = slice(done, done := done + len(batch.texts))
        batch = replace(batch, keys=None if names is None else names[span])
        if table is not None and "text" in table.column_names:
            batch = replace(batch, metadata=table[span], columns=())
        elif table is not None:
            batch = replace(batch, metadata=table[span].add_column(0, "text", batch.metadata[0]))
        yield batch

"""Cutting documents into passages that fit within an encoder's token limit."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from .._core.errors import require_extra, whole_number
from .._io.naming import unused_name
from .._metadata.column_types import simplified, taken
from .documents import Texts
from .text_encoder import TextEncoder

if TYPE_CHECKING:
    from semantic_text_splitter import TextSplitter

_USUAL_TOKENS = 128  # Longer passages make fewer rows, but blur more sentences together.
_OVERLAP = 0.2  # Adjacent passages overlap by up to this share, so that less context is lost.
_PROMPT_MARGIN = 2  # After a prompt, a passage may need this many more tokens than alone.
_NO_LIMIT = 2**20  # This many tokens stand in for the limit of a model that takes any length.
_TOKEN_CHARACTERS = 4  # Where the tokenizer is not known, this many characters count as a token.
_PASSAGES_AT_ONCE = 2048  # A batch has this many passages. More needs less padding.
_PASSAGE_COLUMNS = ("source", "start", "text")


def passages(
    batches: Iterable[Texts],
    encoder: TextEncoder,
    size: bool | int,
    as_queries: bool,
    blank: list[str],
) -> Iterator[Texts]:
    """Cut the documents in `batches` into overlapping passages, and yield those in batches.

    A passage has at most `size` tokens, or up to 128 if `size` is True. Its key is "source#n",
    where source is its document's key, and it inherits its document's other metadata. `as_queries`
    selects the prompt for which room is left. The keys of the documents that give no passage are
    appended to `blank`.
    """
    splitter = splitter_for(encoder, size, as_queries)
    done = 0
    for batch in batches:
        row_numbers = np.arange(done, done := done + len(batch.texts))
        sources = row_numbers if batch.keys is None else batch.keys
        found = [
            (row, number, start, text)
            for row, chunks in enumerate(chunks_of(batch.texts, splitter))
            for number, (start, text) in enumerate(chunks)
        ]
        blank += map(str, np.delete(sources, np.unique([row for row, *_ in found]).astype(int)))
        others = simplified(batch.metadata.drop_columns(list(batch.columns)))
        for first in range(0, len(found), _PASSAGES_AT_ONCE):
            some = found[first : first + _PASSAGES_AT_ONCE]
            rows, numbers, starts, texts = zip(*some, strict=True)
            names = sources[list(rows)].tolist()
            table = pa.table([names, starts, texts], _PASSAGE_COLUMNS)
            inherited = taken(others, np.array(rows))
            for name, column in zip(inherited.column_names, inherited.columns, strict=True):
                used = [*table.column_names, *others.column_names]
                name = unused_name(f"document_{name}", used) if name in _PASSAGE_COLUMNS else name
                table = table.append_column(name, column)
            keys = [f"{name}#{number}" for name, number in zip(names, numbers, strict=True)]
            yield Texts(list(texts), np.array(keys, object), table)


def chunks_of(texts: list[str], splitter: TextSplitter) -> list[list[tuple[int, str]]]:
    """Return each text's passages, with the place at which each one starts.

    The splitter's pool of threads does not survive a fork, and a child would wait for it for ever.
    """
    if _process_with_pool() == os.getpid():
        return splitter.chunk_all_indices(texts)
    return [splitter.chunk_indices(text) for text in texts]


@cache
def _process_with_pool() -> int:
    return os.getpid()


def splitter_for(encoder: TextEncoder, size: bool | int, as_queries: bool) -> TextSplitter:
    """Return what cuts a text into passages. The arguments are those of `passages`."""
    require_extra("text", "semantic_text_splitter")
    from semantic_text_splitter import TextSplitter

    fixed = 0
    if (tokenizer := encoder.plain_tokenizer) is not None:
        fixed = len(tokenizer.encode(encoder.prompt(as_queries)))
    room = max(1, (encoder.token_limit or _NO_LIMIT) - fixed - _PROMPT_MARGIN)
    tokens = min(_USUAL_TOKENS, room) if size is True else whole_number("split", size, 1, room)
    overlap = int(_OVERLAP * tokens)
    if tokenizer is None:
        return TextSplitter(_TOKEN_CHARACTERS * tokens, _TOKEN_CHARACTERS * overlap)
    return TextSplitter.from_huggingface_tokenizer(tokenizer, tokens, overlap)

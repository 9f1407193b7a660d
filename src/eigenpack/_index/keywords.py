"""Indexing the words in a segment's metadata."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._core.blocks import spans
from .._core.errors import InputError
from .._keywords.keyword_index import KeywordIndex
from .._keywords.postings import Postings, postings_of
from .._keywords.settings import KeywordSettings, joined, texts_of
from .metadata import Metadata

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 1024  # The texts of this many rows are read at once. More take more memory.


def postings_at(settings: KeywordSettings, metadata: Metadata | None, rows: np.ndarray) -> Postings:
    """Return the postings in which document i has the texts of `rows[i]`."""
    return postings_of(_texts(settings, metadata, rows), settings.language)


def keywords_of(settings: KeywordSettings, metadata: Metadata | None, count: int) -> KeywordIndex:
    """Return the keyword index of a segment of `count` rows."""
    return KeywordIndex.of(settings, postings_at(settings, metadata, np.arange(count)))


def _texts(settings: KeywordSettings, metadata: Metadata | None, rows: np.ndarray) -> Iterator[str]:
    from .._filters.table_fields import whole_values

    for span in spans(len(rows), 1, _ROWS_AT_ONCE):
        texts: dict[int, list[str]] = {row: [] for row in rows[span].tolist()}
        for name in settings.fields:
            for block in whole_values(metadata.table, name, rows[span]) if metadata else ():
                for row, value in block:
                    texts[row] += texts_of(value)
        yield from map(joined, texts.values())


def check_fields(settings: KeywordSettings, schema: pa.Schema | None) -> None:
    """Raise InputError if a table of metadata with that schema cannot have one of the fields."""
    from .._filters.table_fields import check_column

    for name in settings.fields:
        check_column(schema, name, "keywords")


def check_has_words(settings: KeywordSettings, rows: int, words: int) -> None:
    """Raise InputError if there are rows, and none of them has a word to index."""
    if rows and not words:
        raise InputError(
            f"No row has a word in {', '.join(map(repr, settings.fields))}. Name a field of "
            "metadata that holds text."
        )

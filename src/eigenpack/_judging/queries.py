"""Reading judged queries, which have ids, and texts or vectors or both."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._core.accepted import DataFrame, Unchecked
from .._core.blocks import take
from .._core.errors import InputError, quietly
from .._core.metadata import as_metadata
from .._core.vectors import Vectors
from .._io import as_query_vectors
from .._io.source import Options
from .._search.arguments import holds_texts
from .._text.documents import Texts, read_texts, table_batches


class JudgedQueries(NamedTuple):
    ids: list[str]
    texts: list[str] | None
    vectors: Vectors | None

    def at(self, places: list[int]) -> JudgedQueries:
        """Return only those of the queries."""
        some = None
        if (vectors := self.vectors) is not None:
            some = Vectors(take(vectors.matrix, np.array(places)), model=vectors.model)
            some.origin.features = vectors.origin.features
        texts = self.texts and [self.texts[place] for place in places]
        return JudgedQueries([self.ids[place] for place in places], texts, some)


def as_judged_queries(given: Unchecked, widths: Collection[int]) -> JudgedQueries:
    """Read the argument `queries` of `judge`. The stores' vectors have those `widths`.

    A table or a file gives vectors if it has some of such a width, and otherwise texts.
    """
    if isinstance(given, Texts):
        return _of_texts([given])
    if isinstance(given, Mapping):
        ids, values = list(map(str, given)), list(given.values())
        if holds_texts(values) or not values:
            return JudgedQueries(ids, values, None)
        return JudgedQueries(ids, None, Vectors(values))
    if holds_texts(given):
        labels = given.index if hasattr(given, "iloc") else range(len(given))
        return JudgedQueries(list(map(str, labels)), list(given), None)
    if isinstance(given, str | os.PathLike | DataFrame):
        with suppress(InputError), quietly():
            if (vectors := as_query_vectors(given)).matrix.shape[1] in widths:
                return _of_vectors(vectors)
        try:
            return _of_texts(_texts_in(given))
        except InputError as error:
            with suppress(InputError):  # If it has vectors, the search says that they do not fit.
                if (vectors := as_query_vectors(given)).matrix.shape[1] > 1:
                    return _of_vectors(vectors)
            raise error from None
    return _of_vectors(as_query_vectors(given))


def _texts_in(given: Unchecked) -> list[Texts]:
    if not isinstance(given, DataFrame):
        return [read_texts(os.fspath(given), Options())]
    table = as_metadata(given, 0)
    return list(table_batches("The queries", table, False, Options())) if table else []


def _of_texts(batches: list[Texts]) -> JudgedQueries:
    texts = [text for batch in batches for text in batch.texts]
    keys = [key for batch in batches if batch.keys is not None for key in batch.keys.tolist()]
    return JudgedQueries(list(map(str, keys or range(len(texts)))), texts, None)


def _of_vectors(vectors: Vectors) -> JudgedQueries:
    table, texts = vectors.metadata, None
    if table is not None and "text" in table.column_names:
        texts = table["text"].to_pylist()
    is_text = texts is not None and all(isinstance(text, str) for text in texts)
    return JudgedQueries(list(map(str, vectors.keys.tolist())), texts if is_text else None, vectors)

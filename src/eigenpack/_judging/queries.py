"""Reading judged queries, which have ids, and texts or vectors or both."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.accepted import DataFrame, PathLike, Unchecked
from .._core.blocks import take
from .._core.errors import InputError, quietly
from .._core.metadata import as_metadata
from .._core.vectors import Vectors
from .._io import as_query_vectors
from .._io.formats import TEXT_TABLES, known_format, suffix_of
from .._io.naming import plain_name
from .._io.source import Options, Source, reading
from .._search.arguments import holds_texts
from .._text.documents import Texts, read_table, read_texts, table_batches
from .._text.embed import checked_strings

if TYPE_CHECKING:
    import pyarrow as pa

_ID_NAMES = "(q|query|question|topic)?_?id|key"
_QUERY_NAMES = "(query|question)(_?text)?"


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


def as_judged_queries(
    given: Unchecked, widths: Collection[int], judged: Collection[str]
) -> JudgedQueries:
    """Read the argument `queries` of `judge`. The stores' vectors have those `widths`.

    A table or a file gives vectors if it has some of such a width, and otherwise texts. `judged`
    has the ids of the queries that have judgements.
    """
    if isinstance(given, str | os.PathLike):
        given = _pairs_in(given, judged) or given
    if isinstance(given, Texts):
        return _of_texts([given])
    if isinstance(given, Mapping):
        ids, values = list(map(str, given)), list(given.values())
        if not values or any(isinstance(value, str) for value in values):
            return JudgedQueries(ids, list(checked_strings(values)), None)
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


def _pairs_in(path: PathLike, judged: Collection[str]) -> dict[str, str] | None:
    """Read a JSON object of texts by id, or lines of an id, a tab and a text with no header.

    Return None for any other file.
    """
    kind = known_format(path, asked=True)
    if (kind not in (None, "tsv", "json") and suffix_of(path) != ".txt") or not os.path.isfile(
        path
    ):
        return None
    with reading(source := Source(Path(path), Options())), source.open_text(newline=None) as stream:
        text = stream.read()
    if kind == "json":
        with suppress(ValueError):
            if isinstance(pairs := json.loads(text), dict) and holds_texts([*pairs.values()]):
                return pairs
        return None
    rows = [line.split("\t") for line in text.split("\n") if line.strip()]
    if {len(row) for row in rows} != {2} or re.fullmatch(_ID_NAMES, plain_name(rows[0][0])):
        return None
    pairs = {name.strip(): query for name, query in rows}
    return pairs if len(pairs) == len(rows) and not pairs.keys().isdisjoint(judged) else None


def _texts_in(given: Unchecked) -> list[Texts]:
    if isinstance(given, DataFrame):
        table = as_metadata(given, 0)
        return list(table_batches("The queries", table, False, _roles(table))) if table else []
    name = os.fspath(given)
    if suffix_of(name) == ".txt" or known_format(name, asked=True) not in TEXT_TABLES:
        return [read_texts(name, Options())]
    table, from_text = read_table(name, Options(), None)
    return list(table_batches(name, table, from_text, _roles(table)))


def _roles(table: pa.Table) -> Options:
    """Choose the columns of ids and of texts by the names that sets of queries give them."""
    keys, texts = (
        [name for name in table.column_names if re.fullmatch(pattern, plain_name(name))]
        for pattern in (_ID_NAMES, _QUERY_NAMES)
    )
    return Options(
        key=keys[0] if len(keys) == 1 else None, columns=texts if len(texts) == 1 else None
    )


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

"""What a search returns."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.accepted import Json
from .._core.errors import InputError, whole_number
from .._core.results import PrintedTable, Result, json_ready
from .._engines.found import NO_ROW
from .._keywords.settings import KeywordSettings
from .._keywords.snippets import Snippet, snippets_of
from .store import RowMetadata

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN = 60  # This many hits are printed, which is about a screen. The rest are only counted.


class AskedTexts(NamedTuple):
    """Each query's text, and the fields in which the hits have theirs."""

    texts: list[str]
    settings: KeywordSettings


@dataclass(frozen=True, eq=False, init=False)
class Hits(Result):
    """The keys and scores of the rows that a search found, best first.

    The object holds no reference to the store's vectors or keys. It reads metadata only when asked,
    and gives that as it was at the search. When pickled, it holds only its own rows' metadata.

    With keywords, `exclude` or a filter for each query, some queries of a batch may have fewer hits
    than others. Their lists then end in keys of None and scores of NaN, which no method shows.

    Attributes
    ----------
    keys : array of shape (queries, k), or (k,) for one 1-D query
        The key of each hit. The type is int64, or object for strings and for lists that end in
        None.
    scores : float64 array of the same shape
        The scores are similarities under cosine and dot, and distances under euclidean. By
        keywords they are BM25's, in a hybrid search from 0 to 1, and with a reranker its own.
    """

    keys: np.ndarray
    scores: np.ndarray
    _source: RowMetadata | None = field(repr=False)
    _rows: np.ndarray = field(repr=False)  # each hit's place in the source
    _query_keys: np.ndarray | None = field(repr=False)  # the keys of a batch's queries, if any
    _asked: AskedTexts | None = field(repr=False)
    _offset: int = field(repr=False)  # This many hits came before the first.

    def __init__(
        self,
        keys: np.ndarray,
        scores: np.ndarray,
        _source: RowMetadata | None,
        _rows: np.ndarray,
        _query_keys: np.ndarray | None = None,
        _asked: AskedTexts | None = None,
        _offset: int = 0,
    ) -> None:
        attributes = self.__dict__  # This is several times as fast as the dataclass's own way.
        attributes["keys"] = keys
        attributes["scores"] = scores
        attributes["_source"] = _source
        attributes["_rows"] = _rows
        attributes["_query_keys"] = _query_keys
        attributes["_asked"] = _asked
        attributes["_offset"] = _offset

    def __reduce__(self) -> tuple[type[Hits], tuple[object, ...]]:
        source = self._source.picked(self._flat(self._rows)) if self._source else None
        present = self._rows != NO_ROW
        rows = np.where(present, present.cumsum().reshape(present.shape) - 1, NO_ROW)
        return Hits, (
            self.keys,
            self.scores,
            source,
            rows,
            self._query_keys,
            self._asked,
            self._offset,
        )

    @property
    def _is_padded(self) -> bool:
        return self.keys.ndim == 2 and bool((self._rows[:, -1:] == NO_ROW).any())

    def _flat(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each hit, in one list, without those of the padding."""
        return np.asarray(values[self._rows != NO_ROW]) if self._is_padded else values.ravel()

    def _lists(self, values: list[Json]) -> list[list[Json]]:
        """Split a value for each hit into a list for each query."""
        ends = np.count_nonzero(np.atleast_2d(self._rows) != NO_ROW, axis=1).cumsum().tolist()
        return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _nested(self, values: list[Json]) -> list[Json]:
        return values if self.keys.ndim == 1 else self._lists(values)

    def _columns(self) -> dict[str, np.ndarray]:
        places = [self._flat(np.asarray(each)) for each in np.indices(self.keys.shape)]
        query = {"query": places[0]} if self.keys.ndim == 2 else {}
        if self._query_keys is not None:
            query["query_key"] = self._query_keys[places[0]]
        keys, scores = self._flat(self.keys), self._flat(self.scores)
        return query | {"rank": places[-1] + self._offset + 1, "key": keys, "score": scores}

    def snippets(self, length: int = 200) -> list[Snippet] | list[list[Snippet]]:
        """Return the stretch of each hit's text that has the most of its query's words, marked.

        The text is that of the keywords' fields or, with no keywords, of the field "text". A
        snippet has at most `length` characters, besides a "…" at each end. A batch gives a list a
        query.

        Raises InputError if the search had no `text`.
        """
        if self._asked is None:
            raise InputError("Snippets mark the query's words, and this search had no text=.")
        length, (queries, settings) = whole_number("length", length), self._asked
        places = self._flat(self._rows)
        records = self._source.records_at(places) if self._source else [{}] * len(places)
        pairs = zip(queries, self._lists([*map(settings.texts_in, records)]), strict=True)
        each = [snippets_of(query, texts, settings.language, length) for query, texts in pairs]
        return each[0] if self.keys.ndim == 1 else each

    def to_arrow(self) -> pa.Table:
        """Return a table with a row for each hit: its rank, key, score and metadata.

        A batch also has each query's number, as `query`, and any key of its own, as `query_key`.
        A column of metadata with one of those names is called `metadata.key`, and so on.
        Raises FormatError if the metadata in the index's file is damaged.
        """
        return self._arrow(None)

    def _arrow(self, limit: int | None) -> pa.Table:
        import pyarrow as pa

        table = pa.table({name: column[:limit] for name, column in self._columns().items()})
        metadata = self._source.at(self._flat(self._rows)[:limit]) if self._source else None
        if metadata is not None:
            for entry, column in zip(metadata.schema, metadata.columns, strict=True):
                name = f"metadata.{entry.name}" if entry.name in table.column_names else entry.name
                table = table.append_column(entry.with_name(name), column)
        return table

    def to_dict(self) -> dict[str, Json]:
        """Return "keys", "scores", any "metadata" and any "query_keys", as nested lists.

        Each hit's metadata is a dict. A collection's holds its values as they went in, such as
        dates, so use `to_json` for JSON. Raises as `to_arrow` does.
        """
        found = {
            "keys": self._nested(self._flat(self.keys).tolist()),
            "scores": self._nested(json_ready(self._flat(self.scores))),
        }
        if self._query_keys is not None:
            found["query_keys"] = self._query_keys.tolist()
        if self._source:
            found["metadata"] = self._nested(self._source.dicts_at(self._flat(self._rows)))
        return found

    def to_json(self) -> str:
        """Return `to_dict` as the JSON that `--json` prints, which is the same for every store.

        A value that JSON lacks, such as a date, becomes text. NaN and infinity become null.
        """
        return json.dumps(json_ready(self.to_dict()))

    def __eigenpack_table__(self, limit: int | None = None) -> PrintedTable:
        """Return the first `limit` hits, or all of them, as a table to print."""
        if self._source:
            columns = self._arrow(limit).to_pydict()
        else:  # Without metadata, a command need not import Arrow.
            columns = {name: column[:limit].tolist() for name, column in self._columns().items()}
        return PrintedTable(list(columns), list(zip(*columns.values(), strict=True)))

    def _parts(self) -> list[str | PrintedTable]:
        table, more = self.__eigenpack_table__(_SHOWN), len(self._flat(self.keys)) - _SHOWN
        return [table, f"... and {more:,} more hits"] if more > 0 else [table]

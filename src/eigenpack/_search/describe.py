"""The last step: turn rows into what users get, with their keys and metadata."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._core.blocks import spans
from .._core.keys import Key
from .._core.values import Record
from .._core.vectors import Origin, Vectors
from .._engines.found import NO_ROW
from .._io.source import RowSink
from .._keywords.settings import USUAL_TEXT, KeywordSettings
from .hits import AskedTexts, Hits
from .ranking import Ranking
from .request import SearchRequest
from .store import ReadView

_RECORDS_AT_ONCE = 1024  # This many records are read at once. More take more memory.


def describe(
    view: ReadView,
    request: SearchRequest,
    ranking: Ranking,
    is_single: bool,
    query_keys: np.ndarray | None = None,
) -> Hits:
    """Convert a ranking to `Hits`. If `is_single`, it is of one query, and the hits are 1-D.

    Where each query has rows of its own to find, the shorter lists are padded. Otherwise they
    differ only by the few rows that a query was made from, and are all cut to the shortest.
    """
    is_ragged = request.mode != "vectors" or request.filters or request.excluded
    rows, scores, _ = ranking.trimmed() if is_ragged else ranking.even()
    asked = request.question and AskedTexts(request.question.texts, text_fields(view))
    if is_single:
        rows, scores, query_keys = rows[0], scores[0], None
    if is_single or not is_ragged or (present := rows != NO_ROW).all():
        keys, metadata, places = view.fields.labels_at(rows)
    else:
        found_keys, metadata, found_places = view.fields.labels_at(rows[present])
        keys, places = np.full(rows.shape, None), np.full(rows.shape, NO_ROW)
        keys[present], places[present] = found_keys, found_places
    return Hits(keys, scores, metadata, places, query_keys, asked, request.offset)


def text_fields(view: ReadView) -> KeywordSettings:
    """Return the fields that hold the rows' texts: those of the keywords, or else "text"."""
    return USUAL_TEXT if (keywords := view.keywords) is None else keywords.settings


def records_at(view: ReadView, rows: np.ndarray) -> Iterator[Record]:
    """Yield the record of each row."""
    for span in spans(len(rows), 1, _RECORDS_AT_ONCE):
        _, metadata, places = view.fields.labels_at(rows[span])
        yield from metadata.records_at(places) if metadata else [{}] * len(places)


def dicts_at(view: ReadView, rows: np.ndarray, with_keys: bool) -> list[Record] | dict[Key, Record]:
    """Return each row's metadata as users get it, in a list or by key."""
    keys, metadata, places = view.fields.labels_at(rows)
    dicts = metadata.dicts_at(places) if metadata else [{} for _ in places]
    return dict(zip(keys.tolist(), dicts, strict=True)) if with_keys else dicts


def texts_at(view: ReadView, settings: KeywordSettings, rows: np.ndarray) -> Iterator[list[str]]:
    """Yield the texts that each row has in the fields of `settings`."""
    return map(settings.texts_in, records_at(view, rows))


def hits_at(view: ReadView, rows: np.ndarray, scores: np.ndarray) -> Hits:
    """Return those rows and scores as `Hits`, with their keys and metadata."""
    keys, metadata, places = view.fields.labels_at(rows)
    return Hits(keys, scores, metadata, places)


def vectors_at(
    view: ReadView, rows: np.ndarray, whole: bool = False, as_records: bool = False
) -> Vectors:
    """Return the vectors, keys and metadata of `rows` as `Vectors`.

    Pass `whole` if `rows` is every row, in order, so that keys that are only row numbers can be
    left out. If `as_records` is true, the table of metadata preserves each record exactly, as a
    collection's snapshot needs. Otherwise it is the table that users see.
    """
    stored, sink = view.vectors, RowSink("The index")
    for span in spans(len(rows), max(1, stored.width)):
        sink.append(stored.decode(rows[span]))
    keys, metadata, places = view.fields.labels_at(rows)
    if metadata and as_records:
        from .._core.record_tables import exact_table

        table = exact_table(metadata.records_at(places))
    else:
        table = metadata.at(places) if metadata else None
    vectors = Vectors(
        sink.matrix() if len(rows) else stored.decode(rows),
        keys=None if whole and view.in_order and view.next_number is not None else keys,
        metadata=table,
        model=view.model,
    )
    vectors.origin = Origin(view.features, key_name=view.key_name, lossy=view.lossy)
    vectors.origin.numbered = view.next_number is not None
    return vectors

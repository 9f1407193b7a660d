"""Adding, updating and removing rows, inside a transaction that the caller holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import apsw
import numpy as np

from .._codec.space import metric_of
from .._core.accepted import MetadataLike
from .._core.blocks import map_blocks
from .._core.errors import InputError, notify
from .._core.limits import MAX_INDEX_WIDTH, check_shape
from .._core.metadata import as_records
from .._core.vectors import Vectors
from .._index.changes import check_absent, keys_to_add
from .._index.updating import STALE_VECTOR, changes_text
from .._keywords.settings import KeywordSettings
from .._search.arguments import as_rows
from .._text.outdated_passages import document_prefixes, outdated_passages
from . import reading
from .folder import Head
from .keywords import check_text_lengths, record_text
from .settings import CollectionSettings
from .view import CollectionView

_RECORDS_AT_ONCE = 2048  # This many records are held as text at once. More take more memory.


def add(
    view: CollectionView, new: Vectors, metadata: MetadataLike | None, overwrite: bool
) -> np.ndarray:
    """Insert the rows `new` and their records, write the new head, and return their keys.

    If `overwrite` is true, a row whose key exists replaces the old row. Otherwise it is refused.
    """
    connection, head = view.connection, view.head
    records = _records_of(new, metadata)
    if not len(new):
        return view.keys_at(np.empty(0, np.int64))
    new = as_rows(view, new, "The added vectors")
    check_shape(head.row_count + len(new), new.matrix.shape[1], "The collection", MAX_INDEX_WIDTH)
    settings = _settings_with(head.settings, new, view.database.path.parent)
    keys = keys_to_add(new, settings.text_keys, head.largest_key + 1 if settings.numbered else None)
    old = view.find(keys)
    if not overwrite:
        check_absent(keys, old)
    elif not isinstance(metadata, list | tuple):  # Columns leave the other fields as they are.
        pairs = zip(old.tolist(), records, strict=True)
        records = ({**reading.record_of(connection, each), **record} for each, record in pairs)

    ids = range(head.last_id + 1, head.last_id + 1 + len(new))
    if overwrite:
        head = _log_removals(connection, head, old[old >= 0])
    with _as_unicode():
        if overwrite and (prefixes := document_prefixes(new, old)):
            held = reading.keys_starting(connection, prefixes)
            _delete(connection, outdated := view.find(outdated_passages(prefixes, held, new)))
            head = _log_removals(connection, head, outdated)
        # A replaced row is deleted only here, after `records` has lazily read its old record.
        for start in range(0, len(new), _RECORDS_AT_ONCE):
            part = slice(start, start + _RECORDS_AT_ONCE)
            texts = [
                record_text(settings.keywords, record)
                for record in islice(records, _RECORDS_AT_ONCE)
            ]
            if overwrite:
                _delete(connection, old[part][old[part] >= 0])
            rows = zip(ids[part], keys[part].tolist(), texts, strict=True)
            connection.executemany("INSERT INTO records VALUES (?, ?, NULL, ?)", rows)
    vectors = chain.from_iterable(map_blocks(new.matrix, _blobs, "Storing", reading.BLOCK_VALUES))
    vector_rows = ((each, *vector) for each, vector in zip(ids, vectors, strict=True))
    connection.executemany("INSERT INTO vectors VALUES (?, ?, ?)", vector_rows)
    head = head._replace(
        last_id=ids[-1],
        row_count=head.row_count + len(new),
        largest_key=max(head.largest_key, int(keys.max())) if settings.numbered else -1,
        settings_text=head.settings_text if settings is head.settings else settings.text,
    )
    view.move_to(head)
    return keys


def update(view: CollectionView, ids: np.ndarray, metadata: MetadataLike) -> None:
    """Set the given fields in the records of those rows."""
    connection, edit = view.connection, view.head.last_edit + max(1, len(ids))
    is_stale = False
    for each, new in zip(ids.tolist(), as_records(metadata, len(ids)), strict=True):
        old = reading.record_of(connection, each)
        is_stale |= changes_text(old, new)
        row = edit, record_text(view.settings.keywords, {**old, **new}), each
        connection.execute("UPDATE records SET edit = ?, metadata = ? WHERE id = ?", row)
    if is_stale and view.model:
        notify(STALE_VECTOR)
    view.move_to(view.head._replace(last_edit=edit))


def set_keywords(view: CollectionView, keywords: KeywordSettings | None) -> None:
    """Record which fields are searched by keyword. Each reader then indexes those."""
    if keywords is not None:
        check_text_lengths(view.connection, keywords)
    view.move_to(view.head.with_settings(keywords=keywords))


def remove(view: CollectionView, ids: np.ndarray) -> int:
    """Delete those rows, and return how many there were."""
    if len(ids := np.unique(ids)):
        _delete(view.connection, ids)
        view.move_to(_log_removals(view.connection, view.head, ids))
    return len(ids)


def add_again(connection: apsw.Connection, head: Head, ids: list[int]) -> Head:
    """Give those of the rows that are still there new ids, and return the new head."""
    old = np.array(
        [row for row, _ in reading.records_at(connection, np.array(ids, np.int64))], np.int64
    )
    pairs = list(enumerate(old.tolist(), head.last_id + 1))
    for table in ("records", "vectors"):
        connection.executemany(f"UPDATE {table} SET id = ? WHERE id = ?", pairs)
    logged = _log_removals(connection, head, old)
    return logged._replace(last_id=head.last_id + len(old), row_count=head.row_count)


def _records_of(new: Vectors, metadata: MetadataLike | None) -> Iterator[Mapping[str, object]]:
    """Return each row's record: its fields in `new`, overridden by those in `metadata`."""
    if metadata is None or new.metadata is None:
        return as_records(new.metadata if metadata is None else metadata, len(new))
    carried = as_records(new.metadata, len(new))
    if isinstance(metadata, list | tuple):
        # A table has nulls for the fields that a row lacks, and a dict for that row lacks them too.
        carried = (
            {name: value for name, value in row.items() if value is not None} for row in carried
        )
    pairs = zip(carried, as_records(metadata, len(new)), strict=True)
    return ({**row, **given} for row, given in pairs)


def _settings_with(settings: CollectionSettings, new: Vectors, folder: Path) -> CollectionSettings:
    """Return `settings` updated from the added vectors, or the same object if nothing applies.

    The first rows set the width, the kind of key, the column names and any metric that was left
    open. Any rows may supply the model, or mark the collection as holding decoded rows.
    """
    if not settings.width:
        keys = new.labels.keys
        settings = replace(
            settings,
            width=new.matrix.shape[1],
            text_keys=keys is not None and keys.dtype == object,
            numbered=keys is None or new.origin.numbered,
            features=new.origin.features,
            key_name=new.origin.key_name,
            metric=metric_of(new.model) if settings.metric_is_open else settings.metric,
            metric_is_open=False,
        )
    known = settings.model
    if new.model and not (known and (known.revision or known.prompts or known.by_role)):
        settings = replace(settings, model=new.model.relative_to(folder))
    return replace(settings, lossy=True) if new.origin.lossy else settings


def _blobs(block: np.ndarray, first_row: int) -> list[tuple[str, bytes]]:
    """Return each row's type and bytes, as the table of vectors stores them."""
    kind = block.dtype.str
    return [(kind, row.tobytes()) for row in block]


def _delete(connection: apsw.Connection, ids: np.ndarray) -> None:
    connection.executemany("DELETE FROM records WHERE id = ?", zip(ids.tolist()))
    connection.executemany("DELETE FROM vectors WHERE id = ?", zip(ids.tolist()))


def _log_removals(connection: apsw.Connection, head: Head, ids: np.ndarray) -> Head:
    """Write the ids to the log from which readers learn of removals, and return the new head."""
    numbered = enumerate(ids.tolist(), head.last_removal + 1)
    connection.executemany("INSERT INTO removals VALUES (?, ?)", numbered)
    count = len(ids)
    return head._replace(last_removal=head.last_removal + count, row_count=head.row_count - count)


@contextmanager
def _as_unicode() -> Iterator[None]:
    """Turn a failure to encode text inside the block into an InputError."""
    try:
        yield
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise InputError(f"A key or its metadata is not valid Unicode text: {near!r}.") from None

"""The SQL queries that read a collection's tables. Users' text is only ever a bound parameter."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import apsw
import numpy as np

from .._core.accepted import Json
from .._core.keys import Key
from .._core.records import from_texts
from .._core.values import Record
from .._io.source import RowSink

_AT_ONCE = 500  # One statement has at most this many parameters. More are slow to prepare.
# This many of the vectors' values are held as Python objects at once. More take more memory.
BLOCK_VALUES = 2**20
# A record of more bytes than this takes longer to read than a thread takes to start, and is read
# only if it is wanted.
_LARGE = 2**17
_SMALL_RECORD = f"iif(octet_length(metadata) > {_LARGE}, '', metadata)"
_WHOLE_ROW = f"key, {_SMALL_RECORD}, type, data"
_BOTH_TABLES = "records ON records.id = wanted CROSS JOIN vectors ON vectors.id = wanted"

# A label starts with a row's key and its record, or an empty text in place of a large record.
Label = tuple[Json, ...]


def _matching(connection: apsw.Connection, select: str, wanted: np.ndarray) -> Iterator[Json]:
    """Yield the results of the SQL `select` followed by `IN (wanted)`, run in batches.

    `select` must end with WHERE and the name of the column to match.
    """
    for start in range(0, len(wanted), _AT_ONCE):
        some = wanted[start : start + _AT_ONCE].tolist()
        yield from connection.execute(f"{select} IN (?{',?' * (len(some) - 1)})", some)


def _in_order(
    connection: apsw.Connection, columns: str, tables: str, ids: list[int]
) -> list[tuple[Json, ...]]:
    """Select `columns` for each of `ids`, and return the results in the order of `ids`.

    `tables` is the SQL that follows CROSS JOIN, in which the id is called `wanted`.
    """
    if len(ids) > _AT_ONCE:  # Each row is then read once, in the order of the file.
        distinct, found = sorted(set(ids)), []
        for start in range(0, len(distinct), _AT_ONCE):
            found += _in_order(connection, columns, tables, distinct[start : start + _AT_ONCE])
        row_of = dict(zip(distinct, found, strict=True))
        return [row_of[each] for each in ids]
    rows = connection.execute(_joined(columns, tables, len(ids)), ids).fetchall() if ids else []
    if len(rows) != len(ids):
        raise apsw.CorruptError("a row is missing")
    return rows


@functools.lru_cache
def _joined(columns: str, tables: str, count: int) -> str:
    """Return a statement that reads `count` rows by id.

    SQLite never reorders a CROSS JOIN, so the rows come in the order of the ids.
    """
    wanted = f"SELECT column1 AS wanted FROM (VALUES (?){',(?)' * (count - 1)})"
    return f"SELECT {columns} FROM ({wanted}) CROSS JOIN {tables}"


def _integers(cursor: Iterable[tuple[int]]) -> np.ndarray:
    return np.fromiter(map(itemgetter(0), cursor), np.int64)


def ids_of(connection: apsw.Connection, keys: np.ndarray) -> np.ndarray:
    """Return the id of each key, or -1 for a key that is not there."""
    if len(keys) > _AT_ONCE and keys.dtype != object:  # Each is then found once, and in order.
        distinct, places = np.unique(keys, return_inverse=True)
        select = """SELECT ifnull(records.id, -1) FROM json_each(?) AS wanted
            LEFT JOIN records ON records.key = wanted.value"""
        return _integers(connection.execute(select, (str(distinct.tolist()),)))[places]
    try:
        found = dict(_matching(connection, "SELECT key, id FROM records WHERE key", keys))
    except UnicodeEncodeError:  # No such key can have been stored, so halving singles it out.
        halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        return np.concatenate([ids_of(connection, h) for h in halves] if len(keys) > 1 else [[-1]])
    return np.array([found.get(key, -1) for key in keys.tolist()], np.int64)


def some_ids(connection: apsw.Connection, limit: int = -1, offset: int = 0) -> np.ndarray:
    """Return up to `limit` ids in order, after the first `offset`. By default, return all."""
    select = "SELECT id FROM records ORDER BY id LIMIT ? OFFSET ?"
    return _integers(connection.execute(select, (limit, offset)))


def ids_after(connection: apsw.Connection, last_id: int) -> np.ndarray:
    return _integers(
        connection.execute("SELECT id FROM records WHERE id > ? ORDER BY id", (last_id,))
    )


def first_keys(connection: apsw.Connection, limit: int) -> list[Key]:
    return [key for (key,) in connection.execute("SELECT key FROM records LIMIT ?", (limit,))]


def keys_starting(connection: apsw.Connection, prefixes: Iterable[str]) -> Iterator[str]:
    """Yield the keys that start with any of the prefixes."""
    for prefix in prefixes:
        after = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        select = "SELECT key FROM records WHERE key >= ? AND key < ?"
        yield from (key for (key,) in connection.execute(select, (prefix, after)))


def keys_at(connection: apsw.Connection, ids: list[int]) -> list[Key]:
    return [key for (key,) in _in_order(connection, "key", "records ON id = wanted", ids)]


def labels_at(connection: apsw.Connection, ids: list[int]) -> list[Label]:
    """Return each id's key and JSON record, with an empty text in place of a large record."""
    return _in_order(connection, f"key, {_SMALL_RECORD}", "records ON id = wanted", ids)


def whole_rows_at(
    connection: apsw.Connection, ids: list[int], width: int
) -> tuple[list[Label], np.ndarray]:
    """Return what `labels_at` and `vectors_at` do, in one statement, which is much quicker.

    Each row's tuple has further items after its key and record.
    """
    rows = _in_order(connection, _WHOLE_ROW, _BOTH_TABLES, ids)
    return rows, as_matrix(rows, width)


def record_of(connection: apsw.Connection, row_id: int) -> Record:
    """Return a row's record, or an empty record for an id of -1."""
    if row_id < 0:
        return {}
    return from_texts(_in_order(connection, "metadata", "records ON id = wanted", [row_id])[0])[0]


def records_after(connection: apsw.Connection, last_id: int) -> Iterator[tuple[int, str]]:
    """Yield the id and record of each row that was added after `last_id`."""
    return connection.execute("SELECT id, metadata FROM records WHERE id > ?", (last_id,))


def records_over(connection: apsw.Connection, size: int) -> Iterator[tuple[int, str]]:
    """Yield the id and record of each row whose record has over `size` bytes."""
    select = "SELECT id, metadata FROM records WHERE octet_length(metadata) > ?"
    return connection.execute(select, (size,))


def edited_after(connection: apsw.Connection, last_edit: int) -> np.ndarray:
    """Return the ids, in order, of the rows that were updated after `last_edit`."""
    select = "SELECT id FROM records WHERE edit > ?"
    return np.sort(_integers(connection.execute(select, (last_edit,))))


def records_at(connection: apsw.Connection, ids: np.ndarray) -> Iterator[tuple[int, str]]:
    """Yield the id and record of each of those rows that is still there, one at a time."""
    return _matching(connection, "SELECT id, metadata FROM records WHERE id", ids)


def removed_after(connection: apsw.Connection, last_removal: int) -> np.ndarray:
    """Return the ids of the rows removed after the removal numbered `last_removal`."""
    select = "SELECT id FROM removals WHERE number > ?"
    return _integers(connection.execute(select, (last_removal,)))


def vectors_at(connection: apsw.Connection, ids: list[int], width: int) -> np.ndarray:
    return as_matrix(_in_order(connection, "type, data", "vectors ON id = wanted", ids), width)


def vectors_after(
    connection: apsw.Connection, last_id: int, width: int, table: str = "vectors"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids, in order, and the vectors of the rows that were added after `last_id`.

    A large matrix is mapped from a temporary file.
    """
    select = f"SELECT id, type, data FROM {table} WHERE id > ? ORDER BY id"
    cursor, sink, ids = connection.execute(select, (last_id,)), RowSink("The collection"), []
    while rows := list(itertools.islice(cursor, max(1, BLOCK_VALUES // max(1, width)))):
        ids.append(_integers(rows))
        sink.append(as_matrix(rows, width))
    if not ids:
        return np.empty(0, np.int64), as_matrix([], width)
    return np.concatenate(ids), sink.matrix()


def as_matrix(rows: Sequence[tuple[Json, ...]], width: int) -> np.ndarray:
    """Decode SQL result rows that end with (dtype, bytes) into a matrix of `width` columns.

    If the dtypes differ, they are promoted to a common one.
    """
    parts = []
    for kind, run in itertools.groupby(rows, itemgetter(-2)):
        blobs = [row[-1] for row in run]
        try:
            part = np.frombuffer(bytearray().join(blobs), kind).reshape(len(blobs), width)
        except (TypeError, ValueError) as error:
            raise apsw.CorruptError(f"a vector cannot be read: {error}") from None
        parts.append(part)
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else np.empty((0, max(1, width)), np.float32)

"""The tables that say which rows came from which file. docs/format.md describes them.

A row is known by its id, which is never reused. So a row that somebody else has since stored under
the same key is not taken for a sync's own.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import apsw
import xxhash

from ..folder import migrate

_TABLES = """
    CREATE TABLE synced_folders (
        id INTEGER PRIMARY KEY, path BLOB NOT NULL, relative BLOB NOT NULL, prefix TEXT NOT NULL,
        identity TEXT NOT NULL);
    CREATE TABLE synced_files (
        id INTEGER PRIMARY KEY, folder INTEGER NOT NULL, name TEXT NOT NULL, stamp TEXT NOT NULL,
        digest TEXT NOT NULL, recipe TEXT NOT NULL, passages INTEGER NOT NULL, fault TEXT,
        UNIQUE (folder, name));
    CREATE TABLE synced_passages (
        id INTEGER PRIMARY KEY, file INTEGER NOT NULL, hash INTEGER NOT NULL);
    CREATE INDEX passages_by_file ON synced_passages (file);
    CREATE INDEX passages_by_hash ON synced_passages (hash);
    CREATE TRIGGER passage_removed AFTER DELETE ON records BEGIN
        DELETE FROM synced_passages WHERE id = old.id; END;
    CREATE TRIGGER passage_renumbered AFTER UPDATE OF id ON records BEGIN
        UPDATE synced_passages SET id = new.id WHERE id = old.id; END"""


class Folder(NamedTuple):
    """A folder that has been synced under one prefix."""

    id: int | None  # None until it is recorded
    path: Path
    relative: str  # its path from the collection's folder
    prefix: str
    identity: str  # its device and inode


class FileState(NamedTuple):
    """What a file was like when it was last read."""

    stamp: str  # its size and times, or "" if it was too fresh for those to be trusted
    digest: str  # a hash of its bytes
    recipe: str  # a hash of the options that shape its passages
    passages: int
    fault: str | None  # why it gave no passages


class KnownFile(NamedTuple):
    id: int
    state: FileState
    held: int  # This many of its passages are still there.


def is_there(connection: apsw.Connection) -> bool:
    return connection.table_exists(None, "synced_folders")


def folders(connection: apsw.Connection) -> list[Folder]:
    rows = connection.execute("SELECT * FROM synced_folders") if is_there(connection) else ()
    return [
        Folder(number, Path(os.fsdecode(path)), os.fsdecode(relative), prefix, identity)
        for number, path, relative, prefix, identity in rows
    ]


def record_folder(connection: apsw.Connection, folder: Folder) -> Folder:
    """Write a folder's row, and return the folder with its id. The first one makes the tables."""
    migrate(connection)
    if not is_there(connection):
        connection.execute(_TABLES)
    row = folder.id, os.fsencode(folder.path), os.fsencode(folder.relative), *folder[3:]
    connection.execute("REPLACE INTO synced_folders VALUES (?, ?, ?, ?, ?)", row)
    return folder._replace(id=connection.last_insert_rowid())


def files_of(connection: apsw.Connection, folder: Folder) -> dict[str, KnownFile]:
    select = """SELECT name, id, stamp, digest, recipe, passages, fault,
        (SELECT count(*) FROM synced_passages WHERE file = synced_files.id)
        FROM synced_files WHERE folder = ?"""
    rows = () if folder.id is None else connection.execute(select, (folder.id,))
    return {name: KnownFile(file, FileState(*state), held) for name, file, *state, held in rows}


def record_file(connection: apsw.Connection, folder: Folder, name: str, state: FileState) -> int:
    """Write a file's row, and return its id, which stays the same."""
    upsert = """INSERT INTO synced_files VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET (stamp, digest, recipe, passages, fault) = (?3, ?4, ?5, ?6, ?7)
        RETURNING id"""
    return int(connection.execute(upsert, (folder.id, name, *state)).get)


def forget_file(connection: apsw.Connection, file: int) -> None:
    connection.execute("DELETE FROM synced_files WHERE id = ?", (file,))


def rows_of_file(connection: apsw.Connection, file: int) -> list[tuple[int, str, str]]:
    """Return the id, the key and the JSON record of each of a file's passages."""
    select = "SELECT id, key, metadata FROM synced_passages JOIN records USING (id) WHERE file = ?"
    return list(connection.execute(select, (file,)))


def record_passages(connection: apsw.Connection, rows: Iterable[tuple[int, int, str]]) -> None:
    """Record each row's id, the id of its file, and a hash of its text."""
    hashed = ((row, file, _hash(text)) for row, file, text in rows)
    connection.executemany("INSERT INTO synced_passages VALUES (?, ?, ?)", hashed)


def row_with(connection: apsw.Connection, text: str) -> int | None:
    """Return the id of a passage that still has this text, if there is one."""
    select = """SELECT id FROM synced_passages JOIN records USING (id)
        WHERE hash = ? AND metadata ->> 'text' = ? LIMIT 1"""
    row: int | None = connection.execute(select, (_hash(text), text)).get
    return row


def others_passages(
    connection: apsw.Connection, source: str, file: int | None
) -> Iterator[tuple[str, int | None]]:
    """Yield the key of each passage of `source` that is not of `file`, and the id of its folder."""
    select = "SELECT key, NULL, NULL FROM records"
    if is_there(connection):
        select = """SELECT key, file, folder FROM records LEFT JOIN synced_passages USING (id)
            LEFT JOIN synced_files ON synced_files.id = file"""
    rows = connection.execute(f"{select} WHERE key > ? AND key < ?", (f"{source}#", f"{source}#:"))
    for key, owner, folder in list(rows):
        if key[len(source) + 1 :].isdecimal() and (owner is None or owner != file):
            yield key, folder


def _hash(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1  # SQLite's integers are signed.

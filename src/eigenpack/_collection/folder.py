"""A collection's folder: its tables, its settings and its head. docs/format.md describes them."""

from __future__ import annotations

import errno
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import apsw

from .._core.accepted import PathLike, Unchecked
from .._core.container import COLLECTION_FILE
from .._core.errors import FormatError, InputError, listing
from .._core.files import locked
from .._core.guard import guarded
from .database import Database
from .failures import explained
from .settings import VERSION, CollectionSettings, parse_settings

INDEX_FILES = "index-*.epk"
_APPLICATION = int.from_bytes(b"epkc")
# Larger pages waste less room around wide vectors, and are more to write for one row.
_LAYOUT = "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;"
_TABLES = (
    """CREATE TABLE head (
        generation INTEGER NOT NULL, last_id INTEGER NOT NULL, last_removal INTEGER NOT NULL,
        last_edit INTEGER NOT NULL, row_count INTEGER NOT NULL, largest_key INTEGER NOT NULL,
        checksum TEXT, indexed_id INTEGER NOT NULL, indexed_removal INTEGER NOT NULL,
        fitted_count INTEGER NOT NULL, lost_recall REAL NOT NULL, settings TEXT NOT NULL)""",
    """CREATE TABLE records (
        id INTEGER PRIMARY KEY, key NOT NULL UNIQUE, edit INTEGER, metadata TEXT NOT NULL)""",
    "CREATE INDEX edits ON records (edit) WHERE edit IS NOT NULL",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, type TEXT NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE removals (number INTEGER PRIMARY KEY, id INTEGER NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


class Head(NamedTuple):
    """The one database row that counts a collection's changes and names its index file.

    Every change rewrites it. Its first four numbers never decrease, and so serve as a version.
    """

    generation: int = 0  # the number of the index's file
    last_id: int = 0  # Each added row takes the next id.
    last_removal: int = 0
    last_edit: int = 0  # An update raises it by the number of rows that it changes.
    row_count: int = 0
    largest_key: int = -1  # the largest that there has been, if the rows are numbered
    checksum: str | None = None  # the checksum of the index's file, if there is one
    indexed_id: int = 0  # the last id, and the last removal, that the file has taken in
    indexed_removal: int = 0
    fitted_count: int = 0  # the number of rows for which the file's codec was fitted
    lost_recall: float = 0.0  # an estimate of the recall lost since it was measured
    settings_text: str = ""

    @property
    def settings(self) -> CollectionSettings:
        return parse_settings(self.settings_text)

    def with_settings(self, **changes: Unchecked) -> Head:
        return self._replace(settings_text=replace(self.settings, **changes).text)

    @property
    def pending(self) -> int:
        """Return the number of rows added or removed since the index's file was written."""
        return self.last_id - self.indexed_id + self.last_removal - self.indexed_removal


def read_head(connection: apsw.Connection) -> Head:
    rows = connection.execute("SELECT * FROM head").fetchall()
    if len(rows) != 1 or len(rows[0]) != len(Head._fields):
        raise apsw.CorruptError("its head is not one whole row")
    return Head._make(rows[0])


def write_head(connection: apsw.Connection, head: Head) -> None:
    connection.execute(
        "REPLACE INTO head (rowid, generation, last_id, last_removal, last_edit, row_count, "
        "largest_key, checksum, indexed_id, indexed_removal, fitted_count, lost_recall, settings) "
        "VALUES (1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        head,
    )


def migrate(connection: apsw.Connection) -> None:
    """Mark the database as being in the current format version, before a write to it.

    An older release then refuses the folder, whose new records or settings it would misread.
    """
    if connection.execute("PRAGMA user_version").get < VERSION:
        connection.execute(f"PRAGMA user_version = {VERSION}")


def index_path(folder: Path, generation: int) -> Path:
    return folder / INDEX_FILES.replace("*", str(generation))


@guarded
def opening(path: PathLike, settings: CollectionSettings) -> Generator[Database, None, None]:
    """Open a folder's database, and close it again if the block raises.

    A folder that is missing or empty becomes a collection with these settings.
    """
    folder = Path(path).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{path} is a file; expected a collection's folder. To start a collection from its "
            "vectors, name a new folder and add them."
        )
    database = Database(folder / COLLECTION_FILE)
    try:
        _prepare(database, settings)
        yield database
    except BaseException as error:
        database.close()
        if (better := explained(error, database.path)) is error:
            raise
        raise better from None


def _prepare(database: Database, settings: CollectionSettings) -> None:
    """Make the tables if they are missing, and have the database use a write-ahead log."""
    folder = database.path.parent
    if not _is_made(database):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(database.path):
            if not _is_made(database):
                _make(database, settings)
    if not _has_log(database):  # A backup has none.
        with locked(database.path):
            _lay_out(database)
        if not _has_log(database):
            raise OSError(errno.ENOTSUP, "SQLite's WAL mode needs a local disk", str(folder))


def _lay_out(database: Database) -> None:
    database.alone(lambda connection: connection.execute(_LAYOUT).fetchall(), create=True)


def _has_log(database: Database) -> bool:
    with database.reading() as connection:
        return bool(connection.pragma("journal_mode") == "wal")


def _is_made(database: Database) -> bool:
    if not database.path.exists():
        return False
    with database.reading() as connection:
        tables = connection.execute("SELECT count(*) FROM sqlite_master").get
        application = connection.pragma("application_id")
        version = int(connection.pragma("user_version"))
    if tables and application != _APPLICATION:
        raise FormatError(f"{database.path} is another program's database. Name another folder.")
    if version > VERSION:
        raise FormatError(
            f"{database.path.parent} is a collection in format version {version}, which is newer "
            f"than this eigenpack's version {VERSION}. Upgrade eigenpack to open it."
        )
    return bool(tables)


def _make(database: Database, settings: CollectionSettings) -> None:
    folder = database.path.parent
    has_stray_log = not database.path.exists() and any(folder.glob(f"{COLLECTION_FILE}-*"))
    if has_stray_log or any(folder.glob(INDEX_FILES)):
        raise FormatError(
            f"{folder} has parts of a collection, but its {COLLECTION_FILE}, which holds the rows, "
            "is missing or empty. Restore it from a backup, or name another folder."
        )
    names = sorted(entry.name for entry in folder.iterdir())
    if others := [name for name in names if not name.startswith((".", COLLECTION_FILE))]:
        raise InputError(
            f"{folder} is not a collection: it holds {listing(others, 3)}. "
            "Name a new or empty folder."
        )
    _lay_out(database)
    with database.writing() as connection:
        for statement in _TABLES:
            connection.execute(statement)
        write_head(connection, Head(settings_text=settings.text))

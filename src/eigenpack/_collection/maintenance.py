"""Backing a collection up, and giving its unused space back. Others may work on meanwhile."""

from __future__ import annotations

import errno
import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import apsw

from .._core.accepted import PathLike
from .._core.container import COLLECTION_FILE, stated_checksum
from .._core.errors import InputError
from .._core.files import locked, replacing
from .._core.system import open_replaceable, sync
from . import large_records, upkeep
from .database import Borrowing, Database, checkpoint
from .failures import OUT_OF_ROOM
from .folder import INDEX_FILES, index_path, opening, read_head, write_head
from .settings import CollectionSettings

# Compacting waits this many seconds for readers to leave the old pages. If they stay longer, the
# space comes back only with later writes.
_READER_PATIENCE = 60
_NAME_LENGTH = 200  # A backup's temporary folder takes this many characters of the target's name.


def free_target(database: Database, path: PathLike) -> Path:
    """Return the whole path for a copy of the collection, which must be a new or empty folder."""
    target = Path(path).expanduser().resolve()
    if target.is_relative_to(database.path.parent):
        raise InputError(f"{path} is inside the collection's own folder. Put the copy elsewhere.")
    if target.is_file() or any(not entry.name.startswith(".") for entry in target.glob("*")):
        raise FileExistsError(
            errno.EEXIST, "Is there already; a copy needs a new or empty folder", str(path)
        )
    return target


def back_up(database: Database, path: PathLike) -> None:
    """Copy the collection into a hidden folder, and move that to `path` once it is complete."""
    database.pool.check_open()
    database.refuse_inside_transaction("A backup")
    target = free_target(database, path)
    # A folder that exists may be a mount point, which nothing can be renamed over.
    is_new = not target.is_dir()
    draft_name = f".{target.name[:_NAME_LENGTH]}.eigenpack.partial"
    draft = (target.parent if is_new else target) / draft_name
    draft.parent.mkdir(parents=True, exist_ok=True)
    with locked(draft.with_suffix(".backup")):
        free_target(database, path)
        shutil.rmtree(draft, ignore_errors=True)  # A backup that was killed has left it.
        try:
            draft.mkdir(database.path.parent.stat().st_mode)
            _copy(database, draft, target)
            if is_new:
                draft.rename(target)
            else:
                # The database is a whole collection by itself, so it goes first.
                for file in (draft / COLLECTION_FILE, *draft.glob(INDEX_FILES)):
                    file.rename(target / file.name)
        except OSError as error:
            if error.errno in OUT_OF_ROOM:
                error.filename = str(path)
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync(target)
        sync(target.parent)


def _copy(database: Database, draft: Path, target: Path) -> None:
    """Copy the database as of one moment, and its index file, into the folder `draft`."""
    copy = draft / COLLECTION_FILE
    copy.touch()
    shutil.copymode(database.path, copy)
    with ExitStack() as stack, Borrowing(database) as connection:
        # Upkeep may delete this file at any time, but it can still be read once it is open.
        index, source = index_path(database.path.parent, read_head(connection).generation), None
        with suppress(FileNotFoundError):
            source = stack.enter_context(open_replaceable(index))
        connection.execute("VACUUM INTO ?", (str(copy),))
        if source is not None:
            with replacing(draft / index.name) as stream:
                shutil.copyfileobj(source, stream)
            shutil.copymode(copy, draft / index.name)
    with opening(draft, CollectionSettings()) as copied, copied.writing() as connection:
        checksum, settings = (head := read_head(connection)).checksum, head.settings
        if settings.model and settings.model.is_relative:  # The path must lead from the new folder.
            model = settings.model.seen_from(database.path.parent).relative_to(target)
            write_head(connection, head.with_settings(model=model))
    copied.close()
    if source is not None and stated_checksum(draft / index.name) != checksum:
        (draft / index.name).unlink()  # Upkeep came between. Opening the copy makes its index.
    sync(copy)


def compact(database: Database) -> int:
    """Rewrite the index and the database without removed rows, and return the bytes saved."""
    database.pool.check_open()
    database.refuse_inside_transaction("Compacting")
    large_records.end_holds(database)
    before = _size(database.path.parent)
    with database.reading() as connection:
        head = read_head(connection)
    has_old_words = head.settings.keywords is not None and head.last_edit > 0
    if head.checksum is not None and (head.last_removal > head.indexed_removal or has_old_words):
        upkeep.keep_up(database, upkeep.ANY_CHANGE, wait=True)
    database.alone(lambda connection: connection.execute("VACUUM"))
    truncate = apsw.SQLITE_CHECKPOINT_TRUNCATE
    database.alone(lambda connection: checkpoint(connection, truncate, _READER_PATIENCE))
    return max(0, before - _size(database.path.parent))


def _size(folder: Path) -> int:
    total = 0
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):  # Another process may be at work.
            total += os.stat(entry).st_size
    return total

"""Connections to one SQLite file, for any number of threads, and across a fork."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._core.errors import FormatError, InputError

# Seconds that a writer waits for another's transaction, and anyone for a process that is closing
# the file or recovering it.
_PATIENCE = 600
_FORK_PATIENCE = 20  # seconds that a fork waits for other threads' calls to end
# A log that is checkpointed early is soon written in place, which syncs faster than one that grows.
# SQLite answers no interrupt while it waits, so a writer waits a few seconds at a time.
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA trusted_schema = OFF;
    PRAGMA cache_size = -4096;
    PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA user_version;
    PRAGMA busy_timeout = 3000;
"""
_ERRNOS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.ETIMEDOUT,
}


class _Connection(sqlite3.Connection):
    queue = -1  # the folder, open for `flock`

    def close(self) -> None:
        if self.queue >= 0:
            os.close(self.queue)
            self.queue = -1
        super().close()


class _Own(threading.local):
    connection: sqlite3.Connection | None = None  # of this thread's open transaction


class Database:
    """Each call borrows a connection. Within a transaction, its thread keeps to one."""

    def __init__(self, path: Path) -> None:
        self.path, self.closed = path, False
        self._idle: list[_Connection] = []
        self._lent: dict[_Connection, int] = {}  # to which thread
        self._own = _Own()
        self._identity: tuple[int, int] | None = None  # of the file that was first opened
        weakref.finalize(self, _close_all, self._idle)
        with _gate:
            _databases.add(self)

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is."""
        return self._own.connection is not None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """All that is read is as it stood at the first read."""
        own = self._own.connection
        try:
            if own is not None:
                self._check_open(own)
                yield own
                return
            connection = self._borrow()
            try:
                connection.execute("BEGIN")
                yield connection
            finally:
                self._give_back(connection)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. One may lie inside another."""
        own = self._own.connection
        try:
            if own is not None:
                yield from self._nested(own)
                return
            writer = threading.get_ident(), self.path
            if writer in _writers:
                raise InputError(
                    f"This thread has a transaction open on {self.path.parent} through another "
                    "Collection, and would wait for itself. Write through that one."
                )
            connection = self._borrow()
            try:
                _begin_writing(connection)
                _writers.add(writer)
                self._own.connection = connection
                yield connection
                self._check_open(connection)
                connection.commit()
            finally:
                _writers.discard(writer)
                self._own.connection = None
                self._give_back(connection)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _nested(self, connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
        self._check_open(connection)
        connection.execute("SAVEPOINT call")
        try:
            yield connection
        except BaseException:
            if self.path not in _inherited and connection.in_transaction:
                connection.execute("ROLLBACK TO call")
                connection.execute("RELEASE call")
            raise
        self._check_open(connection)
        connection.execute("RELEASE call")

    def create(self, script: str) -> None:
        """For statements that cannot run inside a transaction."""
        try:
            connection = self._borrow("rwc")
            try:
                connection.executescript(script)
            finally:
                self._give_back(connection)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def close(self) -> None:
        self.closed = True
        _close_all(self._idle)

    def _check_open(self, connection: sqlite3.Connection | None = None) -> None:
        if self.closed:
            raise InputError(f"The collection {self.path.parent} is closed. Open it again.")
        if _inherited and self.path in _inherited:
            raise InputError(
                f"This process was forked during a transaction on {self.path.parent}, and SQLite "
                "cannot use it safely here. Fork outside the transaction, or spawn the process."
            )
        if connection is not None and not connection.in_transaction:
            raise OSError(
                errno.EIO, "An earlier error undid this whole transaction", str(self.path.parent)
            )

    def _check_same_file(self) -> None:
        """SQLite would go on writing to one that has been deleted."""
        found = os.stat(self.path)
        self._identity = self._identity or (found.st_dev, found.st_ino)
        if self._identity != (found.st_dev, found.st_ino):
            raise OSError(errno.ESTALE, "Was replaced while open; open it again", str(self.path))

    def _borrow(self, mode: str = "rw") -> _Connection:
        self._check_open()
        if mode == "rw":
            self._check_same_file()
        with _gate:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = _connect(self.path, mode)
            self._lent[connection] = threading.get_ident()
        return connection

    def _give_back(self, connection: _Connection) -> None:
        if _inherited and self.path in _inherited:
            return
        try:
            connection.rollback()
            self._idle.append(connection)
        finally:
            del self._lent[connection]
        if self.closed:
            _close_all(self._idle)

    def _explained(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_TOOBIG:
            return InputError("A row's metadata is over SQLite's limit of 1 GB. Keep it in a file.")
        if code in _ERRNOS:
            return OSError(_ERRNOS[code], f"SQLite: {error}", str(self.path))
        return FormatError(f"{self.path} is damaged ({error}). Restore it from a backup.")

    def prepare_to_fork(self, deadline: float) -> None:
        """A child must inherit no connection: it would believe that it held the parent's locks."""
        forker = threading.get_ident()
        if (forker, self.path) not in _writers:
            while set(self._lent.copy().values()) - {forker} and time.monotonic() < deadline:
                time.sleep(0.001)
        _close_all(self._idle)

    def abandon_lent(self) -> None:
        """In a child. Closing a connection here would roll back in memory shared with the parent,
        so it is never freed."""
        for connection in self._lent:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
            _inherited.add(self.path)


def _connect(path: Path, mode: str) -> _Connection:
    """Once it has read, it holds a shared lock, and only writing can make it wait."""
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        _PATIENCE,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
        factory=_Connection,
    )
    try:
        connection.executescript(_PRAGMAS)
        connection.queue = os.open(path.parent, os.O_RDONLY)
    except BaseException:
        connection.close()
        raise
    return connection


def _begin_writing(connection: _Connection) -> None:
    """SQLite's waiters poll, and so a busy writer would keep the lock from them for good. Here it
    has to queue behind the one that is waiting."""
    deadline = time.monotonic() + _PATIENCE
    try:
        fcntl.flock(connection.queue, fcntl.LOCK_EX)
        while not connection.in_transaction:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise
    finally:
        fcntl.flock(connection.queue, fcntl.LOCK_UN)


def _close_all(connections: list[_Connection]) -> None:
    with suppress(IndexError):  # another thread may take the last
        while True:
            connections.pop().close()


_gate = threading.RLock()  # no connection is borrowed while a fork holds it
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_writers: set[tuple[int, Path]] = set()  # which thread has a transaction on what
_inherited: set[Path] = set()  # files that were in use when this process was forked


def _before_fork() -> None:
    _gate.acquire()
    deadline = time.monotonic() + _FORK_PATIENCE
    for database in list(_databases):
        database.prepare_to_fork(deadline)


def _in_child() -> None:
    for database in list(_databases):
        database.abandon_lent()
    _writers.clear()
    _gate.release()


os.register_at_fork(before=_before_fork, after_in_parent=_gate.release, after_in_child=_in_child)

"""A pool of connections to one SQLite file, for any number of threads, and across a fork."""

from __future__ import annotations

import ctypes
import errno
import os
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

import apsw

from .._core.container import COLLECTION_FILE
from .._core.errors import InputError
from .._core.system import on_fork
from .._kernels import native

# A writer waits this many seconds for another's transaction, and anyone as long for a process that
# is closing the file or recovering it. Less gives up on long transactions sooner.
PATIENCE = 600
# SQLite waits this many milliseconds for a lock at a time. More delays the answer to an interrupt.
SHORT_WAIT = 20
# A fork waits this many seconds for other threads' calls to end. After that, the child cannot use
# the collection.
_FORK_PATIENCE = 20
# Past this many bytes of write-ahead log, a writer waits for readers so that the log can start
# again. More waits less often, and takes more disk.
LONGEST_LOG = 2**23
# A waiter sleeps this long between tries. Less wakes sooner, and costs more processor time.
POLL_SECONDS = 0.001
# A log that is checkpointed early is soon written in place, which syncs faster than one that grows.
# Searches read rows at random, so a larger page cache only pushes more out of the CPU's cache.
# The last statement reads the file. From then on the connection holds a shared lock on it.
_PRAGMAS = f"""
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA trusted_schema = OFF;
    PRAGMA cache_size = -1024;
    PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = {LONGEST_LOG};
    PRAGMA user_version;
"""


def _keep_locks() -> None:
    """Make SQLite's file locks survive when other code in the process closes the same file.

    Closing any descriptor of a file drops the process's ordinary POSIX locks on it. See
    native/locks.cpp.
    """
    if calls := native.lock_keeping_calls(COLLECTION_FILE):
        system = apsw.VFS("eigenpack", "unix")  # It passes these calls on to SQLite's own.
        for name, address in calls.items():
            system.xSetSystemCall(name, address)
        system.unregister()


_keep_locks()


class Connection(apsw.Connection):
    """A SQLite connection that records its borrower.

    Setting `borrower` lends it or takes it back in one step, which an interrupt cannot split.
    """

    borrower: object | None = None
    thread = 0  # the identifier of the borrower's thread
    is_set_up = False
    queue: int | None = None  # Writers take turns by locking this descriptor.

    def shut(self) -> None:
        """Close the connection, which undoes any transaction. This may be called again."""
        self.is_set_up = False
        self.close(True)
        self.close_queue()

    def close_queue(self) -> None:
        queue, self.queue = self.queue, None
        if queue is not None:
            os.close(queue)


def patiently(action: Callable[[], object], seconds: float = PATIENCE) -> None:
    """Call `action`, and call it again for up to `seconds` while the database is busy."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            action()
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


class Pool:
    """A pool of connections to one SQLite file.

    `give_back` works however far `borrow` got, so an interrupt leaves no connection lent.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.closed = path, False
        self._connections: list[Connection] = []
        self._identity: tuple[int, int] | None = None  # the first file's device and inode
        self._finalizer = weakref.finalize(self, _shut_idle, self._connections)
        with _gate:
            _pools.add(self)

    @property
    def is_inherited(self) -> bool:
        """Return whether this process was forked while a connection to the file was in use."""
        return bool(_inherited) and self.path in _inherited

    def borrow(self, borrower: object, create: bool = False) -> Connection:
        """Lend `borrower` an idle or new connection. With `create`, a missing file is created."""
        self.check_open()
        if not create:
            self._check_same_file()
        with _gate:
            for connection in self._connections:
                if connection.borrower is None and connection.is_set_up:
                    break
            else:
                flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if create else 0)
                self._connections.append(Connection(str(self.path), flags))
                connection = self._connections[-1]
            connection.thread = threading.get_ident()
            connection.borrower = borrower
        if not connection.is_set_up:
            connection.set_busy_timeout(SHORT_WAIT)
            patiently(lambda: connection.execute(_PRAGMAS).fetchall())
            connection.is_set_up = True
        return connection

    def lent_to(self, borrower: object) -> Connection | None:
        for connection in tuple(self._connections):
            if connection.borrower is borrower:
                return None if self.is_inherited else connection
        return None

    def give_back(self, borrower: object) -> None:
        """Roll back any open transaction of `borrower`, and return its connection to the pool.

        Calling this again does no harm.
        """
        if (connection := self.lent_to(borrower)) is None:
            return
        if not _rolled_back(connection):
            connection.shut()
        connection.borrower = None
        if self.closed or not connection.is_set_up:
            _shut_idle(self._connections)

    def close(self) -> None:
        self.closed = True
        _shut_idle(self._connections)
        self._finalizer.detach()

    def check_open(self) -> None:
        if self.closed:
            raise InputError(f"The collection {self.path.parent} is closed. Open it again.")
        if self.is_inherited:
            raise InputError(
                f"This process was forked during a transaction on {self.path.parent}, and SQLite "
                "cannot use it safely here. Fork outside the transaction, or spawn the process."
            )

    def _check_same_file(self) -> None:
        """Raise OSError if the database file was deleted or replaced since it was opened.

        SQLite would otherwise go on writing to the old file.
        """
        found = os.stat(self.path)
        self._identity = self._identity or (found.st_dev, found.st_ino)
        if self._identity != (found.st_dev, found.st_ino):
            raise OSError(errno.ESTALE, "Was replaced while open; open it again", str(self.path))

    def threads_at_work(self) -> set[int]:
        return {each.thread for each in tuple(self._connections) if each.borrower is not None}

    def shut_idle(self) -> None:
        _shut_idle(self._connections)

    def abandon_lent(self) -> None:
        """In a forked child, keep the inherited connections from ever being closed or freed.

        Closing one would roll back in memory that is shared with the parent.
        """
        for connection in self._connections:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
            connection.close_queue()
            _inherited.add(self.path)


def _rolled_back(connection: Connection) -> bool:
    """Roll back, and return whether the connection can be used again.

    It cannot if a kept traceback holds one of its cursors, which still reads the old rows.
    """
    if not connection.is_set_up:
        return False
    try:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
    except apsw.Error:
        return False
    return connection.txn_state() == apsw.SQLITE_TXN_NONE


def _shut_idle(connections: list[Connection]) -> None:
    with _gate:
        for connection in [each for each in connections if each.borrower is None]:
            connection.shut()
            connections.remove(connection)


_gate = threading.RLock()  # No connection is borrowed or opened while a fork holds this.
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_inherited: set[Path] = set()  # files that were in use when this process was forked


def _before_fork() -> None:
    """Wait for other threads' calls to end, and close the idle connections.

    A child should inherit no connection, since it would believe that it held the parent's locks.
    """
    _gate.acquire()
    deadline, forker, pools = time.monotonic() + _FORK_PATIENCE, threading.get_ident(), list(_pools)
    # Others may be waiting for the forking thread's own transaction, so waiting would not help.
    hopeless = {pool.path for pool in pools if forker in pool.threads_at_work()}
    hopeless |= _inherited
    for pool in pools:
        while pool.path not in hopeless and pool.threads_at_work() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        pool.shut_idle()


def _in_child() -> None:
    for pool in list(_pools):
        pool.abandon_lent()
    _gate.release()


on_fork(before=_before_fork, after_in_parent=_gate.release, after_in_child=_in_child)

"""Transactions on a collection's database: who owns each, and how it ends exactly once.

A write transaction is a stack of blocks on one connection. The first block begins and commits it,
and each later one is a savepoint. It belongs to the thread that began it and, if an asyncio task
opened its innermost block, to that task alone. Nobody else joins it or sees it.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from errno import EIO
from pathlib import Path

import apsw

from .._core import system
from .._core.errors import InputError
from .._core.guard import Guard
from .connections import LONGEST_LOG, POLL_SECONDS, SHORT_WAIT, Connection, Pool, patiently
from .failures import explained

# A reader waits this many milliseconds while a killed writer's log is recovered. Less gives up on a
# slow recovery sooner.
_READER_WAIT = 3000
# A writer waits this many seconds for readers to leave a log of `LONGEST_LOG` bytes, and longer for
# a longer log. More keeps the log shorter beside slow readers, and delays that one write.
_LOG_PATIENCE = 1.0
_MOST_LOG_PATIENCE = 10.0  # It waits at most this many seconds, however long the log is.
# A thread that was started inside a transaction waits this many seconds for it to end, and then
# takes the two to be deadlocked. More allows slower transactions, and reports a deadlock later.
_PARENT_PATIENCE = 5.0
# Python may answer an interrupt after this many steps of a long statement. Fewer answer sooner, and
# slow the statement.
_STEPS_BETWEEN_SIGNALS = 10_000

# These are the open blocks, outermost first, of each thread on each file.
_open_blocks: dict[tuple[threading.Thread, Path], list[Writing]] = {}
# This code was started inside these transactions of users. `asyncio.to_thread` passes them on.
_started_within = ContextVar[tuple["Writing", ...]]("started_within", default=())


class Database:
    """One `Collection` object's access to its SQLite file.

    Each call borrows a connection, or joins the transaction that the caller owns.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.pool = path, Pool(path)
        self._log = f"{path}-wal"
        self._tolerated_log = LONGEST_LOG  # These bytes grow while a slow reader holds the log.

    @property
    def closed(self) -> bool:
        return self.pool.closed

    def close(self) -> None:
        self.pool.close()

    @property
    def open_blocks(self) -> list[Writing]:
        """Return the write blocks that this thread has open on the file, outermost first.

        They include those opened through another `Database`, or by another asyncio task.
        """
        if not _open_blocks:
            return []
        return _open_blocks.get((threading.current_thread(), self.path), [])

    @property
    def own_block(self) -> Writing | None:
        """Return the innermost block of the transaction that the caller owns, if there is one."""
        if (blocks := self.open_blocks) and (block := blocks[-1]).database is self:
            return block if block.task is None or block.task is _current_task() else None
        return None

    def reading(self) -> Reading:
        return Reading(self)

    def writing(self, is_users: bool = False) -> Writing:
        """Return a context manager for a write transaction, or for a savepoint inside one.

        `is_users` says that the user's own code runs inside the block.
        """
        return Writing(self, is_users)

    def alone(self, action: Callable[[Connection], object], create: bool = False) -> None:
        """Call `action` with a connection outside any transaction, in turn with other writers.

        This is for statements such as VACUUM. With `create`, a missing file is created.
        """
        self.refuse_inside_transaction("This")
        with Borrowing(self, create) as connection:
            _join_queue(connection, self.path)
            patiently(lambda: action(connection))

    def refuse_inside_transaction(self, what: str) -> None:
        if self.open_blocks:
            raise InputError(
                f"{what} cannot be done while this thread has a transaction open on "
                f"{self.path.parent}. End the transaction first."
            )

    def restart_long_log(self, connection: Connection) -> None:
        """Restart a long write-ahead log, which SQLite never does while readers overlap."""
        try:
            size = os.stat(self._log).st_size
        except FileNotFoundError:
            return
        if size <= LONGEST_LOG:
            self._tolerated_log = LONGEST_LOG
        elif size > self._tolerated_log:
            seconds = min(_LOG_PATIENCE * size / LONGEST_LOG, _MOST_LOG_PATIENCE)
            if not checkpoint(connection, apsw.SQLITE_CHECKPOINT_RESTART, seconds):
                self._tolerated_log = 2 * size


def checkpoint(connection: Connection, mode: int, seconds: float) -> bool:
    """Copy the write-ahead log into the database, with SQLite's checkpoint `mode`.

    Returns False if other connections still block the checkpoint after `seconds`.
    """
    # SQLite would wait for one reader's place, which later readers can keep taken for good.
    connection.set_busy_timeout(0)
    try:
        patiently(lambda: connection.wal_checkpoint(mode=mode), seconds)
    except apsw.BusyError:
        return False
    finally:
        connection.set_busy_timeout(SHORT_WAIT)
    return True


class _Access(Guard[Connection]):
    """A context manager for one use of a connection, which translates SQLite's errors for users."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def finish(self, error: BaseException | None) -> None:
        if error is not None:
            self._explain(error, self.database.pool.lent_to(self))

    def release(self) -> None:
        self.database.pool.give_back(self)

    def _explain(self, error: BaseException, connection: Connection | None) -> None:
        system_errno = 0
        with suppress(apsw.Error):  # The connection may be closed.
            system_errno = system.errno_of(connection.system_errno) if connection else 0
        if (better := explained(error, self.database.path, system_errno)) is not error:
            raise better from None


class Borrowing(_Access):
    """A context manager that lends a connection with no transaction, for a long statement.

    Ctrl-C can stop the statement.
    """

    def __init__(self, database: Database, create: bool = False) -> None:
        self.database, self._create = database, create

    def acquire(self) -> Connection:
        connection = self.database.pool.borrow(self, self._create)
        connection.set_busy_timeout(SHORT_WAIT)
        connection.set_progress_handler(lambda: False, _STEPS_BETWEEN_SIGNALS)
        return connection

    def release(self) -> None:
        if (connection := self.database.pool.lent_to(self)) is not None:
            _leave_queue(connection)
            connection.shut()
        super().release()


class Reading(_Access):
    """A read transaction, whose block sees the tables as they stood at its first read."""

    def acquire(self) -> Connection:
        if block := self.database.own_block:
            return block.checked_connection()
        connection = self.database.pool.borrow(self)
        connection.set_busy_timeout(_READER_WAIT)
        connection.execute("BEGIN")
        return connection


class Writing(_Access):
    """A write transaction, or a savepoint if it is nested. All its changes are made, or none.

    Errors that are raised in a user's own block are left as they are, since they may come from
    another database.
    """

    def __init__(self, database: Database, is_users: bool) -> None:
        self.database, self._is_users = database, is_users
        self.task = _current_task()
        self.outer: Writing | None = None
        # This is worked out from the uncommitted changes, and is undone along with them.
        self.derived: object = None
        self._owner = threading.current_thread(), database.path
        self._blocks: list[Writing] = []  # It is open while among these, its transaction's blocks.
        self._connection: Connection | None = None
        self._is_inside = False  # This is true once the body of the block has begun.

    @property
    def is_open(self) -> bool:
        return self in self._blocks

    def acquire(self) -> Connection:
        self.database.pool.check_open()
        connection = self._nest() if self.database.open_blocks else self._begin()
        if self._is_users:
            _started_within.set((*(each for each in _started_within.get() if each.is_open), self))
        self._is_inside = True
        return connection

    def _begin(self) -> Connection:
        self._wait_for_parent()
        self._blocks.append(self)
        _open_blocks[self._owner] = self._blocks
        self._connection = connection = self.database.pool.borrow(self)
        connection.set_busy_timeout(SHORT_WAIT)
        _join_queue(connection, self.database.path)
        self.database.restart_long_log(connection)
        patiently(lambda: connection.execute("BEGIN IMMEDIATE"))
        _leave_queue(connection)
        return connection

    def _nest(self) -> Connection:
        if (outer := self.database.own_block) is None:
            raise self._refusal(self.database.open_blocks[-1])
        self._connection = connection = outer.checked_connection()
        self.outer, self.derived, self._blocks = outer, outer.derived, self.database.open_blocks
        self._savepoint = f"block_{len(self._blocks)}"
        self._blocks.append(self)
        connection.execute(f"SAVEPOINT {self._savepoint}")
        return connection

    def _refusal(self, holder: Writing) -> InputError:
        """Return the error for a write that would wait for ever on `holder`, in the same thread."""
        folder = self.database.path.parent
        if holder.task is None or holder.task is self.task:
            return InputError(
                f"This thread has a transaction open on {folder} through another Collection, and "
                "would wait for itself. Write through that one."
            )
        return InputError(
            f"Another asyncio task has a transaction open on {folder}, and waiting for it would "
            "stop the event loop. Do not await inside a transaction, or write from a thread, with "
            "asyncio.to_thread."
        )

    def _wait_for_parent(self) -> None:
        """Wait for any transaction on this file from inside which this thread was started."""
        for parent in _started_within.get():
            deadline = time.monotonic() + _PARENT_PATIENCE
            while parent.is_open and parent.database.path == self.database.path:
                if time.monotonic() > deadline:
                    raise InputError(
                        f"This write was handed to another thread from inside a transaction on "
                        f"{self.database.path.parent}, which seems to be waiting for it. Make the "
                        "write in the transaction's own thread and task."
                    )
                time.sleep(POLL_SECONDS)

    def checked_connection(self) -> Connection:
        """Return the block's connection. Raises OSError if the transaction has been undone."""
        self.database.pool.check_open()
        if self._connection is None or not self.is_open or not self._connection.in_transaction:
            raise OSError(
                EIO, "An earlier error undid this whole transaction", str(self.database.path.parent)
            )
        return self._connection

    def finish(self, error: BaseException | None) -> None:
        if error is None:
            try:
                self._commit()
            except apsw.Error as failure:
                self._explain(failure, self._connection)
        elif not (self._is_users and self._is_inside):
            self._explain(error, self._connection)

    def _commit(self) -> None:
        connection = self.checked_connection()
        if self._blocks[-1] is not self:
            raise InputError(
                "This transaction ends while one that was opened inside it is still open, as in a "
                "suspended generator or task. Both are undone. End the inner one first."
            )
        connection.execute(f"RELEASE {self._savepoint}" if self.outer else "COMMIT")
        if self.outer is not None:
            self.outer.derived = self.derived

    def release(self) -> None:
        self.derived = None
        if not self.is_open:
            return
        if self.outer is not None:
            self._undo_savepoint()
            del self._blocks[self._blocks.index(self) :]
            return
        if (connection := self.database.pool.lent_to(self)) is not None:
            _leave_queue(connection)
        self.database.pool.give_back(self)
        _open_blocks.pop(self._owner, None)
        self._blocks.clear()

    def _undo_savepoint(self) -> None:
        connection, name = self._connection, self._savepoint
        if connection is None or self.database.pool.is_inherited or not connection.in_transaction:
            return
        try:
            connection.execute(f"ROLLBACK TO {name}; RELEASE {name}")
        except apsw.SQLError:
            pass  # It was never set, or it has been released.
        except apsw.Error:  # Part of the block may still stand, so none of it may be committed.
            if connection.in_transaction:
                connection.execute("ROLLBACK")


def _join_queue(connection: Connection, path: Path) -> None:
    """Become the next writer, by taking a lock that is held only while waiting.

    SQLite's waiters poll, so a busy writer could keep the lock from them for good. With this queue,
    that writer has to wait behind the one that is already waiting.
    """
    if connection.queue is None:
        connection.queue = system.open_queue(path)
    system.lock(connection.queue)


def _leave_queue(connection: Connection) -> None:
    if connection.queue is not None:
        system.unlock(connection.queue)


def _current_task() -> object | None:
    """Return the running asyncio task, without importing asyncio for programs that have none."""
    if (asyncio := sys.modules.get("asyncio")) is None:
        return None
    try:
        task: object | None = asyncio.current_task()
    except (RuntimeError, AttributeError):  # No loop is running, or asyncio is being imported.
        return None
    return task

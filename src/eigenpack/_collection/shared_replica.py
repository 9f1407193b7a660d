"""Keeping one replica, which all of a process's threads share, in step with the tables."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import apsw

from .._core.guard import Guard
from .database import Database, Reading, Writing
from .folder import Head, read_head
from .index_file import open_index
from .replica import Replica
from .view import CollectionView

T = TypeVar("T")


class SharedReplica:
    """The source of a collection's views, which keeps the latest replica for all threads.

    The shared replica is never ahead of what is committed. A transaction that searches its own
    changes gets a private replica. The lock is only taken while a connection is borrowed. A fork
    waits for borrowed connections, and so does not find the lock held.
    """

    def __init__(self, database: Database) -> None:
        self.database, self.replica = database, Replica()
        self._lock = threading.Lock()

    def reading(self) -> Guard[CollectionView]:
        return _Block(self, self.database.reading(), self._view)

    def writing(
        self, then: Callable[[CollectionView], None] | None = None
    ) -> Guard[CollectionView]:
        """Return a context manager for a write transaction, whose value is a view.

        If the block succeeds, `then` is called with that view afterwards.
        """
        return _Block(self, self.database.writing(), self._view, then)

    def transaction(self, then: Callable[[None], None]) -> Guard[None]:
        """Return a context manager for a write transaction around the user's own code.

        If the block succeeds, `then(None)` is called afterwards.
        """
        return _Block(self, self.database.writing(is_users=True), lambda _: None, then)

    def _view(self, connection: apsw.Connection) -> CollectionView:
        block = self.database.own_block
        # The replica is taken before the head is read, and so cannot be ahead of it.
        replica = block.derived if block and isinstance(block.derived, Replica) else self.replica
        head = read_head(connection)
        if head.generation != replica.generation:
            with self._lock:
                head, replica = self._reopened(connection, block)
        catch_up = partial(self._caught_up, replica, connection, head, block)
        return CollectionView(self.database, connection, head, replica.indexed, catch_up)

    def _reopened(self, connection: apsw.Connection, block: Writing | None) -> tuple[Head, Replica]:
        """Open the index's latest file, and return the head and a replica that go with it.

        A file that cannot be opened may just have been replaced by the next, so the head is read
        again before the file is given up.
        """
        failed = None
        while True:
            replica = self.replica
            if block is None:
                connection.execute("ROLLBACK; BEGIN")
            head = read_head(connection)
            if head.generation == replica.generation:
                return head, replica
            file = open_index(self.database.path.parent, head)
            if file or head.checksum is None or failed == head.generation:
                self.replica = replica = replica.reopened(head, file)
                return head, replica
            failed = head.generation

    def _caught_up(
        self, replica: Replica, connection: apsw.Connection, head: Head, block: Writing | None
    ) -> Replica:
        """Return the replica as of `head`, and share it unless it has uncommitted changes."""
        version = head[:4]
        if replica.version == version:
            return replica
        if block is not None:
            block.derived = draft = replica.caught_up(connection, head)
            return draft
        with self._lock:
            latest = self.replica  # Another thread may have done some or all of the work.
            if replica.version < latest.version <= version:
                replica = latest
            if replica.version != version:
                self.offer(replica := replica.caught_up(connection, head))
        return replica

    def offer(self, replica: Replica) -> None:
        """Make `replica` the shared one, if it is newer.

        If two threads race here, the older replica may win, which only leaves more to catch up.
        """
        if replica.version > self.replica.version:
            self.replica = replica


class _Block(Guard[T]):
    """A wrapper of the database transaction `inner`, whose value is `enter(connection)`.

    After a write succeeds, it shares any replica that the outermost block built, and calls `then`
    with that value.
    """

    def __init__(
        self,
        shared_replica: SharedReplica,
        inner: Reading | Writing,
        enter: Callable[[apsw.Connection], T],
        then: Callable[[T], None] | None = None,
    ) -> None:
        self._shared, self._inner, self._enter, self._then = shared_replica, inner, enter, then

    def acquire(self) -> T:
        self._value = self._enter(self._inner.acquire())
        return self._value

    def finish(self, error: BaseException | None) -> None:
        inner = self._inner
        inner.finish(error)
        if error is None and isinstance(inner, Writing):
            if inner.outer is None and isinstance(inner.derived, Replica):
                self._shared.offer(inner.derived)
            inner.release()
            if self._then is not None:
                self._then(self._value)

    def release(self) -> None:
        self._inner.release()

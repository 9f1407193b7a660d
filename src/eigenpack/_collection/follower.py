"""Keeping one replica, which all of a process's threads share, in step with the tables."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .database import Database
from .folder import Head, open_index, read_head
from .replica import Replica
from .view import View


class _Own(threading.local):
    draft: Replica | None = None  # has changes that this thread has not committed


class Follower:
    """The shared replica is never ahead of what is committed. Its lock is only taken with a
    connection in hand, so that no fork finds it held."""

    def __init__(self, database: Database) -> None:
        self.database, self.replica = database, Replica()
        self._own, self._lock = _Own(), threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[View]:
        with self.database.reading() as connection:
            yield self._view(connection)

    @contextmanager
    def writing(self) -> Iterator[View]:
        before = self._own.draft
        try:
            with self.database.writing() as connection:
                yield self._view(connection)
        except BaseException:
            self._own.draft = before
            raise
        if not self.database.in_transaction and (draft := self._own.draft):
            self._own.draft = None
            self._offer(draft)

    def _view(self, connection: sqlite3.Connection) -> View:
        replica = self._own.draft or self.replica  # before the head is read, so not ahead of it
        head = read_head(connection)
        if head.generation != replica.generation:
            with self._lock:
                head, replica = self._reopened(connection)
        catch_up = partial(self._caught_up, replica, connection, head)
        return View(connection, head, replica.indexed, catch_up)

    def _reopened(self, connection: sqlite3.Connection) -> tuple[Head, Replica]:
        """A file that cannot be opened may just have been replaced by the next."""
        failed = None
        while True:
            replica = self.replica
            if not self.database.in_transaction:
                connection.rollback()
                connection.execute("BEGIN")
            head = read_head(connection)
            if head.generation == replica.generation:
                return head, replica
            indexed = open_index(self.database.path.parent, head)
            if indexed or head.checksum is None or failed == head.generation:
                self.replica = replica = replica.reopened(head, indexed)
                return head, replica
            failed = head.generation

    def _caught_up(self, replica: Replica, connection: sqlite3.Connection, head: Head) -> Replica:
        version = head[:4]
        if replica.version == version:
            return replica
        if self.database.in_transaction:
            self._own.draft = replica.caught_up(connection, head)
            return self._own.draft
        with self._lock:
            latest = self.replica  # another thread may have done some or all of the work
            if replica.version < latest.version <= version:
                replica = latest
            if replica.version != version:
                self._offer(replica := replica.caught_up(connection, head))
        return replica

    def _offer(self, replica: Replica) -> None:
        """If two threads cross here, the older may stay, and only has more to catch up."""
        if replica.version > self.replica.version:
            self.replica = replica

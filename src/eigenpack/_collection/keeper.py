"""Starting a collection's upkeep when it is due: in the call that finds it due, or beside it."""

from __future__ import annotations

import logging

from .._core.errors import FormatError, InputError
from . import upkeep
from .background import Background, run_upkeep_process
from .folder import Head
from .shared_replica import SharedReplica

log = logging.getLogger("eigenpack")
UPKEEP = ("foreground", "background")


class Keeper:
    """This runs the upkeep for one `Collection` object.

    A failure is only logged, because the rows are already committed and searches are correct
    without the file. Until a new file is written, upkeep is retried only once the pending changes
    have doubled.
    """

    def __init__(self, shared: SharedReplica, mode: str) -> None:
        self._shared, self._database, self.mode = shared, shared.database, mode
        self._failed_at = Head()  # the head at which upkeep last failed
        self._background = Background(self._in_background)

    def keep_up(self, head: Head | None, share: float = upkeep.LOOSE_SHARE) -> None:
        """Run or start upkeep if the index file is lost, or enough rows have changed as of `head`.

        `share` is the fraction of the rows that must have changed. `head` only says whether upkeep
        may be due, so it need not have been committed.
        """
        if head is None or self._database.closed or self._database.open_blocks:
            return
        if not self._is_due(head, share):
            return
        if self.mode == "background":
            return self._background.start()
        try:
            upkeep.keep_up(self._database, share)
        except (OSError, MemoryError, InputError) as error:
            self._fail(head, error)

    def catch_up(self) -> None:
        """Wait for upkeep that is overdue or, in the background, only see that it has begun."""
        if self.mode == "background":
            self.keep_up(self._head())
        else:
            upkeep.keep_up(self._database, wait=True)

    def close(self, written: Head | None) -> None:
        """Fold in what this object has written, or else stop any upkeep in the background."""
        if self.mode == "background":
            self._background.stop()
        else:
            self.keep_up(written, upkeep.LOOSE_SHARE_AT_CLOSE)

    def _is_due(self, head: Head, share: float = upkeep.LOOSE_SHARE) -> bool:
        replica, failed = self._shared.replica, self._failed_at
        is_current = replica.generation == head.generation
        lost = is_current and head.checksum and not replica.file
        is_outdated = is_current and upkeep.are_keywords_due(head, replica.file, share)
        failed_lately = failed.generation == head.generation and head.pending < 2 * failed.pending
        return not failed_lately and bool(lost or is_outdated or upkeep.is_due(head, share))

    def _head(self) -> Head:
        with self._shared.reading() as view:
            return view.head

    def _in_background(self) -> None:
        head = self._failed_at
        try:
            if self._is_due(head := self._head()):
                run_upkeep_process(self._database.path, self._background)
                with self._shared.reading() as view:
                    view.replica  # noqa: B018  This spares a search the loading of the new file.
        except (OSError, MemoryError, InputError, FormatError) as error:
            self._fail(head, error)

    def _fail(self, head: Head, error: Exception) -> None:
        self._failed_at = head
        log.warning("The collection's index could not be written, so it is slower: %s", error)

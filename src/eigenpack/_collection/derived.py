"""Derived indexes, which are worked out from the records, and follow only what has changed.

Filters have one for each field, and keywords have one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol, Self, TypeVar

import apsw
import numpy as np

from .._core.accepted import Json
from .._core.records import from_texts
from .._core.values import Record
from . import reading
from .folder import Head

_BLOCK_ROWS = 1024  # Records are parsed this many at a time. More hold more Python objects.
_BLOCK_CHARACTERS = 2**20  # A block also ends at this many characters. More hold more text at once.

RecordBlock = Sequence[tuple[int, Record]]  # Each pair is a row and its record.


class DerivedIndex(Protocol):
    """An immutable in-memory index of the records. Applying changes makes a new one."""

    def following(self, outdated: np.ndarray, blocks: Iterable[RecordBlock]) -> Self:
        """Return the index after some changes, and leave this one as it is for other readers.

        `outdated` has the rows that were removed or updated, and may have rows that this index
        never held. `blocks` has the rows that were added or updated.
        """


Derived = TypeVar("Derived", bound=DerivedIndex)


class Followed(NamedTuple):
    """A derived index, with the collection's head as of which it is up to date."""

    built: Json
    head: Head


def up_to_date(
    connection: apsw.Connection, head: Head, known: dict[str, Followed], name: str, empty: Derived
) -> Derived:
    """Return the derived index `name`, updated with the changes up to `head`.

    `known` caches the indexes between calls. One that is not there is built up from `empty`.
    """
    index: Derived
    index, seen = known.get(name) or (empty, head._replace(last_id=0))
    if (seen.last_id, seen.last_removal, seen.last_edit) == head[1:4]:
        return index
    edited = reading.edited_after(connection, seen.last_edit)
    edited = edited[edited <= seen.last_id]
    if seen.last_removal >= head.indexed_removal:
        removed = reading.removed_after(connection, seen.last_removal)
    else:  # Upkeep has folded those removals in, and deleted them from the log.
        removed = np.setdiff1d(np.arange(seen.last_id + 1), reading.some_ids(connection), True)
    texts = reading.records_at(connection, edited), reading.records_after(connection, seen.last_id)
    index = index.following(np.append(removed, edited), parsed(chain(*texts)))
    known[name] = Followed(index, head)
    return index


def parsed(rows: Iterable[tuple[int, str]]) -> Iterator[RecordBlock]:
    """Parse (id, JSON text) pairs, and yield blocks of (id, record) pairs of bounded size."""
    ids, texts, size = [], [], 0
    for row, text in rows:
        ids.append(row)
        texts.append(text)
        if (size := size + len(text)) >= _BLOCK_CHARACTERS or len(ids) == _BLOCK_ROWS:
            yield list(zip(ids, from_texts(texts), strict=True))
            ids, texts, size = [], [], 0
    if ids:
        yield list(zip(ids, from_texts(texts), strict=True))

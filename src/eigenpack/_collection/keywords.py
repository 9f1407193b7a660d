"""A collection's keywords: the postings in its index file, and the changes to the records since.

The records are the only truth. Postings are never part of a transaction, so no crash can leave
them at odds with the rows.
"""

from __future__ import annotations

from collections.abc import Mapping

import apsw
import numpy as np

from .._core.errors import InputError, listing
from .._core.limits import MAX_TEXT_LENGTH
from .._core.records import looked_up, to_text
from .._keywords.keyword_index import KeywordIndex, Part
from .._keywords.settings import KeywordSettings, joined, texts_of
from . import reading
from .derived import Followed, parsed, up_to_date
from .folder import Head
from .index_file import IndexFile

_MOST_NAMES = 20  # An error lists this many of the fields that the rows do have.
_NAME = "keywords of "  # The names of keyword indexes, among the derived ones, start like this.


def current_keywords(
    connection: apsw.Connection,
    head: Head,
    settings: KeywordSettings,
    file: IndexFile | None,
    known: dict[str, Followed],
) -> KeywordIndex:
    """Return the keyword index of the rows as of `head`, whose index file is `file`.

    `known` has the derived indexes of earlier calls. If the file has no postings for these
    settings, they are made in memory from all the records.
    """
    followed = known.get(name := f"{_NAME}{settings!r}")
    if followed is None or followed.head.generation != head.generation:
        for other in [each for each in list(known) if each.startswith(_NAME) and each != name]:
            known.pop(other, None)
        if file is not None and (saved := file.keywords_for(settings)):
            ids = file.state.contents.keys_at(np.arange(len(saved.postings)))
            seen = head._replace(
                last_id=head.indexed_id, last_removal=head.indexed_removal, last_edit=saved.edit
            )
            known[name] = Followed(KeywordIndex(settings, (Part(saved.postings, ids),)), seen)
    return up_to_date(connection, head, known, name, KeywordIndex(settings))


def record_text(settings: KeywordSettings | None, record: Mapping[str, object]) -> str:
    """Return a record as JSON. Raises InputError if it has more text than keywords can index."""
    if len(text := to_text(record)) > MAX_TEXT_LENGTH and settings is not None:
        joined(settings.texts_in(dict(record)))
    return text


def check_has_text(connection: apsw.Connection, settings: KeywordSettings) -> None:
    """Raise InputError if there are rows, but a field has text in none, as when it is misspelt."""
    lacking, names = list(settings.fields), dict[str, None]()
    for block in parsed(reading.records_after(connection, 0)):
        for _, record in block:
            names |= dict.fromkeys(record) if len(names) < _MOST_NAMES else {}
            lacking = [name for name in lacking if not any(texts_of(looked_up(record, name)))]
            if not lacking:
                return
    if reading.some_ids(connection, 1).size:
        others = f" The rows have fields such as {listing(names, _MOST_NAMES)}." if names else ""
        raise InputError(f"No row has text in the field {lacking[0]!r}.{others}")


def check_text_lengths(connection: apsw.Connection, settings: KeywordSettings) -> None:
    """Raise InputError if any stored record has more text than keywords can index."""
    for block in parsed(reading.records_over(connection, MAX_TEXT_LENGTH)):
        for _, record in block:
            joined(settings.texts_in(record))

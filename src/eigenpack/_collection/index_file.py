"""A collection's index file: an index whose keys are the database's ids, and any postings."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .._core.container import Saved, interpreting, open_file, prefixed, save_file, section
from .._core.errors import FormatError
from .._index.state import IndexState
from .._index.storage import KIND, from_file, to_file
from .._keywords.postings import Postings, saved_postings, saved_record
from .._keywords.settings import KeywordSettings
from .folder import Head, index_path

# The postings go under this name, and not an index's own, because their texts are in the database.
_SECTION = "record_keywords"


class SavedKeywords(NamedTuple):
    """The postings of the file's rows, as their records stood after the update numbered `edit`."""

    settings: KeywordSettings
    postings: Postings
    edit: int


class IndexFile(NamedTuple):
    state: IndexState
    keywords: SavedKeywords | None = None  # None also if other versions made their terms

    def keywords_for(self, settings: KeywordSettings) -> SavedKeywords | None:
        return self.keywords if self.keywords and self.keywords.settings == settings else None

    def save(self, path: Path) -> str:
        """Write the file, and return its checksum."""
        info, arrays = to_file(self.state)
        if self.keywords is not None:
            info[_SECTION] = saved_record(self.keywords.settings) | {"edit": self.keywords.edit}
            arrays |= prefixed(_SECTION, self.keywords.postings.arrays)
        return save_file(path, KIND, info, arrays)


def open_index(folder: Path, head: Head) -> IndexFile | None:
    """Open the index file that `head` names.

    Returns None if the head names no file, or if the file is missing, is damaged or has another
    checksum.
    """
    if head.checksum is None:
        return None
    try:
        saved = open_file(path := index_path(folder, head.generation))
        if saved.checksum != head.checksum:
            return None
        with interpreting(path):
            return IndexFile(state := from_file(saved), _keywords(saved, state.contents.count))
    except (FormatError, FileNotFoundError):
        return None


def _keywords(saved: Saved, count: int) -> SavedKeywords | None:
    if (record := saved.info.get(_SECTION)) is None:
        return None
    settings, postings = saved_postings(record, section(_SECTION, saved.arrays), count)
    return None if postings is None else SavedKeywords(settings, postings, int(record["edit"]))

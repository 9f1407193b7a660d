"""Cutting a document into passages that can be cited, and that an edit elsewhere leaves alone."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from .._core.values import Record
from .._documents.document import Document
from .passages import chunks_of

if TYPE_CHECKING:
    from semantic_text_splitter import TextSplitter

CITING_FIELDS = (
    "source",
    "start",
    "text",
    "heading",
    "page",
    "cell",
    "anchor",
    "line",
    "last_line",
)
# Fixed cuts are at least this many characters apart, and about twice that on average. More makes
# fewer short passages, and more passages that an edit changes.
_REACH = 1000
_MARGIN = 300  # No fixed cut is this near a section's edge, where it would leave a short passage.
_HASHED = 40  # A break is ranked by a hash of this many characters after it.
_PAGE_NUMBER = re.compile(r"\d{1,4}")
_BREAK = re.compile(r"(\n[ \t]*\n\s*)|([.!?]\s+|。)|(\n)")  # The groups go from best to worst.


def cited_passages(document: Document, splitter: TextSplitter) -> list[Record]:
    """Return a record for each passage, with its text and its place. None crosses a section."""
    text, pieces = document.text, []
    ends = [section.start for section in document.sections[1:]] + [len(text)]
    for section, end in zip(document.sections, ends, strict=True):
        edges = [section.start, *_fixed_cuts(text, section.start, end), end]
        pieces += [(section, first, text[first:last]) for first, last in pairwise(edges)]
    records, line, counted = [], 1, 0
    each = chunks_of([piece for _, _, piece in pieces], splitter)
    for (section, first, _), chunks in zip(pieces, each, strict=True):
        for offset, passage in chunks:
            if not re.search(r"[^\W_]", passage):  # It is only a rule or some brackets.
                continue
            if "page" in section.place and _PAGE_NUMBER.fullmatch(passage):
                continue
            record: Record = {"text": passage, "start": (start := first + offset)}
            record |= ({"heading": section.heading} if section.heading else {}) | section.place
            if document.has_lines:
                line, counted = line + text.count("\n", counted, start), start
                record |= {"line": line, "last_line": line + passage.count("\n")}
            records.append(record)
    return records


def _fixed_cuts(text: str, start: int, end: int) -> Iterator[int]:
    """Yield places at which to cut a section, each of which depends only on the text near it.

    A splitter fills each passage in turn, so one new word could move every later boundary. This is
    content-defined chunking: a break is a cut if it ranks before all others within `_REACH`.
    """
    breaks = [
        (at, (found.lastindex, zlib.crc32(text[at : at + _HASHED].encode())))
        for found in _BREAK.finditer(text, start + _MARGIN, max(0, end - _MARGIN))
        for at in [found.end()]
    ]

    def ranks_first(own: int, step: int) -> bool:
        (at, rank), other = breaks[own], own + step
        while 0 <= other < len(breaks) and abs(breaks[other][0] - at) <= _REACH:
            if breaks[other][1] <= rank:
                return False
            other += step
        return True

    if end - start > _REACH:
        yield from (
            at for n, (at, _) in enumerate(breaks) if ranks_first(n, -1) and ranks_first(n, 1)
        )

"""A document's text, and the sections by which a stretch of it can be cited."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

_LONGEST_HEADING = 200  # A heading is cut to this many characters, since each passage repeats it.


class Unreadable(Exception):
    """A file gives no document. The message says why, and reads well after "It"."""


class Section(NamedTuple):
    """A stretch of a document, which ends where the next one starts."""

    start: int  # in characters
    heading: str  # the headings that it stands under, outermost first and joined by " > "
    place: dict[str, int | str]  # its "page", "cell" or "anchor", if the format has those


@dataclass(frozen=True)
class Document:
    """The text of a file. The first of its `sections` starts at 0."""

    text: str
    sections: list[Section]
    has_lines: bool = False  # Its lines are the file's lines, so their numbers can be cited.


@dataclass
class Draft:
    """A document that a reader writes from its start to its end."""

    _pieces: list[str] = field(default_factory=list)
    _length: int = 0
    _sections: list[Section] = field(default_factory=lambda: [Section(0, "", {})])
    _headings: list[tuple[int, str]] = field(default_factory=list)  # the open ones, with levels
    _has_body: bool = False  # The last section has more than its heading.

    def write(self, text: str, is_heading: bool = False) -> None:
        self._pieces.append(text)
        self._length += len(text)
        self._has_body |= not is_heading and bool(text.strip())

    def open_heading(
        self, level: int, title: str, place: dict[str, int | str] | None = None
    ) -> None:
        """Start a section under a heading, whose own text the caller then writes.

        A heading that has nothing under it yet shares the section of a deeper one that follows it.
        """
        is_deeper = not self._headings or self._headings[-1][0] < level
        title = " ".join(title.split())[:_LONGEST_HEADING]
        self._headings = [*(each for each in self._headings if each[0] < level), (level, title)]
        last = self._sections[-1]
        start = last.start if is_deeper and not self._has_body else self._length
        self._open(start, last.place if place is None else place)

    def open_place(self, **place: int | str) -> None:
        """Start a section at a page or a cell, under the same headings."""
        self._open(self._length, place)

    def _open(self, start: int, place: dict[str, int | str]) -> None:
        if self._sections[-1].start == start:
            self._sections.pop()
        heading = " > ".join(title for title, _ in groupby(t for _, t in self._headings if t))
        self._sections.append(Section(start, heading, place))
        self._has_body = False

    def finished(self, has_lines: bool = False) -> Document:
        return Document("".join(self._pieces), self._sections, has_lines)

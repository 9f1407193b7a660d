"""PDF files: the text of each page, with the headings that the file's outline names."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from contextlib import closing

import pypdfium2 as pdfium

from .document import Document, Draft, Unreadable

_PDFIUM = threading.Lock()  # PDFium is not thread-safe.
# PDFium marks a hyphen at the end of a line with one of the first two. Ligatures become letters.
_PLAIN = dict.fromkeys([0x02, 0xFFFE, 0x00, 0x0D, 0xAD]) | dict(
    enumerate(["ff", "fi", "fl", "ffi", "ffl"], 0xFB00)
)
_TITLE_WORDS = 12  # A heading is looked for on its page by this many of its first words.


def read(data: bytes, encoding: str) -> Document:
    draft = Draft()
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as file:
            headings = _headings(file)
            for number in range(len(file)):
                with closing(file[number]) as page, closing(page.get_textpage()) as characters:
                    text = characters.get_text_bounded().translate(_PLAIN)
                draft.open_place(page=number + 1)
                _write_page(draft, text + "\n\n", headings[number])
    except pdfium.PdfiumError as error:
        is_locked = error.err_code == pdfium.raw.FPDF_ERR_PASSWORD
        raise Unreadable(
            "needs a password" if is_locked else "is damaged, or is not a PDF"
        ) from None
    return draft.finished()


def _headings(file: pdfium.PdfDocument) -> dict[int | None, list[tuple[int, str]]]:
    """Return the level and the title of each entry of the outline, by the index of its page."""
    headings = defaultdict(list)
    for entry in file.get_toc():
        if (place := entry.get_dest()) is not None:
            headings[place.get_index()].append((entry.level, entry.get_title().translate(_PLAIN)))
    return headings


def _write_page(draft: Draft, text: str, headings: list[tuple[int, str]]) -> None:
    """Start each heading at the line that has its title, or else where the one before it ended."""
    done = 0
    for level, title in headings:
        words = r"\W{0,9}".join(re.findall(r"\w+", title)[:_TITLE_WORDS])
        found = re.compile(rf"^.{{0,16}}?{words}", re.I | re.M).search(text, done)
        start, end = found.span() if found else (done, done)
        draft.write(text[done:start])
        draft.open_heading(level, title)
        draft.write(text[start : (done := end)], is_heading=True)
    draft.write(text[done:])

"""Word files: paragraphs, tables, text boxes and notes, as they read with all changes accepted."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import docx
from docx.opc.exceptions import OpcError
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from .._core.accepted import Unchecked
from .._core.limits import MAX_DOCUMENT_BYTES
from .document import Document, Draft, Unreadable

_PARAGRAPH, _RUN, _CELL, _TEXT = map(qn, ("w:p", "w:r", "w:tc", "w:t"))
_SIGNS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
# These hold text that was deleted or moved away, or a second copy of a drawing for old programs.
_UNSEEN = (qn("w:del"), qn("w:moveFrom"), "{*}Fallback")
_BODY_LEVEL = 9  # This level of the outline means that a paragraph is no heading.


def read(data: bytes, encoding: str) -> Document:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_DOCUMENT_BYTES:
                raise Unreadable(f"unpacks to over {MAX_DOCUMENT_BYTES >> 20} MiB")
        return _document(docx.Document(io.BytesIO(data)))
    except (
        zipfile.BadZipFile,
        zlib.error,
        OpcError,
        LookupError,
        ValueError,
        SyntaxError,
        EOFError,
    ):
        raise Unreadable("is damaged, needs a password, or is not a Word file") from None


def _document(file: Unchecked) -> Document:
    draft, levels = Draft(), {style.style_id: _style_level(style) for style in file.styles}
    for paragraph, text in _paragraphs(file.element.body):
        own = paragraph.xpath("w:pPr/w:outlineLvl/@w:val")
        level = int(own[0]) if own else levels.get(paragraph.style, _BODY_LEVEL)
        if level < _BODY_LEVEL:
            draft.open_heading(level, text)
        draft.write(text, is_heading=level < _BODY_LEVEL)
    for link in file.part.rels.values():
        if (kind := link.reltype.rpartition("/")[2]) in ("footnotes", "endnotes"):
            draft.open_heading(-1, kind.capitalize())
            for _, text in _paragraphs(parse_xml(link.target_part.blob)):
                draft.write(text)
    return draft.finished()


def _style_level(style: Unchecked) -> int:
    """Return a style's level in the outline: -1 for the title, and from 0 for headings."""
    if own := style.element.xpath("w:pPr/w:outlineLvl/@w:val"):
        return int(own[0])
    if found := re.fullmatch(r"(?i)heading ([1-9])|title", style.name or ""):
        return int(found[1] or 0) - 1
    return _BODY_LEVEL


def _paragraphs(root: Unchecked) -> Iterator[tuple[Unchecked, str]]:
    """Yield each paragraph that has text, with that text and the white space that follows it."""
    for unseen in list(root.iter(*_UNSEEN)):
        unseen.getparent().remove(unseen)
    for paragraph in root.iter(_PARAGRAPH):
        runs = (r for r in paragraph.iter(_RUN) if next(r.iterancestors(_PARAGRAPH)) is paragraph)
        parts = (part for run in runs for part in run)
        text = "".join(p.text or "" if p.tag == _TEXT else _SIGNS.get(p.tag, "") for p in parts)
        if text.strip():
            cell = paragraph.getparent()
            is_within_row = cell.tag == _CELL and cell.getnext() is not None
            yield paragraph, text + ("\t" if is_within_row else "\n\n")

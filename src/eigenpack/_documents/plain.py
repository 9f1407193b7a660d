"""Plain text and source code, and the headings of reStructuredText."""

from __future__ import annotations

import codecs
import re

from .document import Document, Draft, Unreadable

_INLINE_DATA = re.compile(
    r"data:[\w.+-]{1,40}/[\w.+-]{1,80}(?:;[\w=-]{1,40}){0,3};base64,[\w+/=%]*"
)
# A title has a line of one sign under it, and may have the same line over it.
_TITLE = re.compile(
    r"""(?:\A|(?<=\n\n))(?P<over>(?P<sign>[-=~^"'`*+#])(?P=sign){2,}\n[ ]*)?
    (?P<title>\S.*)\n(?P<under>(?P<mark>[-=~^"'`*+#])(?P=mark){2,})[ ]*$""",
    re.MULTILINE | re.VERBOSE,
)
_MINIFIED_LINE = 2000  # Code whose lines average this many characters was not written for people.


def marked_encoding(start: bytes, otherwise: str) -> str:
    """Return the encoding that the byte-order mark at a file's `start` names, if it has one."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else otherwise


def undecodable(encoding: str) -> Unreadable:
    return Unreadable(
        f"is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or set encoding "
        "(--encoding), such as cp1252"
    )


def decoded(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding := marked_encoding(data, encoding))
    except UnicodeError:
        raise undecodable(encoding) from None
    if "\0" in text:
        raise undecodable(encoding)
    return text


def cleaned(text: str) -> str:
    """Return the text with one kind of line ending, and without inline images. No line is lost."""
    return _INLINE_DATA.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def read(data: bytes, encoding: str) -> Document:
    (draft := Draft()).write(cleaned(decoded(data, encoding)))
    return draft.finished(has_lines=True)


def read_script(data: bytes, encoding: str) -> Document:
    """Read code of a kind that is often minified."""
    text = (document := read(data, encoding)).text
    if len(text) > _MINIFIED_LINE * (1 + text.rstrip().count("\n")):
        raise Unreadable("is minified code")
    return document


def read_rst(data: bytes, encoding: str) -> Document:
    """Read reStructuredText, in which each new style of title is one level deeper."""
    text, draft, done = cleaned(decoded(data, encoding)), Draft(), 0
    levels: dict[tuple[bool, str], int] = {}
    for found in _TITLE.finditer(text):
        draft.write(text[done : found.start()])
        level = levels.setdefault((bool(found["over"]), found["mark"]), len(levels))
        draft.open_heading(level, found["title"])
        draft.write(found[0], is_heading=True)
        done = found.end()
    draft.write(text[done:])
    return draft.finished(has_lines=True)

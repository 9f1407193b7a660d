"""The table of the kinds of document, and reading a file as its kind."""

from __future__ import annotations

import re
import zlib
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from .._core.errors import require_extra
from .._core.limits import MAX_DOCUMENT_BYTES
from .._io.source import COMPRESSIONS, Options, Source
from .document import Document, Unreadable
from .plain import marked_encoding, undecodable

# Raise this when a reader gives other text than before, so that `sync` reads its files again.
READERS_VERSION = 1
NOT_TEXT = "is not text"
_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")
_FIRST_BYTES = 8192  # A file with a zero byte among this many is not read further, as in Git.


class Kind(NamedTuple):
    name: str  # This is a passage's field "format".
    reader: str  # a module of this folder, and its function of the bytes and their encoding
    needs: str | None = None  # a module of the extra `documents`
    is_text: bool = True


_TEXT, _CODE, _RST = Kind("text", "plain.read"), Kind("code", "plain.read"), "plain.read_rst"
_SUFFIXES = {
    _TEXT: ".txt .text",
    Kind("text", _RST): ".rst",
    Kind("markdown", "markdown.read"): ".md .markdown .mdx .qmd .rmd",
    Kind("html", "html.read", "selectolax"): ".html .htm .xhtml",
    Kind("pdf", "pdf.read", "pypdfium2", is_text=False): ".pdf",
    Kind("word", "word.read", "docx", is_text=False): ".docx",
    Kind("notebook", "notebook.read"): ".ipynb",
    Kind("code", "plain.read_script"): ".js .mjs .cjs .css .map",
    _CODE: ".c .cc .cpp .cs .go .h .hpp .java .jl .jsx .kt .lua .php .pl .py .pyi .r .rb .rs "
    ".scala .sh .sql .swift .ts .tsx .vue .zig",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Files with these suffixes are never opened. Some would decode as text, but are not prose.
_REFUSED = {
    **dict.fromkeys((".svg", ".eps", ".ps", ".png", ".jpg", ".jpeg", ".gif"), "is a picture"),
    **dict.fromkeys((".doc", ".rtf", ".odt", ".pages"), "is not read. Save it as .docx or PDF"),
    **dict.fromkeys((".ppt", ".pptx", ".odp", ".mht", ".mhtml"), "is not read. Save it as PDF"),
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "is not read. Save it as CSV"),
    ".pem": "may hold a private key",
}


def _suffix(path: Path) -> str:
    """Return the suffix that says what a file holds. Sphinx publishes a.rst as a.rst.txt."""
    name = Path(path.name.lower())
    name = Path(name.stem) if name.suffix in COMPRESSIONS else name
    return ".rst" if name.name.endswith(".rst.txt") else name.suffix


def kind_of(path: Path) -> Kind:
    """Return the kind of a file, by its name. A file with an unknown suffix may be text."""
    return _KINDS.get(_suffix(path), _TEXT)


def bytes_of(path: Path, encoding: str) -> bytes:
    """Return the bytes of a document, unpacked. Raise Unreadable or OSError if there are none."""
    if reason := _REFUSED.get(suffix := _suffix(path)):
        raise Unreadable(reason)
    too_large = Unreadable(f"is larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        with Source(path, Options()).open() as stream:
            data = stream.read(_FIRST_BYTES)
            is_wide = marked_encoding(data, encoding).startswith(("utf-16", "utf-32"))
            if kind_of(path).is_text and b"\0" in data and not is_wide:
                raise undecodable(encoding) if suffix in _KINDS else Unreadable(NOT_TEXT)
            if _PRIVATE_KEY.match(data):
                raise Unreadable("is a private key")
            if path.stat().st_size > MAX_DOCUMENT_BYTES:
                raise too_large
            data += stream.read(MAX_DOCUMENT_BYTES)
    except (EOFError, zlib.error, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise Unreadable("is damaged, or is not compressed as its name says") from None
    if len(data) > MAX_DOCUMENT_BYTES:
        raise too_large
    return data


def document_in(data: bytes, kind: Kind, encoding: str) -> Document:
    """Read a file's bytes. `encoding` is that of text which does not name its own."""
    if kind.needs:
        require_extra("documents", kind.needs)
    module, function = kind.reader.split(".")
    document: Document = getattr(import_module(f".{module}", __package__), function)(data, encoding)
    return document


def why_unreadable(error: Unreadable | OSError) -> str:
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)

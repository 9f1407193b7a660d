"""Web pages: the text that a reader sees, without scripts, styles and menus."""

from __future__ import annotations

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .document import Document, Draft
from .plain import cleaned, decoded, marked_encoding

_UNSEEN = (
    "script, style, noscript, template, iframe, svg, select, nav, [role=navigation], "
    "[role=search], [role=banner], [role=contentinfo], body > footer, body > .footer, "
    ".navheader, .navfooter, a.headerlink, annotation, "
    "body [hidden]:not([hidden=until-found], [role=tabpanel])"
)
# A page that declares UTF-8 is decoded as other text is, so that a wrong byte is not passed over.
_DECLARATION = re.compile(rb"(?i)<meta[^>]+charset(?!\W*utf-?8)")
# XHTML may close any element in its opening tag. HTML would put the rest of the page inside it.
_SELF_CLOSED = r"(?i)<(?!br\b)([a-z][\w:-]*+)([^<>]*)/>"
_LEVELS = {f"h{level}": level for level in range(1, 7)}
# These elements stand apart from their neighbours by so many line endings.
_BREAKS = dict.fromkeys(("br", "dd", "div", "li", "tr", "figcaption", "caption", "summary"), 1) | (
    dict.fromkeys(("p", "pre", "blockquote", "table", "ul", "ol", "dl", "dt", "hr", *_LEVELS), 2)
    | dict.fromkeys(("section", "article", "aside", "header", "footer", "main", "address"), 2)
    | dict.fromkeys(("details", "figure", "form", "fieldset", "center"), 2)
)
_APART = ("td", "th", "button", "label")  # These stand apart by a space.


def read(data: bytes, encoding: str) -> Document:
    """Read a page in the encoding that it declares, or else in `encoding`."""
    is_declared = not marked_encoding(data, "") and _DECLARATION.search(data[:1024])
    if is_declared:
        page = LexborHTMLParser(re.sub(_SELF_CLOSED.encode(), rb"<\1\2></\1>", data), encoding=True)
    else:
        page = LexborHTMLParser(re.sub(_SELF_CLOSED, r"<\1\2></\1>", decoded(data, encoding)))
    for node in reversed(page.css(_UNSEEN)):
        node.decompose()
    writer, title = _Writer(), page.css_first("head > title")
    # The title stands for the outermost heading of a page that has none.
    if title is not None and page.css_first("h1") is None:
        writer.draft.open_heading(0, title.text())
        writer.draft.write(" ".join(title.text().split()) + "\n\n", is_heading=True)
    for node, is_opening in _in_order(page.body) if page.body else ():
        writer.visit(node, is_opening)
    return writer.draft.finished()


def _in_order(root: LexborNode) -> Iterator[tuple[LexborNode, bool]]:
    """Yield each node as it opens, and each element again as it closes. Any depth will do."""
    waiting = [(root, True)]
    while waiting:
        yield (step := waiting.pop())
        if step[1] and (node := step[0]).is_element_node:
            waiting.append((node, False))
            waiting += [(child, True) for child in node.iter(include_text=True)][::-1]


class _Writer:
    """This lays nodes out as text, and collapses white space as a browser does."""

    def __init__(self) -> None:
        self.draft = Draft()
        self._gap = ""  # This white space is written only if more text follows.
        self._is_started = False
        self._open_headings = self._open_code = 0
        self._opened_id: str | None = None  # the last id since any text was written

    def visit(self, node: LexborNode, is_opening: bool) -> None:
        if node.is_text_node:
            return self._write(node.text_content or "")
        tag, step = node.tag or "", 1 if is_opening else -1
        wanted = "\n" * _BREAKS[tag] if tag in _BREAKS else " " if tag in _APART else ""
        self._gap = max(self._gap, wanted, key=lambda gap: (gap.count("\n"), len(gap)))
        if tag != "body" and node.id and is_opening:
            self._opened_id = node.id
        if tag == "pre":
            self._open_code += step
        elif tag == "img" and is_opening and (described := node.attributes.get("alt")):
            self._write(f" {described} ")
        elif tag in _LEVELS:
            if is_opening and not self._open_headings:
                self._write_gap()
                anchor = _anchor(node) or self._opened_id
                self.draft.open_heading(
                    _LEVELS[tag], node.text(), {"anchor": anchor} if anchor else {}
                )
            self._open_headings += step

    def _write(self, text: str) -> None:
        words = text if self._open_code else " ".join(text.split())
        if not self._open_code and text[:1].isspace():
            self._gap = self._gap or " "
        if words:
            self._write_gap()
            self.draft.write(cleaned(words), is_heading=bool(self._open_headings))
            self._is_started, self._opened_id = True, None
            self._gap = " " if not self._open_code and text[-1].isspace() else ""

    def _write_gap(self) -> None:
        if self._is_started:
            self.draft.write(self._gap)
        self._gap = ""


def _anchor(heading: LexborNode) -> str | None:
    """Return the fragment of an address that leads to a heading, or to the section it starts."""
    inner, outer = heading.css_first("[id], a[name]"), heading.parent
    if inner is not None:
        return inner.attributes.get("id") or inner.attributes.get("name")
    return outer.id if outer is not None and outer.tag == "section" else None

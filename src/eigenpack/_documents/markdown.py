"""Markdown, which stays as it was written, so that its lines can be cited."""

from __future__ import annotations

import re
from itertools import pairwise

from markdown_it import MarkdownIt

from .document import Document, Draft
from .plain import cleaned, decoded

_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w#].*?\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_BLOCKS, _INLINE = MarkdownIt().disable(["inline", "text_join"]), MarkdownIt()
_LONGEST_TITLE = 1000  # Only this many characters of a heading are parsed.


def read(data: bytes, encoding: str) -> Document:
    write_markdown(draft := Draft(), cleaned(decoded(data, encoding)))
    return draft.finished(has_lines=True)


def write_markdown(draft: Draft, text: str) -> None:
    """Write the text to the draft, with a section for each heading."""
    if front := _FRONT_MATTER.match(text):  # Its closing line would underline a heading.
        draft.write(front[0], is_heading=True)
        text = text[front.end() :]
    lines, tokens, done = re.findall(r".*\n|.+", text), _BLOCKS.parse(text), 0
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.map and not opening.level:
            first, end = opening.map
            draft.write("".join(lines[done:first]))
            draft.open_heading(int(opening.tag[1]), _plain(inline.content))
            draft.write("".join(lines[first : (done := end)]), is_heading=True)
    draft.write("".join(lines[done:]))


def _plain(title: str) -> str:
    """Return the words of a heading, without its links, emphasis and tags."""
    parts = _INLINE.parseInline(title[:_LONGEST_TITLE].replace("\n", " "))[0].children or []
    return "".join(part.content for part in parts if part.type in ("text", "code_inline"))

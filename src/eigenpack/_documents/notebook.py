"""Jupyter notebooks: each cell's source, and the start of any text that it printed."""

from __future__ import annotations

import json
import re

from .._core.accepted import Json
from .document import Document, Draft, Unreadable
from .markdown import write_markdown
from .plain import cleaned, decoded

_LONGEST_OUTPUT = 1000  # This many characters of a cell's output are kept. The rest is often a log.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def read(data: bytes, encoding: str) -> Document:
    draft = Draft()
    try:
        for number, cell in enumerate(json.loads(decoded(data, "utf-8"))["cells"], 1):
            draft.open_place(cell=number)
            if cell["cell_type"] == "markdown":
                write_markdown(draft, _text(cell["source"]) + "\n\n")
            else:
                printed = "\n".join(map(_printed, cell.get("outputs", ())))[:_LONGEST_OUTPUT]
                draft.write(f"{_text(cell['source'])}\n\n{_COLOUR.sub('', printed)}\n\n")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Unreadable("is damaged, or is not a notebook of format 4") from None
    return draft.finished()


def _printed(output: Json) -> str:
    """Return an output's text. That of a picture or a widget is only a placeholder."""
    forms = output.get("data", {})
    if any(not form.startswith("text/") for form in forms):
        return ""
    return _text(output.get("text") or forms.get("text/plain", ""))


def _text(lines: str | list[str]) -> str:
    return cleaned("".join(lines)).encode(errors="replace").decode()

"""Reading relevance judgements (qrels), as TREC and BEIR write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from .._core.accepted import PathLike
from .._core.errors import InputError
from .._core.files import existing
from .formats import known_format
from .source import Options, Source, reading
from .tables import splitting

Judgements = dict[str, dict[str, float]]  # by query, then by document: how relevant it is

# A header's names for the query's, the document's and the grade's column start like this.
_HEADINGS = ("q|topic", "corpus|doc|pid|passage", "score|rel|grade|label")


def read_judgements(path: PathLike) -> Judgements:
    """Read a qrels file, and return the relevance grades as `{query: {document: grade}}`.

    A row has a query, a document and a grade. TREC's rows also have an unused cell after the query.
    A line that starts with # is a comment, unless it parses as a row whose query is, say, #tag.
    """
    source, judged, places = Source(existing(path), Options()), Judgements(), None
    if known_format(source.path, asked=True) in ("json", "jsonl"):
        raise InputError(
            f"{source} is JSON; expected rows of a query, a document and a grade. In Python, parse "
            "it and pass {query: {document: grade}}."
        )
    with reading(source):
        for line, cells in _rows(source):
            if not judged and not cells[0].startswith("#") and (named := _places(cells)):
                places = named
                continue
            order = places or {3: (0, 1, 2), 4: (0, 2, 3)}.get(len(cells))
            if not order or len(cells) <= max(order) or (grade := _grade(cells[order[2]])) is None:
                if cells[0].startswith("#") or (not judged and not places and len(cells) != 6):
                    continue  # a comment, a title, or a header in other words
                raise InputError(
                    f"{source}, line {line}, is {' '.join(cells)!r:.80}; expected a query, a "
                    "document and a grade."
                )
            query, document = cells[order[0]], cells[order[1]]
            if judged.setdefault(query, {}).setdefault(document, grade) != grade:
                raise InputError(
                    f"{source}, line {line}, gives the document {document!r} a second grade for "
                    f"the query {query!r}. Keep one."
                )
    if not judged:
        raise InputError(f"{source} does not have rows of a query, a document and a grade.")
    return judged


def _rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    for line, row in splitting.rows(source, comments=True):
        cells = [cell.strip() for cell in row if cell.strip()]
        spaced = len(cells) < 3 or _grade(cells[-1]) is None  # TREC files mix tabs and spaces
        if cells := " ".join(cells).split() if spaced and not _places(cells) else cells:
            yield line, cells


def _places(cells: list[str]) -> tuple[int, ...] | None:
    """Return the query, document and grade column positions, or None if `cells` is no header."""
    if any(_grade(cell) is not None for cell in cells):
        return None
    found = [
        next((place for place, cell in enumerate(cells) if re.match(words, cell, re.I)), -1)
        for words in _HEADINGS
    ]
    return None if -1 in found else tuple(found)


def _grade(cell: str) -> float | None:
    """Parse a cell as a finite number, with a decimal point or comma. Return None on failure."""
    try:
        grade = float(cell.replace(",", "."))
    except ValueError:
        return None
    return grade if math.isfinite(grade) else None

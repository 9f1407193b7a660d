"""The words that set each group of rows apart from the others."""

from __future__ import annotations

import functools
import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from .._core.accepted import Json
from .._core.errors import InputError
from .._core.vectors import Vectors
from .._io.naming import LABEL_NAMES, find_column, text_column, usual_column
from .._keywords.words import CHUNK, is_plain, words_in

_WORDS = 8  # A group has at most this many words.
_TEXTS = 1000  # They come from this many of its texts. More find rarer words, and are slower.
_CHARACTERS = 2000  # Only this much of a text is read, with the same trade.
_ALL_TEXTS = 40_000  # With many groups, each has fewer texts, so that there are about this many.
_LEAST_RATIO = 2  # A word must be this many times as common in the group as outside it.
_COMMON = 0.15  # A word in this share of the other texts, such as "the", says little.
_LEAST_LABELLED = 0.1  # A label must be on this share of a group's rows.
_LONGEST = 30  # A longer word is a hash or the like.
# These may mark a topic's style, but never say what it is about.
_FUNCTION_WORDS = set(
    re.findall(
        r"\w+",
        """an and any are as at be been being but by can did do does for from had has have he her
        his how if in into is it its may not of on or our she so some such than that the their them
        then there these they this those to was we were what when where which who will with would
        you your""",
    )
)


def telling_words(vectors: Vectors, groups: np.ndarray, field: str | None) -> list[list[str]]:
    """Return the words of each group, most telling first. `groups` has each row's number.

    They come from `field`, or else from a column with a usual name for a text, or for a label.
    """
    count = int(groups.max()) + 1
    column, terms_of = _source(vectors, field)
    if column is None:
        return [[] for _ in range(count)]
    order = np.random.default_rng(0).permutation(len(groups))
    order, sizes = order[np.argsort(groups[order], kind="stable")], np.bincount(groups)
    most = min(_TEXTS, max(_ALL_TEXTS // count, 50))
    samples = [np.sort(rows[:most]) for rows in np.split(order, np.cumsum(sizes)[:-1])]
    counts = [
        Counter(term for value in column.take(rows).to_pylist() for term in terms_of(value))
        for rows in samples
    ]
    everywhere = Counter[str]()  # For each term, this estimates the number of rows that have it.
    for own, rows, size in zip(counts, samples, sizes.tolist(), strict=True):
        everywhere.update({term: seen * size / len(rows) for term, seen in own.items()})
    is_label, found = terms_of is not _terms, []
    for own, rows, size in zip(counts, samples, sizes.tolist(), strict=True):
        scores, others = {}, len(groups) - size
        for term, seen in own.items():
            inside = seen / len(rows)
            outside = max(everywhere[term] - inside * size, 0) / max(others, 1)
            ratio = inside / (outside + 1 / min(max(others, 1) + 1, 5 * most))
            if is_label and inside >= _LEAST_LABELLED:
                scores[term] = inside
            elif not is_label and seen >= min(2, size) and ratio >= _LEAST_RATIO:
                scores[term] = inside * math.log(ratio) * max(1 - outside / _COMMON, 0.05)
        best = sorted(scores, key=lambda term: (-scores[term], term))[: 2 * _WORDS]
        found.append((best if is_label else _without_variants(best))[:_WORDS])
    return found


def _source(
    vectors: Vectors, field: str | None
) -> tuple[pa.ChunkedArray | None, Callable[[Json], set[str]]]:
    """Return the column that has the words, and the function that gives a value's terms."""
    table = vectors.metadata
    if field is not None and not isinstance(field, str):
        raise InputError(f"texts is a {type(field).__name__}; expected the name of a field.")
    if table is None:
        if field is not None:
            raise InputError(f"texts names the field {field!r}, and the vectors have no metadata.")
        return None, _terms
    if field is not None:
        column = table[found := find_column("The metadata", field, table.column_names)]
        return column, functools.partial(_label, found) if pa.types.is_primitive(
            column.type
        ) else _terms
    if name := text_column(vectors):
        return table[name], _terms
    if name := usual_column(vectors, LABEL_NAMES):
        return table[name], functools.partial(_label, name)
    return None, _terms


def _label(column: str, value: Json) -> set[str]:
    if value in (None, "") or value != value:
        return set()
    if isinstance(value, float):
        return {f"{column} {value:g}"}
    return {value if isinstance(value, str) else f"{column} {value}"}


def _terms(text: Json) -> set[str]:
    chunks = set() if text is None else set(CHUNK.findall(str(text)[:_CHARACTERS]))
    return {term for chunk in chunks for term in _terms_of_chunk(chunk)}


@functools.lru_cache(2**16)
def _terms_of_chunk(chunk: str) -> tuple[str, ...]:
    """Return its words in lower case. A script without spaces gives its pairs of characters."""
    terms = [chunk.lower()]
    if not is_plain(chunk):
        words = words_in(chunk, str)
        terms = [term for w in words for term in (w.parts if len(w.wholes) > 1 else w.wholes)]
    terms = [term for term in terms if 1 < len(term) <= _LONGEST and term not in _FUNCTION_WORDS]
    return tuple(term for term in terms if any(map(str.isalpha, term)))


def _without_variants(words: list[str]) -> list[str]:
    """Leave out each word that is an earlier one with a letter or two more or fewer at its end."""
    kept: list[str] = []
    for word in words:
        pairs = (sorted((word, earlier), key=len) for earlier in kept)
        if not any(b.startswith(a) and len(b) - len(a) <= min(2, len(a) - 2) for a, b in pairs):
            kept.append(word)
    return kept

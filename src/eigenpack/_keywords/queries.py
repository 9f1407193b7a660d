"""Reading a query's text: its terms, its quoted phrases and its identifiers.

A query has no syntax but its quotation marks, so no text is an error.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from .words import (
    CHUNK,
    UNSPACED,
    certain_terms,
    folded,
    normalised,
    stemmer,
    term_hash,
    words_in,
)

# A quotation opens where a word could begin and closes where one could end, so 5" is no quotation.
_QUOTED = re.compile(
    '(?<!\\w)["\u201c\u201e]([^\\s"\u201c\u201d][^"\u201c\u201d]*+)["\u201c\u201d](?!\\w)'
)
_SURROGATES = re.compile("[\ud800-\udfff]")
# A word is an identifier if it has a digit, an underscore, or a dot or a capital after a letter.
_IDENTIFIER = re.compile(r"[\d_]|\w\w\.\w\w|[a-z][A-Z]")
_LONGEST_KEPT = 64  # The terms of a chunk of up to this many characters are kept for later queries.


class Phrase(NamedTuple):
    """A quoted phrase, and terms that every text has in which it stands."""

    text: str  # as `comparable` gives it
    terms: list[int]

    def stands_in(self, text: str) -> bool:
        """Return whether `text`, as `comparable` gives it, has the phrase between whole words."""
        start = text.find(self.text)
        while start >= 0:
            if _is_boundary(text, start) and _is_boundary(text, start + len(self.text)):
                return True
            start = text.find(self.text, start + 1)
        return False


class KeywordQuery(NamedTuple):
    counts: dict[int, float]  # how often it has each term; a word's parts share one count
    phrases: list[Phrase]
    identifiers: list[int]  # the whole terms of its identifiers


def parse_query(text: str, language: str | None) -> KeywordQuery:
    text = text if text.isascii() else _SURROGATES.sub(" ", text)
    counts: dict[int, float] = {}
    identifiers: list[int] = []
    for chunk in CHUNK.findall(text):
        read = _read_chunk if len(chunk) <= _LONGEST_KEPT else _read_chunk.__wrapped__
        shares, wholes = read(chunk, language)
        identifiers += wholes
        for term, share in shares:
            counts[term] = counts.get(term, 0.0) + share
    is_unquoted = text.isascii() and '"' not in text
    return KeywordQuery(counts, [] if is_unquoted else _phrases(text, language), identifiers)


def _phrases(text: str, language: str | None) -> list[Phrase]:
    phrases = (
        Phrase(comparable(quoted), [*map(term_hash, certain_terms(quoted, stemmer(language)))])
        for quoted in dict.fromkeys(_QUOTED.findall(text))
    )
    return [phrase for phrase in phrases if phrase.text]


@functools.lru_cache(2**14)
def _read_chunk(chunk: str, language: str | None) -> tuple[list[tuple[int, float]], list[int]]:
    """Return a chunk's terms, each with its count, and those of them that are identifiers."""
    shares, identifiers = [], []
    for word in words_in(chunk, stemmer(language)):
        wholes = list(map(term_hash, word.wholes))
        share = min(1.0, len(wholes) / max(1, len(word.parts)))
        shares += [(term, 1.0) for term in wholes]
        shares += [(term_hash(part), share) for part in word.parts]
        identifiers += wholes if _IDENTIFIER.search(chunk, word.start, word.end) else []
    return shares, identifiers


def comparable(text: str) -> str:
    """Return the text without its letter case, and with one space for each run of white space."""
    return " ".join(folded(normalised(text)).split())


def _is_boundary(text: str, place: int) -> bool:
    pair = text[max(0, place - 1) : place + 1]
    return len(pair) < 2 or not pair.isalnum() or UNSPACED.search(pair) is not None

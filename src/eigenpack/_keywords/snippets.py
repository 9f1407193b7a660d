"""The short stretch of a hit's text that best shows why it matched."""

from __future__ import annotations

import html
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .._core.results import Result

_ELLIPSIS = "…"
_Match = tuple[int, int, str]  # a start, an end, and the term that stands between them


@dataclass(frozen=True)
class Snippet(Result):
    """A stretch of a hit's text, with the query's words marked.

    `str(snippet)` puts each marked word between double asterisks.

    Attributes
    ----------
    text : str
        The stretch, on one line. It starts or ends with "…" where the text goes on.
    marks : list of (int, int)
        The start and the end of each marked stretch of `text`, in order.
    """

    text: str
    marks: list[tuple[int, int]]

    def __str__(self) -> str:
        return self._marked("**", "**", str)

    def html(self) -> str:
        """Return the text, escaped for a page, with each marked word in a `<mark>` element."""
        return self._marked("<mark>", "</mark>", html.escape)

    _repr_html_ = html

    def _marked(self, opening: str, closing: str, escape: Callable[[str], str]) -> str:
        edges = [0, *itertools.chain.from_iterable(self.marks), len(self.text)]
        pieces = (escape(self.text[start:end]) for start, end in itertools.pairwise(edges))
        return "".join(opening + p + closing if n % 2 else p for n, p in enumerate(pieces))


def snippets_of(
    query: str, rows: Sequence[list[str]], language: str | None, length: int
) -> list[Snippet]:
    """Return a snippet for each of one query's hits, given each hit's texts."""
    from .queries import parse_query

    terms = parse_query(query, language).counts.keys()
    texts = [" ".join(" · ".join(filter(None, each)).split()) for each in rows]
    matches = [list(_matches(text, terms.__contains__, language)) for text in texts]
    return [_snippet(*pair, length) for pair in zip(texts, matches, strict=True)]


def _matches(text: str, is_asked: Callable[[int], bool], language: str | None) -> Iterator[_Match]:
    from .words import CHUNK, UNSPACED, characters_of, is_plain, stemmer, term_hash, words_in

    stem = stemmer(language)
    for chunk in CHUNK.finditer(text):
        if is_plain(chunk[0]):
            if is_asked(term_hash(term := stem(chunk[0].lower()))):
                yield *chunk.span(), term
            continue
        for word in words_in(chunk[0], stem):
            start, end = chunk.start() + word.start, chunk.start() + word.end
            if UNSPACED.match(text, start):
                for character, term in zip(
                    characters_of(text[start:end]), word.wholes, strict=False
                ):
                    if is_asked(term_hash(term)):
                        yield start, start + len(character), term
                    start += len(character)
            elif found := [term for term in word.wholes + word.parts if is_asked(term_hash(term))]:
                yield start, end, found[0]


def _densest(matches: list[_Match], length: int) -> tuple[int, int]:
    """Return the start and the end of the best run of matches that fits in `length` characters.

    Each distinct term counts once. Long terms count most, as do those that the text has seldom.
    """
    repeats, inside = Counter(term for _, _, term in matches), Counter[str]()
    worth = {term: len(term) / count**0.5 for term, count in repeats.items()}
    best, most, total, first = (0, 0), 0.0, 0.0, 0
    for last, (_, end, term) in enumerate(matches):
        total += 0 if inside[term] else worth[term]
        inside[term] += 1
        while first < last and end - matches[first][0] > length:
            inside[gone := matches[first][2]] -= 1
            total -= 0 if inside[gone] else worth[gone]
            first += 1
        if total > most + 1e-9:
            best, most = (matches[first][0], min(end, matches[first][0] + length)), total
    return best


def _snippet(text: str, matches: list[_Match], length: int) -> Snippet:
    first, last = _densest(matches, length)
    start = max(0, min(first - (length - (last - first)) // 2, len(text) - length))
    end = min(len(text), start + length)
    if start and (space := text.find(" ", start - 1, first)) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", last, end + 1)) > start:
        end = space
    before, after = _ELLIPSIS if start else "", _ELLIPSIS if end < len(text) else ""
    marks: list[tuple[int, int]] = []
    for left, right, _ in matches:
        if start <= left < end:
            left, right = (place - start + len(before) for place in (left, min(right, end)))
            marks.append((marks.pop()[0] if marks and marks[-1][1] == left else left, right))
    return Snippet(before + text[start:end] + after, marks)

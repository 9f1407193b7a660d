"""The words of a text, and the terms by which each one is found.

Unicode's rules say where a word ends, and they keep `os.path.join`, `E4711` and `foo_bar` whole.
Such a word is also found by its parts. Scripts without spaces are found by their characters, and by
pairs of those.
"""

from __future__ import annotations

import operator
import re
import threading
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

import apsw.unicode
import xxhash

from .._core.accepted import Json

# Raise this whenever a change here gives any text other terms. Saved postings are then rebuilt.
_RULES_VERSION = 1
# No word reaches past a chunk. native/chunked_texts.cpp cuts texts in the same way.
_LETTERS = "[0-9A-Za-z_\x80-\U0010ffff]++"
CHUNK = re.compile(f"{_LETTERS}(?:[.,;:'\"]++{_LETTERS})*+")
# These are the letters and marks of Thai, Lao, Myanmar, Hangul, Khmer, kana and Han. Korean has
# spaces, but joins its particles to its words.
UNSPACED = re.compile(
    "([\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1050-\u108f\u1100-\u11ff\u1780-\u17d3"
    "\u3005-\u3007\u3041-\u3096\u3099\u309a\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]+)"
)
_JOINERS = re.compile("[.,;:'\"\u00b7]")
# These are accents, and the vowel marks of Hebrew and Arabic.
_ACCENTS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]"
)
_STROKES = str.maketrans("łŁøØđĐħĦ", "lLoOdDhH")  # Unicode does not take these letters apart.
# A word's runs of digits, capitals and other letters are found in its shape, such as "aaaAaa99".
_RUN = re.compile("9+|A+(?!a)|A?a+")
_LONGEST_SPLIT = 64  # A longer run of letters and digits is a hash or the like, and stays whole.
_TERM_MASK = 2**56 - 1  # A term is known by this much of its hash: kTermBytes in native/postings.h.
# A curly apostrophe is an apostrophe. Soft hyphens and characters of no width are not there.
_PLAIN = str.maketrans("\u2019\u2018", "''", "\u00ad\u200c\u200d\u200e\u200f\u2060\ufeff")

_stemmers = threading.local()  # A stemmer may not be shared between threads.


class Word(NamedTuple):
    """A word, or a run of a script without spaces, with its place in the text and its terms."""

    start: int
    end: int
    wholes: list[str]  # the word, or each character of the run; these count towards a text's length
    parts: list[str]  # the word's parts, or the run's pairs of characters


def versions(language: str | None) -> dict[str, str]:
    """Return the versions of all that decides a text's terms in that language."""
    found = {"rules": str(_RULES_VERSION), "unicode": apsw.unicode.unicode_version}
    if language is not None:
        import Stemmer

        found["stemmer"] = Stemmer.version()
    return found


def stemmer(language: str | None) -> Callable[[str], str]:
    """Return this thread's function that stems a folded word. With no language it does nothing."""
    if language is None:
        return str
    known: dict[str, Callable[[str], str]] = vars(_stemmers)
    if language not in known:
        import Stemmer

        known[language] = Stemmer.Stemmer(language, maxCacheSize=0).stemWord
    return known[language]


def term_hash(term: str) -> int:
    return xxhash.xxh3_64_intdigest(term.encode()) & _TERM_MASK


def normalised(text: str) -> str:
    """Return the text with one spelling for each character, such as "fi" for its ligature."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN)


def folded(text: str) -> str:
    """Return normalised text without its letter case."""
    return text.lower() if text.isascii() else apsw.unicode.casefold(text)


def is_plain(chunk: str) -> bool:
    """Return whether a chunk is one word with no parts, as most are. Its term is then quick."""
    return chunk.isascii() and chunk.isalpha() and (chunk.islower() or chunk.istitle())


def words_in(text: str, stem: Callable[[str], str]) -> Iterator[Word]:
    for start, piece, is_unspaced in _pieces(text):
        if is_unspaced:
            characters = characters_of(normalised(piece))
            pairs = list(map(operator.add, characters, characters[1:]))
            yield Word(start, start + len(piece), characters, pairs)
        else:
            whole, *parts = dict.fromkeys(stem(folded(part)) for part in _spellings(piece))
            yield Word(start, start + len(piece), [whole], parts)


def certain_terms(text: str, stem: Callable[[str], str]) -> set[str]:
    """Return terms that any text has in which this one stands, in whatever letter case."""
    terms = set()
    for _, piece, is_unspaced in _pieces(text):
        if is_unspaced:
            terms.update(characters_of(normalised(piece)))
        else:
            names = _JOINERS.split(folded(normalised(piece)))
            terms.update(stem(part) for name in names for part in name.split("_") if part)
    return terms


def characters_of(run: str) -> list[str]:
    """Return each letter of a run together with its marks."""
    return list(run if run.isalpha() else apsw.unicode.grapheme_iter(run))


def _pieces(text: str) -> Iterator[tuple[int, str, bool]]:
    """Yield each word or unspaced run as it is written, after its start and before its kind."""
    start = 0
    for number, stretch in enumerate([text] if text.isascii() else UNSPACED.split(text)):
        if number % 2:
            yield start, stretch, True
        else:
            words: Json = apsw.unicode.word_iter_with_offsets(stretch)  # Its stated type is wrong.
            for offset, _, word in words:
                yield start + offset, word, False
        start += len(stretch)


def _spellings(word: str) -> list[str]:
    """Return a word, then its parts at each level, and then those without their accents."""
    word = normalised(word)
    if word.isalnum():
        found = [word, *_runs(word)]
    else:
        names = _JOINERS.split(word)
        pieces = [piece for name in names for piece in name.split("_")]
        runs = (run for piece in pieces for run in _runs(piece))
        found = [word, *filter(None, [*names, *pieces, *runs])]
    if not word.isascii():
        bare = (_ACCENTS.sub("", unicodedata.normalize("NFD", each)) for each in found)
        found += [unicodedata.normalize("NFC", each).translate(_STROKES) for each in bare if each]
    return found


def _runs(piece: str) -> list[str]:
    """Cut "parseHTTPHeader2" into "parse", "HTTP", "Header" and "2"."""
    if piece.isdecimal() or len(piece) > _LONGEST_SPLIT:
        return []
    if piece.isalpha() and (piece.islower() or piece.istitle() or piece.isupper()):
        return []
    shape = "".join(["9" if c.isdecimal() else "A" if c.isupper() else "a" for c in piece])
    return [piece[run.start() : run.end()] for run in _RUN.finditer(shape)]

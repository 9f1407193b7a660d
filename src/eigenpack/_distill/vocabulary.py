"""The tokens of a static encoder: whole words, and the pieces that spell all other words."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

INSIDE = "##"  # This starts a piece that comes after the start of a word, as in WordPiece.
_LONGEST = 24  # No token has more characters. A longer run is cut into words of this length.
# A word is a run of letters and digits. Punctuation, kana and Han stand a character at a time.
_WORD = re.compile(
    f"[^\\s\\0-/:-@[-`{{-\x7f\u2000-\u206f\u3000-\u9fff\uff00-\uffef]{{1,{_LONGEST}}}|[^\\s\\0]"
)
_WORD_STARTS = ("\u2581", "\u0120")  # SentencePiece and byte-level BPE put these before a word.
_LEAST_COUNT = 2  # A word or a piece of the texts needs this many uses to get a row of its own.
_PIECE_SIZES = range(2, 7)  # With no model's tokens, pieces of these lengths are counted.
_PIECES_SHARE = 0.25  # They then get this share of the rows.
_MODELS_SHARE = 0.8  # A model's own tokens get up to this share of the rows.


def words_in(text: str) -> list[str]:
    return _WORD.findall((text if text.isascii() else unicodedata.normalize("NFKC", text)).lower())


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._row_of = {token: row for row, token in enumerate(tokens)}

    def rows_of(self, text: str) -> list[int]:
        """Return the rows of a text's tokens, each once. A character that none has is skipped.

        A model's vector changes little when a word repeats, so counting repeats fits it worse.
        """
        rows, find = [], self._row_of.get
        for word in words_in(text):
            if (row := find(word)) is not None:
                rows.append(row)
            else:
                rows += self.spelling(word)
        return [*dict.fromkeys(rows)]

    def spelling(self, word: str) -> list[int]:
        """Return the rows of the longest pieces that spell a word, from its start."""
        rows, find, mark = [], self._row_of.get, ""
        while word:
            end = len(word)
            while end and (row := find(mark + word[:end])) is None:
                end -= 1
            if end and row is not None:
                rows.append(row)
            word, mark = word[end or 1 :], INSIDE
        return rows


def chosen_tokens(texts: Iterable[str], of_model: Mapping[str, int], most: int) -> list[str]:
    """Choose up to `most` tokens for the texts. `of_model` numbers their model's, if known."""
    counts = Counter(word for text in texts for word in words_in(text))
    letters = Counter(
        piece for word in counts for piece in (word[0], *(INSIDE + c for c in word[1:]))
    )
    if of_model:
        pieces = _as_ours(of_model)[: int(_MODELS_SHARE * most)]
    else:
        pieces = _common(_affixes(counts))[: int(_PIECES_SHARE * most)]
    return list(dict.fromkeys([*_common(letters, 1)[: most // 8], *pieces, *_common(counts)]))[
        :most
    ]


def _common(counts: Counter[str], least: int = _LEAST_COUNT) -> list[str]:
    return [token for token, count in counts.most_common() if count >= least]


def _affixes(words: Iterable[str]) -> Counter[str]:
    """Count the distinct words that have each start and each ending."""
    return Counter(
        piece
        for word in words
        for size in _PIECE_SIZES
        if size < len(word)
        for piece in (word[:size], INSIDE + word[-size:])
    )


def _as_ours(numbers: Mapping[str, int]) -> list[str]:
    """Rewrite a model's tokens in our way, in the order of their numbers. Low ones are common."""
    marks_starts = sum(token.startswith(_WORD_STARTS) for token in numbers) > len(numbers) / 10
    tokens = []
    for token in sorted(numbers, key=numbers.__getitem__):
        if marks_starts:
            mark, text = ("", token[1:]) if token.startswith(_WORD_STARTS) else (INSIDE, token)
        else:
            mark, text = (INSIDE, token[2:]) if token.startswith(INSIDE) else ("", token)
        if words_in(text) == [text.lower()] and (len(text) > 1 or text.isascii()):
            tokens.append(mark + text.lower())
    return list(dict.fromkeys(tokens))

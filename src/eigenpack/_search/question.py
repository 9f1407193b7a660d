"""The texts that a search was given, and the way in which they are to be used."""

from __future__ import annotations

import numbers
from typing import NamedTuple

from .._core.accepted import Unchecked
from .._core.errors import InputError, one_of
from .._core.limits import MAX_QUERY_LENGTH
from .._text.rerankers import Reranker, as_reranker
from .store import ReadView

MODES = ("hybrid", "keywords", "vectors")


class Question(NamedTuple):
    """A text for each query, with the options of `Searchable.search` that need one."""

    texts: list[str]
    is_single: bool  # They were given as one string.
    mode: str | None = None  # None stands for the store's default, until `for_store` chooses.
    weight: float | None = None
    reranker: Reranker | None = None

    def for_store(self, view: ReadView, has_vectors: bool, embeds: bool = False) -> Question:
        """Return the question with its mode chosen, and checked against what the store has.

        `has_vectors` says that the queries' vectors were given too, and `embeds` that they can be
        made.
        """
        mode = self.mode
        if view.keywords is None:
            is_for_keywords = has_vectors and not self.reranker
            if mode != "vectors" and (mode or self.weight is not None or is_for_keywords):
                raise InputError(
                    "This search needs keywords, and there are none. Index them first, with "
                    "index_keywords('text') (eigenpack keywords), or search by vectors alone."
                )
            mode = "vectors"
        elif mode is None:
            is_hybrid = has_vectors or embeds or self.weight is not None
            mode = "hybrid" if is_hybrid else "keywords"
        if mode != "vectors" or self.reranker:
            _check_lengths(self.texts)
        return Question(self.texts, self.is_single, mode, self.weight, self.reranker)

    def for_queries(self, queries: list[int]) -> Question:
        return self._replace(texts=[self.texts[query] for query in queries])


def as_question(
    text: Unchecked, mode: Unchecked, weight: Unchecked, reranker: Unchecked
) -> Question | None:
    """Check a search's `text` and the options that go with it. Return None if it has no text."""
    if mode is not None:
        one_of("mode", mode, MODES)
    if weight is not None:
        if isinstance(weight, bool) or not (
            isinstance(weight, numbers.Real) and 0 <= float(weight) <= 1
        ):
            raise InputError(f"weight is {weight!r}; expected a number from 0 to 1.")
        if mode not in (None, "hybrid"):
            raise InputError(f"weight is for the mode 'hybrid', and the mode is {mode!r}.")
    if text is None:
        if mode not in (None, "vectors") or weight is not None or reranker is not None:
            raise InputError("Keywords, weight and reranker need the query's words. Give text=.")
        return None
    texts = [text] if isinstance(text, str) else _listed(text)
    return Question(texts, isinstance(text, str), mode, weight, as_reranker(reranker))


def _listed(text: Unchecked) -> list[str]:
    from .._text.embed import checked_strings

    if not (texts := list(checked_strings(text))):
        raise InputError("There are no texts.")
    return texts


def _check_lengths(texts: list[str]) -> None:
    if len(longest := max(texts, key=len)) > MAX_QUERY_LENGTH:
        raise InputError(
            f"The text that starts {longest[:30]!r} has {len(longest):,} characters; the limit for "
            f"a query by keywords or with a reranker is {MAX_QUERY_LENGTH:,}. Shorten it, or "
            "search with mode='vectors'."
        )

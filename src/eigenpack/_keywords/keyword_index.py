"""The keyword index of rows that come and go: several postings, each less its removed rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._core.container import size_of
from .._core.errors import FormatError
from .._core.threads import thread_count
from .._core.values import Record
from .._engines.exclusions import Exclusions
from .._engines.found import Found
from .._kernels import native
from .bm25 import Statistics, WeightedTerms
from .postings import Postings, merged, postings_of
from .settings import KeywordSettings, joined

# A part is merged with those after it once it is at most this many times their size. More leaves
# fewer parts to search, and copies each posting more often.
_MERGE_RATIO = 4
_NONE, _ALL = np.empty(0, np.int64), np.empty(0, bool)
DAMAGED = "The keywords are damaged. Index them again, with index_keywords."


@dataclass(frozen=True, eq=False)
class Part:
    """Some postings, the row of each of their documents, and the documents that were removed.

    A document's row is `first` plus its entry in `rows`, or plus its own number if that is None.
    """

    postings: Postings
    rows: np.ndarray | None = None  # rising
    removed: np.ndarray = field(default_factory=_NONE.copy)  # rising
    first: int = 0

    @property
    def count(self) -> int:
        return len(self.postings) - len(self.removed)

    def all_rows(self) -> np.ndarray:
        return self.first + (np.arange(len(self.postings)) if self.rows is None else self.rows)

    def documents_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the documents of those of `rows` that this part has."""
        rows = rows - self.first
        if self.rows is None:
            return np.asarray(rows[(rows >= 0) & (rows < len(self.postings))])
        rows = rows[(rows >= self.rows[0]) & (rows <= self.rows[-1])]
        places = self.rows.searchsorted(rows)
        return np.asarray(places[self.rows[places] == rows])

    def without(self, rows: np.ndarray) -> Part:
        gone = self.documents_of(rows)
        return replace(self, removed=np.union1d(self.removed, gone)) if len(gone) else self

    def pick(self, rows: np.ndarray | None) -> native.KeywordPick:
        """Return what a search needs to read the live ones of `rows`, or all live rows."""
        allowed = _ALL
        if rows is not None or len(self.removed):
            allowed = np.full(len(self.postings), rows is None)
            allowed[_NONE if rows is None else self.documents_of(rows)] = True
            allowed[self.removed] = False
        own = _NONE if self.rows is None else self.rows
        return native.KeywordPick(self.postings.handle, own, self.first, allowed)


@dataclass(frozen=True)
class PickedPostings:
    """Some of the rows of a keyword index, ready to search. It is a `KeywordCandidates`."""

    picks: list[native.KeywordPick]

    def best(
        self,
        queries: Sequence[WeightedTerms],
        saturation: tuple[float, float],
        k: int,
        excluded: Exclusions | None,
    ) -> Found:
        try:
            arrays = (excluded.starts, excluded.rows) if excluded else None
            return native.search_keywords(
                self.picks, queries, *saturation, k, arrays, thread_count()
            )
        except ValueError:
            raise FormatError(DAMAGED) from None

    def having(self, terms: Sequence[int]) -> np.ndarray:
        try:
            return np.sort(native.rows_having(self.picks, terms))
        except ValueError:
            raise FormatError(DAMAGED) from None


@dataclass(frozen=True, eq=False)
class KeywordIndex:
    """An immutable index of the words of some rows. No row is live in two of its parts."""

    settings: KeywordSettings
    parts: tuple[Part, ...] = ()
    # Searches keep the rows that pass their last few filters here.
    recent_filters: dict[str, PickedPostings] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, settings: KeywordSettings, postings: Postings) -> KeywordIndex:
        """Return the index whose rows are the documents of `postings`."""
        return cls(settings, (Part(postings),))

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        gone = sum(int(part.postings.lengths[part.removed].sum()) for part in self.parts)
        words = sum(part.postings.word_count for part in self.parts) - gone
        return sum(part.count for part in self.parts), words

    @property
    def nbytes(self) -> int:
        return sum(size_of(part.postings.arrays) for part in self.parts)

    def statistics(self, terms: Sequence[int]) -> Statistics:
        """Count the live rows, their words, and the live rows that have each term."""
        try:
            each = [p.postings.handle.count_documents(terms, p.removed) for p in self.parts]
        except ValueError:
            raise FormatError(DAMAGED) from None
        counts = each[0] if len(each) == 1 else map(sum, zip([0] * len(terms), *each, strict=True))
        return Statistics(*self._sizes, dict(zip(terms, counts, strict=False)))

    @cached_property
    def everything(self) -> PickedPostings:
        return PickedPostings([part.pick(None) for part in self.parts])

    def only(self, rows: np.ndarray) -> PickedPostings:
        return PickedPostings([part.pick(rows) for part in self.parts])

    def without(self, rows: np.ndarray) -> KeywordIndex:
        """Return the index without those rows. It may lack some of them already."""
        parts = (part.without(rows) for part in self.parts) if len(rows) else self.parts
        return KeywordIndex(self.settings, tuple(part for part in parts if part.count))

    def plus(self, rows: np.ndarray, postings: Postings) -> KeywordIndex:
        """Return the index with the documents of `postings` added as `rows`, which it must lack."""
        if not len(rows):
            return self
        if (rows[1:] < rows[:-1]).any():
            postings, rows = (
                merged([postings], [rows.argsort().argsort()], len(rows)),
                np.sort(rows),
            )
        kept, size = len(self.parts), len(rows)
        while kept and self.parts[kept - 1].count <= _MERGE_RATIO * size:
            kept -= 1
            size += self.parts[kept].count
        last = _merged([*self.parts[kept:], Part(postings, rows)])
        return KeywordIndex(self.settings, (*self.parts[:kept], last))

    def following(
        self, outdated: np.ndarray, blocks: Iterable[Sequence[tuple[int, Record]]]
    ) -> KeywordIndex:
        """Return the index after some changes to a collection, as a derived index does."""
        rows: list[int] = []

        def texts() -> Iterator[str]:
            for block in blocks:
                for row, record in block:
                    rows.append(row)
                    yield joined(self.settings.texts_in(record))

        postings = postings_of(texts(), self.settings.language)
        return self.without(outdated).plus(np.array(rows, np.int64), postings)

    def postings(self) -> Postings:
        """Return one set of postings, whose documents are the live rows in rising order."""
        return _merged(self.parts).postings


def _merged(parts: Sequence[Part]) -> Part:
    """Return one part that has the live rows of `parts`, and no others."""
    if len(parts) == 1 and not len(parts[0].removed):
        return parts[0]
    own = [part.all_rows() for part in parts]
    live = (np.delete(rows, part.removed) for part, rows in zip(parts, own, strict=True))
    rows = np.sort(np.concatenate([_NONE, *live]), kind="stable")
    numbers = [rows.searchsorted(each) for each in own]
    for part, each in zip(parts, numbers, strict=True):
        each[part.removed] = -1
    try:
        return Part(merged([part.postings for part in parts], numbers, len(rows)), rows)
    except ValueError:
        raise FormatError(DAMAGED) from None

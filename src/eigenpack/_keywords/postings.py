"""Postings: for each term, the documents that have it and how often, compressed."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from .._core.accepted import Json
from .._core.container import Arrays
from .._kernels import native
from .settings import KeywordSettings, settings_from, settings_record

# Texts of about this many bytes in all are indexed at once. More find the terms of a word fewer
# times, and take more memory.
_BYTES_AT_ONCE = 2**23
_TEXTS_AT_ONCE = 2**17  # A block also ends at this many texts, however short they are.


class Postings:
    """The postings of some documents, which are numbered from 0. They never change."""

    def __init__(self, arrays: Arrays) -> None:
        lengths = arrays["lengths"]
        if lengths.ndim != 1 or lengths.dtype.kind != "u":
            raise ValueError(f"lengths of shape {lengths.shape} and type {lengths.dtype}")
        self.lengths = lengths.astype(np.uint32, copy=False)  # the words in each document
        self.handle = native.Postings(arrays["buckets"], arrays["data"], self.lengths)
        self._lists = {name: arrays[name] for name in ("buckets", "data")}

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def word_count(self) -> int:
        return int(self.lengths.sum(dtype=np.int64))

    @cached_property
    def arrays(self) -> Arrays:
        """Return the arrays to save, with the lengths in the narrowest type that holds them."""
        narrow = np.min_scalar_type(self.lengths.max(initial=0))
        return self._lists | {"lengths": self.lengths.astype(narrow)}


def postings_of(texts: Iterable[str], language: str | None) -> Postings:
    """Return the postings in which document i is the i-th text."""
    analyse = partial(_analysis, language)
    blocks = [Postings(native.invert_texts(block, analyse)) for block in _blocks(texts)]
    if len(blocks) == 1:
        return blocks[0]
    ends = np.cumsum([len(block) for block in blocks])
    return merged(blocks, np.split(np.arange(ends[-1]), ends[:-1]), int(ends[-1]))


def merged(sources: Sequence[Postings], numbers: Sequence[np.ndarray], count: int) -> Postings:
    """Join postings into one of `count` documents.

    `numbers` has, for each source, the new number of each of its documents, or -1 to leave it out.
    """
    return Postings(native.merge_postings([source.handle for source in sources], numbers, count))


def _blocks(texts: Iterable[str]) -> Iterator[tuple[bytes, ...]]:
    """Yield the texts as UTF-8, in at least one block."""
    block: list[bytes] = []
    size = 0
    for text in texts:
        if size >= _BYTES_AT_ONCE or len(block) == _TEXTS_AT_ONCE:
            yield tuple(block)
            block, size = [], 0
        block.append(encoded := text.encode(errors="replace"))
        size += len(encoded)
    yield tuple(block)


def _analysis(language: str | None, chunks: list[str]) -> np.ndarray:
    """Return the terms of each chunk, in the form that native/chunked_texts.h describes."""
    from .words import is_plain, stemmer, term_hash, words_in

    stem, entries = stemmer(language), array("Q")
    for chunk in chunks:
        if is_plain(chunk):
            entries.extend((1 << 32 | 1, term_hash(stem(chunk.lower()))))
            continue
        entries.append(0)
        first, words = len(entries), 0
        for word in words_in(chunk, stem):
            words += len(word.wholes)
            entries.extend(map(term_hash, word.wholes + word.parts))
        entries[first - 1] = words << 32 | len(entries) - first
    return np.array(entries, np.uint64)


def saved_record(settings: KeywordSettings) -> dict[str, Json]:
    """Return what a file says of its postings: the settings, and the versions that made them."""
    from .words import versions

    return {**(settings_record(settings) or {}), "versions": versions(settings.language)}


def saved_postings(
    record: Json, arrays: Arrays, count: int
) -> tuple[KeywordSettings, Postings | None]:
    """Open the postings of `count` rows that were saved with `record`, and their settings.

    The postings are None if other versions made their terms, since a query's might not match.
    """
    if (settings := settings_from(record)) is None:
        raise ValueError("postings with no settings")
    if record["versions"] != saved_record(settings)["versions"]:
        return settings, None
    if len(postings := Postings(arrays)) != count:
        raise ValueError(f"postings of {len(postings):,} texts for {count:,} vectors")
    return settings, postings

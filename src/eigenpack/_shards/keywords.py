"""The keywords of shards. Each shard's postings are in a file of their own, beside the shard.

Workers score with the statistics of all the shards, so the hits are those of a single index.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from .._core.container import interpreting, open_file, save_file, stated_checksum
from .._core.errors import FormatError, notify
from .._core.system import discard
from .._engines.exclusions import Exclusions
from .._engines.found import NO_ROW, Found
from .._filters.conditions import EVERY_ROW, Condition
from .._index.keywords import check_fields, check_has_words, keywords_of, postings_at
from .._keywords.bm25 import Statistics, WeightedTerms
from .._keywords.keyword_index import KeywordIndex, PickedPostings
from .._keywords.postings import saved_postings, saved_record
from .._keywords.settings import KeywordSettings
from .._search.local_keywords import LocalKeywords
from .files import ShardFile
from .manifest import KeywordFiles, Manifest, keywords_name
from .workers import ask_each, run_each

T = TypeVar("T")
_KIND = "keywords"


def with_keywords(folder: Path, manifest: Manifest, settings: KeywordSettings | None) -> Manifest:
    """Write new postings for every shard, and return the manifest that lists them, unsaved."""
    if settings is None:
        return replace(manifest, keywords=None)
    check_fields(settings, manifest.schema())
    shards = (ShardFile(folder / entry.name, entry.checksum) for entry in manifest.shards)
    return replace(manifest, keywords=write_keywords(dict(enumerate(shards)), settings))


def write_keywords(
    shards: Mapping[int, ShardFile], settings: KeywordSettings, before: KeywordFiles | None = None
) -> KeywordFiles:
    """Write the postings of those shards, by their numbers, and return the manifest's record.

    They follow the files of `before` or, if that is None, begin a new set under new names.
    """
    tag = before.tag if before else secrets.token_hex(4)
    tasks = [partial(_write, file, keywords_name(tag, n), settings) for n, file in shards.items()]
    checksums, sizes, words = zip(*run_each(tasks, list(shards)), strict=True)
    if before is None:
        check_has_words(settings, len(shards), sum(words))
        return KeywordFiles(settings, tag, checksums, sum(sizes))
    return KeywordFiles(settings, tag, before.checksums + checksums, before.file_bytes + sum(sizes))


def _write(shard: ShardFile, name: str, settings: KeywordSettings) -> tuple[str, int, int]:
    """Write one shard's postings, and return the file's checksum, its bytes and its words."""
    (segment,), path = shard.state().contents.segments, shard.path.with_name(name)
    postings = postings_at(settings, segment.metadata, np.arange(segment.count))
    info = {"keywords": saved_record(settings), "shard": shard.checksum}
    return save_file(path, _KIND, info, postings.arrays), path.stat().st_size, postings.word_count


def delete_unlisted(folder: Path, listed: KeywordFiles | None) -> None:
    """Delete the files of postings that the manifest does not list, whole or half written."""
    kept = {keywords_name(listed.tag, n) for n in range(len(listed.checksums))} if listed else ()
    for path in [*folder.glob("keywords-*.epk"), *folder.glob(".keywords-*.partial")]:
        if path.name not in kept:
            discard(path)


@dataclass(frozen=True)
class KeywordFile:
    """One shard, and the file that has its postings."""

    shard: ShardFile
    path: Path
    checksum: str
    settings: KeywordSettings

    def opened(self) -> LocalKeywords:
        """Return the shard's keywords. The file stays mapped for as long as the shard does."""
        contents = self.shard.state().contents
        if (index := contents.attached.get(self.checksum)) is None:
            index = self._read()
            contents.attached.clear()
            contents.attached[self.checksum] = index
        return LocalKeywords(self.settings, lambda: index, contents.passing_as_it_is)

    def _read(self) -> KeywordIndex:
        (segment,) = self.shard.state().contents.segments
        if not self.path.exists() or stated_checksum(self.path) != self.checksum:
            raise FormatError(
                f"{self.path} is missing, or is not the file that the manifest lists. Open the "
                "shards again, and if that does not help, call index_keywords."
            )
        saved = open_file(self.path)
        with interpreting(self.path):
            settings, postings = saved_postings(saved.info["keywords"], saved.arrays, segment.count)
            if (settings, saved.info["shard"]) != (self.settings, self.shard.checksum):
                raise ValueError("it is of another shard, or other fields, than the manifest says")
        if postings is not None:
            return KeywordIndex.of(settings, postings)
        notify(
            "Other versions of the libraries made these keywords, so each process makes them "
            "again. Call index_keywords (eigenpack keywords) to save that time."
        )
        return keywords_of(settings, segment.metadata, segment.count)


@dataclass(frozen=True)
class ShardKeywords:
    """The `StoredKeywords` of shards. With a selection for each, it is `KeywordCandidates` too."""

    settings: KeywordSettings
    files: Sequence[KeywordFile]
    starts: np.ndarray  # each shard's first row, followed by the total number of rows
    prepared: Callable[[Condition], Condition]  # It adapts a filter to the shards' columns.
    selections: Sequence[Condition | np.ndarray] = ()

    def _among(self, selections: Sequence[Condition | np.ndarray]) -> ShardKeywords:
        return replace(self, selections=selections)

    def _ask(self, function: Callable[..., T], *each: Sequence[object]) -> list[T]:
        """Run `function` for every shard, on its file and its item of each of `each`."""
        tasks = [partial(function, *given) for given in zip(self.files, *each, strict=True)]
        return ask_each(tasks, range(len(tasks)))

    def statistics(self, terms: Sequence[int]) -> Statistics:
        return Statistics.total(self._ask(partial(_statistics, terms=terms)))

    def only(self, rows: np.ndarray) -> ShardKeywords:
        each = np.split(rising := np.unique(rows), rising.searchsorted(self.starts[1:-1]))
        return self._among([own - first for own, first in zip(each, self.starts, strict=False)])

    def matching(self, condition: Condition) -> ShardKeywords:
        condition = condition if condition == EVERY_ROW else self.prepared(condition)
        return self._among([condition] * len(self.files))

    def best(
        self,
        queries: Sequence[WeightedTerms],
        saturation: tuple[float, float],
        k: int,
        excluded: Exclusions | None,
    ) -> Found:
        bounds = list(zip(self.starts.tolist(), self.starts[1:].tolist(), strict=False))
        search = partial(_best, queries=queries, saturation=saturation)
        depths = [min(k, end - first) for first, end in bounds]
        own = [excluded and excluded.between(*pair) for pair in bounds]
        lists = self._ask(search, self.selections, depths, own)
        pairs = zip(lists, self.starts, strict=False)
        rows = np.hstack([np.where(rows < 0, NO_ROW, rows + first) for (rows, _), first in pairs])
        scores = np.hstack([scores for _, scores in lists])
        order = (-scores).argsort(kind="stable")[:, :k]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)

    def having(self, terms: Sequence[int]) -> np.ndarray:
        each = self._ask(partial(_having, terms=terms), self.selections)
        return np.concatenate(
            [rows + first for rows, first in zip(each, self.starts, strict=False)]
        )


def _picked(file: KeywordFile, among: Condition | np.ndarray) -> PickedPostings:
    keywords = file.opened()
    return keywords.only(among) if isinstance(among, np.ndarray) else keywords.matching(among)


def _statistics(file: KeywordFile, terms: Sequence[int]) -> Statistics:
    return file.opened().statistics(terms)


def _having(file: KeywordFile, among: Condition | np.ndarray, terms: Sequence[int]) -> np.ndarray:
    return _picked(file, among).having(terms)


def _best(
    file: KeywordFile,
    among: Condition | np.ndarray,
    k: int,
    excluded: Exclusions | None,
    queries: Sequence[WeightedTerms],
    saturation: tuple[float, float],
) -> Found:
    return _picked(file, among).best(queries, saturation, k, excluded)

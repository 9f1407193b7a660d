"""Telling whether a file has changed since it was last synced, and reading it if it has."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import xxhash

from ..._core.accepted import Unchecked
from ..._core.errors import InputError, listing, whole_number
from ..._core.records import to_text
from ..._core.system import changed_ns
from ..._core.values import Record, plain_record
from ..._documents.document import Unreadable
from ..._documents.kinds import READERS_VERSION, bytes_of, document_in, kind_of
from ..._io.source import codec_name
from ..._text.cited_passages import CITING_FIELDS, cited_passages
from .ledger import FileState, KnownFile
from .passage_vectors import PassageVectors

# A file's times may not show a second change within this many seconds of the first, as on FAT. So
# a file that was read sooner is hashed again by the next sync.
_CLOCK_STEP = 2


@dataclass(frozen=True)
class Recipe:
    """The options that shape a file's passages. If they change, every file is read again."""

    prefix: str
    metadata: Record
    split: bool | int
    encoding: str

    @classmethod
    def of(cls, prefix: Unchecked, metadata: Unchecked, split: Unchecked, encoding: str) -> Recipe:
        """Check the user's arguments."""
        if not isinstance(prefix, str) or not prefix.isprintable():
            raise InputError(f"prefix is {prefix!r:.60}; expected text, such as 'notes/'.")
        if not isinstance(metadata, Mapping | None):
            raise InputError(f"metadata is {metadata!r:.60}; expected one dict, for every passage.")
        if taken := [name for name in metadata or {} if name in CITING_FIELDS]:
            raise InputError(f"metadata has {listing(taken)}, which sync sets. Use another name.")
        size = split if split is True else whole_number("split", split)
        return cls(prefix, plain_record(metadata or {}, 0), size, codec_name(encoding))

    @cached_property
    def digest(self) -> str:
        parts = [READERS_VERSION, dict(sorted(self.metadata.items())), self.split, self.encoding]
        return xxhash.xxh3_64_hexdigest(to_text(parts).encode())


class Update(NamedTuple):
    """What is to be stored for one file. If `passages` is None, its rows stay as they are."""

    name: str
    state: FileState
    passages: list[Record] | None


def stamp_of(status: os.stat_result, changed: int) -> str:
    """Return what changes with a file's content. No program can set the time `changed` back."""
    return f"{status.st_size} {status.st_mtime_ns} {changed}"


def is_intact(known: KnownFile, recipe: Recipe) -> bool:
    """Return whether a file's rows are all there, and were made as they would be now."""
    return known.state.recipe == recipe.digest and known.held == known.state.passages


def read_file(
    path: Path, name: str, known: KnownFile | None, recipe: Recipe, model: PassageVectors
) -> Update | OSError:
    """Read a file, and cut it into passages if its bytes are new.

    If the system cannot give its bytes just now, return that error.
    """
    state = FileState("", "", recipe.digest, 0, None)
    try:
        changed = changed_ns(path, status := path.stat())
        if abs(time.time() - changed / 1e9) > _CLOCK_STEP:
            state = state._replace(stamp=stamp_of(status, changed))
        data = bytes_of(path, recipe.encoding)
        state = state._replace(digest=xxhash.xxh3_128_hexdigest(data))
        if known and known.state.digest == state.digest and is_intact(known, recipe):
            return Update(name, known.state._replace(stamp=state.stamp), None)
        document = document_in(data, kind := kind_of(path), recipe.encoding)
    except OSError as error:
        return error
    except Unreadable as error:  # It may be half written, so any earlier passages stay.
        kept = known.held if known else 0
        return Update(name, state._replace(passages=kept, fault=str(error)), None)
    source = recipe.prefix + name
    shared = {"format": kind.name, "folder": source.rpartition("/")[0]} | recipe.metadata
    passages = [
        {"source": source} | own | shared for own in cited_passages(document, model.splitter)
    ]
    hint = ", and may be a scan" if kind.name == "pdf" else ""
    fault = None if passages else f"has no text{hint}"
    return Update(name, state._replace(passages=len(passages), fault=fault), passages)

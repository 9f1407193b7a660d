"""The one saved-file format: safetensors, with a kind, a version and a checksum of every byte."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from .accepted import Json, PathLike
from .errors import FormatError, InputError
from .files import is_file, replacing
from .system import open_replaceable, resolved
from .tensors import LayoutError, lay_out, open_tensors

# This many bytes are hashed and written at once. More saves calls, and less stays in the cache.
_WRITE_BYTES = 2**24
VERSION = 4  # This is the newest format version that can be read.
COLLECTION_FILE = "collection.sqlite"  # A folder that has this file is a collection.
SHARDS_FILE = "shards.json"  # A folder that has this file holds shards.
SHARDS_WORK = ".unfinished"  # Shards are built in a subfolder of this name.
_OPENING = b'{"__metadata__":{"checksum":"'
_CHECKSUM = slice(8 + len(_OPENING), 8 + len(_OPENING) + 16)  # It covers all the later bytes.

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Saved:
    """The contents of a saved file: its kind, its JSON `info`, its arrays and its checksum."""

    kind: str
    info: dict[str, Json]
    arrays: dict[str, np.ndarray]
    checksum: str = ""
    path: str = ""  # This is absolute, or is empty if the contents were never in a file.

    @property
    def folder(self) -> Path:
        """Return the folder of the file, from which a path in `info` starts."""
        return resolved(Path(self.path)).parent


def save_file(
    path: PathLike, kind: str, info: Mapping[str, Json], arrays: Arrays, version: int = VERSION
) -> str:
    """Write a saved file atomically, and return its checksum."""
    notes = {"checksum": "0" * 16, "format": "eigenpack", "version": str(version), "kind": kind}
    header, order = lay_out(arrays, {**notes, "info": json.dumps(info)})
    digest = xxhash.xxh3_64(header[_CHECKSUM.stop :])
    with replacing(path) as stream:
        stream.write(header)
        for name in order:
            data = np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8)
            for start in range(0, len(data), _WRITE_BYTES):
                digest.update(piece := data[start : start + _WRITE_BYTES].data)
                stream.write(piece)
        stream.seek(_CHECKSUM.start)
        stream.write(digest.hexdigest().encode())
    return digest.hexdigest()


def stated_checksum(path: PathLike) -> str | None:
    """Return the checksum in a file's header, unverified, or None if eigenpack did not save it."""
    with open_replaceable(Path(path)) as stream:
        opening = stream.read(_CHECKSUM.stop)
    return opening[_CHECKSUM].decode("latin-1") if opening[8:].startswith(_OPENING) else None


def is_saved(source: object) -> bool:
    """Return whether `source` is the path of a file or folder that eigenpack saved.

    Such a path is opened by `load`, and not by `read`. A file is recognised by its header, whatever
    its name. A .epk file always counts, so that a damaged one is reported as damaged.
    """
    if not isinstance(source, str | os.PathLike):
        return False
    if (path := Path(source).expanduser()).is_dir():
        return (path / COLLECTION_FILE).exists() or holds_shards(path)
    return is_file(path) and (path.suffix.lower() == ".epk" or stated_checksum(path) is not None)


def holds_shards(name: str | Path) -> bool:
    """Return whether the folder `name` holds shards, finished or not."""
    folder = os.path.expanduser(name)
    return any(os.path.exists(os.path.join(folder, part)) for part in (SHARDS_FILE, SHARDS_WORK))


def open_file(path: PathLike) -> Saved:
    """Map a saved file and verify its checksum. Raise FormatError if it cannot be used."""
    try:
        file = open_tensors(path)
        if file.notes.get("format") != "eigenpack":
            raise LayoutError("is of another kind")
        version = str(file.notes.get("version"))
        if version.isdecimal() and int(version) > VERSION:
            raise FormatError(
                f"{path} is in format version {version}, which is newer than this eigenpack's "
                f"version {VERSION}. Upgrade eigenpack to open it."
            )
        checksum = xxhash.xxh3_64_hexdigest(file.data[_CHECKSUM.stop :].data)
        if file.data[8 : _CHECKSUM.stop].tobytes() != _OPENING + checksum.encode():
            raise LayoutError("is damaged: its checksum does not match")
        arrays = {name: file.array(name) for name in file.entries}
    except LayoutError as error:
        raise FormatError(
            f"{path} {error}. Expected a whole file that eigenpack saved: "
            "restore it from a copy, or make it again from the vectors."
        ) from None
    with interpreting(path):
        info = dict(json.loads(file.notes["info"]))
        return Saved(
            str(file.notes["kind"]),
            info,
            arrays,
            checksum,
            os.path.abspath(os.path.expanduser(path)),
        )


@contextmanager
def interpreting(path: PathLike) -> Iterator[None]:
    """Turn the errors that arise while a file's contents are interpreted into FormatError.

    A file with a valid checksum can still contradict itself, if another program wrote it.
    """
    try:
        yield
    except (FormatError, InputError):
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise FormatError(
            f"{path} contradicts itself ({type(error).__name__}: {error}). Make it again."
        ) from error


def prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Return the arrays with `prefix` and a dot before each name."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def section(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Return the arrays whose names start with `prefix` and a dot, with that prefix removed."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def size_of(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())

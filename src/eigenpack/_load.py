"""Opening saved files of every kind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from ._core.container import interpreting, open_file
from ._core.errors import FormatError, InputError
from ._core.files import PathLike, existing, locked
from ._index.index import Index

T = TypeVar("T")

# A file's kind, and the public class that restores it.
_CLASSES = {"index": "Index", "pca": "PCA"}


def load(path: PathLike) -> Any:
    """Open anything that has `save`. The file is checked whole, and then used memory-mapped."""
    saved = open_file(path)
    if saved.kind not in _CLASSES:
        raise FormatError(
            f"{path} holds a {saved.kind!r}, which this eigenpack does not know. Upgrade it."
        )
    owner = getattr(import_module("eigenpack"), _CLASSES[saved.kind])
    with interpreting(path):
        return owner._restore(saved, existing(path))


def load_as(path: PathLike, kind: type[T]) -> T:
    if not isinstance(thing := load(path), kind):
        raise InputError(
            f"{path} holds a saved {type(thing).__name__}; expected a saved {kind.__name__}."
        )
    return thing


def load_index(path: PathLike) -> Index:
    return load_as(path, Index)


@contextmanager
def edit(path: PathLike) -> Iterator[Index]:
    """Lock an index's file, load it, and save it when the block ends without an error.

    Processes and threads that edit one file take turns, so none loses another's changes.
    """
    with locked(existing(path)):
        index = load_index(path)
        before = index._state
        yield index
        if index._state is not before:
            index.save(path)

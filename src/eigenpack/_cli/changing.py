"""Opening an index or a collection, to change it all or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._collection.collection import Collection
from .._index.index import Index
from .._load import edit, load_as


@contextmanager
def changing(path: Path, collection: Collection | None = None) -> Iterator[Index | Collection]:
    """`collection` is the one at that path, if the caller has opened it already."""
    if path.is_dir():
        collection = load_as(path, Collection) if collection is None else collection
        with collection, collection.transaction():
            yield collection
    else:
        with edit(path) as index:
            yield index

"""Opening an index or a collection, to change it all or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._collection.collection import Collection
from .._index.index import Index
from .._load import edit, load_as


@contextmanager
def changing(path: Path) -> Iterator[Index | Collection]:
    if path.is_dir():
        with load_as(path, Collection) as collection, collection.transaction():
            yield collection
    else:
        with edit(path) as index:
            yield index

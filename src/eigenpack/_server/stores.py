"""The stores that a server has open, by name."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import eigenpack as ep

log = logging.getLogger("eigenpack")
_MARKERS = {"collection": "collection.sqlite", "shards": "shards.json", "index": ""}
Store = ep.Collection | ep.Index | ep.Shards


class Served:
    """One store, which is opened again whenever another program has replaced its files.

    `encoder_for` takes the name of the model that the store records. It returns what embeds the
    store's texts, or None if that name will do.
    """

    def __init__(self, path: Path, encoder_for: Callable[[str | None], Any]) -> None:
        self.path, self.encoder = path.expanduser().resolve(), None
        self.name = self.path.name if self.path.is_dir() else self.path.stem
        is_collection = (self.path / _MARKERS["collection"]).exists()
        self.kind = "collection" if is_collection else "shards" if self.path.is_dir() else "index"
        self._marker = self.path / _MARKERS[self.kind]
        self._lock = threading.Lock()
        self.opener = partial(Served, self.path, encoder_for)  # It opens it in another process.
        # A path that holds no store is left for `load` to explain.
        self._stamp = self._stamp_now() if self._marker.exists() else None
        self._store = self._opened()
        self.encoder = encoder_for(self._store.model)
        if self.encoder is not None and is_collection:  # It takes its encoder as it is opened.
            self.close()
            self._store = self._opened()

    def _stamp_now(self) -> tuple[int, int]:
        """Return what changes when the store must be opened again. A collection follows writes."""
        status = self._marker.stat()
        return status.st_ino, 0 if self.kind == "collection" else status.st_mtime_ns

    def _opened(self) -> Store:
        if self.kind == "collection":
            return ep.Collection(self.path, model=self.encoder, upkeep="background")
        if not isinstance(store := ep.load(self.path), ep.Index | ep.Shards):
            raise ep.InputError(
                f"{self.path} holds a saved {type(store).__name__}; expected a collection, an "
                "index or shards."
            )
        return store

    @property
    def store(self) -> Store:
        if self._stamp != self._stamp_now():
            with self._lock:
                if self._stamp != (stamp := self._stamp_now()):
                    opened = self._opened()
                    self.close()
                    self._store, self._stamp = opened, stamp
        return self._store

    @contextmanager
    def changing(self) -> Iterator[Store]:
        """Yield the store, for a change that is on disk when the block ends."""
        if self.kind == "index":
            with ep.edit(self.path) as index:
                yield index
        else:
            yield self.store

    def search(self, vector: Any, k: int, *, text: Any, **options: Any) -> ep.Hits:
        if vector is None and options.get("mode") != "keywords" and not options.get("encoder"):
            options["encoder"] = self.encoder
        return self.store.search(vector, k, text=text, **options)

    def warm_up(self) -> None:
        """Load the model and the rows now, so that the first search does not have to."""
        if (store := self.store).model or store.keywords or self.encoder:
            try:
                self.search(None, 1, text="warm")
            except (ep.InputError, OSError, ModuleNotFoundError) as error:
                log.warning("Note: a search of %s by text will fail. %s", self.name, error)

    def close(self) -> None:
        if isinstance(self._store, ep.Collection):
            self._store.close()

"""The public class `Shards`."""

from __future__ import annotations

import weakref
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from .._codec.space import check_vectors
from .._core.accepted import FieldsLike, KeysLike, MetadataLike, PathLike, VectorsLike
from .._core.container import SHARDS_FILE
from .._core.files import existing, locked
from .._core.limits import check_shape
from .._core.system import MAPPING_PINS_FILE
from .._index.changes import check_absent, keys_to_add
from .._index.contents import Contents, Segment
from .._index.key_tables import key_table
from .._index.metadata import Metadata
from .._index.spot_checks import after_spot_checks
from .._keywords.settings import as_keyword_settings
from .._planning.quality import Quality
from .._search.arguments import as_added, as_rows
from .._search.searchable import Searchable
from .checks import checked_manifest
from .files import release, write_shard
from .keywords import delete_unlisted, with_keywords, write_keywords
from .manifest import Entry, Manifest, shard_name
from .view import ShardsView


class Shards(Searchable):
    """Shards are one set of rows in several files, which `pack_shards` makes and `load` opens.

    They answer the same calls as an `Index`. The work goes to the current Dask client's workers,
    which keep their shards mapped. Without a client it is done in this process. A call raises
    FormatError if it needs a shard that is missing or damaged.
    """

    def __init__(self, folder: PathLike) -> None:
        self._folder = existing(folder).resolve()
        self._view = ShardsView(self._folder, checked_manifest(self._folder))
        if MAPPING_PINS_FILE:
            weakref.finalize(self, release, self._folder)

    def __eigenpack_view__(self) -> AbstractContextManager[ShardsView]:
        return nullcontext(self._view)

    def __reduce__(self) -> tuple[type[Shards], tuple[Path]]:
        return Shards, (self._folder,)

    @property
    def quality(self) -> Quality:
        """The size of all the shards, and the recall of searching them together."""
        manifest = self._view.manifest
        note = "To measure shards, pack them again." if manifest.measured.stale else ""
        return Quality(
            count=sum(entry.count for entry in manifest.shards),
            width=manifest.width,
            metric=manifest.metric,
            exact=manifest.exact,
            **asdict(replace(manifest.measured, note=note or manifest.measured.note)),
            unknown_because=manifest.history.unknown_because(manifest.measured.stale),
            measured_count=manifest.history.measured_count,
            squared_error=manifest.squared_error,
            bytes_per_vector=manifest.bytes_per_vector,
            fixed_bytes=sum(entry.fixed_bytes for entry in manifest.shards),
            file_bytes=sum(entry.file_bytes for entry in manifest.shards)
            + (manifest.keywords.file_bytes if manifest.keywords else 0),
        )

    def add(
        self,
        vectors: VectorsLike,
        *,
        keys: KeysLike | None = None,
        metadata: MetadataLike | None = None,
    ) -> np.ndarray:
        """Write more vectors as a new shard, with the same codec, and return their keys.

        The work is done in this process. The arguments are as for `Index.add`, with no `replace`.
        Raises InputError as `Index.add` does, and nothing is added then.
        """
        given = as_added(vectors, keys, metadata)
        with locked(self._folder / SHARDS_FILE):
            view = self._latest()
            manifest, new = view.manifest, as_rows(view, given, "The added vectors")
            names = keys_to_add(new, view.text_keys, view.next_number)
            if not len(new):
                return names
            check_shape(view.count + len(new), view.width, "The shards")
            check_absent(names, view.find(names), "Shards cannot replace rows.")
            check_vectors(new, manifest.metric)
            like, table = view.files[-1].state(), new.metadata
            if table is not None and view.schema is not None:
                from .._metadata.column_types import conformed, simplified

                table = conformed(simplified(table), view.schema)
            engine = like.contents.engine
            rows = engine.store(new.matrix)
            segment = Segment(engine, rows, key_table(names), Metadata.of(table))
            state = replace(like, contents=Contents(engine, (segment,)))
            file = write_shard(self._folder / shard_name(len(manifest.shards)), state)
            misfit = engine.misfit(segment.rows)
            counted = new.labels.keys is None and manifest.keys_are_rows
            manifest = replace(
                manifest,
                shards=(*manifest.shards, Entry.of(file, state)),
                measured=replace(manifest.measured, stale=view.lossy or new.origin.lossy),
                history=manifest.history.after_adding(len(new), misfit, new.origin.lossy),
                keys_are_rows=counted,
                in_order=False,
            )
            view = ShardsView(self._folder, manifest)  # This refuses columns that disagree.
            first_row = view.count - len(new)
            history = after_spot_checks(
                manifest.history, manifest.measured, view, new.matrix, first_row
            )
            if (words := manifest.keywords) is not None:
                words = write_keywords({len(words.checksums): file}, words.settings, words)
            manifest = replace(manifest, history=history, keywords=words)
            manifest.write(self._folder)
            self._view = ShardsView(self._folder, manifest)
        return names

    def index_keywords(self, fields: FieldsLike | None, *, language: str | None = None) -> None:
        """Index the words of the rows, and of all that come later, for keyword and hybrid search.

        It takes the arguments of `Index.index_keywords`. Raises InputError as that does. If the
        call is interrupted, the keywords stay as they were.
        """
        settings = as_keyword_settings(fields, language)
        with locked(self._folder / SHARDS_FILE):
            manifest = self._latest().manifest
            try:
                with_keywords(self._folder, manifest, settings).write(self._folder)
            finally:
                delete_unlisted(self._folder, self._latest().manifest.keywords)

    def _latest(self) -> ShardsView:
        """Return the view of the folder as it is now. The caller must hold its lock."""
        if Manifest.read(self._folder) != self._view.manifest:
            self._view = ShardsView(self._folder, checked_manifest(self._folder))
        return self._view

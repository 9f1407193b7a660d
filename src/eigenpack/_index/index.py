"""The public class `Index`, which is changed in memory and saved as one file."""

from __future__ import annotations

import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._codec.space import check_vectors
from .._core.accepted import (
    DeviceLike,
    EncoderLike,
    FieldsLike,
    KeysLike,
    MetadataLike,
    PathLike,
    TextsLike,
    VectorsLike,
    WhereLike,
)
from .._core.container import Saved, save_file, stated_checksum
from .._core.errors import InputError, whole_number
from .._core.files import destination, is_file, locked
from .._core.keys import as_keys, check_distinct
from .._core.limits import MAX_MEASURED_K
from .._core.offloading import using
from .._core.system import resolved
from .._core.vectors import Vectors
from .._keywords.settings import as_keyword_settings
from .._planning.calibration import notify_of_shortfall
from .._planning.quality import Quality
from .._search.arguments import as_added, as_originals, as_queries, as_rows
from .._search.embedding import rows_to_distill
from .._search.removals import rows_to_remove
from .._search.searchable import Searchable
from .._text.outdated_passages import document_prefixes, outdated_passages
from . import changes
from .measuring import check_originals
from .state import IndexState, Viewer, viewer
from .storage import KIND, from_file, to_file
from .updating import as_exact_table, is_snapshot, updated

if TYPE_CHECKING:
    from .._distill.static_encoder import StaticEncoder


class Index(Searchable):
    """An index holds vectors of one width, packed or exact, for search.

    `pack` and `load` make one. `len(index)` counts its rows, and `key in index` looks one up. Any
    number of threads may search while one adds or removes. A pickled index is a copy, of about the
    size of its file.
    """

    def __init__(self, state: IndexState, checksums: dict[Path, str] | None = None) -> None:
        self.state = state
        self._writing = threading.Lock()
        self._viewer: Viewer | None = None
        self._checksums = checksums or {}  # one for each file that it was loaded from or saved to

    def __eigenpack_view__(self) -> IndexState:
        return self.state if (view_of := self._viewer) is None else view_of(self.state)

    def to(self, device: DeviceLike) -> Index:
        """Run later searches on a device, such as "cuda" or "cpu", and return this index.

        On a GPU every row is scanned, so a packed index finds at least its stated recall. Queries
        may be tensors that are there already. A saved or pickled index is on the CPU.

        Raises InputError if there is no such device, and MemoryError if it has too little memory.
        """
        with using(device):
            view_of = viewer()
        if view_of is not None:
            view_of(self.state)
        self._viewer = view_of
        return self

    @property
    def quality(self) -> Quality:
        """The index's size, its measured recall, and whether that figure still applies."""
        return self.state.quality()

    def add(
        self,
        vectors: VectorsLike,
        *,
        keys: KeysLike | None = None,
        metadata: MetadataLike | None = None,
        replace: bool = False,
    ) -> np.ndarray:
        """Store more vectors with the same codec, and return their keys, of shape (n,).

        Parameters
        ----------
        vectors : array of shape (width,) or (n, width), Vectors, or a path
            The vectors to add.
        keys, metadata : optional
            The new rows' keys and metadata, in any form that `Vectors` accepts. The rows need keys
            unless the index was packed without any, in which case it numbers them.
        replace : bool
            If true, a key that is already there takes the new vector and metadata. Its row keeps
            its values in any column of metadata that the new rows lack. Passages from `embed`
            replace all the old passages of their documents.

        Raises
        ------
        InputError
            If the vectors are of another width, model or document prompt or are not finite, a key
            is already there or of the other kind, or a value does not fit its column. Nothing is
            added then.
        """
        if metadata is not None and is_snapshot(self.state.contents):
            vectors, keys = as_added(vectors, keys, None), None
            metadata = as_exact_table(metadata, len(vectors))
        given = as_added(vectors, keys, metadata)
        with self._writing:
            new = as_rows(self.state, given, "The added vectors")
            state, names = changes.added(self.state, new, replace)
            if replace and (prefixes := document_prefixes(new, self.state.contents.find(names))):
                held = state.contents.keys_at(state.contents.live_rows())
                outdated = outdated_passages(prefixes, held, new)
                state = changes.removed(state, state.contents.find(outdated))
            self.state = state
        return names

    def update(self, keys: KeysLike, *, metadata: MetadataLike) -> None:
        """Set some metadata fields for a key or a list of keys, and leave the other fields alone.

        If `metadata` is a list of dicts, each dict sets only its own fields.

        Raises KeyError if a key is missing. Raises InputError if a key repeats, the metadata does
        not have one row for each key, or a value does not fit its column. Nothing is changed then.
        """
        check_distinct(names := as_keys(keys))
        with self._writing:
            self.state = updated(self.state, names, metadata)

    def remove(self, keys: KeysLike | None = None, *, where: WhereLike | None = None) -> int:
        """Remove rows by key or by filter, and return the number of rows removed.

        Given both `keys` and `where`, it removes those of the keys that pass the filter. Saving
        reclaims the space.

        Raises KeyError if any key is missing. Raises InputError if neither argument is given, or if
        rows pass only because the filter has an empty part or names a field that no row has.
        Nothing is removed then.
        """
        with self._writing:
            before = self.state
            self.state = changes.removed(before, rows_to_remove(before, keys, where))
            return before.contents.count - self.state.contents.count

    def index_keywords(self, fields: FieldsLike | None, *, language: str | None = None) -> None:
        """Index the words of the rows, and of all that come later, for keyword and hybrid search.

        Parameters
        ----------
        fields : str, list of str, or None
            The fields of metadata whose words are found. They replace any that were indexed before,
            and None removes the keywords.
        language : str, optional
            Words are stemmed in this language, such as "english". By default none is stemmed.

        Raises
        ------
        InputError
            If a field is missing, no row has a word in the fields, a row's text is too long, or the
            language has no stemmer.
        """
        settings = as_keyword_settings(fields, language)
        with self._writing:
            self.state = changes.with_keywords(self.state, settings)

    def measure(
        self, originals: VectorsLike, *, queries: VectorsLike | None = None, k: int | None = None
    ) -> Quality:
        """Measure recall again, and return the new `quality`.

        Parameters
        ----------
        originals : Vectors, array of shape (n, width), or a path
            The original vectors of all the present keys. If they have no keys of their own, they
            are matched by position: to the rows as first packed, or to keys that are row numbers.
        queries : array of shape (q, width), Vectors, or a path, optional
            The queries to measure with. By default, some of the rows serve as queries.
        k : int, optional
            The number of neighbours whose recall is measured. By default it is as last measured.

        Raises
        ------
        InputError
            If the originals cannot be matched to every row or are unlike the rows, they or the
            queries are of another width or model or are not finite, or there are no rows or no
            queries.
        """
        with self._writing:
            state = self.state
            source = _own_originals(state, originals)
            asked = None if queries is None else as_queries(state, queries)[0]
            k = max(1, state.measured.k) if k is None else whole_number("k", k, most=MAX_MEASURED_K)
            self.state = changes.measured_again(state, source, asked, k)
            return self.quality

    def calibrate(
        self, queries: VectorsLike | TextsLike, *, originals: VectorsLike | None = None
    ) -> Quality:
        """Tune the default effort on real queries, and return the `quality` that they measure.

        Half of the queries find the least effort that meets the target, and the other half measure
        its recall. The codes stay as they are. If they are too coarse for these queries, a notice
        says so.

        Parameters
        ----------
        queries : array of shape (q, width), Vectors, a path, or q strings
            At least 50 different queries, and ideally a thousand. The index's model embeds strings.
        originals : Vectors, array of shape (n, width), or a path, optional
            The original vectors, as `measure` takes them. Without them, what the codes lose is
            estimated from their known error, unless they are too coarse for that.

        Raises
        ------
        InputError
            If there are too few queries or no rows, if the codes are coarse and the originals are
            not given, or as `measure` raises it.
        """
        asked = self._real_queries(queries)
        with self._writing:
            source = None if originals is None else _own_originals(self.state, originals)
            self.state = changes.calibrated(self.state, source, asked)
            quality = self.quality
        notify_of_shortfall(quality)
        return quality

    def distill(
        self,
        *,
        texts: str = "text",
        queries: VectorsLike | TextsLike | None = None,
        model: EncoderLike | bool | None = None,
    ) -> StaticEncoder:
        """Fit a static encoder to the rows and their texts, keep it, and return it.

        A search then takes `encoder="static"`, which needs no model. The arguments are those of
        `eigenpack.distill`. Raises InputError as that does. It is saved in the index's file.
        """
        from .._distill.distill import distill

        static = distill(rows_to_distill(self.state), texts=texts, queries=queries, model=model)
        with self._writing:
            self.state = replace(self.state, static=static)
        return static

    def save(self, path: PathLike) -> None:
        """Save the index as one file at `path`, atomically.

        Raises InputError if that file has changed since this index was loaded from it or saved to
        it, and OSError if it cannot be written. The old file stays whole either way.
        """
        target = destination(path)
        with locked(target), self._writing:
            known = self._checksums.get(target)
            if known and is_file(target) and stated_checksum(target) != known:
                raise InputError(
                    f"{path} has changed since it was loaded, and saving would undo that change. "
                    "Update it inside `with eigenpack.edit(path)`, or save under another name."
                )
            state = self.state.compacted()
            try:
                checksum = save_file(target, KIND, *to_file(state, target.parent))
                self._checksums[target] = checksum
            except BaseException:
                # Ctrl-C may have come after the rename. The file is ours either way.
                if known and target.exists():
                    self._checksums[target] = stated_checksum(target) or known
                raise
            self.state = state

    def __getstate__(self) -> tuple[Saved, dict[Path, str]]:
        """Return what the index's file would hold, since locks and native objects do not pickle."""
        with self._writing:
            state, checksums = self.state, dict(self._checksums)
        info, arrays = to_file(state.compacted())
        return Saved(KIND, info, {name: np.asarray(a) for name, a in arrays.items()}), checksums

    def __setstate__(self, pickled: tuple[Saved, dict[Path, str]]) -> None:
        saved, checksums = pickled
        Index.__init__(self, from_file(saved), checksums)


def _own_originals(state: IndexState, originals: VectorsLike) -> Vectors:
    """Read the originals of the index's rows, and check that they are those of the right rows."""
    check_vectors(source := as_originals(state, originals), "dot")
    if not state.history.misfit:  # Rows that fit badly may be nothing like their originals.
        check_originals(state.contents, source, state.in_order)
    return source


def restore_index(saved: Saved, path: Path) -> Index:
    """Return the index that `saved`, the opened file at `path`, holds.

    The index remembers the file's checksum, so that `save` can detect another writer's change.
    """
    return Index(from_file(saved), {resolved(path): saved.checksum})

"""The public class `Collection`, a store in a folder that is made for frequent changes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._codec.space import METRICS, check_vectors
from .._core.accepted import (
    DeviceLike,
    EncoderLike,
    FieldsLike,
    KeysLike,
    MetadataLike,
    PathLike,
    TextsLike,
    Unchecked,
    VectorsLike,
    WhereLike,
)
from .._core.errors import InputError, one_of
from .._core.files import destination, existing, locked
from .._core.keys import as_keys, check_distinct
from .._core.model import given_prompts
from .._core.vectors import Vectors
from .._index.index import Index
from .._index.pack import OPTIMIZE, as_recall
from .._keywords.settings import KeywordSettings, as_keyword_settings
from .._planning.calibration import notify_of_shortfall
from .._planning.quality import Quality
from .._search.arguments import as_added, holds_texts, with_model_name
from .._search.describe import vectors_at
from .._search.embedding import EncoderChoice, rows_to_distill
from .._search.removals import rows_to_remove
from .._search.searchable import Searchable
from .._search.select import page_of_rows, rows_of
from .._search.store import ReadView
from . import kept_queries, large_records, maintenance, upkeep, writing
from .folder import Head, opening
from .given_model import GivenModel
from .keeper import UPKEEP, Keeper
from .keywords import check_has_text
from .quality import stated_quality
from .replica import Replica
from .settings import CollectionSettings
from .shared_replica import SharedReplica
from .view import CollectionView

if TYPE_CHECKING:
    from .._distill.static_encoder import StaticEncoder
    from .sync.result import Synced


class Collection(Searchable):
    """A vector store in a folder, which updates its own index as rows are added and removed.

    The index keeps its recall as the rows change. A call that has returned is on disk, and a call
    that fails changes nothing. Any number of threads and processes may read and write. Now and then
    a write goes on to refit the index.

    Parameters
    ----------
    path : path
        The folder, which is made if it is missing.
    metric : "cosine", "dot" or "euclidean", optional
    recall : float, optional
    optimize : "size" or "speed", optional
        These three are as `pack` takes them. By default they are as the folder has them, and in a
        new folder they are the metric of the first rows' model or else "cosine", 0.95 and "size".
    model : as `embed` takes it, optional
        The model that makes the vectors, and that embeds texts. Vectors of another model are
        refused. If a local model has moved, its new place is recorded.
    keywords : str or list of str, optional
    language : str, optional
        These are as `index_keywords` takes them. By default they are as the folder has them.
    upkeep : "foreground" or "background"
        In the background, a process of low priority refits the index, so that no search or write
        waits for that. `close` stops it.

    Raises
    ------
    InputError
        If the folder holds something else, or a collection with other settings.
    FormatError
        If the database is damaged, or is from a newer version.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        metric: str | None = None,
        recall: float | None = None,
        optimize: str | None = None,
        model: EncoderLike | None = None,
        keywords: FieldsLike | None = None,
        language: str | None = None,
        upkeep: str = "foreground",
    ) -> None:
        usual, mode = CollectionSettings(), one_of("upkeep", upkeep, UPKEEP)
        asked = CollectionSettings(
            usual.metric if metric is None else one_of("metric", metric, METRICS),
            usual.recall if recall is None else as_recall(recall),
            usual.optimize if optimize is None else one_of("optimize", optimize, OPTIMIZE),
            keywords=as_keyword_settings(keywords, language),
            metric_is_open=metric is None,
        )
        self._given = given = GivenModel.of(model)
        self._written: Head | None = None  # the head after this object's last change
        with opening(path, asked) as self._database:
            self._shared = SharedReplica(self._database)
            self._keeper = Keeper(self._shared, mode)
            with self._shared.reading() as view:
                head, held = view.head, view.settings
            if metric is not None and held.metric_is_open:
                head, held = (head := self._choose_metric(metric)), head.settings
            for name, value in (("metric", metric), ("recall", recall), ("optimize", optimize)):
                if value is not None and getattr(asked, name) != getattr(held, name):
                    raise InputError(
                        f"{name} is {value!r}, but {path} was made with {getattr(held, name)!r}. "
                        "Leave it out, or copy the rows into a new collection."
                    )
            given.record(self._shared)
            if asked.keywords and not held.keywords:
                self.index_keywords(keywords, language=language)
            elif asked.keywords and held.keywords:
                _check_same_keywords(asked.keywords, held.keywords, path)
            self._keeper.keep_up(head)

    def _choose_metric(self, metric: str) -> Head:
        with self._shared.writing() as view:
            if view.settings.metric_is_open:
                view.move_to(view.head.with_settings(metric=metric, metric_is_open=False))
        return view.head

    def __eigenpack_choice__(self, view: ReadView, encoder: Unchecked) -> EncoderChoice:
        return EncoderChoice.of(view, self._given.encoder if encoder is None else encoder)

    def __eigenpack_view__(self) -> AbstractContextManager[CollectionView]:
        return self._shared.reading()

    def __enter__(self) -> Collection:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._written = self._written if kind is None else None
        self.close()

    def __reduce__(self) -> tuple[Callable[[Path, str], Collection], tuple[Path, str]]:
        return _reopened, (self._database.path, self._keeper.mode)

    def __repr__(self) -> str:
        if self._database.closed:
            return f"Collection({str(self._database.path.parent)!r}), closed"
        return super().__repr__()

    def close(self) -> None:
        """Release the files.

        Nothing is lost without this call, but the next opening may be slower.
        """
        self._keeper.close(self._written)
        large_records.end_holds(self._database)
        self._database.close()
        self._shared.replica = Replica()  # This lets go of the mapped file.

    @property
    def quality(self) -> Quality:
        """The index's size, and its recall on the rows that are there now.

        If that recall is not known, this waits for it to be measured, except inside a transaction
        or with upkeep in the background.
        """
        quality = self._quality()
        if quality.stale and not self._database.open_blocks:
            self._keeper.catch_up()
            quality = self._quality()
        return quality

    def _quality(self) -> Quality:
        with self._shared.reading() as view:
            return stated_quality(view.head, view.indexed)

    def add(
        self,
        vectors: VectorsLike,
        *,
        keys: KeysLike | None = None,
        metadata: MetadataLike | None = None,
        replace: bool = False,
    ) -> np.ndarray:
        """Store vectors, and return their keys, of shape (n,).

        Parameters
        ----------
        vectors : array of shape (width,) or (n, width), Vectors, a path, or n strings
            The vectors to add. Strings are embedded by the collection's model, and each is kept in
            the field "text" of its record.
        keys : n distinct strings or integers, optional
            The key of each row. If the first rows have no keys, the collection numbers its rows.
        metadata : list of n dicts, dict of columns, or table, optional
            The values may be any JSON, and dates. Rows may differ in their fields and types. These
            fields join any that the vectors have, and win where both have a field.
        replace : bool
            If true, a key that is already there takes the new vector. A dict for its row replaces
            its whole record, while columns replace only their own fields. Passages from `embed`
            replace all the old passages of their documents.

        Raises
        ------
        InputError
            If the vectors are of another width or model or are not finite, a key is already there
            or of the other kind, or a value is not JSON or a date.
        OSError
            If the disk is full.
        """
        texts = _listed(vectors) if holds_texts(vectors) else None
        keys = None if keys is None else as_keys(keys)
        while True:
            choice, made = (None, vectors) if texts is None else self._from_texts(texts)
            is_none = isinstance(made, list | tuple) and not made
            new = as_added(np.empty((0, 1)) if is_none else made, keys, None)
            with self._writing() as view:
                if choice is None or choice.is_current(view):  # Or else they are embedded again.
                    if len(new) and choice is None:
                        self._given.check(view)
                    if len(new):
                        check_vectors(new, view.settings.metric)
                    return writing.add(view, new, metadata, replace)

    def _from_texts(self, texts: Unchecked) -> tuple[EncoderChoice, Vectors]:
        with self._shared.reading() as view:
            choice = EncoderChoice(view.model, self._given.encoder)
        made = choice.embedded(texts, False, self._called)
        made = with_model_name(made, choice.model) if choice.model else made
        return choice, Vectors(made.matrix, metadata={"text": texts}, model=made.model)

    def update(self, keys: KeysLike, *, metadata: MetadataLike) -> None:
        """Set some fields of metadata for one key or a list of keys, and keep the other fields.

        Raises KeyError if a key is missing, and InputError if a key repeats or `add` would refuse
        the metadata.
        """
        check_distinct(names := as_keys(keys))
        with self._writing() as view:
            writing.update(view, rows_of(view, names), metadata)

    def remove(self, keys: KeysLike | None = None, *, where: WhereLike | None = None) -> int:
        """Remove a key, a list of keys, or the rows that pass a filter, and return how many went.

        Given both `keys` and `where`, it removes those of the keys that pass.

        Raises KeyError if any key is missing. Raises InputError if neither argument is given, or if
        rows pass only because the filter has an empty part or names a field that no row has.
        """
        with self._writing() as view:
            return writing.remove(view, rows_to_remove(view, keys, where))

    def sync(
        self,
        folder: PathLike,
        *,
        include: str | Iterable[str] | None = None,
        exclude: str | Iterable[str] | None = None,
        prefix: str = "",
        metadata: Mapping[str, object] | None = None,
        split: bool | int = True,
        encoding: str = "utf-8-sig",
        follow_links: bool = False,
        moved_from: PathLike | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
    ) -> Synced:
        """Make the collection hold the passages of a folder's documents, as they are now.

        Only passages with new text are embedded, and each document changes in one transaction. A
        document's rows are removed once its file is deleted or left out, but not while it cannot be
        read. No other rows are touched. A new collection gets keywords and, if it has no model, the
        default one of `embed`.

        Parameters
        ----------
        folder : path
            Its hidden files, and those that ignore files name, are left out.
        include, exclude : str or list of str, optional
            Only the files that match `include`, and not `exclude`, are read. These are patterns as
            in .gitignore, such as "*.md" or "drafts/".
        prefix : str
            This goes before each file's path in its `source`, so that several folders can differ.
        metadata : dict, optional
            Every passage gets these fields.
        split, encoding, query_prompt, document_prompt
            These are as `embed` takes them. The prompts are for a new collection.
        follow_links : bool
            Read what symbolic links lead to, even outside the folder.
        moved_from : path, optional
            The folder was last synced from this place.

        Raises
        ------
        InputError
            If a document's name is taken by another folder's or by other rows, the collection has
            rows but no model for texts, or this thread has a transaction open.
        FileNotFoundError
            If the folder is missing. Nothing is removed then.
        """
        from .._documents.listing import Choice
        from .._text.embed import USUAL_MODEL
        from .sync.files import Recipe
        from .sync.passage_vectors import PassageVectors
        from .sync.run import SyncRun, documents_folder

        root, choice = documents_folder(folder), Choice(include, exclude)
        recipe = Recipe.of(prefix, metadata, split, encoding)
        prompts = given_prompts(query_prompt, document_prompt)
        self._database.refuse_inside_transaction("A sync")
        with locked(self._database.path.parent / "sync"):
            with self._shared.reading() as view:
                given = self._given.encoder
                if given is None and view.model is None and not view.width:
                    given = USUAL_MODEL
                model = PassageVectors(EncoderChoice(view.model, given), prompts, recipe.split)
            run = SyncRun(self._shared, self._writing, recipe, model)
            return run.complete(root, choice, follow_links, moved_from)

    def get(
        self,
        keys: KeysLike | None = None,
        *,
        where: WhereLike | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Vectors:
        """Return the original vectors, of shape (n, width), with their keys and metadata.

        The rows are those of `keys`, or else all rows in the order in which they were added, that
        pass `where`. The first `offset` of them are skipped, and at most `limit` are returned.

        Raises KeyError for a missing key, and InputError for a key that repeats.
        """
        with self._shared.reading() as view:
            return vectors_at(view, page_of_rows(view, keys, where, limit, offset))

    def transaction(self) -> AbstractContextManager[None, None]:
        """Return a context manager that commits its block's changes together, or none if it raises.

        The transaction belongs to the thread, or the asyncio task, that opens it. Nobody else sees
        its changes until it ends. Other writers wait, but another task of the same event loop
        cannot, and that task's write raises InputError. Blocks may nest.
        """
        return self._shared.transaction(lambda _: self._keeper.keep_up(self._written))

    def calibrate(self, queries: VectorsLike | TextsLike) -> Quality:
        """Keep real queries, tune the index on them, and return the `quality` that they measure.

        If no effort meets the target for them, the rows are packed again with more bytes, unless
        the queries are too few to show how many are needed. Every later index is tuned and measured
        on these queries, until another call replaces them.

        Parameters
        ----------
        queries : array of shape (q, width), Vectors, a path, or q strings
            At least 50 different queries, and ideally a thousand. The collection's model embeds
            strings. Only their vectors are kept.

        Raises
        ------
        InputError
            If the queries are too few, are of another width or model or are not finite, the
            collection has never had a row, or this thread has a transaction open.
        """
        self._database.refuse_inside_transaction("Calibrating")
        with self._shared.reading() as view:
            if not view.width:
                raise InputError("The collection has no rows yet. Add some, and then calibrate.")
        asked = self._real_queries(queries)
        with self._database.writing() as connection:
            kept_queries.keep(connection, asked)
        upkeep.keep_up(self._database, wait=True, calibrate=True)
        notify_of_shortfall(quality := self.quality)
        return quality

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
            If there are rows and none has text in one of the fields, a row's text is too long, or
            the language has no stemmer.
        """
        settings = as_keyword_settings(fields, language)
        with self._writing() as view:
            if settings is not None and settings != view.settings.keywords:
                check_has_text(view.connection, settings)
            writing.set_keywords(view, settings)

    def distill(
        self,
        *,
        texts: str = "text",
        queries: VectorsLike | TextsLike | None = None,
        model: EncoderLike | bool | None = None,
    ) -> StaticEncoder:
        """Fit a static encoder to the rows and their texts, keep it, and return it.

        A search then takes `encoder="static"`, which needs no model. The arguments are those of
        `eigenpack.distill`. Raises InputError as that does. It lasts until `reembed`.
        """
        from .._distill.distill import distill
        from .kept_static import keep

        with self._shared.reading() as view:
            rows, choice = rows_to_distill(view), EncoderChoice(view.model, None)
        teacher = self._given.encoder if model is None else model
        static = distill(rows, texts=texts, queries=queries, model=teacher)
        with self._writing() as view:
            if not choice.is_current(view):
                raise InputError("The collection has moved to another model meanwhile. Try again.")
            view.move_to(keep(view.connection, view.head, static))
        return static

    def reembed(
        self,
        model: EncoderLike,
        *,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        texts: str = "text",
        metric: str | None = None,
        to: PathLike | None = None,
        device: DeviceLike = "auto",
    ) -> Collection:
        """Embed every row's text with another model, and return the collection that has it.

        Others may search and write meanwhile. They have the old model until one last transaction,
        and then the new. If the call is stopped, the same call goes on where it was. Any real
        queries and any static encoder belong to the old model, and are dropped.

        Parameters
        ----------
        model, query_prompt, document_prompt, device
            These are as `embed` takes them.
        texts : str
            The field that has each row's text.
        metric : "cosine", "dot" or "euclidean", optional
            By default the metric stays as it is.
        to : path, optional
            A copy of the collection as it is now, in this new or empty folder, gets the new model.
            This collection does not change.

        Raises
        ------
        InputError
            If a row has no text, another such call is running, or this thread has a transaction
            open.
        FileExistsError
            If `to` holds anything.
        """
        from .._text.encoders import open_encoder
        from .reembedding import reembed, reembed_copy

        if not isinstance(texts, str):
            raise InputError(f"texts is {texts!r:.60}; expected the name of a field.")
        metric = None if metric is None else one_of("metric", metric, METRICS)
        encoder = open_encoder(model, given_prompts(query_prompt, document_prompt), device)
        if encoder.is_stand_in:
            raise InputError("A static encoder would replace the true vectors. Give a model.")
        held: Unchecked = None if isinstance(model, str | os.PathLike) else encoder
        if to is not None:
            reembed_copy(self._database, to, encoder, texts, metric)
            return Collection(to, model=held)
        reembed(self._database, encoder, texts, metric)
        self._given = GivenModel.of(held)
        return self

    def snapshot(self, path: PathLike) -> Index:
        """Pack the rows as they are now into a plain index, save it, and return it.

        Raises InputError if there are no rows, or the path is inside the collection's folder.
        """
        if destination(path).parent == self._database.path.parent:
            raise InputError(f"{path} is inside the collection's own folder. Save it elsewhere.")
        with self._shared.reading() as view:  # The transaction ends before the packing begins.
            if not view.count:
                raise InputError("The collection is empty, and an index needs at least one row.")
            settings, vectors = view.settings, vectors_at(view, view.live_rows(), as_records=True)
            queries, static = kept_queries.kept(view.connection, view.width), view.static
        index = upkeep.packed(vectors, settings, settings.recall, queries)
        index.state = replace(
            index.state,
            contents=index.state.contents.with_keywords(settings.keywords),
            static=static,
        )
        index.save(path)
        return index

    def backup(self, path: PathLike) -> None:
        """Copy the collection, as it stands at one moment, into a new or empty folder.

        The copy is a collection, and holds every call that had returned when this one began.
        Others may read and write meanwhile. The folder appears whole or not at all.

        Raises FileExistsError if the path holds anything, and InputError if it is inside the
        collection's folder or this thread has a transaction open.
        """
        maintenance.back_up(self._database, path)

    def compact(self) -> int:
        """Give the disk space of removed and replaced rows back, and return the bytes freed.

        Searches go on meanwhile, and writers wait. If it is interrupted, nothing is lost.

        Raises OSError if there is no room for a copy of the rows, both in the folder and in the
        temporary directory, and InputError if this thread has a transaction open.
        """
        return maintenance.compact(self._database)

    def _writing(self) -> AbstractContextManager[CollectionView, None]:
        return self._shared.writing(self._after_writing)

    def _after_writing(self, view: CollectionView) -> None:
        self._written = view.head
        self._keeper.keep_up(view.head)


def _check_same_keywords(asked: KeywordSettings, held: KeywordSettings, path: PathLike) -> None:
    if set(asked.fields) != set(held.fields) or asked.language not in (None, held.language):
        raise InputError(
            f"The keywords asked for are {asked}, but {path} has {held}. Leave them out, or "
            "change them with index_keywords (eigenpack keywords)."
        )


def _listed(texts: Unchecked) -> list[str]:
    return list(texts)


def _reopened(database: Path, mode: str = "foreground") -> Collection:
    return Collection(existing(database).parent, upkeep=mode)

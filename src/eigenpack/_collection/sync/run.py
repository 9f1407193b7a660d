"""One sync: list the folder, store the files that changed, and remove those that are gone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import accumulate
from pathlib import Path

import numpy as np

from ..._codec.space import check_vectors
from ..._core.accepted import PathLike
from ..._core.errors import InputError, listing, notify
from ..._core.files import existing
from ..._core.progress import track
from ..._core.records import from_texts, to_text
from ..._core.system import changed_ns
from ..._core.values import Record
from ..._documents.ignoring import ignore_files_above
from ..._documents.kinds import why_unreadable
from ..._documents.listing import IS_LINK, Choice, Listing, is_store, list_folder
from ..._keywords.settings import USUAL_TEXT
from .. import writing
from ..shared_replica import SharedReplica
from ..view import CollectionView
from . import ledger, ownership
from .files import Recipe, Update, is_intact, read_file, stamp_of
from .passage_vectors import PassageVectors
from .result import Synced

# A transaction ends with the document that brings it to this many passages, or files. More needs
# less padding in the model's batches, and loses more work to a kill.
_AT_ONCE = 1024
SEE_LEFT_OUT = "The result's left_out says why."

Writer = Callable[[], AbstractContextManager[CollectionView, None]]


def documents_folder(folder: PathLike) -> Path:
    """Return the resolved path of a folder to sync, or raise an error that says what is wrong."""
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise InputError(f"folder is {folder!r:.60}; expected the path of a folder of documents.")
    if not (root := existing(folder).resolve()).is_dir():
        raise InputError(
            f"{folder} is a file. Name its folder, and pick it with include (--include)."
        )
    if is_store(root):
        raise InputError(f"{folder} is a collection, or shards; expected a folder of documents.")
    return root


class SyncRun:
    """One sync of a folder. The caller holds the lock by which syncs take turns."""

    def __init__(
        self, shared: SharedReplica, write: Writer, recipe: Recipe, model: PassageVectors
    ) -> None:
        self._shared, self._write, self._recipe, self._model = shared, write, recipe, model
        self._added, self._changed, self._removed = list[str](), list[str](), list[str]()

    def complete(
        self, root: Path, choice: Choice, follow_links: bool, moved_from: PathLike | None
    ) -> Synced:
        found = list_folder(root, choice, follow_links, ignore_files_above(root))
        with self._shared.reading() as view:
            if view.width and not view.text_keys:
                raise InputError("The collection's keys are integers. Sync into a new collection.")
            folders, home = ledger.folders(view.connection), view.database.path.parent
            self._folder = ownership.identified(
                folders, root, home, self._recipe.prefix, moved_from
            )
            self._known = known = ledger.files_of(view.connection, self._folder)
            due = [name for name, status in found.files.items() if self._is_due(name, status)]
            ownership.check_keys_are_free(view.connection, self._folder, due, known)
        self._is_recorded = self._folder in folders
        self._states = {name: file.state for name, file in known.items()}
        # New files go first and removals last, so that a renamed file finds its old vectors.
        for batch in self._batches(sorted(due, key=known.__contains__), found):
            self._store(batch)
        self._remove([name for name in known if _is_gone(name, found)])
        self._model.notify_of_losses()
        return self._result(found)

    def _is_due(self, name: str, status: os.stat_result) -> bool:
        if (known := self._known.get(name)) is None or not is_intact(known, self._recipe):
            return True
        return known.state.stamp != stamp_of(status, changed_ns(self._folder.path / name, status))

    def _batches(self, names: list[str], found: Listing) -> Iterator[list[Update]]:
        batch, size = [], 0
        for name in track(names, "Syncing" if names else None, len(names)):
            known = self._known.get(name)
            update = read_file(self._folder.path / name, name, known, self._recipe, self._model)
            if isinstance(update, OSError):
                found.faults[name] = why_unreadable(update)
            elif update.passages is not None or known is None or update.state != known.state:
                batch.append(update)
                if (size := size + len(update.passages or ()) + 1) >= _AT_ONCE:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    def _record_folder(self, view: CollectionView) -> None:
        if not self._is_recorded:
            self._folder = ledger.record_folder(view.connection, self._folder)
            self._is_recorded = True

    def _store(self, batch: list[Update]) -> None:
        """Store some files' passages in one transaction. They are embedded before it begins."""
        texts = [passage["text"] for update in batch for passage in update.passages or ()]
        vectors = self._model.of(texts, self._shared) if texts else {}
        with self._write() as view:
            self._record_folder(view)
            new: list[tuple[int, str, Record]] = []
            for update in batch:
                file = ledger.record_file(view.connection, self._folder, update.name, update.state)
                self._states[update.name] = update.state
                if update.passages is not None:
                    lacking = self._make_room(view, file, update.name, update.passages)
                    new += [(file, key, record) for key, record in lacking.items()]
            if new:
                self._add(view, new, vectors)
        if new:
            self._model.after_storing(view)

    def _make_room(
        self, view: CollectionView, file: int, name: str, passages: list[Record]
    ) -> dict[str, Record]:
        """Remove a file's rows that are outdated, and return the passages that it lacks, by key."""
        source = self._recipe.prefix + name
        lacking = {f"{source}#{number}": record for number, record in enumerate(passages)}
        held, outdated = ledger.rows_of_file(view.connection, file), {}
        for row, key, record in held:
            if key in lacking and record == to_text(lacking[key]):
                del lacking[key]
            else:
                outdated[row] = from_texts([record])[0].get("text")
        texts = {passage["text"] for passage in passages}
        gone = {
            text: row for row, text in outdated.items() if type(text) is str and text not in texts
        }
        self._model.keep_displaced(view, gone)
        writing.remove(view, np.array(list(outdated), np.int64))
        if lacking or outdated:
            kind = self._added if not held else self._changed if passages else self._removed
            kind.append(source)
        return lacking

    def _add(
        self,
        view: CollectionView,
        new: list[tuple[int, str, Record]],
        vectors: dict[str, np.ndarray],
    ) -> None:
        self._model.check_model(view)
        if not view.width and view.settings.keywords is None:
            writing.set_keywords(view, USUAL_TEXT)
        files, keys, records = map(list, zip(*new, strict=True))
        texts = [record["text"] for record in records]
        rows, first = (
            self._model.as_rows(keys, [vectors[text] for text in texts]),
            view.head.last_id + 1,
        )
        check_vectors(rows, view.settings.metric)
        writing.add(view, rows, records, overwrite=False)
        ids = range(first, first + len(new))
        ledger.record_passages(view.connection, zip(ids, files, texts, strict=True))

    def _remove(self, names: list[str]) -> None:
        if not names and (self._is_recorded or self._folder.id is None):
            return
        existing(self._folder.path)  # If it has been moved meanwhile, the listing may lack files.
        with self._write() as view:
            self._record_folder(view)
            for name in names:
                file = self._known[name].id
                rows = [row for row, _, _ in ledger.rows_of_file(view.connection, file)]
                if writing.remove(view, np.array(rows, np.int64)):
                    self._removed.append(self._recipe.prefix + name)
                ledger.forget_file(view.connection, file)
                del self._states[name]

    def _result(self, found: Listing) -> Synced:
        faults = {name: s.fault for name, s in self._states.items() if s.fault} | found.faults
        held = {name for name, state in self._states.items() if state.passages}
        for name in {above for each in held for above in _ways_to(each)} & faults.keys():
            faults[name] += ". Its earlier passages stay"
        links = {name: why for name, why in found.by_rule.items() if why == IS_LINK}
        if surprises := sorted(faults | links):
            notify(
                f"{len(surprises):,} file(s) were left out: {listing(surprises)}. {SEE_LEFT_OUT}"
            )
        return Synced(
            sorted(self._added),
            sorted(self._changed),
            sorted(self._removed),
            len(held) - len(self._added) - len(self._changed),
            self._model.embedded,
            dict(sorted((found.by_rule | faults).items())),
        )


def _ways_to(name: str) -> Iterator[str]:
    """Yield a path and those of the folders above it, also as a broken link to one is listed."""
    for path in accumulate(name.split("/"), lambda above, part: f"{above}/{part}"):
        yield from (path, f"{path}/")


def _is_gone(name: str, found: Listing) -> bool:
    """Return whether a file is known to be missing or unwanted, and not just out of reach."""
    return name not in found.files and found.faults.keys().isdisjoint(_ways_to(name))

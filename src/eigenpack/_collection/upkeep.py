"""Writing a collection's index: folding changes in, measuring the recall again, and refitting.

A fold writes the added and removed rows into a new file, with the same codec. Each of the three is
due after a share of the rows has changed, so its cost is in proportion to the changes. One process
does upkeep at a time, and takes the write lock only to name the new file in the head.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace

import apsw
import numpy as np

from .._core.errors import quietly
from .._core.files import locked
from .._core.system import discard
from .._core.vectors import Vectors
from .._index import changes
from .._index.index import Index
from .._index.pack import pack
from .._index.state import IndexState
from . import kept_queries, reading
from .database import Database
from .folder import INDEX_FILES, Head, index_path, read_head, write_head
from .index_file import IndexFile, SavedKeywords, open_index
from .keywords import current_keywords
from .probing import recall_around
from .settings import CollectionSettings

log = logging.getLogger("eigenpack")

# With fewer rows than this, exact search is about as fast, and a codec saves little.
FEWEST_PACKED = 10_000
_FEWEST_FOLDED = 1024  # A fold needs this many changes. More rewrite a small file less often.
# A fold also needs changes to this share of the rows. More rewrites the file less often, and leaves
# every process more loose rows to read and to scan.
LOOSE_SHARE = 1 / 32
LOOSE_SHARE_AT_CLOSE = 1 / 256  # On closing, this share will do. More slows the next opening.
ANY_CHANGE = 0.0  # Passed as the share, this makes even one change due for a fold.
# The recall is measured again once this share of the rows has come or gone. More, here and in the
# next two, measures less often, and lets the stated recall stray further.
MOST_CHANGED = 0.25
_MOST_EXCESS = 0.1  # It is also measured once new rows raise the squared error by this share.
_MOST_LOST = 0.1  # It is also measured once new rows seem to add this share of the allowed misses.
# A fit aims above the target, by this share of the misses that it allows. More takes more bytes,
# and outlasts more growth and drift.
_SPARED = 0.25
# The index is refitted once the count of rows has grown or shrunk by this factor. More refits less
# often, and lets the cells suit the count worse.
_MOST_GROWTH = 4
# Real queries choose the size if their number is this many over the miss rate that is allowed. With
# fewer, the interval is so wide that only very long codes would be shown to meet the target.
_QUERIES_A_MISS = 7


def is_due(head: Head, share: float = LOOSE_SHARE) -> bool:
    """Return whether enough rows have been added or removed for a fold.

    `share` is the fraction of the rows that must have changed.
    """
    return head.pending >= _fewest_changes(head, share)


def are_keywords_due(head: Head, file: IndexFile | None, share: float = LOOSE_SHARE) -> bool:
    """Return whether the file's postings are missing or unwanted, or lack too many updates."""
    if file is None:
        return False
    if (settings := head.settings.keywords) is None:
        return file.keywords is not None
    saved = file.keywords_for(settings)
    return saved is None or head.last_edit - saved.edit >= _fewest_changes(head, share)


def _fewest_changes(head: Head, share: float) -> float:
    return 1 if share == ANY_CHANGE else max(_FEWEST_FOLDED, share * head.row_count)


def keep_up(
    database: Database, share: float = LOOSE_SHARE, wait: bool = False, calibrate: bool = False
) -> None:
    """Write a new index file if the old one is lost, or its rows or keywords are due at `share`.

    The changes are folded in, and the recall is measured again or the rows are packed again as
    needed. If another process or thread is doing upkeep, this waits if `wait` is true, and
    otherwise returns at once. `calibrate` says that there are new real queries to tune a packed
    index on, whatever else is due.
    """
    folder = database.path.parent
    with locked(folder / "index", wait) as held, quietly():
        if not held:
            return
        with database.reading() as connection:
            head = read_head(connection)
            settings, file = head.settings, open_index(folder, head)
            state = file.state if file else None
            calibrate = calibrate and state is not None and not state.contents.exact
            is_needed = calibrate or is_due(head, share) or are_keywords_due(head, file, share)
            if not is_needed and (state or head.checksum is None):
                return
            keywords = None
            if (fields := settings.keywords) is not None:
                words = current_keywords(connection, head, fields, file, {})
                keywords = SavedKeywords(fields, words.postings(), head.last_edit)
            if state is not None and _can_serve(state, head):
                state, head = _folded(connection, state, head)
            else:
                state = None
            if doubtful := state is None or calibrate or _is_doubtful(state, head):
                ids, matrix = reading.vectors_after(connection, 0, settings.width)
                queries = kept_queries.kept(connection, settings.width)
        if state is not None:
            state = state.compacted()
        if state is not None and doubtful:
            state = _measured(state, matrix, settings.recall, queries)
        if doubtful:
            head = head._replace(lost_recall=0.0)
        if state is None:
            aim = aim_of(settings)
            state = (
                packed(Vectors(matrix, keys=ids), settings, aim, queries).state
                if len(ids)
                else None
            )
            head = head._replace(fitted_count=len(ids))
        publish(database, head, None if state is None else IndexFile(state, keywords))


def aim_of(settings: CollectionSettings) -> float:
    return settings.recall + _SPARED * (1 - settings.recall)


def _can_serve(state: IndexState, head: Head) -> bool:
    """Return whether the row counts allow folding changes into the index, without a refit."""
    count, fitted = head.row_count, head.fitted_count
    if state.contents.exact:
        now_packable = fitted < FEWEST_PACKED <= count
        return not now_packable and count > 0 and state.history.changed + head.pending < fitted
    return max(FEWEST_PACKED / 2, fitted / _MOST_GROWTH) < count < fitted * _MOST_GROWTH


def _folded(connection: apsw.Connection, state: IndexState, head: Head) -> tuple[IndexState, Head]:
    """Apply the pending additions and removals to `state`, and return the new state and head.

    The head's `lost_recall` grows by an estimate of the recall that the added rows cost.
    """
    rows = state.contents.find(reading.removed_after(connection, head.indexed_removal))
    ids, matrix = reading.vectors_after(connection, head.indexed_id, head.settings.width)
    state = changes.removed(state, rows[rows >= 0])
    state = changes.added(state, Vectors(matrix, keys=ids), False, spot_check=False)[0]
    if len(ids) and not state.contents.exact and not _is_doubtful(state, head):
        lost = max(0.0, state.measured.recall - recall_around(connection, state, ids, matrix))
        head = head._replace(lost_recall=head.lost_recall + lost * len(ids) / head.row_count)
    return state, head


def _is_doubtful(state: IndexState, head: Head) -> bool:
    """Return whether the rows have changed so much that the recall must be measured again."""
    history = state.history
    return not state.contents.exact and (
        history.misfit
        or history.changed > MOST_CHANGED * history.measured_count
        or history.excess > _MOST_EXCESS * history.measured_count
        or head.lost_recall > _MOST_LOST * (1 - head.settings.recall)
    )


def _measured(
    state: IndexState, matrix: np.ndarray, target: float, queries: np.ndarray | None
) -> IndexState | None:
    """Return the state with its recall measured again, or None if that falls short of `target`.

    `matrix` has the originals, in the order of the state's rows. Any real `queries` also tune the
    effort. They may be too few for a narrow interval, so their recall itself is what counts.
    """
    log.info("Measuring the recall on %s rows", f"{len(matrix):,}")
    state = replace(state, in_order=True)
    if queries is None:
        state = changes.measured_again(state, Vectors(matrix), None, state.measured.k)
        recall = state.measured.recall_interval[0]
    else:
        state = changes.calibrated(state, Vectors(matrix), queries)
        recall = state.measured.recall
    return replace(state, in_order=False) if recall >= target else None


def packed(
    vectors: Vectors, settings: CollectionSettings, recall: float, queries: np.ndarray | None
) -> Index:
    """Return an index of the vectors, which is exact if they are too few to be worth packing.

    Any real `queries` choose its size and its effort or, if they are few, only its effort.
    """
    if len(vectors) < FEWEST_PACKED:
        return pack(vectors, metric=settings.metric, exact=True)
    log.info("Packing %s rows", f"{len(vectors):,}")
    are_many = queries is not None and len(queries) * (1 - recall) >= _QUERIES_A_MISS
    index = pack(
        vectors,
        metric=settings.metric,
        recall=recall,
        optimize=settings.optimize,
        queries=queries if are_many else None,
    )
    if queries is not None and not are_many:
        index.state = changes.calibrated(index.state, vectors, queries)
    return index


def publish(
    database: Database,
    seen: Head,
    file: IndexFile | None,
    also: Callable[[apsw.Connection, Head], Head] | None = None,
) -> None:
    """Save `file` as the next index, name it in the head, and delete the older files.

    `seen` is the head whose rows it holds. `also` makes further changes in the same transaction,
    and returns the head after them.
    """
    folder, checksum = database.path.parent, None
    path = index_path(folder, seen.generation + 1)
    for stray in folder.glob(f".{INDEX_FILES}.*.partial"):  # A killed process has left it.
        discard(stray)
    if file is not None:
        checksum = file.save(path)
    with database.writing() as connection:
        head = also(connection, read_head(connection)) if also else read_head(connection)
        head = head._replace(
            generation=seen.generation + 1,
            checksum=checksum,
            indexed_id=seen.last_id,
            indexed_removal=seen.last_removal,
            fitted_count=seen.fitted_count,
            lost_recall=seen.lost_recall,
        )
        write_head(connection, head)
        connection.execute("DELETE FROM removals WHERE number <= ?", (seen.last_removal,))
    for old in folder.glob(INDEX_FILES):
        if old != path:
            discard(old)

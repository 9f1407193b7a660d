"""Adding and removing rows, measuring recall, and calibrating. Each returns a new `IndexState`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._codec.space import check_vectors
from .._core.errors import InputError, listing
from .._core.limits import check_shape
from .._core.matrix import check_values
from .._core.vectors import Vectors
from .._keywords.settings import KeywordSettings
from .._planning.history import ChangeHistory
from .contents import Contents, Segment
from .key_tables import key_table
from .keywords import check_fields, check_has_words, keywords_of
from .measuring import calibrate, measure_again
from .metadata import Metadata
from .spot_checks import after_spot_checks
from .state import IndexState

_LARGEST_KEY = 2**63 - 1


def added(
    state: IndexState, new: Vectors, overwrite: bool, *, spot_check: bool = True
) -> tuple[IndexState, np.ndarray]:
    """Return a state to which the rows of `new` are added, and the keys of those rows.

    If a key is already present, its row is replaced if `overwrite` is true, and otherwise
    InputError is raised. A caller that checks the new rows' recall itself can turn off
    `spot_check`.
    """
    contents, engine = state.contents, state.contents.engine
    if not len(new):
        return state, contents.keys_at(np.empty(0, np.int64))
    check_shape(int(contents.starts[-1]) + len(new), contents.width, "The index")
    keys = keys_to_add(new, contents.text_keys, state.next_number)
    old = contents.find(keys)
    if not overwrite:
        check_absent(keys, old)
    check_vectors(new, engine.space.metric)
    table = contents.metadata.fitted(new.metadata, old) if contents.metadata else new.metadata
    metadata, words = Metadata.of(table), contents.segments[0].keywords
    keywords = words and keywords_of(words.settings, metadata, len(new))
    segment = Segment(engine, engine.store(new.matrix), key_table(keys), metadata, None, keywords)
    history = state.history.after_adding(len(new), engine.misfit(segment.rows), new.origin.lossy)
    contents = contents.without(old[old >= 0]).plus(segment)
    if spot_check:
        first_row = int(contents.starts[-1]) - len(new)
        history = after_spot_checks(history, state.measured, contents, new.matrix, first_row)
    if state.next_number is not None:
        state = replace(state, next_number=max(state.next_number, int(keys.max()) + 1))
    return _changed(state, contents, history), keys


def removed(state: IndexState, rows: np.ndarray) -> IndexState:
    """Return the state without those rows."""
    if not len(rows):
        return state
    left = state.contents.without(rows)
    return _changed(state, left, state.history.after_removing(state.contents.count - left.count))


def with_keywords(state: IndexState, settings: KeywordSettings | None) -> IndexState:
    """Return the state with those fields indexed by keyword, or with no keywords for None."""
    if settings is not None:
        check_fields(settings, state.contents.metadata and state.contents.metadata.schema)
    contents = state.contents.with_keywords(settings)
    if words := contents.keyword_index:
        check_has_words(words.settings, *words.statistics([])[:2])
    return replace(state, contents=contents)


def measured_again(
    state: IndexState, originals: Vectors, queries: np.ndarray | None, k: int
) -> IndexState:
    """Return the state with its recall measured anew against the originals."""
    contents = state.contents
    if not contents.count or (queries is not None and not len(queries)):
        raise InputError("There is nothing to measure: the index or the queries are empty.")
    if queries is not None:
        check_values(queries, "The queries")
    measured = measure_again(contents, originals, queries, k, state.measured, state.in_order)
    history = state.history.after_measuring(contents.count, originals.origin.lossy)
    return replace(state, measured=measured, history=history)


def calibrated(state: IndexState, originals: Vectors | None, queries: np.ndarray) -> IndexState:
    """Return the state with its effort tuned, and its recall measured, on the distinct `queries`.

    An exact index has nothing to tune. Without `originals`, added rows that are known to fit badly
    still make the recall unknown, because a guess at the originals cannot show how badly.
    """
    if not state.contents.count:
        raise InputError("There is nothing to calibrate: the index is empty.")
    if state.contents.exact:
        return state
    contents, measured = calibrate(
        state.contents, originals, queries, state.measured, state.in_order
    )
    if originals is None:
        history = replace(state.history, measured_count=contents.count, changed=0)
    else:
        history = state.history.after_measuring(contents.count, originals.origin.lossy)
    return replace(state, contents=contents, measured=measured, history=history)


def _changed(state: IndexState, contents: Contents, history: ChangeHistory) -> IndexState:
    state = replace(state, contents=contents, history=history, in_order=False)
    return replace(state, measured=replace(state.measured, stale=state.lossy))


def check_absent(
    keys: np.ndarray,
    rows: np.ndarray,
    remedy: str = "Pass replace=True (--replace) to overwrite them.",
) -> None:
    """Raise InputError if any key already has a row. `rows` is -1 for each key that has none."""
    if np.count_nonzero(rows >= 0):
        raise InputError(
            f"{np.count_nonzero(rows >= 0):,} key(s) are already in the index: "
            f"{listing(keys[rows >= 0])}. {remedy}"
        )


def keys_to_add(new: Vectors, text_keys: bool, next_number: int | None) -> np.ndarray:
    """Return the keys of `new`, or if it has none, consecutive integers from `next_number`.

    `text_keys` says whether the index's keys are strings. Raises InputError if the new keys are of
    the other kind, or if there are none and `next_number` is None or too large.
    """
    kind = "strings" if text_keys else "integers"
    if new.labels.keys is not None:
        if (new.labels.keys.dtype == object) != text_keys:
            raise InputError(
                f"The added keys are such as {listing(new.keys, 2)}; this index's keys are {kind}."
            )
        return new.labels.keys
    if next_number is None:
        raise InputError(
            f"The added vectors have no keys; this index's keys are {kind}. Give keys."
        )
    if next_number + len(new) - 1 > _LARGEST_KEY:
        raise InputError(
            f"The added vectors have no keys, and numbering them from {next_number} would "
            f"pass the largest key, {_LARGEST_KEY}. Give keys."
        )
    return np.arange(len(new), dtype=np.int64) + next_number

"""The first step: select the rows that a call is about, by their keys and by a filter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.accepted import KeysLike, WhereLike
from .._core.errors import InputError, whole_number
from .._core.keys import as_keys, missing_key
from .._core.limits import MAX_ROWS
from .._filters.conditions import (
    EVERY_ROW,
    HAS_FIELD,
    OPERATORS,
    Condition,
    Test,
    as_condition,
    shared,
    tests_in,
)
from .store import Fields, Keys, PagedKeys, ReadView


class Selection(NamedTuple):
    """The rows that a call is restricted to: those of `rows` that pass `condition`.

    If `rows` is None, the condition is applied to every row.
    """

    rows: np.ndarray | None = None
    condition: Condition = EVERY_ROW


def select(view: ReadView, allow: KeysLike | None, where: WhereLike | None) -> Selection:
    """Convert a search's `allow` and `where` to a `Selection`.

    Allowed keys that the store lacks are ignored, but keys of the wrong type raise KeyError.
    """
    if allow is None:
        return Selection(None, as_condition(where))
    rows = rows_if_present(view, as_keys(allow))
    return Selection(rows[rows >= 0], as_condition(where))


def rows_if_present(view: ReadView, keys: np.ndarray) -> np.ndarray:
    """Return the row of each key, or -1. Keys of the wrong type raise KeyError."""
    if len(keys) and view.vectors.width and (keys.dtype == object) != view.keys.text_keys:
        rows_of(view.keys, keys)  # This raises, and names the kind of key.
    return view.keys.find(keys)


def chosen_rows(view: ReadView, keys: KeysLike | None, where: WhereLike | None) -> np.ndarray:
    """Return the rows of `keys`, or else all rows, that pass `where`. Every key must exist."""
    rows = None if keys is None else rows_of(view.keys, as_keys(keys))
    return selected_rows(view, Selection(rows, as_condition(where)))


def page_of_rows(
    view: ReadView, keys: KeysLike | None, where: WhereLike | None, limit: int | None, offset: int
) -> np.ndarray:
    """Return at most `limit` of `chosen_rows`, after the first `offset`."""
    offset = min(whole_number("offset", offset, 0), MAX_ROWS)
    limit = MAX_ROWS if limit is None else min(whole_number("limit", limit, 0), MAX_ROWS)
    if keys is None and where is None and isinstance(view.keys, PagedKeys):
        return view.keys.some_rows(limit, offset)
    return chosen_rows(view, keys, where)[offset : offset + limit]


def rows_of(store: Keys, keys: np.ndarray) -> np.ndarray:
    """Return the row of each key. A missing key raises KeyError, with its close spellings."""
    if ((rows := store.find(keys)) < 0).any():
        raise missing_key(keys[rows < 0][0], store.first_keys(), store.find)
    return rows


def selected_rows(view: ReadView, selection: Selection) -> np.ndarray:
    """Evaluate the selection's filter, and return the numbers of its rows that pass."""
    rows, condition = selection
    if condition == EVERY_ROW:
        return view.keys.live_rows() if rows is None else rows
    passing = view.fields.passing(checked_names(view.fields, condition))
    return passing if rows is None else shared(rows, passing)


def checked_names(fields: Fields, condition: Condition) -> Condition:
    """Return `condition`, after checking that it has no misplaced or misspelt operator.

    Raises InputError for a field name such as "$nor" or ">=", unless some row has that field.
    """
    for name, operator, _ in tests_in(condition):
        is_symbol = name.startswith("$") or (name in OPERATORS and not name[0].isalpha())
        is_suspect = is_symbol and operator != "exists"
        if is_suspect and not len(fields.passing(Test(name, HAS_FIELD, []))):
            raise InputError(
                f"where has {name!r}, which is not a field. Expected a field's name, $and or $or "
                "with a list of filters, or $not with one filter: {'$not': {'year': 2020}}."
            )
    return condition

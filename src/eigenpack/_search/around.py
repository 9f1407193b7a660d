"""Finding the passages that stand around one in its document, by their keys."""

from __future__ import annotations

import re

import numpy as np

from .._core.accepted import KeysLike
from .._core.errors import InputError, whole_number
from .._core.keys import as_keys, is_one_key
from .select import rows_of
from .store import Keys

_MOST_PASSAGES = 10_000  # At most this many are looked for on each side.


def rows_around(keys: Keys, key: KeysLike, count: int) -> np.ndarray:
    """Return the rows of a passage and of up to `count` on each side of it, in order."""
    count = whole_number("count", count, 0, _MOST_PASSAGES)
    if not is_one_key(key):
        raise InputError(f"key is {key!r:.60}; expected the key of one passage.")
    rows_of(keys, own := as_keys(key))
    if not (found := re.fullmatch(r"(.*#)(0|[1-9][0-9]{0,17})", str(own[0]), re.DOTALL)):
        raise InputError(
            f"The key {key!r} is not that of a passage, such as 'a.md#3'. sync makes those, and so "
            "does embed with split=True."
        )
    numbers = range(max(0, int(found[2]) - count), int(found[2]) + count + 1)
    rows = keys.find(np.array([f"{found[1]}{number}" for number in numbers], object))
    return np.asarray(rows[rows >= 0])

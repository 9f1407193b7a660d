"""Keys: an array of int64, or of str objects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .errors import InputError, listing
from .limits import MAX_KEY_LENGTH

Key = str | int


def as_keys(keys: Any) -> np.ndarray:
    """A lone key counts as a list of one."""
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        keys = [keys]
    if hasattr(keys, "to_pylist"):
        keys = keys.to_pylist()
    elif hasattr(keys, "__array__"):
        keys = np.asarray(keys)
        if keys.ndim != 1:
            raise InputError(f"The keys have the shape {keys.shape}; expected one key a row.")
        if keys.dtype.kind == "i":
            return keys.astype(np.int64)
        keys = keys.tolist()
    keys = list(keys)
    kinds = set(map(type, keys))
    if all(issubclass(kind, int | np.integer) and kind is not bool for kind in kinds):
        try:
            return np.array([int(key) for key in keys], np.int64)
        except OverflowError:
            raise InputError(
                "An integer key exceeds 64 signed bits. Pass the keys as text."
            ) from None
    if not all(issubclass(kind, str) for kind in kinds):
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise InputError(f"The keys are of type {names}; expected all strings or all integers.")
    longest = max(keys, key=len)
    if len(longest) > MAX_KEY_LENGTH:
        raise InputError(
            f"The key {longest[:30]!r}... has {len(longest):,} characters; "
            f"the limit is {MAX_KEY_LENGTH:,}. Keep long text as metadata."
        )
    return np.array(keys if kinds == {str} else [str(key) for key in keys], object)


def repeats(keys: np.ndarray) -> np.ndarray:
    """The rows whose key stands in an earlier row too."""
    if keys.dtype != object:
        later = np.ones(len(keys), bool)
        later[np.unique(keys, return_index=True)[1]] = False
        return np.flatnonzero(later)
    names = keys.tolist()
    if len(set(names)) == len(names):
        return np.empty(0, np.int64)
    first: dict[str, int] = {}
    return np.flatnonzero([first.setdefault(name, row) != row for row, name in enumerate(names)])


def check_distinct(keys: np.ndarray) -> None:
    if len(rows := repeats(keys)):
        raise InputError(
            f"{len(rows):,} key(s) repeat an earlier one: {listing(keys[rows])}. "
            "Give each row a key of its own."
        )


def missing_key(key: Any, known: Iterable[Key]) -> KeyError:
    """The error for an unknown key, with close spellings among the known ones."""
    import difflib
    from itertools import islice

    key = key.item() if isinstance(key, np.generic) else key
    names = list(islice(known, 500_000))
    if names and isinstance(key, str) != isinstance(names[0], str):
        kind = "strings" if isinstance(names[0], str) else "integers"
        return KeyError(
            f"There is no key {key!r}: the keys are {kind}, such as {listing(names, 2)}."
        )
    close: list[str] = []
    if isinstance(key, str) and len(key) <= 64:
        folded = key.lower()
        similar = {
            name.lower(): name
            for name in reversed(names)
            if isinstance(name, str) and abs(len(name) - len(key)) <= 2
        }
        ends = [name for name in similar if name[:1] == folded[:1] or name[-2:] == folded[-2:]]
        close = [
            similar[name] for name in difflib.get_close_matches(folded, ends[-30_000:], 3, 0.7)
        ]
    return KeyError(
        f"There is no key {key!r}." + (f" Did you mean {listing(close)}?" if close else "")
    )

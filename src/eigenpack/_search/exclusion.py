"""Reading the option `exclude`: keys for all queries, a list for each, or a sparse matrix."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from .._core.accepted import Unchecked
from .._core.errors import InputError
from .._core.keys import as_keys, is_one_key
from .select import rows_if_present
from .store import ReadView


def rows_to_exclude(
    view: ReadView, exclude: Unchecked, queries: int
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return pairs of a query's number and a row that it leaves out, as two arrays.

    The first is None if every query leaves out every one of the rows. Keys that the store lacks are
    ignored.
    """
    if hasattr(exclude, "tocsr"):
        sizes, keys = _from_sparse(view, exclude)
    else:
        sizes, keys = _from_lists(exclude)
    if sizes is None:
        rows = rows_if_present(view, keys)
        return None, rows[rows >= 0]
    if len(sizes) != queries:
        raise InputError(
            f"exclude has {len(sizes):,} lists of keys; expected one for each query, which makes "
            f"{queries:,}, or one flat list for them all."
        )
    rows = rows_if_present(view, keys)
    return np.arange(queries).repeat(sizes)[rows >= 0], rows[rows >= 0]


def _from_sparse(view: ReadView, matrix: Unchecked) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the number of nonzero entries in each row, if it is 2-D, and all their columns."""
    if view.keys.text_keys:
        raise InputError(
            "exclude is a sparse matrix, whose columns stand for integer keys, but the keys are "
            "strings. Give a list of keys for each query."
        )
    *rows, columns = matrix.tocsr().nonzero()
    sizes = np.bincount(rows[0], minlength=matrix.shape[0]) if matrix.ndim == 2 else None
    return sizes, columns.astype(np.int64)


def _from_lists(exclude: Unchecked) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the length of each list, if there are several, and all their keys."""
    if isinstance(exclude, Mapping):
        raise InputError(
            "exclude is a dict; expected keys, or a list of keys for each query in their order. "
            "To leave rows out by their metadata, use where."
        )
    if hasattr(exclude, "__array__"):
        exclude = exclude if isinstance(exclude, np.ndarray) else np.asarray(exclude)
        if exclude.ndim == 2 and exclude.dtype != object:
            return np.full(len(exclude), exclude.shape[1]), as_keys(exclude.ravel())
        if exclude.dtype != object:
            return None, as_keys(exclude.reshape(-1) if exclude.ndim == 0 else exclude)
    if is_one_key(exclude) or isinstance(exclude, bytes) or not isinstance(exclude, Iterable):
        return None, as_keys(exclude)
    items = list(exclude)
    if not items or not (items[0] is None or _is_list(items[0])):
        return None, as_keys(items)
    if not all(item is None or _is_list(item) for item in items):
        raise InputError("exclude mixes keys and lists; expected a list of keys for each query.")
    lists = [as_keys(_without_padding(item)) for item in items]
    filled = [keys for keys in lists if len(keys)] or lists
    if len({keys.dtype for keys in filled}) > 1:
        raise InputError("exclude has both strings and integers; expected keys of one kind.")
    return np.array([len(keys) for keys in lists]), np.concatenate(filled)


def _without_padding(keys: Unchecked) -> Unchecked:
    """Drop each None, in which the shorter lists of `Hits` end."""
    if isinstance(keys, np.ndarray) and keys.dtype != object:
        return keys
    return [key for key in (() if keys is None else keys) if key is not None]


def _is_list(item: object) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str | bytes)

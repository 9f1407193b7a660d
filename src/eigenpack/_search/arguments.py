"""Vectors that users give to an index, checked against those that it holds."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

import numpy as np

from .._core.accepted import Unchecked, VectorsLike
from .._core.errors import InputError
from .._core.features import in_order_of, named_rows
from .._core.matrix import as_array, native_rows
from .._core.model import Model, check_same_documents, check_same_model
from .._core.vectors import Vectors
from .._io import as_query_vectors, as_vectors
from .store import OnDevice, ReadView


class Queries(NamedTuple):
    """Validated queries as a matrix, with their keys and whether they were one 1-D vector."""

    matrix: np.ndarray
    is_single: bool  # They were given as one 1-D query.
    keys: np.ndarray | None = None


def as_queries(view: ReadView, queries: Unchecked, may_stay: bool = False) -> Queries:
    """Convert a user's queries to a matrix, and check their width and model.

    If `may_stay`, only the engines will read them, so a tensor on the store's GPU is left there.
    """
    keys, is_single = None, False
    if type(queries) is not np.ndarray:
        is_held = isinstance(view.vectors, OnDevice) and view.vectors.holds(queries)
        if may_stay and is_held and queries.ndim in (1, 2) and queries.is_floating_point():
            _check_width(view, queries.shape[-1], "The queries")
            return Queries(queries.detach().reshape(-1, queries.shape[-1]), queries.ndim == 1)
        if holds_texts(queries) or (isinstance(queries, str) and _is_no_path(queries)):
            raise InputError(
                f"The queries are {queries!r:.60}; expected vectors, or the path of a file of "
                "them. To search for a text, pass it as text=."
            )
        if (named := named_rows(queries)) is not None:
            queries, is_single = named, np.ndim(queries) == 1
        if not isinstance(queries, list | tuple) and np.ndim(queries) != 1:
            vectors = in_order_of(view.features, as_query_vectors(queries))
            check_same_model(vectors.model, view.model, "The queries")
            queries, keys = vectors.matrix, vectors.labels.keys
    array = as_array(queries, "The queries")
    if array.ndim not in (1, 2):
        raise InputError(
            f"The queries have the shape {array.shape}; expected (width,) or (n, width)."
        )
    _check_width(view, array.shape[-1], "The queries")
    return Queries(
        native_rows(array if array.ndim == 2 else array[None]), is_single or array.ndim == 1, keys
    )


def _is_no_path(text: str) -> bool:
    """Return whether a string names no file, and does not look like a mistyped path or a glob."""
    is_like_a_path = re.search(r"^[\w.~*-]*/\S|\.[\w*]{1,12}$", text)
    return not is_like_a_path and not os.path.exists(text)


def holds_texts(given: Unchecked) -> bool:
    """Return whether the argument is a list, an array or a series that begins with a string."""
    if isinstance(given, Vectors | str):
        return False
    listed = isinstance(given, list | tuple) or np.ndim(given) == 1
    return listed and isinstance(next(iter(given), None), str)


def as_added(vectors: Unchecked, keys: Unchecked, metadata: Unchecked) -> Vectors:
    """Convert the arguments of `add` to `Vectors`. One vector counts as a matrix of one row."""
    if (named := named_rows(vectors)) is not None:
        vectors = named
    if isinstance(vectors, list | tuple):
        vectors = as_array(vectors, "The vectors")
    if not isinstance(vectors, Vectors) and np.ndim(vectors) == 1:
        vectors = as_array(vectors, "The vectors")[None]
    if type(vectors) is np.ndarray:
        return Vectors(vectors, keys=keys, metadata=metadata)
    return as_vectors(vectors, keys=keys, metadata=metadata)


def with_model_name(vectors: Vectors, model: Model) -> Vectors:
    """Set the model name of newly embedded `vectors` to `model`, the name that the store uses.

    The revision and prompts that the encoder found are kept. `vectors` is changed, and returned.
    """
    vectors.model = (vectors.model or model).named(model)
    return vectors


def as_rows(view: ReadView, source: VectorsLike, what: str) -> Vectors:
    """Read vectors, and check that their width and model are the store's. `what` is for errors."""
    vectors = in_order_of(view.features, as_vectors(source))
    check_same_documents(vectors.model, view.model, what)
    _check_width(view, vectors.matrix.shape[1], what)
    return vectors


def as_originals(view: ReadView, source: VectorsLike) -> Vectors:
    """Read the original vectors of a store's rows from `source`, and check them.

    If they have no keys, they are matched to rows by position. Raises InputError if that is
    ambiguous, or if their number does not fit the store.
    """
    originals, store = as_rows(view, source, "The original vectors"), view.keys
    if originals.labels.keys is not None:
        return originals
    count = len(originals)
    if view.in_order:
        if count != store.count:
            raise InputError(
                f"There are {count:,} original vectors; expected the {store.count:,} that "
                "were packed."
            )
    elif not view.keys_are_places:
        raise InputError(
            "The original vectors have no keys, and rows were added or removed since the index "
            "was packed, so their order does not say which is which. Pass "
            "Vectors(matrix, keys=keys), or a file with keys."
        )
    elif count < (needed := store.key_bound):
        keys = store.keys_at(store.live_rows())
        raise InputError(
            f"The original vectors lack the key {keys[keys >= count].min()}: there are {count:,}; "
            f"expected the {needed:,} that were numbered, removed ones included. "
            "Pass all of those, or Vectors with keys."
        )
    return originals


def _check_width(view: ReadView, width: int, what: str) -> None:
    if (expected := view.vectors.width) and width != expected:
        raise InputError(
            f"{what} are {width:,} wide; the index holds vectors {expected:,} wide. "
            "Make them with the model that made the index."
        )

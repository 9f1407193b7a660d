"""Vectors that users give to an index, checked against those that it holds."""

from __future__ import annotations

import numpy as np

from .._core.accepted import VectorsLike
from .._core.errors import InputError
from .._core.features import in_order_of
from .._core.matrix import as_array, native_rows
from .._core.model import check_same_documents, check_same_model
from .._core.vectors import Vectors
from .._io import as_vectors
from .state import State


def as_queries(state: State, queries: VectorsLike) -> tuple[np.ndarray, bool]:
    """As a matrix, and whether they were one 1-D query."""
    if (
        type(queries) is not np.ndarray
        and not isinstance(queries, list | tuple)
        and np.ndim(queries) != 1
    ):
        vectors = in_order_of(state.features, as_vectors(queries))
        check_same_model(vectors.model, state.model, "The queries")
        queries = vectors.matrix
    array = as_array(queries, "The queries")
    if array.ndim not in (1, 2):
        raise InputError(
            f"The queries have the shape {array.shape}; expected (width,) or (n, width)."
        )
    _check_width(state, array.shape[-1], "The queries")
    return native_rows(array[None] if array.ndim == 1 else array), array.ndim == 1


def as_rows(state: State, source: VectorsLike, what: str) -> Vectors:
    """Vectors of the same kind as the stored ones."""
    vectors = in_order_of(state.features, as_vectors(source))
    check_same_documents(vectors.model, state.model, what)
    _check_width(state, vectors.matrix.shape[1], what)
    return vectors


def as_originals(state: State, source: VectorsLike) -> Vectors:
    """Originals without keys are taken only if each row's place among them is certain."""
    originals, contents = as_rows(state, source, "The original vectors"), state.contents
    if originals.labels.keys is not None:
        return originals
    count = len(originals)
    if state.in_order:
        if count != contents.count:
            raise InputError(
                f"There are {count:,} original vectors; expected the {contents.count:,} that "
                "were packed."
            )
    elif not state.keys_are_places:
        raise InputError(
            "The original vectors have no keys, and rows were added or removed since the index "
            "was packed, so their order does not say which is which. Pass "
            "Vectors(matrix, keys=keys), or a file with keys."
        )
    elif count < (needed := max(segment.key_bound for segment in contents.segments)):
        keys = contents.keys_at(contents.live_rows())
        raise InputError(
            f"The original vectors lack the key {keys[keys >= count].min()}: there are {count:,}; "
            f"expected the {needed:,} that were numbered, removed ones included. "
            "Pass all of those, or Vectors with keys."
        )
    return originals


def _check_width(state: State, width: int, what: str) -> None:
    if width != (expected := state.contents.width):
        raise InputError(
            f"{what} are {width:,} wide; the index holds vectors {expected:,} wide. "
            "Make them with the model that made the index."
        )

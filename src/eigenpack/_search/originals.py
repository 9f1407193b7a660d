"""Scoring hits again from the original vectors, which the store keeps or the user gives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._codec.space import Space
from .._core.accepted import VectorsLike
from .._core.blocks import spans, take
from .._core.errors import InputError
from .._core.vectors import Vectors
from .._engines.brute import true_scores
from .arguments import as_originals
from .store import Keys, ReadView, StoredVectors

# This function takes a store's rows. It returns a matrix that holds their original vectors, and
# each row's place in that matrix.
Originals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def original_rows(store: Keys, originals: Vectors, rows: np.ndarray, in_order: bool) -> np.ndarray:
    """Return the row number in `originals` of each of the store's `rows`.

    Originals are matched by key or, if they have no keys, by position. `in_order` says that the
    store still holds exactly the rows first packed. `as_originals` must have accepted the
    originals.
    """
    if originals.labels.keys is None and in_order:
        return rows
    keys = store.keys_at(rows).ravel()
    found = originals.labels.find(keys)
    if (found < 0).any():
        raise InputError(
            f"The original vectors lack the key {keys[found < 0].tolist()[0]!r}. "
            "Pass Vectors that have every key of the index."
        )
    return found.reshape(rows.shape)


def originals_in(view: ReadView, rerank: VectorsLike | bool | None) -> Originals | None:
    """Return a function that fetches the originals that the option `rerank` names.

    True means the store's own vectors. If `rerank` is None or False, the result is None.
    """
    if rerank is None or rerank is False:
        return None
    if rerank is True:
        if not view.vectors.exact:
            raise InputError("rerank is True, but a packed index has no originals. Pass those.")
        return own_originals(view.vectors)
    if callable(rerank):
        raise _meant_for_reranker(rerank)
    try:
        given = as_originals(view, rerank)
    except FileNotFoundError as error:
        if isinstance(rerank, str) and not Path(rerank).suffix:  # It may be a model's name.
            raise _meant_for_reranker(rerank) from error
        raise
    return lambda rows: (given.matrix, original_rows(view.keys, given, rows, view.in_order))


def _meant_for_reranker(rerank: object) -> InputError:
    return InputError(
        f"rerank is {rerank!r:.60}; expected the original vectors. A cross-encoder or a "
        "function goes in reranker=."
    )


def vectors_of(stored: StoredVectors, originals: Originals | None, rows: np.ndarray) -> np.ndarray:
    """Return the vectors of `rows`: from `originals` if given, and else decoded from the store."""
    return stored.decode(rows) if originals is None else take(*originals(rows))


def own_originals(stored: StoredVectors) -> Originals:
    """Return a function that fetches the originals that a store keeps."""
    return functools.partial(_stored_rows, stored)


def _stored_rows(stored: StoredVectors, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, places = np.unique(rows, return_inverse=True)
    return stored.decode(distinct), places.reshape(rows.shape)


def rescored(
    space: Space, originals: Originals, queries: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the true score of `queries[i]` against each of `rows[i]`, in the shape of `rows`."""
    scores = np.empty(rows.shape)
    for span in spans(len(rows), max(1, rows.shape[1]) * space.width):
        matrix, places = originals(rows[span])
        scores[span] = true_scores(space, matrix, queries[span], places)
    return scores

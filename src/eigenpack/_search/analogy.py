"""Analogies by the additive rule (3CosAdd) and the multiplicative rule (3CosMul), in batches."""

from __future__ import annotations

import math

import numpy as np

from .._codec.space import unit_rows
from .._core.accepted import Unchecked
from .._core.blocks import spans
from .._core.errors import InputError
from .._core.keys import as_keys, is_one_key
from .._engines.found import empty_found, keep_hits
from .originals import Originals, vectors_of
from .ranking import Ranking
from .request import SearchRequest, Terms
from .retrieve import Queries
from .select import selected_rows
from .store import ReadView, StoredVectors

METHODS = ("add", "mul")
# "mul" adds this to its divisor. More lets a negative key count for less.
_FLOOR = np.float32(1e-6)
# "mul" holds this many scores at once. More take more memory, and fewer take more calls.
_BLOCK_VALUES = 2**23


def key_lists(keys: Unchecked) -> tuple[np.ndarray, bool]:
    """Return the keys in the shape (analogies, terms), and whether they were given as a batch."""
    items = [keys] if is_one_key(keys) else list(keys)
    if not items or is_one_key(items[0]):
        return as_keys(items)[None], False
    if len({len(item) for item in items}) > 1:
        raise InputError("The analogies of one batch must all have the same number of keys.")
    return as_keys([key for item in items for key in item]).reshape(len(items), -1), True


def added(
    stored: StoredVectors, originals: Originals | None, inputs: np.ndarray, positives: int
) -> np.ndarray:
    """Return each analogy's query vector: the sum of its positive terms less its negative ones.

    `inputs` holds row numbers, of shape (analogies, terms). Its first `positives` columns are the
    positive terms. Under cosine, each vector is normalised first.
    """
    vectors = vectors_of(stored, originals, inputs.ravel()).astype(np.float64)
    vectors = vectors.reshape(*inputs.shape, -1)
    if stored.space.metric == "cosine":
        vectors = unit_rows(vectors)
    return np.asarray(vectors[:, :positives].sum(axis=1) - vectors[:, positives:].sum(axis=1))


class MultipliedRetriever:
    """A retriever that ranks rows for analogies by Levy and Goldberg's 3CosMul.

    A row's score is the product of its similarities to the positive keys, divided by the product of
    those to the negative keys. Each similarity is first moved into [0, 1]. No single query vector
    expresses that, so every selected row is scored.
    """

    def __init__(self, view: ReadView, request: SearchRequest, terms: Terms) -> None:
        self._view, self._request, self._terms = view, request, terms

    def _directions(self, rows: np.ndarray) -> np.ndarray:
        vectors = vectors_of(self._view.vectors, self._request.originals, rows)
        return np.asarray(unit_rows(vectors).astype(np.float32))

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        request, inputs, positives = self._request, self._terms.rows[queries], self._terms.positives
        among = np.unique(selected_rows(self._view, request.selection) if rows is None else rows)
        excluded = request.excluded and request.excluded.for_queries(queries)
        best, scores = empty_found(len(inputs), 0)
        if not len(inputs):
            return Ranking(best, scores, ascending=False)
        distinct, terms = np.unique(inputs, return_inverse=True)
        words = self._directions(distinct)
        for span in spans(len(among), max(len(inputs), *words.shape), _BLOCK_VALUES):
            near = (1 + words @ self._directions(some := among[span]).T) / 2
            above = math.prod(near[term] for term in terms.T[:positives])
            below = math.prod(near[term] for term in terms.T[positives:])
            block = np.asarray(above / (below + _FLOOR))
            if excluded is not None:
                gone = np.isin(excluded.rows, some)
                owners = np.arange(len(inputs)).repeat(excluded.counts)
                block[owners[gone], some.searchsorted(excluded.rows[gone])] = -np.inf
            most = min(depth, block.shape[1])
            top = np.argpartition(block, -most, axis=1)[:, -most:]
            best = np.concatenate([best, some[top]], axis=1)
            scores = np.concatenate([scores, np.take_along_axis(block, top, 1)], axis=1)
            order = np.lexsort((best, -scores))[:, :depth]
            best, scores = np.take_along_axis(best, order, 1), np.take_along_axis(scores, order, 1)
        return Ranking(*keep_hits((best, scores), scores > -np.inf), ascending=False)

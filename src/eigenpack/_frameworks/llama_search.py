"""The parts of a LlamaIndex query that take more than one search: `node_ids`, and MMR."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .. import Collection
from .rows import Record, vector_of

_LISTED_TYPES = {"_node_type": {"in": ["IndexNode", "ImageNode"]}}
# A direction shorter than this share of the query is rounding error, and so counts as zero.
_NO_DIRECTION = 1e-6


class Hit(NamedTuple):
    key: str
    score: float
    record: Record


class IndexLists:
    """A log of added IndexNodes and ImageNodes, used to interpret a query's `node_ids`.

    `as_retriever` fills `node_ids` with the nodes that the LlamaIndex index keeps itself. If the
    vector store keeps the texts, those are only the IndexNodes and ImageNodes, yet the query should
    search all nodes. Such a list must be told apart from a user's, which does limit the search.
    """

    def __init__(self) -> None:
        self._batches: list[frozenset[str]] = []

    def note(self, ids: Iterable[str]) -> None:
        """Record the ids of the IndexNodes and ImageNodes from one call of `add`.

        They are kept as a group, since `as_retriever` passes either all of them or none.
        """
        if batch := frozenset(ids):
            self._batches.append(batch)

    def is_index_list(self, collection: Collection, ids: list[str]) -> bool:
        """Return whether `as_retriever` seems to have supplied `ids`, which then mean all nodes."""
        listed, added = set(ids), set().union(*self._batches)
        in_whole_batches = set().union(*(batch for batch in self._batches if batch <= listed))
        if listed & added != in_whole_batches:
            return False
        if listed <= added:
            return True
        # An index that was loaded from disk lists all the nodes of those types, and no others.
        if not 0 < collection.count(where=_LISTED_TYPES) <= len(listed | added):
            return False
        types = collection.facets("_node_type", allow=ids)
        those = sum(types.get(name, 0) for name in _LISTED_TYPES["_node_type"]["in"])
        return 0 < those == sum(key in collection for key in listed)


def marginally_relevant(
    collection: Collection,
    search: Callable[[np.ndarray, int], list[Hit]],
    query: np.ndarray,
    k: int,
    threshold: float,
) -> list[Hit]:
    """Return up to `k` hits, picked and scored by maximal marginal relevance (MMR) over all rows.

    As in LlamaIndex's `get_top_k_mmr_embeddings`, each pick has the highest `threshold *
    similarity(query) - (1 - threshold) * similarity(last pick)`. Under cosine and dot product, that
    is the similarity to one combined vector, so each pick takes one call of `search(vector,
    count)`.
    """
    is_cosine = collection.metric == "cosine"

    def scaled(vector: np.ndarray) -> np.ndarray:
        return vector / (np.linalg.norm(vector) or 1.0) if is_cosine else vector

    query = scaled(query)
    direction, picks = threshold * query, dict[str, Hit]()
    for _ in range(k):
        length = float(np.linalg.norm(direction))
        is_lost = length <= _NO_DIRECTION * np.linalg.norm(query)
        hits = search(query if is_lost else direction, len(picks) + 1)
        if (hit := next((each for each in hits if each.key not in picks), None)) is None:
            break
        score = 0.0 if is_lost else hit.score * (length if is_cosine else 1.0)
        picks[hit.key] = hit._replace(score=score)
        if (vector := vector_of(collection, hit.key)) is not None:
            direction = threshold * query - (1 - threshold) * scaled(vector)
    return list(picks.values())

"""A LlamaIndex vector store that is a `Collection`. It needs the extra `llama-index`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence

import numpy as np

from ._collection.collection import Collection
from ._core.accepted import Json, WhereLike
from ._core.errors import InputError, require_extra
from ._core.files import PathLike
from ._index.conditions import as_condition
from ._index.finding import candidate_rows

require_extra("llama-index", "llama_index")

from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    MetadataFilter,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

__all__ = ["EigenpackVectorStore"]

_USUAL_MMR_THRESHOLD = 0.5  # LlamaIndex's own
_OPERATORS = {
    "any": "in",
    "contains": "==",
    "text_match": "contains",
    "text_match_insensitive": "icontains",
}


class EigenpackVectorStore(BasePydanticVectorStore):
    """Nodes, with their texts, in a collection's folder. The async calls run on a thread.

    Similarities are true ones, highest first; under euclidean they are 1 / (1 + distance).
    The query modes are "default" and "mmr".

    Parameters
    ----------
    path : path
        The folder, which is made if it is missing.
    **settings
        `metric`, `recall` and `optimize`, as `Collection` takes them.
    """

    stores_text: bool = True
    path: str = ""
    _collection: Collection = PrivateAttr()

    def __init__(self, path: PathLike, **settings: Json) -> None:
        super().__init__(stores_text=True)
        self.path, self._collection = os.fspath(path), Collection(path, **settings)

    @classmethod
    def class_name(cls) -> str:
        return "EigenpackVectorStore"

    @property
    def client(self) -> Collection:
        return self._collection

    def add(self, nodes: Sequence[BaseNode], **_: Json) -> list[str]:
        """A node whose id is there already is replaced."""
        if latest := {node.node_id: node for node in nodes}:
            self._collection.add(
                np.array([node.get_embedding() for node in latest.values()], np.float32),
                keys=list(latest),
                metadata=[node_to_metadata_dict(node) for node in latest.values()],
                replace=True,
            )
        return [node.node_id for node in nodes]

    def delete(self, ref_doc_id: str, **_: Json) -> None:
        self._collection.remove(where={"ref_doc_id": ref_doc_id})

    def delete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **_: Json
    ) -> None:
        with self._collection.transaction():
            keys = node_ids and [key for key in node_ids if key in self._collection]
            self._collection.remove(keys, where=_where(filters))

    def clear(self) -> None:
        with self._collection.transaction():
            self._collection.remove(self._collection.keys)

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        with self._collection.__eigenpack_moment__() as view:
            rows = candidate_rows(view, node_ids, as_condition(_where(filters)))
            _, records, places = view.labels_at(rows)
        return [metadata_dict_to_node(record) for record in records.dicts_at(places)]

    def query(self, query: VectorStoreQuery, **options: Json) -> VectorStoreQueryResult:
        if query.mode not in ("default", "mmr") or query.query_embedding is None:
            raise InputError(
                f"The query's mode is {query.mode!r}; expected 'default' or 'mmr', and a vector."
            )
        given = (query.mmr_threshold, options.get("mmr_threshold"), _USUAL_MMR_THRESHOLD)
        threshold = next(own for own in given if own is not None)
        documents = {"ref_doc_id": query.doc_ids} if query.doc_ids else {}
        hits = self._collection.search(
            query.query_embedding,
            query.similarity_top_k,
            allow=query.node_ids or None,  # an index over a store that keeps the texts gives []
            where={"$and": [_where(query.filters), documents]},
            rerank=True,
            diversity=1 - threshold if query.mode == "mmr" else 0.0,
        )
        scores = 1 / (1 + hits.scores) if self._collection.metric == "euclidean" else hits.scores
        found = hits.to_dict()
        nodes = [metadata_dict_to_node(record) for record in found["metadata"]]
        return VectorStoreQueryResult(nodes, scores.tolist(), found["keys"])

    async def async_add(self, nodes: Sequence[BaseNode], **_: Json) -> list[str]:
        return await asyncio.to_thread(self.add, nodes)

    async def adelete(self, ref_doc_id: str, **_: Json) -> None:
        await asyncio.to_thread(self.delete, ref_doc_id)

    async def adelete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **_: Json
    ) -> None:
        await asyncio.to_thread(self.delete_nodes, node_ids, filters)

    async def aclear(self) -> None:
        await asyncio.to_thread(self.clear)

    async def aget_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return await asyncio.to_thread(self.get_nodes, node_ids, filters)

    async def aquery(self, query: VectorStoreQuery, **options: Json) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **options)


def _where(filters: MetadataFilters | MetadataFilter | None) -> WhereLike:
    """As LlamaIndex's own store means them: "!=" and "nin" pass a node that lacks the field."""
    if filters is None:
        return {}
    if isinstance(filters, MetadataFilters):
        parts = [_where(part) for part in filters.filters]
        if filters.condition in ("or", "not") and parts:
            return {"$or": parts} if filters.condition == "or" else {"$not": {"$or": parts}}
        return {"$and": parts}
    name, operator, value = filters.key, filters.operator.value, filters.value
    if operator in ("!=", "nin"):
        return {"$not": {"$and": [{name: value}]}}
    if operator == "all":
        return {"$and": [{name: item} for item in (value if isinstance(value, list) else [value])]}
    if operator == "is_empty":
        # Only an empty list, or one with all three types, passes these.
        empty_list = {"$and": [{name: {"!=": own}} for own in (0, "", False)]}
        return {"$or": [{name: {"exists": False}}, {name: ""}, empty_list]}
    return {name: {_OPERATORS.get(operator, operator): value}}

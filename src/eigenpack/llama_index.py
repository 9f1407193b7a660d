"""A LlamaIndex vector store that is backed by a `Collection`. It needs the extra `llama-index`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence

import numpy as np

from . import Collection, InputError
from ._frameworks import rows
from ._frameworks.arguments import as_ids, as_share, refuse_unknown, require_framework
from ._frameworks.llama_search import Hit, IndexLists, marginally_relevant
from ._frameworks.rows import Json, PathLike

require_framework("llama-index", "llama_index")

from llama_index.core.bridge.pydantic import BaseModel, PrivateAttr
from llama_index.core.schema import (
    BaseNode,
    ImageNode,
    IndexNode,
    NodeRelationship,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

from ._frameworks.llama_filters import all_of, as_where, of_documents

__all__ = ["EigenpackVectorStore"]

_USUAL_MMR_THRESHOLD = 0.5  # This is LlamaIndex's default. More favours relevance over variety.
_UNUSED_FIELDS = ("embedding_field", "output_fields")
# This gives the collection's mode for each of LlamaIndex's, and the query's fields that it obeys.
_MODES = {
    "default": ("vectors", ()),
    "mmr": ("vectors", ()),
    "hybrid": ("hybrid", ("alpha", "sparse_top_k", "hybrid_top_k")),
    "sparse": ("keywords", ("sparse_top_k",)),
    "text_search": ("keywords", ("sparse_top_k",)),
}
_RECORDS_AT_ONCE = 1024  # This many records are read at once, to copy their texts. More hold more.


class EigenpackVectorStore(BasePydanticVectorStore):
    """A LlamaIndex vector store that keeps nodes, with their texts, in a collection's folder.

    Similarities are computed from the original vectors, and come highest first. Under the
    euclidean metric they are 1 / (1 + distance). The query modes are "default" and "mmr" and, with
    keywords, "hybrid", "sparse" and "text_search". The last two give BM25's scores.

    A row that LlamaIndex did not write is read as a `TextNode` of its field "text". It belongs to
    the document that its field "source" names.

    The async calls run on a thread. Every call raises InputError for an argument that it cannot
    obey.

    Parameters
    ----------
    path : path
        The collection's folder, which is made if it is missing.
    **settings
        The settings `metric`, `recall`, `optimize`, `keywords` and `language` are passed to
        `Collection`. `keywords=True` names the nodes' text.
    """

    stores_text: bool = True
    path: str = ""
    _collection: Collection = PrivateAttr()
    _index_lists: IndexLists = PrivateAttr(default_factory=IndexLists)

    def __init__(self, path: PathLike, **settings: Json) -> None:
        inherited = BasePydanticVectorStore.model_fields  # `to_dict` writes these out too
        super().__init__(**{name: settings.pop(name) for name in inherited if name in settings})
        self._collection = rows.open_collection(path, settings)
        if settings.get("keywords") is True:
            _copy_texts(self._collection)
            rows.index_texts(self._collection, rows.NODE_TEXT, settings.get("language"))
        self.path = os.path.abspath(os.path.expanduser(path))

    def __setstate__(self, state: dict[str, Json]) -> None:
        """Restore a pickled store without calling the constructor.

        LlamaIndex would call it, and so make an empty collection if the folder is gone.
        """
        BaseModel.__setstate__(self, state)

    @classmethod
    def class_name(cls) -> str:
        return "EigenpackVectorStore"

    @property
    def client(self) -> Collection:
        return self._collection

    def add(self, nodes: Sequence[BaseNode], **other: Json) -> list[str]:
        """Store the nodes, and return their ids. A node whose id is there already is replaced."""
        refuse_unknown("add", other, "It takes only the nodes.")
        nodes = list(nodes)
        if latest := {node.node_id: node for node in nodes}:
            has_words = not {rows.NODE_TEXT, "text"}.isdisjoint(self._collection.keywords)
            self._collection.add(
                [np.asarray(node.get_embedding(), np.float32) for node in latest.values()],
                keys=list(latest),
                metadata=[_record(node, has_words) for node in latest.values()],
                replace=True,
            )
            rows.follow_added_texts(self._collection, rows.NODE_TEXT)
        self._index_lists.note(n.node_id for n in nodes if isinstance(n, IndexNode | ImageNode))
        return [node.node_id for node in nodes]

    def delete(self, ref_doc_id: str, **other: Json) -> None:
        """Remove the nodes of the document whose id is exactly `ref_doc_id`."""
        refuse_unknown("delete", other, "To remove by a filter, call delete_nodes(filters=).")
        if not isinstance(ref_doc_id, str):
            raise InputError(f"ref_doc_id is {ref_doc_id!r}; expected the id of one document.")
        self._collection.remove(where=of_documents([ref_doc_id]))

    def delete_nodes(
        self,
        node_ids: list[str] | None = None,
        filters: MetadataFilters | None = None,
        **other: Json,
    ) -> None:
        """Remove the nodes that pass `filters`, among `node_ids` if given. A missing id is skipped.

        Raises InputError if neither is given, or if a filter is negated on a field that no node
        has.
        """
        refuse_unknown("delete_nodes", other, "It takes node_ids and filters.")
        if (where := as_where(filters)) is None and node_ids is None:
            raise InputError("Name the nodes to delete: give node_ids or filters, or call clear().")
        with self._collection.transaction():
            keys = None if node_ids is None else rows.present(self._collection, node_ids)
            self._collection.remove(keys, where=where)

    def clear(self) -> None:
        with self._collection.transaction():
            self._collection.remove(self._collection.keys)

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        """Return the nodes that pass `filters`, among `node_ids` if given. Skip missing ids."""
        where = as_where(filters)
        if node_ids is None:  # LlamaIndex's own records hold their ids, so one read is enough.
            found = self._collection.records(where=where)
            if all(rows.NODE_CONTENT in record for record in found):
                return list(map(metadata_dict_to_node, found))
        keys = None if node_ids is None else rows.present(self._collection, node_ids)
        records = rows.records_by_key(self._collection, keys, where)
        return [_node(key, record) for key, record in records.items()]

    def query(
        self,
        query: VectorStoreQuery,
        *,
        mmr_threshold: float | None = None,
        effort: float = 1.0,
        **other: Json,
    ) -> VectorStoreQueryResult:
        """Return the nearest nodes that match the query's `node_ids`, `doc_ids` and `filters`.

        `effort` is as in `Collection.search`. In the mode "mmr", `mmr_threshold` weighs relevance
        (1) against variety (0). A `similarity_top_k` of 0 or None asks for all nodes.

        In the mode "hybrid", `alpha` is the vectors' share, which by default is chosen for each
        query. The number of nodes is `hybrid_top_k`, or else the larger of the other two.
        """
        mode, obeyed = _MODES.get(query.mode, ("", ()))
        if not mode or (query.query_embedding is None and mode != "keywords"):
            raise InputError(
                f"The query's mode is {query.mode!r}; expected one of {', '.join(_MODES)}, and a "
                "vector unless it is sparse or text_search."
            )
        if mode != "vectors" and (query.query_str is None or not self._collection.keywords):
            raise InputError(
                f"The mode {query.mode!r} needs the query's text, as query_str, and a store that "
                "was opened with keywords=True."
            )
        unused = {*_UNUSED_FIELDS, *_MODES["hybrid"][1]} - {*obeyed}
        refuse_unknown(
            "query",
            other | {name: getattr(query, name) for name in sorted(unused)},
            "Narrow a query by its filters, node_ids or doc_ids. Its options are mmr_threshold and "
            "effort, and alpha in the mode 'hybrid'.",
        )
        threshold = _mmr_threshold(query, mmr_threshold)
        collection, vector = self._collection, np.asarray(query.query_embedding, np.float64)
        documents = None if query.doc_ids is None else of_documents(as_ids(query.doc_ids))
        where, allow = all_of(as_where(query.filters), documents), self._allowed(query)
        is_euclidean = collection.metric == "euclidean" and mode == "vectors"
        text = None if mode == "vectors" else query.query_str

        def search(vector: np.ndarray, k: int, diversity: float = 0.0) -> list[Hit]:
            hits = collection.search(
                None if mode == "keywords" else vector,
                k,
                text=text,
                mode=mode,
                weight=None if query.alpha is None else as_share("alpha", query.alpha),
                effort=effort,
                allow=allow,
                where=where,
                rerank=mode == "vectors",
                diversity=diversity,
            )
            scores, found = 1 / (1 + hits.scores) if is_euclidean else hits.scores, hits.to_dict()
            return list(map(Hit, found["keys"], scores.tolist(), found.get("metadata", ())))

        k = _count(query, mode) or max(1, len(collection))
        if threshold is None:
            hits = search(vector, k)
        elif is_euclidean:
            hits = search(vector, k, 1 - threshold)
        else:
            hits = marginally_relevant(collection, search, vector, k, threshold)
        nodes = [_node(hit.key, hit.record) for hit in hits]
        return VectorStoreQueryResult(nodes, [hit.score for hit in hits], [hit.key for hit in hits])

    def _allowed(self, query: VectorStoreQuery) -> list[str] | None:
        """Return the ids to which the query is limited, or None if it may find any node.

        A retriever may fill in `node_ids` itself, and those must not limit the search. Only a
        retriever sets `query_str`, so a query without one has its `node_ids` from the user.
        """
        if query.node_ids is None:
            return None
        ids, from_retriever = as_ids(query.node_ids), query.query_str is not None
        if from_retriever and self.stores_text:
            return None if self._index_lists.is_index_list(self.client, ids) else ids
        return ids

    async def async_add(self, nodes: Sequence[BaseNode], **other: Json) -> list[str]:
        return await asyncio.to_thread(self.add, nodes, **other)

    async def adelete(self, ref_doc_id: str, **other: Json) -> None:
        await asyncio.to_thread(self.delete, ref_doc_id, **other)

    async def adelete_nodes(
        self,
        node_ids: list[str] | None = None,
        filters: MetadataFilters | None = None,
        **other: Json,
    ) -> None:
        await asyncio.to_thread(self.delete_nodes, node_ids, filters, **other)

    async def aclear(self) -> None:
        await asyncio.to_thread(self.clear)

    async def aget_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return await asyncio.to_thread(self.get_nodes, node_ids, filters)

    async def aquery(self, query: VectorStoreQuery, **options: Json) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **options)


def _record(node: BaseNode, with_text: bool) -> rows.Record:
    record = node_to_metadata_dict(node)
    return record | {rows.NODE_TEXT: node.get_content()} if with_text else record


def _copy_texts(collection: Collection) -> None:
    """Give each row that a framework stored without keywords the field that they index."""
    if {rows.NODE_TEXT, "text"} & {*collection.keywords}:
        return
    with collection.transaction():
        keys = collection.keys.tolist()
        for start in range(0, len(keys), _RECORDS_AT_ONCE):
            records = rows.records_by_key(collection, keys[start : start + _RECORDS_AT_ONCE])
            texts = {
                key: rows.text_and_metadata(record)[0]
                for key, record in records.items()
                if rows.NODE_CONTENT in record or rows.PAGE_CONTENT in record
            }
            if texts:
                collection.update([*texts], metadata={rows.NODE_TEXT: [*texts.values()]})


def _count(query: VectorStoreQuery, mode: str) -> int | None:
    """Return the number of nodes that a query asks for, or 0 or None for all of them."""
    if mode == "hybrid" and query.similarity_top_k:
        return query.hybrid_top_k or max(query.similarity_top_k, query.sparse_top_k or 0)
    return query.hybrid_top_k or query.sparse_top_k or query.similarity_top_k


def _mmr_threshold(query: VectorStoreQuery, given: float | None) -> float | None:
    """Return `given`, or else the query's MMR threshold, or else the default.

    If the mode is not "mmr", return None, or raise InputError if a threshold was set.
    """
    threshold = query.mmr_threshold if given is None else given
    if query.mode != "mmr":
        refuse_unknown("query", {"mmr_threshold": threshold}, "Ask for the mode 'mmr'.")
        return None
    return _USUAL_MMR_THRESHOLD if threshold is None else as_share("mmr_threshold", threshold)


def _node(key: str, record: rows.Record) -> BaseNode:
    if rows.NODE_CONTENT in record:
        return metadata_dict_to_node(record)
    text, metadata = rows.text_and_metadata(record)
    node = TextNode(id_=key, text=text, metadata=metadata)
    if isinstance(document := record.get("ref_doc_id", record.get("source")), str | int):
        node.relationships[NodeRelationship.SOURCE] = RelatedNodeInfo(node_id=str(document))
    return node

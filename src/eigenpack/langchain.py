"""A LangChain vector store that is a `Collection`. It needs the extra `langchain`."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from ._collection.collection import Collection
from ._core.accepted import Json, WhereLike
from ._core.errors import InputError, require_extra
from ._core.files import PathLike

require_extra("langchain", "langchain_core")

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

__all__ = ["EigenpackVectorStore"]

Filter = WhereLike
_TEXT = "page_content"  # the field of a record that holds a document's text
_OPERATORS = {
    "$eq": "==",
    "$ne": "!=",
    "$neq": "!=",
    "$lt": "<",
    "$lte": "<=",
    "$gt": ">",
    "$gte": ">=",
    "$in": "in",
    "$nin": "not in",
    "$exists": "exists",
    "$contains": "contains",
}


class EigenpackVectorStore(VectorStore):
    """Documents in a collection's folder. The async calls run the others on a thread.

    `filter` is a dict, as `where` takes it or with operators such as `$eq` and `$in`, or a function
    of a document, which reads them all. Scores are true ones, and are distances, lowest first:
    1 less the cosine, the euclidean distance, or minus the dot product.

    Parameters
    ----------
    embedding : Embeddings
    path : path
        The folder, which is made if it is missing.
    **settings
        `metric`, `recall` and `optimize`, as `Collection` takes them.

    Attributes
    ----------
    collection : Collection
        A record has its document's metadata, and its text as "page_content".
    """

    def __init__(self, embedding: Embeddings, path: PathLike, **settings: Json) -> None:
        self._embedding, self.collection = embedding, Collection(path, **settings)
        with self.collection.__eigenpack_moment__() as view:
            if view.width and not view.text_keys:
                raise InputError(f"{path} has integers for keys; LangChain's ids are strings.")

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Json]] | None = None,
        *,
        ids: list[str] | None = None,
        **settings: Json,
    ) -> Self:
        if "path" not in settings:
            raise InputError("Name the collection's folder, as path=.")
        store = cls(embedding, **settings)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Json]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        **_: Json,
    ) -> list[str]:
        """An id that is there already is replaced, and of one that repeats the last counts."""
        texts = list(texts)
        for name, given in (("metadatas", metadatas), ("ids", ids)):
            if given and len(given) != len(texts):
                raise InputError(f"There are {len(given):,} {name} for {len(texts):,} texts.")
        if any(_TEXT in own for own in metadatas or () if own):
            raise InputError(f"A document's metadata has the field {_TEXT!r}. Rename it.")
        keys = [str(uuid.uuid4() if key is None else key) for key in ids or [None] * len(texts)]
        if rows := list({key: row for row, key in enumerate(keys)}.values()):
            vectors = self._embedding.embed_documents([texts[row] for row in rows])
            self.collection.add(
                np.asarray(vectors, np.float32),
                keys=[keys[row] for row in rows],
                metadata=[
                    {**((metadatas and metadatas[row]) or {}), _TEXT: texts[row]} for row in rows
                ],
                replace=True,
            )
        return keys

    def delete(self, ids: list[str] | None = None, *, filter: Filter = None, **other: Json) -> bool:
        """Those of the ids, or of all, that pass the filter. A missing id is no error."""
        ids = (
            None if ids is None else [str(key) for key in ([ids] if isinstance(ids, str) else ids)]
        )
        with self.collection.transaction():
            chosen = self._narrowing(filter, other)
            keys = chosen.get("allow") if ids is None else [i for i in ids if i in self.collection]
            if keys is not None and "allow" in chosen:
                keys = list(set(keys) & set(chosen["allow"]))
            self.collection.remove(keys, where=chosen.get("where"))
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found = []
        for key in dict.fromkeys(ids):
            if key in self.collection:
                with suppress(KeyError):  # it has just been removed
                    found.append(_document(key, self.collection.records(key)[0]))
        return found

    def similarity_search(self, query: str, k: int = 4, **options: Json) -> list[Document]:
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, **options)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **options: Json
    ) -> list[Document]:
        return [document for document, _ in self._scored(embedding, k, **options)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **options: Json
    ) -> list[tuple[Document, float]]:
        return self._scored(self._embedding.embed_query(query), k, **options)

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Json
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(
            vector, k, fetch_k, lambda_mult, **options
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **options: Json,
    ) -> list[Document]:
        while True:
            near = self.similarity_search_by_vector(embedding, max(k, fetch_k), **options)
            with suppress(KeyError):  # one has just been removed
                vectors = self.collection.get([document.id for document in near]).matrix.tolist()
                picks = maximal_marginal_relevance(np.array(embedding), vectors, lambda_mult, k)
                return [near[place] for place in picks]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """From 0 to 1. For unit vectors, each is the cosine, or 0 if that is less."""
        to_cosine = {
            "cosine": lambda distance: 1 - distance,
            "euclidean": lambda distance: 1 - distance**2 / 2,
            "dot": lambda distance: -distance,
        }[self.collection.metric]
        return lambda distance: min(1.0, max(0.0, to_cosine(distance)))

    def _scored(
        self, embedding: list[float], k: int, filter: Filter = None, **options: Json
    ) -> list[tuple[Document, float]]:
        own = {name: options[name] for name in ("effort", "group_by") if name in options}
        hits = self.collection.search(
            embedding, k, rerank=True, **self._narrowing(filter, options), **own
        )
        metric, found = self.collection.metric, hits.to_dict()
        distances = hits.scores if metric == "euclidean" else (metric == "cosine") - hits.scores
        documents = map(_document, found["keys"], found["metadata"])
        return list(zip(documents, distances.tolist(), strict=True))

    def _narrowing(self, filter: Filter, other: dict[str, Json]) -> dict[str, Json]:
        """As the options of a search."""
        if "where" in other:
            raise InputError("LangChain calls a filter `filter`, and not `where`. Pass it so.")
        if not callable(filter):
            return {"where": _where(filter)}
        with self.collection.__eigenpack_moment__() as view:
            keys, records, places = view.labels_at(view.live_rows())
        documents = map(_document, keys.tolist(), records.dicts_at(places))
        return {"allow": [document.id for document in documents if filter(document)]}


def _document(key: object, record: dict[str, Json]) -> Document:
    return Document(record.pop(_TEXT, ""), id=str(key), metadata=record)


def _where(filter: Filter) -> WhereLike:
    if isinstance(filter, dict):
        return {_OPERATORS.get(name, name): _where(part) for name, part in filter.items()}
    return [_where(part) for part in filter] if isinstance(filter, list) else filter

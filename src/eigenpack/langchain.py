"""A LangChain vector store that is backed by a `Collection`. It needs the extra `langchain`."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from . import InputError
from ._frameworks import rows
from ._frameworks.arguments import as_count, as_ids, as_share, refuse_unknown, require_framework
from ._frameworks.rows import Json, PathLike, Where

require_framework("langchain", "langchain_core")

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

__all__ = ["EigenpackVectorStore"]

Filter = Where | Callable[[Document], bool] | None
Metadatas = list[dict[str, Json]] | None
Scored = list[tuple[Document, float]]
_SEARCH_OPTIONS = ("effort", "group_by", "diversity", "offset", "exclude")  # as `search` takes them
_TEXT_OPTIONS = ("mode", "weight", "reranker")  # These need the query's text.
_FILTERS_NAME = "LangChain calls a filter `filter`, and not `where`, `filters` or `expr`."
# A filter function is given documents in batches of this size. More needs fewer reads.
_FILTERED_AT_ONCE = 1024
# Under each metric, this gives the distance that stands for a relevance.
_DISTANCES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cosine": lambda relevance: 1 - relevance,
    "euclidean": lambda relevance: np.sqrt(2 * (1 - relevance)),
    "dot": np.negative,
}


class EigenpackVectorStore(VectorStore):
    """A LangChain vector store that keeps its documents in a collection's folder.

    `filter` is a dict, as `where` takes it, or a function of a document. A function is slower,
    because every document is read for it.

    Scores are computed from the original vectors. They are distances, lowest first: 1 minus the
    cosine, the euclidean distance, or minus the dot product. A search also takes `effort`,
    `group_by`, `diversity`, `offset` and `exclude`. A search that does not return distances takes
    `score_threshold`, which is the least relevance of a result.

    With keywords, a search by text is hybrid, and takes `mode` and `weight`. It takes `reranker`
    too. Such a search gives the distances that stand for a relevance from 0 to 1. In a hybrid
    search, no relevance exceeds that of the nearest vector.

    The async calls use the collection on a thread. Every call raises InputError for an argument
    that it cannot obey.

    Parameters
    ----------
    embedding : Embeddings
        The model that embeds documents and queries.
    path : path
        The collection's folder, which is made if it is missing.
    **settings
        The settings `metric`, `recall`, `optimize`, `keywords` and `language` are passed to
        `Collection`. `keywords=True` names the documents' text.

    Attributes
    ----------
    collection : Collection
        The collection. Each record has its document's metadata, and its text as "page_content".
        In a record that LangChain did not write, the text is the field "text".
    """

    def __init__(self, embedding: Embeddings, path: PathLike, **settings: Json) -> None:
        self._embedding = embedding
        self.collection = rows.open_collection(path, settings)
        if settings.get("keywords") is True:
            rows.index_texts(self.collection, rows.PAGE_CONTENT, settings.get("language"))

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: Metadatas = None,
        *,
        ids: list[str] | None = None,
        batch_size: int | None = None,
        **settings: Json,
    ) -> Self:
        store = cls(embedding, _folder(settings), **settings)
        store.add_texts(texts, metadatas, ids=ids, batch_size=batch_size)
        return store

    @classmethod
    async def afrom_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: Metadatas = None,
        *,
        ids: list[str] | None = None,
        batch_size: int | None = None,
        **settings: Json,
    ) -> Self:
        store = await asyncio.to_thread(cls, embedding, _folder(settings), **settings)
        await store.aadd_texts(texts, metadatas, ids=ids, batch_size=batch_size)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: Metadatas = None,
        *,
        ids: Sequence[str | None] | None = None,
        **options: Json,
    ) -> list[str]:
        """Embed the texts, store them in one transaction, and return their ids.

        A document whose id exists is replaced. If `ids` repeats an id, its last text is stored. The
        option `batch_size` limits how many texts are embedded in one call.
        """
        new = _new_documents(texts, metadatas, ids, **options)
        self._store(new, [self._embedding.embed_documents(batch) for batch in new.batches])
        return new.ids

    async def aadd_texts(
        self,
        texts: Iterable[str],
        metadatas: Metadatas = None,
        *,
        ids: Sequence[str | None] | None = None,
        **options: Json,
    ) -> list[str]:
        new = _new_documents(texts, metadatas, ids, **options)
        vectors = [await self._embedding.aembed_documents(batch) for batch in new.batches]
        await asyncio.to_thread(self._store, new, vectors)
        return new.ids

    def add_documents(
        self, documents: list[Document], ids: list[str] | None = None, **options: Json
    ) -> list[str]:
        texts, metadatas, document_ids = _columns(documents)
        return self.add_texts(texts, metadatas, ids=_listed(ids) or document_ids, **options)

    async def aadd_documents(
        self, documents: list[Document], ids: list[str] | None = None, **options: Json
    ) -> list[str]:
        texts, metadatas, document_ids = _columns(documents)
        return await self.aadd_texts(texts, metadatas, ids=_listed(ids) or document_ids, **options)

    def _store(self, new: _NewDocuments, batches: list[list[list[float]]]) -> None:
        if new.records:
            self.collection.add(
                [np.asarray(vector, np.float32) for batch in batches for vector in batch],
                keys=list(new.records),
                metadata=list(new.records.values()),
                replace=True,
            )
            rows.follow_added_texts(self.collection, rows.PAGE_CONTENT)

    def delete(self, ids: list[str] | None = None, *, filter: Filter = None, **other: Json) -> bool:
        """Remove the documents that pass `filter`, among `ids` if given. A missing id is skipped.

        Raises InputError if neither is given, or for a filter that `Collection.remove` refuses.
        """
        refuse_unknown("delete", other, f"It takes ids and filter. {_FILTERS_NAME}")
        if ids is None and filter is None:
            raise InputError("Name the rows to delete: give ids, or a filter.")
        with self.collection.transaction():
            keys = None if ids is None else rows.present(self.collection, ids)
            if callable(filter):
                self.collection.remove(list(self._passing(filter, keys)))
            else:
                self.collection.remove(keys, where=filter)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        ids = as_ids(ids)
        records = rows.records_by_key(self.collection, rows.present(self.collection, ids))
        return [_document(key, records[key]) for key in ids if key in records]

    def similarity_search(self, query: str, k: int = 4, **options: Json) -> list[Document]:
        return self._relevant(self._vector(query, options), query, k, **options)

    async def asimilarity_search(self, query: str, k: int = 4, **options: Json) -> list[Document]:
        vector = await self._avector(query, options)
        return await asyncio.to_thread(self._relevant, vector, query, k, **options)

    def similarity_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        *,
        score_threshold: float | None = None,
        **options: Json,
    ) -> list[Document]:
        return self._relevant(embedding, None, k, score_threshold=score_threshold, **options)

    def similarity_search_with_score(self, query: str, k: int = 4, **options: Json) -> Scored:
        return self._scored(self._vector(query, options), query, k, **options)

    async def asimilarity_search_with_score(
        self, query: str, k: int = 4, **options: Json
    ) -> Scored:
        vector = await self._avector(query, options)
        return await asyncio.to_thread(self._scored, vector, query, k, **options)

    def similarity_search_with_score_by_vector(
        self, embedding: list[float], k: int = 4, filter: Filter = None, **options: Json
    ) -> Scored:
        """Return the k nearest documents that pass the filter, each with its distance."""
        return self._scored(embedding, None, k, filter=filter, **options)

    def _vector(self, query: str, options: Mapping[str, Json]) -> list[float] | None:
        return None if options.get("mode") == "keywords" else self._embedding.embed_query(query)

    async def _avector(self, query: str, options: Mapping[str, Json]) -> list[float] | None:
        is_needed = options.get("mode") != "keywords"
        return await self._embedding.aembed_query(query) if is_needed else None

    def _relevant(
        self, vector: list[float] | None, text: str | None, k: int, /, **options: Json
    ) -> list[Document]:
        """Return the documents of `_scored` that reach any `score_threshold`."""
        threshold = options.pop("score_threshold", None)
        least = 0.0 if threshold is None else as_share("score_threshold", threshold)
        relevance = self._select_relevance_score_fn()
        scored = self._scored(vector, text, k, **options)
        return [document for document, distance in scored if relevance(distance) >= least]

    def _scored(
        self, vector: list[float] | None, text: str | None, k: int, /, **options: Json
    ) -> Scored:
        """Return the k best documents for a vector, a text or both, each with its distance."""
        options.pop("verbose", None)  # A retriever obeys this itself, and still passes it on.
        passes, names = options.pop("filter", None), _SEARCH_OPTIONS + _TEXT_OPTIONS
        asked = {key: options.pop(key) for key in names if options.get(key) is not None}
        refuse_unknown(
            "The search",
            options,
            f"It takes filter, {', '.join(names)}, and score_threshold unless it returns "
            f"distances. {_FILTERS_NAME}",
        )
        if not as_count("k", k):
            return []
        has_words = text is not None and ("weight" in asked or self.collection.keywords)
        mode = asked.setdefault("mode", "hybrid" if has_words else "vectors")
        asked |= {"allow": list(self._passing(passes))} if callable(passes) else {"where": passes}
        is_by_metric = mode == "vectors" and "reranker" not in asked
        text = None if is_by_metric else text
        hits = self.collection.search(vector, k, text=text, rerank=mode == "vectors", **asked)
        metric, found = self.collection.metric, hits.to_dict()
        if is_by_metric:
            best = 1 if metric == "cosine" else 0
            distances = hits.scores if metric == "euclidean" else best - hits.scores
        else:
            relevances = _relevances(hits.scores, mode, "reranker" in asked)
            if mode == "hybrid" and "reranker" not in asked:
                # A hybrid score is relative, so alone it would let any best hit pass a threshold.
                for _, nearest in self._scored(vector, None, 1):
                    relevances *= self._select_relevance_score_fn()(nearest)
            distances = _DISTANCES[metric](relevances)
        documents = map(_document, found["keys"], found.get("metadata", ()))
        return list(zip(documents, distances.tolist(), strict=True))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Json
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self._varied(vector, query, k, fetch_k, lambda_mult, options)

    async def amax_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Json
    ) -> list[Document]:
        vector = await self._embedding.aembed_query(query)
        return await asyncio.to_thread(
            self._varied, vector, query, k, fetch_k, lambda_mult, options
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **options: Json,
    ) -> list[Document]:
        return self._varied(embedding, None, k, fetch_k, lambda_mult, options)

    def _varied(
        self,
        embedding: list[float],
        text: str | None,
        k: int,
        fetch_k: int,
        lambda_mult: float,
        options: Mapping[str, Json],
    ) -> list[Document]:
        k, lambda_mult = as_count("k", k), as_share("lambda_mult", lambda_mult)
        fetch_k = as_count("fetch_k", fetch_k)
        near, vectors = [], []
        for document in self._relevant(embedding, text, fetch_k, **options):
            if (vector := rows.vector_of(self.collection, str(document.id))) is not None:
                near.append(document)
                vectors.append(vector.tolist())
        picks = maximal_marginal_relevance(np.array(embedding), vectors, lambda_mult, k)
        return [near[place] for place in picks]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """Return the function that turns a distance into a relevance from 0 to 1.

        For unit vectors the relevance is the cosine, or 0 if the cosine is negative.
        """
        to_cosine = {
            "cosine": lambda distance: 1 - distance,
            "euclidean": lambda distance: 1 - distance**2 / 2,
            "dot": lambda distance: -distance,
        }[self.collection.metric]
        return lambda distance: min(1.0, max(0.0, to_cosine(distance)))

    def _passing(
        self, passes: Callable[[Document], bool], keys: list[str] | None = None
    ) -> Iterator[str]:
        """Yield the keys of the documents for which `passes` is true, among `keys` if given."""
        keys = self.collection.keys.tolist() if keys is None else keys
        for start in range(0, len(keys), _FILTERED_AT_ONCE):
            records = rows.records_by_key(self.collection, keys[start : start + _FILTERED_AT_ONCE])
            yield from (key for key, record in records.items() if passes(_document(key, record)))


def _relevances(scores: np.ndarray, mode: str, is_reranked: bool) -> np.ndarray:
    """Bring scores that are not the metric's to between 0 and 1.

    A reranker's go through the logistic function, and a score s of BM25 becomes s / (s + 1).
    """
    if is_reranked:
        return np.asarray((1 + np.tanh(scores / 2)) / 2)
    return scores / (scores + 1) if mode == "keywords" else scores.clip(0, 1)


class _NewDocuments(NamedTuple):
    ids: list[str]  # one for each text that was given
    records: dict[str, rows.Record]  # one for each distinct id
    batches: list[list[str]]  # the records' texts, as they are to be embedded


def _new_documents(
    texts: Iterable[str],
    metadatas: Metadatas,
    ids: Sequence[str | None] | None,
    batch_size: int | None = None,
    **other: Json,
) -> _NewDocuments:
    refuse_unknown("Adding", other, "It takes ids and batch_size.")
    texts = _listed(texts)
    fields, names = _listed(metadatas) or [None] * len(texts), _listed(ids) or [None] * len(texts)
    for name, given in (("metadatas", fields), ("ids", names)):
        if len(given) != len(texts):
            raise InputError(f"There are {len(given):,} {name} for {len(texts):,} texts.")
    if wrong := [metadata for metadata in fields if not isinstance(metadata, Mapping | None)]:
        raise InputError(
            f"metadatas holds {wrong[0]!r}; expected a list with a dict for each text."
        )
    if any(rows.PAGE_CONTENT in metadata for metadata in fields if metadata):
        raise InputError(f"A document's metadata has the field {rows.PAGE_CONTENT!r}. Rename it.")
    keys = as_ids(uuid.uuid4() if name in (None, "") else name for name in names)
    records = {
        key: {**(metadata or {}), rows.PAGE_CONTENT: text}
        for key, metadata, text in zip(keys, fields, texts, strict=True)
    }
    texts = [record[rows.PAGE_CONTENT] for record in records.values()]
    size = max(1, len(texts)) if batch_size is None else as_count("batch_size", batch_size, 1)
    batches = [texts[start : start + size] for start in range(0, len(texts), size)]
    return _NewDocuments(keys, records, batches)


def _listed(things: Iterable[Json] | None) -> list[Json]:
    """Return `things` as a list. A string gives a list of one item, and None an empty list."""
    return [things] if isinstance(things, str) else list(() if things is None else things)


def _columns(documents: Iterable[Document]) -> tuple[list[str], Metadatas, list[str | None]]:
    each = list(documents)
    return [d.page_content for d in each], [d.metadata for d in each], [d.id for d in each]


def _folder(settings: dict[str, Json]) -> PathLike:
    """Remove "path" from `settings` and return it. Raise InputError if it is missing."""
    if "path" not in settings:
        raise InputError("Name the collection's folder, as path=.")
    path: PathLike = settings.pop("path")
    return path


def _document(key: str, record: rows.Record) -> Document:
    text, metadata = rows.text_and_metadata(record)
    return Document(text, id=key, metadata=metadata)

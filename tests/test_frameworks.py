"""The vector stores for LangChain and LlamaIndex."""

import asyncio

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests.vectorstores import VectorStoreIntegrationTests
from llama_index.core import Document as LlamaDocument
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, SimpleVectorStore
from llama_index.core.vector_stores.types import VectorStoreQuery
from oracles import clustered

from eigenpack import langchain, llama_index

FAKE = DeterministicFakeEmbedding(size=6)


class TestLangChainsOwnSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        return langchain.EigenpackVectorStore(self.get_embeddings(), tmp_path)


def test_langchain_answers_as_its_own_store_does(tmp_path):
    documents = [
        Document(f"text {n}", id=str(n), metadata={"n": n, "text": "x"}) for n in range(30)
    ]
    ours = langchain.EigenpackVectorStore.from_documents(documents, FAKE, path=tmp_path)
    theirs = InMemoryVectorStore.from_documents(documents, FAKE)

    def some(document):
        return document.metadata["n"] >= 20 or document.metadata["n"] in (1, 2)

    expected, cosines = zip(*theirs.similarity_search_with_score("a", 9, filter=some), strict=True)
    for each in (some, {"$or": [{"n": {"$gte": 20}}, {"n": {"$in": [1, 2]}}]}):
        found, distances = zip(*ours.similarity_search_with_score("a", 9, filter=each), strict=True)
        assert found == expected
        np.testing.assert_allclose(distances, 1 - np.array(cosines), atol=1e-6)
    scored = asyncio.run(ours.asimilarity_search_with_relevance_scores("a", 9, filter=some))
    np.testing.assert_allclose([s for _, s in scored], np.maximum(cosines, 0), atol=1e-6)
    diverse = asyncio.run(ours.as_retriever(search_type="mmr").ainvoke("a"))
    assert diverse == theirs.max_marginal_relevance_search("a") != theirs.similarity_search("a")
    ours.delete(["0", "1", "20", "none"], filter=some)
    ours.delete(filter={"n": {"$gt": 2}})
    assert ours.collection.keys.tolist() == ["0", "2"]
    with pytest.raises(ValueError, match="not `where`"):
        ours.delete(["0"], where={"n": 9})
    ours.delete("02")
    assert len(ours.collection) == 2
    with pytest.raises(ValueError, match="Name the rows"):
        ours.delete()


class Embedding(MockEmbedding):
    def _get_text_embedding(self, text):
        return FAKE.embed_query(text.split("\n")[-1])

    _get_query_embedding = _get_text_embedding


def test_llama_index_builds_reopens_filters_and_deletes(tmp_path):
    documents = [LlamaDocument(text=f"text {n}", id_=f"d{n}", metadata={"n": n}) for n in range(6)]
    context = StorageContext.from_defaults(vector_store=llama_index.EigenpackVectorStore(tmp_path))
    VectorStoreIndex.from_documents(documents, context, embed_model=Embedding(6))
    store = llama_index.EigenpackVectorStore(tmp_path)
    index = VectorStoreIndex.from_vector_store(store, Embedding(6))

    def found(**options):
        hits = index.as_retriever(similarity_top_k=9, **options).retrieve("text 3")
        return [hit.node.ref_doc_id for hit in hits], hits

    best = found()[1][0]
    assert (best.text, best.metadata, best.score) == ("text 3", {"n": 3}, pytest.approx(1))
    assert sorted(found(filters=MetadataFilters(filters=[one("n", "<", 2)]))[0]) == ["d0", "d1"]
    assert found(vector_store_query_mode="mmr")[0] != found()[0]
    index.delete_ref_doc("d3")
    asyncio.run(store.adelete("d4"))
    store.delete_nodes([], None)
    assert sorted(found()[0]) == ["d0", "d1", "d2", "d5"]
    assert len(store.get_nodes(filters=MetadataFilters(filters=[one("n", ">", 0)]))) == 3
    store.clear()
    assert found()[0] == []


def one(key, operator, value):
    return MetadataFilter(key=key, operator=operator, value=value)


FILTERS = [
    *(one("n", operator, 2) for operator in ("==", "!=", "<", "<=", ">", ">=")),
    *(one("n", operator, [1, 3]) for operator in ("in", "nin")),
    *(one("tags", operator, ["a", "b"]) for operator in ("any", "all")),
    one("tags", "contains", "b"),
    one("title", "text_match", "Sea"),
    one("title", "text_match_insensitive", "sea"),
    *(one(key, "is_empty", None) for key in ("n", "tags", "title")),
]


def test_llama_indexs_filters_mean_what_they_do_in_its_own_store(tmp_path):
    nodes = []
    for n, row in enumerate(clustered(40, 6).tolist()):
        own = {
            "n": n % 5,
            "tags": list("abc"[n % 2 : n % 4]),
            "title": ["A Sea", "seas", ""][n % 3],
        }
        nodes.append(TextNode(id_=str(n), embedding=row, metadata=own if n % 7 else {}))
    ours, theirs = llama_index.EigenpackVectorStore(tmp_path), SimpleVectorStore()
    assert asyncio.run(ours.async_add(nodes)) == theirs.add(nodes)
    for first, second in zip(FILTERS, FILTERS[5:] + FILTERS[:5], strict=True):
        for parts, how in (([first], "and"), *(([first, second], h) for h in ("and", "or", "not"))):
            query = VectorStoreQuery(
                [1.0] * 6, 40, filters=MetadataFilters(filters=parts, condition=how)
            )
            assert ours.query(query).ids == theirs.query(query).ids, query.filters

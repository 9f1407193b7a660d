"""The LlamaIndex store, against LlamaIndex's own `SimpleVectorStore`."""

import asyncio
import copy
import pickle
import random
import shutil

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from llama_index.core import Document, StorageContext, VectorStoreIndex, load_index_from_storage
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.indices.query.embedding_utils import get_top_k_mmr_embeddings
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import (
    ImageNode,
    IndexNode,
    NodeRelationship,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, SimpleVectorStore
from llama_index.core.vector_stores.types import FilterOperator, VectorStoreQuery
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

import eigenpack as ep
from eigenpack.llama_index import EigenpackVectorStore

FAKE = DeterministicFakeEmbedding(size=6)
ASKED = FAKE.embed_query("a question")


class Embedding(MockEmbedding):
    def _get_text_embedding(self, text):
        return FAKE.embed_query(text.split("\n")[-1])

    _get_query_embedding = _get_text_embedding

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


@pytest.fixture
def store(tmp_path):
    return EigenpackVectorStore(tmp_path / "store")


def node(key, document=None, **metadata):
    source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=document)} if document else {}
    vector = FAKE.embed_query(key)
    return TextNode(id_=key, text=key, embedding=vector, metadata=metadata, relationships=source)


def where(key, operator, value):
    return MetadataFilters(filters=[MetadataFilter(key=key, operator=operator, value=value)])


def found(store, **fields):
    return store.query(VectorStoreQuery(ASKED, **{"similarity_top_k": 99, **fields})).ids


def test_a_documents_id_is_matched_letter_for_letter(store):
    documents = ["2024-03-09", "2024-03-09 14:30 standup.md", "2024-3-9", "2024-03-09T00:00", "7"]
    store.add([node(f"n{n}", document) for n, document in enumerate(documents)])
    assert found(store, doc_ids=["2024-03-09"]) == ["n0"]
    store.delete("2024-03-09")
    store.delete("07")
    assert store.client.keys.tolist() == ["n1", "n2", "n3", "n4"]
    for wrong in (None, ["7"]):
        with pytest.raises(ep.InputError, match="one document"):
            store.delete(wrong)


def mixed_nodes():
    return [
        *(TextNode(id_=f"t{n}", text=f"text {n}") for n in range(5)),
        IndexNode(id_="i0", text="a summary", index_id="t0"),
        IndexNode(id_="i1", text="another", index_id="t1"),
        ImageNode(id_="p", text="a picture"),
    ]


def indexed(store, nodes):
    context = StorageContext.from_defaults(vector_store=store)
    return VectorStoreIndex(nodes, storage_context=context, embed_model=Embedding(6))


def retrieved(index, **options):
    make = (lambda **o: VectorIndexRetriever(index, **o)) if options else index.as_retriever
    return [hit.node_id for hit in make(similarity_top_k=99, **options).retrieve("text 3")]


@pytest.mark.parametrize("kept", [slice(6), slice(None), slice(5, None)], ids=str)
def test_index_nodes_and_image_nodes_hide_no_others(kept, store, tmp_path):
    ours, theirs = (indexed(each, mixed_nodes()[kept]) for each in (store, SimpleVectorStore()))
    expected = retrieved(theirs)
    assert retrieved(ours) == expected
    hits = asyncio.run(ours.as_retriever(similarity_top_k=99).aretrieve("text 3"))
    assert [hit.node_id for hit in hits] == expected

    ours.storage_context.persist(tmp_path / "index")
    reopened = EigenpackVectorStore(store.path)
    context = StorageContext.from_defaults(persist_dir=tmp_path / "index", vector_store=reopened)
    assert retrieved(load_index_from_storage(context, embed_model=Embedding(6))) == expected

    bare = VectorStoreIndex.from_vector_store(EigenpackVectorStore(store.path), Embedding(6))
    for index in (bare, theirs):
        index.insert_nodes([IndexNode(id_="late", text="late", index_id="t2")])
    assert retrieved(bare) == retrieved(theirs)
    bare.delete_nodes(["late"])
    assert retrieved(bare) == expected


def test_node_ids_that_a_user_chose_are_obeyed(store):
    ours, theirs = indexed(store, mixed_nodes()), indexed(SimpleVectorStore(), mixed_nodes())
    reopened = VectorStoreIndex.from_vector_store(EigenpackVectorStore(store.path), Embedding(6))
    for ids in (["t1", "t2"], ["i0"], ["i0", "i1", "p", "t4"], ["gone"], ["gone", "too", "all"]):
        for index in (ours, reopened):
            assert retrieved(index, node_ids=ids) == retrieved(theirs, node_ids=ids)
    for ids in ([], ["i0", "i1", "p"]):
        assert found(store, node_ids=ids) == found(theirs.vector_store, node_ids=ids)
    assert found(store, doc_ids=[]) == []


TEXTS = ["", "a", "ab", "java", "JavaScript", "x" * 300]
DATES = ["2024-03-09", "2024-3-9", "2024-03-09 14:30 standup.md", "2024-03-09T00:00:00"]
NUMBERS = [0, 1, 2, 2.0, -1.5, 2**53 + 1, 2**53]
LISTS = [[], ["a"], ["a", "java"], ["java", "a"], ["JavaScript"], [2], [0, 2], DATES[:1]]
FIELDS = {
    "text": TEXTS,
    "day": DATES,
    "number": [*NUMBERS, True, False],
    "list": LISTS,
    "any": [*TEXTS, *NUMBERS, *LISTS, None],
}


def drawn_filter(rng):
    key, operator = rng.choice([*FIELDS]), rng.choice([*FilterOperator]).value
    if operator in ("in", "nin", "any", "all"):
        value = rng.choice([*LISTS, DATES[1:3], [1], [2.0, -1.5]])
    elif operator in ("==", "!="):
        value = rng.choice([*(own for own in FIELDS[key] if type(own) is not bool), None])
    elif operator in ("<", "<=", ">", ">="):  # Dates are compared as dates, on purpose.
        key = rng.choice(["text", "number"])
        value = rng.choice(TEXTS if key == "text" else NUMBERS)
    else:
        value = rng.choice([*TEXTS, DATES[0], *([2] if operator == "contains" else [])])
    return MetadataFilter(key=key, operator=operator, value=value)


@pytest.mark.parametrize("seed", range(3))
def test_drawn_filters_pass_what_they_pass_in_its_own_store(seed, store):
    rng, theirs = random.Random(seed), SimpleVectorStore()
    nodes = [
        node(f"n{n}", **{key: rng.choice(own) for key, own in FIELDS.items() if rng.random() < 0.8})
        for n in range(60)
    ]
    assert store.add(nodes) == theirs.add(nodes)
    compared = 0
    for _ in range(200):
        tests = [drawn_filter(rng) for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 3]))]
        filters = MetadataFilters(filters=tests, condition=rng.choice(["and", "or", "not", None]))
        ids = rng.choice([None, None, [f"n{n}" for n in rng.sample(range(70), 30)]])
        passes = build_metadata_filter_fn(theirs.data.metadata_dict.get, filters)
        comparable = []
        for own in nodes:
            try:
                passes(own.node_id)
                comparable.append(own.node_id)
            except TypeError:  # Its own store fails on a field of another type.
                pass
        if len(comparable) < len(nodes):
            ids = [key for key in ids or comparable if key in comparable]
        expected = found(theirs, filters=filters, node_ids=ids)
        assert found(store, filters=filters, node_ids=ids) == expected, filters
        if rng.random() < 0.2:
            assert {own.node_id for own in store.get_nodes(ids, filters)} == {*expected}, filters
        compared += bool(expected)
        if tests and rng.random() < 0.05:
            store.delete_nodes(ids, filters)
            assert {*store.client.keys} == {own.node_id for own in nodes} - {*expected}, filters
            store.add(nodes)
    assert compared > 100


@pytest.mark.parametrize(
    ("operator", "value", "expected"),
    [("==", ["a", "b"], "x"), ("==", [], "z"), ("!=", ["a"], "wxz"), ("!=", [], "wxy")],
)
def test_lists_are_compared_whole(operator, value, expected, store):
    store.add([node("w"), node("x", tags=["a", "b"]), node("y", tags=["a"]), node("z", tags=[])])
    assert sorted(found(store, filters=where("tags", operator, value))) == [*expected]


def test_filters_nest(store):
    store.add([node(str(n), n=n) for n in range(5)])
    ends = MetadataFilters(filters=[where("n", "<", 1), where("n", ">", 3)], condition="or")
    nothing = MetadataFilters(filters=[MetadataFilters(filters=[])], condition="not")
    inner = MetadataFilters(filters=[ends, nothing, where("n", "==", 2)], condition="not")
    assert sorted(found(store, filters=inner)) == ["1", "3"]


def test_a_mistyped_or_empty_filter_deletes_nothing(store):
    store.add([node("a", tenant="x"), node("b", tenant="y")])
    negated = MetadataFilters(filters=[where("tenat", "==", "x")], condition="not")
    for filters in (
        where("tenat", "!=", "x"),
        where("tenat", "nin", ["x"]),
        where("tenat", "nin", []),
        where("tenat", "is_empty", None),
        negated,
    ):
        with pytest.raises(ep.InputError, match="tenat"):
            store.delete_nodes(filters=filters)
    for filters in (None, MetadataFilters(filters=[])):
        with pytest.raises(ep.InputError, match="clear"):
            store.delete_nodes(filters=filters)
    store.delete_nodes(filters=where("tenat", "==", "x"))
    assert len(store.client) == 2


@pytest.mark.parametrize("threshold", [None, 0.2, 0.9, 1.0])
def test_marginal_relevance_is_its_own_stores(threshold, store, tmp_path):
    nodes, theirs = [node(f"n{n}", n=n) for n in range(80)], SimpleVectorStore()
    by_dot = EigenpackVectorStore(tmp_path / "dot", metric="dot")
    for each in (store, theirs, by_dot):
        each.add(nodes)
    query = VectorStoreQuery(ASKED, 7, mode="mmr", filters=where("n", "<", 70))
    ours, expected = (each.query(query, mmr_threshold=threshold) for each in (store, theirs))
    assert ours.ids == expected.ids
    np.testing.assert_allclose(ours.similarities, expected.similarities, atol=1e-5)
    query.mmr_threshold = threshold
    vectors = [own.embedding for own in nodes[:70]]
    scores, rows = get_top_k_mmr_embeddings(ASKED, vectors, np.dot, 7, mmr_threshold=threshold)
    assert by_dot.query(query).ids == [f"n{row}" for row in rows]
    np.testing.assert_allclose(by_dot.query(query).similarities, scores, atol=1e-5)


def test_small_and_degenerate_queries(store, tmp_path):
    assert found(store) == found(store, mode="mmr") == store.get_nodes() == []
    by_distance = EigenpackVectorStore(tmp_path / "far", metric="euclidean")
    for each in (store, by_distance):
        each.add([node("a question"), node("b"), node("c")])
        assert found(each, similarity_top_k=None) == found(each, similarity_top_k=0) == found(each)
        diverse = found(each, mode="mmr")
        assert (diverse[0], sorted(diverse)) == ("a question", ["a question", "b", "c"])
    assert [own.node_id for own in store.get_nodes(["c", "none", "b", "c"])] == ["c", "b"]
    assert store.get_nodes([]) == []


def test_every_argument_is_obeyed_or_refused(store):
    store.add([node("a", "d", tenant="x"), node("b", "d", tenant="y")])
    unused = ("alpha", "sparse_top_k", "hybrid_top_k", "embedding_field", "output_fields")
    query, only_x = VectorStoreQuery(ASKED, 9), where("tenant", "==", "x")
    for name, call in [
        ("namespace", lambda: store.add([node("c")], namespace="x")),
        ("namespace", lambda: asyncio.run(store.async_add([node("c")], namespace="x"))),
        ("filters", lambda: store.delete("d", filters=only_x)),
        ("filters", lambda: asyncio.run(store.adelete("d", filters=only_x))),
        ("where", lambda: store.delete_nodes(["a", "b"], where={"tenant": "x"})),
        ("filter", lambda: asyncio.run(store.adelete_nodes(["a", "b"], filter=only_x))),
        ("where", lambda: store.query(query, where={"tenant": "x"})),
        ("filters", lambda: asyncio.run(store.aquery(query, filters=only_x))),
        ("mmr_threshold", lambda: store.query(query, mmr_threshold=0.2)),
        ("mmr_threshold", lambda: found(store, mode="mmr", mmr_threshold=2)),
        ("effort", lambda: store.query(query, effort=-1)),
        ("MetadataFilters", lambda: found(store, filters={"tenant": "x"})),
        ("a list", lambda: found(store, filters=where("tenant", "in", "xy"))),
        ("text", lambda: found(store, filters=where("tenant", "text_match", ["x"]))),
        ("hybrid", lambda: found(store, mode="hybrid")),
        *((field, lambda field=field: found(store, **{field: 1})) for field in unused),
    ]:
        with pytest.raises(ep.InputError, match=name):
            call()
    assert store.query(query, effort=2, namespace=None).ids == found(store)
    assert store.client.keys.tolist() == ["a", "b"]


def test_the_frameworks_own_calls_work(store):
    def documents(*texts):
        return [Document(text=text, id_=f"d{n}") for n, text in enumerate(texts)]

    def texts():
        return sorted(own.get_content() for own in store.get_nodes())

    index = VectorStoreIndex.from_documents(
        documents("a", "b"),
        StorageContext.from_defaults(vector_store=store),
        embed_model=Embedding(6),
        insert_batch_size=1,
        transformations=[Embedding(6)],
    )
    index.insert_nodes([node("n", tenant="x")], show_progress=False)
    index.delete_nodes(["n"], filters=where("tenant", "==", "y"))
    assert texts() == ["a", "b", "n"]
    store.clear()
    splitter = TokenTextSplitter(tokenizer=str.split)
    pipeline = IngestionPipeline(
        transformations=[splitter, Embedding(6)], vector_store=store, docstore=SimpleDocumentStore()
    )
    pipeline.run(documents=documents("a", "b"))
    pipeline.run(documents=documents("a", "changed"))
    assert texts() == ["a", "changed"]


def test_a_store_is_serialised_by_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = EigenpackVectorStore("store", metric="dot")
    store.add([node("a")])
    monkeypatch.chdir(tmp_path / "store")
    for other in (
        EigenpackVectorStore.from_dict(store.to_dict()),
        EigenpackVectorStore.from_json(store.to_json()),
        pickle.loads(pickled := pickle.dumps(store)),
        copy.deepcopy(store),
    ):
        assert (found(other), other.client.metric, other.stores_text) == (["a"], "dot", True)
    monkeypatch.chdir(tmp_path)
    shutil.move("store", "moved")
    with pytest.raises(FileNotFoundError):
        pickle.loads(pickled)


def test_hybrid_and_sparse_queries_find_words(tmp_path):
    def index(**settings):
        store = EigenpackVectorStore(tmp_path, **settings)
        return VectorStoreIndex.from_vector_store(store, Embedding(6))

    def found(index, **options):
        return [hit.node_id for hit in index.as_retriever(**options).retrieve("what is E4711?")]

    texts = [*(f"text {n}" for n in range(8)), "error E4711 arose"]
    (plain := index()).insert_nodes([TextNode(text=text, id_=text) for text in texts])
    with pytest.raises(ep.InputError, match="keywords=True"):
        found(plain, vector_store_query_mode="hybrid")
    (worded := index(keywords=True)).insert_nodes([TextNode(text="what next", id_="later")])
    assert found(worded, vector_store_query_mode="hybrid")[0] == texts[-1]
    assert found(worded, vector_store_query_mode="hybrid", alpha=1) == found(worded)
    assert found(worded, vector_store_query_mode="sparse", sparse_top_k=5) == [texts[-1], "later"]
    assert worded.vector_store.get_nodes(["later"])[0].metadata == {}


@pytest.mark.parametrize(("made", "opened"), [("text", None), ("text", True), (None, True)])
def test_added_nodes_join_the_keywords_of_eigenpacks_own_rows(made, opened, tmp_path):
    with ep.Collection(tmp_path, keywords=made) as docs:
        docs.add(ASKED, keys=["own"], metadata={"text": "a zebra"})
    store = EigenpackVectorStore(tmp_path, keywords=opened)
    store.add([TextNode(text="another striped zebra", id_="added", embedding=ASKED)])
    query = VectorStoreQuery(query_str="zebra", mode="sparse", similarity_top_k=9)
    assert store.query(query).ids == ["own", "added"]

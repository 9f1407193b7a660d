"""The LangChain store, against LangChain's own `InMemoryVectorStore`."""

import asyncio
import datetime
import itertools
import random

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, aindex, index
from langchain_core.vectorstores import InMemoryVectorStore

import eigenpack as ep
from eigenpack.langchain import EigenpackVectorStore

FAKE = DeterministicFakeEmbedding(size=6)
ASKED = FAKE.embed_query("a question")
TENANTS = [Document(f"text {n}", id=str(n), metadata={"tenant": "ab"[n % 2]}) for n in range(8)]


@pytest.fixture
def store(tmp_path):
    return EigenpackVectorStore(FAKE, tmp_path / "store")


def ids(documents):
    return [document.id for document in documents]


def test_contains_is_membership_in_a_list_and_a_substring_of_text(store):
    tags = [["javascript"], ["java"], "a javelin", "in java", ["2024-3-9"]]
    store.add_texts([*"abcde"], [{"tags": own} for own in tags], ids=[*"abcde"])
    store.delete(filter={"tags": {"$contains": "java"}})
    store.delete(filter={"tags": {"$contains": "2024-03-09"}})
    assert store.collection.keys.tolist() == [*"ace"]


@pytest.mark.parametrize("name", ["filters", "expr", "where_document", "where", "namespace"])
def test_other_stores_arguments_are_refused(name, store):
    store.add_documents(TENANTS)
    given = {name: {"tenant": "a"}}
    for call in (
        lambda: store.similarity_search("a", **given),
        lambda: store.similarity_search_by_vector(ASKED, **given),
        lambda: store.similarity_search_with_score("a", **given),
        lambda: store.similarity_search_with_relevance_scores("a", **given),
        lambda: store.max_marginal_relevance_search("a", **given),
        lambda: store.as_retriever(search_kwargs=given).invoke("a"),
        lambda: store.delete(["0", "1"], **given),
        lambda: store.add_texts(["a"], **given),
        lambda: store.add_documents([Document("a")], **given),
        lambda: asyncio.run(store.asimilarity_search("a", **given)),
        lambda: asyncio.run(store.asimilarity_search_with_score("a", **given)),
        lambda: asyncio.run(store.amax_marginal_relevance_search("a", **given)),
        lambda: asyncio.run(store.adelete(["0", "1"], **given)),
        lambda: asyncio.run(store.aadd_documents([Document("a")], **given)),
    ):
        with pytest.raises(ep.InputError, match=f"given '{name}'"):
            call()
    assert store.get_by_ids(store.collection.keys) == TENANTS
    assert store.similarity_search("a", **{name: None}) == store.similarity_search("a")


def test_score_threshold_is_the_least_relevance(store):
    theirs = InMemoryVectorStore(FAKE)
    assert store.add_documents(TENANTS) == theirs.add_documents(TENANTS)
    near = [own for own, cosine in theirs.similarity_search_with_score("a", 8) if cosine >= 0.1]
    assert 0 < len(near) < 8
    for how in ("similarity", "similarity_score_threshold", "mmr"):
        options = {"k": 8, "score_threshold": 0.1}
        found = store.as_retriever(search_type=how, search_kwargs=options).invoke(
            "a", verbose=False
        )
        assert sorted(ids(found)) == sorted(ids(near))
    for call in (
        lambda: store.similarity_search_with_score("a", score_threshold=0.1),
        lambda: store.similarity_search("a", score_threshold=1.5),
        lambda: store.delete(["0"], score_threshold=0.1),
    ):
        with pytest.raises(ep.InputError, match="score_threshold"):
            call()


def test_the_collections_own_options_are_obeyed(store):
    store.add_documents(TENANTS)
    for options in ({"group_by": "tenant"}, {"diversity": 0.9}):
        expected = store.collection.search(ASKED, 4, **options).keys.tolist()
        assert ids(store.similarity_search_by_vector(ASKED, **options)) == expected
        assert expected != ids(store.similarity_search_by_vector(ASKED))


def test_a_mistyped_or_empty_filter_deletes_nothing(store):
    store.add_documents(TENANTS)
    for wrong in ({"$not": {"tenat": "a"}}, {}, {"tenant": {"$like": "a"}}, {"tenant": {}}, "a"):
        with pytest.raises(ep.InputError):
            store.delete(filter=wrong)
    store.delete([], filter={"tenant": "a"})
    store.delete([], filter=lambda document: True)
    assert len(store.collection) == 8


class Counting(DeterministicFakeEmbedding):
    calls: list

    def embed_documents(self, texts):
        self.calls.append(len(texts))
        if "bad" in texts:
            raise ConnectionError
        return super().embed_documents(texts)

    async def aembed_documents(self, texts):
        self.calls.append(f"async {len(texts)}")
        return super().embed_documents(texts)

    async def aembed_query(self, text):
        self.calls.append("async query")
        return self.embed_query(text)


def test_batch_size_bounds_each_call_of_the_model(tmp_path):
    model = Counting(size=6, calls=[])
    store = EigenpackVectorStore.from_documents(TENANTS, model, path=tmp_path, batch_size=3)
    assert (model.calls, store.get_by_ids(ids(TENANTS))) == ([3, 3, 2], TENANTS)
    assert store.similarity_search("text 7", 1) == TENANTS[7:]
    with pytest.raises(ConnectionError):
        store.add_texts(["good", "bad"], batch_size=1)
    assert len(store.collection) == 8


async def test_async_calls_use_the_models_own(tmp_path):
    model = Counting(size=6, calls=[])
    store = await EigenpackVectorStore.afrom_documents(TENANTS, model, path=tmp_path, batch_size=5)
    for how in ("similarity", "similarity_score_threshold", "mmr"):
        assert await store.asearch("text 2", how, k=1, score_threshold=0.5) == TENANTS[2:3]
    assert model.calls == ["async 5", "async 3", *["async query"] * 3]


@pytest.mark.filterwarnings("ignore:Using SHA-1")
def test_the_indexing_api_keeps_it_as_it_keeps_its_own_store(store):
    def run(each):
        manager, options = InMemoryRecordManager("n"), {"cleanup": "full", "batch_size": 3}
        first = index(TENANTS, manager, each, **options)
        second = asyncio.run(aindex([*TENANTS[2:], Document("new")], manager, each, **options))
        return first, second, each.similarity_search("a", 99)

    assert run(store) == run(InMemoryVectorStore(FAKE))


VALUES = [1, 2.5, "a", None, True, [], ["a"], {"b": [1]}, datetime.date(2024, 3, 9), float("inf")]


@pytest.mark.parametrize("seed", range(3))
def test_drawn_calls_answer_as_its_own_store_does(seed, store):
    rng, theirs = random.Random(seed), InMemoryVectorStore(FAKE)
    names = [*map(str, range(12)), "2024-03-09", "2024-3-9", "é"]

    for step in range(60):
        some, k, least = rng.choices(names, k=rng.randrange(5)), rng.randrange(7), rng.randrange(4)
        documents = [
            Document(
                f"{step} {n}",
                id=key,
                metadata={"n": rng.randrange(4), rng.choice(["v", "text"]): rng.choice(VALUES)},
            )
            for n, key in enumerate(some)
        ]
        given = rng.choice([{}, {"ids": None}, {"ids": []}, {"ids": some[::-1]}])
        assert store.add_documents(documents, **given) == theirs.add_documents(documents, **given)
        if rng.random() < 0.3:
            gone = rng.choices(names, k=rng.randrange(3))
            store.delete(gone)
            theirs.delete(gone)
        asked = rng.choices(names, k=4)
        assert store.get_by_ids(asked) == theirs.get_by_ids(asked)

        def passes(document, least=least):
            return document.metadata["n"] >= least

        chosen, mmr = (
            rng.choice([passes, {"n": {"$gte": least}}]),
            (k, rng.randrange(9), rng.random()),
        )
        ours = store.similarity_search_with_score_by_vector(ASKED, k, chosen)
        expected = theirs.similarity_search_with_score_by_vector(ASKED, k, passes)
        assert [own for own, _ in ours] == [own for own, _ in expected]
        np.testing.assert_allclose([1 - d for _, d in ours], [c for _, c in expected], atol=1e-5)
        diverse = store.max_marginal_relevance_search("a", *mmr, filter=chosen)
        assert diverse == theirs.max_marginal_relevance_search("a", *mmr, filter=passes)


def test_metadatas_must_be_a_list_of_dicts(store):
    with pytest.raises(ep.InputError, match="a dict for each text"):
        store.add_texts(["a"], {"tenant": "a"})


def test_an_empty_id_is_none(store):
    keys = store.add_texts(["a", "b", "c"], ids=["", "", "c"])
    assert [own.page_content for own in store.get_by_ids(keys)] == ["a", "b", "c"]


def test_rows_that_go_in_the_middle_of_a_call_are_left_out(store, monkeypatch):
    store.add_documents(TENANTS)
    get, records, misses = ep.Collection.get, ep.Collection.records, itertools.count()

    def get_but_for_one(self, keys=None, **options):
        if "3" in keys:  # as if another process kept adding and removing it
            assert next(misses) < 5, "The store tries again without end."
            raise KeyError("3")
        return get(self, keys, **options)

    def records_after_a_removal(self, *arguments, **options):
        if "5" in self:
            self.remove("5")
        return records(self, *arguments, **options)

    monkeypatch.setattr(ep.Collection, "get", get_but_for_one)
    assert sorted(ids(store.max_marginal_relevance_search("a", 8))) == [*"0124567"]
    monkeypatch.setattr(ep.Collection, "records", records_after_a_removal)
    assert store.get_by_ids(ids(TENANTS)) == [*TENANTS[:5], *TENANTS[6:]]


def test_keywords_make_a_search_by_text_hybrid(tmp_path):
    plain = EigenpackVectorStore(FAKE, tmp_path)
    plain.add_documents([*TENANTS, Document("error E4711 arose", id="e", metadata={"tenant": "b"})])
    with pytest.raises(ep.InputError, match="needs keywords"):
        plain.similarity_search("E4711", mode="hybrid")
    store, asked = EigenpackVectorStore(FAKE, tmp_path, keywords=True), "what is E4711?"
    by_vector = ids(store.similarity_search_by_vector(FAKE.embed_query(asked)))
    assert ids(store.similarity_search(asked, mode="vectors")) == by_vector != ["e"]
    assert ids(store.similarity_search(asked, weight=1)) == by_vector
    assert ids(store.similarity_search(asked, mode="keywords")) == ["e"]
    assert ids(asyncio.run(store.asimilarity_search(asked, 1))) == ["e"]
    assert ids(store.max_marginal_relevance_search(asked, 1, 1)) == ["e"]
    assert "e" not in ids(
        store.as_retriever(search_kwargs={"filter": {"tenant": "a"}}).invoke(asked)
    )
    documents, relevances = zip(
        *store.similarity_search_with_relevance_scores(asked, 9), strict=True
    )
    expected = store.collection.search(FAKE.embed_query(asked), 9, text=asked)
    ((_, nearest),) = store.similarity_search_with_relevance_scores(asked, 1, mode="vectors")
    assert ids(documents) == expected.keys.tolist()
    assert relevances == pytest.approx(expected.scores * nearest)
    assert store.similarity_search("absent", score_threshold=0.99) == []
    pages = [
        store.similarity_search_with_score("text 3", 1, mode="keywords", offset=n) for n in (0, 1)
    ]
    assert pages[0][0][1] < pages[1][0][1]


@pytest.mark.parametrize(("made", "opened"), [("text", None), ("text", True), (None, True)])
def test_added_documents_join_the_keywords_of_eigenpacks_own_rows(made, opened, tmp_path):
    with ep.Collection(tmp_path, keywords=made) as docs:
        docs.add(ASKED, keys=["own"], metadata={"text": "a zebra"})
    store = EigenpackVectorStore(FAKE, tmp_path, keywords=opened)
    store.add_texts(["another striped zebra"], ids=["added"])
    assert ids(store.similarity_search("zebra", mode="keywords")) == ["own", "added"]

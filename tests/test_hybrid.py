"""Hybrid search, rerankers and snippets, in every store."""

import numpy as np
import pytest
from keyword_oracle import bm25, prose, word
from oracles import clustered, scores
from samples import sentences

import eigenpack as ep

ROWS, TEXTS = clustered(3000, 8), prose(3000)
TEXTS[77] += " Errno E4711 in os.path.join"
COLUMNS = {"text": TEXTS, "group": np.arange(3000) % 7}
VECTOR, QUESTION = ROWS[5] + 0.1, f"{word(30)} {word(200)} {word(2)}"


@pytest.fixture(scope="module", params=["index", "collection", "shards"])
def store(request, tmp_path_factory):
    folder, vectors = tmp_path_factory.mktemp("hybrid"), ep.Vectors(ROWS, metadata=COLUMNS)
    options = {"keywords": "text", "metric": "euclidean"}
    if request.param == "collection":
        (docs := ep.Collection(folder, **options)).add(vectors)
        return docs
    if request.param == "shards":
        return ep.pack_shards(vectors, folder, shards=3, exact=True, **options)
    return ep.pack(vectors, exact=True, **options)


def scaled(found):
    """The best 50 of a side's scores, from 1 down to 0.01."""
    best = sorted(found.values(), reverse=True)
    shares = {key: (score - best[49]) / (best[0] - best[49]) for key, score in found.items()}
    return {key: 0.01 + 0.99 * share for key, share in shares.items() if share >= 0}


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_a_fixed_weight_blends_each_sides_scaled_scores(store, weight):
    near = scaled(dict(enumerate(-scores(ROWS, VECTOR[None], "euclidean")[0])))
    matched = scaled(bm25(dict(enumerate(TEXTS)), f"{word(30)} {word(200)} {word(2)}"))
    expected = [weight * near.get(n, 0) + (1 - weight) * matched.get(n, 0) for n in range(3000)]
    hits = store.search(VECTOR, text=QUESTION, weight=weight)
    np.testing.assert_allclose(hits.scores, np.sort(expected)[::-1][:10], atol=2e-3)
    np.testing.assert_allclose(hits.scores, np.take(expected, hits.keys), atol=2e-3)


def test_the_side_that_has_found_something_leads(store):
    nearest = store.search(VECTOR, 3).keys.tolist()
    for vague in ("", "?! :(", "words that no row has", f"{word(0)} {word(1)}"):
        assert store.search(VECTOR, 1, text=vague).keys.tolist() == nearest[:1]
    longest = max(range(3000), key=lambda row: len(set(TEXTS[row].split())))
    assert store.search(VECTOR, 1, text=TEXTS[longest]).keys.tolist() == [longest]


@pytest.mark.parametrize("text", ["E4711", "e4711?", f"{QUESTION} os.path.join {word(9)}"])
def test_a_rare_identifier_comes_first_unless_its_row_is_left_out(store, text):
    hits = store.search(VECTOR, text=text)
    assert hits.keys[0] == 77
    assert 0 <= hits.scores.min() <= hits.scores.max() <= 1
    for options in ({"exclude": [77]}, {"where": {"group": 1}}, {"allow": range(70)}):
        assert 77 not in store.search(VECTOR, text=text, **options).keys


def test_a_batch_gives_what_each_query_does_alone(store):
    texts, filters = [QUESTION, "E4711", "", f'"{word(0)} {word(1)}"'], [{"group": [0, 3]}, {}] * 2
    batch = store.search(ROWS[:4], text=texts, where=filters).to_dict()
    for query, (text, where) in enumerate(zip(texts, filters, strict=True)):
        alone = store.search(ROWS[query], text=text, where=where).to_dict()
        assert (alone["keys"], alone["scores"]) == (
            batch["keys"][query],
            pytest.approx(batch["scores"][query]),
        )


def test_groups_diversity_and_pages(store):
    asked = {"queries": VECTOR, "text": QUESTION}
    best = store.search(**asked, k=50).keys.tolist()
    grouped = store.search(**asked, k=3, group_by="group").keys.tolist()
    assert grouped == sorted({key % 7: key for key in best[::-1]}.values(), key=best.index)[:3]
    varied = store.search(**asked, diversity=0.8).keys
    assert varied[0] == best[0]
    assert ROWS[varied].std(axis=0).sum() > ROWS[best[:10]].std(axis=0).sum()
    pages = np.concatenate([store.search(**asked, k=40, offset=n).keys for n in range(0, 200, 40)])
    assert (len(set(pages)), pages[:40].tolist()) == (200, best[:40])


def test_a_reranker_orders_the_best_fifty(store):
    def by_length(query, texts):
        assert query == QUESTION
        return map(len, texts)

    for mode in ("hybrid", "keywords", "vectors"):
        lengths = [
            len(TEXTS[key]) for key in store.search(VECTOR, 50, text=QUESTION, mode=mode).keys
        ]
        hits = store.search(VECTOR, 5, text=QUESTION, mode=mode, reranker=by_length)
        assert hits.scores.tolist() == [len(TEXTS[k]) for k in hits.keys] == sorted(lengths)[:-6:-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reranker": lambda query, texts: [1.0]}, "a finite number for each of the 50"),
        ({"reranker": lambda query, texts: [np.nan] * len(texts)}, "a finite number"),
        ({"reranker": 3}, "expected a cross-encoder's name"),
        ({"weight": 1.5}, "from 0 to 1"),
        ({"weight": 0.5, "mode": "keywords"}, "weight is for the mode 'hybrid'"),
        ({"mode": "bm25"}, "keywords"),
        ({"text": "x" * 20_000}, "the limit for a query"),
        ({"text": ["a", "b"]}, "one for each query"),
    ],
)
def test_mistakes_are_refused(store, options, message):
    with pytest.raises(ep.InputError, match=message):
        store.search(VECTOR, **{"text": QUESTION} | options)


def test_a_cross_encoder_by_name_scores_as_its_own_library_does(sentence_model, tmp_path):
    from sentence_transformers import CrossEncoder
    from transformers import AutoTokenizer, BertForSequenceClassification

    network = BertForSequenceClassification.from_pretrained(sentence_model, num_labels=1)
    for part in (network, AutoTokenizer.from_pretrained(sentence_model)):
        part.save_pretrained(tmp_path)
    texts = sentences(30)
    index = ep.pack(ep.embed(texts, model=sentence_model), exact=True, keywords="text")
    expected = CrossEncoder(str(tmp_path)).predict([("whale moon", text) for text in texts])
    hits = index.search(text="whale moon", k=30, reranker=tmp_path)
    np.testing.assert_allclose(hits.scores, expected[hits.keys], atol=1e-5)
    np.testing.assert_allclose(hits.scores, np.sort(expected)[::-1], atol=1e-5)
    with pytest.raises(ep.InputError, match="does not score pairs"):
        index.search(text="whale", reranker=sentence_model)


def test_the_commands_index_and_search_words(cli, tmp_path):
    ep.write(ep.Vectors(ROWS, metadata=COLUMNS), "rows.parquet")
    cli("pack", "rows.parquet", "-o", "a.epk", "--exact", "--keywords", "text")
    cli("add", "docs", "rows.parquet", "--keywords", "text", "--language", "English")
    vector, index = ",".join(map(str, VECTOR.tolist())), ep.load("a.epk")
    (tmp_path / "seen.txt").write_text("77\n")
    found = cli("search", "a.epk", "--text", QUESTION, "--vector", vector, "--offset", 10, "--json")
    assert found.json()["keys"] == index.search(VECTOR, text=QUESTION, offset=10).keys.tolist()
    assert "Errno **E4711** in" in cli("search", "docs", "--text", "e4711", "--snippets").out
    assert not cli("search", "docs", "--text", "errno", "--exclude", "seen.txt", "--json").json()[
        "keys"
    ]
    assert "'text', with English stems" in cli("info", "docs").out
    assert cli("facets", "docs", "group", "--where", "group < 2", "--json").json() == {
        "values": [0, 1],
        "counts": [429, 429],
    }
    assert "'text'" in cli("keywords", "docs", "txet", fails=True).err
    cli("keywords", "a.epk", "--remove")
    assert (
        "eigenpack keywords"
        in cli("search", "a.epk", "--text", "a", "--mode", "keywords", fails=True).err
    )


def test_padded_hits_can_be_excluded_and_a_page_keeps_its_ranks(store):
    first = store.search(text=["absent", QUESTION], k=3)
    second = store.search(text=["absent", QUESTION], k=3, exclude=first.keys)
    page = store.search(text=QUESTION, k=3, offset=3)
    assert (second.keys[1].tolist(), page.to_arrow()["rank"].to_pylist()) == (
        page.keys.tolist(),
        [4, 5, 6],
    )


@pytest.mark.parametrize(
    ("written", "typed"),
    [("Łódź", "lodz"), ("Ørsted", "orsted"), ("مُحَمَّد", "محمد"), ("שָׁלוֹם", "שלום")],
)
def test_a_word_is_found_without_its_marks(written, typed):
    index = ep.pack(ROWS[:2], metadata={"text": ["other", written]}, exact=True, keywords="text")
    assert index.search(text=typed).keys.tolist() == [1]


def test_a_vector_of_zeros_leaves_the_search_to_the_keywords():
    index = ep.pack(ROWS, metadata=COLUMNS, keywords="text", exact=True)
    asked = [word(200), "absent", word(200)]
    hits = index.search([0 * VECTOR, 0 * VECTOR, VECTOR], text=asked).to_dict()["keys"]
    by_words = index.search(text=word(200), mode="keywords").keys.tolist()
    assert hits == [by_words, [], index.search(VECTOR, text=word(200)).keys.tolist()]

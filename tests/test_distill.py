"""The static encoder, on a model that is itself a sum of words' vectors, and so can be matched."""

import pickle

import numpy as np
import pytest
from encoders import encoder, summed
from keyword_oracle import prose, word
from oracles import neighbours, recall, unit
from samples import sentences

import eigenpack as ep


def distinct(texts):
    """The table counts a word once, so it can match a sum only where no word repeats."""
    return [" ".join(dict.fromkeys(text.split())) for text in texts if text]


TEXTS, UNSEEN = distinct(prose(3000, vocabulary=300)), distinct(prose(300, 1, 8, 300))
VECTORS = ep.embed(TEXTS, model=encoder(32))


def cosines(static, texts):
    return (unit(static.transform(texts)) * summed(texts, 32)).sum(axis=1)


@pytest.mark.parametrize("model", [None, encoder(32)], ids=["without its model", "with it"])
def test_it_learns_the_model_and_says_how_well(model):
    static = ep.distill(VECTORS, model=model)
    summary = static.summary_
    assert cosines(static, UNSEEN).mean() > 0.9
    fresh = distinct(prose(500, 2, vocabulary=300))
    found, true = (
        neighbours(VECTORS.matrix, each, "cosine", 10)[0]
        for each in (static.transform(fresh), summed(fresh, 32))
    )
    assert summary.recall == pytest.approx(recall(found, true), abs=0.06)
    assert summary.cosine == pytest.approx(cosines(static, fresh).mean(), abs=0.02)
    assert (summary.used_model, summary.held_out_kind, static.model) == (
        bool(model),
        "texts",
        "sums-32",
    )


def test_real_queries_teach_words_that_the_texts_lack():
    asked = [f"{word(5000 + n % 20)} {text}" for n, text in enumerate(prose(600, 3, 4, 300))]
    static = ep.distill(VECTORS, queries=ep.embed(asked, model=encoder(32), as_queries=True))
    new = [f"{word(5000 + n)} {word(n)}" for n in range(20)]
    assert cosines(static, new).mean() > 0.9 > 0.8 > cosines(ep.distill(VECTORS), new).mean()
    assert static.summary_.held_out_kind == "queries"


def test_a_sentence_model_gives_its_tokens(sentence_model):
    vectors = ep.embed(
        [text for text in sentences(300) if "moon" not in text], model=sentence_model
    )
    with_model, without = ep.distill(vectors), ep.distill(vectors, model=False)
    assert (with_model.summary_.used_model, without.summary_.used_model) == (True, False)
    assert with_model.summary_.cosine > 0.9


def test_any_text_gets_a_finite_vector():
    static = ep.distill(VECTORS.matrix, texts=TEXTS)
    assert np.isfinite(static.transform(["", "\0", "東京 🍕", "x" * 10**5, "\ud800"])).all()
    np.testing.assert_array_equal(
        *static.transform([f"{word(1)} {word(2)}", f" {word(1).upper()}\n{word(2)}"])
    )
    assert static.transform([]).shape == (0, 32)


def test_stores_carry_it_and_answer_with_no_model(tmp_path, cli):
    with ep.Collection("docs", model=encoder(32)) as docs:
        docs.add(VECTORS)
        with pytest.raises(ep.InputError, match="no static encoder"):
            docs.search(text="a", encoder="static")
        static = docs.distill()
        docs.snapshot("a.epk")
        docs.backup("copy")
    static.save("words.epk")
    expected = ep.load("docs").search(static.transform(UNSEEN)).scores
    for store in (ep.load("docs"), ep.load("copy"), pickle.loads(pickle.dumps(ep.load("a.epk")))):
        for given in (None, "static", "words.epk", static):
            np.testing.assert_allclose(
                store.search(text=UNSEEN, encoder=given).scores, expected, atol=1e-6
            )
    ep.pack(VECTORS, exact=True).save("b.epk")
    assert cli("distill", "b.epk", "--json").json()["used_model"] is False
    assert (
        cli("search", "b.epk", "--text", TEXTS[9], "--encoder", "static", "--json").json()["keys"][
            0
        ]
        == 9
    )
    assert "static  " in cli("info", "b.epk").out
    with pytest.raises(ep.InputError, match="expected sums-8"):
        ep.pack(ep.embed(TEXTS, model=encoder(8)), exact=True).search(text="a", encoder=static)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texts": "body"}, "no field 'body'"),
        ({"texts": TEXTS[1:]}, "texts for"),
        ({"queries": UNSEEN}, "no model to embed them"),
        ({"model": encoder(8)}, "expected sums-32"),
        ({"vectors": ep.embed(TEXTS[:9], model=summed)}, "at least 50"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(ep.InputError, match=message):
        ep.distill(**{"vectors": VECTORS} | options)


def test_unknown_words_and_documents_get_a_notice():
    (index := ep.pack(VECTORS, exact=True)).distill()
    with pytest.warns(ep.Notice, match="1 text.s. have no word"):
        index.search(text=["日本語", TEXTS[0]])
    with pytest.warns(ep.Notice, match="meant for queries"):
        ep.embed(TEXTS[:2], model=ep.distill(VECTORS))

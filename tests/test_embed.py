"""From texts to vectors, passages and answers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import sentences

import eigenpack as ep
from eigenpack._io.tables import spill
from eigenpack._text import documents

TEXTS = [" ".join(text.split()[: 1 + n % 8]) for n, text in enumerate(sentences(40))]


@pytest.fixture(scope="module")
def network(sentence_model):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(sentence_model)


@pytest.fixture
def folder(tmp_path):
    (root := tmp_path / "notes" / "deep").mkdir(parents=True)
    (root / "long.md").write_text(
        "\n" + "é " * 3 + ". ".join(sentences(150)) + "\n\ncomet goat", "utf-8"
    )
    (root.parent / "short.txt").write_text("whale ship")
    return root.parent


def test_every_source_gives_the_librarys_vectors(network, sentence_model, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_TEXTS_AT_ONCE", 16)
    monkeypatch.setattr(spill, "IN_MEMORY", 500)
    table = pd.DataFrame({"id": [f"k{n}" for n in range(40)], "text": TEXTS, "year": range(40)})
    table.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    expected = network.encode(TEXTS)
    for source in (iter(TEXTS), table["text"], tmp_path / "a.txt", table, tmp_path / "a.csv"):
        made = ep.embed(source, model=sentence_model)
        np.testing.assert_allclose(made.matrix, expected, atol=1e-5)
        assert made.metadata["text"].to_pylist() == TEXTS
    given = ep.embed(TEXTS, model=sentence_model, keys=table["id"], metadata={"year": range(40)})
    for each in (made, given):
        assert (each.keys[-1], each.metadata["year"].to_pylist()) == ("k39", list(range(40)))


def test_it_says_how_many_were_cut_short(network, sentence_model):
    fits = "cow " * (network.max_seq_length - 2)
    ep.embed([fits], model=sentence_model)
    with pytest.warns(ep.Notice, match="1 of 2 text.s. were cut short"):
        ep.embed([fits, fits + "hay"], model=sentence_model)


def test_passages_overlap_and_cover_their_source(network, sentence_model, folder):
    made = ep.embed(folder, model=sentence_model, split=50)
    text, end = (folder / "deep" / "long.md").read_text("utf-8"), 2
    *long, short = made.metadata.to_pylist()
    assert short == {"source": "short.txt", "start": 0, "text": "whale ship"}
    for own in long[:-1]:
        assert text[own["start"] :].startswith(own["text"])
        assert own["start"] < end
        assert len(network.tokenizer.tokenize(own["text"])) <= 50
        end = own["start"] + len(own["text"])
    assert long[-1]["text"].endswith("comet goat")
    assert made.keys[1] == "deep/long.md#1"


def test_a_passage_keeps_its_documents_metadata(sentence_model):
    table = pa.table({"id": [7, 9], "body": ["cow hay barn", "sea"], "source": ["a", "b"]})
    made = ep.embed(table, model=sentence_model, split=2)
    assert made.keys.tolist() == ["7#0", "7#1", "9#0"]
    assert made.metadata.to_pylist()[1] == {
        "source": 7,
        "start": 8,
        "text": "barn",
        "document_source": "a",
    }


def test_an_index_and_a_collection_are_asked_in_words(network, sentence_model, cli, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    cli("embed", "a.txt", "-o", "a.epk", "--model", sentence_model, "--query-prompt", "sky ")
    index, query = ep.load("a.epk"), network.encode("sky reef")
    np.testing.assert_allclose(
        index.search(text="reef").scores, index.search(query).scores, atol=1e-5
    )
    assert index.search(text=["reef", "cow"], k=3).keys.shape == (2, 3)
    with ep.Collection("docs", model=sentence_model) as docs:
        docs.add(["whale ship", "cow"], keys=["a", "b"], metadata=[{"n": 1}, {"n": "x"}])
        docs.add(["moon"], keys="c")
        assert docs.records() == [
            {"text": "whale ship", "n": 1},
            {"text": "cow", "n": "x"},
            {"text": "moon"},
        ]
        assert docs.within(text="cow", threshold=0.99999).keys.tolist() == ["b"]


def test_two_commands_go_from_a_folder_to_answers(cli, sentence_model, folder):
    cli("add", "docs", folder, "--tokens", 20, "--model", sentence_model)
    assert cli("add", "docs", folder, "--tokens", 20, "--replace", "--json").json()["added"] == 0
    asked = "--text", "whale ship", "--group-by", "source", "--json"
    found = cli("search", "docs", *asked).json()["metadata"]
    assert [own["source"] for own in found] == ["short.txt", "deep/long.md"]
    cli("embed", folder, "-o", "a.parquet", "--tokens", 20, "--model", sentence_model)
    assert ep.read("a.parquet").keys.tolist() == ep.load("docs").keys.tolist()


def test_bad_input(sentence_model, folder):
    for texts, message in (([], "no texts"), (["a", None], "Text 1"), ({"a": "b"}, "a dict")):
        with pytest.raises(ep.InputError, match=message):
            ep.embed(texts, model=sentence_model)
    with pytest.raises(FileNotFoundError):
        ep.embed("noets", model=sentence_model)
    with pytest.raises(ep.InputError, match="split is 9999"):
        ep.embed(folder, model=sentence_model, split=9999)
    with pytest.raises(ep.InputError, match="does not record a model"):
        ep.pack(np.eye(3), exact=True).search(text="tides")
    (folder / "a.png").write_bytes(b"\x89PNG\0")
    with pytest.warns(ep.Notice, match="left out: 'a.png'"):
        ep.embed(folder, model=sentence_model, split=True)
    (folder / "bad.txt").write_bytes(b"caf\xe9")
    with pytest.raises(ep.InputError, match=r"bad\.txt is not utf-8"):
        ep.embed(folder, model=sentence_model, split=True)


def test_input_that_could_be_misread(sentence_model, tmp_path):
    (tmp_path / "a.csv").write_text('Text\nthe sea, the ship\n"cow, hay"\n')
    texts = ep.embed(tmp_path / "a.csv", model=sentence_model).metadata["Text"]
    assert texts.to_pylist() == ["the sea, the ship", "cow, hay"]
    own = {"text": "title", "source": 1, "document_source": 2}
    row = ep.embed("a cow", model=sentence_model, metadata=own, split=True).metadata.to_pylist()[0]
    assert (row["text"], row["document_text"], len(row)) == ("a cow", "title", 6)
    with pytest.raises(FileNotFoundError):
        ep.embed("my notes/chapter 1.md", model=sentence_model)
    with ep.Collection(tmp_path / "docs", model=sentence_model) as docs:
        docs.add(pd.Series(["cow", "sea"]))
        for text, message in ((pd.DataFrame({"q": ["sea"]}), "DataFrame"), ("\udc80", "Unicode")):
            with pytest.raises(ep.InputError, match=message):
                docs.search(text=text)

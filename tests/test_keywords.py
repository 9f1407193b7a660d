"""Keyword search in every store, against BM25 in plain Python."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from keyword_oracle import bm25, check_hits, prose, word
from oracles import clustered
from processes import KILLED_PROGRAM

import eigenpack as ep
from eigenpack._collection import upkeep
from eigenpack._core.container import open_file
from eigenpack._keywords import keyword_index, postings, words

TEXTS, ROWS = prose(6000), clustered(6000, 8)
GROUPS = np.arange(6000) % 7
QUERIES = [text for text in prose(14, 1, 12) if text] + [word(0), word(2999), "absent"]


def made(kind, folder, rows=ROWS, **columns):
    vectors = ep.Vectors(rows, metadata=columns)
    if kind == "collection":
        (docs := ep.Collection(folder / "docs", keywords="text")).add(vectors)
        return docs
    if kind == "shards":
        return ep.pack_shards(vectors, folder / "shards", shards=3, exact=True, keywords="text")
    return ep.pack(vectors, exact=True, keywords="text")


@pytest.fixture(scope="module", params=["index", "collection", "shards"])
def store(request, tmp_path_factory):
    return made(request.param, tmp_path_factory.mktemp("words"), text=TEXTS, group=GROUPS)


@pytest.fixture(scope="module")
def expected():
    return {query: bm25(dict(enumerate(TEXTS)), query) for query in QUERIES}


def among(scores, passes):
    return {key: score for key, score in scores.items() if passes(key)}


def test_scores_are_those_of_plain_bm25(store, expected):
    assert (store.keywords, store.language) == (["text"], None)
    for query, scores in expected.items():
        for k in (1, 10, 300, 10**9):
            check_hits(store.search(text=query, k=k), scores, k)


def test_filters_do_not_change_the_scores(store, expected):
    for query, scores in expected.items():
        check_hits(
            store.search(text=query, where={"group": 3}), among(scores, lambda n: n % 7 == 3), 10
        )
        check_hits(
            store.search(text=query, allow=range(0, 6000, 50)),
            among(scores, lambda n: n % 50 == 0),
            10,
        )
        best = set(sorted(scores, key=scores.get)[-30:])
        check_hits(
            store.search(text=query, exclude=best),
            among(scores, lambda n, gone=best: n not in gone),
            10,
        )


def test_a_batch_pads_its_short_lists_and_shows_no_padding(store, expected):
    hits = store.search(text=QUERIES, k=5)
    assert hits.keys.shape == (len(QUERIES), 5)
    assert hits.keys[-1].tolist() == [None] * 5
    assert np.isnan(hits.scores[-1]).all()
    for each in (hits, pickle.loads(pickle.dumps(hits))):
        found = each.to_dict()
        for n, query in enumerate(QUERIES):
            check_hits((found["keys"][n], found["scores"][n]), expected[query], 5)
            assert [r["text"] for r in found["metadata"][n]] == [TEXTS[k] for k in found["keys"][n]]
        table = each.to_arrow()
        assert table["key"].to_pylist() == [key for keys in found["keys"] for key in keys]
        assert table["text"].to_pylist() == [TEXTS[key] for key in table["key"].to_pylist()]
    assert "None" not in str(hits)


def test_groups_have_their_best_rows(store, expected):
    for query, scores in expected.items():
        best = {key % 7: key for key in sorted(scores, key=lambda key: (scores[key], -key))}
        check_hits(
            store.search(text=query, group_by="group"),
            among(scores, {*best.values()}.__contains__),
            10,
        )


@pytest.mark.parametrize("pair", [(0, 1), (1, 0), (0, 0), (5, 0), (40, 3)])
def test_a_phrase_limits_both_keywords_and_hybrid(store, pair):
    phrase = " ".join(map(word, pair))
    having = {n for n, text in enumerate(TEXTS) if f" {phrase} " in f" {text} "}
    scores = among(bm25(dict(enumerate(TEXTS)), f"{phrase} {word(9)}"), having.__contains__)
    for k in (3, 5000):
        check_hits(store.search(text=f'"{phrase}" {word(9)}', k=k), scores, k)
        hybrid = store.search(ROWS[:2], k, text=[f'"{phrase}"', "absent"]).to_dict()["keys"]
        assert set(hybrid[0]) <= having
        assert list(map(len, hybrid)) == [min(k, len(having)), k]


@pytest.mark.parametrize("kind", ["index", "collection"])
@pytest.mark.parametrize("seed", range(3))
def test_scores_stay_right_through_adds_updates_and_removals(kind, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "_FEWEST_FOLDED", 150)
    monkeypatch.setattr(postings, "_BYTES_AT_ONCE", 3000)
    rng, texts = np.random.default_rng(seed), dict(enumerate(TEXTS[:400]))
    store = made(kind, tmp_path, ROWS[:400], text=TEXTS[:400])
    reader = ep.load(tmp_path / "docs") if kind == "collection" else None
    for step in range(40):
        count = int(rng.choice([1, 3, 140]))
        new, old = prose(count, 100 * seed + step), rng.permutation(list(texts))[:count].tolist()
        if (action := rng.integers(6)) < 2:
            keys = store.add(ROWS[:count], metadata={"text": new}).tolist()
            texts |= zip(keys, new, strict=True)
        elif action == 2 and old:
            store.add(ROWS[: len(old)], keys=old, metadata={"text": new[: len(old)]}, replace=True)
            texts |= zip(old, new, strict=False)
        elif action == 3:
            store.update(old, metadata={"text": new[: len(old)]})
            texts |= zip(old, new, strict=False)
        elif action == 4:
            store.remove(old)
            texts = {key: text for key, text in texts.items() if key not in old}
        elif kind == "index":
            store.save(tmp_path / "a.epk")
            store = ep.load(tmp_path / "a.epk")
        else:
            store.close()
            store = ep.load(tmp_path / "docs")
        for each in (store, reader) if reader is not None and step % 3 == 0 else (store,):
            query = QUERIES[step % len(QUERIES)]
            check_hits(each.search(text=query, k=20), bm25(texts, query), 20)


def test_several_fields_lists_numbers_and_nested_fields_are_one_text(tmp_path):
    records = [
        {"title": "red", "tags": ["wine", "red"], "about": {"code": 4711}},
        {"title": None, "tags": [], "about": {"code": 7}},
        {"title": "white wine", "other": "red"},
    ]
    fields, texts = (
        ["title", "tags", "about.code"],
        {0: "red wine red 4711", 1: "7", 2: "white wine"},
    )
    (docs := ep.Collection(tmp_path / "docs")).add(ROWS[:3], metadata=records)
    docs.index_keywords(fields)
    index = ep.pack(ROWS[:3], metadata=records, keywords=fields, exact=True)
    for store in (
        docs,
        index,
        docs.snapshot(tmp_path / "a.epk"),
        pickle.loads(pickle.dumps(index)),
    ):
        check_hits(store.search(text="red wine 4711"), bm25(texts, "red wine 4711"), 10)
        store.update(1, metadata=[{"about": {"code": 4711}}])
        check_hits(store.search(text="4711"), bm25(texts | {1: "4711"}, "4711"), 10)


@pytest.mark.parametrize("kind", ["index", "collection", "shards"])
def test_keywords_are_changed_refused_and_removed(kind, tmp_path):
    store = made(
        kind,
        tmp_path,
        ROWS[:3],
        text=["cats", "dogs", "owls"],
        title=["b", "cat", "c"],
        blank=[0.5] * 3,
    )
    for fields, message in (
        ("txet", "txet"),
        ("blank", "No row has"),
        (True, "expected the name"),
        ([], "expected the name"),
    ):
        with pytest.raises(ep.InputError, match=message):
            store.index_keywords(fields)
    assert store.search(text="cats").keys.tolist() == [0]
    store.index_keywords(["text", "title"], language="english")
    store.add(ROWS[3], metadata={"title": "The cat's bowl"})
    again = (
        store if kind == "index" else ep.load(tmp_path / ("docs" if kind == "collection" else kind))
    )
    assert again.search(text="cats").keys.tolist() == [0, 1, 3]
    assert len(list(tmp_path.glob("shards/keywords-*"))) == (4 if kind == "shards" else 0)
    store.index_keywords(None)
    assert (store.keywords, list(tmp_path.glob("shards/keywords-*"))) == ([], [])
    with pytest.raises(ep.InputError, match="needs keywords"):
        store.search(ROWS[0], text="cats")


def test_a_collection_keeps_its_keywords_and_refuses_others(tmp_path):
    ep.Collection(tmp_path, keywords="text", language="english").close()
    assert (
        ep.Collection(tmp_path).language
        == ep.Collection(tmp_path, keywords="text").language
        == "english"
    )
    assert ep.Collection(tmp_path).search(text="a").keys.tolist() == []
    with pytest.raises(ep.InputError, match="change them with index_keywords"):
        ep.Collection(tmp_path, keywords="text", language="german")
    with pytest.raises(ep.InputError, match="no field is named"):
        ep.Collection(tmp_path, language="german")
    ep.Collection(tmp_path).add(ROWS[0], metadata={"body": "a"})
    with pytest.warns(ep.Notice, match="no row has a word in 'text'"):
        ep.Collection(tmp_path).search(text="a")


def test_a_transactions_words_are_its_own_until_it_commits(tmp_path):
    docs, other = (
        made("collection", tmp_path, ROWS[:2000], text=TEXTS[:2000]),
        ep.load(tmp_path / "docs"),
    )
    with pytest.raises(ZeroDivisionError), docs.transaction():  # noqa: PT012
        docs.update(5, metadata={"text": "zebra"})
        docs.add(ROWS[0], metadata={"text": "zebra crossing"})
        assert docs.search(text="zebra").keys.tolist() == [5, 2000]
        assert other.search(text="zebra").keys.tolist() == []
        raise ZeroDivisionError
    with docs.transaction():
        docs.update(6, metadata={"text": "zebra"})
        docs.add(ROWS[0], metadata={"text": "okapi"})
    assert (
        docs.search(text="zebra").keys.tolist() == other.search(text="zebra").keys.tolist() == [6]
    )


@pytest.fixture
def indexed_texts(monkeypatch):
    """The number of texts in each call that finds words."""
    counts, plain = [], postings.postings_of

    def counting(texts, language):
        counts.append(len(found := plain(texts, language)))
        return found

    monkeypatch.setattr(keyword_index, "postings_of", counting)
    return counts


def test_a_reader_finds_words_only_in_what_has_changed(tmp_path, indexed_texts):
    docs = made("collection", tmp_path, text=TEXTS)
    docs.update([1, 2], metadata={"text": "zebra"})
    docs.backup(tmp_path / "copy")
    indexed_texts.clear()
    assert ep.load(tmp_path / "copy").search(text="zebra").keys.tolist() == [1, 2]
    assert indexed_texts == [2]
    docs.update(range(3, 3000), metadata={"text": "okapi"})
    indexed_texts.clear()
    assert ep.load(tmp_path / "docs").search(text="zebra").keys.tolist() == [1, 2]
    assert indexed_texts == []


@pytest.mark.parametrize("kind", ["index", "collection", "shards"])
def test_postings_of_other_versions_are_made_again(kind, tmp_path, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(words, "_RULES_VERSION", 0)
        older.setattr(words, "term_hash", lambda term: 1)
        store = made(kind, tmp_path, ROWS[:2000], text=TEXTS[:2000])
    path = tmp_path / {"index": "a.epk", "collection": "docs"}.get(kind, kind)
    expected = bm25(dict(enumerate(TEXTS[:2000])), QUERIES[0])
    if kind == "collection":
        check_hits(ep.load(path).search(text=QUERIES[0]), expected, 10)
        (file,) = path.glob("*.epk")
        assert open_file(file).info["record_keywords"]["versions"] == words.versions(None)
        return
    if kind == "index":
        with monkeypatch.context() as older:
            older.setattr(words, "_RULES_VERSION", 0)
            store.save(path)
    with pytest.warns(ep.Notice, match="Other versions"):
        check_hits(ep.load(path).search(text=QUERIES[0]), expected, 10)


def test_shards_say_when_their_postings_are_lost_and_make_them_again(tmp_path):
    made("shards", tmp_path, ROWS[:30], text=["zebra", *TEXTS[:29]])
    first, second, _ = sorted(tmp_path.glob("shards/keywords-*"))
    shutil.copy(second, first)
    with pytest.raises(ep.FormatError, match="call index_keywords"):
        (shards := ep.load(tmp_path / "shards")).search(text="zebra")
    shards.index_keywords("text")
    assert shards.search(text="zebra").keys.tolist() == [0]
    assert shards.quality.file_bytes == sum(p.stat().st_size for p in tmp_path.glob("shards/*.epk"))


@pytest.fixture(scope="module")
def long_index():
    """It has over two windows of native/keyword_search.cpp, gaps of many widths, and long texts."""
    texts = prose(280_000, 5, 6)
    texts[::9000] = [f"{word(n % 3)} " * n + word(4000) for n in range(0, 3200, 100)]
    index = ep.pack(clustered(len(texts), 2), metadata={"text": texts}, exact=True, keywords="text")
    queries = [f"{word(0)} {word(1)} {word(40)} {word(2000)}", word(0), f"{word(4000)} {word(2)}"]
    return index, {query: bm25(dict(enumerate(texts)), query) for query in queries}


def test_every_kernel_scores_a_long_index(long_index, kernels):
    index, expected = long_index
    for query, scores in expected.items():
        for k in (1, 10, 500):
            check_hits(index.search(text=query, k=k), scores, k)
        allowed = among(scores, lambda key: key % 3 == 0)
        check_hits(index.search(text=query, allow=np.arange(0, len(index), 3)), allowed, 10)


def test_the_short_way_gives_what_the_usual_steps_do(store):
    for query in QUERIES:
        plain, usual = store.search(text=query, k=40), store.search(text=query, k=40, where={})
        assert (plain.to_dict(), plain.snippets()) == (usual.to_dict(), usual.snippets())


def test_damaged_postings_are_an_error_and_never_a_crash(kernels):
    whole, rng = postings.postings_of(TEXTS[:700], None), np.random.default_rng(0)
    terms, refused = [words.term_hash(word(n)) for n in range(12)], 0
    for _ in range(300):
        arrays = {name: values.copy() for name, values in whole.arrays.items()}
        damaged = arrays[rng.choice(["data", "data", "buckets"])].view(np.uint8)
        damaged[rng.integers(len(damaged), size=30)] = rng.integers(256, size=30)
        index = keyword_index.KeywordIndex.of(None, postings.Postings(arrays)).without(
            np.array([5])
        )
        try:
            found = index.everything.best([[(term, 1.0) for term in terms]], (0.3, 0.1), 10, None)[
                0
            ]
            assert found.max() < 700
            assert index.everything.having(terms[:2]).max(initial=0) < 700
            index.statistics(terms)
            index.postings()
        except ep.FormatError:
            refused += 1
    assert refused > 100


WRITER = """
import sys
sys.path.insert(0, sys.argv[2])
import numpy as np
import eigenpack as ep
from eigenpack._collection import upkeep
from keyword_oracle import prose, word
upkeep._FEWEST_FOLDED = 100
docs = ep.Collection(sys.argv[1], metric="euclidean", keywords="text")
rng = np.random.default_rng(int(sys.argv[3]))
while True:
    keys, marks = rng.choice(500, 60, replace=False), rng.integers(3000, 10**6, 60)
    texts = [f"{word(mark)} {text}" for mark, text in zip(marks, prose(60, marks[0]))]
    with docs.transaction():
        docs.add(np.column_stack([marks, keys]), keys=keys, metadata={"text": "none"}, replace=True)
        docs.update(keys, metadata={"text": texts})
        docs.remove(keys[:5])
    print(flush=True)
"""


def test_killed_writers_leave_keywords_and_vectors_in_agreement(tmp_path):
    for turn in range(5):
        command = [sys.executable, "-c", WRITER, tmp_path, Path(__file__).parent]
        writers = [
            subprocess.Popen([*command, str(2 * turn + n)], stdout=subprocess.PIPE) for n in (0, 1)
        ]
        for writer in writers:
            assert all(writer.stdout.readline() for _ in range(3 + turn))
        with ep.Collection(tmp_path) as docs:
            assert docs.search(text="none").keys.tolist() == []  # No half of a transaction shows.
            for writer in writers:
                writer.kill()
                writer.communicate()
                assert writer.returncode == KILLED_PROGRAM
            for each in (docs, ep.Collection(tmp_path)):
                held = each.get()
                texts = dict(
                    zip(held.keys.tolist(), held.metadata["text"].to_pylist(), strict=True)
                )
                check_hits(each.search(text=QUERIES[turn], k=999), bm25(texts, QUERIES[turn]), 999)
                marked = each.search(text=list(map(word, held.matrix[:, 0])), k=2).keys
                assert (marked == each.search(held.matrix, 1).keys).any(axis=1).all()

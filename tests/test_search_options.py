"""Filters, groups, diversity and thresholds, on an index and a collection, against brute force."""

import math

import numpy as np
import pytest
from oracles import METRICS, clustered, scores, unit

import eigenpack as ep

ROWS, QUERIES = clustered(600, 12), clustered(4, 12, 1)


def record(rng):
    def maybe(value):
        return None if rng.random() < 0.2 else value

    return {
        "n": maybe(int(rng.integers(5))),
        "path": maybe(str(rng.choice(["old/a", "old/B", "new/a", "%_"]))),
        "author": maybe({"name": maybe(str(rng.choice(["Ng", "Li"]))), "at": {"floor": 1}}),
        "tags": [{"id": int(tag)} for tag in rng.integers(4, size=rng.integers(3))],
        "big": "one" if rng.random() < 0.97 else f"other {rng.integers(6)}",
        "small": int(rng.integers(200)),
    }


RECORDS = [record(rng) for rng in [np.random.default_rng(0)] for _ in ROWS]
LIVE = [row for row in range(600) if row % 7]


@pytest.fixture(scope="module", params=[(kind, m) for kind in ("index", "folder") for m in METRICS])
def store(request, tmp_path_factory):
    """In two parts, with some rows removed."""
    kind, metric = request.param
    if kind == "index":
        made = ep.pack(ROWS[:550], metadata=RECORDS[:550], metric=metric, exact=True)
    else:
        made = ep.Collection(tmp_path_factory.mktemp("docs"), metric=metric)
        made.add(ROWS[:550], metadata=RECORDS[:550])
    made.add(ROWS[550:], metadata=RECORDS[550:])
    made.remove(range(0, 600, 7))
    return made


def name_of(own):
    return (own["author"] or {}).get("name")


LEAVES = [
    ({"n": {">=": 2}}, lambda own: own["n"] is not None and own["n"] >= 2),
    ({"n": {"!=": 1}}, lambda own: own["n"] not in (None, 1)),
    ({"n": {"exists": False}}, lambda own: own["n"] is None),
    ({"path": {"startswith": "old/"}}, lambda own: (own["path"] or "").startswith("old/")),
    ({"path": {"startswith": ["%", "n"]}}, lambda own: own["path"] in ("%_", "new/a")),
    ({"path": {"contains": "/a"}}, lambda own: "/a" in (own["path"] or "")),
    ({"path": {"icontains": "/b"}}, lambda own: own["path"] == "old/B"),
    ({"author.name": "Ng"}, lambda own: name_of(own) == "Ng"),
    ({"author.name": {"exists": True}}, lambda own: name_of(own) is not None),
    ({"author.at.floor": 1}, lambda own: own["author"] is not None),
    ({"tags.id": {"exists": True}}, lambda own: bool(own["tags"])),
    ({"tags.id": [1, 2]}, lambda own: any(tag["id"] in (1, 2) for tag in own["tags"])),
]


def random_filter(rng, depth=0):
    how = rng.integers(4) if depth < 3 else 3
    if how == 3:
        return LEAVES[rng.integers(len(LEAVES))]
    if how == 2:
        where, passes = random_filter(rng, depth + 1)
        return {"$not": where}, lambda own: not passes(own)
    parts = [random_filter(rng, depth + 1) for _ in range(rng.integers(4))]
    name, join = [("$and", all), ("$or", any)][how]
    return {name: [where for where, _ in parts]}, lambda own: join(p(own) for _, p in parts)


def ranked(store, query, rows):
    table = scores(ROWS[rows], [query], store.metric)[0]
    order = np.argsort(table if store.metric == "euclidean" else -table)
    return np.array(rows, int)[order].tolist(), table[order]


def test_filters(store):
    rng = np.random.default_rng(1)
    for where, passes in [*LEAVES, *(random_filter(rng) for _ in range(60))]:
        passing = [row for row in LIVE if passes(RECORDS[row])]
        assert store.decode(where=where).keys.tolist() == passing, where
        found = store.search(QUERIES[0], 5, where=where).keys.tolist()
        assert found == ranked(store, QUERIES[0], passing)[0][:5]


def best_of_groups(rows, value, k):
    firsts = {}
    for row in rows:
        firsts.setdefault(repr(value(RECORDS[row])), row)
    return list(firsts.values())[:k]


@pytest.mark.parametrize("name", ["big", "small", "n", "tags", "author.name"])
def test_groups(store, name):
    value = name_of if name == "author.name" else lambda own: own[name]
    for k, (where, passes) in ((3, ({}, bool)), (10, ({}, bool)), (4, LEAVES[0])):
        rows = [row for row in LIVE if passes(RECORDS[row])]
        expected = [best_of_groups(ranked(store, q, rows)[0], value, k) for q in QUERIES]
        assert store.search(QUERIES, k, group_by=name, where=where).keys.tolist() == expected
    others = ranked(store, ROWS[1], LIVE[1:])[0]
    assert store.neighbors(1, 8, group_by=name).keys.tolist() == best_of_groups(others, value, 8)


@pytest.mark.parametrize("diversity", [0.3, 1])
def test_diversity(store, diversity):
    sign = -1 if store.metric == "euclidean" else 1
    pool, merits = ranked(store, QUERIES[0], LIVE)
    alike, picked = sign * scores(ROWS[pool[:100]], ROWS[pool[:100]], store.metric), [0]
    relevance = sign * merits[:100]
    if store.metric == "dot":
        alike = scores(ROWS[pool[:100]], ROWS[pool[:100]], "cosine")
        lengths = np.linalg.norm(ROWS[pool[:100]], axis=1)
        relevance = relevance / lengths.mean() / np.linalg.norm(QUERIES[0])
    while len(picked) < 6:
        mixed = (1 - diversity) * relevance - diversity * alike[picked].max(axis=0)
        picked.append(next(place for place in np.argsort(-mixed) if place not in picked))
    hits = store.search(QUERIES[0], 6, diversity=diversity)
    assert hits.keys.tolist() == [pool[place] for place in picked] != pool[:6]
    np.testing.assert_allclose(hits.scores, merits[picked], atol=1e-6)


def test_within(store):
    where, passes = LEAVES[1]
    rows = [row for row in LIVE if passes(RECORDS[row])]
    for place in (0, 70, 300):
        bar = ranked(store, QUERIES[0], rows)[1][place : place + 2].mean()
        for query, hits in zip(QUERIES, store.within(QUERIES, bar, where=where), strict=True):
            keys, table = ranked(store, query, rows)
            count = np.sum(table <= bar if store.metric == "euclidean" else table >= bar)
            assert hits.keys.tolist() == keys[:count]
    ends = [len(store.within(QUERIES[0], bar).keys) for bar in (-math.inf, math.inf)]
    assert sorted(ends) == [0, len(LIVE)]


def test_a_threshold_on_packed_rows(tmp_path):
    rows = clustered(10_000, 16)
    with ep.Collection(tmp_path, recall=0.7) as docs:
        docs.add(rows)
        assert not docs.quality.exact
        for bar in (0.999, 0.9):
            expected = [
                np.flatnonzero(own >= bar).tolist() for own in unit(rows[:50]) @ unit(rows).T
            ]
            assert [sorted(hits.keys) for hits in docs.within(rows[:50], bar)] == expected
    index = ep.pack(rows[:2000], bytes_per_vector=8)
    errors = np.abs(1 - np.vecdot(unit(rows[:2000]), index.decode().matrix))
    with pytest.warns(ep.Notice, match="off by about") as said:
        index.within(rows[0], 0.999)
    stated = float(str(said[0].message).split("about ")[1].split(":")[0])
    assert np.quantile(errors, 0.9) < stated < 0.2
    assert index.within(rows[0], 0.999, rerank=rows[:2000]).keys.tolist() == [0]


def test_a_name_that_looks_like_syntax_is_a_name(tmp_path):
    records = [{"a.b": n, "a": {"b": 1 - n}, "$or": n, "$not": n} for n in range(2)]
    docs = ep.Collection(tmp_path)
    docs.add(ROWS[:2], metadata=records)
    for each in (docs, ep.pack(ROWS[:2], metadata=records, exact=True)):
        for where in ({"a.b": 1}, {"$or": [1, 2]}, {"$not": {">": 0}}):
            assert each.decode(where=where).keys.tolist() == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"$nor": [{"n": 1}]}}, r"'\$nor'"),
        ({"where": {"n": {"$above": 1}}}, r"'\$above'"),
        ({"where": {"author": {"name": "Ng"}}}, "write 'author.name'"),
        ({"where": {"path": {"startswith": 1}}}, "expected text"),
        ({"where": {"n": {"exists": "no"}}}, "True or False"),
        ({"where": {"$not": {"$or": ["n=1"]}}}, r"\$or"),
        ({"diversity": 2}, "from 0 to 1"),
        ({"group_by": ["n"]}, "name of a column"),
        ({"text": "tides"}, "needs keywords"),
    ],
)
def test_refusals(store, options, message):
    with pytest.raises(ep.InputError, match=message):
        store.search(QUERIES, **options)


def test_the_flags(cli):
    (index := ep.pack(ROWS, metadata=RECORDS, exact=True)).save("a.epk")
    where = '{"$or": [{"author.name": "Ng"}, {"n": {">=": 4}}]}'
    found = cli(
        "search", "a.epk", 0, "--where", where, "--where", "n!=0", "--group-by", "n", "--json"
    )
    assert sorted(own["n"] for own in found.json()["metadata"]) == [1, 2, 3, 4]
    assert "not JSON" in cli("search", "a.epk", 0, "--where", "{'n': {'>=': 1}}", fails=True).err
    diverse = cli("search", "a.epk", 0, "--diversity", 0.5, "--json").json()["keys"]
    assert diverse == index.neighbors(0, diversity=0.5).keys.tolist()
    np.save("q.npy", QUERIES)
    near = cli("search", "a.epk", "--queries", "q.npy", "--within", 0.8, "--json").json()["keys"]
    assert near == [hits.keys.tolist() for hits in index.within(QUERIES, 0.8)]


def test_a_copy_reaches_a_cosine_of_one_and_an_unknown_group_is_named(tmp_path):
    with ep.Collection(tmp_path) as docs:
        docs.add(ROWS)
        assert [hits.keys.tolist() for hits in docs.within(ROWS, 1)] == [[n] for n in range(600)]
        with pytest.warns(ep.Notice, match="No row has the field 'sorce'"):
            docs.search(ROWS[0], group_by="sorce")


def test_a_threshold_on_exact_rows_scores_them_once(store, monkeypatch):
    monkeypatch.setattr("eigenpack._search.threshold.rescored", None)
    keys, table = ranked(store, QUERIES[0], LIVE)
    assert store.within(QUERIES[0], table[9:11].mean()).keys.tolist() == keys[:10]


def test_rerank_takes_any_source_of_vectors_and_points_a_model_to_reranker(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).standard_normal((300, 16), np.float32)
    index = ep.pack(rows, bytes_per_vector=6)
    (folder := tmp_path / "rows[1]").mkdir()
    np.save(folder / "part.npy", rows)
    monkeypatch.setattr("eigenpack._io.model.read_hub", lambda address: ep.Vectors(rows))
    expected = index.search(rows[:3], rerank=rows).scores
    for source in ("hf://owner/name", str(folder)):
        np.testing.assert_array_equal(index.search(rows[:3], rerank=source).scores, expected)
    for mistake in ("cross-encoder/ms-marco-MiniLM-L6-v2", len):
        with pytest.raises(ep.InputError, match="goes in reranker="):
            index.search(rows[:3], rerank=mistake)
    with pytest.raises(FileNotFoundError):
        index.search(rows[:3], rerank=str(tmp_path / "absent.npy"))

"""Exclusions and a filter for each query, pages, and facets, in every store."""

import datetime as dt

import numpy as np
import pytest
from graphs import link
from oracles import clustered, scores
from scipy import sparse

import eigenpack as ep
from eigenpack._search import request

ROWS, USERS = clustered(900, 12), clustered(8, 12, seed=1)
SHELVES = np.arange(900) % 5
TRUE = scores(ROWS, USERS, "cosine")
ORDER = np.argsort(-TRUE, axis=1, kind="stable")
SEEN = [ORDER[n, : 37 * n].tolist() for n in range(8)]


@pytest.fixture(scope="module", params=["index", "collection", "shards"])
def store(request, tmp_path_factory):
    """Each has several parts. The first two also had other rows, which were removed."""
    folder, first = tmp_path_factory.mktemp("items"), {"shelf": SHELVES[:700]}
    if request.param == "shards":
        store = ep.pack_shards(ep.Vectors(ROWS[:700], metadata=first), folder, shards=2, exact=True)
    else:
        rows = np.vstack([ROWS[:700], USERS, clustered(400, 12, 2)])
        keys, shelves = [*range(700), *range(1000, 1408)], {"shelf": np.resize(SHELVES, 1108)}
        if request.param == "index":
            store = ep.pack(rows, keys=keys, metadata=shelves, exact=True)
        else:
            (store := ep.Collection(folder)).add(rows, keys=keys, metadata=shelves)
        store.remove(range(1008, 1408))
        store.search(USERS)
        store.remove(range(1000, 1008))
    for part in (slice(700, 897), slice(897, 900)):
        store.add(ROWS[part], keys=range(900)[part], metadata={"shelf": SHELVES[part]})
    return store


def best(user, k, passes):
    return [row for row in ORDER[user].tolist() if passes(row)][:k]


def test_each_query_leaves_out_its_own_keys(store):
    expected = [best(n, 10, lambda row, n=n: row not in SEEN[n]) for n in range(8)]
    matrix = sparse.lil_array((8, 5000))
    for user, keys in enumerate(SEEN):
        matrix[user, [*keys, 4999]] = 1
    for exclude in (
        SEEN,
        [None, *map(set, SEEN[1:])],
        iter(SEEN),
        matrix,
        sparse.csr_matrix(matrix),
    ):
        hits = store.search(USERS, exclude=exclude)
        assert hits.keys.tolist() == expected
        np.testing.assert_allclose(hits.scores, np.take_along_axis(TRUE, hits.keys, 1), atol=1e-6)
    assert store.search(USERS, 3, exclude=ORDER[:, :50]).keys.tolist() == ORDER[:, 50:53].tolist()
    assert store.search(USERS[3], exclude=SEEN[3]).keys.tolist() == expected[3]
    assert store.search(USERS[3], exclude=matrix.tocsr()[[3]]).keys.tolist() == expected[3]


@pytest.mark.parametrize("most", [0, 2**20])
def test_flat_keys_are_left_out_of_every_query(store, most, monkeypatch):
    monkeypatch.setattr(request, "_MOST_REPEATED", most)
    gone = ORDER[:, 0].tolist()
    expected = [best(n, 10, lambda row: row not in gone and row % 5 == 1) for n in range(8)]
    assert store.search(USERS, exclude=gone, where={"shelf": 1}).keys.tolist() == expected
    assert store.search(USERS[0], 1, exclude=gone[0]).keys.tolist() == [ORDER[0, 1]]


def test_each_query_has_its_own_filter_and_a_short_list_spoils_no_other(store):
    where = [{"shelf": n % 3} for n in range(6)] + [None, {"shelf": 9}]
    seen = [range(20, 900), *SEEN[1:]]
    hits = store.search(USERS, where=where, exclude=seen)
    assert hits.to_dict()["keys"] == [
        best(n, 10, lambda r, n=n: r not in seen[n] and (n == 6 or r % 5 == where[n]["shelf"]))
        for n in range(8)
    ]
    assert hits.keys[0, 4:].tolist() == [None] * 6
    everything = store.search(USERS[:2], 3, exclude=[range(900), []]).to_dict()["keys"]
    assert everything == [[], ORDER[1, :3].tolist()]


def test_lists_that_do_not_match_the_queries_are_refused(store):
    for options, message in (
        ({"exclude": SEEN[:3]}, "3 lists of keys; expected one for each query, which makes 8"),
        ({"exclude": sparse.eye(2)}, "2 lists of keys"),
        ({"exclude": [[1], 2]}, "mixes keys and lists"),
        ({"exclude": {0: [1]}}, "is a dict"),
        ({"exclude": np.ones((8, 900), bool)}, "bool"),
        ({"where": [{"shelf": 1}]}, "1 filters in where"),
        ({"offset": -1}, "offset is -1"),
        ({"offset": 0.0}, "offset is 0.0"),
    ):
        with pytest.raises(ep.InputError, match=message):
            store.search(USERS, **options)
    with pytest.raises(KeyError, match="the keys are integers"):
        store.search(USERS, exclude=["a"])


@pytest.mark.parametrize("method", ["add", "mul"])
def test_an_analogy_takes_the_options_of_a_search(store, method):
    liked, disliked = [[1, 2], [3, 4]], [[5], [6]]
    whole = store.analogy(liked, disliked, 900, method=method).keys.tolist()
    seen, where = [keys[:40] for keys in whole], [{"shelf": 1}, {"shelf": 2}]
    hits = store.analogy(liked, disliked, 5, method=method, exclude=seen, where=where, offset=5)
    assert hits.keys.tolist() == [
        [k for k in whole[n][40:] if k % 5 == n + 1][5:10] for n in (0, 1)
    ]
    grouped = store.analogy(
        liked[0], disliked[0], method=method, group_by="shelf", allow=range(500)
    )
    firsts = {key % 5: key for key in whole[0][::-1] if key < 500}
    assert grouped.keys.tolist() == sorted(firsts.values(), key=whole[0].index)
    varied = store.analogy(liked[0], disliked[0], method=method, diversity=0.9).keys.tolist()
    assert varied[0] == whole[0][0]
    assert varied != whole[0][:10]
    near = store.neighbors(7, 6).keys.tolist()
    assert store.neighbors(7, 2, exclude=near[:2], offset=2).keys.tolist() == near[4:]


MANY, ASKED = clustered(12_000, 32), clustered(60, 32, seed=1)
NEAREST = np.argsort(-scores(MANY, ASKED, "cosine"), axis=1)[:, :210]


@pytest.fixture(scope="module", params=["size", "speed", "linked"])
def packed(request):
    optimize = "size" if request.param == "size" else "speed"
    index = ep.pack(MANY, metadata={"shelf": np.arange(12_000) // 40}, optimize=optimize)
    return link(index, beam=30, degree=16) if request.param == "linked" else index


def test_leaving_out_the_nearest_rows_keeps_the_recall(packed):
    """Codes cannot order rows so far down, so without the originals their order is the truth."""
    coded = packed.search(ASKED, exclude=NEAREST[:, :200], effort=np.inf).keys
    for rerank, truth in ((MANY, NEAREST[:, 200:]), (None, coded)):
        found = packed.search(ASKED, exclude=NEAREST[:, :200], rerank=rerank).keys
        assert not (found[:, :, None] == NEAREST[:, None, :200]).any()
        assert (found[:, :, None] == truth[:, None]).any(axis=2).mean() >= 0.95


def test_a_packed_index_gives_all_that_exclusions_leave(packed):
    hits = packed.search(ASKED[:2], 5, exclude=[range(3, 12_000), range(45, 12_000)])
    few, more = hits.to_dict()["keys"]
    assert sorted(few) == [0, 1, 2]
    assert len(set(more) & set(range(45))) == 5


@pytest.mark.parametrize("options", [{}, {"group_by": "shelf"}, {"diversity": 0.5}], ids=str)
def test_pages_neither_repeat_nor_skip(packed, options):
    """At so low an effort, a longer search finds rows that a shorter one missed."""
    asked = {"effort": 0.05, "allow": range(0, 12_000, 1 if options else 40), **options}
    pages = [packed.search(ASKED[:4], 20, offset=at, **asked).keys for at in range(0, 320, 20)]
    assert pages[0].tolist() == packed.search(ASKED[:4], 20, **asked).keys.tolist()
    for keys in np.hstack(pages):
        names = keys if "diversity" in options else keys // 40
        assert len(set(names)) == len(names) == (320 if "diversity" in options else 300)


def test_exact_pages_are_the_parts_of_one_list(store):
    for k, offset in ((7, 0), (7, 7), (10, 33), (50, 880), (5, 10**12)):
        assert (
            store.search(USERS, k, offset=offset).keys.tolist()
            == ORDER[:, offset : offset + k].tolist()
        )


def test_facets_count_the_rows_that_pass(store):
    assert store.facets("shelf") == dict.fromkeys(range(5), 180)
    counts = store.facets("shelf", where={"shelf": {">": 1}}, allow=[2, 3, 3, 8, 9, 13, 14, 9999])
    assert list(counts.items()) == [(3, 3), (4, 2), (2, 1)]
    assert store.facets("shelf", where={"shelf": 7}) == {}


def test_facets_of_lists_dates_and_nested_fields(tmp_path):
    day = dt.date(2024, 3, 9)
    records = [
        {"tags": ["a", "b", "a"], "day": day, "by": {"name": "x" * 5000}},
        {"tags": ["b"], "day": None, "by": {"name": "x" * 5000}},
        {"tags": [], "day": day},
        {},
    ]
    (docs := ep.Collection(tmp_path)).add(ROWS[:4], metadata=records)
    index = ep.pack(ROWS[:4], metadata=records, exact=True)
    for store in (docs, index):
        assert list(store.facets("tags").items()) == [("b", 2), ("a", 1)]
        assert (store.facets("day"), store.facets("by.name")) == ({day: 2}, {"x" * 5000: 2})
        with pytest.raises(ep.InputError, match=r"such as 'by\.name'"):
            store.facets("by")
    assert docs.facets("absent") == {}
    with pytest.raises(ep.InputError, match="no metadata column 'absent'"):
        index.facets("absent")

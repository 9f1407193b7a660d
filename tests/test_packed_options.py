"""Groups, diversity and reranking on stores whose rows are packed, against brute force."""

import math

import numpy as np
import pytest
from oracles import clustered, neighbours, recall, unit

import eigenpack as ep

ROWS, QUERIES = clustered(10_000, 16), clustered(40, 16, 1)
NUMBERS = np.arange(len(ROWS))
# A list of hits seldom meets the rare groups, so a search has to filter out those that it has.
GROUPS = {"small": NUMBERS % 900, "rare": np.where(NUMBERS % 2000 == 1, NUMBERS, 0)}
LIVE = NUMBERS[NUMBERS % 100 != 0]
STORAGE = {"size": "packed", "speed": "fast"}


@pytest.fixture(scope="module", params=["index size", "index speed", "collection size"])
def store(request, tmp_path_factory):
    kind, optimize = request.param.split()
    if kind == "index":
        made = ep.pack(ROWS, metadata=GROUPS, recall=0.7, optimize=optimize)
    else:
        made = ep.Collection(tmp_path_factory.mktemp("docs"), recall=0.7, optimize=optimize)
        made.add(ROWS, metadata=GROUPS)
    made.remove(NUMBERS[::100])
    with made.__eigenpack_view__() as view:
        state = view if kind == "index" else view.indexed
        assert state.contents.engine.info["storage"] == STORAGE[optimize]
    return made


def originals(store):
    return True if isinstance(store, ep.Collection) else ROWS


def first_of_each(keys, groups, k):
    firsts = {}
    for key in keys:
        firsts.setdefault(groups[key], key)
    return list(firsts.values())[:k]


def true_order(query):
    return LIVE[np.argsort(-unit(ROWS[LIVE]) @ unit(query))]


@pytest.mark.parametrize("name", GROUPS)
def test_groups_follow_the_stores_own_ranking(store, name):
    whole = store.search(QUERIES[:3], len(LIVE), effort=math.inf, rerank=False)
    hits = store.search(QUERIES[:3], 5, effort=math.inf, rerank=False, group_by=name)
    assert hits.keys.tolist() == [first_of_each(keys, GROUPS[name], 5) for keys in whole.keys]


@pytest.mark.parametrize("name", GROUPS)
def test_groups_at_the_usual_effort(store, name):
    truth = np.array([first_of_each(true_order(query), GROUPS[name], 5) for query in QUERIES])
    hits = store.search(QUERIES, 5, group_by=name)
    assert [len(set(groups)) for groups in GROUPS[name][hits.keys]] == [5] * len(QUERIES)
    assert (np.diff(hits.scores) <= 0).all()
    assert recall(hits.keys, truth) > 0.6
    assert (
        recall(store.search(QUERIES, 5, group_by=name, rerank=originals(store)).keys, truth) > 0.9
    )


def test_neighbours_by_group_leave_out_a_row_that_is_a_group_by_itself(store):
    keys = store.neighbors(2001, 10, group_by="rare").keys
    assert sorted(GROUPS["rare"][keys]) == [0, 1, 4001, 6001, 8001]


def test_diversity_picks_by_marginal_relevance_among_the_stores_hits(store):
    for query in QUERIES[:5]:
        pool = store.search(query, 100)
        points, picked = unit(store.decode(pool.keys).matrix), [0]
        while len(picked) < 6:
            mixed = 0.4 * pool.scores - 0.6 * (points[picked] @ points.T).max(axis=0)
            picked.append(next(place for place in np.argsort(-mixed) if place not in picked))
        assert picked != list(range(6))
        assert store.search(query, 6, diversity=0.6).keys.tolist() == pool.keys[picked].tolist()


def test_no_queries_give_no_lists_of_k_hits(store):
    for options in ({"diversity": 0.5}, {"group_by": "small"}):
        assert store.search(QUERIES[:0], 3, **options).keys.shape == (0, 3)


def test_reranking_wins_back_most_of_the_misses(store):
    truth = LIVE[neighbours(ROWS[LIVE], QUERIES, "cosine")[0]]
    plain, reranked = (
        1 - recall(store.search(QUERIES, effort=math.inf, rerank=rerank).keys, truth)
        for rerank in (False, originals(store))
    )
    assert reranked < plain / 4

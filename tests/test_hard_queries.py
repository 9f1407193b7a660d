"""The recall holds for fewer hits, among clumps, and without a query's nearest rows."""

import numpy as np
import pytest
from graphs import engine_of, pack_linked
from oracles import clustered, neighbours, recall, unit

import eigenpack as ep

ROWS, QUERIES = clustered(12_000, 48), clustered(300, 48, seed=1)
NEAREST = neighbours(ROWS, QUERIES, "cosine", 310)[0]


@pytest.fixture(scope="module", params=["packed", "scan", "walk", "size folder", "speed folder"])
def store(request, tmp_path_factory):
    if request.param.endswith("folder"):
        folder, mode = tmp_path_factory.mktemp("docs"), request.param.split()[0]
        with ep.Collection(folder, optimize=mode) as docs:
            docs.add(ROWS)
            yield docs
    elif request.param == "walk":
        yield pack_linked(ROWS)
    else:
        yield ep.pack(ROWS, optimize="size" if request.param == "packed" else "speed")


@pytest.mark.parametrize("options", [{}, {"effort": 0.3}, {"allow": range(0, 12_000, 3)}])
def test_fewer_hits_are_the_first_of_ten(store, options):
    ten = store.search(QUERIES, 10, **options)
    for k in (1, 3):
        np.testing.assert_array_equal(store.search(QUERIES, k, **options).keys, ten.keys[:, :k])
        np.testing.assert_array_equal(store.search(QUERIES[7], k, **options).keys, ten.keys[7, :k])


def test_fewer_neighbours_and_analogies_are_the_first_of_ten(store):
    keys = np.arange(3000)
    np.testing.assert_array_equal(store.neighbors(keys, 1).keys, store.neighbors(keys).keys[:, :1])
    plus, minus = keys[:600].reshape(-1, 2).tolist(), keys[-300:, None].tolist()
    ten = store.analogy(plus, minus).keys
    np.testing.assert_array_equal(store.analogy(plus, minus, 3).keys, ten[:, :3])


def test_fewer_hits_than_a_filter_passes(store):
    assert store.search(QUERIES[0], 2, allow=NEAREST[0, [0, 100, 300]]).keys.tolist() == list(
        NEAREST[0, [0, 100]]
    )


@pytest.mark.parametrize("left_out", [30, 300])
def test_leaving_out_the_nearest_rows_keeps_the_recall(store, left_out):
    """An index can rank the rows that are left only as well as its codes do, without originals."""

    def found(**options):
        hits = [
            store.search(
                query, allow=np.delete(np.arange(len(ROWS)), nearest[:left_out]), **options
            )
            for query, nearest in zip(QUERIES[:40], NEAREST, strict=False)
        ]
        return recall(np.array([each.keys for each in hits]), NEAREST[:40, left_out:][:, :10])

    if isinstance(store, ep.Index):
        assert found() > found(effort=1000) - 0.02
        assert found(rerank=ROWS) > 0.95
    else:
        assert found() > 0.95


def test_a_collection_keeps_its_recall_where_the_nearest_rows_were_removed(tmp_path):
    gone = np.unique(NEAREST[:8, :300])
    left = np.setdiff1d(np.arange(len(ROWS)), gone)
    queries = QUERIES[:8].repeat(10, axis=0) + 0.03 * clustered(80, 48, seed=2)
    truth = left[neighbours(ROWS[left], queries, "cosine")[0]]
    with ep.Collection(tmp_path) as docs:
        docs.add(ROWS)
        docs.remove(gone)
        assert recall(docs.search(queries).keys, truth) > 0.95
        assert recall(docs.search(queries, rerank=False).keys, truth) < 0.95


AXIS = np.eye(96)[0]


def around_the_axis(count, seed):
    """Rows in all directions around `AXIS`, so that a row on it is near to all of them."""
    rows = 0.45 * AXIS + unit(np.random.default_rng(seed).standard_normal((count, 96)))
    return rows.astype(np.float32)


@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_a_clump_that_many_queries_find_is_ranked_at_the_usual_size(optimize):
    plain, queries = around_the_axis(12_000, 0), around_the_axis(500, 1)
    rows = plain.copy()
    rows[:60] = AXIS + 0.002 * rows[:60]
    truth = neighbours(rows, queries, "cosine")[0]
    assert np.mean(truth < 60) > 0.1
    index = ep.pack(rows, optimize=optimize)
    assert engine_of(index) == ("packed" if optimize == "size" else "scan")
    assert recall(index.search(queries).keys, truth) > 0.94
    if optimize == "size":
        assert index.quality.bytes_per_vector < 1.25 * ep.pack(plain).quality.bytes_per_vector

"""optimize="speed": a whole index, with a recall that holds."""

import functools
import math
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from graphs import engine_of, link, pack_linked
from oracles import METRICS, clustered, neighbours, recall, scores, unit

import eigenpack as ep
from eigenpack._core.container import open_file
from eigenpack._core.tensors import open_tensors

ROWS, QUERIES = clustered(12_000, 48), clustered(600, 48, seed=1)
quiet = pytest.mark.filterwarnings("ignore::eigenpack.Notice")


def links_of(index):
    return index.state.contents.segments[0].rows.arrays.get("links")


@pytest.fixture(scope="module", params=[f"{m} {way}" for m in METRICS for way in ("scan", "walk")])
def index(request):
    metric, way = request.param.split()
    sides = {"side": ROWS[:, 0] > np.median(ROWS[:, 0]), "row": np.arange(len(ROWS))}
    pack = pack_linked if way == "walk" else functools.partial(ep.pack, optimize="speed")
    packed = pack(ROWS, metric=metric, metadata=sides)
    assert engine_of(packed) == way
    assert (links_of(packed) is not None) == (packed.state.contents.engine.beam > 0)
    return packed


def test_it_meets_its_target_with_some_to_spare_for_harder_queries(index):
    truth = neighbours(ROWS, QUERIES, index.metric)[0]
    found = [recall(index.search(QUERIES, effort=e).keys, truth) for e in (0.2, 1, 5)]
    assert 0.95 <= index.quality.recall_interval[0] < index.quality.recall < 0.985
    assert found[1] == pytest.approx(index.quality.recall, abs=0.012)
    assert found[0] < found[1] < found[2]
    assert recall(index.search(QUERIES, effort=100, rerank=ROWS).keys, truth) > 0.999


@pytest.mark.parametrize("pack", [pack_linked, functools.partial(ep.pack, optimize="speed")])
def test_on_the_users_queries_it_has_little_to_spare(pack):
    quality = pack(ROWS, queries=clustered(3000, 48, seed=5)).quality
    assert 0.95 <= quality.recall_interval[0] < quality.recall < 0.97


def test_full_effort_is_brute_force_on_the_decoded_rows(index):
    stored = index.decode().matrix
    originals = unit(ROWS) if index.metric == "cosine" else ROWS
    error = ((stored - originals) ** 2).sum() / ((originals - originals.mean(axis=0)) ** 2).sum()
    assert error < 1e-4
    assert index.quality.squared_error == pytest.approx(error, rel=0.1)
    truth, expected = neighbours(stored, QUERIES[:50], index.metric)
    hits = index.search(QUERIES[:50], effort=math.inf)
    assert recall(hits.keys, truth) > 0.995
    np.testing.assert_allclose(hits.scores, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("k", [1, 10, 100, 1000])
def test_a_batch_equals_its_queries_one_by_one_at_any_k(index, k):
    hits = index.search(QUERIES[:100], k)
    for query, keys, values in zip(QUERIES, hits.keys, hits.scores, strict=False):
        alone = index.search(query, k)
        np.testing.assert_array_equal(alone.keys, keys)
        np.testing.assert_array_equal(alone.scores, values)
    assert recall(hits.keys, neighbours(ROWS, QUERIES[:100], index.metric, k)[0]) > 0.92


@pytest.mark.parametrize(
    "where",
    [
        {"side": True},
        {"row": {"<": 11_800}},
        {"row": {"<": 9000}},
        {"row": {"<": 3000}},
        {"side": True, "row": {"<": 300}},
        {"row": {"<": 10}},
        {"row": 7},
    ],
)
def test_a_filter_keeps_the_recall_and_fills_the_hits(index, where):
    test = where.get("row", {"<": len(ROWS)})
    passes = np.arange(len(ROWS)) < test["<"] if isinstance(test, dict) else np.arange(12_000) == 7
    if "side" in where:
        passes &= ROWS[:, 0] > np.median(ROWS[:, 0])
    truth = np.flatnonzero(passes)[neighbours(ROWS[passes], QUERIES, index.metric)[0]]
    keys = index.search(QUERIES, where=where).keys
    assert keys.shape == truth.shape
    assert passes[keys].all()
    assert recall(keys, truth) > 0.93


@pytest.mark.parametrize("mode", ["size", "speed"])
def test_a_filter_that_takes_out_the_queries_own_cluster_keeps_the_recall(mode):
    rng = np.random.default_rng(0)
    centres, labels = rng.standard_normal((60, 32)), rng.integers(60, size=12_000)
    rows = (centres[labels] + 0.4 * rng.standard_normal((12_000, 32))).astype(np.float32)
    queries = centres[np.arange(300) % 5] + 0.4 * rng.standard_normal((300, 32))
    index = ep.pack(rows, optimize=mode, metadata={"label": labels})
    assert engine_of(index) == ("packed" if mode == "size" else "scan")
    truth = np.flatnonzero(labels >= 5)[neighbours(rows[labels >= 5], queries, "cosine")[0]]
    assert recall(index.search(queries, where={"label": {">=": 5}}).keys, truth) > 0.93


def test_rows_come_and_go_and_the_file_keeps_them(index, tmp_path):
    changed = pickle.loads(pickle.dumps(index))
    more = clustered(300, 48, seed=2)
    changed.add(more[:1])
    changed.add(more[1:])
    changed.remove(range(0, 12_300, 3))
    rows = np.concatenate([ROWS, more])
    alive = np.flatnonzero(np.arange(12_300) % 3)
    truth = alive[neighbours(rows[alive], QUERIES, index.metric)[0]]
    before = changed.decode().matrix
    assert recall(changed.search(QUERIES).keys, truth) > 0.94
    changed.save(path := tmp_path / "a.epk")
    loaded = ep.load(path)
    assert recall(loaded.search(QUERIES).keys, truth) > 0.93
    np.testing.assert_array_equal(loaded.keys, alive)
    np.testing.assert_array_equal(loaded.decode().matrix, before)
    assert loaded.quality.file_bytes == pytest.approx(path.stat().st_size, abs=64)
    loaded.remove(alive)
    loaded.save(path)
    assert ep.load(path).search(QUERIES).keys.shape == (600, 0)


def test_a_few_changes_leave_the_rest_as_fast_and_as_sure(index):
    changed, more = pickle.loads(pickle.dumps(index)), clustered(200, 48, seed=2)
    changed.add(more)
    gone = neighbours(ROWS, QUERIES[:1], index.metric, 250)[0][0]  # all that one query is near
    changed.remove(gone)
    rows, alive = np.concatenate([ROWS, more]), np.setdiff1d(np.arange(12_200), gone)
    truth = alive[neighbours(rows[alive], QUERIES, index.metric)[0]]
    for each in (changed, saved := pickle.loads(pickle.dumps(changed))):
        keys = each.search(QUERIES).keys
        assert recall(keys, truth) > 0.94
        assert np.isin(truth[truth >= 12_000], keys).mean() > 0.93
        assert not np.isin(keys, gone).any()
    assert (links_of(saved) is None) == (links_of(index) is None)


def test_a_walk_finds_each_row_from_its_own_vector():
    index = link(ep.pack(ROWS[:3000], optimize="speed"), beam=10)
    assert engine_of(index) == "walk"
    assert np.mean(index.search(ROWS[:3000], 1).keys[:, 0] == np.arange(3000)) > 0.998


def test_islands_of_copies_still_fill_the_hits():
    rows = np.repeat(ROWS[:400], 5, axis=0) + np.float32(1e-3) * clustered(2000, 48, seed=3)
    with warnings.catch_warnings(action="ignore"):
        index = link(ep.pack(rows, recall=0.8, optimize="speed"), beam=10, degree=1)
    assert engine_of(index) == "walk"
    keys = index.search(QUERIES[:20], 1500).keys
    assert all(len(set(own)) == 1500 for own in keys)


def test_a_long_list_has_the_copies_that_no_link_leads_to():
    rows = ROWS[:3000].copy()
    rows[::10] = rows[0]
    index = link(ep.pack(rows, metric="euclidean", optimize="speed"), beam=10)
    assert engine_of(index) == "walk"
    queries = rows[0] + 0.45 * (rows[1:200] - rows[0])
    kth = np.sort(np.linalg.norm(queries[:, None] - rows, axis=2), axis=1)[:, 99, None]
    found = np.linalg.norm(queries[:, None] - rows[index.search(queries, 100).keys], axis=2)
    assert np.mean(found <= kth * 1.0001) > 0.97


def test_an_index_of_any_storage_is_saved_in_the_current_version(index, tmp_path):
    """Older releases would take some of these files for damaged, unless told that they are new."""
    packed, exact = ep.pack(ROWS[:2000], bytes_per_vector=12), ep.pack(ROWS[:50], exact=True)
    for kind, each in (("fast", index), ("packed", packed), ("exact", exact)):
        each.save(path := tmp_path / f"{kind}.epk")
        assert open_file(path).info["storage"] == kind
        assert open_tensors(path).notes["version"] == "4"


@pytest.mark.parametrize(("budget", "kind"), [(80, "scan"), (50, "packed")])
def test_a_byte_limit_is_kept_with_the_recall(budget, kind):
    index = ep.pack(ROWS, recall=0.9, bytes_per_vector=budget, optimize="speed")
    assert (engine_of(index), index.quality.target) == (kind, 0.9)
    assert index.quality.bytes_per_vector <= budget
    assert recall(index.search(QUERIES).keys, neighbours(ROWS, QUERIES, "cosine")[0]) > 0.89


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimize": "fast"}, "optimize"),
        ({"optimize": "speed", "bytes_per_vector": 4}, "within 4 bytes"),
        ({"optimize": "speed", "bytes_per_vector": 40, "recall": 1}, "192 bytes"),
        ({"optimize": "speed", "exact": True, "recall": 0.9}, "Give one"),
        ({"bytes_per_vector": 40, "recall": 0.9}, 'optimize="speed"'),
    ],
)
def test_what_cannot_be_done_is_refused(options, cause):
    with pytest.raises(ep.InputError, match=cause):
        ep.pack(ROWS[:2000], **options)


@quiet
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", [(1, 5), (40, 9), (700, 1), (300, 301), (900, 17)])
def test_small_and_odd_shapes(shape, metric):
    rows = clustered(*shape)
    rows[-1] = 0
    index = ep.pack(rows, metric=metric, optimize="speed")
    too_few = len(rows) < 100 or (shape[1], metric) == (1, "cosine")  # of distinct rows
    assert engine_of(index) == ("exact" if too_few else "scan")
    hits = index.search(rows[0], k=len(rows))
    assert sorted(hits.keys) == list(range(len(rows)))
    expected = scores(index.decode().matrix, rows[:1], metric)[0, hits.keys]
    np.testing.assert_allclose(hits.scores, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("metric", "shift", "factor"),
    [("euclidean", 1e6, 1), ("cosine", 300, 1), ("euclidean", 0, 1e-20), ("dot", 0, 1e20)],
)
def test_any_place_and_scale(metric, shift, factor):
    rows, queries = (x[:2000].astype("f8") * factor + shift for x in (ROWS, QUERIES))
    index = ep.pack(rows, metric=metric, optimize="speed")
    assert engine_of(index) == "scan"
    assert recall(index.search(queries).keys, neighbours(rows, queries, metric)[0]) > 0.94


def test_the_command_streams_and_gives_one_file_on_any_threads(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    script = (
        "import eigenpack._io.source as source; source.IN_MEMORY = {};"
        "import eigenpack._planning.fast_effort as effort; effort._WALKING = 0.01;"
        "from eigenpack._cli import main;"
        "main('pack rows.npy -o {}.epk --optimize speed --recall 0.95'.split())"
    )
    for threads, memory in (("1", 2**28), ("3", 1000)):
        subprocess.run(
            [sys.executable, "-c", script.format(memory, threads)],
            cwd=tmp_path,
            env={**os.environ, "EIGENPACK_THREADS": threads},
            check=True,
        )
    assert (tmp_path / "1.epk").read_bytes() == (tmp_path / "3.epk").read_bytes()
    assert engine_of(ep.load(tmp_path / "1.epk")) == "walk"

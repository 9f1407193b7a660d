"""A walking index keeps every row within reach, and its recall, as rows come and go."""

import copy
import functools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from graphs import link, pack_linked
from oracles import METRICS, clustered, neighbours, recall, unit

import eigenpack as ep
from eigenpack._core.container import open_file, save_file
from eigenpack._engines.engine import PickedRows
from eigenpack._planning import fast_effort

pytestmark = pytest.mark.filterwarnings("ignore:The added vectors fit this index badly")
WIDTH = 64
# The spectrum falls steeply, so that a head holds only some of the directions, as with real rows.
TURN = np.linalg.svd(clustered(2000, WIDTH), full_matrices=False)[2]
STEEPER = (TURN.T * np.where(np.arange(WIDTH) < 24, 1, 0.2)) @ TURN
ROWS, QUERIES = ((clustered(n, WIDTH, n) @ STEEPER).astype("f4") for n in (10_000, 300))


@functools.cache
def packed(way, metric="cosine"):
    if way == "walk":
        return link(saved(packed("scan", metric)), beam=30, degree=24)
    size = {"optimize": "speed"} if way == "scan" else {"bytes_per_vector": 32}
    return ep.pack(ROWS, metric=metric, **size)


def saved(index):
    """A deep copy holds what the index's file would."""
    return copy.deepcopy(index)


def clump(count, rng, far=1.0, noise=0.3):
    centre = far * rng.standard_normal(WIDTH)
    return (ROWS.std() * (centre + noise * rng.standard_normal((count, WIDTH)))).astype("f4")


def reached(edges, start):
    seen, waiting = {start}, [start]
    while waiting:
        new = set(edges[waiting.pop()]) - seen
        seen |= new
        waiting += new
    return seen


def check_strongly_connected(forward):
    """`forward` maps each row to the list of rows that it links to."""
    backward = {row: [] for row in forward}
    for row, targets in forward.items():
        assert len({row, *targets}) == len(targets) + 1
        for target in targets:
            backward[target].append(row)
    for edges in (forward, backward):
        assert len(reached(edges, next(iter(edges)))) == len(edges)


def check_graph(arrays):
    """Read the links as docs/format.md describes them."""
    sizes = np.bincount(arrays["cells"])
    starts = 16 * (np.cumsum(-(-sizes // 16)) - -(-sizes // 16))
    slots = [
        int(start) + at for start, size in zip(starts, sizes, strict=True) for at in range(size)
    ]
    lists = arrays["links"].tolist()
    check_strongly_connected({at: [to for to in lists[at] if to < 2**32 - 1] for at in slots})


def arrays_of(index):
    return index.state.contents.segments[0].rows.arrays


def searched(index, queries, **settings):
    """Return the rows and scores that the index's engine finds with those settings changed."""
    engine, (segment,) = index.state.contents.engine, index.state.contents.segments
    return replace(engine, **settings).searcher([PickedRows(segment.rows)])(queries, 10, 1.0)


def check_that_it_walks(index):
    """A beam of one row must give other hits, which it would not in a scan."""
    differs = searched(index, QUERIES, beam=1)[0] != searched(index, QUERIES)[0]
    assert differs.any(axis=1).mean() > 0.2


def share_missed(index):
    """Of the rows that a scan gives first for their own vectors, return the share a walk misses."""
    rows = index.decode().matrix
    (found, scores), (wanted, best) = searched(index, rows), searched(index, rows, beam=0)
    own = wanted[:, 0] == np.arange(len(rows))
    assert own.sum() > 100
    return ((found[:, 0] != wanted[:, 0]) & (scores[:, 0] != best[:, 0]))[own].mean()


def is_found(index, rows, keys):
    return (index.search(rows).keys == np.asarray(keys)[:, None]).any(axis=1)


def true_keys(rows, queries, metric):
    rows = unit(rows) if metric == "cosine" else rows.astype(float)
    table = queries @ rows.T - (metric == "euclidean") * (rows**2).sum(axis=1) / 2
    return np.argpartition(-table, 10, axis=1)[:, :10]


@pytest.mark.parametrize("metric", METRICS)
def test_an_added_clump_is_found_as_before_it_was_linked(metric, tmp_path):
    index, rng = saved(packed("walk", metric)), np.random.default_rng(0)
    clumps = [clump(800, rng) for _ in range(2)]
    rows = np.vstack([own[:700] for own in clumps])
    queries = np.vstack([own[700:] for own in clumps])
    keys, truth = index.add(rows), true_keys(np.vstack([ROWS, rows]), queries, metric)
    before = is_found(index, rows, keys).mean(), recall(index.search(queries).keys, truth)
    index.save(tmp_path / "a.epk")
    index = ep.load(tmp_path / "a.epk")
    assert is_found(index, rows, keys).mean() > before[0] - (0.03 if metric == "dot" else 0.003)
    assert recall(index.search(queries).keys, truth) > before[1] - 0.04
    check_graph(arrays_of(index))
    check_that_it_walks(index)


def test_a_scan_opens_the_cell_of_an_added_row_that_is_far_from_every_centre():
    rng, width = np.random.default_rng(0), 192
    centres = rng.standard_normal((100, width))[np.arange(10_000) % 100]
    rows = (centres + rng.standard_normal(centres.shape)) / (1 + np.arange(width) / 30)
    index = ep.pack(rows, optimize="speed", recall=0.9)
    keys = index.add(far := rng.standard_normal((400, width)))
    assert is_found(index, far, keys).mean() > 0.97


def changes(index, rng):
    """Return ways to change an index, each of which takes its keys and decoded rows."""

    def nearest(rows, count):
        return neighbours(rows, rows[rng.integers(len(rows), size=1)], "cosine", count)[0][0]

    def whole_cells():
        cells = arrays_of(index)["cells"]
        return np.isin(cells, rng.choice(cells, 5))

    return [
        lambda keys, rows: index.add(clump(400, rng, far=3)),
        lambda keys, rows: index.add(np.vstack([clump(n, rng) for n in (1, 30, 200)])),
        lambda keys, rows: index.add(np.repeat(clump(2, rng, noise=1), [300, 20], axis=0)),
        lambda keys, rows: index.add(clump(200, rng), keys=keys[:200], replace=True),
        lambda keys, rows: index.remove(keys[nearest(rows, 400)]),
        lambda keys, rows: index.remove(keys[whole_cells()]),
        lambda keys, rows: index.remove(keys[rng.random(len(keys)) < 0.7]),
    ]


@pytest.mark.parametrize("metric", METRICS)
def test_every_row_stays_reachable_through_any_changes(metric):
    index, rng = saved(packed("walk", metric)), np.random.default_rng(METRICS.index(metric))
    index.remove(range(4000, len(ROWS)))
    index.state = saved(index).state
    for change in rng.permutation(changes(index, rng)):
        change(index.keys, index.decode().matrix)
        index.state = saved(index).state
        check_graph(arrays_of(index))
        # Under dot, long new rows also draw walks away from rows whose links did not change.
        assert share_missed(index) < (0.02 if metric == "dot" else 0.003)
    check_that_it_walks(index)


@pytest.mark.filterwarnings("ignore:Most rows lie in tight groups")
def test_clumps_that_are_there_from_the_start_are_reachable(eight_bit_queries):
    rng = np.random.default_rng(0)
    rows = np.vstack([ROWS[:8800], *(clump(300, rng, far=3) for _ in range(3)), ROWS[[0] * 300]])
    index = pack_linked(rows)
    check_graph(arrays_of(index))
    check_that_it_walks(index)


def test_a_collections_fold_keeps_a_clump_reachable(tmp_path):
    rng, first = np.random.default_rng(0), clustered(10_000, WIDTH)
    with mock.patch.object(fast_effort, "_WALKING", 0.01):
        with ep.Collection(tmp_path, optimize="speed", recall=0.9) as docs:
            docs.add(first)
            cells = arrays_of(ep.load(*tmp_path.glob("*.epk")))["cells"].copy()
            docs.remove(range(1000))
            keys = docs.add(rows := clump(200, rng, noise=0.6))
        with ep.Collection(tmp_path) as docs:
            assert is_found(docs, rows, keys).all()
    folded = ep.load(*tmp_path.glob("*.epk"))
    np.testing.assert_array_equal(arrays_of(folded)["cells"][:-200], cells[1000:])  # not refitted
    check_graph(arrays_of(folded))
    check_that_it_walks(folded)


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_any_graph_is_joined_into_one_component(degree):
    from eigenpack._engines.reachability import connect

    rng = np.random.default_rng(degree)
    for _ in range(100):
        groups = rng.integers(rng.integers(1, 8), size=rng.integers(1, 40))
        links = np.full((len(groups), degree), -1, np.int32)
        for row, group in enumerate(groups):
            others = np.flatnonzero((groups == group) | (rng.random(len(groups)) < 0.02))
            chosen = rng.permutation(others[others != row])[: degree - (rng.random() < 0.1)]
            links[row, : len(chosen)] = chosen
        connect(links, rng.integers(3, size=len(groups)))
        assert (np.diff((links < 0).astype(int), axis=1) >= 0).all()
        check_strongly_connected({row: own[own >= 0].tolist() for row, own in enumerate(links)})


@pytest.mark.parametrize(("way", "saves"), [("walk", 1), ("scan", 1), ("scan", 20), ("size", 20)])
def test_the_recall_near_a_removed_topic_holds(way, saves):
    index = saved(packed(way))
    gone = np.flatnonzero(unit(ROWS) @ TURN[0] > 0.3)
    for part in np.array_split(np.random.default_rng(0).permutation(gone), saves):
        index.remove(part)
        index = saved(index)
    queries, kept = ROWS[gone[:500]], np.setdiff1d(np.arange(len(ROWS)), gone)
    truth = kept[true_keys(ROWS[kept], queries, "cosine")]
    assert recall(index.search(queries).keys, truth) > index.quality.recall - 0.015


def test_a_query_does_not_walk_among_rows_that_are_removed_but_not_yet_dropped():
    index = link(saved(packed("scan")), beam=5, degree=24)
    cells = arrays_of(index)["cells"]
    gone = np.flatnonzero(np.isin(cells, np.argsort(np.bincount(cells))[-3:]))[::3]
    assert len(gone) < 0.03 * len(ROWS)  # with more, every query would scan
    index.remove(gone)
    kept = np.setdiff1d(np.arange(len(ROWS)), gone)
    truth = kept[true_keys(ROWS[kept], ROWS[gone], "cosine")]
    assert recall(index.search(ROWS[gone]).keys, truth) > 0.98


@pytest.mark.parametrize("way", ["scan", "size"])
def test_rows_that_come_and_go_evenly_slow_few_queries(way):
    index, rng = saved(packed(way)), np.random.default_rng(0)
    for seed in range(10):
        index.remove(rng.choice(index.keys, 2000, replace=False))
        index.add(clustered(2000, WIDTH, seed) @ STEEPER)
        index = saved(index)
    far, peaks = (arrays_of(index).get(name, []) for name in ("far_cells", "peak_sizes"))
    assert len(far) < 0.08 * len(peaks)


@pytest.mark.parametrize("way", ["walk", "size"])
@pytest.mark.parametrize(
    ("name", "values"),
    [("far_cells", np.array([60_000], "u2")), ("peak_sizes", np.ones(3, "u4"))],
)
def test_a_file_whose_lists_of_cells_do_not_fit_is_refused(way, name, values, tmp_path):
    saved(packed(way)).save(path := tmp_path / "a.epk")
    file = open_file(path)
    save_file(tmp_path / "b.epk", file.kind, file.info, {**file.arrays, f"rows.{name}": values}, 2)
    with pytest.raises(ep.FormatError, match=name):
        ep.load(tmp_path / "b.epk")

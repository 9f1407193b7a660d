"""Every kernel, at every instruction set, against NumPy. Needs only NumPy, to run under qemu."""

import math
from dataclasses import replace

import numpy as np
import pytest
from oracles import (
    METRICS,
    clustered,
    least_trellis_error,
    neighbours,
    read_heads,
    read_levels,
    recall,
    scores,
    unit,
)

from eigenpack._codec.cells import fit_cells
from eigenpack._codec.fast import fast_codec, fit_axes
from eigenpack._codec.space import fit_space
from eigenpack._codec.training import fit_family
from eigenpack._engines.brute import NO_BASIS, Sketcher
from eigenpack._engines.engine import HiddenRows, PickedRows
from eigenpack._engines.fast import FastEngine, encode_bodies, with_heads, with_links
from eigenpack._engines.packed import Effort, pack_rows
from eigenpack._engines.reach import ScanExtent
from eigenpack._kernels import native

pytestmark = pytest.mark.usefixtures("kernels")


def codec_for(rows, metric, budget, cells=12):
    every = np.arange(len(rows))
    space = fit_space(rows, every, metric)
    points = space.place(rows, every)
    return fit_family(space, points, fit_cells(points, cells, np.random.default_rng(0))).codec(
        budget
    )


def fast_for(rows, metric, head, reach, listed, cells=12):
    every = np.arange(len(rows))
    space = fit_space(rows, every, metric)
    points = space.place(rows, every)
    fitted = fit_cells(points, cells, np.random.default_rng(0))
    codec = fast_codec(space, fit_axes(space, points), fitted, head)
    return FastEngine(codec, 0, 0, reach, listed), with_heads(codec, encode_bodies(codec, rows))


@pytest.mark.parametrize("budget", [5, 19, 50])
def test_viterbi_finds_the_best_path(budget):
    rows = clustered(300, 37)
    codec = codec_for(rows, "euclidean", budget)
    arrays, encoded = codec.arrays, codec.encode(rows[:20])
    points = (rows[:20] - codec.space.mean) / codec.space.scale @ arrays["basis"][:, :37].T / 32767
    centres = arrays["centres"] * arrays["centre_scales"][:, None] * arrays["spread"]
    distances = ((points[:, None] - centres) ** 2).sum(axis=2)
    assert (distances[np.arange(20), encoded.cells] <= distances.min(axis=1) + 0.05).all()
    residuals = (points - centres[encoded.cells]) / encoded.residual_lengths[:, None]
    for residual, code in zip(residuals, encoded.codes, strict=True):
        errors = arrays["importance"] * (residual - read_levels(arrays, code)) ** 2
        assert errors[arrays["bits"] > 0].sum() == pytest.approx(
            least_trellis_error(arrays, residual), rel=0.01
        )


@pytest.mark.parametrize("budget", [2, 7, 30, 61])
def test_decode_follows_the_format(budget):
    rows = clustered(200, 40)
    engine, stored = pack_rows(codec_for(rows, "euclidean", budget), rows)
    arrays, encoded = engine.arrays, engine.codec.encode(rows)
    levels = np.array([read_levels(arrays, code) for code in encoded.codes])
    centres = arrays["centres"] * arrays["centre_scales"][:, None] * arrays["spread"]
    points = (
        centres[encoded.cells] + arrays["gains"][engine.codec.gain_codes(encoded), None] * levels
    )
    expected = points @ arrays["basis"][:, :40] / 32767 * engine.space.scale + engine.space.mean
    np.testing.assert_allclose(stored.decode(np.arange(200)), expected, atol=1e-5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("width", "budget"), [(3, 3), (50, 9), (70, 44)])
def test_search_scores_the_decoded_rows(metric, width, budget):
    rows, queries = clustered(700, width) + 0.3, clustered(13, width, seed=1) + 0.3
    engine, stored = pack_rows(codec_for(rows, metric, budget), rows)
    truth, expected = neighbours(stored.decode(np.arange(700)), queries, metric)
    search = engine.searcher([PickedRows(stored)])
    np.testing.assert_allclose(search(queries, 10, math.inf)[1], expected, atol=5e-4)
    if width > 3:
        assert recall(search(queries, 10, 1.0)[0], truth) >= 0.98


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("spike", [0, 40])
def test_wide_queries_are_turned_without_overflow_or_loss(metric, spike):
    rows, queries = clustered(300, 530) + 0.3, clustered(13, 530, seed=1) + 0.3
    queries[:, 7] += spike
    engine, stored = pack_rows(codec_for(rows, metric, 60), rows)
    expected = neighbours(stored.decode(np.arange(300)), queries, metric)[1]
    found = engine.searcher([PickedRows(stored)])(queries, 10, math.inf)[1]
    np.testing.assert_allclose(found, expected, rtol=5e-4, atol=5e-4 * np.abs(expected).max())


def test_cells_by_direction_take_the_rows_at_the_least_angle():
    rng = np.random.default_rng(0)
    rows = (clustered(900, 32) * rng.lognormal(size=(900, 1))).astype(np.float32)
    space = fit_space(rows, np.arange(900), "dot")
    points = space.place(rows, np.arange(900))
    cells = fit_cells(points, 12, rng, by_direction=True)
    codec = fast_codec(space, fit_axes(space, points), cells, 16)
    by_angle = neighbours(cells.centres, points, "cosine")[0][:, 0]
    assert np.mean(encode_bodies(codec, rows).cells == by_angle) > 0.97
    assert np.mean(neighbours(cells.centres, points, "euclidean")[0][:, 0] == by_angle) < 0.9


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("head", [16, 112, 560])
def test_a_walk_that_meets_every_row_lists_what_a_scan_does(metric, head):
    rows, queries = clustered(400, max(head, 40)) + 0.3, clustered(9, max(head, 40), seed=1) + 0.3
    engine, stored = fast_for(rows, metric, head, ScanExtent(), 1.5)
    ring = (np.arange(400, dtype=np.int32)[:, None] + np.arange(1, 400, dtype=np.int32)) % 400
    walking = replace(engine, reach=ScanExtent(1e-9), beam=3).searcher(
        [PickedRows(with_links(stored, ring))]
    )
    np.testing.assert_array_equal(
        walking(queries, 10, 1.0), engine.searcher([PickedRows(stored)])(queries, 10, 1.0)
    )


@pytest.mark.parametrize("metric", METRICS)
def test_links_are_the_near_rows_that_no_nearer_one_leads_to(metric):
    rows = clustered(300, 24) + 0.3
    stored = fast_for(rows, metric, 16, ScanExtent(), 1)[1]
    points = stored.decode(np.arange(300)).astype(float)
    apart = -points @ points.T if metric == "dot" else ((points[:, None] - points) ** 2).sum(axis=2)
    others, marked = np.tile(np.arange(-1, 300, dtype=np.int32), (50, 2)), np.arange(300) % 7 == 0
    found = np.empty((50, 12), np.int32)
    stored.handle.choose_links(np.arange(50), others, marked, False, found, 2)
    agreed = 0
    for row, links in enumerate(found):
        chosen = []
        for other in np.argsort(apart[row]):
            nearer = [
                by for by in chosen if apart[by, other] < apart[row, other] and not marked[by]
            ]
            chosen += [other] if other != row and not nearer else []
        agreed += chosen[:12] == links[links >= 0].tolist()
    assert agreed >= 48  # float32 may break a near tie the other way


@pytest.mark.parametrize("width", [40, 1100])
def test_the_nearest_cell_is_opened_first(width):
    rows = np.random.default_rng(0).standard_normal((1200, width)).astype(np.float32)
    engine, stored = pack_rows(codec_for(rows, "euclidean", width), rows)
    arrays = engine.arrays
    centres = arrays["centres"] * arrays["centre_scales"][:, None] * arrays["spread"].astype(float)
    queries = np.random.default_rng(1).standard_normal((201, width)).astype(np.float32)
    points = (queries - engine.space.mean) / engine.space.scale
    nearest = neighbours(centres, points @ arrays["basis"][:, :width].T / 32767, "euclidean")[0]
    tags = stored.arrays["tags"] @ 256 ** np.arange(engine.codec.tag_bytes)
    cells = tags // len(arrays["gains"])
    barely = replace(engine, effort=Effort(ScanExtent(1e-9)))
    found = barely.searcher([PickedRows(stored)])(queries, 1, 1e-9)[0][:, 0]
    assert np.mean(cells[found] == nearest[:, 0]) > 0.98


@pytest.mark.parametrize("metric", METRICS)
def test_scan_ranks_by_the_head(metric):
    """With no margin, a hit is found only if the look-up tables estimate it well."""
    rows, queries = clustered(1500, 64), clustered(30, 64, seed=1)
    engine, stored = pack_rows(codec_for(rows, metric, 30), rows)
    assert engine.codec.head_bytes >= 8
    bare = replace(engine, effort=Effort(margin=0.0))
    found = bare.searcher([PickedRows(stored)])(queries, 10, 1.0)[0]
    assert 0.7 < recall(found, neighbours(stored.decode(np.arange(1500)), queries, metric)[0]) < 1


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [3, 50, 200])
def test_rescoring_gives_the_scores_of_the_decoded_rows(metric, width):
    rows, queries = clustered(700, width) + 0.3, clustered(13, width, seed=1) + 0.3
    engine, stored = fast_for(rows, metric, 16, ScanExtent(), 2)
    decoded = stored.decode(np.arange(700))
    np.testing.assert_allclose(decoded, unit(rows) if metric == "cosine" else rows, atol=0.01)
    found = engine.searcher([PickedRows(stored)])(queries, 30, math.inf)
    np.testing.assert_allclose(found[1], neighbours(decoded, queries, metric, 30)[1], atol=1e-5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("head", "every"), [(16, 1), (48, 1), (64, 1), (64, 3)])
def test_the_short_list_is_the_best_by_the_heads_as_the_format_gives_them(metric, head, every):
    rows, queries = clustered(1500, 60), clustered(30, 60, seed=1)
    engine, stored = fast_for(rows, metric, head, ScanExtent(), 1)
    arrays, space, cells = engine.arrays, engine.space, stored.arrays["cells"]
    points = queries if metric == "euclidean" else unit(queries)
    points = points if metric == "dot" else (points - space.mean) / space.scale
    basis = arrays["basis"] * arrays["basis_scales"][:, None] / arrays["spread"]
    centres = arrays["centres"] * arrays["centre_scales"][:, None]
    levels, gains, biases = read_heads(stored.arrays["heads"], cells)
    keys = biases - points @ basis[:, :60].T @ (centres[cells] + gains[:, None] * levels).T
    keys += (metric != "dot") * (centres**2).sum(axis=1)[cells] / 2
    passes = np.arange(1500) % every == 0
    expected = np.argsort(np.where(passes, keys, np.inf))[:, :10]
    found = engine.searcher([PickedRows(stored, passes)])(queries, 10, 1.0)[0]
    assert recall(found, expected) > 0.94  # the query is rounded to bytes
    if head == 64:
        truth = np.flatnonzero(passes)[neighbours(rows[passes], queries, metric)[0]]
        assert recall(found, truth) > 0.85


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_the_nearest_cells_that_hold_the_share_are_opened(share):
    rows, queries = clustered(4000, 32), clustered(40, 32, seed=1)
    engine, stored = fast_for(rows, "euclidean", 32, ScanExtent(share, 1), 1000, cells=100)
    cells = stored.arrays["cells"]
    means = np.array([rows[cells == cell].mean(axis=0) for cell in range(cells.max() + 1)])
    order = neighbours(means, queries, "euclidean", len(means))[0]
    ahead = np.zeros(order.shape)
    np.put_along_axis(ahead, order, np.cumsum(np.bincount(cells)[order], axis=1) / 4000, 1)
    count = int(share * 4000)
    search = replace(engine, reach=ScanExtent(share, count), listed=1).searcher(
        [PickedRows(stored)]
    )
    found = search(queries, count, 1 / 16)[0]
    reached = np.take_along_axis(ahead, cells[found].astype(int), 1).max(axis=1)
    assert share <= np.median(reached) < share + 0.04


@pytest.mark.parametrize("kind", ["packed", "fast"])
def test_hidden_rows_are_never_found_though_they_fill_the_nearest_cells(kind):
    rows = clustered(900, 24)
    if kind == "fast":
        engine, stored = fast_for(rows, "euclidean", 32, ScanExtent(1e-9), 3)
    else:
        engine, stored = pack_rows(codec_for(rows, "euclidean", 24), rows)
        engine = replace(engine, effort=Effort(ScanExtent(1e-9)))
    groups = (
        np.linalg.norm(rows - rows[0], axis=1)
        > np.sort(scores(rows, rows[:1], "euclidean")[0])[800]
    )
    hidden = HiddenRows(groups.astype(np.int32), np.array([[0], [5]]))
    found = engine.searcher([PickedRows(stored)])(rows[[0, 0]], 10, 1.0, hidden)[0]
    truth = np.flatnonzero(groups)[neighbours(rows[groups], rows[:1], "euclidean")[0]]
    assert groups[found[0]].all()
    assert recall(found[:1], truth) >= 0.8
    assert found[1, 0] == 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("directions", [0, 32])
def test_sift_rules_out_most_rows_and_no_neighbour(metric, directions):
    rows, queries = clustered(1500, 45), clustered(11, 45, seed=1)
    basis = np.pad(np.linalg.svd(rows, full_matrices=False)[2][:directions], ((0, 0), (0, 3)))
    sketcher = Sketcher(fit_space(rows, np.arange(500), metric), basis if directions else NO_BASIS)
    found, values = np.empty((11, 10), np.int64), np.empty((11, 10))
    sketch = sketcher.sketch(rows)
    scored = sketcher.handle.search(
        rows,
        sketch["sketch"],
        sketch["terms"],
        np.empty(0, bool),
        queries,
        (np.empty(0, int),) * 2,
        found,
        values,
        1,
    )
    truth, expected = neighbours(rows, queries, metric)
    np.testing.assert_array_equal(found, truth)
    np.testing.assert_allclose(values, expected, rtol=1e-12)
    assert scored < 11 * 1500 / 5


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
)
def test_every_type_is_widened_exactly(dtype):
    if dtype == "f2":
        every = np.arange(2**16, dtype=np.uint16).view(np.float16)
        rows = every[np.isfinite(every)].reshape(-1, 32)
    else:
        rows = np.random.default_rng(0).integers(-100, 100, (50, 32)).astype(dtype)
    space = fit_space(rows, np.arange(len(rows)), "dot")
    wanted, values = np.tile(np.arange(len(rows)), (32, 1)), np.empty((32, len(rows)))
    native.score_rows(space.handle, rows, np.eye(32), wanted, values, 1)
    np.testing.assert_array_equal(values.T, rows.astype(np.float64))


def test_kmeans_finds_the_means_of_plain_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(70, size=2000)
    centres = rng.standard_normal((70, 32)).astype(np.float32)
    points = centres[truth] + 0.1 * rng.standard_normal((2000, 32), np.float32)
    labels = np.empty(2000, np.uint32)
    native.kmeans(points, centres, labels, [3, 1], False, 2)
    np.testing.assert_array_equal(labels, truth)
    np.testing.assert_allclose(
        centres, [points[truth == c].mean(axis=0) for c in range(70)], atol=1e-5
    )


@pytest.mark.parametrize("width", [3, 14, 15, 50])
def test_a_glove_step_follows_the_gradient(width):
    """AdaGrad from sums of 1, against a numerical gradient of the objective in float64."""
    rng, rate, room = np.random.default_rng(width), 0.05, -(-(width + 2) // 16) * 16
    word, context, biases = *rng.normal(0, 0.3, (2, width)), rng.normal(size=2)
    log_count, weight = 2.5, 0.6

    def objective(values):
        fitted = values[:width] @ values[width:-2] + values[-2] + values[-1]
        return weight * (fitted - log_count) ** 2 / 2

    start = np.concatenate([word, context, biases])
    nudges = 1e-6 * np.eye(len(start))
    step = rate * np.array([objective(start + n) - objective(start - n) for n in nudges]) / 2e-6

    state, rates = np.zeros((2, 1, 1, 2, room), np.float32), np.zeros((2, room), np.float32)
    rows = state[:, 0, 0, 0]
    rows[:, : width + 2], state[..., 1, :] = [[*word, biases[0], 1], [*context, 1, biases[1]]], 1
    rates[:, :width] = rates[0, width] = rates[1, width + 1] = rate
    pair = np.array([(0, 0, log_count, weight)], "u2,u2,f4,f4").view(np.uint8)
    loss = native.glove_round(state, rates, [pair], np.zeros(1, np.int64), 1)
    assert loss == pytest.approx(objective(start), rel=1e-4)
    after = np.concatenate([rows[0, :width], rows[1, :width], [rows[0, width], rows[1, width + 1]]])
    np.testing.assert_allclose(start - after, step / np.sqrt(1 + step**2), rtol=2e-3, atol=1e-6)
    assert rows[0, width + 1] == rows[1, width] == 1


@pytest.mark.parametrize("count", [1, 130, 5000])
def test_postings_give_bm25s_scores(kernels, count):
    rng = np.random.default_rng(count)
    repeats = rng.poisson([0.002, 0.03, 0.4, 3, 70], (count, 5)) + (np.arange(count) == 0)[:, None]
    texts = tuple(" ".join(np.repeat([*"01234"], row)).encode() for row in repeats)

    def analyse(chunks):
        return np.array([(1 << 32 | 1, int(chunk) << 50) for chunk in chunks], np.uint64).ravel()

    arrays, weights = native.invert_texts(texts, analyse), np.array([9, 5, 2, 0.5, 0.1])
    postings = native.Postings(arrays["buckets"], arrays["data"], arrays["lengths"])
    pick = native.KeywordPick(postings, np.empty(0, np.int64), 0, np.empty(0, bool))
    expected = repeats / (repeats + 0.3 + 0.01 * repeats.sum(axis=1, keepdims=True)) @ weights
    query = [(term << 50, weight) for term, weight in enumerate(weights)]
    for k in {1, min(count, 10), count}:
        (rows,), (found,) = native.search_keywords([pick], [query], 0.3, 0.01, k, None, 1)
        np.testing.assert_allclose(found, np.sort(expected)[::-1][:k])
        np.testing.assert_allclose(found, expected[rows])

"""`calibrate` tunes on real queries, and states a recall that other real queries get."""

import copy

import numpy as np
import pytest
from graphs import engine_of, pack_linked
from oracles import METRICS, clustered, neighbours, recall
from samples import sentences

import eigenpack as ep

ROWS = clustered(12_000, 48)
# Each lies between three clusters, and so is far harder than a row.
GIVEN, OTHERS = np.split(sum(clustered(2000, 48, seed=seed) for seed in (1, 2, 3)) / 2, 2)
quiet = pytest.mark.filterwarnings("ignore::eigenpack.Notice")


def found_recall(store, rows=ROWS, queries=OTHERS):
    return recall(store.search(queries).keys, neighbours(rows, queries, store.metric)[0])


@pytest.fixture(scope="module")
def packed():
    return ep.pack(ROWS)


@quiet
@pytest.mark.parametrize(
    ("metric", "size"),
    [*((metric, {}) for metric in METRICS), ("cosine", {"bytes_per_vector": 25})],
)
def test_the_stated_recall_is_that_of_other_queries_with_or_without_originals(metric, size):
    index = ep.pack(ROWS, metric=metric, **size)
    for originals in (ROWS, None):
        quality = (tuned := copy.copy(index)).calibrate(GIVEN, originals=originals)
        assert (quality.queries, quality.query_count) == ("user", 500)
        assert quality.recall == pytest.approx(found_recall(tuned), abs=0.02)
        assert ("estimated" in str(quality)) == (originals is None)


@pytest.mark.parametrize("way", ["scan", "walk"])
def test_a_fast_index_gets_more_effort_for_hard_queries_and_less_for_easy_ones(way, tmp_path):
    index = pack_linked(ROWS) if way == "walk" else ep.pack(ROWS, optimize="speed")
    assert engine_of(index) == way
    given, others = np.split(np.random.default_rng(0).standard_normal((2000, 48)), 2)
    assert found_recall(index, queries=others) < 0.94
    stated = index.calibrate(given).recall
    index.save(tmp_path / "a.epk")
    index = ep.load(tmp_path / "a.epk")
    assert (index.quality.recall, index.quality.queries) == (stated, "user")
    assert 0.945 < found_recall(index, queries=others) == pytest.approx(stated, abs=0.015)
    index.calibrate(ROWS[0] + 0.01 * given)
    assert index.calibrate(iter(given)).recall == stated  # Earlier calls leave no trace.
    index.calibrate(clustered(1000, 48, seed=4))
    assert 0.945 < found_recall(index, queries=clustered(1000, 48, seed=5)) < 0.975


def test_codes_that_are_too_coarse_get_a_notice_with_the_remedy(packed):
    queries = np.random.default_rng(0).standard_normal((400, 48))
    with pytest.warns(ep.Notice, match="under the target of 0.95.*pack again with queries="):
        assert copy.copy(packed).calibrate(queries).recall < 0.94


def test_the_recall_of_coarse_codes_is_measured_but_not_estimated():
    index = ep.pack(ROWS, bytes_per_vector=10)
    with pytest.raises(ep.InputError, match=r"too coarse.*originals="):
        index.calibrate(GIVEN)
    stated = index.calibrate(GIVEN, originals=ROWS).recall
    assert stated == pytest.approx(found_recall(index), abs=0.025)


def test_originals_in_another_order_are_refused(packed):
    before = packed.quality
    with pytest.raises(ep.InputError, match="unlike the rows"):
        packed.calibrate(GIVEN, originals=ROWS[::-1])
    with pytest.raises(ep.InputError, match="unlike the rows"):
        packed.measure(ROWS[::-1])
    assert packed.quality == before


@quiet
def test_it_covers_added_and_removed_rows_and_copies(packed):
    index, more = copy.copy(packed), np.repeat(clustered(300, 48, seed=6), 5, axis=0)
    index.add(more)
    index.remove(range(2000))
    assert index.quality.unknown_because
    rows = np.concatenate([ROWS, more])
    estimated = copy.copy(index).calibrate(GIVEN)
    measured = index.calibrate(GIVEN, originals=rows)
    assert (estimated.unknown_because, measured.unknown_because, measured.stale) == ("", "", False)
    assert estimated.recall == pytest.approx(measured.recall, abs=0.015)
    assert index.search(GIVEN).keys.min() >= 2000


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (GIVEN[:49], "50 different queries, and was given 49"),
        (np.tile(GIVEN[:7], (100, 1)), "given 7"),
        (GIVEN[0], "given 1"),
        (GIVEN[:0], "given 0"),
        ([], "given 0"),
        (0 * GIVEN, "given 0"),
        (GIVEN[0] * np.arange(1, 200)[:, None], "given 1"),
        (GIVEN[:, :40], "40 wide"),
        (np.where(np.eye(1000, 48), np.nan, GIVEN), "nan|NaN"),
        (sentences(60), "model"),
    ],
)
def test_bad_queries_change_nothing(queries, message, packed, tmp_path):
    with ep.Collection(tmp_path / "docs") as docs:
        docs.add(ROWS[:20])
        for store in (packed, docs):
            before = store.quality
            with pytest.raises(ep.InputError, match=message):
                store.calibrate(queries)
            assert store.quality == before


def test_an_exact_index_has_nothing_to_tune():
    index = ep.pack(ROWS[:100], exact=True)
    assert index.calibrate(GIVEN).recall == 1


@quiet
@pytest.mark.parametrize("count", [60, 1000])
def test_a_collection_keeps_its_queries_for_later_indexes(count, tmp_path):
    with ep.Collection(tmp_path / "docs") as docs:
        with pytest.raises(ep.InputError, match="no rows yet"):
            docs.calibrate(GIVEN)
        docs.add(ROWS[:500])
        with docs.transaction(), pytest.raises(ep.InputError, match="transaction"):
            docs.calibrate(GIVEN)
        assert docs.calibrate(GIVEN[:count]).exact
        docs.backup(tmp_path / "copy")
    with ep.Collection(tmp_path / "copy") as docs:
        docs.add(ROWS[500:])
        quality = docs.quality
        assert (quality.exact, quality.queries, quality.query_count) == (False, "user", count // 2)
        assert found_recall(docs) > (0.95 if count == 1000 else 0.92)


def test_a_collection_packs_again_if_its_codes_are_too_coarse_for_the_queries(tmp_path):
    given, others = np.split(np.random.default_rng(0).standard_normal((2000, 48)), 2)
    with ep.Collection(tmp_path / "docs") as docs:
        docs.add(ROWS)
        before, quality = docs.quality, docs.calibrate(given)
        assert (before.queries, quality.queries) == ("rows", "user")
        assert quality.bytes_per_vector > before.bytes_per_vector
        assert found_recall(docs, queries=others) > max(0.95, quality.recall - 0.015)
        assert docs.snapshot(tmp_path / "a.epk").quality.queries == "user"


@quiet
def test_texts_are_embedded_as_queries_in_python_and_by_the_command(sentence_model, cli, tmp_path):
    texts, asked = sentences(400), sentences(80, seed=1, length=4)
    index = ep.pack(ep.embed(texts, model=sentence_model), bytes_per_vector=30)
    index.save("a.epk")
    quality = index.calibrate(asked)
    assert (quality.queries, quality.query_count) == ("user", -(-len(set(asked)) // 2))
    (tmp_path / "asked.txt").write_text("\n".join(asked))
    assert cli("calibrate", "a.epk", "--texts", "asked.txt", "--json").json()["queries"] == "user"
    assert ep.load("a.epk").quality.recall == pytest.approx(quality.recall)


@quiet
def test_the_command_takes_vectors(packed, cli):
    packed.save("a.epk")
    np.save("queries.npy", GIVEN)
    np.save("rows.npy", ROWS)
    stated = cli("calibrate", "a.epk", "--queries", "queries.npy", "--originals", "rows.npy").out
    assert "500 of your queries" in stated
    assert "estimated" not in stated
    assert "--queries" in cli("calibrate", "a.epk", fails=True).err
    ep.Collection("docs").add(ROWS[:20])
    assert "exactly" in cli("calibrate", "docs", "--queries", "queries.npy").out
    assert "leave out" in cli("calibrate", "docs", "--originals", "rows.npy", fails=True).err

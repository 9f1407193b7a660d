"""Added rows whose neighbours an index cannot find end its stated recall, however they arrive."""

import copy
import functools
import warnings

import numpy as np
import pytest
from oracles import METRICS, clustered, neighbours, recall

import eigenpack as ep

ROWS, ORDINARY = clustered(4000, 32), clustered(176, 32, seed=1)
MODES = ("size", "speed")


@functools.cache
def packed(mode, metric):
    size = {"bytes_per_vector": 24} if mode == "size" else {}
    return ep.pack(ROWS, metric=metric, optimize=mode, **size)


def topic(count, seed=0):
    """Its centre is a long row, so that its rows are each other's neighbours under dot too."""
    centre = ROWS[np.argsort(np.linalg.norm(ROWS, axis=1))[-40]]
    noise = np.random.default_rng(seed).standard_normal((count, ROWS.shape[1]))
    return (centre + 0.005 * ROWS.std() * noise).astype(np.float32)


def notices_of_adding(index, rows, step):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for start in range(0, len(rows), step):
            index.add(rows[start : start + step])
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("step", [176, 8, 1])
def test_a_tight_topic_gets_one_notice_and_ends_the_stated_recall(step, mode, metric):
    index, rows, queries = copy.deepcopy(packed(mode, metric)), topic(176), topic(50, seed=1)
    (notice,) = notices_of_adding(index, rows, step)
    assert "cannot tell them apart" in notice
    truth = neighbours(np.vstack([ROWS, rows]), queries, metric)[0]
    assert recall(index.search(queries).keys, truth) < 0.7  # The target is 0.95.
    assert index.quality.unknown_because == "the recall among the added rows is much lower"
    assert "not known" in str(index.quality)


def test_it_is_seen_when_the_index_is_saved_after_each_row(tmp_path):
    copy.deepcopy(packed("size", "cosine")).save(path := tmp_path / "a.epk")
    rows, notices = topic(80), []
    for row in rows:
        with ep.edit(path) as index:
            notices += notices_of_adding(index, row[None], 1)
    index = ep.load(path)
    assert len(notices) == 1
    assert "much lower" in index.quality.unknown_because
    assert index.measure(np.vstack([ROWS, rows])).unknown_because == ""


def test_it_is_seen_when_its_rows_take_turns_with_ordinary_ones():
    index = copy.deepcopy(packed("size", "cosine"))
    mixed = np.stack([ORDINARY[:95], topic(95)], axis=1).reshape(190, -1)
    assert len(notices_of_adding(index, mixed, 1)) == 1


def test_it_is_seen_when_its_rows_replace_others():
    index = copy.deepcopy(packed("size", "cosine"))
    with pytest.warns(ep.Notice, match="cannot tell them apart"):
        index.add(topic(176), keys=range(176), replace=True)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("step", [176, 1])
def test_ordinary_rows_keep_the_stated_recall(step, mode, metric):
    index = copy.deepcopy(packed(mode, metric))
    assert notices_of_adding(index, ORDINARY, step) == []
    assert index.quality.unknown_because == ""


@pytest.mark.parametrize("mode", MODES)
def test_a_topic_as_wide_as_the_others_keeps_it_and_so_do_exact_copies(mode):
    more = clustered(4000, 32, seed=2)
    wide = more[neighbours(more, more[:1], "cosine", 176)[0][0]]
    for rows in (wide, np.tile(ORDINARY[0], (176, 1)), ROWS[:176]):
        index = copy.deepcopy(packed(mode, "cosine"))
        assert notices_of_adding(index, rows, 8) == []
        assert index.quality.unknown_because == ""


def test_copies_of_a_row_keep_it_though_they_are_stored_in_another_cell():
    wide = np.random.default_rng(0).standard_normal((2000, 96)) / np.arange(1, 97)
    rows = np.repeat(wide[:200], 20, axis=0)
    first = ep.pack(np.vstack([rows, wide]), optimize="speed", recall=0.7)
    contents = first.state.contents
    cells = contents.segments[0].rows.arrays["cells"][: len(rows)]
    moved = rows[contents.engine.store(rows).arrays["cells"] != cells][::20]
    assert len(moved)
    for row in moved[:6]:
        assert notices_of_adding(copy.deepcopy(first), np.tile(row, (30, 1)), 30) == []


@pytest.mark.parametrize("size", [3, 8])
def test_ordinary_rows_keep_a_low_stated_recall_too(size):
    index = ep.pack(ROWS, bytes_per_vector=size)
    assert notices_of_adding(index, ORDINARY, 1) == []
    assert index.quality.unknown_because == ""


@pytest.mark.parametrize("step", [176, 22])
def test_shards_notice_a_tight_topic_and_not_ordinary_rows(step, tmp_path):
    shards = ep.pack_shards(ROWS, tmp_path / "a", shards=2, bytes_per_vector=24)
    assert notices_of_adding(shards, ORDINARY[:20], step) == []
    assert shards.quality.unknown_because == ""
    rows, notices = topic(176), []
    for start in range(0, len(rows), step):
        notices += notices_of_adding(ep.load(tmp_path / "a"), rows[start : start + step], step)
    assert len(notices) == 1
    assert "much lower" in ep.load(tmp_path / "a").quality.unknown_because

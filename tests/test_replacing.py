"""Files are replaced and deleted while they are mapped, which Windows does not allow by itself."""

import gc
import os
import shutil
import sys
import time
from functools import partial

import numpy as np
import pytest
from oracles import clustered
from processes import exit_codes, kill, started, together

import eigenpack as ep

ROWS = clustered(12_000, 8)


def test_an_open_index_outlives_its_file_and_leaves_nothing_behind(tmp_path):
    opened = []
    for count in (10, 20, 30):
        ep.pack(ROWS[:count], exact=True, metric="euclidean").save(tmp_path / "a.epk")
        opened.append(ep.load(tmp_path / "a.epk"))
    for count, index in zip((10, 20, 30), opened, strict=True):
        np.testing.assert_array_equal(index.decode().matrix, ROWS[:count])
    del opened, index
    gc.collect()
    assert os.listdir(tmp_path) == ["a.epk"]


def add_one(path, key):
    with ep.edit(path) as index:
        index.add(ROWS[key], keys=key)


def test_a_reader_always_finds_a_whole_file_while_two_processes_edit_it(tmp_path):
    ep.pack(ROWS[:1], exact=True).save(path := tmp_path / "a.epk")

    def write(first):
        for key in range(first, 61, 2):
            add_one(path, key)

    workers, counts = together([partial(write, 1), partial(write, 2)]), []
    while any(worker.is_alive() for worker in workers):
        counts.append(len(ep.load(path)))
    assert (exit_codes(*workers), counts) == ([0, 0], sorted(counts))
    assert sorted(ep.load(path).keys) == list(range(61))


def test_a_killed_editor_leaves_a_whole_file(tmp_path):
    ep.pack(ROWS[:1], exact=True).save(path := tmp_path / "a.epk")

    def write():
        for key in range(len(ep.load(path)), len(ROWS)):
            add_one(path, key)

    for pause in (0.1, 0.13, 0.17, 0.21):
        held, worker = ep.load(path), started(write)
        time.sleep(pause)
        kill(worker)
        assert (now := ep.load(path)).keys.tolist() == list(range(len(now)))
        assert len(now) >= len(held)


@pytest.mark.skipif(sys.platform != "win32", reason="Other systems replace a file in one step.")
def test_a_replacement_that_was_cut_off_is_finished_by_the_next_reader(tmp_path):
    ep.pack(ROWS[:7], exact=True).save(tmp_path / "new.epk")
    (tmp_path / "new.epk").rename(tmp_path / ".a.epk.next")
    assert (len(ep.load(tmp_path / "a.epk")), os.listdir(tmp_path)) == (7, ["a.epk"])


def test_a_collection_renews_an_index_that_another_handle_maps_and_can_then_be_deleted(tmp_path):
    with ep.Collection(tmp_path / "docs") as docs, ep.Collection(tmp_path / "docs") as other:
        docs.add(ROWS[:2000])
        assert other.search(ROWS[5], 1).keys.tolist() == [5]
        docs.add(ROWS[2000:])
        docs.compact()
        assert other.search(ROWS[9000], 1).keys.tolist() == [9000]
        assert len([*(tmp_path / "docs").glob("index-*.epk")]) == 1
    shutil.rmtree(tmp_path / "docs")


def test_shards_that_nobody_holds_can_be_deleted(tmp_path):
    shards = ep.pack_shards(ROWS[:2000], tmp_path / "shards", shards=2, bytes_per_vector=6)
    assert shards.search(ROWS[5], 20).keys.size == 20
    assert not [*(tmp_path / "shards").glob(".*")]
    del shards
    shutil.rmtree(tmp_path / "shards")

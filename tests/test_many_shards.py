"""The work of building and searching grows in proportion to the number of shards."""

import gc
import os
import shutil
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from oracles import clustered, neighbours
from processes import resource

import eigenpack as ep

ROWS = clustered(640, 8)
NAMED = ep.Vectors(ROWS, keys=[f"k{row}" for row in range(640)], metadata={"n": np.arange(640)})


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def work(monkeypatch):
    """Counts the files that are opened or looked at, and the rows decoded from Parquet."""
    counts = Counter()

    def counted(function, name):
        def call(*arguments, **options):
            counts[name] += 1
            return function(*arguments, **options)

        return call

    def iter_batches(*arguments, real=pq.ParquetFile.iter_batches, **options):
        for batch in real(*arguments, **options):
            counts["rows"] += len(batch)
            yield batch

    monkeypatch.setattr("builtins.open", counted(open, "opened"))
    monkeypatch.setattr(Path, "stat", counted(Path.stat, "looked at"))
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", iter_batches)
    return counts


@contextmanager
def spare_descriptors(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_build_works_in_proportion_to_its_shards(work):
    done = {}
    for count in (16, 32, 64):
        work.clear()
        ep.pack_shards(NAMED, f"s{count}", shards=count, bytes_per_vector=6, k=2)
        done[count] = work.copy()
    for kind in ("opened", "looked at"):
        assert done[64][kind] - done[32][kind] <= 2.2 * (done[32][kind] - done[16][kind])
    assert done[64]["rows"] == done[16]["rows"] == len(ROWS)


def test_262_shards_are_mapped_once_and_hold_no_descriptors(work):
    with spare_descriptors(40):
        shards = ep.pack_shards(NAMED, "s", shards=262, exact=True)
        work.clear()
        first = shards.search(ROWS[:3], 5)
        assert work["looked at"] <= 4 * 262
        work.clear()
        again = shards.search(ROWS[:3], 5)
    assert work["opened"] == 0
    expected = NAMED.keys[neighbours(ROWS, ROWS[:3], "cosine", 5)[0]].tolist()
    assert first.keys.tolist() == again.keys.tolist() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_deleted_and_unused_folders_are_unmapped(monkeypatch):
    def mapped(name):
        gc.collect()
        return Path("/proc/self/maps").read_text().count(f"{Path(name).resolve()}/shard-")

    for name in "abc":
        ep.pack_shards(ROWS[:9], name, shards=3, exact=True)
    ep.load("a").search(ROWS[0])
    assert mapped("a") == 3
    shutil.rmtree("a")
    ep.load("b").search(ROWS[0])
    assert (mapped("a"), mapped("b")) == (0, 3)
    monkeypatch.setattr("eigenpack._shards.files._MOST_MAPPED", 0)
    ep.load("c").search(ROWS[0])
    assert (mapped("b"), mapped("c")) == (0, 3)


@pytest.mark.parametrize("range_rows", [1, 200])
def test_repeats_are_found_across_several_ranges(range_rows, monkeypatch):
    monkeypatch.setattr("eigenpack._shards.repeats._RANGE_ROWS", range_rows)
    shards = ep.pack_shards(np.tile(ROWS[:160], (4, 1)), "s", shards=7, bytes_per_vector=6)
    assert shards.quality.copies == 0.75
    Path("parts").mkdir()
    ep.write(NAMED, "parts/a.parquet")
    ep.write(ep.Vectors(ROWS[:2], keys=["k5", "k600"], metadata={"n": 0}), "parts/b.parquet")
    with pytest.raises(ep.InputError, match="such as 'k5', 'k600'"):
        ep.pack_shards("parts", "t", shards=7, exact=True)


def test_a_shard_may_hold_nothing_but_the_copies_of_one_row():
    rows = np.vstack([ROWS[:480], np.tile(ROWS[0], (160, 1))])
    shards = ep.pack_shards(rows, "s", shards=4, bytes_per_vector=12)
    assert shards.quality.recall > 0.9
    assert shards.search(ROWS[7], 1).keys.tolist() == [7]

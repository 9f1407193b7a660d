"""A Collection among threads and processes, killed writers and a full disk."""

import os
import pickle
import shutil
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from processes import batch, forked, resource, succeeded
from stress import (
    POOL,
    check_steps,
    kill_writers,
    write_at_once,
    write_step,
)

import eigenpack as ep
from eigenpack._collection import index_file, upkeep

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_killed_writers_lose_no_returned_call(tmp_path):
    kill_writers(tmp_path, 8, 300, 6, 0.15)


def test_four_processes_lose_nothing(tmp_path):
    write_at_once(tmp_path, 8, 80)


def test_searches_see_whole_transactions_and_all_that_was_committed(tmp_path):
    size, kept, committed = 150, 3, [0]

    def read(docs):
        while (before := committed[0]) < 30:
            found = docs.search(POOL[0], 10_000, where={"step": {">=": 0}}).to_dict()
            steps = np.bincount([record["step"] for record in found["metadata"]])
            assert len(steps) >= before
            assert steps[steps > 0].tolist() == [size] * min(kept, len(steps))

    with ep.Collection(tmp_path) as docs, ep.Collection(tmp_path) as other:
        with ThreadPoolExecutor(3) as pool:
            readers = [pool.submit(read, each) for each in (docs, other, other)]
            try:
                for step in range(30):
                    write_step(docs, step, size, kept)
                    committed[0] += 1
            finally:
                committed[0] = 30
        for reader in readers:
            reader.result()


def test_searches_and_writes_go_on_during_a_refit(tmp_path, monkeypatch):
    began, go_on, pack = threading.Event(), threading.Event(), upkeep.pack

    def slow(*given, **options):
        began.set()
        assert go_on.wait(60)
        return pack(*given, **options)

    monkeypatch.setattr(upkeep, "pack", slow)
    with ep.Collection(tmp_path) as docs, ThreadPoolExecutor(1) as pool:
        refit = pool.submit(docs.add, POOL[:2000])
        assert began.wait(60)
        with ep.Collection(tmp_path) as other:
            other.add(POOL[2000])
            other.remove(7)
        during = docs.search(POOL[[6, 7, 2000]], 1).keys[:, 0]
        go_on.set()
        refit.result()
        assert (during == [6, 7, 2000]).tolist() == [True, False, True]
        assert docs.search(POOL[[6, 7, 2000]], 1).keys[:, 0].tolist() == during.tolist()
        assert len(ep.load(next(tmp_path.glob("*.epk")))) == 2000


def test_a_child_goes_on_after_its_parent_has_closed(tmp_path):
    """Had it kept the parent's connection, the parent would delete the log that it writes to."""
    docs, (heard, said) = ep.Collection(tmp_path), os.pipe()
    docs.add(POOL[:5])
    searching, stop = threading.Event(), threading.Event()

    def search():
        while not stop.is_set():
            docs.search(POOL[:200])
            searching.set()

    def write():
        docs.add(POOL[5])
        os.read(heard, 1)
        docs.add(POOL[6])
        assert docs.search(POOL[:7], 1).keys[:, 0].tolist() == list(range(7))

    thread = threading.Thread(target=search)
    thread.start()
    searching.wait()
    child = forked(write)
    stop.set()
    thread.join()
    docs.close()
    os.write(said, b".")
    assert succeeded(child)
    with ep.Collection(tmp_path) as docs:
        assert len(docs) == 7


def test_a_child_of_a_transaction_refuses_and_does_no_harm(tmp_path):
    def refused():
        for use in (lambda: len(docs), lambda: ep.Collection(tmp_path)):
            with pytest.raises(ep.InputError, match="forked during a transaction"):
                use()

    with ep.Collection(tmp_path) as docs:
        with docs.transaction():
            docs.add(POOL[:5])
            assert succeeded(forked(refused))
        assert len(docs) == 5
        assert succeeded(forked(lambda: docs.add(POOL[5])))
        assert len(docs) == 6


def test_a_thread_does_not_wait_for_itself(tmp_path):
    docs, other = ep.Collection(tmp_path), ep.Collection(tmp_path)
    with docs.transaction(), pytest.raises(ep.InputError, match="wait for itself"):
        other.add(POOL[0])


@pytest.mark.parametrize("room", [60_000, 400_000])
def test_a_full_disk_loses_nothing(room, tmp_path):
    """A limit on the size of files stands in for it."""

    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        docs, done = ep.Collection(tmp_path), 0
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        with pytest.raises(OSError, match="SQLite"):  # noqa: PT012
            while True:
                write_step(docs, done, 300, 100)
                done += 1
        assert check_steps(docs, 300, 100) == done
        with pytest.raises(OSError, match="undid this whole transaction"), docs.transaction():  # noqa: PT012
            docs.add(POOL[0], keys=-1)
            with pytest.raises(OSError, match="SQLite"):
                docs.add(np.ones((2000, 12)), keys=range(-2001, -1), metadata={"t": "x" * 4000})
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        write_step(docs, done, 300, 100)
        assert check_steps(docs, 300, 100) == done + 1

    assert succeeded(forked(fill))


def test_an_index_that_cannot_be_written_fails_no_call(tmp_path, monkeypatch, caplog):
    def full(*given):
        raise OSError("No space left on device")

    with ep.Collection(tmp_path) as docs, monkeypatch.context() as patch:
        patch.setattr(index_file, "save_file", full)
        for step in range(3):
            write_step(docs, step, 1100, 9)
        assert check_steps(docs, 1100, 9) == 3
    assert "No space left" in caplog.text


def test_a_backup_of_the_database_alone_is_whole(tmp_path):
    (backup := tmp_path / "backup").mkdir()
    with ep.Collection(tmp_path / "docs") as docs:
        write_step(docs, 0, 1200, 9)
        with closing(sqlite3.connect(tmp_path / "docs" / "collection.sqlite")) as connection:
            connection.execute("VACUUM INTO ?", [str(backup / "collection.sqlite")])
    with ep.Collection(backup) as docs, docs.transaction():
        docs.add(batch(1, 1200)[0], keys=batch(1, 1200)[1])
        with ep.Collection(backup) as other:
            assert check_steps(other, 1200, 9) == 1
        assert (backup / "collection.sqlite-wal").exists()


def test_a_busy_writer_gives_way(tmp_path):
    began, done, turns = threading.Event(), threading.Event(), [0]

    def hog():
        while not done.is_set() and turns[0] < 300:
            with docs.transaction():
                began.set()
                time.sleep(0.02)
                turns[0] += 1

    with ep.Collection(tmp_path) as docs, ThreadPoolExecutor(1) as pool:
        pool.submit(hog)
        began.wait()
        for row in POOL[:5]:
            docs.add(row)
        done.set()
    assert turns[0] < 100


def test_a_folder_that_was_removed_or_replaced_takes_no_more_rows(tmp_path):
    with ep.Collection(folder := tmp_path / "docs") as docs:
        docs.add(POOL[:3])
        sent = pickle.dumps(docs)
        shutil.rmtree(folder)
        for use in (lambda: docs.add(POOL[3]), lambda: pickle.loads(sent)):
            with pytest.raises(FileNotFoundError):
                use()
        new = ep.Collection(folder)
        new.add(POOL[:2])
        with pytest.raises(OSError, match="replaced"):
            docs.add(POOL[3])
    new.add(POOL[2])
    assert len(ep.load(folder)) == 3

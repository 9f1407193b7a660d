"""A Collection loses nothing to Ctrl-C, to copies of its folder, or to tasks beside threads."""

import asyncio
import contextlib
import errno
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import accidents
import numpy as np
import pytest
from accidents import Undo, check_no_lock_is_held, row_of
from processes import batch, exit_codes, forked, resource, started, succeeded

import eigenpack as ep
from eigenpack._core import system

# An interrupt that lands in a finalizer is reported, and cannot be raised.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork.*:DeprecationWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
NOBODY = 65534


@pytest.fixture
def docs(tmp_path):
    with ep.Collection(tmp_path / "docs") as collection:
        collection.add(row_of(0), keys=0)
        yield collection


def keys_on_disk(folder):
    with ep.load(folder) as docs:
        return sorted(docs.keys.tolist())


def test_interrupts_at_random_moments(tmp_path):
    assert all(accidents.interrupt_at_random(tmp_path, 100).values())


@pytest.mark.parametrize(
    ("kind", "step"), [("add", 1), ("first_filter", 3), ("transaction", 11), ("caught", 13)]
)
def test_an_interrupt_at_each_place(kind, step, tmp_path):
    assert accidents.interrupt_everywhere(tmp_path, kind, step) > 100


@pytest.mark.parametrize("raises", [False, True])
def test_an_interrupt_as_a_block_starts_to_end(raises, docs, tmp_path):
    """It lands before any code of the exit has run, and its traceback is kept."""
    ep.pack(np.eye(3), exact=True).save(tmp_path / "a.epk")

    def interrupt(frame, event, argument):
        if event == "call":
            raise KeyboardInterrupt

    def work(block):
        with block:
            docs.add(row_of(1), keys=1, replace=True)
            sys.setprofile(interrupt)
            if raises:
                raise Undo

    with pytest.raises(KeyboardInterrupt) as kept:
        work(docs.transaction())
    docs.add(row_of(2), keys=2)
    assert keys_on_disk(tmp_path / "docs") == [0, 2]
    with pytest.raises(KeyboardInterrupt) as kept_too:
        work(ep.edit(tmp_path / "a.epk"))
    check_no_lock_is_held(tmp_path / "docs")
    assert kept.traceback != kept_too.traceback


def test_an_index_saves_again_after_an_interrupted_save(tmp_path, monkeypatch):
    def rename_and_interrupt(*paths):
        monkeypatch.undo()
        system.replace(*paths)
        raise KeyboardInterrupt

    (index := ep.pack(np.eye(3), exact=True)).save(path := tmp_path / "a.epk")
    index.remove(0)
    monkeypatch.setattr(system, "replace", rename_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        index.save(path)
    index.remove(1)
    index.save(path)
    assert ep.load(path).keys.tolist() == [2]


def test_a_transaction_in_an_exit_stack(docs, tmp_path):
    with contextlib.ExitStack() as stack:
        block = docs.transaction()
        stack.enter_context(block)
        assert hasattr(block, "__exit__")  # as a debugger asks
        docs.add(row_of(1), keys=1)
        assert keys_on_disk(tmp_path / "docs") == [0]
    assert keys_on_disk(tmp_path / "docs") == [0, 1]


def test_transactions_that_end_out_of_order_are_undone(docs):
    def suspended():
        with docs.transaction():
            docs.add(row_of(1), keys=1)
            yield

    with pytest.raises(ep.InputError, match="still open"), docs.transaction():
        next(inner := suspended())
    with pytest.raises(OSError, match="undid"):
        next(inner)
    docs.add(row_of(2), keys=2)
    assert docs.keys.tolist() == [0, 2]


def open_with_another_sqlite(folder):
    with contextlib.closing(sqlite3.connect(folder / "collection.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM records").fetchone() == (1,)


def load_the_database(folder):
    with pytest.raises(ep.FormatError):
        ep.load(folder / "collection.sqlite")


@pytest.mark.parametrize(
    "touch", [accidents.touch_every_file, open_with_another_sqlite, load_the_database]
)
def test_other_uses_of_the_files_drop_no_lock(touch, tmp_path):
    folder, go = tmp_path / "docs", tmp_path / "go"

    def come_and_go():
        while not go.exists():
            time.sleep(0.01)
        for key in (1, 2):
            with ep.Collection(folder) as other:
                other.add(row_of(key), keys=key)

    worker = started(come_and_go)
    with ep.Collection(folder) as docs:
        docs.add(row_of(0), keys=0)
        touch(folder)
        go.touch()
        assert exit_codes(worker) == [0]
        assert (folder / "collection.sqlite-wal").exists()
        docs.add(row_of(3), keys=3)
    assert keys_on_disk(folder) == [0, 1, 2, 3]


def test_a_copy_in_the_middle_of_a_transaction_lets_no_writer_in(docs, tmp_path):
    with docs.transaction():
        docs.add(row_of(1), keys=1)
        accidents.touch_every_file(tmp_path / "docs")
        script = "import sqlite3 as s; s.connect('collection.sqlite', 0).execute('BEGIN IMMEDIATE')"
        ran = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path / "docs", capture_output=True
        )
        assert b"database is locked" in ran.stderr


def test_a_killed_writers_child_holds_no_lock(tmp_path):
    heard, said = os.pipe()

    def die_in_a_transaction():
        with (docs := ep.Collection(tmp_path / "docs")).transaction():
            docs.add(row_of(0))
            ready, started = os.pipe()
            forked(lambda: (os.write(started, b"."), os.read(heard, 1)))
            os.read(ready, 1)
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        assert not succeeded(forked(die_in_a_transaction))
        check_no_lock_is_held(tmp_path / "docs")
    finally:
        os.write(said, b".")


def test_copies_while_two_processes_write(tmp_path):
    accidents.copy_while_two_write(tmp_path, 40, 40)


def test_tasks_and_threads_on_one_handle(tmp_path):
    assert accidents.mix_tasks_and_threads(tmp_path, 40) > 0


@pytest.mark.parametrize("outer", [contextlib.nullcontext, None], ids=["alone", "in a thread's"])
def test_another_task_neither_joins_a_transaction_nor_sees_it(outer, docs):
    async def other():
        assert 1 not in docs
        with pytest.raises(ep.InputError, match="Another asyncio task"):
            docs.add(row_of(2), keys=2)

    async def owner():
        with contextlib.suppress(Undo), docs.transaction():
            docs.add(row_of(1), keys=1)
            await asyncio.create_task(other())
            raise Undo
        docs.add(row_of(3), keys=3)

    with (outer or docs.transaction)():
        asyncio.run(owner())
    assert docs.keys.tolist() == [0, 3]


def test_a_transaction_does_not_wait_for_good_on_its_own_thread(docs, monkeypatch):
    monkeypatch.setattr("eigenpack._collection.database._PARENT_PATIENCE", 0.05)

    async def owner():
        with docs.transaction(), pytest.raises(ep.InputError, match="seems to be waiting"):
            await asyncio.to_thread(docs.add, row_of(1), keys=1)
        await asyncio.to_thread(docs.add, row_of(2), keys=2)

    asyncio.run(owner())
    assert docs.keys.tolist() == [0, 2]


def test_the_log_stays_short_under_searches(docs, tmp_path):
    (matrix, keys), done, sizes = batch(1, 900), threading.Event(), []
    docs.add(matrix, keys=keys)

    def search():
        while not done.is_set():
            docs.search(matrix, 1)

    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(search) for _ in range(3)]
        try:
            for step in range(100):
                docs.update(0, metadata={"text": f"{step:5}" * 100_000})
                sizes.append((tmp_path / "docs" / "collection.sqlite-wal").stat().st_size)
        finally:
            done.set()
    assert [each.result() for each in searches] == [None] * 3
    assert max(sizes) < 20e6


def test_the_store_has_an_sqlite_without_the_race_on_its_log(docs, tmp_path):
    """The file's header has the version of the SQLite that last wrote it."""
    docs.close()
    version = (tmp_path / "docs" / "collection.sqlite").read_bytes()[96:100]
    assert int.from_bytes(version) >= 3_051_003


def test_a_read_only_folder_is_said_to_be():
    def refused():
        if os.geteuid() == 0:  # who may write anywhere
            os.setuid(NOBODY)
        with pytest.raises(PermissionError, match=r"must be writable.*snapshot"):
            ep.Collection(folder)

    with tempfile.TemporaryDirectory() as folder:  # Other users cannot reach pytest's folders.
        with ep.Collection(folder) as docs:
            docs.add(row_of(0))
        os.chmod(folder, 0o555)
        assert succeeded(forked(refused))


@pytest.mark.parametrize("spare", range(7))
def test_running_out_of_descriptors_is_said(spare, docs, tmp_path):
    def refused():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
        taken = []
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.dup(1))
        for _ in range(spare):
            os.close(taken.pop())
        try:
            docs.add(row_of(1), keys=1)
        except OSError as error:
            assert (error.errno, "ulimit" in str(error)) == (errno.EMFILE, True)  # noqa: PT017
        else:
            assert spare > 2
        for descriptor in taken:
            os.close(descriptor)
        docs.add(row_of(1), keys=1, replace=True)

    assert succeeded(forked(refused))
    assert docs.keys.tolist() == [0, 1]


def test_opening_on_a_full_disk_is_said(docs, tmp_path):
    """A limit on the size of files stands in for it."""

    def refused():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            for name in ("docs", "new"):
                with pytest.raises(OSError, match="disk is full"):
                    ep.Collection(tmp_path / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    docs.close()
    assert succeeded(forked(refused))
    assert keys_on_disk(tmp_path / "docs") == [0]
    ep.Collection(tmp_path / "new").close()

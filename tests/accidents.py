"""What befalls a Collection in ordinary use: Ctrl-C, copies of its folder, tasks beside threads."""

import asyncio
import hashlib
import itertools
import os
import shutil
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
from processes import WIDTH, batch, exit_codes, kill, started, together

import eigenpack as ep
from eigenpack._core import system


class Undo(Exception):
    pass


def row_of(key):
    return np.random.default_rng(key).standard_normal(WIDTH, np.float32)


def check_no_lock_is_held(folder):
    """Another SQLite can write and empty the log at once, and the folder's own locks are free."""
    with closing(sqlite3.connect(folder / "collection.sqlite", 0, isolation_level=None)) as other:
        other.executescript("BEGIN IMMEDIATE; ROLLBACK")
        assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    markers = (*folder.glob(".*.lock"), *folder.parent.glob(".*.lock"))
    queue = system.open_queue(folder / "collection.sqlite")
    for descriptor in (queue, *(os.open(path, os.O_RDONLY) for path in markers)):
        try:
            assert system.lock(descriptor, wait=False)
            system.unlock(descriptor)
        finally:
            os.close(descriptor)


class Calls:
    """Every kind of call on one handle, beside a dict from each key to its record.

    Each method returns the call, and the dict as it would be afterwards.
    """

    WRITES = ("add", "replace", "update", "remove", "transaction", "caught", "undone")
    READS = ("search", "first_filter", "get")
    SLOW = ("add_many", "open", "backup", "compact", "snapshot")

    def __init__(self, scratch):
        self.folder = Path(scratch) / "docs"
        self.docs, self.witness = ep.Collection(self.folder), ep.Collection(self.folder)
        self.model, self.numbers, self.kept = {}, itertools.count(), []
        add, self.model = self.add(40)
        add()

    def new(self, count):
        records = {key: {"n": key % 7} for key in itertools.islice(self.numbers, count)}
        matrix = np.array([row_of(key) for key in records])

        def add():
            self.docs.add(matrix, keys=list(records), metadata=list(records.values()))

        return add, records

    def add(self, count=3):
        add, records = self.new(count)
        return add, self.model | records

    def add_many(self):
        """Enough rows come and go for upkeep to be due."""
        (add, records), old = self.new(600), list(self.model)

        def call():
            with self.docs.transaction():
                add()
                self.docs.remove([*old, *list(records)[40:]])

        return call, dict(itertools.islice(records.items(), 40))

    def replace(self):
        key, record = next(iter(self.model)), {"n": next(self.numbers)}
        after = self.model | {key: record}
        return lambda: self.docs.add(row_of(key), keys=key, metadata=[record], replace=True), after

    def update(self):
        keys, mark = list(self.model)[:3], next(self.numbers)
        after = self.model | {key: self.model[key] | {"mark": mark} for key in keys}
        return lambda: self.docs.update(keys, metadata={"mark": mark}), after

    def remove(self):
        keys = list(self.model)[20:]
        after = {key: own for key, own in self.model.items() if key not in keys or own["n"] < 2}
        return lambda: self.docs.remove(keys, where={"n": {">=": 2}}), after

    def transaction(self):
        (first, some), (second, more) = self.new(1), self.new(1)

        def call():
            with self.docs.transaction():
                first()
                with self.docs.transaction():
                    second()
                self.docs.search(row_of(0), 3)

        return call, self.model | some | more

    def caught(self):
        """The interrupt is caught inside a transaction, which goes on and is committed."""
        (first, some), (second, more), (third, last) = self.new(1), self.new(2), self.new(1)
        after = self.model | some | last

        def call():
            with self.docs.transaction():
                first()
                try:
                    second()
                except KeyboardInterrupt as error:
                    self.kept.append(error)
                if all(key in self.docs for key in more):
                    after.update(more)
                third()

        return call, after

    def undone(self):
        add, _ = self.new(2)

        def call():
            with suppress(Undo), self.docs.transaction():
                add()
                self.docs.search(row_of(0), 3, where={"n": 1})
                raise Undo

        return call, self.model

    def search(self):
        return lambda: self.docs.search(row_of(0), 3, group_by="n").to_dict(), self.model

    def first_filter(self):
        where = {f"field {next(self.numbers)}": 1}
        return lambda: self.docs.count(where=where), self.model

    def get(self):
        return lambda: (self.docs.get(limit=5), self.docs.keys, self.docs.quality), self.model

    def open(self):
        return lambda: ep.Collection(self.folder).close(), self.model

    def backup(self):
        self.check_backup()
        return lambda: self.docs.backup(self.folder.with_name("copy")), self.model

    def check_backup(self):
        if (copy := self.folder.with_name("copy")).exists():
            with ep.load(copy) as docs:
                assert len(docs.get()) == len(docs) > 0
            shutil.rmtree(copy)

    def compact(self):
        return self.docs.compact, self.model

    def snapshot(self):
        return lambda: self.docs.snapshot(self.folder.with_name("snapshot.epk")), self.model

    def settle(self, after, returned):
        """Check that all of the call happened or none, and that the handle is as good as new."""
        check_no_lock_is_held(self.folder)
        held = dict(zip(self.witness.keys.tolist(), self.witness.records(), strict=True))
        assert held == after or (held == self.model and not returned)
        add, ours = self.new(1)
        add()
        theirs = next(self.numbers)
        assert list(ours) == self.witness.get(list(ours)).keys.tolist()
        self.witness.add(row_of(theirs), keys=theirs, metadata={"n": 1})
        self.model = held | ours | {theirs: {"n": 1}}
        found = self.docs.search(row_of(theirs), len(self.model) + 1, where={"n": 1})
        assert sorted(found.keys) == sorted(k for k, own in self.model.items() if own["n"] == 1)
        self.docs.remove([*ours, theirs])
        self.model = held

    def attempt(self, kind, interrupting):
        """Make a call through `interrupting`, keep any interrupt, and return whether one came."""
        call, after = getattr(self, kind)()
        before, returned = len(self.kept), []
        try:
            interrupting(lambda: returned.append(call()))
        except KeyboardInterrupt as error:
            self.kept.append(error)
        self.settle(after, bool(returned))
        return len(self.kept) > before


def interrupt_at_random(scratch, count, seed=0):
    """Raise KeyboardInterrupts from a signal's handler, as Ctrl-C does. Returns them by kind."""
    rng, calls, lasts = np.random.default_rng(seed), Calls(scratch), {}
    kinds = [*3 * Calls.WRITES, *3 * Calls.READS, *Calls.SLOW]
    landed = dict.fromkeys(kinds, 0)

    def timed(call):
        began = time.perf_counter()
        call()
        lasts[kind] = time.perf_counter() - began

    def with_an_alarm(call):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, lasts[kind]))
            call()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for kind in 2 * list(landed):  # The first time, modules are imported.
            calls.attempt(kind, timed)
        while sum(landed.values()) < count or not all(landed.values()):
            kind = kinds[rng.integers(len(kinds))]
            came = calls.attempt(kind, with_an_alarm)
            landed[kind] += came
            lasts[kind] *= 1.03 if came else 0.9  # So the moments go on covering the whole call.
    finally:
        signal.signal(signal.SIGALRM, before)
    return landed


def interrupt_everywhere(scratch, kind, step=1):
    """Interrupt a call at each place in turn where Python answers a signal: as a function starts,
    and as a built-in one returns. Returns the number of places."""
    calls = Calls(scratch)
    calls.attempt(kind, lambda call: call())
    for place in itertools.count(0, step):
        events = itertools.count()

        def raise_once(frame, event, argument, place=place, events=events):
            if event in ("call", "c_return") and next(events) == place:
                raise KeyboardInterrupt

        def profiled(call, raise_once=raise_once):
            try:
                sys.setprofile(raise_once)
                call()
            finally:
                sys.setprofile(None)

        calls.attempt(kind, profiled)
        if next(events) <= place:
            return place
        calls.docs.remove(extra := list(calls.model)[60:])
        calls.model = {key: own for key, own in calls.model.items() if key not in extra}


def touch_every_file(folder):
    """Hash and copy the folder. Each close of a file drops a process's POSIX locks on it."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            hashlib.md5(path.read_bytes())
    copy = folder.with_name(f"copy-{os.getpid()}")
    with suppress(shutil.Error):  # Upkeep's files come and go.
        shutil.copytree(folder, copy)
    shutil.rmtree(copy)


def check_whole_batches(docs, size):
    held = docs.get()
    steps, counts = np.unique(held.keys // size, return_counts=True)
    assert (counts == size).all()
    wanted = [batch(step, size)[0] for step in steps]
    in_order = held.matrix[held.keys.argsort()]
    assert not wanted or np.array_equal(in_order, np.concatenate(wanted))
    return steps.tolist()


def copy_while_two_write(scratch, steps, size):
    """The first writer keeps its handle, and has a thread that copies the folder and one that
    reads every row. The second opens and closes, and so may take itself for the last one out."""
    folder = Path(scratch) / "docs"
    ep.Collection(folder).close()

    def staying():
        done, docs = threading.Event(), ep.Collection(folder)

        def repeat(work, *arguments):
            while not done.wait(0.001):
                work(*arguments)

        with ThreadPoolExecutor(2) as pool:
            copying = pool.submit(repeat, touch_every_file, folder)
            reading = pool.submit(repeat, check_whole_batches, docs, size)
            try:
                for matrix, keys in (batch(step, size) for step in range(0, 2 * steps, 2)):
                    docs.add(matrix, keys=keys)
            finally:
                done.set()
        copying.result()
        reading.result()

    def passing():
        for matrix, keys in (batch(step, size) for step in range(1, 2 * steps, 2)):
            with ep.Collection(folder) as docs:
                docs.add(matrix, keys=keys)
                touch_every_file(folder)

    assert exit_codes(*together([staying, passing])) == [0, 0]
    with ep.Collection(folder) as docs:
        assert check_whole_batches(docs, size) == list(range(2 * steps))


def mix_tasks_and_threads(scratch, steps):
    """Four tasks and two threads share a handle. Returns how many of the writes were refused."""
    docs, numbers = ep.Collection(Path(scratch) / "docs"), itertools.count()
    stored, undone, refused = set(), set(), []

    def add():
        docs.add(row_of(key := next(numbers)), keys=key)
        return key

    def look():
        returned, seen = set(stored), set(docs.keys.tolist())
        assert returned <= seen
        assert not seen & undone

    def in_thread(seed):
        rng = np.random.default_rng(seed)
        for _ in range(steps):
            with suppress(Undo):
                with docs.transaction():
                    keys = [add(), add()]
                    if rng.random() < 0.3:
                        undone.update(keys)
                        raise Undo
                stored.update(keys)
            look()

    async def awaiting_inside(rng):
        with docs.transaction():
            keys, will_stand = [add()], rng.random() < 0.5
            undone.update(() if will_stand else keys)
            await asyncio.sleep(0.001)
            keys.append(add())
            if not will_stand:
                raise Undo
        stored.update(keys)

    async def in_task(seed):
        rng = np.random.default_rng(seed)
        for _ in range(steps):
            try:
                if (choice := rng.random()) < 0.3:
                    await awaiting_inside(rng)
                else:
                    stored.add(add() if choice < 0.7 else await asyncio.to_thread(add))
            except Undo:
                pass
            except ep.InputError as error:
                refused.append(error)
            look()
            await asyncio.sleep(rng.random() * 0.002)

    async def together():
        threads = (asyncio.to_thread(in_thread, seed) for seed in (4, 5))
        await asyncio.gather(*map(in_task, range(4)), *threads)

    asyncio.run(together())
    assert all("Another asyncio task" in str(error) for error in refused)
    docs.close()
    with ep.Collection(Path(scratch) / "docs") as docs:
        assert set(docs.keys.tolist()) == stored
    return len(refused)


def maintain_under_four_writers(scratch, steps, size):
    """Back up and compact again and again. Returns how many backups were made."""
    folder, tallies = Path(scratch) / "docs", [Path(scratch, f"steps-{own}") for own in range(4)]
    for tally in tallies:
        tally.touch()
    ep.Collection(folder).close()

    def write(own):
        with ep.Collection(folder) as docs, open(tallies[own], "wb", buffering=0) as said:
            for step in range(own, 4 * steps, 4):
                matrix, keys = batch(step, size)
                docs.add(matrix, keys=keys)
                docs.add(matrix[:9], keys=keys[:9], replace=True)
                said.write(b".")

    workers, returned = together([partial(write, own) for own in range(4)]), set()
    with ep.Collection(folder) as docs:
        for count in itertools.count():
            if not any(worker.is_alive() for worker in workers):
                break
            for own, tally in enumerate(tallies):
                returned.update(range(own, 4 * tally.stat().st_size, 4))
            docs.backup(copy := Path(scratch) / "copy")
            with ep.load(copy) as copied:
                assert returned <= set(check_whole_batches(copied, size))
            shutil.rmtree(copy)
            if count % 2:
                docs.compact()
        assert exit_codes(*workers) == [0] * 4
        assert check_whole_batches(docs, size) == list(range(4 * steps))
    return count


def kill_maintenance(scratch, kills, size):
    """Kill a process that backs up and compacts. Returns how many kills left half a backup."""
    folder, copies, rng = Path(scratch) / "docs", Path(scratch) / "copies", np.random.default_rng(0)
    with ep.Collection(folder) as docs:
        for step in range(3):
            docs.add(batch(step, size)[0], keys=batch(step, size)[1], metadata={"text": "x" * 500})

    def maintain():
        docs, (matrix, keys) = ep.Collection(folder), batch(0, size)
        for number in itertools.count():
            docs.backup(copies / str(number))
            docs.add(matrix[:50], keys=keys[:50], replace=True)
            docs.compact()

    halves = 0
    for _ in range(kills):
        worker = started(maintain)
        time.sleep(rng.uniform(0.01, 0.2))
        kill(worker)
        halves += any(copies.glob(".*.partial"))
        for path in (folder, *(whole := list(copies.glob("[0-9]*")))):
            with ep.load(path) as docs:
                assert check_whole_batches(docs, size) == [0, 1, 2]
        with ep.load(folder) as docs:
            docs.backup(copies / str(len(whole)))
        assert not any(copies.glob(".*.partial"))
        shutil.rmtree(copies)
    return halves

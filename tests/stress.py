"""Hard use of a Collection. The tests run a little of each; `python tests/stress.py` runs a lot."""

import copy
import datetime as dt
import operator
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import accidents
import numpy as np
from accidents import Undo
from oracles import METRICS, clustered, neighbours
from processes import CAN_FORK, WIDTH, batch, exit_codes, kill, started, together

import eigenpack as ep

POOL = clustered(5000, WIDTH)
VALUES = [
    0,
    1,
    2,
    1.5,
    "1",
    "a",
    "b" * 300,
    True,
    None,
    [1, "a"],
    [],
    {"x": 1},
    dt.date(2024, 1, 2),
]
OPERATORS = {"==": operator.eq, "!=": operator.eq, "<": operator.lt, ">=": operator.ge}


def passes(record, name, test, wanted):
    def family(value):
        return float if type(value) is int else type(value)

    if name not in record:
        return False
    items = record[name] if isinstance(record[name], list) else [record[name]]
    alike = [item for item in items if family(item) is family(wanted)]
    met = any(OPERATORS[test](item, wanted) for item in alike)
    return not met and bool(alike or not items) if test == "!=" else met


def random_calls(folder, seed, steps, metric="cosine"):
    """Through two handles, beside a dict from each key to its row of POOL and its record."""
    rng, model = np.random.default_rng(seed), {}
    handles = [ep.Collection(folder, metric=metric) for _ in range(2)]

    def pick(things):
        return things[rng.integers(len(things))]

    def some_keys():
        size = min(len(model), pick([1, 1, 3, 40, 400]))
        return rng.choice(list(model), size, replace=False).tolist()

    def record():
        return {name: pick(VALUES) for name in "uv" if rng.random() < 0.8}

    def a_filter():
        name, test, wanted = pick("uv"), pick(list(OPERATORS)), pick([1, 1.5, "a", "b" * 300])
        passing = [key for key, (_, own) in model.items() if passes(own, name, test, wanted)]
        return {name: {test: wanted}}, passing

    def add(docs):
        keys = [f"k{n}" for n in rng.choice(4000, pick([1, 1, 2, 30, 500]), replace=False)]
        rows, records = rng.integers(len(POOL), size=len(keys)), [record() for _ in keys]
        overwrite = rng.random() < 0.8
        try:
            docs.add(POOL[rows], keys=keys, metadata=records, replace=overwrite)
        except ep.InputError:
            assert set(keys) & set(model) and not overwrite  # noqa: PT018
            return
        assert overwrite or not set(keys) & set(model)
        for key, *entry in zip(keys, rows, records, strict=True):
            model.pop(key, None)
            model[key] = tuple(entry)

    def update(docs):
        records = {key: record() for key in some_keys()}
        docs.update(list(records), metadata=list(records.values()))
        model.update({key: (model[key][0], model[key][1] | own) for key, own in records.items()})

    def remove(docs):
        where, keys = a_filter() if rng.random() < 0.2 else (None, some_keys())
        assert docs.remove(None if where else keys, where=where) == len(keys)
        for key in keys:
            del model[key]

    def get(docs):
        where, keys = a_filter() if rng.random() < 0.7 else (None, list(model))
        assert (len(docs), docs.count(where=where)) == (len(model), len(keys))
        start = int(rng.integers(len(keys) + 1))
        keys, page = keys[start : start + 20], {"where": where, "limit": 20, "offset": start}
        found = docs.get(**page)
        assert found.keys.tolist() == keys
        assert found.matrix.tolist() == POOL[[model[key][0] for key in keys]].tolist()
        assert repr(docs.records(**page)) == repr([model[key][1] for key in keys])

    def search(docs):
        where, keys = a_filter() if rng.random() < 0.5 else (None, list(model))
        allow = some_keys() if rng.random() < 0.2 else None
        keys = keys if allow is None else sorted(set(keys) & set(allow))
        queries, k = POOL[rng.integers(len(POOL), size=3)], pick([1, 10, 50])
        hits = docs.search(queries, k, where=where, allow=allow)
        best = neighbours(POOL[[model[key][0] for key in keys]], queries, metric, k)[1]
        np.testing.assert_allclose(hits.scores, best, atol=1e-6)
        assert set(hits.keys.ravel()) <= set(keys)
        assert hits.to_dict()["metadata"] == [[model[key][1] for key in own] for own in hits.keys]
        assert docs.search(queries[0], k, where=where, allow=allow).scores.size == best.shape[1]

    def transaction(docs):
        before, other = copy.copy(model), handles[handles[0] is docs]
        count = len(other)
        try:
            with docs.transaction():
                for _ in range(rng.integers(5)):
                    pick(calls)(docs)
                assert len(other) == count
                if rng.random() < 0.4:
                    raise Undo
        except Undo:
            model.clear()
            model.update(before)

    calls = [add, add, update, remove, get, search, search, transaction]
    for _ in range(steps):
        if rng.random() < 0.02:
            handles.pop(0).close()
            handles.append(ep.Collection(folder))
        pick(calls)(pick(handles))
    for docs in handles:
        assert docs.keys.tolist() == list(model)
        docs.close()


def write_step(docs, step, size, kept):
    """Adds a batch and, in the same transaction, removes an earlier one."""
    matrix, keys = batch(step, size)
    with docs.transaction():
        docs.add(matrix, keys=keys, metadata={"step": step})
        if step >= kept:
            docs.remove(where={"step": step - kept})


def check_steps(docs, size, kept):
    """Returns how many steps were made."""
    held = docs.get()
    done = (held.keys.max(initial=-1) + 1) // size
    steps = range(max(0, done - kept), done)
    assert held.keys.tolist() == list(range(steps.start * size, done * size))
    for place, step in enumerate(steps):
        np.testing.assert_array_equal(held.matrix[place * size :][:size], batch(step, size)[0])
    every = docs.search(POOL[0], len(held) + 1, effort=np.inf).keys
    assert sorted(every) == held.keys.tolist()
    return int(done)


def kill_writers(folder, kills, size, kept, longest):
    """Returns how many of them were killed in their upkeep."""
    rng, done, in_upkeep = np.random.default_rng(0), 0, 0
    for _ in range(kills):
        (tally := Path(f"{folder}.steps")).write_bytes(b"")

        def write(first=done, tally=tally):
            with ep.Collection(folder) as docs, open(tally, "wb", buffering=0) as said:
                for step in range(first, sys.maxsize):
                    write_step(docs, step, size, kept)
                    said.write(b".")

        worker = started(write)
        while not CAN_FORK and not tally.stat().st_size:  # A new process is slow to get going.
            time.sleep(0.01)
        time.sleep(rng.uniform(0, longest))
        kill(worker)
        returned = done + tally.stat().st_size
        in_upkeep += (Path(folder) / ".index.lock").exists()
        with ep.Collection(folder) as docs:
            done = check_steps(docs, size, kept)
        assert returned <= done <= returned + 1
    assert done
    return in_upkeep


def write_at_once(folder, steps, size):
    """Four processes make one collection and add to it, and count their calls in one record."""

    def write(own):
        with ep.Collection(folder) as docs:
            for step in range(own, 4 * steps, 4):
                matrix, keys = batch(step, size)
                docs.add(matrix, keys=keys)
                with docs.transaction():
                    calls = docs.records(-1)[0]["calls"] if -1 in docs else 0
                    docs.add(POOL[0], keys=-1, metadata={"calls": calls + 1}, replace=True)
                assert keys[0] in docs.search(matrix[0], 10, rerank=True).keys

    assert exit_codes(*together([partial(write, own) for own in range(4)])) == [0] * 4
    with ep.Collection(folder) as docs:
        assert docs.records(-1) == [{"calls": 4 * steps}]
        assert sorted(docs.keys) == list(range(-1, 4 * steps * size))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(12):
            random_calls(f"{scratch}/random-{seed}", seed, 1500, METRICS[seed % 3])
        print("18,000 random calls agree with a dictionary.", flush=True)
        write_at_once(f"{scratch}/four", 150, 100)
        print("Four writers lost nothing of 60,000 rows.", flush=True)
        in_upkeep = kill_writers(f"{scratch}/killed", 200, 700, 20, 0.6)
        print(f"200 writers were killed, {in_upkeep} of them in their upkeep, and lost nothing.")
        landed = accidents.interrupt_at_random(f"{scratch}/interrupted", 5000)
        print(f"{sum(landed.values()):,} interrupts did no harm: {landed}.", flush=True)
        accidents.copy_while_two_write(f"{scratch}/copied", 400, 40)
        print("Two writers lost nothing while they copied and hashed the folder.", flush=True)
        refused = accidents.mix_tasks_and_threads(f"{scratch}/mixed", 500)
        print(f"Tasks and threads lost nothing; {refused} writes were refused.", flush=True)
        backups = accidents.maintain_under_four_writers(f"{scratch}/maintained", 100, 100)
        print(f"{backups} backups under four writers were whole.", flush=True)
        halves = accidents.kill_maintenance(f"{scratch}/cut", 100, 3000)
        print(f"100 kills during backups and compactions, {halves} in a backup, did no harm.")

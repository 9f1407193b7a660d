"""A Collection beside Chroma, LanceDB and sqlite-vec, each tuned to the same recall."""

from __future__ import annotations

import argparse
import importlib
import itertools
import multiprocessing
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from measure import fastest, print_table, recall, timed, true_neighbours
from store_contenders import STORES, Batch, K, Store

TARGET, BATCH, TEXT, GROUPS = 0.95, 5_000, 500, 10
TUNING, TIMED, ADDS = 500, 50, 50  # queries, queries a turn, and adds a turn


def batches(matrix: np.ndarray, size: int, first: int = 0) -> Iterator[Batch]:
    prose = " ".join(gloss for _, _, gloss in corpora.wordnet())
    for start in range(0, len(matrix), size):
        part = matrix[start : start + size]
        rows = range(first + start, first + start + len(part))
        texts = [prose[(at := 80 * row % 8_000_000) : at + TEXT] for row in rows]
        yield Batch([str(row) for row in rows], part, texts, [row % GROUPS for row in rows])


def recall_of(store: Store, queries: np.ndarray, truth: np.ndarray, group: int | None) -> float:
    found = np.full(truth.shape, -1)
    for own, query in zip(found, queries, strict=False):
        keys = store.query(query, group)[0]
        own[: len(keys)] = keys
    return recall(found, truth)


def tuned(store: Store, queries: np.ndarray, truth: np.ndarray) -> float:
    """Leaves it at the first setting that meets the target."""
    for setting in store.settings:
        store.tune(setting)
        if (found := recall_of(store, queries, truth, None)) >= TARGET:
            break
    return found


def resident() -> int:
    """Mapped files count, as far as they have been read."""
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory(name: str, folder: Path, build: Any, setting: Any, queries: np.ndarray) -> int:
    """In a new process."""
    for module in STORES[name].imports:
        importlib.import_module(module)
    before = resident()
    store = STORES[name](folder, build, queries.shape[1])
    store.setting = setting
    for query in queries:
        store.query(query)
    return resident() - before


def each_takes(works: list[Callable[[], Any]], count: int) -> list[float]:
    return [1000 * seconds / count for seconds in fastest(*works, rounds=3)]


def race(scratch: Path, names: list[str]) -> Iterator[tuple[Any, ...]]:
    task = corpora.TASKS["sentences"]()
    queries, width = task.queries[:TIMED], task.rows.shape[1]
    truth = true_neighbours(task, K)[:TUNING]
    in_group = GROUPS * true_neighbours(corpora.Task(task.rows[::GROUPS], queries, "cosine"), K)
    rows, stores, columns = list(batches(task.rows, BATCH)), [], []
    for name in names:
        for number, build in enumerate(STORES[name].builds):
            store = STORES[name](folder := scratch / f"{name}-{number}", build, width)
            seconds = timed(lambda store=store: (store.load(rows), store.query(queries[0])))[0]
            found = tuned(store, task.queries, truth)
            store.close()
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
                held = other.submit(
                    memory, name, folder, build, store.setting, task.queries
                ).result()
            disk = sum(file.stat().st_size for file in folder.rglob("*"))
            store.open()
            recalls = f"{found:.3f}, {recall_of(store, queries, in_group, 0):.3f}"
            stores.append(store)
            columns.append(
                (f"{name}: {build}; {store.setting}", recalls, seconds, held / 1e6, disk / 1e6)
            )

    def ask(store: Store, groups: list[int | None]) -> None:
        for query, group in zip(queries, itertools.cycle(groups)):
            store.query(query, group)

    def add(store: Store, waiting: Iterator[Batch]) -> None:
        for batch in itertools.islice(waiting, ADDS):
            store.add(batch)

    def add_and_ask(store: Store, waiting: Iterator[Batch]) -> None:
        for number, (query, batch) in enumerate(zip(queries, waiting, strict=False)):
            store.add(batch)
            store.query(query, number % GROUPS)

    singles = list(batches(task.queries, 1, len(task.rows)))
    waiting = {store: iter(singles) for store in stores}
    times = zip(
        each_takes([partial(ask, store, [None]) for store in stores], TIMED),
        each_takes([partial(ask, store, list(range(GROUPS))) for store in stores], TIMED),
        each_takes([partial(add, store, waiting[store]) for store in stores], ADDS),
        each_takes([partial(add_and_ask, store, waiting[store]) for store in stores], TIMED),
        strict=True,
    )
    for (label, recalls, seconds, *sizes), own in zip(columns, times, strict=True):
        yield label, recalls, seconds, *own, *sizes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STORES), metavar="STORE")
    header = (
        "Store: build; search",
        "Recall, and filtered",
        "Load, s",
        "Query, ms",
        "Filtered, ms",
    )
    header += ("Add, ms", "Add, then filtered, ms", "Memory, MB", "Disk, MB")
    with tempfile.TemporaryDirectory() as folder:
        print_table("Stores", header, race(Path(folder), parser.parse_args().names))

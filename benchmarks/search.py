"""Recall for each byte beside faiss, turbovec and rabitqlib; exact search; recall targets.

Usage: python benchmarks/search.py [PART ...] [TASK ...]
Parts are sizes, exact and targets; tasks are those of corpora.py. The default is all.
Speed at equal recall is in race.py.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from contenders import Build, Default, Faiss, Ivf, K, Turbo, for_peers, runs
from measure import fastest, print_table, recall, timed, true_neighbours
from plots import draw_recalls

import eigenpack as ep

BUDGETS = {
    "sentences": (24, 32, 48, 96, 192),
    "words": (32, 64, 128, 192),
    "fashion": (32, 64, 128, 256),
    "words-dot": (64, 128),
    "resnet": (64, 128, 256),
    "tokens": (96, 192, 384),
    "tokens-dot": (96, 192, 384),
}
MAIN = ("sentences", "words", "fashion")
Rows = Iterator[tuple[Any, ...]]


@functools.lru_cache(1)
def prepared(name: str) -> tuple[corpora.Task, np.ndarray]:
    task = for_peers(corpora.TASKS[name]())
    return task, true_neighbours(task, K)


def sizes(names: list[str]) -> None:
    measured = {}
    for name in (name for name in names if name in BUDGETS):
        measured[name] = list(size_rows(name))
        header = ("Index", "Build", "File bytes a row", "Recall, all scanned", "At default effort")
        print_table(name, header, measured[name])
    if shown := {name: measured[name] for name in MAIN if name in measured}:
        Path("build").mkdir(exist_ok=True)
        draw_recalls(shown, Path("build/recall-size.png"))


def size_rows(name: str) -> Rows:
    task, truth = prepared(name)
    width = task.rows.shape[1]
    # Each build, with the setting at which it scores every row.
    builds: list[tuple[Build, Any]] = [
        *((Default(bytes_per_vector=budget), math.inf) for budget in BUDGETS[name]),
        *((Ivf(bits, 256), 256) for bits in (1, 2, 4)),
        *((Turbo(bits), None) for bits in (2, 4) if task.metric != "euclidean"),
        *((Faiss(f"PQ{width // n}x4fs"), None) for n in ((4, 2) if name in MAIN else (4,))),
    ]
    for build, everything in builds:
        index = build.build(task)
        size = round(build.file_bytes(index) / len(task.rows))
        full = recall(build.search(index, everything).batch(task.queries), truth)
        ours = isinstance(build, Default)
        usual = recall(index.search(task.queries, K).keys, truth) if ours else ""
        yield build.name, build.label, size, full, usual


def exact(names: list[str]) -> None:
    header = (
        "Data",
        "Recall",
        "File over raw",
        "Queries/s",
        "Batch, over faiss Flat",
        "One query, over NumPy",
    )
    print_table("Exact search", header, map(exact_row, names))


def exact_row(name: str) -> tuple[Any, ...]:
    task, truth = prepared(name)
    build, flat = Default(exact=True), Faiss("Flat").build(task)
    ours = build.search(index := build.build(task))
    times = fastest(
        *runs(build, ours, task.queries, 30),
        lambda: flat.search(task.queries, K),
        lambda: [task.rows @ query for query in task.queries[:30]],
        rounds=3,
    )
    found = recall(ours.batch(task.queries), truth)
    size = build.file_bytes(index) / task.rows.nbytes
    return name, found, size, len(task.queries) / times[0], times[2] / times[0], times[3] / times[1]


def targets(names: list[str]) -> None:
    print_table(
        "Recall targets",
        ("Data", "Target", "Bytes", "Stated recall", "On fresh queries", "Build, s"),
        (row for name in names if name in MAIN for row in target_rows(name)),
    )


def target_rows(name: str) -> Rows:
    task, truth = prepared(name)
    cases = [(name, None, task.queries, truth)]
    if name == "sentences":
        given, fresh = np.split(np.array(corpora.headwords()), [2000])
        cases.append(("headwords", given, fresh, true_neighbours(replace(task, queries=fresh), K)))
    for label, given, fresh, answers in cases:
        pack = functools.partial(ep.pack, task.rows, metric=task.metric, queries=given)
        for target in (0.8, 0.9, 0.95, 0.99):
            seconds, index = timed(functools.partial(pack, recall=target))
            found = index.search(fresh, K).keys
            each = (found[:, :, None] == answers[:, None, :]).any(axis=2).mean(axis=1)
            outcome = f"{each.mean():.3f} ± {1.96 * each.std() / math.sqrt(len(each)):.3f}"
            size = "exact" if index.quality.exact else index.quality.bytes_per_vector
            yield label, target, size, index.quality.recall, outcome, seconds


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, exact, targets)}
    if unknown := set(sys.argv[1:]) - parts.keys() - corpora.TASKS.keys():
        sys.exit(f"Unknown: {', '.join(unknown)}\n\n{__doc__}")
    tasks = [name for name in corpora.TASKS if name in sys.argv] or list(corpora.TASKS)
    for part in [name for name in parts if name in sys.argv] or parts:
        parts[part](tasks)

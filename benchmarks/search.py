"""Recall, size, speed and memory beside faiss, turbovec and rabitqlib.

Usage: python benchmarks/search.py [PART ...] [TASK ...]
Parts are sizes, matched, exact and targets; tasks are those of corpora.py. The default is all.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import contenders
import corpora
import numpy as np
from contenders import Built, K
from measure import fastest, print_table, recall
from plots import draw_tradeoffs

BUDGETS = {
    "sentences": (24, 32, 48, 96, 192),
    "words": (32, 64, 128, 192),
    "fashion": (32, 64, 128, 256),
    "words-dot": (64, 128),
    "resnet": (64, 128, 256),
}
MAIN = ("sentences", "words", "fashion")
Rows = Iterator[tuple[Any, ...]]


@functools.lru_cache(1)
def prepared(name: str) -> tuple[corpora.Task, np.ndarray]:
    task = contenders.for_peers(corpora.TASKS[name]())
    return task, true_neighbours(task, task.queries)


def true_neighbours(task: corpora.Task, queries: np.ndarray) -> np.ndarray:
    """By plain float64 multiplication, which shares no code with what is measured."""
    rows = task.rows.astype(np.float64)
    bias = (rows**2).sum(axis=1) / 2 if task.metric == "euclidean" else 0
    parts = np.array_split(queries.astype(np.float64), max(1, len(queries) // 250))
    return np.concatenate(
        [np.argpartition(bias - part @ rows.T, K)[:, :K].copy() for part in parts]
    )


def runs(search: Callable, queries: np.ndarray, singles: int = 200) -> tuple[Callable, Callable]:
    """A whole batch, and some queries one by one."""
    return lambda: search(queries), lambda: [search(queries[i : i + 1]) for i in range(singles)]


def sizes(names: list[str]) -> None:
    measured = {}
    for name in (name for name in names if name in BUDGETS):
        measured[name] = list(size_rows(name))
        header = (
            "Index",
            "File bytes a row",
            "Recall",
            "All scanned",
            "Queries/s",
            "One query, µs",
        )
        print_table(name, (*header, "Build, s", "Build, MB"), measured[name])
    if shown := {name: measured[name] for name in MAIN if name in measured}:
        Path("build").mkdir(exist_ok=True)
        draw_tradeoffs(shown, Path("build/tradeoffs.png"))


def size_rows(name: str) -> Rows:
    task, truth = prepared(name)
    width = task.rows.shape[1]

    def row(label: str, built: Built, everything: np.ndarray | None = None) -> tuple[Any, ...]:
        batch, single = fastest(*runs(built.search, task.queries), rounds=3)
        found = recall(built.search(task.queries), truth)
        full = found if everything is None else recall(everything, truth)
        speeds = (len(task.queries) / batch, single / 200 * 1e6)
        return (
            label,
            round(built.bytes_a_row),
            found,
            full,
            *speeds,
            built.seconds,
            round(built.peak_bytes / 1e6),
        )

    for budget in BUDGETS[name]:
        built = contenders.eigenpack(task, bytes_per_vector=budget)
        yield row(
            f"eigenpack, {budget} bytes",
            built,
            built.index.search(task.queries, K, effort=math.inf).keys,
        )
    for bits in (1, 2, 4):
        built = contenders.rabitq(task, bits)
        yield row(
            f"rabitqlib, {bits} bit",
            built,
            built.index.search(task.queries, K, 256, num_threads=0)[0],
        )
    for bits in (2, 4) if task.metric != "euclidean" else ():
        yield row(f"turbovec, {bits} bit", contenders.turbo(task, bits))
    for parts in (width // 4, width // 2) if name in MAIN else (width // 4,):
        yield row(f"faiss, PQ{parts}x4fs", contenders.faiss_index(task, f"PQ{parts}x4fs"))


def matched(names: list[str]) -> None:
    header = ("Data", "rabitqlib", "Its recall", "Budget", "Effort", "Our recall", "File size")
    rows = (row for name in names if name in MAIN for row in matched_rows(name))
    print_table(
        "At no lower recall, as ratios to rabitqlib",
        (*header, "Batch speed", "One-query speed"),
        rows,
    )


def matched_rows(name: str) -> Rows:
    task, truth = prepared(name)
    for bits in (1, 2, 4):
        peer = contenders.rabitq(task, bits)
        wanted = recall(peer.search(task.queries), truth)
        budget = int(0.75 * peer.bytes_a_row)
        while (
            ours := contenders.eigenpack(task, bytes_per_vector=budget)
        ).bytes_a_row > 0.75 * peer.bytes_a_row:
            budget -= math.ceil(ours.bytes_a_row - 0.75 * peer.bytes_a_row)
        for effort in 0.02 * 1.08 ** np.arange(80):
            search = functools.partial(
                lambda q, i, e: i.search(q, K, effort=e).keys, i=ours.index, e=float(effort)
            )
            if (found := recall(search(task.queries), truth)) >= wanted:
                break
        times = fastest(
            *runs(peer.search, task.queries, 1000), *runs(search, task.queries, 1000), rounds=7
        )
        size = ours.bytes_a_row / peer.bytes_a_row
        yield (
            name,
            f"{bits} bit",
            wanted,
            budget,
            float(effort),
            found,
            size,
            times[0] / times[2],
            times[1] / times[3],
        )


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
    ours, flat = contenders.eigenpack(task, exact=True), contenders.faiss_index(task, "Flat")
    times = fastest(
        *runs(ours.search, task.queries, 30),
        lambda: flat.search(task.queries),
        lambda: [task.rows @ query for query in task.queries[:30]],
        rounds=3,
    )
    found, size = recall(ours.search(task.queries), truth), ours.bytes_a_row / task.rows[0].nbytes
    return name, found, size, len(task.queries) / times[0], times[2] / times[0], times[3] / times[1]


def targets(names: list[str]) -> None:
    header = (
        "Data",
        "Target",
        "Bytes",
        "Stated recall",
        "On fresh queries",
        "Build over rabitqlib's",
    )
    print_table(
        "Recall targets",
        header,
        (row for name in names if name in MAIN for row in target_rows(name)),
    )


def target_rows(name: str) -> Rows:
    task, truth = prepared(name)
    peer = min(contenders.rabitq(task, 2).seconds for _ in range(2))
    cases = [(name, None, task.queries, truth)]
    if name == "sentences":
        given, fresh = np.split(np.array(corpora.headwords()), [2000])
        cases.append(("headwords", given, fresh, true_neighbours(task, fresh)))
    for label, given, fresh, answers in cases:
        for target in (0.8, 0.9, 0.95, 0.99):
            built = contenders.eigenpack(task, recall=target, queries=given)
            each = (built.search(fresh)[:, :, None] == answers[:, None, :]).any(axis=2).mean(axis=1)
            outcome = f"{each.mean():.3f} ± {1.96 * each.std() / math.sqrt(len(each)):.3f}"
            quality = built.index.quality
            size = "exact" if quality.exact else quality.bytes_per_vector
            yield label, target, size, quality.recall, outcome, built.seconds / peer


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, matched, exact, targets)}
    if unknown := set(sys.argv[1:]) - parts.keys() - corpora.TASKS.keys():
        sys.exit(f"Unknown: {', '.join(unknown)}\n\n{__doc__}")
    tasks = [name for name in corpora.TASKS if name in sys.argv] or list(corpora.TASKS)
    for part in [name for name in parts if name in sys.argv] or parts:
        parts[part](tasks)

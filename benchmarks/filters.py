"""Recall and speed under filters that pass many rows or few, at random or by cluster.

A filtered query is timed with a `where` that was used before, so the filter is worked out. Its
allowance is an unfiltered query plus twice a full scan of an index of only the rows that pass.
The exit status is 1 if a case takes longer than that, or falls over 0.02 under the target.
"""

from __future__ import annotations

import argparse
import functools
import math
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import corpora
import numpy as np
from measure import fastest, print_table, recall, true_neighbours
from sklearn.cluster import MiniBatchKMeans

import eigenpack as ep

SHARES = (0.5, 0.01, 0.0001)
MODES: dict[str, dict[str, str]] = {"size": {}, "speed": {"optimize": "speed"}}
SHORTFALL = 0.02
CLUSTERS, K, SINGLES = 100, 10, 200
LEFT_OUT, LEFT_OUT_QUERIES = (30, 300), 60


def filters(rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each filter, 1 where a row passes. By cluster, whole clusters pass but for the last."""
    order = np.random.default_rng(0).permutation(len(rows))
    clusters = MiniBatchKMeans(CLUSTERS, init="random", random_state=0).fit_predict(rows)
    orders = {"at random": order, "by cluster": order[np.argsort(clusters[order], kind="stable")]}
    return {
        f"{100 * share:g}% {layout}": (np.argsort(order) < max(2, share * len(rows))).astype(int)
        for share in SHARES
        for layout, order in orders.items()
    }


def both_ways(search: Callable, queries: np.ndarray) -> list[Callable]:
    return [lambda: search(queries), lambda: [search(query) for query in queries[:SINGLES]]]


def cases(task: corpora.Task, mode: str, target: float) -> Iterator[tuple[Any, ...]]:
    pack = functools.partial(ep.pack, metric=task.metric, recall=target, **MODES[mode])
    columns = filters(task.rows)
    index = pack(task.rows, metadata=columns)
    for name, column in columns.items():
        passing = np.flatnonzero(column)
        k = min(K, len(passing) // 2)  # with every passing row a hit, recall could not fail
        few = replace(task, rows=task.rows[passing])
        with warnings.catch_warnings(action="ignore"):  # so few rows may be stored exactly
            alone = pack(few.rows)
        searches = (
            functools.partial(index.search, k=k, where={name: 1}),
            functools.partial(index.search, k=k),
            functools.partial(alone.search, k=k, effort=math.inf),
        )
        found = recall(searches[0](task.queries).keys, passing[true_neighbours(few, k)])
        times = fastest(*(work for each in searches for work in both_ways(each, task.queries)))
        micros = np.reshape(times, (3, 2)) * 1e6 / (len(task.queries), SINGLES)
        batch, single = (micros[0] / (micros[1] + 2 * micros[2])).tolist()
        faults = {
            "recall": found < target - SHORTFALL,
            "batch": batch > 1,
            "one by one": single > 1,
        }
        verdict = ", ".join(fault for fault, failed in faults.items() if failed)
        spent = (f"{batched:.1f}, {one:.0f}" for batched, one in micros)
        yield mode, name, k, found, *spent, f"{batch:.2f}, {single:.2f}", verdict


def without_the_nearest(task: corpora.Task, mode: str, target: float) -> Iterator[tuple[Any, ...]]:
    """The recall when a filter leaves out each query's own nearest rows."""
    queries, keys = task.queries[:LEFT_OUT_QUERIES], np.arange(len(task.rows))
    index = ep.pack(task.rows, metric=task.metric, recall=target, **MODES[mode])
    with tempfile.TemporaryDirectory() as folder:
        docs = ep.Collection(folder, metric=task.metric, recall=target, **MODES[mode])
        docs.add(task.rows)
        searches = index.search, functools.partial(index.search, rerank=task.rows), docs.search
        for count in LEFT_OUT:
            nearest, with_hits = (
                true_neighbours(replace(task, queries=queries), k) for k in (count, count + K)
            )
            truth = np.array([np.setdiff1d(*pair) for pair in zip(with_hits, nearest, strict=True)])
            asked = [
                (query, np.delete(keys, gone)) for query, gone in zip(queries, nearest, strict=True)
            ]
            found = (
                [search(query, allow=allow).keys for query, allow in asked] for search in searches
            )
            yield mode, count, *(recall(np.array(each), truth) for each in found)
        docs.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=corpora.TASKS, default="sentences")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("--rows", type=int, help="use only so many rows, for a trial")
    asked = parser.parse_args()
    task = corpora.TASKS[asked.data]()
    task, verdicts = replace(task, rows=task.rows[: asked.rows]), []

    def rows() -> Iterator[tuple[Any, ...]]:
        for mode in asked.modes:
            for row in cases(task, mode, asked.recall):
                verdicts.append(row[-1])
                yield row

    times = ("Filtered", "Unfiltered", "Scan of those rows", "Over the allowance")
    print_table(
        f"Filters on {asked.data} at {asked.recall}: µs a query in a batch, then one by one",
        ("Mode", "Passes", "k", "Recall", *times, "Fails"),
        rows(),
    )
    print_table(
        "Recall without each query's nearest rows",
        ("Mode", "Rows left out", "Index", "With rerank=originals", "Collection"),
        (row for mode in asked.modes for row in without_the_nearest(task, mode, asked.recall)),
    )
    if failed := sum(map(bool, verdicts)):
        sys.exit(f"{failed} of {len(verdicts)} cases fail.")


if __name__ == "__main__":
    main()

"""Leaving out each query's 200 nearest rows, beside asking for 210 hits and dropping those."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import corpora
import numpy as np
from measure import Kept, fastest, print_table, recall, true_neighbours

import eigenpack as ep

TARGET, K, LEFT_OUT, QUERIES = 0.95, 10, 200, 500


def asked_and_filtered(search: Any, queries: np.ndarray, seen: np.ndarray) -> np.ndarray:
    keys = search(queries, K + LEFT_OUT).keys
    apart = np.arange(len(keys))[:, None] * (1 + max(keys.max(), seen.max()))
    is_seen = np.isin(keys + apart, seen + apart)
    return np.take_along_axis(keys, is_seen.argsort(kind="stable")[:, :K], 1)


def cases(name: str) -> Iterator[tuple[Any, ...]]:
    task = corpora.TASKS[name]()
    task = replace(task, queries=(queries := np.array(task.queries[:QUERIES])))
    seen, with_hits = (true_neighbours(task, k) for k in (LEFT_OUT, LEFT_OUT + K))
    truth = np.array([np.setdiff1d(*pair) for pair in zip(with_hits, seen, strict=True)])
    for mode in ("size", "speed"):
        options = {"metric": task.metric, "recall": TARGET, "optimize": mode}
        index = ep.pack(task.rows, **options)
        with tempfile.TemporaryDirectory() as folder, ep.Collection(folder, **options) as docs:
            docs.add(task.rows)
            for kind, store, search in (
                ("Collection", docs, docs.search),
                ("Index with rerank", index, partial(index.search, rerank=task.rows)),
                ("Index", index, index.search),
            ):
                inside = Kept(partial(search, queries, K, exclude=seen))
                after = Kept(partial(asked_and_filtered, search, queries, seen))
                own, other = (1e6 * each / QUERIES for each in fastest(inside, after, rounds=3))
                recalls = recall(inside.result.keys, truth), recall(after.result, truth)
                yield name, mode, kind, store.quality.recall, *recalls, own, other, other / own


if __name__ == "__main__":
    header = ("Data", "Mode", "Store", "Stated", "Recall with exclude", "Filtered afterwards")
    header += ("µs with exclude", "Filtered afterwards", "Ratio")
    names = sys.argv[1:] or ["sentences", "words-dot"]
    print_table("Without the nearest rows", header, (row for n in names for row in cases(n)))

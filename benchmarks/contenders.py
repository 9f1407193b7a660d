"""eigenpack and its peers behind one interface."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import rabitqlib
import turbovec
from corpora import Task
from measure import watched

import eigenpack as ep

K = 10


@dataclass(frozen=True)
class Built:
    search: Callable[[np.ndarray], np.ndarray]  # queries to row numbers
    bytes_a_row: float  # the whole file over the rows
    seconds: float
    peak_bytes: int
    index: Any


def _built(task: Task, build: Callable[[], Any], save: Callable, search: Callable) -> Built:
    seconds, peak, index = watched(build)
    with tempfile.TemporaryDirectory() as folder:
        save(index, path := f"{folder}/index")
        size = Path(path).stat().st_size / len(task.rows)
    return Built(lambda queries: search(index, queries), size, seconds, peak, index)


def for_peers(task: Task) -> Task:
    """Under cosine, unit rows and queries, which every peer can search by the dot product."""
    if task.metric != "cosine":
        return task
    rows, queries = (
        x / np.linalg.norm(x, axis=1, keepdims=True) for x in (task.rows, task.queries)
    )
    return Task(rows, queries, task.metric)


def eigenpack(task: Task, **size: Any) -> Built:
    pack = ep.pack  # imported before the clock starts
    return _built(
        task,
        lambda: pack(task.rows, metric=task.metric, **size),
        ep.Index.save,
        lambda index, queries: index.search(queries, K).keys,
    )


def faiss_index(task: Task, recipe: str) -> Built:
    metric = faiss.METRIC_L2 if task.metric == "euclidean" else faiss.METRIC_INNER_PRODUCT

    def build() -> Any:
        index = faiss.index_factory(task.rows.shape[1], recipe, metric)
        index.train(task.rows)
        index.add(task.rows)
        return index

    return _built(
        task, build, faiss.write_index, lambda index, queries: index.search(queries, K)[1]
    )


def turbo(task: Task, bits: int) -> Built:
    """turbovec ranks by the dot product alone, and needs a width that is a multiple of 8."""

    def widened(matrix: np.ndarray) -> np.ndarray:
        spare = -matrix.shape[1] % 8
        return np.pad(matrix, ((0, 0), (0, spare))) if spare else matrix

    rows = widened(task.rows)

    def build() -> Any:
        index = turbovec.TurboQuantIndex(rows.shape[1], bits)
        index.calibrate(rows[:1024])
        index.add(rows)
        index.prepare()
        return index

    return _built(
        task,
        build,
        lambda index, path: index.write(path),
        lambda index, q: index.search(widened(q), K)[1],
    )


def rabitq(task: Task, bits: int, cells: int = 32) -> Built:
    """256 cells, of which `cells` are searched; all cores for a batch, and one for one query."""
    metric = {"cosine": "ip", "dot": "ip", "euclidean": "l2"}[task.metric]

    def build() -> Any:
        index = rabitqlib.IvfIndex(task.rows.shape[1], 256, nbits=bits, metric=metric)
        index.add(task.rows, num_threads=0)
        return index

    return _built(
        task,
        build,
        lambda index, path: index.save(path),
        lambda index, queries: index.search(queries, K, cells, num_threads=int(len(queries) == 1))[
            0
        ],
    )

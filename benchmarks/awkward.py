"""Whether the stated recall holds on collections with copies, siblings and odd shapes.

Usage: python benchmarks/awkward.py [speed] [KIND ...] [TARGET ...]
The default is every kind at 0.8, 0.9, 0.95 and 0.99. The exit status is 1 if any case fails.
With speed, it packs with optimize="speed". No query has a copy or a sibling in its collection.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import corpora
import numpy as np
from corpora import Task
from measure import print_table

import eigenpack as ep

ROWS, QUERIES, WIDTH, K = 15_000, 10_000, 96, 10
TARGETS = (0.8, 0.9, 0.95, 0.99)
SHORTFALL = 0.015  # how far fresh recall may lie under the target or the stated figure
GROWTH = 2  # how many times the bytes exact and scaled copies may cost
TIE = 1e-6
Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def unit(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


@functools.cache
def words() -> tuple[np.ndarray, np.ndarray]:
    """Rows and queries, all distinct: the first columns of word vectors, at unit length."""
    table = corpora.word_vectors()
    order = np.random.default_rng(0).permutation(len(table))[: 2 * (ROWS + QUERIES)]
    drawn = unit(table[order, :WIDTH])
    drawn = drawn[np.sort(np.unique(drawn, axis=0, return_index=True)[1])]
    return drawn[QUERIES : QUERIES + ROWS], drawn[:QUERIES]


def even(copies: int) -> np.ndarray:
    """For each row, which distinct vector it is a copy of."""
    return np.arange(ROWS) // copies


def zipf(distinct: int = 3_000) -> np.ndarray:
    """Each vector once, then further copies in proportion to one over its rank."""
    shares = 1 / np.arange(1, distinct + 1)
    more = np.random.default_rng(1).choice(distinct, ROWS - distinct, p=shares / shares.sum())
    return np.concatenate([np.arange(distinct), more])


def half() -> np.ndarray:
    return np.maximum(np.arange(ROWS) - ROWS // 2, 0)


def scaled(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rows * 2 ** rng.uniform(-1, 1, (len(rows), 1))


def rounded(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row as it is, through float16, or to three decimals."""
    forms = np.stack([rows, rows.astype(np.float16), rows.round(3)])
    return forms[rng.integers(len(forms), size=len(rows)), np.arange(len(rows))]


def noisy(share: float) -> Change:
    return lambda rows, rng: rows + share * unit(rng.standard_normal(rows.shape))


def copies(sources: np.ndarray, change: Change | None = None, metric: str = "cosine") -> Task:
    (rows, queries), rng = words(), np.random.default_rng(2)
    rows = rows[rng.permutation(sources)]
    return Task((change(rows, rng) if change else rows).astype(np.float32), queries, metric)


def passages(step: int = 1, shuffle: bool = False) -> Task:
    """Every `step`-th window of each document, in the documents' order unless shuffled."""
    windows, others = corpora.passage_texts()
    vectors = corpora.passages()
    kept = np.flatnonzero([place % step == 0 for place, _ in windows])
    if shuffle:
        kept = np.random.default_rng(3).permutation(kept)
    return Task(vectors[kept], np.array(vectors[-len(others) :]), "cosine")


def sorted_by_topic() -> Task:
    rows, queries = words()
    centres = rows[:50]
    for _ in range(10):
        topics = (rows @ centres.T).argmax(axis=1)
        centres = unit(np.stack([rows[topics == topic].sum(axis=0) for topic in np.unique(topics)]))
    return Task(rows[np.argsort(topics, kind="stable")], queries, "cosine")


def giant_cluster() -> Task:
    """Four fifths of the rows, and of the queries, lie within 0.1 of one unit vector."""

    def gathered(matrix: np.ndarray) -> np.ndarray:
        inside = np.arange(len(matrix))[:, None] % 5 > 0
        return np.where(inside, centre + 0.1 * matrix, matrix).astype(np.float32)

    centre = unit(np.random.default_rng(4).standard_normal((1, WIDTH)))
    return Task(*map(gathered, words()), "cosine")


def heavy_tail() -> Task:
    """Lengths follow Pareto's law with an index of 2, so their variance has no bound."""
    rows, queries = words()
    lengths = 1 + np.random.default_rng(5).pareto(2, (ROWS, 1))
    return Task((rows * lengths).astype(np.float32), queries, "dot")


# Exact and scaled copies, which must stay packed: each row's source, the change, and the metric.
PLAIN_COPIES: dict[str, tuple[np.ndarray, Change | None, str]] = {
    "exact-2": (even(2), None, "cosine"),
    "exact-5": (even(5), None, "cosine"),
    "exact-15": (even(15), None, "cosine"),
    "exact-zipf": (zipf(), None, "cosine"),
    "exact-half": (half(), None, "cosine"),
    "scaled-5": (even(5), scaled, "cosine"),
    "scaled-zipf": (zipf(), scaled, "cosine"),
    "scaled-5-dot": (even(5), scaled, "dot"),
}
KINDS: dict[str, Callable[[], Task]] = {
    **{name: functools.partial(copies, *recipe) for name, recipe in PLAIN_COPIES.items()},
    "rounded-5": lambda: copies(even(5), rounded),
    "rounded-zipf": lambda: copies(zipf(), rounded),
    "noisy-2": lambda: copies(even(2), noisy(0.02)),
    "noisy-15": lambda: copies(even(15), noisy(0.02)),
    "noisy-zipf": lambda: copies(zipf(), noisy(0.02)),
    "very-noisy-15": lambda: copies(even(15), noisy(0.2)),
    "sorted-by-topic": sorted_by_topic,
    "giant-cluster": giant_cluster,
    "heavy-tail-dot": heavy_tail,
    "overlap-75": passages,
    "overlap-75-shuffled": lambda: passages(shuffle=True),
    "overlap-50-shuffled": lambda: passages(step=2, shuffle=True),
    "overlap-25-shuffled": lambda: passages(step=3, shuffle=True),
    "overlap-25": lambda: passages(step=3),
}


class Truth:
    """Each query's tenth best score, by float64 NumPy, which shares no code with the index."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.rows, self.queries = (x.astype(np.float64) for x in (task.rows, task.queries))
        if task.metric == "cosine":
            self.rows, self.queries = unit(self.rows), unit(self.queries)
        self.bias = (self.rows**2).sum(axis=1) / 2 * (task.metric == "euclidean")
        parts = np.array_split(self.queries, max(1, len(self.queries) // 250))
        self.bar = np.concatenate(
            [np.partition(part @ self.rows.T - self.bias, -K)[:, -K].copy() for part in parts]
        )

    def recall(self, found: np.ndarray) -> float:
        """The share of the places filled by a row that ties with the tenth or beats it."""
        found = np.sort(found, axis=1)
        new = np.diff(found, axis=1, prepend=-1) > 0  # a row that is returned twice counts once
        scores = [(self.rows[at] * self.queries).sum(axis=1) - self.bias[at] for at in found.T]
        return float((new & (np.stack(scores, axis=1) >= self.bar[:, None] - TIE)).mean())


_latest: list[Truth] = []


def fresh_recall(index: ep.Index, task: Task) -> float:
    """Recall on the task's queries, with ties right. The latest task's truth is kept."""
    if not _latest or _latest[0].task is not task:
        _latest[:] = [Truth(task)]
    return _latest[0].recall(np.asarray(index.search(task.queries, K).keys))


def packed(rows: np.ndarray, metric: str, target: float, mode: str = "size") -> ep.Index:
    with warnings.catch_warnings(action="ignore"):  # these collections draw notices
        return ep.pack(rows, metric=metric, recall=target, optimize=mode)


@functools.cache
def bytes_without_copies(distinct: int, metric: str, target: float) -> int:
    return packed(words()[0][:distinct], metric, target).quality.bytes_per_vector


def cases(kind: str, targets: list[float], mode: str) -> Iterator[tuple[Any, ...]]:
    task = KINDS[kind]()
    for target in targets:
        index = packed(task.rows, task.metric, target, mode)
        quality, fresh, growth = index.quality, fresh_recall(index, task), ""
        faults = {
            "under the target": fresh < target - SHORTFALL,
            "under the stated figure": fresh < quality.recall - SHORTFALL,
        }
        if kind in PLAIN_COPIES and mode == "size":
            distinct = len(np.unique(PLAIN_COPIES[kind][0]))
            ratio = quality.bytes_per_vector / bytes_without_copies(distinct, task.metric, target)
            faults |= {"not packed": quality.exact, "too many bytes": ratio > GROWTH}
            growth = f"{ratio:.2f}"
        size = "exact" if quality.exact else quality.bytes_per_vector
        verdict = ", ".join(fault for fault, found in faults.items() if found)
        yield kind, f"{target:g}", size, quality.recall, fresh, growth, verdict


def main(arguments: list[str]) -> None:
    mode, names = "speed" if "speed" in arguments else "size", {"speed", *KINDS}
    try:
        targets = [float(word) for word in arguments if word not in names] or list(TARGETS)
    except ValueError:
        sys.exit(f"{__doc__}\nKinds: {', '.join(KINDS)}")
    verdicts = []

    def rows() -> Iterator[tuple[Any, ...]]:
        for kind in [name for name in KINDS if name in arguments] or KINDS:
            for row in cases(kind, targets, mode):
                verdicts.append(row[-1])
                yield row

    header = ("Kind", "Target", "Bytes", "Stated", "Fresh", "Bytes over no copies", "Fails")
    print_table("Awkward collections", header, rows())
    if failed := sum(map(bool, verdicts)):
        sys.exit(f"{failed} of {len(verdicts)} cases fail.")


if __name__ == "__main__":
    main(sys.argv[1:])

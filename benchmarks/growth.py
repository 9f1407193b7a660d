"""A collection's recall as it grows one topic after another, and when half of it is replaced."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import corpora
import numpy as np
from measure import print_table, recall, true_neighbours

import eigenpack as ep

STEP, CHECKED = 500, (500, 5_000, 30_000, 100_000)
FRESH = 20  # one row in so many is kept back, as a query


def topics() -> np.ndarray:
    """WordNet's category of each of the definitions."""
    first: dict[str, int] = {}
    for (_, text, _), topic in zip(corpora.wordnet(), corpora.wordnet_categories(), strict=True):
        first.setdefault(text, topic)
    return np.array(list(first.values()))


def by_topic() -> tuple[np.ndarray, np.ndarray]:
    """The definitions, shuffled within each topic, and which of them are kept back."""
    own = topics()
    order = np.lexsort((np.random.default_rng(0).permutation(len(own)), own))
    return corpora.definitions()[order], np.arange(len(order)) % FRESH == 0


def checked(docs: ep.Collection, label: str, queries: np.ndarray, spent: float) -> tuple[Any, ...]:
    queries = queries[:: max(1, len(queries) // 2000)]
    held = docs.get()
    truth = held.keys[true_neighbours(corpora.Task(held.matrix, queries, "cosine"), 10)]
    found, quality = recall(docs.search(queries).keys, truth), docs.quality
    stated = quality.unknown_because or quality.recall
    return label, len(docs), found, stated, quality.bytes_per_vector, spent


def course(folder: str, target: float, optimize: str, every: int) -> Iterator[tuple[Any, ...]]:
    """Half are replaced in a second, smaller collection, so that enough new topics are left."""
    matrix, fresh = by_topic()
    rows = np.flatnonzero(~fresh)

    def feed(
        docs: ep.Collection, places: range, keep: int, sizes: tuple[int, ...], label: str
    ) -> Iterator[tuple[Any, ...]]:
        spent = 0.0
        for start in places:
            end, began = start + STEP, time.perf_counter()
            if end > keep:
                docs.remove(rows[start - keep : end - keep])
            docs.add(matrix[rows[start:end]], keys=rows[start:end])
            spent += time.perf_counter() - began
            if end in sizes or (every and not end % every):
                span = slice(rows[max(0, end - keep)], rows[end])
                yield checked(docs, label, matrix[span][fresh[span]], spent)

    with ep.Collection(f"{folder}/grown", recall=target, optimize=optimize) as docs:
        yield from feed(docs, range(0, CHECKED[-1], STEP), len(rows), CHECKED, "Growing")
    with ep.Collection(f"{folder}/replaced", recall=target, optimize=optimize) as docs:
        keep = 2 * len(rows) // 3 // STEP // 2 * 2 * STEP
        docs.add(matrix[rows[:keep]], keys=rows[:keep])
        end = keep + keep // 2
        yield from feed(docs, range(keep, end, STEP), keep, (end,), "Half replaced")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("--optimize", default="size")
    parser.add_argument("--every", type=int, default=0, help="also check after each so many rows")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            f"A collection with a target of {asked.recall}, for {asked.optimize}",
            ("Stage", "Rows", "Fresh queries", "Stated", "Bytes", "Seconds of writing"),
            course(scratch, asked.recall, asked.optimize, asked.every),
        )

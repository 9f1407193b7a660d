"""Whether the recall holds for real queries: with none given, and after `calibrate` on others.

The exit status is 1 if a judged collection's recall is over 0.01 under the target with no query
given, or if any figure that `calibrate` states is over 0.015 from the recall of the other queries.
"""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import corpora
import numpy as np
from corpora import Task
from measure import print_table, recall, true_neighbours

import eigenpack as ep

TARGET, K = 0.95, 10
SHORTFALL, STRAY = 0.01, 0.015
JUDGED = ("code", "scifact")


def sums_of_tokens() -> Task:
    """BERT's token table, asked for one row plus a second less a third, as an analogy does."""
    rows = np.array(corpora.token_table("google-bert/bert-base-uncased"))
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    first, second, third = units[np.random.default_rng(0).integers(len(rows), size=(3, 2000))]
    return Task(rows, first + second - third, "cosine")


TASKS: dict[str, Callable[[], Task]] = {
    "code": lambda: Task(corpora.documents("code"), corpora.real_queries("code")[:2000], "cosine"),
    "scifact": lambda: Task(
        corpora.documents("scifact"), corpora.real_queries("scifact"), "cosine"
    ),
    "headwords": lambda: Task(
        corpora.TASKS["sentences"]().rows, corpora.headwords()[:2000], "cosine"
    ),
    "sums": sums_of_tokens,
}


def cases(name: str) -> Iterator[tuple[Any, ...]]:
    task = TASKS[name]()
    given, others = np.array_split(np.array(task.queries), 2)
    truth = true_neighbours(task, K)
    for mode in ("size", "speed"):
        index = ep.pack(task.rows, recall=TARGET, optimize=mode)
        untuned = recall(index.search(np.array(task.queries), K).keys, truth)
        figures = [f"{index.quality.recall:.3f}, {untuned:.3f}"]
        fails = name in JUDGED and untuned < TARGET - SHORTFALL
        for originals in (task.rows, None):
            with warnings.catch_warnings(action="ignore"):  # The codes may be too coarse.
                stated = (tuned := copy.copy(index)).calibrate(given, originals=originals).recall
            found = recall(tuned.search(others, K).keys, truth[len(given) :])
            figures.append(f"{stated:.3f}, {found:.3f}")
            fails |= abs(stated - found) > STRAY
        yield name, mode, *figures, "yes" if fails else ""


def main(names: list[str]) -> None:
    rows = [row for name in names or TASKS for row in cases(name)]
    header = ("Queries", "Mode", "None given", "Calibrated", "Without the originals", "Fails")
    print_table("Stated recall, then the recall of other real queries", header, rows)
    if any(row[-1] for row in rows):
        sys.exit("Some cases fail.")


if __name__ == "__main__":
    main(sys.argv[1:])

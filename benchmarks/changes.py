"""What one change to a Collection costs at a million synthetic rows, beside 100,000."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import fastest, print_table, timed
from scale import synthetic

import eigenpack as ep

SIZES, CALLS, ROUNDS = (100_000, 1_000_000), 50, 5


class Subject:
    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.file = folder / f"docs-{count}", folder / f"{count}.epk"
        self.rows = np.array(synthetic(2000))
        keys = [f"document-{row}" for row in range(count)]
        with ep.Collection(self.folder) as docs:
            docs.add(synthetic(count), keys=keys, metadata={"group": np.arange(count) % 10})
            size = docs.quality.bytes_per_vector
        ep.pack(synthetic(count), keys=keys, bytes_per_vector=size).save(self.file)
        self.writer, self.reader = ep.Collection(self.folder), ep.Collection(self.folder)
        self.old = iter([keys[row] for row in np.random.default_rng(0).permutation(count)[:2000]])
        self.new = itertools.count()

    def add(self) -> None:
        row = next(self.new)
        self.writer.add(self.rows[row], keys=f"new-{row}", metadata={"group": row % 10})

    def remove(self) -> None:
        self.writer.remove(next(self.old))

    def catching_up(self, change: Callable[[], None]) -> float:
        """What the first search after a change takes beyond the second. Both look no further than
        they must, so that their own time hides little."""
        search = partial(self.reader.search, self.rows[-1], 1, effort=1e-6)
        search()
        change()
        return timed(search)[0] - timed(search)[0]

    def open(self, path: Path) -> None:
        ep.load(path).search(self.rows[-1])


def repeatedly(call: Callable[[], None]) -> None:
    for _ in range(CALLS):
        call()


def measured(folder: Path) -> Iterator[tuple[Any, ...]]:
    subjects = [Subject(folder, count) for count in SIZES]

    def row(label: str, small: float, large: float) -> tuple[Any, ...]:
        return label, 1000 * small, 1000 * large, large / small

    for name in ("add", "remove"):
        works = [partial(repeatedly, getattr(own, name)) for own in subjects]
        yield row(f"One {name}", *np.divide(fastest(*works, rounds=ROUNDS), CALLS))
        times = [
            [own.catching_up(getattr(own, name)) for own in subjects] for _ in range(CALLS * 5)
        ]
        yield row(f"Catching up with one {name}", *np.mean(times, axis=0))
    for own in subjects:
        own.reader.close()
        own.writer.close()
    paths = [partial(own.open, path) for own in subjects for path in (own.folder, own.file)]
    small, small_index, large, large_index = fastest(*paths, rounds=2 * ROUNDS)
    yield row("Opening, and one query", small, large)
    yield row("The same for an index of the same bytes", small_index, large_index)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = ("Job", *(f"At {count:,}, ms" for count in SIZES), "Ratio")
        print_table("One change", header, measured(Path(scratch)))

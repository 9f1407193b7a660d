"""Aligning two real models, and comparing and reporting on a million rows.

Usage: python benchmarks/geometry.py [models] [million]
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from measure import print_table, recall, watched
from scale import synthetic

import eigenpack as ep

PAIRED, HELD_OUT = 5000, 1000
Rows = Iterator[tuple[Any, ...]]


def chosen() -> np.ndarray:
    return np.random.default_rng(0).permutation(len(corpora.definitions()))[: PAIRED + HELD_OUT]


@corpora.cached
def definitions_by_l12() -> np.ndarray:
    texts = list(dict.fromkeys(definition for _, definition, _ in corpora.wordnet()))
    return corpora.embed([texts[row] for row in chosen()], "all-MiniLM-L12-v2")


def model_rows() -> Rows:
    old, new, keys = corpora.definitions(), np.array(definitions_by_l12()), chosen()
    index, asked = ep.pack(old, exact=True), keys[PAIRED:]
    theirs = index.neighbors(asked).keys
    for family in (None, "orthogonal", "rigid", "affine"):
        queries = new[PAIRED:]
        if family:
            source = ep.Vectors(new[:PAIRED], keys=keys[:PAIRED])
            queries = ep.align(source, old, family=family, normalize=True).transform(queries)
        hits = index.search(queries, 11).keys
        others = np.array([row[row != own][:10] for row, own in zip(hits, asked, strict=True)])
        yield family or "none", f"{(hits[:, 0] == asked).mean():.1%}", recall(others, theirs)


def models() -> None:
    header = ("Map", "Own definition first", "Recall at 10 of the old model's neighbours")
    print_table("all-MiniLM-L12-v2 queries in an all-MiniLM-L6-v2 index", header, model_rows())


def million_rows(folder: Path) -> Rows:
    first, rng = synthetic(1_000_000), np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((384, 384)))[0].astype(np.float32)
    second = np.lib.format.open_memmap(folder / "turned.npy", "w+", np.float32, first.shape)
    order = rng.permutation(len(first))
    for start in range(0, len(first), 50_000):
        second[start : start + 50_000] = first[order[start : start + 50_000]] @ turn
    keys = np.array([f"document-{i}" for i in range(len(first))], object)
    a, b = ep.Vectors(first, keys=keys), ep.Vectors(second, keys=keys[order])
    seconds, peak, found = watched(lambda: ep.compare(a, b))
    yield "Compare with a turned, shuffled copy", seconds, round(peak / 1e6), found.verdict
    seconds, peak, _ = watched(lambda: ep.report(a, folder / "report.html"))
    size = (folder / "report.html").stat().st_size
    yield "Report", seconds, round(peak / 1e6), f"a file of {size / 1e6:.1f} MB"


def million() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header = ("Job", "Seconds", "Peak MB", "Result")
        print_table("A million synthetic rows, 384 wide", header, million_rows(Path(scratch)))


if __name__ == "__main__":
    for part in (models, million):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()

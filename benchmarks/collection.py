"""Loading, opening, filtering and adding, each beside what it should be measured against."""

from __future__ import annotations

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import xxhash
from gensim.models import KeyedVectors
from measure import fastest, print_table, recall, release, timed
from scale import synthetic

import eigenpack as ep

Rows = Iterator[tuple[Any, ...]]


def loading(folder: Path) -> Rows:
    matrix = np.random.default_rng(0).standard_normal((400_000, 100)).round(5)
    ep.write(
        ep.Vectors(matrix, keys=[f"word{i}" for i in range(len(matrix))]),
        path := folder / "glove.txt",
    )
    ours, peer = fastest(
        lambda: ep.read(path),
        lambda: KeyedVectors.load_word2vec_format(path, no_header=True),
        rounds=2,
    )
    yield (
        "Load 400,000 x 100 GloVe text",
        f"{ours:.2f} s",
        f"{peer / ours:.1f} times as fast as gensim",
    )


def million(folder: Path) -> Rows:
    matrix, queries, path = synthetic(1_000_000), np.array(synthetic(2000)), folder / "million.epk"
    ep.pack(matrix, keys=[f"document-{i}" for i in range(len(matrix))], bytes_per_vector=64).save(
        path
    )

    def python(*arguments: str) -> None:
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)

    compileall.compile_dir(Path(ep.__file__).parent, quiet=1)  # as an install does
    data = path.read_bytes()
    script = f"import eigenpack as ep; ep.load({str(path)!r}).search([1.0] * 384)"
    bare, checksum, library, command = fastest(
        lambda: python("-c", "import numpy"),
        lambda: xxhash.xxh3_64(data),
        lambda: python("-c", script),
        lambda: python("-m", "eigenpack", "search", str(path), "document-7"),
    )
    for label, seconds in (("in Python", library), ("as a command", command)):
        ratio = (seconds - checksum) / bare
        yield (
            f"Open a million rows and search, {label}",
            f"{seconds:.2f} s",
            f"{ratio:.1f} times `import numpy`, plus the checksum",
        )

    before, index = release(), ep.load(path)
    index.search(queries[:4], effort=1000)
    yield (
        "Memory of that open index beyond its file",
        f"{(release() - before) / len(index):.1f} bytes a vector",
        "",
    )

    (query,) = fastest(lambda: [index.search(query) for query in queries[:500]])
    adding = timed(
        lambda: [index.add(row, keys=f"new-{i}") for i, row in enumerate(queries[:500])]
    )[0]
    yield "Add one vector to it", f"{adding / 500 * 1e6:.0f} µs", f"{adding / query:.1f} queries"


def filtering() -> Rows:
    task = corpora.TASKS["sentences"]()
    index = ep.pack(task.rows, bytes_per_vector=96)
    for share in (1, 0.01, 0.0001):
        allowed = np.random.default_rng(0).permutation(len(task.rows))[
            : round(share * len(task.rows))
        ]
        k = min(10, len(allowed) // 2)
        truth = allowed[np.argpartition(-task.queries @ task.rows[allowed].T, k)[:, :k]]
        found = recall(index.search(task.queries, k, allow=allowed).keys, truth)
        yield (
            f"Recall at 96 bytes when a filter passes {share:.2%} of sentences",
            f"{found:.3f}",
            f"k = {k}",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = (loading(Path(scratch)), million(Path(scratch)), filtering())
        print_table(
            "A living collection",
            ("Job", "Measured", "That is"),
            (row for part in parts for row in part),
        )

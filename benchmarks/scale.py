"""Packing from disk as the collection grows, on synthetic rows. Needs 8 GB of disk.

Each row is a random blend of a real sentence vector and one of its ten neighbours, plus noise.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import corpora
import numpy as np
from measure import fastest, print_table, watched

import eigenpack as ep


def synthetic(count: int) -> np.ndarray:
    path = corpora.CACHE / f"synthetic_{count}.npy"
    if not path.exists():
        real, rng = np.array(corpora.definitions()), np.random.default_rng(count)
        near = ep.pack(real, bytes_per_vector=96).search(real, 11).keys[:, 1:]
        draft = path.with_suffix(".partial.npy")
        out = np.lib.format.open_memmap(draft, "w+", np.float32, (count, real.shape[1]))
        for start in range(0, count, 20_000):
            block = out[start : start + 20_000]
            first = rng.integers(len(real), size=len(block))
            share = rng.random((len(block), 1), np.float32)
            blend = (
                share * real[first]
                + (1 - share) * real[near[first, rng.integers(10, size=len(block))]]
            )
            block[:] = blend + 0.01 * rng.standard_normal(block.shape, np.float32)
        out.flush()
        draft.rename(path)
    return np.load(path, mmap_mode="r")


def rows(counts: list[int]) -> Iterator[tuple[Any, ...]]:
    queries, pack = np.array(synthetic(2000)), ep.pack
    for count in counts:
        matrix = synthetic(count)
        seconds, peak, index = watched(lambda matrix=matrix: pack(matrix, recall=0.9))
        quality = index.quality
        (batch,) = fastest(lambda index=index: index.search(queries))
        beyond = round((peak - quality.file_bytes) / 1e6)
        yield (
            count,
            quality.bytes_per_vector,
            quality.recall,
            seconds,
            beyond,
            batch / len(queries) * 1e6,
        )


if __name__ == "__main__":
    header = (
        "Rows",
        "Bytes",
        "Recall",
        "Build, s",
        "Peak MB beyond the index",
        "µs a query, in a batch",
    )
    counts = [int(word) for word in sys.argv[1:]] or [100_000, 1_000_000, 5_000_000]
    print_table("Synthetic rows, recall target 0.9", header, rows(counts))

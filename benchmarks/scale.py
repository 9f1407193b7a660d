"""Packing from disk as the collection grows, on synthetic rows. Needs 8 GB of disk.

Each row is a random blend of a real sentence vector and one of its ten neighbours, plus noise.

Usage: python benchmarks/scale.py [size] [speed] [ROWS ...]
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

import corpora
import numpy as np
from measure import fastest, print_table, watched

import eigenpack as ep

# For each mode: its options, its recall target, and the numbers of rows.
MODES: dict[str, tuple[dict[str, str], float, list[int]]] = {
    "size": ({}, 0.9, [100_000, 1_000_000, 5_000_000]),
    "speed": ({"optimize": "speed"}, 0.95, [100_000, 1_000_000]),
}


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


def rows(counts: list[int], **options: Any) -> Iterator[tuple[Any, ...]]:
    queries = np.array(synthetic(2000))
    ep.pack(queries, **options)  # so that the first build does not pay for imports
    built = [watched(functools.partial(ep.pack, synthetic(count), **options)) for count in counts]
    batches = fastest(*(functools.partial(index.search, queries) for _, _, index in built))
    for (seconds, peak, index), batch in zip(built, batches, strict=True):
        quality = index.quality
        yield (
            len(index),
            quality.bytes_per_vector,
            quality.recall,
            seconds,
            seconds / built[0][0],
            round((peak - quality.file_bytes) / 1e6),
            batch / len(queries) * 1e6,
            batch / batches[0],
        )


if __name__ == "__main__":
    header = (
        "Rows",
        "Bytes",
        "Recall",
        "Build, s",
        "Over the first",
        "Peak MB beyond the index",
        "µs a query, in a batch",
        "Over the first",
    )
    asked = [int(word) for word in sys.argv[1:] if word not in MODES]
    for mode in [name for name in MODES if name in sys.argv] or MODES:
        options, target, counts = MODES[mode]
        title = f"Synthetic rows, packed for {mode} to a recall of {target}"
        print_table(title, header, rows(asked or counts, recall=target, **options))

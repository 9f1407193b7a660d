"""Every job that runs on a GPU, beside the same machine's CPUs and plain PyTorch.

Usage: python benchmarks/gpu.py VECTORS.npy [--texts LINES.txt] [--device cuda]

VECTORS.npy should hold about 600,000 sentence vectors. `--build` makes both files first, from the
sentences of GCIDE and WordNet.
"""

from __future__ import annotations

import argparse
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import torch
from measure import Kept, fastest, print_table, recall, timed

import eigenpack as ep

CHECKED = 1000  # This many queries are checked against the true neighbours.


def build(vectors: Path, texts: Path, device: torch.device) -> None:
    pieces = re.split(r"[.;\n]\s", corpora.gcide())
    lines = {" ".join(words) for each in pieces if len(words := re.findall("[A-Za-z]+", each)) >= 4}
    lines = sorted(lines | {definition for _, definition, _ in corpora.wordnet()})
    texts.write_text("\n".join(lines))
    np.save(vectors, ep.embed(lines, device=device))


def plain_search(rows: torch.Tensor, queries: np.ndarray, k: int) -> np.ndarray:
    parts = torch.from_numpy(queries).to(rows.device).split(2048)
    return torch.cat([(part @ rows.T).topk(k).indices for part in parts]).cpu().numpy()


def searches(
    rows: np.ndarray, queries: np.ndarray, device: torch.device
) -> Iterator[tuple[Any, ...]]:
    """From NumPy's queries to keys, beside a float32 product and `topk` on the same device."""
    held, exact = torch.from_numpy(rows).to(device), ep.pack(rows, exact=True)
    indexes = {"Packed for 0.95": ep.pack(rows, recall=0.95), "Exact": ep.pack(rows, exact=True)}
    for name, index in indexes.items():
        index.to(device)
        for batch, k in ((len(queries), 10), (len(queries), 100), (32, 10), (1, 10)):
            parts = [
                queries[i : i + batch] for i in range(0, min(len(queries), 200 * batch), batch)
            ]

            def each(
                search: Callable[..., Any], parts: list[np.ndarray] = parts, k: int = k
            ) -> Any:
                return [search(part, k) for part in parts]

            ours = Kept(partial(each, index.search))
            seconds, theirs = fastest(ours, partial(each, partial(plain_search, held)), rounds=3)
            found, count = (
                np.vstack([hits.keys for hits in ours.result])[:CHECKED],
                sum(map(len, parts)),
            )
            truth = exact.search(queries[: len(found)], k).keys
            yield name, batch, k, recall(found, truth), count / seconds, theirs / seconds


def builds(
    rows: np.ndarray, queries: np.ndarray, device: torch.device
) -> Iterator[tuple[Any, ...]]:
    truth = ep.pack(rows, exact=True).search(queries[:CHECKED]).keys
    for optimize in ("size", "speed"):
        work = partial(ep.pack, rows, recall=0.95, optimize=optimize)
        (seconds, index), (theirs, _) = timed(partial(work, device=device)), timed(work)
        true = recall(index.search(queries[:CHECKED]).keys, truth)
        yield (
            f"`pack`, for {optimize}",
            seconds,
            theirs / seconds,
            f"stated {index.quality.recall:.3f}, found {true:.3f}",
        )
    jobs = {
        "`duplicates`": lambda place: len(ep.duplicates(rows, 0.95, device=place).keep),
        "The neighbour graph": lambda place: (
            ep.NeighborsTransformer(device=place).fit_transform(rows).nnz
        ),
    }
    for name, job in jobs.items():
        (seconds, ours), (theirs, native) = timed(partial(job, device)), timed(partial(job, "cpu"))
        yield name, seconds, theirs / seconds, f"{ours:,} against {native:,}"


def pcas(scale: float, device: torch.device) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    for shape in ((100_000, 4096), (3000, 40_000)):
        count, width = (round(side * scale) for side in shape)
        rows = (
            rng.standard_normal((count, width), np.float32)
            / np.arange(1, width + 1, dtype="f4") ** 0.5
        )
        rows += 1000
        ours, native = (
            Kept(partial(ep.PCA(50, device=each).fit, rows)) for each in (device, "cpu")
        )
        seconds, theirs = fastest(ours, native, rounds=2)
        gap = np.abs(ours.result.explained_variance_ / native.result.explained_variance_ - 1).max()
        yield (
            f"PCA of {count:,} x {width:,}",
            seconds,
            theirs / seconds,
            f"variances within {gap:.0e}",
        )


def embedding(lines: list[str], device: torch.device) -> Iterator[tuple[Any, ...]]:
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device=str(device))
    ours = Kept(partial(ep.embed, lines, device=device, backend="torch"))
    others = [Kept(partial(peer.encode, lines, batch_size=size)) for size in (32, 2048)]
    seconds, *theirs = fastest(ours, *others, rounds=2)
    gap = np.abs(np.asarray(ours.result) - others[0].result).max()
    yield (
        "`embed`, beside `encode` on the device",
        seconds,
        min(theirs) / seconds,
        f"within {gap:.0e}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("--texts", type=Path)
    parser.add_argument("--build", action="store_true")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="Shrink every job to this share.")
    given = parser.parse_args()
    warnings.simplefilter("ignore", ep.Notice)
    if given.build:
        build(given.vectors, given.texts or given.vectors.with_suffix(".txt"), given.device)
    matrix = np.random.default_rng(0).permutation(np.load(given.vectors))
    asked, stored = np.split(
        matrix[: round(len(matrix) * given.scale)], [round(10_000 * given.scale)]
    )
    header = "Index", "Batch", "k", "Recall", "Queries a second", "Over product and topk"
    print_table(f"Searching {len(stored):,} rows", header, searches(stored, asked, given.device))
    tables = [builds(stored, asked, given.device), pcas(given.scale, given.device)]
    if given.texts:
        tables.append(
            embedding(
                given.texts.read_text().splitlines()[: round(100_000 * given.scale)], given.device
            )
        )
    header = "Job", "Seconds", "Times as fast as the CPUs", "Check"
    print_table("Other jobs", header, (row for table in tables for row in table))

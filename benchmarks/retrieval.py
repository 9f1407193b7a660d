"""Duplicates, neighbour graphs and embedding, each beside what users would take instead.

Usage: python benchmarks/retrieval.py [duplicates] [graph] [embedding]
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from measure import Kept, fastest, print_table, recall, true_neighbours
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import eigenpack as ep

Rows = Iterator[tuple[Any, ...]]
THRESHOLD, PLANTED, NEIGHBOURS = 0.95, 5_000, 15


def with_planted_copies() -> np.ndarray:
    """Each is another row, moved the way that rows differ, to a cosine of 0.94 to 1."""
    rows, rng = corpora.TASKS["sentences"]().rows, np.random.default_rng(0)
    first, second, third = (rows[rng.integers(PLANTED, len(rows), size=PLANTED)] for _ in range(3))
    moves = second - third
    moves -= np.vecdot(moves, first)[:, None] * first
    moves /= np.linalg.norm(moves, axis=1, keepdims=True)
    cosines = rng.uniform(0.94, 1, (PLANTED, 1))
    rows[:PLANTED] = cosines * first + np.sqrt(1 - cosines**2) * moves
    return rng.permutation(rows)


def true_pairs(rows: np.ndarray) -> np.ndarray:
    found = []
    for start in range(0, len(rows), 1000):
        left, right = np.nonzero(rows[start : start + 1000] @ rows[start:].T >= THRESHOLD - 1e-4)
        found.append(np.stack([left, right])[:, left < right] + start)
    pairs = np.concatenate(found, axis=1)
    one, other = (rows[side].astype(np.float64) for side in pairs)
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return pairs[:, np.vecdot(one, other) / lengths >= THRESHOLD]


def duplicates() -> Rows:
    import torch
    from sentence_transformers.util import paraphrase_mining_embeddings

    rows = with_planted_copies()
    pairs = true_pairs(rows)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(rows),) * 2)
    components = connected_components(graph, directed=False)[1]
    ours = Kept(lambda: ep.duplicates(rows, THRESHOLD))
    tensor = torch.from_numpy(rows)
    small = {"top_k": 10, "query_chunk_size": 1000, "corpus_chunk_size": 100_000}
    peer = Kept(lambda: paraphrase_mining_embeddings(tensor, **small))
    seconds, peers = fastest(ours, peer, rounds=1)
    labels = np.arange(len(rows))
    for group in ours.result.groups:
        labels[group] = group[0]
    met = np.mean(labels[pairs[0]] == labels[pairs[1]])
    false = np.count_nonzero(components != components[labels])
    figures = f"{met:.4f} of {pairs.shape[1]:,} true pairs; {false} rows joined falsely"
    yield "duplicates", figures, seconds, "paraphrase_mining_embeddings", peers, peers / seconds


def graph() -> Rows:
    from pynndescent import NNDescent

    rows, k = corpora.TASKS["fashion"]().rows, NEIGHBOURS + 1
    truth = true_neighbours(corpora.Task(rows, rows[::30], "euclidean"), k)
    NNDescent(rows[:5000], n_neighbors=k, n_jobs=-1)
    ours = Kept(lambda: ep.NeighborsTransformer(NEIGHBOURS).fit_transform(rows).indices)
    peers = {
        f"NNDescent's graph, {wide} wide": Kept(
            lambda wide=wide: NNDescent(rows, n_neighbors=wide, n_jobs=-1).neighbor_graph[0][:, :k]
        )
        for wide in (k, k + 2, k + 4)
    }
    seconds, *others = fastest(ours, *peers.values(), rounds=3)

    def found(work: Kept) -> float:
        return recall(work.result.reshape(-1, k)[::30], truth)

    for (name, peer), own in zip(peers.items(), others, strict=True):
        figures = f"recall {found(ours):.4f} against {found(peer):.4f}"
        yield "NeighborsTransformer", figures, seconds, name, own, own / seconds


def peak_bytes(texts: list[str], folder: Path) -> int:
    (folder / "texts.txt").write_text("\n".join(texts))
    script = (
        "import atexit; from eigenpack._cli import main;"
        "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    )
    command = [sys.executable, "-c", script, "embed", "texts.txt", "-o", "texts.parquet"]
    said = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    return 1024 * int(said.split("VmHWM:")[1].split()[0])


def embedding() -> Rows:
    from sentence_transformers import SentenceTransformer

    entries = corpora.wordnet()
    texts = [gloss for _, _, gloss in entries[::40]]
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    ep.embed(texts[:9])
    peers = [lambda size=size: model.encode(texts, batch_size=size) for size in (32, 128)]
    seconds, *others = fastest(lambda: ep.embed(texts), *peers, rounds=2)
    with tempfile.TemporaryDirectory() as folder:
        words = [word for word, _, _ in entries]
        small, large = (peak_bytes(words[:count], Path(folder)) for count in (10_000, 60_000))
    figures = f"peak {small / 1e6:.0f} MB for 10,000 texts, and {large / 1e6:.0f} MB for 60,000"
    yield "embed", figures, seconds, "encode", min(others), min(others) / seconds


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (duplicates, graph, embedding)}
    print_table(
        "Retrieval",
        ("Job", "Result", "Seconds", "Peer", "Its seconds", "Speed over the peer"),
        (row for name in sys.argv[1:] or jobs for row in jobs[name]()),
    )

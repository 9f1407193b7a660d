"""Five million synthetic rows in 8 shards, on one and on two workers of one core each. Linux only.

Rows lie around 2,000 centres, with a spectrum that falls as real embeddings' do.

Usage: python benchmarks/shards.py [--rows N] [--width D] [--workers N ...]

A single run is not compared with killed workers or with one index.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import re
import tempfile
import threading
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from measure import fastest, print_table, recall, timed

import eigenpack as ep

SHARDS, TARGET, CHECKED, BATCH = 8, 0.95, 1000, 5000
ONE_THREAD = dict.fromkeys(("EIGENPACK_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")


def draw(count: int, width: int, seed: int) -> np.ndarray:
    centres = np.random.default_rng(0).standard_normal((2000, width), np.float32)
    rng, spread = np.random.default_rng(seed), np.arange(1, width + 1, dtype=np.float32) ** -0.5
    noise = rng.standard_normal((count, width), np.float32)
    return (centres[rng.integers(len(centres), size=count)] + 0.7 * noise) * spread


def prepare(folder: Path, count: int, width: int) -> np.ndarray:
    """Writes the rows, and gives the true neighbours of the first queries, in float64."""
    out = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (count, width))
    queries = draw(BATCH, width, 1)[:CHECKED].astype(np.float64)
    rows, scores = np.empty((CHECKED, 0), int), np.empty((CHECKED, 0))
    for start in range(0, count, 20_000):
        out[start : start + 20_000] = block = draw(min(20_000, count - start), width, 2 + start)
        own = queries @ (block / np.linalg.norm(block.astype(np.float64), axis=1)[:, None]).T
        best = np.argpartition(own, -10)[:, -10:]
        rows, scores = np.c_[rows, best + start], np.c_[scores, np.take_along_axis(own, best, 1)]
    out.flush()
    return np.take_along_axis(rows, np.argsort(-scores)[:, :10], 1)


def peak_megabytes() -> float:
    """Of this process, with the pages of mapped files."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def sent_bytes() -> int:
    """Between all the processes of this machine, so far."""
    return int(re.search(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())[1])


def pin(dask_worker) -> None:
    cores = sorted(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {cores[dask_worker.name % len(cores)]})


def on_cluster(folder: Path, width: int, workers: int, kills: bool, out) -> None:
    """The scheduler is in this process too, and counts as the client's memory."""
    queries = draw(BATCH, width, 1)
    settings = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=workers, host="127.0.0.1", env=ONE_THREAD, **settings) as cluster,
        Client(cluster) as client,
    ):
        client.run(pin)

        def kill_after(seconds: float) -> None:
            if kills:
                client.wait_for_workers(workers)
                threading.Timer(seconds, os.kill, [min(client.run(os.getpid).values()), 9]).start()

        kill_after(20)
        place, at_first = tempfile.mkdtemp(dir=folder), sent_bytes()
        build, shards = timed(lambda: ep.pack_shards(folder / "rows.npy", place, shards=SHARDS))
        kill_after(0.3)
        built, hits = sent_bytes(), shards.search(queries)
        sent = (built - at_first) / 1e6, (sent_bytes() - built) / BATCH
        if kills:
            return out.put((hits, shards.quality))
        (search,) = fastest(lambda: shards.search(queries), rounds=5)
        (one,) = fastest(lambda: shards.search(queries[0]), rounds=10)
        memory = peak_megabytes(), max(client.run(peak_megabytes).values())
        out.put((hits, shards.quality, build, search, one, *memory, *sent))


def apart(*arguments: object) -> tuple:
    """In a process of its own, so that its peak of memory is its own."""
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=on_cluster, args=(*arguments, out := context.Queue()))
    process.start()
    result = out.get(timeout=3600)
    process.join()
    return result


def main(count: int, width: int, turns: list[int], folder: Path) -> None:
    truth, runs = prepare(folder, count, width), {}

    def rows():
        for turn, workers in enumerate(turns):
            hits, quality, *figures = runs[turn] = apart(folder, width, workers, False)
            build, search, one, *bytes_used = figures
            fresh = recall(hits.keys[:CHECKED], truth)
            yield workers, fresh, quality.recall, build, BATCH / search, 1e3 * one, *bytes_used

    header = ["Workers", "Fresh recall", "Stated", "Build, s", "Queries a second", "One, ms"]
    header += ["Client, MB", "Worker, MB", "Sent to build, MB", "Sent for a query, B"]
    print_table(f"{count:,} x {width}", header, rows())
    quality = runs[0][1]
    print(
        f"\nThe shards take {quality.file_bytes / 1e6:.0f} MB, {quality.bytes_per_vector} B a row."
    )
    if len(turns) == 1:
        return
    hits, quality = apart(folder, width, 2, True)
    same = all(hits.to_dict() == run[0].to_dict() and quality == run[1] for run in runs.values())
    print(f"With one worker, two, and two of which some are killed, all is the same: {same}")
    seconds, index = timed(lambda: ep.pack(folder / "rows.npy", recall=TARGET))
    queries = draw(BATCH, width, 1)
    search, one = fastest(lambda: index.search(queries), lambda: index.search(queries[0]))
    print(
        f"They are {quality.file_bytes / index.quality.file_bytes:.3f} of one index. On both "
        f"cores, that packs in {seconds:.0f} s, and answers {BATCH / search:.0f} queries a second, "
        f"and one in {1e3 * one:.2f} ms."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--width", type=int, default=96)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 1] * 3, help="in each run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        main(given.rows, given.width, given.workers, Path(name))

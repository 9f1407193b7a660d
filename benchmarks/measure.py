"""Timing, memory and printing, for every benchmark."""

from __future__ import annotations

import ctypes
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from corpora import Task


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def settle() -> None:
    """Wait, for at most half a second, until the last work's threads have stopped spinning."""
    for _ in range(25):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def fastest(*works: Callable[[], Any], rounds: int = 5) -> list[float]:
    """The least time of each. They take turns, so that a slow spell of the machine hits all.

    Whatever is timed beside a peer is timed here.
    """
    times = np.empty((rounds, len(works)))
    for turn, place in np.ndindex(times.shape):
        settle()
        times[turn, place] = timed(works[place])[0]
    return times.min(axis=0).tolist()


class Kept:
    """Work for `fastest` whose result is wanted too."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self.result: Any = None

    def __call__(self) -> None:
        self.result = self.work()


def private_bytes() -> int:
    """The memory that this process holds, not counting mapped files. Linux only."""
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def release() -> int:
    """Hand freed memory back to the system, and return what is still held."""
    ctypes.CDLL(None).malloc_trim(0)
    return private_bytes()


def watched(work: Callable[[], Any]) -> tuple[float, int, Any]:
    """Seconds, the most private memory above that at the start, and the result."""
    peak = before = release()
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.01):
            peak = max(peak, private_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, result = timed(work)
    finally:
        done.set()
        watcher.join()
    return seconds, max(peak, private_bytes()) - before, result


def true_neighbours(task: Task, k: int) -> np.ndarray:
    """By plain float64 multiplication, which shares no code with what is measured."""
    rows = task.rows.astype(np.float64)
    if task.metric == "cosine":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    bias = (rows**2).sum(axis=1) / 2 if task.metric == "euclidean" else 0
    parts = np.array_split(task.queries.astype(np.float64), max(1, len(task.queries) // 250))
    return np.concatenate(
        [np.argpartition(bias - part @ rows.T, k - 1)[:, :k].copy() for part in parts]
    )


def recall(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found[:, :, None] == truth[:, None, :]).any(axis=2).mean())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, a row at a time as they are measured."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)

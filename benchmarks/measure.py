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


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def fastest(*works: Callable[[], Any], rounds: int = 5) -> list[float]:
    """The least time of each. They take turns, so that a slow spell of the machine hits all."""
    times = np.empty((rounds, len(works)))
    for turn, place in np.ndindex(times.shape):
        time.sleep(0.05)  # the last one's threads stop spinning
        times[turn, place] = timed(works[place])[0]
    return times.min(axis=0).tolist()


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

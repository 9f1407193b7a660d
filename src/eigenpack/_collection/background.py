"""Upkeep in the background: a thread that waits for a process, which does the work.

In a thread of the caller's own process, a refit would compete with searches for Python's global
lock and for the native thread pool. A process also has a lower priority, gives its memory back, and
can be stopped at any moment.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

from .._core import system

_ERROR_BYTES = 2000  # This much of the end of a failed process's output is searched for its error.


class Background:
    """A daemon thread that runs `work` once more after each call of `start`, and then ends."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self.reset()
        _backgrounds.add(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._is_wanted = self.is_stopped = False

    def start(self) -> None:
        with self._lock:
            self._is_wanted = True
            if not self.is_stopped and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(None, self._run, "eigenpack's upkeep", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        while True:
            with self._lock:
                if self.is_stopped or not self._is_wanted:
                    self._thread = None
                    return
                self._is_wanted = False
            self._work()

    def adopt(self, process: subprocess.Popen[bytes]) -> None:
        """Have `stop` kill this process, even if it has been called already."""
        with self._lock:
            self._process = process
            if self.is_stopped:
                process.kill()

    def stop(self) -> None:
        """Kill any process, and wait for the thread. An interrupted upkeep loses no rows."""
        with self._lock:
            self.is_stopped, thread = True, self._thread
            if self._process is not None:
                self._process.kill()
        if thread is not None and thread.is_alive():
            thread.join()


def run_upkeep_process(database: Path, background: Background) -> None:
    """Do a collection's upkeep in a new process. Raise OSError if that fails."""
    command = [sys.executable, "-P", "-m", f"{__package__}.upkeep_process", str(database)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            **system.DETACHED,
        ) as process:
            background.adopt(process)
            process.wait()
        if process.returncode and not background.is_stopped:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _ERROR_BYTES))
            lines = output.read().decode(errors="replace").splitlines()
            raise OSError(lines[-1] if lines else f"Its process ended with {process.returncode}.")


_backgrounds = weakref.WeakSet[Background]()


def _forget_parents_work() -> None:
    for background in list(_backgrounds):
        background.reset()


system.on_fork(after_in_child=_forget_parents_work)

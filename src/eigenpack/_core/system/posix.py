"""Locks, files and processes on Linux and macOS."""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import signal
import subprocess
import sys
from contextlib import suppress
from ctypes import c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .pages import bytes_at

assert sys.platform != "win32"

# One of these exists if a GPU's driver is installed: NVIDIA's, that under WSL, or AMD's.
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
# With these arguments of `Popen`, a process does not get the terminal's Ctrl-C.
DETACHED: dict[str, Any] = {"process_group": 0}
MAPPING_PINS_FILE = False  # This says whether a file cannot be deleted while it is mapped.
_NICENESS = 10  # More spares other processes, and leaves this one's work undone for longer.

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_int64
_libc.mmap.restype = c_void_p
_libc.munmap.argtypes = c_void_p, c_size_t
_MAP_FAILED = c_void_p(-1).value

on_fork = os.register_at_fork


def lock(descriptor: int, wait: bool = True) -> bool:
    """Lock an open file against every other opening of it, and return whether that succeeded."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    """Release the lock, if it is held."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def open_marker(path: Path) -> BinaryIO:
    """Open or create an empty file that serves only to be locked."""
    return open(path, "ab", buffering=0)


def remove_marker(marker: BinaryIO) -> None:
    """Delete a marker whose lock is held. Raise OSError if it stays."""
    os.unlink(marker.name)


def open_queue(database: Path) -> int:
    """Return a descriptor whose lock belongs to this database, and is not one of SQLite's."""
    return os.open(database.parent, os.O_RDONLY)


def flush(descriptor: int) -> None:
    """Wait until an open file is on disk.

    On macOS, fsync leaves the data in the drive's cache, so F_FULLFSYNC is tried first. Not every
    file system there supports it.
    """
    if (command := vars(fcntl).get("F_FULLFSYNC")) is not None:
        with suppress(OSError):
            fcntl.fcntl(descriptor, command)
            return
    os.fsync(descriptor)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or the names in a folder, are on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def open_replaceable(path: Path) -> BinaryIO:
    """Open a file for reading, and let others replace or delete it meanwhile."""
    return open(path, "rb")


def mapped_bytes(stream: BinaryIO, size: int) -> np.ndarray:
    """Return the first `size` bytes of a file as a read-only array, which outlives the stream.

    Before Python 3.13, each `mmap.mmap` holds a descriptor for as long as it lives. A process may
    have as few as 256 of those, and a folder may hold thousands of shards. This holds none.
    """
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, stream.fileno(), 0)
    if address == _MAP_FAILED:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), stream.name)
    return bytes_at(address, size, lambda: _libc.munmap(address, size))


def replace(new: Path, target: Path) -> None:
    """Rename `new` over `target`. Whoever has mapped the old file goes on reading it."""
    os.replace(new, target)


def exists(path: Path) -> bool:
    """Return whether anything is there, even while `replace` is at work on it."""
    return path.exists()


def resolved(path: Path) -> Path:
    """Return the absolute path without symbolic links, even while `replace` is at work on it."""
    return path.resolve()


def discard(path: Path) -> None:
    """Delete a file. Whoever has mapped it goes on reading it."""
    path.unlink(missing_ok=True)


def changed_ns(path: Path, status: os.stat_result) -> int:
    """Return the time of a file's last change, which copying or editing it cannot set back."""
    return status.st_ctime_ns


def link(target: Path, name: Path) -> None:
    """Make the file `target` readable under another name too."""
    name.symlink_to(target)


def errno_of(code: int) -> int:
    """Return the errno for an error's code, as the system's own calls give it."""
    return code


def lower_priority() -> None:
    """Let other processes run before this one."""
    os.nice(_NICENESS)


def wait_for_end_of_input() -> None:
    """Return when the other end of standard input, a pipe in which nothing is sent, is closed."""
    os.read(0, 1)


def end_process_after(seconds: float) -> None:
    """End this process after that much more work, even in native code. A later call starts anew."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)


def ran_out_of_time(ended: subprocess.CompletedProcess[str]) -> bool:
    """Return whether `end_process_after` ended that process."""
    return ended.returncode == -signal.SIGPROF


def prepare_output() -> None:
    """Let standard output and standard error take any text. The user's locale sees to that here."""

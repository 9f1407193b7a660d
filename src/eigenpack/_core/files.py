"""Writing a file whole or not at all, and taking turns at one."""

from __future__ import annotations

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return found


def destination(path: PathLike) -> Path:
    """Where a write to this path lands, through any link. Checked before long work starts."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a folder; expected a file name", str(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(target.parent))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Is not a regular file", str(path))
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside the file, sync, and rename over it. On any failure the old file stays."""
    target = destination(path)
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                os.chmod(draft, target.stat().st_mode)
            yield stream
            stream.flush()
            _sync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        _sync(folder)
    finally:
        os.close(folder)


def _sync(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Not every file system there can do
    more."""
    if (command := vars(fcntl).get("F_FULLFSYNC")) is not None:
        with suppress(OSError):
            fcntl.fcntl(descriptor, command)
            return
    os.fsync(descriptor)


_held: set[tuple[int, Path]] = set()  # by which thread, and on what
_markers: set[BinaryIO] = set()  # open, whether held or waited for


def _forget_locks() -> None:
    """A lock belongs to an open file, which a forked child shares with its parent."""
    for stream in _markers:
        stream.close()
    _markers.clear()
    _held.clear()


os.register_at_fork(after_in_child=_forget_locks)


@contextmanager
def locked(path: PathLike, wait: bool = True) -> Iterator[bool]:
    """Exclude other threads and processes that lock this path. A thread may nest its own locks.
    A process that is forked meanwhile does not hold the lock. Gives whether it was taken, which
    it is not if another has it and `wait` is false."""
    target = destination(path)
    owner = (threading.get_ident(), target)
    if owner in _held:
        yield True
        return
    marker = target.with_name(f".{target.name[:200]}.lock")
    while True:
        with _flocked(marker, wait) as stream:
            if stream is None:
                yield False
                return
            current = None
            with suppress(FileNotFoundError):
                current = marker.stat()
            # The holder before us removes the marker; a lock on a removed one excludes nobody.
            if current is None or not os.path.samestat(current, os.fstat(stream.fileno())):
                continue
            _held.add(owner)
            try:
                yield True
            finally:
                if not stream.closed:  # as it is in a forked child
                    _held.remove(owner)
                    marker.unlink(missing_ok=True)
            return


@contextmanager
def _flocked(marker: Path, wait: bool) -> Iterator[BinaryIO | None]:
    with open(marker, "ab", buffering=0) as stream:
        _markers.add(stream)
        try:
            taken = None
            with suppress(BlockingIOError):
                fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                taken = stream
            yield taken
        finally:
            _markers.discard(stream)
            if not stream.closed:  # closing would not release it while a child shares the file
                fcntl.flock(stream, fcntl.LOCK_UN)

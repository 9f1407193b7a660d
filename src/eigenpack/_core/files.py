"""Writing a file atomically, and locking a path against other threads and processes."""

from __future__ import annotations

import errno
import os
import stat
import threading
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from . import system
from .accepted import PathLike
from .guard import Guard, guarded

# The names of a temporary file and of a lock's marker file include this many characters of the
# target's name. More could exceed the file system's limit on a name.
_DRAFT_NAME_LENGTH = 100
_MARKER_NAME_LENGTH = 200


def existing(path: PathLike) -> Path:
    """Return `path` with `~` expanded. Raise FileNotFoundError if nothing is there."""
    found = Path(path).expanduser()
    if not system.exists(found):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return found


def is_file(path: Path) -> bool:
    """Return whether a regular file is there, even while another process replaces it."""
    while system.exists(path):
        with suppress(FileNotFoundError):
            return stat.S_ISREG(path.stat().st_mode)
    return False


def destination(path: PathLike) -> Path:
    """Return the file that a write to `path` would reach, through any symbolic link.

    Raises OSError if no file can be there, so call this before long work starts.
    """
    target = system.resolved(Path(path).expanduser())
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a folder; expected a file name", str(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(target.parent))
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(target.stat().st_mode):
            raise OSError(errno.EINVAL, "Is not a regular file", str(path))
    return target


@guarded
def replacing(path: PathLike) -> Generator[BinaryIO, None, None]:
    """Open a temporary file beside `path`, and rename it over `path` when the block ends.

    The new file is synced to disk first. On any failure the old file stays.
    """
    target = destination(path)
    draft = target.with_name(f".{target.name[:_DRAFT_NAME_LENGTH]}.{os.urandom(4).hex()}.partial")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                os.chmod(draft, target.stat().st_mode)
            yield stream
            stream.flush()
            system.flush(stream.fileno())
        system.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    system.sync(target.parent)


def path_from(folder: PathLike, path: PathLike) -> str:
    """Return the way from `folder` to `path`, with forward slashes.

    On another drive of Windows there is none, so that path is returned whole.
    """
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return Path(os.path.abspath(path)).as_posix()


_held: dict[tuple[int, Path], Guard[bool]] = {}  # the held locks, by thread and path
_markers: set[BinaryIO] = set()  # the open marker files, whether locked or still waited for


def _forget_locks() -> None:
    """Drop the parent's locks in a forked child, which shares the open files that hold them."""
    for stream in _markers:
        stream.close()
    _markers.clear()
    _held.clear()


system.on_fork(after_in_child=_forget_locks)


def locked(path: PathLike, wait: bool = True) -> Guard[bool]:
    """Return a context manager that locks `path` against other threads and processes.

    Its value is whether the lock was taken. That is False only if `wait` is false and someone else
    holds the lock. A thread may nest locks of one path. A child process that is forked inside the
    block does not hold the lock.
    """
    return _Lock(destination(path), wait)


class _Lock(Guard[bool]):
    """A lock on a hidden marker file beside the target. The holder removes the marker."""

    def __init__(self, target: Path, wait: bool) -> None:
        self._owner = threading.get_ident(), target
        self._marker = target.with_name(f".{target.name[:_MARKER_NAME_LENGTH]}.lock")
        self._wait = wait
        self._stream: BinaryIO | None = None

    def acquire(self) -> bool:
        while self._owner not in _held:
            self._close()
            self._stream = stream = system.open_marker(self._marker)
            _markers.add(stream)
            if not system.lock(stream.fileno(), self._wait):
                return False
            if self._has_the_marker():  # A lock on a marker that was removed excludes nobody.
                _held[self._owner] = self
        return True

    def release(self) -> None:
        if _held.get(self._owner) is self:
            if self._stream is not None and self._has_the_marker():
                with suppress(OSError):  # A marker that stays does no harm.
                    system.remove_marker(self._stream)
            del _held[self._owner]
        self._close()

    def _has_the_marker(self) -> bool:
        """Return whether the open marker file is still on disk, and not deleted or replaced."""
        try:
            found = self._marker.stat()
        except OSError:
            return False
        if (stream := self._stream) is None or stream.closed:
            return False
        return os.path.samestat(found, os.fstat(stream.fileno()))

    def _close(self) -> None:
        if (stream := self._stream) is not None:
            if not stream.closed:  # Closing would not release it while a child shares the file.
                system.unlock(stream.fileno())
            stream.close()
            _markers.discard(stream)

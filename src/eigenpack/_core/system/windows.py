"""Locks, files and processes on Windows.

Windows cannot replace or delete a file that is mapped, but it can rename one. So such a file is
moved aside, under a hidden name, and is deleted once nobody maps it.
"""

from __future__ import annotations

import ctypes
import io
import msvcrt
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_size_t, c_void_p
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from .pages import bytes_at

assert sys.platform == "win32"
T = TypeVar("T")

GPU_DRIVERS = (os.path.expandvars(r"%SystemRoot%\System32\nvcuda.dll"),)
DETACHED: dict[str, Any] = {
    "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
}
MAPPING_PINS_FILE = True
_POLL_SECONDS = 0.001  # A waiter sleeps this long between tries, and Ctrl-C can stop it then.
# A virus scanner or an indexer may hold any file for a moment, so a refusal is tried for this long.
_PATIENCE = 2.0
_PARENT_SECONDS = 0.1  # A process looks this often at whether its parent has gone.
_CLOCK_PER_WORK = 5  # A limit on processor time is taken as this many times as much on the clock.
# A lock stops others from reading its bytes, so it lies far past the end of any file.
_LOCKED_BYTE = 2**62
_NAME_LENGTH = 200  # A hidden name has this many characters of its file's name.
_LOOKS = 3  # A file is missing if neither it nor its successor is found this many times.
_ASIDE = ".eigenpack-old"

_GENERIC_READ, _SHARE_ALL, _OPEN_EXISTING = 0x80000000, 7, 3
_PAGE_READONLY, _FILE_MAP_READ = 2, 4
_REPLACE_EXISTING, _WRITE_THROUGH = 1, 8
_BASIC_INFO, _TICKS_BEFORE_1970 = 0, 116_444_736_000_000_000
_LOCK_VIOLATION = 33
_BELOW_NORMAL_PRIORITY = 0x4000
_THIS_PROCESS = _INVALID_HANDLE = HANDLE(-1).value

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CloseHandle.argtypes = (HANDLE,)
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, c_void_p, DWORD, DWORD, HANDLE
_kernel.CreateFileMappingW.argtypes = HANDLE, c_void_p, DWORD, DWORD, DWORD, LPCWSTR
_kernel.CreateFileW.restype = _kernel.CreateFileMappingW.restype = HANDLE
_kernel.GetFileInformationByHandleEx.argtypes = HANDLE, DWORD, c_void_p, DWORD
_kernel.LockFile.argtypes = _kernel.UnlockFile.argtypes = HANDLE, DWORD, DWORD, DWORD, DWORD
_kernel.MapViewOfFile.argtypes = HANDLE, DWORD, DWORD, DWORD, c_size_t
_kernel.MapViewOfFile.restype = c_void_p
_kernel.MoveFileExW.argtypes = LPCWSTR, LPCWSTR, DWORD
_kernel.PeekNamedPipe.argtypes = HANDLE, c_void_p, DWORD, c_void_p, c_void_p, c_void_p
_kernel.SetPriorityClass.argtypes = HANDLE, DWORD
_kernel.UnmapViewOfFile.argtypes = (c_void_p,)

_timer = HANDLE()  # This is the timer of `end_process_after`.
_set_aside: set[Path] = set()  # This process has moved these files aside.


def _last_error(path: object = None) -> OSError:
    error = ctypes.WinError(ctypes.get_last_error())
    error.filename = path and str(path)
    return error


def _patiently(action: Callable[[], T]) -> T:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(_POLL_SECONDS)
    return action()


def on_fork(**handlers: Callable[[], object]) -> None:
    """Do nothing, since Windows has no fork."""


def _locked_range(descriptor: int) -> tuple[int, ...]:
    high, low = divmod(_LOCKED_BYTE, 2**32)
    return msvcrt.get_osfhandle(descriptor), low, high, 1, 0


def lock(descriptor: int, wait: bool = True) -> bool:
    while not _kernel.LockFile(*_locked_range(descriptor)):
        if ctypes.get_last_error() != _LOCK_VIOLATION:
            raise _last_error()
        if not wait:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def unlock(descriptor: int) -> None:
    _kernel.UnlockFile(*_locked_range(descriptor))


def open_marker(path: Path) -> BinaryIO:
    """Open the marker, which is refused for a moment while its last holder deletes it."""
    return _patiently(lambda: open(path, "ab", buffering=0))


def remove_marker(marker: BinaryIO) -> None:
    """Close the marker and delete it, which fails if anyone else has it open."""
    unlock(marker.fileno())
    marker.close()
    os.unlink(marker.name)


def open_queue(database: Path) -> int:
    """Open the database itself, since a folder cannot be locked. Closing it drops no other lock."""
    return os.open(database, os.O_RDONLY)


def flush(descriptor: int) -> None:
    os.fsync(descriptor)


def sync(path: Path) -> None:
    """Flush a file. A folder cannot be flushed, so `replace` writes its rename through instead."""
    if not path.is_dir():
        with open(path, "r+b") as stream:
            flush(stream.fileno())


def open_replaceable(path: Path) -> BinaryIO:
    def opener(name: str, _: int) -> int:
        handle = _kernel.CreateFileW(name, _GENERIC_READ, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
        if handle == _INVALID_HANDLE:
            raise _last_error(name)
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)

    try:
        return _patiently(lambda: open(path, "rb", opener=opener))
    except FileNotFoundError:
        if not exists(path):
            raise
        return open_replaceable(path)


def mapped_bytes(stream: BinaryIO, size: int) -> np.ndarray:
    file = msvcrt.get_osfhandle(stream.fileno())
    if not (mapping := _kernel.CreateFileMappingW(file, None, _PAGE_READONLY, 0, 0, None)):
        raise _last_error(stream.name)
    try:
        if not (address := _kernel.MapViewOfFile(mapping, _FILE_MAP_READ, 0, 0, size)):
            raise _last_error(stream.name)
    finally:
        _kernel.CloseHandle(mapping)

    def unmap() -> None:
        _kernel.UnmapViewOfFile(address)
        _delete_unused(*_set_aside)

    return bytes_at(address, size, unmap)


def _move(old: Path, new: Path, flags: int = 0) -> None:
    if not _kernel.MoveFileExW(str(old), str(new), flags | _WRITE_THROUGH):
        raise _last_error(new if flags else old)


def _successor(target: Path) -> Path:
    """Return the name of a whole new file during the moment in which it replaces a mapped one."""
    return target.with_name(f".{target.name[:_NAME_LENGTH]}.next")


def _move_aside(path: Path) -> None:
    aside = path.with_name(f".{path.name[:_NAME_LENGTH]}.{os.urandom(4).hex()}{_ASIDE}")
    _move(path, aside)
    _set_aside.add(aside)


def _delete_unused(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink(missing_ok=True)
            _set_aside.discard(path)


def replace(new: Path, target: Path) -> None:
    """Rename in one step if the target is not in use, and otherwise in three.

    Between the last two, there is a successor and no target. `exists` takes the last step for
    anyone who finds that, so neither a reader nor a killed writer loses the file.
    """
    successor = _successor(target)
    try:
        _move(new, target, _REPLACE_EXISTING)
    except PermissionError:
        if exists(target) and not os.access(target, os.W_OK):
            raise
        _patiently(lambda: _move(new, successor, _REPLACE_EXISTING))
        try:
            _patiently(lambda: _move_aside(target))
        except FileNotFoundError:
            pass
        except PermissionError as error:
            _delete_unused(successor)
            advice = "Cannot be replaced while a program has it open. Close it, or use another name"
            raise PermissionError(error.errno, advice, str(target)) from None
        with suppress(FileNotFoundError):  # A reader has taken this step.
            _patiently(lambda: _move(successor, target, _REPLACE_EXISTING))
        _delete_unused(*target.parent.glob(f".*{_ASIDE}"))
    else:
        _delete_unused(successor)  # A writer that was killed may have left it.


def exists(path: Path) -> bool:
    # A writer can take its last step between a look for the target and a look for its successor.
    for _ in range(_LOOKS):
        if path.exists():
            return True
        if path.name and _successor(path).exists():
            with suppress(FileNotFoundError, FileExistsError):  # Someone else came first.
                _patiently(lambda: _move(_successor(path), path))
            return True
    return False


def resolved(path: Path) -> Path:
    """Ask Windows only for the folder's name. The file's may be that of one just moved aside."""
    path = Path(os.path.abspath(path))
    if path.is_symlink():
        return resolved(path.parent / path.readlink())
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def discard(path: Path) -> None:
    """Move the file aside, and try to delete it. If a program has it open, it stays for now."""
    with suppress(OSError):
        _move_aside(path)
    _delete_unused(*path.parent.glob(f".*{_ASIDE}"))


def changed_ns(path: Path, status: os.stat_result) -> int:
    """Ask for the file's ChangeTime, since `st_ctime` is the time of its creation here."""
    times = (ctypes.c_int64 * 5)()  # This is a FILE_BASIC_INFO, whose fourth field is wanted.
    handle = _kernel.CreateFileW(str(path), 0, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
    if handle != _INVALID_HANDLE:
        _kernel.GetFileInformationByHandleEx(handle, _BASIC_INFO, times, ctypes.sizeof(times))
        _kernel.CloseHandle(handle)
    return 100 * (times[3] - _TICKS_BEFORE_1970) if times[3] else status.st_mtime_ns


def link(target: Path, name: Path) -> None:
    """Make a hard link, since a symbolic one needs a privilege, or a copy on another drive."""
    try:
        name.hardlink_to(target)
    except OSError:
        shutil.copyfile(target, name)


def errno_of(code: int) -> int:
    return code and (ctypes.WinError(code).errno or 0)


def lower_priority() -> None:
    _kernel.SetPriorityClass(_THIS_PROCESS, _BELOW_NORMAL_PRIORITY)


def wait_for_end_of_input() -> None:
    """Poll the pipe. A read that waits would block every library that loads in the meantime."""
    while _kernel.PeekNamedPipe(msvcrt.get_osfhandle(0), None, 0, None, None, None):
        time.sleep(_PARENT_SECONDS)


def end_process_after(seconds: float) -> None:
    """Have a timer call TerminateProcess, with this process and the status 1 as its arguments.

    A timer in Python would wait for the GIL, and an ordinary exit for the library that is stuck.
    """
    if _timer:
        _kernel.DeleteTimerQueueTimer(None, _timer, None)
    due, end = round(1000 * _CLOCK_PER_WORK * seconds), _kernel.TerminateProcess
    _kernel.CreateTimerQueueTimer(ctypes.byref(_timer), None, end, HANDLE(-1), due, 0, 0)


def ran_out_of_time(ended: subprocess.CompletedProcess[str]) -> bool:
    return ended.returncode % 256 == 1 and not ended.stderr


def prepare_output() -> None:
    """Write UTF-8. A pipe or a file would otherwise get a code page that lacks most letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)

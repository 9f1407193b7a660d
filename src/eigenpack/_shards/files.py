"""Writing and opening shard files, which are index files, and caching their memory mappings."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .._core.container import interpreting, open_file, save_file, stated_checksum
from .._core.errors import FormatError
from .._index.state import IndexState
from .._index.storage import KIND, from_file, to_file

# This many files stay mapped before whole folders are let go, the least recently used first. More
# saves checking files again when they are next used. Linux allows a process 65,530 mappings.
_MOST_MAPPED = 20_000
Stamp = tuple[int, int, int]  # a file's inode, size and time of change


class _Mapped(NamedTuple):
    stamp: Stamp
    checksum: str
    state: IndexState


_folders: dict[Path, dict[Path, _Mapped]] = {}  # The most recently used comes last.
_opening = threading.Lock()


@dataclass(frozen=True)
class ShardFile:
    """The path of a shard's file, and the checksum that the file must have."""

    path: Path
    checksum: str

    def state(self) -> IndexState:
        """Return the index that the file holds. The file stays mapped for later calls.

        Its checksum is verified when it is first mapped, and again whenever it has changed.
        """
        stamp, folder = self.stamp(), self.path.parent
        with _opening:
            files = _folders.pop(folder, {})
            known = files.get(self.path)
            if known and (known.stamp, known.checksum) != (stamp, self.checksum):
                files = {path: file for path, file in files.items() if file.stamp == _stamp(path)}
                files.pop(self.path, None)
            if not files:
                _release_folders()
            _folders[folder] = files
            if self.path not in files:
                if (saved := open_file(self.path)).checksum != self.checksum:
                    raise self.foreign()
                with interpreting(self.path):
                    files[self.path] = _Mapped(stamp, self.checksum, from_file(saved))
            return files[self.path].state

    def stamp(self) -> Stamp:
        """Return the file's inode, size and modification time, by which a change is detected.

        Raises FormatError if the file is missing.
        """
        if (stamp := _stamp(self.path)) is None:
            raise FormatError(
                f"The shard {self.path} is missing. Restore it from a copy. Every worker must see "
                "the folder under that path."
            )
        return stamp

    def foreign(self) -> FormatError:
        """Return the error for a file that does not have the expected checksum."""
        return FormatError(
            f"The shard {self.path} is damaged, or is not the file that its manifest lists. "
            "Restore it from a copy."
        )

    def check_header(self) -> None:
        """Check that the file is there and states the expected checksum. No rows are read."""
        self.stamp()
        if stated_checksum(self.path) != self.checksum:
            raise self.foreign()


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _release_folders() -> None:
    """Unmap the files of deleted folders, and of the least recently used beyond `_MOST_MAPPED`.

    A mapping would keep a deleted file on the disk. Only one file of each folder is looked at, so
    the work does not grow with the number of shards.
    """
    kept = 0
    for folder, files in reversed(list(_folders.items())):
        first = next(iter(files), None)
        if first is None or kept >= _MOST_MAPPED or _stamp(first) != files[first].stamp:
            _folders.pop(folder, None)
        else:
            kept += len(files)


def forget(path: Path) -> None:
    """Drop one file from the cache of mapped shards."""
    with _opening:
        _folders.get(path.parent, {}).pop(path, None)


def release(place: Path) -> None:
    """Drop every file within a folder from that cache, since Windows cannot delete a mapped one."""
    for folder in list(_folders):  # This takes no lock, because a finalizer may call it anywhere.
        if folder.is_relative_to(place):
            _folders.pop(folder, None)


def write_shard(path: Path, state: IndexState, plan: str = "") -> ShardFile:
    """Save `state` as a shard at `path`, and return its path and checksum.

    `plan` is a hash that identifies the build. It is empty for a shard of rows added later.
    """
    info, arrays = to_file(state)
    return ShardFile(path, save_file(path, KIND, info | {"plan": plan}, arrays))


def done_before(path: Path, plan: str) -> ShardFile | None:
    """Return the shard at `path` if it is intact and was written with the hash `plan`, or None.

    This lets a resumed build skip the shards that it has already written.
    """
    try:
        saved = open_file(path)
    except (FileNotFoundError, FormatError):
        return None
    return ShardFile(path, saved.checksum) if saved.info.get("plan") == plan else None

"""A shard's file, which is an index's; and those that a process keeps mapped."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from pathlib import Path

from .._core.container import interpreting, open_file, save_file, stated_checksum
from .._core.errors import FormatError
from .._index.state import State
from .._index.storage import KIND, format_version, from_file, to_file

_MOST_OPEN = 256  # files in a process: more spare it their checksums, and hold their mappings
_open: dict[Path, tuple[tuple[int, ...], str, State]] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class ShardFile:
    path: Path
    checksum: str

    def state(self) -> State:
        """The file is checked whole when it is first mapped, and again whenever it has changed."""
        stamp = self.stamp()
        with _opening:
            known = _open.pop(self.path, None)
            if known is None or known[:2] != (stamp, self.checksum):
                _forget_gone()
                if (saved := open_file(self.path)).checksum != self.checksum:
                    raise self.foreign()
                with interpreting(self.path):
                    known = stamp, self.checksum, from_file(saved)
            _open[self.path] = known
        return known[2]

    def stamp(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            raise FormatError(
                f"The shard {self.path} is missing. Restore it from a copy. Every worker must see "
                "the folder under that path."
            ) from None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def foreign(self) -> FormatError:
        return FormatError(
            f"The shard {self.path} is damaged, or is not the file that its manifest lists. "
            "Restore it from a copy."
        )

    def check_header(self) -> None:
        self.stamp()
        if stated_checksum(self.path) != self.checksum:
            raise self.foreign()


def _forget_gone() -> None:
    """A mapping would keep a deleted file on the disk."""
    for path in [path for path in _open if not path.exists()] + list(_open)[:-_MOST_OPEN]:
        _open.pop(path, None)


def forget(path: Path) -> None:
    with _opening:
        _open.pop(path, None)


def write_shard(path: Path, state: State, plan: str = "") -> ShardFile:
    """`plan` marks the build that it belongs to."""
    info, arrays = to_file(state)
    return ShardFile(
        path, save_file(path, KIND, info | {"plan": plan}, arrays, format_version(state))
    )


def done_before(path: Path, plan: str) -> ShardFile | None:
    try:
        saved = open_file(path)
    except (FileNotFoundError, FormatError):
        return None
    return ShardFile(path, saved.checksum) if saved.info.get("plan") == plan else None

"""Waiting until a folder may have changed."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from .ignoring import IGNORE_FILES

log = logging.getLogger("eigenpack")
_TICK = 0.5  # The clock and the folder itself are looked at after this many seconds of quiet.


def times_to_look(folder: Path, skipped: Path, rescan: float) -> Iterator[None]:
    """Yield at once, whenever files change, and after `rescan` seconds without a yield.

    Changes within `skipped` do not count. The system's notices can be lost, and network drives give
    none, which is what the rescans are for.
    """

    def matters(_: object, path: str) -> bool:
        parts = Path(os.path.relpath(path, root)).parts
        is_hidden = any(part[0] == "." and part not in IGNORE_FILES for part in parts)
        return not is_hidden and not Path(path).is_relative_to(skipped)

    while True:
        identity, due, root = _identity(folder), 0.0, folder.resolve()
        try:
            for changes in watchfiles.watch(
                root,
                watch_filter=matters,
                rust_timeout=int(1000 * _TICK),
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                if _identity(folder) != identity:  # The watches were on a folder that has gone.
                    break
                if changes or time.monotonic() > due:
                    yield
                    due = time.monotonic() + rescan
        except (OSError, RuntimeError) as error:
            if identity is not None:
                log.warning(
                    "Changes will be found only by rescans, since watching failed: %s", error
                )
            yield
            due = time.monotonic() + rescan
            while time.monotonic() < due and _identity(folder) == identity:
                time.sleep(_TICK)


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        return (status := folder.stat()).st_dev, status.st_ino
    except OSError:
        return None

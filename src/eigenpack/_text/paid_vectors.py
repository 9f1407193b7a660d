"""Keeping a service's vectors on disk until their job is done, so that a failure loses none.

The file has no texts and no key. Each vector is under a hash of the service, the model and the
text.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import apsw
import numpy as np

_PATIENCE = 60_000  # A job waits this many milliseconds for another that is writing the file.


def paid_path() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "eigenpack" / "paid-vectors.sqlite"


def _connection() -> apsw.Connection:
    paid_path().parent.mkdir(0o700, parents=True, exist_ok=True)
    connection = apsw.Connection(str(paid_path()))
    connection.set_busy_timeout(_PATIENCE)
    connection.execute(
        "PRAGMA auto_vacuum = FULL; CREATE TABLE IF NOT EXISTS vectors (hash PRIMARY KEY, data)"
    )
    return connection


def kept(hashes: Iterable[bytes]) -> dict[bytes, np.ndarray]:
    """Return those of the vectors that are in the file."""
    if not paid_path().exists():
        return {}
    with closing(_connection()) as connection, connection:
        rows = connection.executemany("SELECT * FROM vectors WHERE hash = ?", zip(hashes))
        found = {name: np.frombuffer(data, "<f4") for name, data in rows}
    return found


def keep(hashes: Sequence[bytes], matrix: np.ndarray) -> None:
    with closing(_connection()) as connection, connection:
        rows = zip(hashes, map(bytes, matrix.astype("<f4")), strict=True)
        connection.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)


def forget(hashes: Sequence[bytes]) -> None:
    if hashes:
        with closing(_connection()) as connection, connection:
            connection.executemany("DELETE FROM vectors WHERE hash = ?", zip(hashes))

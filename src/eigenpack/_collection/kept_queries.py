"""The real queries that a collection keeps, by which it tunes and measures each later index."""

from __future__ import annotations

import apsw
import numpy as np

from . import reading
from .folder import migrate


def keep(connection: apsw.Connection, queries: np.ndarray) -> None:
    """Store the queries in place of any earlier ones. A write transaction must be open."""
    migrate(connection)
    connection.execute(
        "CREATE TABLE IF NOT EXISTS queries (type TEXT NOT NULL, data BLOB NOT NULL); "
        "DELETE FROM queries"
    )
    rows = ((queries.dtype.str, query.tobytes()) for query in queries)
    connection.executemany("INSERT INTO queries VALUES (?, ?)", rows)


def kept(connection: apsw.Connection, width: int) -> np.ndarray | None:
    """Return the stored queries, or None if the collection was never calibrated."""
    if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'queries'").fetchall():
        return None
    rows = connection.execute("SELECT type, data FROM queries ORDER BY rowid").fetchall()
    return reading.as_matrix(rows, width) if rows else None

"""The static encoder that a collection keeps in its database."""

from __future__ import annotations

import json
import secrets

import apsw
import numpy as np

from .._core.container import interpreting
from .._core.model import Model
from .._distill.static_encoder import StaticEncoder, from_parts
from .folder import Head

_last_read: dict[str, StaticEncoder] = {}  # by its tag, so that each search need not read it again
_MOST_KEPT = 4


def keep(connection: apsw.Connection, head: Head, encoder: StaticEncoder) -> Head:
    """Store the encoder in place of any other, and return the head that names it."""
    info, arrays = encoder.__eigenpack_parts__()
    connection.execute(
        """DROP TABLE IF EXISTS static;
        CREATE TABLE static (
            name TEXT NOT NULL, type TEXT NOT NULL, shape TEXT NOT NULL, data BLOB NOT NULL)"""
    )
    rows = ((name, a.dtype.str, json.dumps(a.shape), a.tobytes()) for name, a in arrays.items())
    connection.executemany("INSERT INTO static VALUES (?, ?, ?, ?)", rows)
    record = info | {"tag": secrets.token_hex(8)}
    return head.with_settings(static=record)


def kept(connection: apsw.Connection, head: Head, model: Model | None) -> StaticEncoder | None:
    if (record := head.settings.static) is None:
        return None
    if (found := _last_read.get(record["tag"])) is None or found.model != model:
        with interpreting("The collection's static encoder"):
            arrays = {
                name: np.frombuffer(data, kind).reshape(json.loads(shape))
                for name, kind, shape, data in connection.execute("SELECT * FROM static")
            }
            if len(_last_read) >= _MOST_KEPT:
                _last_read.clear()
            _last_read[record["tag"]] = found = from_parts(record, arrays, model)
    return found

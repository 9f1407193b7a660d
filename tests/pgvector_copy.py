"""Loads what `write` gives for COPY into a real PostgreSQL with pgvector, and reads it back.

    micromamba create -p build/postgres -c conda-forge postgresql pgvector
    python tests/pgvector_copy.py build/postgres/bin

The server listens only on a socket in a temporary folder.
"""

import datetime as dt
import json
import logging.handlers
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import eigenpack as ep

TEXTS = [
    "plain",
    "",
    "\\N",
    "\\.",
    "tab\there",
    "two\nlines\r\n\\.\n",
    "back\\slash\\",
    "'); DROP TABLE items; --",
    '"quoted", naïve 東京 😀',
    "\x01\x08\x0b\x0c\x7f",
]
COUNT = 2000


def sample():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(COUNT, 48)) * 10.0 ** rng.integers(-20, 20, (COUNT, 48))
    texts = [TEXTS[row % len(TEXTS)] for row in range(COUNT)]
    start = dt.datetime(2024, 3, 9, 10, 30, 0, 123456)
    metadata = {
        'a "name"; --': [text if row % 7 else None for row, text in enumerate(texts)],
        "year": rng.integers(-(2**62), 2**62, COUNT).tolist(),
        "score": rng.normal(size=COUNT).tolist(),
        "embedding": [row % 2 == 0 for row in range(COUNT)],
        "day": [start.date() + dt.timedelta(row) for row in range(COUNT)],
        "time": [start + dt.timedelta(hours=row) for row in range(COUNT)],
        "raw": [text.encode() + b"\0" for text in texts],
        "record": [{"text": text, "tags": [text, "x"]} for text in texts],
    }
    keys = TEXTS + [f"row {row}" for row in range(len(TEXTS), COUNT)]
    return ep.Vectors(matrix.astype(np.float32), keys=keys, metadata=metadata)


def as_json(value):
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return value.isoformat() if isinstance(value, dt.date) else value


def check(psql, folder):
    vectors, said = sample(), logging.handlers.BufferingHandler(10)
    logging.getLogger("eigenpack").addHandler(said)
    logging.getLogger("eigenpack").setLevel(logging.INFO)
    ep.write(vectors, folder / "items.copy")
    psql("CREATE EXTENSION vector")
    psql(said.buffer[-1].getMessage().partition("into: ")[2])
    psql("COPY items FROM STDIN", (folder / "items.copy").read_bytes())

    rows = {row.pop("key"): row for row in json.loads(psql("SELECT json_agg(items) FROM items"))}
    assert rows.keys() == set(vectors)
    for key, record in zip(vectors, vectors.metadata.to_pylist(), strict=True):
        assert np.array_equal(np.float32(json.loads(rows[key].pop("_embedding"))), vectors[key])
        assert rows[key] == {name: as_json(value) for name, value in record.items()}, key

    (folder / "out.copy").write_bytes(psql("COPY (SELECT * FROM items WHERE key <> '') TO STDOUT"))
    again = ep.read(folder / "out.copy")
    assert set(again) == set(vectors) - {""}
    assert np.array_equal(again.matrix.astype(np.float32), vectors[again.keys])
    versions = psql("SELECT current_setting('server_version'), extversion FROM pg_extension "
                    "WHERE extname = 'vector'")  # fmt: skip
    print(f"{COUNT:,} rows came back equal. PostgreSQL|pgvector: {versions.decode().strip()}")


def main(programs):
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
    with tempfile.TemporaryDirectory() as name:
        if user:
            shutil.chown(name, user)

        def run(program, *words, data=None):
            command = [programs / program, *words]
            return subprocess.run(
                command, input=data, stdout=subprocess.PIPE, check=True, user=user, cwd=name
            ).stdout

        run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale")
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {name} -c listen_addresses=")
        try:
            options = ("-h", name, "-U", "postgres", "-XAtq", "-c")
            check(lambda sql, data=None: run("psql", *options, sql, data=data), Path(name))
        finally:
            run("pg_ctl", "stop", "-D", "data")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

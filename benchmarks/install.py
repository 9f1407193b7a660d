"""The base install's size and the time of a cold search, beside Chroma's and LanceDB's.

Usage: python benchmarks/install.py [WHEEL]

Each library is installed into an environment of its own, and stores 100,000 rows. A cold search is
a new process that opens the store, and prints the ten nearest rows to one vector. The files are in
the system's cache by then.
"""

from __future__ import annotations

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from measure import fastest, print_table

ROOT = Path(__file__).parents[1]
CHROMA = """
import chromadb, json, sys
client = chromadb.PersistentClient("chroma", chromadb.Settings(anonymized_telemetry=False))
"""
LANCE = """
import lancedb, lancedb.index, json, sys
database = lancedb.connect("lance")
"""
# Each peer has a program that stores the rows, and one that searches them.
PEERS = {
    "chromadb": (
        f"""{CHROMA}
import numpy as np
rows = np.load("rows.npy")
settings = {{"space": "cosine", "max_neighbors": 12, "ef_construction": 40}}
docs = client.create_collection("docs", configuration={{"hnsw": settings}})
for start in range(0, len(rows), 5000):
    docs.add(list(map(str, range(start, start + 5000))), rows[start : start + 5000])
""",
        f"""{CHROMA}
docs = client.get_collection("docs")
print(docs.query([json.loads(sys.argv[1])], n_results=10, include=["distances"]))
""",
    ),
    "lancedb": (
        f"""{LANCE}
import numpy as np, pyarrow as pa
rows = np.load("rows.npy")
vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
docs = database.create_table("docs", pa.table({{"id": range(len(rows)), "vector": vectors}}))
docs.create_index("vector", config=lancedb.index.IvfSq(distance_type="cosine"))
""",
        f"""{LANCE}
asked = database.open_table("docs").search(json.loads(sys.argv[1])).metric("cosine")
print(asked.select(["id", "_distance"]).limit(10).to_arrow().to_pylist())
""",
    ),
}


def install(place: Path, requirement: str) -> tuple[Path, int, float]:
    """The environment's programs, its packages, and its MB. It has no pip of its own."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place], check=True)
    pip = [sys.executable, "-m", "pip", "--python", str(place / "bin" / "python")]
    subprocess.run([*pip, "install", "--quiet", requirement], check=True)
    size = sum(path.lstat().st_size for path in place.rglob("*") if not path.is_dir())
    return place / "bin", len([*place.glob("lib/*/site-packages/*.dist-info")]), size / 1e6


def measured(folder: Path, ours: str) -> Iterator[tuple[Any, ...]]:
    run = functools.partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    task = corpora.TASKS["sentences"]()
    np.save(folder / "rows.npy", task.rows)
    query, entries = json.dumps(task.queries[0].tolist()), {}
    programs, *sizes = install(folder / "ours", ours)
    run([programs / "eigenpack", "pack", "rows.npy", "-o", "index.epk", "--recall", "0.95"])
    run([programs / "eigenpack", "add", "docs", "rows.npy", "--recall", "0.95"])
    for name, store in (("an index", "index.epk"), ("a collection", "docs")):
        command = [programs / "eigenpack", "search", store, "--vector", query]
        entries[f"eigenpack, {name}"] = sizes, command
    for name, (storing, searching) in PEERS.items():
        programs, *sizes = install(folder / f"with-{name}", name)
        run([programs / "python", "-c", storing])
        [found] = programs.parent.glob(f"lib/*/site-packages/{name}-*.dist-info")
        entries[found.stem] = sizes, [programs / "python", "-c", searching, query]
    times = fastest(*(functools.partial(run, command) for _, command in entries.values()), rounds=7)
    (_, their_size), their_time = [*entries.values()][2][0], times[2]
    for (name, ((count, size), _)), seconds in zip(entries.items(), times, strict=True):
        yield name, count, size, size / their_size, seconds, seconds / their_time


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = "Library", "Packages", "MB", "Over Chroma's", "Cold search, s", "Over Chroma's"
        wheel = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT
        print_table("install", header, measured(Path(scratch), str(wheel)))

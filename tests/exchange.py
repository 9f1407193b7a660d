"""Stores that one operating system writes, and another checks and changes.

Usage: python tests/exchange.py write|check FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from document_samples import write as write_files
from encoders import encoder
from oracles import clustered

import eigenpack as ep

ROWS = clustered(12_000, 24)
KEYS = [f"clé/{row}" for row in range(len(ROWS))]
NAMED = ep.Vectors(ROWS, keys=KEYS, metadata={"text": [f"word{row}" for row in range(len(ROWS))]})
NOTES = {"sea.md": "# Sea\n\nWhales and ships.", "deep/er/färm.txt": "Cows and barns."}
STORES = ("exact.epk", "packed.epk", "fast.epk", "shards", "docs")


def write(folder):
    folder.mkdir(parents=True)
    ep.pack(NAMED, exact=True, keywords="text").save(folder / "exact.epk")
    ep.pack(NAMED, recall=0.95, keywords="text").save(folder / "packed.epk")
    ep.pack(NAMED, optimize="speed", keywords="text").save(folder / "fast.epk")
    ep.pack_shards(NAMED, folder / "shards", shards=3, keywords="text")
    with ep.Collection(folder / "docs", keywords="text") as docs:
        docs.add(NAMED)
    with ep.Collection(folder / "synced", model=encoder(8)) as docs:
        docs.sync(write_files(folder / "notes", NOTES))


def check(folder):
    units = ROWS.astype(np.float64) / np.linalg.norm(ROWS, axis=1, keepdims=True)
    nearest = np.array(KEYS)[np.argsort(-units[:200] @ units.T)[:, :10]]
    for name in STORES:
        store = ep.load(folder / name)
        found = store.search(ROWS[:200]).keys
        recall = np.mean([len({*a} & {*b}) / 10 for a, b in zip(found, nearest, strict=True)])
        assert (store.keys.tolist(), recall > 0.93) == (KEYS, True), (name, recall)
        assert store.search(text="word77", mode="keywords").keys[0] == KEYS[77]
    with ep.Collection(folder / "docs") as docs:
        np.testing.assert_array_equal(docs.get().matrix, ROWS)
        docs.add(ROWS[:1], keys=["new"])
        docs.compact()
    with ep.Collection(folder / "synced", model=encoder(8)) as docs:
        assert docs.keys.tolist() == [f"{name}#0" for name in sorted(NOTES)]
        assert [record["source"] for record in docs.records()] == sorted(NOTES)
        (folder / "notes" / "sea.md").unlink()
        synced = docs.sync(folder / "notes")
        assert (synced.embedded, synced.removed, len(docs)) == (0, ["sea.md"], 1)
    print(f"{sys.platform} opened every store in {folder.as_posix()}.")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))

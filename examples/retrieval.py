"""For a retrieval engineer: pack to a recall target, search, update, and move to a new model.

Usage: python examples/retrieval.py [VECTORS QUERIES]
It needs the extra `report`.
If no files are given, the script makes up 20,000 vectors. It writes chunks.epk and chunks.html.
"""

import sys

import numpy as np

import eigenpack as ep

rng = np.random.default_rng(0)
if sys.argv[1:]:
    chunks, queries = ep.read(sys.argv[1]), ep.read(sys.argv[2]).matrix
else:
    topics = rng.standard_normal((200, 64))
    rows = (topics[rng.integers(200, size=22_000)] + rng.standard_normal((22_000, 64))) / np.sqrt(
        np.arange(1, 65)
    )
    keys = [f"chunk-{number}" for number in range(20_000)]
    chunks = ep.Vectors(
        rows[2000:].astype(np.float32),
        keys=keys,
        metadata={"year": rng.integers(2015, 2026, 20_000)},
    )
    queries = rows[:2000]

index = ep.pack(chunks, recall=0.9, queries=queries)
index.save("chunks.epk")
print(index.quality, end="\n\n")

recent = None if sys.argv[1:] else {"year": {">=": 2024}}
print(index.search(queries[0], k=3, where=recent), end="\n\n")

with ep.edit("chunks.epk") as stored:
    stored.remove(chunks.keys[:100])
    print(
        f"{len(stored):,} are left.", stored.measure(chunks, queries=queries), sep="\n", end="\n\n"
    )

# Imitate a new embedding model with a rotation and some noise. A sample of rows that both models
# have embedded is enough to fit a map, which lets the new model's queries search the old index.
width = chunks.matrix.shape[1]
turn = np.linalg.qr(rng.standard_normal((width, width)))[0]
sample = chunks.matrix[:2000] @ turn
again = ep.Vectors(
    sample + rng.normal(0, 0.1 * sample.std(), sample.shape), keys=chunks.keys[:2000]
)
print(ep.compare(again, chunks).verdict)
print(mapping := ep.align(again, chunks, normalize=True))
print(index.search(mapping.transform(queries[0] @ turn), k=3, where=recent))

ep.report(index, "chunks.html", data=chunks)

"""Small saved files of each kind, and what they answer.

`python tests/golden.py` writes those that tests/data lacks. One that is there is never rewritten:
it stands for the files that users have.
"""

import datetime as dt
import tempfile
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import apsw
import numpy as np
import pandas as pd
from document_samples import write
from encoders import encoder
from graphs import link
from oracles import clustered
from samples import sentences, stripes

import eigenpack as ep

DATA = Path(__file__).parent / "data"
ROWS, TEXTS, IMAGES = clustered(300, 20), sentences(60), stripes(40)[0]
NAMED = ep.Vectors(
    ROWS,
    keys=[f"clé {row}" for row in range(300)],
    metadata={"year": np.arange(300) % 7 + 2020},
    model="some/model",
)
WIDE = np.tanh(clustered(1000, 6) @ ROWS[:48, :6].T / 50)
TABLE = pd.DataFrame(ROWS[:, :4], columns=["a", "b", "ç", "d"])


def edited():
    index = ep.pack(ROWS, metric="euclidean", bytes_per_vector=8)
    index.remove([3, 4, 100])
    index.add(ROWS[:5] * 1.01)
    return index


def thinned():
    """Its file lists the cells that a removal has emptied, and those whose queries scan."""
    rows = clustered(1500, 8)
    index = link(ep.pack(rows, recall=0.9, optimize="speed"), beam=20, degree=8)
    index.remove(index.search(rows[0], 700).keys)
    index.add(rows[1] + 0.3 * clustered(200, 8, 1))
    return index


def tolerant():
    """Its scan grows with a query's hardness, and its short list and its beam have tolerances."""
    index = link(ep.pack(clustered(500, 16), optimize="speed"), beam=10, degree=16)
    contents = index.state.contents
    reach = replace(contents.engine.reach, share=0.3, usual=0.5, power=1.5)
    engine = replace(contents.engine, reach=reach, list_tolerance=0.1, walk_tolerance=0.2)
    segments = (replace(contents.segments[0], engine=engine),)
    index.state = replace(index.state, contents=replace(contents, engine=engine, segments=segments))
    return index


WORDS = [{f"w{3 * row + n}": n for n in range(3)} for row in range(20)]
MIXED = [
    {"n": 0, "v": None},
    {"n": 1},
    {"n": 2, "v": [Decimal("19.90"), b"\x00\xff", dt.time(9, 30), dt.timedelta(seconds=1.5)]},
    {"n": 3, "v": {"$date": dt.date(2024, 3, 9)}},
]


def snapshot():
    with tempfile.TemporaryDirectory() as folder, ep.Collection(f"{folder}/docs") as docs:
        docs.add(ROWS[:4], metadata=MIXED)
        return docs.snapshot(f"{folder}/a.epk")


# They have stems, identifiers, a script without spaces, and lists long enough for several blocks.
PASSAGES = [
    f"{text} ship{'s' * (n % 2)} E{n} os.path.join_{n % 9} 東京都"
    for n, text in enumerate(sentences(300))
]
WORDED = ep.Vectors(ROWS, metadata={"text": PASSAGES})
ENGLISH = {"keywords": "text", "language": "english"}
KEYWORD_QUERIES = ["Ships and whales", "e47", "join_3 path", "東京 moon", '"cow barn"']


def distilled():
    (index := ep.pack(WORDED, exact=True)).distill()
    return index


def keyword_answers(store):
    hits = store.search(text=KEYWORD_QUERIES, k=1, mode="keywords")
    return {"keyword_scores": hits.scores, "identified": hits.keys[1], "language": store.language}


# The file's name: how it is made, and what it is asked.
GAPPY = np.where(np.eye(300, ROWS.shape[1]), np.nan, np.column_stack([ROWS[:, 0] > 0, ROWS[:, 1:]]))
MAKERS = {
    "index-packed": (lambda: ep.pack(NAMED, bytes_per_vector=12), ROWS),
    "index-edited": (edited, ROWS),
    "index-exact": (
        lambda: ep.pack(ROWS, keys=np.arange(300) ** 2, metric="dot", exact=True),
        ROWS,
    ),
    "index-sketched": (lambda: ep.pack(WIDE, exact=True), WIDE),
    "index-long-codes": (
        lambda: ep.pack(clustered(400, 96), bytes_per_vector=80),
        clustered(9, 96),
    ),
    "index-routed": (lambda: ep.pack(clustered(10_000, 8), bytes_per_vector=6), clustered(9, 8)),
    "index-fast": (lambda: ep.pack(NAMED, recall=0.9, optimize="speed"), ROWS),
    "index-fast-dot": (
        lambda: ep.pack(clustered(600, 40), metric="dot", optimize="speed"),
        clustered(9, 40),
    ),
    "index-linked": (
        lambda: link(
            ep.pack(clustered(500, 16), recall=0.97, optimize="speed"), beam=40, degree=16
        ),
        clustered(9, 16),
    ),
    "index-tolerant": (tolerant, clustered(9, 16)),
    "index-thinned": (thinned, clustered(9, 8)),
    "index-sparse": (lambda: ep.pack(ROWS[:20], metadata={"words": WORDS}, exact=True), ROWS),
    "index-snapshot": (snapshot, ROWS),
    "index-keywords": (lambda: ep.pack(WORDED, bytes_per_vector=8, **ENGLISH), ROWS),
    "index-static": (distilled, ROWS),
    "static": (lambda: ep.distill(WORDED), PASSAGES),
    "pca": (lambda: ep.PCA(2, standardize=True, whiten=True).fit(TABLE), TABLE.to_numpy()),
    "pca-mixed": (
        lambda: ep.PCA(2, categorical=[0], missing="impute").fit(GAPPY),
        GAPPY,
    ),
    "pca-full": (lambda: ep.PCA(2, svd_solver="full").fit(ROWS), ROWS),
    "alignment": (lambda: ep.align(ROWS, np.tanh(ROWS[:, :6]), family="affine"), ROWS),
    "glove": (lambda: ep.GloVe(4).fit(TEXTS), TEXTS),
    "linear-autoencoder": (lambda: ep.LinearAutoencoder(2, epochs=3).fit(ROWS), ROWS),
    "autoencoder": (lambda: ep.Autoencoder(2, hidden=(8,), epochs=3).fit(IMAGES), IMAGES),
    "contrastive-rows": (lambda: ep.Contrastive(4, epochs=1).fit(ROWS[:, :4]), ROWS[:, :4]),
    "contrastive-images": (lambda: ep.Contrastive(4, epochs=1).fit(IMAGES), IMAGES),
    "contrastive-adapter": (lambda: ep.Contrastive(epochs=3).fit(ROWS, np.tanh(ROWS + 1)), ROWS),
    "contrastive-texts": (
        lambda: ep.Contrastive(rank=1, epochs=3).fit(TEXTS, sentences(60, seed=1)),
        TEXTS,
    ),
    "autoregressive": (lambda: ep.Autoregressive(8, layers=1, epochs=3).fit(TEXTS * 5), TEXTS),
}


def answers(thing, asked):
    """Also the names of its attributes, which no class lists before an object is made."""
    found = {"attributes": [name for name in vars(thing) if not name.startswith("_")]}
    if isinstance(thing, ep.Index):
        hits, stored = thing.search(asked, 5), thing.decode()
        found |= {
            "keys": stored.keys.tolist(),
            "rows": stored.matrix[::10],
            "model": str(thing.model),
        }
        found |= {
            "found": hits.keys.tolist(),
            "scores": hits.scores,
            "recall": thing.quality.recall,
        }
        found |= keyword_answers(thing) if thing.keywords else {}
        if thing.state.static:
            found["static_scores"] = thing.search(text=KEYWORD_QUERIES, encoder="static").scores
        columns = {} if stored.metadata is None else stored.metadata.to_pydict()
        return found | {name: cells for name, cells in columns.items() if None not in cells}
    if isinstance(thing, ep.PCA) and hasattr(thing, "feature_names_in_"):
        asked = pd.DataFrame(asked, columns=TABLE.columns)
    found["codes"] = thing.transform(asked.tolist() if np.ndim(asked) == 1 else asked)
    if hasattr(thing, "inverse_transform"):
        found["rebuilt"] = np.asarray(thing.inverse_transform(found["codes"]), float)
    return found


COLLECTION, SHARDS = DATA / "collection-1", DATA / "shards-1"
RECORD = {
    "day": dt.date(2024, 3, 9),
    "at": dt.datetime(2024, 3, 9, 23, 30, tzinfo=dt.timezone(dt.timedelta(hours=2))),
    "$date": [1, 2.5, "é", None, {"far": float("inf")}],
}


COLLECTION_2 = DATA / "collection-2"
RECORD_2 = {
    "clock": dt.time(9, 30),
    "took": dt.timedelta(seconds=1.5),
    "price": Decimal("19.90"),
    "data": b"\0\xff",
}


def small_rows(keys):
    """Whole numbers, which are the same on every machine."""
    return (np.array(keys)[:, None] * [1, 7, 31] % [2000, 13, 17]).astype(np.int16)


def make_shards():
    """Two that were packed, and one that was added with another column."""
    shards = ep.pack_shards(NAMED, SHARDS, shards=2, bytes_per_vector=8)
    shards.add(ROWS[:2] / 2, keys=["x", "y"], metadata={"new": True})
    np.savez_compressed(DATA / "shards-1.npz", **shard_answers(shards))


def shard_answers(shards):
    hits = shards.search(ROWS[:4], 5)
    return {"found": hits.keys.tolist(), "scores": hits.scores, "recall": shards.quality.recall}


def make_collection():
    """With an index, and since that a removal, an update and rows of another type."""
    with ep.Collection(COLLECTION, metric="euclidean", recall=0.9, model="some/model") as docs:
        docs.add(small_rows(range(1030)))
        docs.remove([3, 1029])
        docs.update(5, metadata=[RECORD])
        docs.add(small_rows([1030, 1031]) + 0.5, metadata={"new": True})


def make_collection_2():
    with ep.Collection(COLLECTION_2) as docs:
        docs.add(small_rows([1, 2]), keys=["a", "b"], metadata=[RECORD, RECORD_2])


CALIBRATED = DATA / "collection-2-calibrated"


def make_calibrated_collection():
    with ep.Collection(CALIBRATED) as docs:
        docs.add(small_rows([1, 2]))
        docs.calibrate(clustered(60, 3))


COLLECTION_3, SHARDS_2 = DATA / "collection-3", DATA / "shards-2"


def make_collection_3():
    """Its index file has postings, and since that a text was changed and a row removed."""
    with ep.Collection(COLLECTION_3, metric="euclidean", **ENGLISH) as docs:
        docs.add(small_rows(range(1100)), metadata={"text": (PASSAGES + [""] * 800)})
        docs.remove(range(300, 1100, 400))
        docs.update(1099, metadata={"text": "The last row's words."})


DISTILLED = DATA / "collection-3-static"


def make_distilled_collection():
    with ep.Collection(DISTILLED) as docs:
        docs.add(ROWS[:60], metadata={"text": PASSAGES[:60]})
        np.save(DATA / "collection-3-static.npy", docs.distill().transform(KEYWORD_QUERIES))


SYNCED = DATA / "collection-3-synced"
NOTES = {"sea.md": "# Sea\n\nwhale ship wave", "deep/farm.txt": "cow hay barn"}


def make_synced_collection():
    """Its folder was beside it. The recorded path is replaced by one that no machine has."""
    with tempfile.TemporaryDirectory() as folder:
        with ep.Collection(f"{folder}/docs", model=encoder(8)) as docs:
            docs.sync(write(Path(folder, "notes"), NOTES))
            docs.add(["salt"], keys=["own"])
        with closing(apsw.Connection(f"{folder}/docs/collection.sqlite")) as database:
            database.execute("UPDATE synced_folders SET path = ?, identity = ''", [b"/gone/notes"])
            SYNCED.mkdir()
            database.execute("VACUUM INTO ?", [str(SYNCED / "collection.sqlite")])


if __name__ == "__main__":
    if not SYNCED.exists():
        make_synced_collection()
    if not DISTILLED.exists():
        make_distilled_collection()
    if not COLLECTION_3.exists():
        make_collection_3()
    if not SHARDS_2.exists():
        ep.pack_shards(WORDED, SHARDS_2, shards=2, bytes_per_vector=8, **ENGLISH)
    if not CALIBRATED.exists():
        make_calibrated_collection()
    if not COLLECTION_2.exists():
        make_collection_2()
    if not COLLECTION.exists():
        make_collection()
    for name, (make, given) in MAKERS.items():
        if not (path := DATA / f"{name}.epk").exists():
            made, asked = make(), np.array(given[:4])
            made.save(path)
            np.savez_compressed(path.with_suffix(".npz"), asked=asked, **answers(made, asked))
    if not SHARDS.exists():
        make_shards()

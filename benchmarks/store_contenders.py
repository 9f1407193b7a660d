"""The stores that applications use, each behind the same few calls.

A row has a key, a text and a group. A query gives its ten hits' keys, with their metadata.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

K = 10


class Batch(NamedTuple):
    keys: list[str]
    matrix: np.ndarray
    texts: list[str]
    groups: list[int]


class Store:
    """Making one opens its folder."""

    imports: Sequence[str]
    builds: Sequence[Any]  # ways to build it
    settings: Sequence[Any]  # of a search, from the fastest to the surest

    def __init__(self, folder: Path, build: Any, width: int) -> None:
        self.folder, self.build, self.width, self.setting = folder, build, width, self.settings[0]
        self.modules = [importlib.import_module(name) for name in self.imports]
        self.open()

    def load(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self.add(batch)

    def tune(self, setting: Any) -> None:
        self.setting = setting

    def open(self) -> None: ...
    def add(self, batch: Batch) -> None: ...
    def query(self, vector: np.ndarray, group: int | None = None) -> tuple[list[str], Any]: ...
    def close(self) -> None: ...


class Eigenpack(Store):
    """Loaded at once, in one transaction, it is packed only at the end, as LanceDB is indexed."""

    imports, settings = ("eigenpack._collection.collection",), (1.0,)
    builds = ("size", "size, at once", "speed", "speed, at once")

    def open(self) -> None:
        self.docs = self.modules[0].Collection(self.folder, optimize=self.build.split(",")[0])

    def load(self, batches: Iterable[Batch]) -> None:
        with self.docs.transaction() if "at once" in self.build else nullcontext():
            super().load(batches)

    def add(self, batch: Batch) -> None:
        metadata = {"text": batch.texts, "group": batch.groups}
        self.docs.add(batch.matrix, keys=batch.keys, metadata=metadata)

    def query(self, vector: np.ndarray, group: int | None = None) -> tuple[list[str], Any]:
        where = None if group is None else {"group": group}
        found = self.docs.search(vector, K, where=where).to_dict()
        return found["keys"], found["metadata"]

    def close(self) -> None:
        self.docs.close()


class Chroma(Store):
    """Built with so many links a row and so wide a beam. Saving it less often gains nothing."""

    imports, builds = ("chromadb",), ((16, 100), (12, 40))
    settings = (10, 15, 20, 25, 30, 40, 60, 80, 120, 160, 240)

    def open(self) -> None:
        chromadb, (links, beam) = self.modules[0], self.build
        quiet = chromadb.Settings(anonymized_telemetry=False)
        self.client = chromadb.PersistentClient(self.folder, quiet)
        hnsw = {"space": "cosine", "max_neighbors": links, "ef_construction": beam}
        self.docs = self.client.get_or_create_collection(
            "docs",
            configuration={"hnsw": hnsw},
            embedding_function=None,
        )

    def tune(self, setting: int) -> None:
        """It takes effect when the index is next loaded."""
        self.setting = setting
        self.docs.modify(configuration={"hnsw": {"ef_search": setting}})
        self.close()
        self.open()

    def add(self, batch: Batch) -> None:
        groups = [{"group": group} for group in batch.groups]
        self.docs.add(batch.keys, batch.matrix, groups, batch.texts)

    def query(self, vector: np.ndarray, group: int | None = None) -> tuple[list[str], Any]:
        where = None if group is None else {"group": group}
        found = self.docs.query(vector[None], n_results=K, where=where)
        return found["ids"][0], found

    def close(self) -> None:
        self.client.close()


class LanceDB(Store):
    """The filter's column has a bitmap index."""

    imports, builds = ("lancedb", "lancedb.index", "pyarrow"), ("hnsw", "hnsw, light", "ivf")
    settings = (10, 15, 20, 25, 30, 40, 60, 80, 120, 160, 240)  # the beam, or cells to scan

    def open(self) -> None:
        lancedb, _, pa = self.modules
        vector = ("vector", pa.list_(pa.float32(), self.width))
        self.schema = pa.schema(
            [("key", pa.string()), vector, ("text", "string"), ("grp", "int64")]
        )
        self.docs = lancedb.connect(self.folder).create_table(
            "docs", schema=self.schema, exist_ok=True
        )

    def load(self, batches: Iterable[Batch]) -> None:
        super().load(batches)
        kinds = self.modules[1]
        config = {
            "hnsw": kinds.HnswSq("cosine"),
            "hnsw, light": kinds.HnswSq("cosine", m=16, ef_construction=60),
            "ivf": kinds.IvfSq("cosine", num_partitions=round(len(self.docs) ** 0.5)),
        }[self.build]
        self.docs.create_index("vector", config=config)
        self.docs.create_index("grp", config=kinds.Bitmap())

    def add(self, batch: Batch) -> None:
        pa = self.modules[2]
        vectors = pa.FixedSizeListArray.from_arrays(batch.matrix.ravel(), self.width)
        self.docs.add(
            pa.table([batch.keys, vectors, batch.texts, batch.groups], schema=self.schema)
        )

    def query(self, vector: np.ndarray, group: int | None = None) -> tuple[list[str], Any]:
        asked = self.docs.search(vector).distance_type("cosine").limit(K)
        asked = asked.nprobes(self.setting) if self.build == "ivf" else asked.ef(self.setting)
        if group is not None:
            asked = asked.where(f"grp = {group}")
        found = asked.select(["key", "text", "grp", "_distance"]).to_list()
        return [hit["key"] for hit in found], found


class SqliteVec(Store):
    """It scans every row: whole, or as bits, of which the best are scored again. Groups are its
    partitions, and it syncs as a Collection does."""

    imports, builds = ("pysqlite3", "sqlite_vec"), ("float", "bit")
    settings = (20, 30, 40, 60, 80, 120, 160, 240)  # rows that are scored again

    def open(self) -> None:
        sqlite3, sqlite_vec = self.modules
        self.folder.mkdir(exist_ok=True)
        self.db = sqlite3.connect(self.folder / "docs.sqlite")
        self.db.enable_load_extension(True)
        sqlite_vec.load(self.db)
        self.db.executescript(f"""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS docs (id INTEGER PRIMARY KEY, key UNIQUE, text, grp, whole);
            CREATE VIRTUAL TABLE IF NOT EXISTS near
                USING vec0(grp INTEGER PARTITION KEY, vector {self.build}[{self.width}]);
        """)

    def _coded(self) -> str:
        return "vec_quantize_binary(:vector)" if self.build == "bit" else ":vector"

    def add(self, batch: Batch) -> None:
        with self.db:
            for key, row, text, group in zip(*batch, strict=True):
                whole = row.tobytes() if self.build == "bit" else None
                insert = "INSERT INTO docs VALUES (NULL, ?, ?, ?, ?)"
                number = self.db.execute(insert, (key, text, group, whole)).lastrowid
                self.db.execute(
                    f"INSERT INTO near (rowid, grp, vector) VALUES (:id, :grp, {self._coded()})",
                    {"id": number, "grp": group, "vector": row.tobytes()},
                )

    def query(self, vector: np.ndarray, group: int | None = None) -> tuple[list[str], Any]:
        bits = self.build == "bit"
        found = self.db.execute(
            f"""WITH best AS (SELECT rowid, distance FROM near WHERE vector MATCH {self._coded()}
                    AND k = :depth {"" if group is None else "AND grp = :grp"})
                SELECT key, text, grp FROM best JOIN docs ON id = best.rowid
                ORDER BY {"vec_distance_l2(whole, :vector)" if bits else "distance"} LIMIT {K}""",
            {"vector": vector.tobytes(), "depth": self.setting if bits else K, "grp": group},
        ).fetchall()
        return [hit[0] for hit in found], found

    def close(self) -> None:
        self.db.close()


STORES = {store.__name__: store for store in (Eigenpack, Chroma, LanceDB, SqliteVec)}

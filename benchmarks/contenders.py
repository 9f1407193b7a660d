"""eigenpack and its peers behind one interface: how each is built, stored and searched.

A peer's library is imported only when that peer is asked for.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from corpora import Task

import eigenpack as ep
from eigenpack._kernels import native

K = 10
SMALL_BATCH = 32
CALLERS = ThreadPoolExecutor(2)
CORES = len(os.sched_getaffinity(0))


class Search(NamedTuple):
    """An index at one setting."""

    batch: Callable[[np.ndarray], np.ndarray]  # queries to row numbers, on all cores
    one: Callable[[np.ndarray], Any]  # the library's quickest call for a single query


class Dial(NamedTuple):
    """The search setting that trades speed for recall. It is whole if `usual` is an int."""

    name: str
    least: float
    usual: float
    most: float


class Build:
    """One way to build a contender. Subclasses are frozen dataclasses of the build's settings."""

    name: ClassVar[str]
    package: ClassVar[str]
    module: ClassVar[str]
    takes_vector: ClassVar[bool] = False  # one query has the shape (d,), and not (1, d)
    options: ClassVar[tuple[dict[str, Any], ...]] = ({},)  # the dial is swept under each
    dial: Dial | None = None

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        """The builds worth racing on this task."""
        raise NotImplementedError

    @classmethod
    def library(cls) -> Any:
        return importlib.import_module(cls.module)

    @classmethod
    def version(cls) -> str:
        return f"{cls.package} {importlib.metadata.version(cls.package)}"

    @classmethod
    def instructions(cls) -> str:
        return f"its own choice, on a processor with {native.supported_kernels()[0]}"

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in vars(self).items() if value)

    def build(self, task: Task) -> Any:
        raise NotImplementedError

    def save(self, index: Any, path: Path) -> None:
        index.save(str(path))

    def load(self, path: Path) -> Any:
        raise NotImplementedError

    def search(self, index: Any, setting: Any, **options: Any) -> Search:
        raise NotImplementedError

    def file_bytes(self, index: Any) -> int:
        with tempfile.TemporaryDirectory() as folder:
            self.save(index, Path(folder, "index"))
            return bytes_under(Path(folder))


def bytes_under(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def cells_for(task: Task, *wanted: int) -> list[int]:
    """Those counts, cut down where a small collection would leave cells nearly empty."""
    return sorted({min(count, len(task.rows) // 40) for count in wanted})


@dataclass(frozen=True)
class Default(Build):
    recall: float | None = None
    bytes_per_vector: int | None = None
    exact: bool = False

    name, package, module = "eigenpack", "eigenpack", "eigenpack"
    takes_vector = True
    dial = Dial("effort", 1 / 64, 1.0, 64.0)

    @classmethod
    def instructions(cls) -> str:
        return native.selected_kernels()

    def build(self, task: Task) -> ep.Index:
        return ep.pack(task.rows, metric=task.metric, **vars(self))

    def search(self, index: ep.Index, setting: float = 1.0) -> Search:
        def find(queries: np.ndarray) -> np.ndarray:
            return index.search(queries, K, effort=setting).keys

        return Search(find, find)


@dataclass(frozen=True)
class Speed(Default):
    name = "eigenpack speed"

    def build(self, task: Task) -> ep.Index:
        return ep.pack(task.rows, metric=task.metric, recall=self.recall, optimize="speed")


class Rabitq(Build):
    package = module = "rabitqlib"

    @staticmethod
    def metric(task: Task) -> str:
        return "l2" if task.metric == "euclidean" else "ip"

    def search(self, index: Any, setting: int, **options: Any) -> Search:
        return Search(
            lambda queries: index.search(queries, K, setting, num_threads=0, **options)[0],
            lambda query: index.search(query, K, setting, **options),
        )


@dataclass(frozen=True)
class Ivf(Rabitq):
    bits: int
    cells: int

    name = "IvfIndex"
    options = ({"high_accuracy": False}, {"high_accuracy": True})

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        for bits in (3, 4, 5, 8) if task.rows.shape[1] > 1000 else (4, 5, 8):
            yield from (cls(bits, cells) for cells in cells_for(task, 256, 1024))

    @property
    def dial(self) -> Dial:
        return Dial("probes", 1, max(1, self.cells // 16), self.cells)

    def build(self, task: Task) -> Any:
        index = self.library().IvfIndex(
            task.rows.shape[1], self.cells, nbits=self.bits, metric=self.metric(task), seed=0
        )
        index.add(task.rows, num_threads=0)  # which trains it first
        return index

    def load(self, path: Path) -> Any:
        return self.library().IvfIndex.load(path)


@dataclass(frozen=True)
class Symphony(Rabitq):
    degree: int
    bits: int = 32
    by_distance: bool = False  # under cosine: unit rows rank alike, and the estimates err otherwise

    name = "SymphonyQG"
    dial = Dial("beam", K, 40, 5120)

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        # On very wide unit rows, the builds by inner product are many times slower to search.
        if task.metric != "cosine" or task.rows.shape[1] < 1000:
            yield from (cls(32), cls(64), cls(32, bits=8))
        if task.metric == "cosine":
            yield from (cls(32, bits, by_distance=True) for bits in (32, 8))

    def build(self, task: Task) -> Any:
        width, metric = task.rows.shape[1], "l2" if self.by_distance else self.metric(task)
        index = self.library().SymqgIndex(
            width, nbits=self.bits, max_degree=self.degree, metric=metric, seed=0
        )
        index.add(task.rows, num_threads=0)
        return index

    def load(self, path: Path) -> Any:
        return self.library().SymqgIndex.load(path)


@dataclass(frozen=True)
class Scann(Build):
    leaves: int
    soar: bool = False  # each row is stored in a second leaf too

    name, package, module = "ScaNN", "scann", "scann.scann_ops.py.scann_ops_pybind"
    takes_vector = True
    options = tuple({"rescored": count} for count in (25, 60, 200))

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        (leaves,) = cells_for(task, 1024)
        yield cls(leaves)
        if task.metric != "euclidean":
            yield cls(leaves, soar=True)

    @property
    def dial(self) -> Dial:
        return Dial("leaves", 1, max(1, self.leaves // 16), self.leaves)

    def build(self, task: Task) -> Any:
        measure, threshold = "squared_l2", math.nan
        if task.metric != "euclidean":
            # The customary 0.2 is for unit rows, and no row may be shorter than the threshold.
            lengths = np.linalg.norm(task.rows, axis=1)
            measure, threshold = "dot_product", min(0.2 * np.median(lengths), 0.9 * lengths.min())
        builder = self.library().builder(task.rows, K, measure)
        builder.set_n_training_threads(CORES)
        builder.tree(
            self.leaves,
            self.dial.usual,
            min_partition_size=10,
            spherical=task.metric == "cosine",
            quantize_centroids=True,
            soar_lambda=1.5 if self.soar else None,
        )
        builder.score_ah(2, float(threshold), training_sample_size=25_000)
        return builder.reorder(60).build()

    def save(self, index: Any, path: Path) -> None:
        path.mkdir()
        index.serialize(str(path), relative_path=True)

    def load(self, path: Path) -> Any:
        index = self.library().load_searcher(str(path))
        index.set_num_threads(CORES)
        return index

    def search(self, index: Any, setting: int, rescored: int) -> Search:
        return Search(
            lambda queries: index.search_batched_parallel(queries, K, rescored, setting)[0],
            lambda query: index.search(query, K, rescored, setting),
        )


@dataclass(frozen=True)
class Lorann(Build):
    cells: int
    directions: int

    name, package, module = "LoRANN", "lorann", "lorann"
    takes_vector = True
    options = tuple({"rescored": count} for count in (40, 100, 300, 1000))

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        yield cls(*cells_for(task, 1024), 128)
        yield cls(*cells_for(task, 512), 256)

    @classmethod
    def instructions(cls) -> str:
        return "that of the machine on which it was installed"

    @property
    def dial(self) -> Dial:
        return Dial("cells", 1, max(1, self.cells // 16), self.cells)

    def build(self, task: Task) -> Any:
        lorann = self.library()
        distance = lorann.L2 if task.metric == "euclidean" else lorann.IP
        index = lorann.LorannIndex(task.rows, self.cells, self.directions, distance=distance)
        index.build()
        return index

    def load(self, path: Path) -> Any:
        return self.library().LorannIndex.load(str(path))

    def search(self, index: Any, setting: int, rescored: int) -> Search:
        def find(queries: np.ndarray) -> np.ndarray:
            return index.search(queries, K, setting, rescored)

        return Search(find, find)


@dataclass(frozen=True)
class Faiss(Build):
    recipe: str

    name, package, module = "faiss", "faiss-cpu", "faiss"

    @classmethod
    def instructions(cls) -> str:
        return cls.library().get_compile_options().strip()

    def empty(self, task: Task) -> Any:
        faiss = self.library()
        metric = faiss.METRIC_L2 if task.metric == "euclidean" else faiss.METRIC_INNER_PRODUCT
        return faiss.index_factory(task.rows.shape[1], self.recipe, metric)

    def build(self, task: Task) -> Any:
        index = self.empty(task)
        index.train(task.rows)
        index.add(task.rows)
        return index

    def save(self, index: Any, path: Path) -> None:
        self.library().write_index(index, str(path))

    def load(self, path: Path) -> Any:
        return self.library().read_index(str(path))

    def search(self, index: Any, setting: Any = None) -> Search:
        """The setting is faiss's `SearchParameters`."""

        def find(queries: np.ndarray) -> np.ndarray:
            return index.search(queries, K, params=setting)[1]

        return Search(find, find)


@dataclass(frozen=True)
class Hnsw(Faiss):
    name = "faiss HNSW"
    dial = Dial("beam", K, 40, 2560)

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        yield cls("HNSW16,SQ8")
        if task.rows.shape[1] < 500:  # wider float rows take too long to fetch
            yield cls("HNSW32,Flat")

    def empty(self, task: Task) -> Any:
        index = super().empty(task)
        index.hnsw.efConstruction = 80
        return index

    def search(self, index: Any, setting: int) -> Search:
        return super().search(index, self.library().SearchParametersHNSW(efSearch=setting))


@dataclass(frozen=True)
class Turbo(Build):
    """turbovec scans every row, by the dot product alone, at a width that is a multiple of 8."""

    bits: int

    name = package = module = "turbovec"

    @classmethod
    def tried(cls, task: Task) -> Iterator[Build]:
        if task.metric != "euclidean":
            yield from map(cls, (2, 3, 4))

    @staticmethod
    def widened(matrix: np.ndarray) -> np.ndarray:
        spare = -matrix.shape[1] % 8
        return np.pad(matrix, ((0, 0), (0, spare))) if spare else matrix

    def build(self, task: Task) -> Any:
        rows = self.widened(task.rows)
        index = self.library().TurboQuantIndex(rows.shape[1], self.bits)
        index.calibrate(rows[:1024])
        index.add(rows)
        index.prepare()
        return index

    def save(self, index: Any, path: Path) -> None:
        index.write(str(path))

    def load(self, path: Path) -> Any:
        index = self.library().TurboQuantIndex.load(str(path))
        index.prepare()
        return index

    def search(self, index: Any, setting: None = None) -> Search:
        def find(queries: np.ndarray) -> np.ndarray:
            return index.search(self.widened(queries), K)[1]

        return Search(find, find)


PEERS: dict[str, type[Build]] = {
    "ivf": Ivf,
    "symqg": Symphony,
    "scann": Scann,
    "lorann": Lorann,
    "hnsw": Hnsw,
    "turbovec": Turbo,
}


def for_peers(task: Task) -> Task:
    """Under cosine, unit rows and queries, which every peer can search by the dot product."""
    if task.metric != "cosine":
        return task
    rows, queries = (
        x / np.linalg.norm(x, axis=1, keepdims=True) for x in (task.rows, task.queries)
    )
    return Task(rows, queries, task.metric)


def runs(build: Build, search: Search, queries: np.ndarray, singles: int) -> list[Callable]:
    """Two things to time: a whole batch, and some of the queries one by one."""
    each = list(queries[:singles] if build.takes_vector else queries[:singles, None])
    return [lambda: search.batch(queries), lambda: [search.one(query) for query in each]]


def small_batches(search: Search, queries: np.ndarray) -> Callable:
    """All the queries, in batches of `SMALL_BATCH`."""
    batches = np.split(queries, range(SMALL_BATCH, len(queries), SMALL_BATCH))
    return lambda: [search.batch(batch) for batch in batches]


def two_callers(build: Build, search: Search, queries: np.ndarray) -> Callable:
    """Two Python threads, each of which sends half of the queries one by one."""
    halves = [runs(build, search, half, len(half))[1] for half in np.array_split(queries, 2)]
    return lambda: [each.result() for each in list(map(CALLERS.submit, halves))]

"""The extension's types. Results are written into arrays that the caller allocates."""

import enum
from collections.abc import Callable, Sequence

from numpy import ndarray

class UnusableValue(ValueError): ...

def supported_kernels() -> list[str]: ...
def select_kernels(name: str, /) -> None: ...
def selected_kernels() -> str: ...

class Metric(enum.Enum):
    cosine = 0
    dot = 1
    euclidean = 2

class Space:
    def __init__(self, metric: Metric, mean: ndarray, scale: float) -> None: ...
    def place(self, rows: ndarray, out: ndarray, threads: int) -> None: ...

def kmeans(
    points: ndarray,
    centres: ndarray,
    labels: ndarray,
    steps: Sequence[int],
    by_direction: bool,
    threads: int,
) -> None: ...
def weigh_cells(keys: ndarray, weights: ndarray, bars: ndarray, out: ndarray) -> None: ...

class Codec:
    def __init__(self, space: Space, arrays: dict[str, ndarray], /) -> None: ...

class Encoder:
    def __init__(self, codec: Codec, snaps: bool, /) -> None: ...
    def encode(
        self, rows: ndarray, cells: ndarray, codes: ndarray, fits: ndarray, threads: int
    ) -> None: ...

class Selection: ...

class PackedRows:
    def __init__(self, codec: Codec, tags: ndarray, heads: ndarray, tails: ndarray) -> None: ...
    def select(self, allowed: ndarray) -> Selection: ...
    def decode(self, rows: ndarray, out: ndarray) -> None: ...

class Settings:
    def __init__(
        self,
        k: int,
        depth: int,
        scanned: float,
        window: float,
        usual: float,
        power: float,
        care: float,
        beam: float = 0,
        list_tolerance: float = 0,
        walk_tolerance: float = 0,
    ) -> None: ...

class Pick:
    def __init__(self, rows: PackedRows, selection: Selection | None, first: int) -> None: ...

class PackedSearch:
    def __init__(
        self, codec: Codec, picks: Sequence[Pick], leans: ndarray, far_cells: Sequence[int] = ()
    ) -> None: ...
    def inspect(self, queries: ndarray, rows: ndarray, out: ndarray, threads: int) -> None: ...
    def search(
        self,
        queries: ndarray,
        settings: Settings,
        hidden: tuple[ndarray, ndarray] | None,
        threads: int,
        /,
    ) -> tuple[ndarray, ndarray]: ...

class Sketcher:
    def __init__(self, space: Space, basis: ndarray) -> None: ...
    def sketch(self, rows: ndarray, values: ndarray, terms: ndarray, threads: int) -> None: ...
    def search(
        self,
        raw: ndarray,
        values: ndarray,
        terms: ndarray,
        allowed: ndarray,
        queries: ndarray,
        excluded: tuple[ndarray, ndarray],
        rows: ndarray,
        scores: ndarray,
        threads: int,
        /,
    ) -> int: ...

def score_rows(
    space: Space, raw: ndarray, queries: ndarray, rows: ndarray, scores: ndarray, threads: int, /
) -> None: ...
def count_stripe(
    tokens: ndarray,
    vocabulary: int,
    stripe: int,
    window: int,
    x_max: float,
    exponent: float,
    seed: int,
    starts: ndarray,
    /,
) -> ndarray: ...
def glove_round(
    state: ndarray, rates: ndarray, tiles: list[ndarray], partners: ndarray, threads: int
) -> float: ...
def sparse_times(
    starts: ndarray,
    places: ndarray,
    values: ndarray,
    dense: ndarray,
    left: ndarray,
    right: ndarray,
    out: ndarray,
    threads: int,
) -> None: ...

class FastCodec:
    def __init__(self, space: Space, arrays: dict[str, ndarray], /) -> None: ...
    def encode(
        self,
        rows: ndarray,
        cells: ndarray,
        bodies: ndarray,
        errors: ndarray,
        threads: int,
        assigned: bool = False,
    ) -> None: ...
    def write_heads(
        self, cells: ndarray, bodies: ndarray, heads: ndarray, threads: int
    ) -> None: ...

class FastRows:
    def __init__(
        self,
        codec: FastCodec,
        cells: ndarray,
        bodies: ndarray,
        heads: ndarray,
        nodes: ndarray,
        links: ndarray,
    ) -> None: ...
    def choose_links(
        self,
        rows: ndarray,
        candidates: ndarray,
        stand_ins: ndarray,
        fill: bool,
        links: ndarray,
        threads: int,
    ) -> None: ...

class FastPick:
    def __init__(self, rows: FastRows, allowed: ndarray, first: int) -> None: ...

class Tally:
    scanned: int
    walked: int
    scored: int

class FastSearch:
    def __init__(
        self,
        codec: FastCodec,
        picks: Sequence[FastPick],
        far_cells: Sequence[int] = (),
        scanned_cells: Sequence[int] = (),
        tally: Tally | None = None,
    ) -> None: ...
    def search(
        self,
        queries: ndarray,
        settings: Settings,
        hidden: tuple[ndarray, ndarray] | None,
        threads: int,
        /,
    ) -> tuple[ndarray, ndarray]: ...

class Postings:
    def __init__(self, buckets: ndarray, data: ndarray, lengths: ndarray) -> None: ...
    def count_documents(self, terms: Sequence[int], removed: ndarray, /) -> list[int]: ...

class KeywordPick:
    def __init__(self, postings: Postings, rows: ndarray, first: int, allowed: ndarray) -> None: ...

def invert_texts(
    texts: tuple[bytes, ...], analyse: Callable[[list[str]], ndarray], /
) -> dict[str, ndarray]: ...
def merge_postings(
    sources: Sequence[Postings], numbers: Sequence[ndarray], count: int, /
) -> dict[str, ndarray]: ...
def search_keywords(
    picks: Sequence[KeywordPick],
    queries: Sequence[list[tuple[int, float]]],
    base: float,
    slope: float,
    k: int,
    excluded: tuple[ndarray, ndarray] | None,
    threads: int,
    /,
) -> tuple[ndarray, ndarray]: ...
def rows_having(picks: Sequence[KeywordPick], terms: Sequence[int], /) -> ndarray: ...
def lock_keeping_calls(database_name: str, /) -> dict[str, int]: ...
def move_nodes(
    starts: ndarray,
    ends: ndarray,
    weights: ndarray,
    order: ndarray,
    resolution: float,
    labels: ndarray,
) -> None: ...

"""Measurement of an index's recall, speed, nDCG and MRR at several sizes."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ._core.accepted import Json, JudgementsLike, VectorsLike
from ._core.blocks import sample_rows, take
from ._core.errors import InputError, notify, quietly, whole_number
from ._core.features import in_order_of
from ._core.progress import track
from ._core.results import PrintedTable, Result, Sheet
from ._core.vectors import Vectors
from ._index.index import Index
from ._index.pack import pack
from ._io import as_query_vectors, as_vectors, load_if_saved
from ._io.relevance import Judgements
from ._judging.measures import (
    Interval,
    as_judgements,
    check_documents,
    figures,
    judged_places,
    mean_and_interval,
)
from ._search.searchable import metric_for

_BITS = (0.25, 0.5, 1, 2, 3, 4)  # By default we try these bits a coordinate. Each costs a packing.
_TIMED_QUERIES = 1000  # This many queries are timed. More steady the speed, and take longer.
_TIMINGS = 3  # The best of this many timings counts. More steady the speed, and take longer.
_ENOUGH_RECALL = 0.95  # A size is enough at this recall. More recommends larger sizes.
_ENOUGH_NDCG = 0.99  # With judgements, a size must keep this share of exact search's nDCG instead.


@dataclass(frozen=True)
class Size:
    """A Size holds the figures that `sweep` measured for one size of index.

    The intervals are at 95%. The nDCG and MRR figures are None without judgements.

    Attributes
    ----------
    bytes : int
        Each vector takes this many bytes. For the exact index, that is an original vector's size.
    exact : bool
        This is True for the exact index, with which the others are compared.
    recall, recall_interval
        The search finds this share of the true k nearest neighbours.
    queries_per_second : float
        This is the speed of a batch of queries on this machine.
    ndcg, ndcg_interval, mrr, mrr_interval
        These score the first k hits, as trec_eval defines them.
    ndcg_change_interval
        This is the interval for this size's nDCG minus exact search's. The two are paired query by
        query, so it is far narrower than `ndcg_interval`.
    """

    bytes: int
    exact: bool
    recall: float
    recall_interval: Interval
    queries_per_second: float
    ndcg: float | None = None
    ndcg_interval: Interval | None = None
    ndcg_change_interval: Interval | None = None
    mrr: float | None = None
    mrr_interval: Interval | None = None


@dataclass(frozen=True)
class Sweep(Result):
    """A Sweep holds an index's recall and speed at each of several sizes. `report` draws it.

    Attributes
    ----------
    rows : list
        The rows run from the smallest size to exact search. Each has `bytes`, `exact`, `recall`,
        `queries_per_second`, `ndcg` and `mrr`, and intervals for the recall, nDCG and MRR.
    enough : int
        This is the smallest size, in bytes, that keeps 99% of exact search's nDCG. Without
        judgements, it is the smallest with a recall of 0.95.
    k, metric, count, judged_queries
        The figures are for `k` hits by `metric` among `count` vectors. `judged_queries` of the
        queries had judgements.
    """

    rows: list[Size]
    enough: int
    k: int
    metric: str
    count: int
    judged_queries: int

    def _parts(self) -> list[str | PrintedTable]:
        chosen = next(row for row in self.rows if row.bytes == self.enough)
        header = ["bytes", f"recall@{self.k}", "queries a second"]
        kept = f"a recall of {chosen.recall:.3f}"
        if chosen.ndcg_change_interval is not None:
            header += [f"nDCG@{self.k}", "against exact", f"MRR@{self.k}"]
            kept += (
                f" and an nDCG of {chosen.ndcg:.3f}, against exact search's "
                f"{self.rows[-1].ndcg:.3f} on {self.judged_queries:,} judged queries"
            )
        sheet = Sheet("sizes", [vars(row) for row in self.rows])
        answer = f"{self.enough:,} bytes a vector are enough: they keep {kept}."
        return [
            "None of the packed sizes is enough. Try larger ones." if chosen.exact else answer,
            PrintedTable(header, [_cells(row) for row in self.rows], sheet),
            "Brackets hold 95% intervals.",
        ]


def _cells(row: Size) -> list[str]:
    def figure(value: float | None, interval: Interval | None) -> str:
        return f"{value:.3f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")

    cells = [
        f"{row.bytes:,} (exact)" if row.exact else f"{row.bytes:,}",
        figure(row.recall, None if row.exact else row.recall_interval),
        f"{row.queries_per_second:,.0f}",
    ]
    if (change := row.ndcg_change_interval) is not None:
        against = "" if row.exact else f"{change[0]:+.3f} to {change[1]:+.3f}"
        cells += [figure(row.ndcg, row.ndcg_interval), against, figure(row.mrr, row.mrr_interval)]
    return cells


def sweep(
    vectors: VectorsLike,
    *,
    queries: VectorsLike | None = None,
    judgements: JudgementsLike | None = None,
    sizes: Iterable[int] | None = None,
    metric: str | None = None,
    k: int = 10,
) -> Sweep:
    """Pack the vectors at several sizes, and measure each beside exact search.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, d), a collection, or a path
        These rows are packed.
    queries : Vectors, array of shape (q, d), or a path, optional
        Measure on these queries. By default, some of the rows serve as queries.
    judgements : path or dict, optional
        This is a TREC or BEIR relevance file, or `{query: {document: grade}}`. Its ids are the keys
        of the queries and of the vectors, as text.
    sizes : iterable of int, optional
        Try these numbers of bytes for each vector. The default is six sizes, from a quarter of a
        bit to four bits for each coordinate.
    metric : "cosine", "dot" or "euclidean", optional
        The default is an index's or a collection's own metric, and otherwise cosine.
    k : int
        Every figure is measured on this many hits.

    Raises
    ------
    InputError
        As `pack` does, and if the judgements cannot be read, have no queries to go with them, or
        name none of the queries or none of the vectors.
    """
    source = load_if_saved(vectors)
    metric = metric_for(source, metric)
    rows = as_vectors(source)
    features = rows.origin.features
    asked = None if queries is None else in_order_of(features, as_query_vectors(queries))
    judge = None if judgements is None else _Judge(as_judgements(judgements), rows, asked, k)
    width = rows.matrix.shape[1]
    raw = width * rows.matrix.dtype.itemsize
    given = (max(1, round(bits * width / 8)) for bits in _BITS) if sizes is None else sizes
    given = given if isinstance(given, Iterable) else [given]
    budgets = sorted({size for each in given if (size := whole_number("A size", each)) < raw})
    if sizes is not None and not budgets:
        raise InputError(f"No size is under the {raw:,} bytes that a vector has whole.")
    if rows.origin.lossy:
        notify("These rows were packed before, so every figure is against them, not the originals.")
    timed = (rows if asked is None else asked).matrix
    timed = take(timed, sample_rows(len(timed), _TIMED_QUERIES))

    measured, best = [], None
    for budget in track([None, *budgets], "Trying sizes", len(budgets) + 1):
        with quietly():  # Notices would speak of indexes that the user never sees.
            bare = Vectors(rows.matrix, model=rows.model)
            index = pack(
                bare, metric=metric, bytes_per_vector=budget, exact=not budget, queries=asked, k=k
            )
        quality = index.quality
        judged: tuple[Json, ...] = ()
        if judge is not None:
            ndcgs, mrrs, _ = judge.figures(index)
            best = ndcgs if best is None else best
            change = mean_and_interval(ndcgs - best, -1)[1]
            judged = (*mean_and_interval(ndcgs), change, *mean_and_interval(mrrs))
        speed = len(timed) / min(_seconds(index, timed, k) for _ in range(_TIMINGS))
        size = quality.bytes_per_vector if budget else raw
        measured.append(
            Size(size, not budget, quality.recall, quality.recall_interval, speed, *judged)
        )

    exact, *packed = measured
    enough = next(row for row in (*packed, exact) if _is_enough(row, exact))
    judged_queries = len(judge.grades) if judge else 0
    return Sweep([*packed, exact], enough.bytes, k, metric, len(rows), judged_queries)


def _is_enough(row: Size, exact: Size) -> bool:
    if row.ndcg is None or not exact.ndcg:
        return row.recall >= _ENOUGH_RECALL
    return row.ndcg >= _ENOUGH_NDCG * exact.ndcg


def _seconds(index: Index, queries: np.ndarray, k: int) -> float:
    start = time.perf_counter()
    index.search(queries, k)
    return time.perf_counter() - start


class _Judge:
    """A _Judge scores an index's hits against relevance judgements, by nDCG and MRR.

    The index's keys must be the row numbers of `rows`.
    """

    def __init__(self, judged: Judgements, rows: Vectors, queries: Vectors | None, k: int) -> None:
        if queries is None:
            raise InputError(
                "judgements need the queries that they judge. Give queries (--queries)."
            )
        self.k, self.names = whole_number("k", k), [str(key) for key in rows.keys.tolist()]
        asked = [str(key) for key in queries.keys.tolist()]
        places = judged_places(judged, asked)
        self.queries = take(queries.matrix, np.array(places))
        self.grades = [judged[asked[place]] for place in places]
        check_documents(self.grades, self.names)

    def figures(self, index: Index) -> np.ndarray:
        """Return each query's nDCG, reciprocal rank and recall of its relevant documents."""
        hits = index.search(self.queries, self.k).keys.tolist()
        return figures([[self.names[row] for row in rows] for rows in hits], self.grades, self.k)

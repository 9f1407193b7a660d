"""A coreset: the few rows that best stand for all, each with the share that it stands for."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, field

import numpy as np

from .._core.accepted import VectorsLike
from .._core.blocks import sample_rows, take
from .._core.errors import InputError, notify, whole_number
from .._core.progress import track
from .._core.results import PrintedTable, Sheet, percent
from .finding import Finding
from .given import read_given
from .louvain import membership
from .study import Study, nearest

_ROUNDS = 12  # k-means runs this many rounds. More move the centres little, and are slower.
_POINTS_A_CENTRE = 200  # It is fitted on this many points a centre. More are steadier, and slower.
_MEASURED = 5000  # This many rows measure a random choice. More are steadier, and slower.
_PRINTED = 10  # This many rows are printed. More make the table longer.


@dataclass(frozen=True, eq=False)
class Coreset(Finding):
    """The rows that `coreset` chose. `report` draws them.

    Attributes
    ----------
    keys, weights : arrays of shape (count,)
        These are the chosen rows, and the share of all rows that each is the nearest to. The
        weights add up to 1, and the greatest comes first.
    labels : array of shape (n,)
        For each of the rows, this is the place in `keys` of the row that stands for it.
    distance, random_distance : float
        This is the mean distance from a row to the nearest chosen one, and to the nearest of as
        many random rows. Under cosine, a distance is 1 minus the similarity.
    metric : str
        The rows were compared by this metric.
    """

    keys: np.ndarray
    weights: np.ndarray
    labels: np.ndarray = field(repr=False)
    distance: float
    random_distance: float
    metric: str

    def _parts(self) -> list[str | PrintedTable]:
        pairs, count = (
            list(zip(self.keys.tolist(), self.weights.tolist(), strict=True)),
            len(self.labels),
        )
        cells = [
            (key, f"{round(share * count):,}", percent(share)) for key, share in pairs[:_PRINTED]
        ]
        sheet = Sheet("coreset", [{"key": key, "weight": share} for key, share in pairs])
        return [
            f"{len(pairs):,} of the {count:,} rows stand for all.",
            f"A row's nearest chosen row is {self.distance:.4g} away on average, by {self.metric}. "
            f"With as many random rows it would be {self.random_distance:.4g}.",
            PrintedTable(("key", "stands for", "share"), cells, sheet),
        ]


def coreset(
    vectors: VectorsLike,
    count: int | float,
    *,
    metric: str | None = None,
    standardize: bool = False,
) -> Coreset:
    """Choose the rows that best stand for all, such as those to label or to train on.

    They are the rows nearest to the centres of k-means. No two are equal, and the same input gives
    the same rows.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, d), a collection, or a path
        The rows are chosen from these.
    count : int or float
        This many rows are chosen, or this share of them if it is between 0 and 1.
    metric, standardize
        These are as `topics` takes them.

    Raises
    ------
    InputError
        If there are no rows, a value is not finite, or `count` is more than the rows.
    """
    given = read_given(vectors, metric, standardize, name="The vectors")
    if isinstance(count, numbers.Real) and 0 < float(count) < 1:
        count = max(1, round(float(count) * len(given.vectors)))
    if not isinstance(count, numbers.Integral) or int(count) < 1:
        raise InputError(
            f"count is {count!r}; expected a whole number, or a share between 0 and 1."
        )
    if (count := whole_number("count", count)) > len(given.vectors):
        raise InputError(f"count is {count:,}, but there are only {len(given.vectors):,} row(s).")
    study = Study.of(given)
    if count > (distinct := len(study.points)):
        notify(f"Only {distinct:,} of the rows are distinct, so just those are chosen.")
    chosen = np.arange(distinct) if count >= distinct else _nearest_to_centres(study, count)
    owners, distances = (a[:, 0] for a in nearest(take(study.points, chosen), study.points, 1))
    owners[chosen], distances[chosen] = np.arange(len(chosen)), 0
    weights = np.bincount(owners, study.counts) / len(given.vectors)
    order = np.argsort(-weights, kind="stable")
    return Coreset(
        given,
        study.keys_of(chosen[order]),
        weights[order],
        np.argsort(order)[owners][study.point_of],
        float(np.average(study.in_metric(distances), weights=study.counts)),
        _random_distance(study, len(chosen)),
        given.metric,
    )


def _nearest_to_centres(study: Study, count: int) -> np.ndarray:
    """Run k-means on the codes, and return the member of each cluster nearest to its centre."""
    rng = np.random.default_rng(0)
    codes = take(study.codes, sample_rows(len(study.codes), _POINTS_A_CENTRE * count, rng))
    centres = codes[sample_rows(len(codes), count, rng)]
    for _ in track(range(_ROUNDS), "Moving the centres", _ROUNDS):
        clusters = nearest(centres, codes, 1).near[:, 0]
        sizes = np.bincount(clusters)
        (used,) = sizes.nonzero()
        centres[used] = (membership(clusters) @ codes)[used] / sizes[used, None]
    clusters, distances = (a[:, 0] for a in nearest(centres, study.codes, 1))
    order = np.lexsort((distances, clusters))
    chosen = order[np.unique(clusters[order], return_index=True)[1]]
    distances[chosen] = -1  # The worst-served points take the places of any empty clusters.
    return np.union1d(chosen, np.argsort(-distances, kind="stable")[: count - len(chosen)])


def _random_distance(study: Study, count: int) -> float:
    some, asked = (
        take(study.points, study.point_of[sample_rows(len(study.point_of), size, seed)])
        for seed, size in ((1, count), (2, _MEASURED))
    )
    return float(study.in_metric(nearest(some, asked, 1).distances).mean())

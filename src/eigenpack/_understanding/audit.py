"""An audit of a set of rows: outliers, doubtful labels, duplicates and leaks."""

from __future__ import annotations

import math
import numbers

import numpy as np

from .._core.accepted import DeviceLike, LabelsLike, VectorsLike
from .._core.errors import InputError
from .._core.offloading import device_named, using_if_given
from .._geometry.classes import Classes, classes_of
from .._geometry.pairs import Side
from .doubts import Doubts, doubts
from .faults import Audit, Copy, Doubt, Outlier
from .given import Given, read_given
from .near_copies import EQUAL, earlier_copies, near_copy_radius
from .outliers import LISTED_FROM, Strangeness, strangeness
from .study import Study, nearest, placed

# A label is listed from this chance of being wrong. Less lists more right ones.
_DOUBTED_FROM = 0.2
_NEIGHBOURS = 3  # A listed row names this many of its neighbours.


def audit(
    vectors: VectorsLike,
    labels: LabelsLike | None = None,
    against: VectorsLike | None = None,
    *,
    threshold: float | None = None,
    metric: str | None = None,
    standardize: bool = False,
    device: DeviceLike = "cpu",
) -> Audit:
    """Find the outliers, the doubtful labels, the near duplicates, and the leaks into another set.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, d), a collection, or a path
        These rows are audited.
    labels : a column's name, a label for each row, a dict by key, or a path, optional
        These labels are judged. A row may lack one.
    against : Vectors, array of shape (m, d), a collection, or a path, optional
        A row that has a copy or a near copy among these, such as a test set, is a leak.
    threshold : float, optional
        Two rows are near copies from this cosine, or within this euclidean distance. By default it
        is chosen from the usual distance between neighbours.
    metric, standardize
        These are as `topics` takes them.
    device : str or torch.device
        With "cuda", the neighbours and the principal directions are found on a GPU.

    Raises
    ------
    InputError
        If there are no rows, a value is not finite, the labels are not one for each row or have
        only one class, or the other set is of another width or model.
    """
    place = device_named(device)
    given = read_given(vectors, metric, standardize, labels, name="The vectors")
    other = None if against is None else given.alike(against, labels, name="The other rows")
    every = Side(given.vectors, np.arange(len(given.vectors)))
    classes = None if labels is None else classes_of(labels, every)
    distance = None if threshold is None else _as_distance(threshold, given.metric)
    with using_if_given(place):
        return _audit(Study.of(given), given, classes, other, distance)


def _audit(
    study: Study, given: Given, classes: Classes | None, other: Given | None, distance: float | None
) -> Audit:
    if classes is not None and len(np.unique(study.point_of[classes.numbers >= 0])) < 2:
        raise InputError("The labelled rows are all equal, so no other row can judge a label.")
    radius = near_copy_radius(study.graph) if distance is None else study.between_points(distance)
    radius = max(radius, EQUAL)
    strange, judged = strangeness(study), classes and doubts(study, classes.numbers)
    limit = float(study.in_metric(np.array(radius))) if distance is None else distance
    return Audit(
        given,
        outliers=_outliers(study, strange),
        doubtful=_doubtful(study, classes, judged)
        if classes and judged and judged.is_informed
        else [],
        duplicates=_duplicates(study, radius),
        leaks=_leaks(study, other, radius) if other else [],
        keys=given.vectors.keys,
        outlier_scores=strange.scores[study.point_of],
        doubts=judged.chances if judged else None,
        wrong_share=judged.noise if judged and judged.is_informed else None,
        agreement=judged.agreement if judged else None,
        threshold=limit if given.metric == "euclidean" else 1 - limit,
        metric=given.metric,
        _classes=classes,
        _judged=judged,
        _other=other,
    )


def _as_distance(threshold: object, metric: str) -> float:
    value = float(threshold) if isinstance(threshold, numbers.Real) else math.nan
    if metric == "cosine" and 0 < value <= 1:
        return 1 - value
    if metric == "euclidean" and 0 <= value < math.inf:
        return value
    expected = "a cosine above 0 and at most 1" if metric == "cosine" else "a distance of 0 or more"
    raise InputError(
        f"threshold is {threshold!r}; expected {expected}, since the metric is {metric}."
    )


def _worst_first(is_listed: np.ndarray, badness: np.ndarray) -> np.ndarray:
    (rows,) = is_listed.nonzero()
    return rows[np.argsort(-badness[rows], kind="stable")]


def _outliers(study: Study, strange: Strangeness) -> list[Outlier]:
    scores = strange.scores[study.point_of]
    points = study.point_of[rows := _worst_first(scores >= LISTED_FROM, scores)]
    near = study.keys_of(study.graph.near[points, :_NEIGHBOURS])
    columns = study.vectors.keys[rows], *(figure[points] for figure in strange), near
    return [
        Outlier(key=key, score=score, distance=distance, residual=residual, neighbors=keys)
        for key, score, distance, residual, keys in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _doubtful(study: Study, classes: Classes, judged: Doubts) -> list[Doubt]:
    is_listed = (judged.chances >= _DOUBTED_FROM) & (judged.likeliest != classes.numbers)
    rows = _worst_first(is_listed, judged.chances)
    figures = study.vectors.keys, classes.numbers, judged.likeliest, judged.chances, judged.support
    near = study.keys_of(study.graph.near[study.point_of[rows], :_NEIGHBOURS]).tolist()
    return [
        Doubt(
            key=key,
            label=classes.names[label],
            likelier=classes.names[likelier],
            chance=chance,
            support=support,
            neighbors=keys,
        )
        for key, label, likelier, chance, support, keys in zip(
            *(each[rows].tolist() for each in figures), near, strict=True
        )
    ]


def _duplicates(study: Study, radius: float) -> list[Copy]:
    earlier, distances = (each[study.point_of] for each in earlier_copies(study.graph, radius))
    is_repeat = study.first_rows[study.point_of] != np.arange(len(earlier))
    earlier, distances = np.where(is_repeat, study.point_of, earlier), distances * ~is_repeat
    return _copies(study, earlier >= 0, study.keys_of(earlier), distances)


def _leaks(study: Study, other: Given, radius: float) -> list[Copy]:
    points = placed(study.space, other.vectors.matrix, np.arange(len(other.vectors)))
    near, distances = (each[study.point_of, 0] for each in nearest(points, study.points, 1))
    return _copies(study, distances <= radius, other.vectors.keys[near], distances)


def _copies(study: Study, is_copy: np.ndarray, of: np.ndarray, distances: np.ndarray) -> list[Copy]:
    distances = study.in_metric(np.where(distances <= EQUAL, 0, distances))
    rows = _worst_first(is_copy, -distances)
    columns = (each[rows].tolist() for each in (study.vectors.keys, of, distances))
    return [Copy(key=key, of=to, distance=far) for key, to, far in zip(*columns, strict=True)]

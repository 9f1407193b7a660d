"""nDCG, MRR and recall as trec_eval defines them, and the intervals of their means."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from .._core.accepted import JudgementsLike
from .._core.errors import InputError, listing, notify
from .._io.relevance import Judgements, read_judgements

Interval = tuple[float, float]


def as_judgements(given: JudgementsLike) -> Judgements:
    if isinstance(given, str | os.PathLike):
        return read_judgements(given)
    try:
        judged = {
            str(query): {str(document): float(grade) for document, grade in grades.items()}
            for query, grades in given.items()
        }
    except (AttributeError, TypeError, ValueError):
        judged = {}
    if not judged or not all(np.isfinite([*grades.values()]).all() for grades in judged.values()):
        raise InputError(
            "judgements must be the path of a TREC or BEIR file, or {query: {document: grade}}."
        )
    return judged


def judged_places(judged: Judgements, ids: Sequence[str]) -> list[int]:
    """Return the places, among the queries' `ids`, of those that have judgements."""
    if "0" not in judged and str(len(ids)) in judged and [*ids] == [*map(str, range(len(ids)))]:
        raise InputError(
            "The queries have no ids, and so are numbered from 0, but the judgements seem to "
            "number them from 1. Give the queries their ids."
        )
    check_ids("queries", judged, ids, "are left out")
    return [place for place, name in enumerate(ids) if name in judged]


def check_documents(grades: Sequence[Mapping[str, float]], names: Collection[str]) -> None:
    """Check that the documents which some queries' `grades` judge are among `names`."""
    check_ids(
        "documents", {name for each in grades for name in each}, names, "count as never found"
    )


def check_ids(what: str, ids: Collection[str], keys: Collection[str], fate: str) -> None:
    """Raise InputError if none of the judged `ids` is among `keys`, and notify if some are not."""
    absent = sorted(set(ids) - set(keys))
    if len(absent) == len(ids):
        raise InputError(
            f"None of the judged {what}, such as {listing(absent, 3)}, is among the keys, "
            f"which are such as {listing(keys, 3)}. Give the {what} those ids as keys."
        )
    if absent:
        notify(f"{len(absent):,} judged {what} are not there, and {fate}: {listing(absent)}.")


def figures(
    hits: Sequence[Sequence[str | None]], grades: Sequence[Mapping[str, float]], k: int
) -> np.ndarray:
    """Return each query's nDCG, reciprocal rank and recall at k, in the shape (3, queries)."""
    out = np.zeros((3, len(grades)))
    for query, (found, graded) in enumerate(zip(hits, grades, strict=True)):
        gains = np.maximum([graded.get(name or "", 0.0) for name in found[:k]], 0)
        if gains.any():
            relevant = sorted((grade for grade in graded.values() if grade > 0), reverse=True)
            ndcg = _discounted(gains) / _discounted(np.array(relevant[:k]))
            places = np.flatnonzero(gains)
            out[:, query] = ndcg, 1 / (1 + places[0]), len(places) / len(relevant)
    return out


def _discounted(gains: np.ndarray) -> float:
    return float((gains / np.log2(np.arange(len(gains)) + 2)).sum())


def mean_and_interval(values: np.ndarray, least: float = 0.0) -> tuple[float, Interval]:
    """Return the mean and its 95% Student's t interval, clipped to between `least` and 1."""
    mean, count = float(values.mean()), len(values)
    reach = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5) if count > 1 else 2.0
    if mean and not np.ptp(values):  # The next value may still differ, by the rule of three.
        reach = 3 / count
    return mean, (max(least, mean - reach), min(1.0, mean + reach))

"""A permutation test of whether two sets of points differ, and a measure of how much."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .louvain import links_of
from .regions import core_of, soft_regions
from .study import Study

_SHUFFLES = 999  # The sides are shuffled this many times, so the least p-value is 0.001.
_AT_ONCE = 50  # This many shuffles are held at once. More take more memory.
_COMPONENTS = 64  # The means are compared along this many principal directions.
_FOLDS = 5  # A classifier is tested on each of this many parts, after learning from the rest.
_REGION_LEVEL = 0.05  # Chance alone gives a changed region this often.
_LEAST_FREE = 0.7  # A region is listed if this share of it is in no surer one. Less lists variants.
_SHIFT_WEIGHT = 0.5  # In choosing its examples, the shift counts this much beside the regions.
_FLOOD = 20  # A point with this many rows counts in the size by itself,
_SURE_FLOOD = 3  # if its share has changed by this many standard errors.
_SURE = 2  # A measured size is lessened by this many standard errors, so that noise gives none.


class ChangedRegion(NamedTuple):
    points: np.ndarray  # those that show the change best come first
    has_grown: bool


class Difference(NamedTuple):
    p_value: float
    size: float  # an estimate, from below, of the total variation distance
    regions: list[ChangedRegion]  # No two overlap.


def difference(study: Study, points: np.ndarray, is_new: np.ndarray) -> Difference:
    """Compare the two sides of some rows. `points` and `is_new` have an entry for each row.

    Four statistics are taken: the largest change in a region's share, the change over all regions,
    the shift of the mean, and how much neighbours share a side. The most extreme of them is ranked
    among the most extreme of each shuffle, so the p-value is exact.
    """
    count, rng = len(study.points), np.random.default_rng(0)
    signs = np.where(is_new, 1 / is_new.sum(), -1 / (~is_new).sum()).astype(np.float32)
    parts = np.ones(len(points), np.float32), (points, np.arange(len(points)))
    gather, counts = (
        sparse.csr_array(parts, (count, len(points))),
        np.bincount(points, minlength=count),
    )
    links = links_of(study.graph.near).astype(np.float32)
    near, axes = (
        links + 2 * sparse.eye_array(count, dtype=np.float32),
        _whitened(study.codes, points),
    )
    regions, unit = soft_regions(study), float(np.linalg.norm(signs))
    shares = (counts / len(points)).astype(np.float32)
    regions -= shares @ regions
    regions /= np.maximum(np.sqrt(shares @ regions**2), 1e-3) * unit

    def statistics(sides: np.ndarray) -> np.ndarray:
        weights = gather @ sides.T
        changes, shifts = np.abs(regions.T @ weights), axes.T @ weights
        alike = np.einsum("ij,ij->j", weights, near @ weights)
        return np.stack([changes.max(axis=0), (changes**2).sum(0), (shifts**2).sum(0), alike])

    batches = np.array_split(np.arange(_SHUFFLES), -(-_SHUFFLES // _AT_ONCE))
    shuffled = (rng.permuted(np.tile(signs, (len(batch), 1)), axis=1) for batch in batches)
    found = np.hstack([statistics(signs[None]), *map(statistics, shuffled)])
    spreads = np.maximum(found.std(axis=1), 1e-4 * np.abs(found).max(axis=1) + 1e-6 * unit**2)
    extremes = ((found - found.mean(axis=1, keepdims=True)) / spreads[:, None]).max(axis=0)
    weights = gather @ signs
    variances = unit**2 * shares * (1 - shares)
    bar = float(np.quantile(found[0], 1 - _REGION_LEVEL)) + 0.01
    changed = _changed(regions, weights, variances, bar, axes @ (weights @ axes))
    moves = np.array([weights[each.points].sum() for each in changed])
    is_flood = np.abs(weights) > _SURE_FLOOD * np.sqrt(variances)
    size = max(
        *(
            np.maximum(side * each, 0).sum()
            for side in (-1, 1)
            for each in (moves, weights[is_flood & (counts >= _FLOOD)])
        ),
        _separation((links @ weights)[points], is_new),
        _separation(_along_the_shift(axes[points], signs, rng), is_new),
    )
    return Difference(float((extremes >= extremes[0] - 0.01).mean()), min(float(size), 1), changed)


def _changed(
    regions: np.ndarray, weights: np.ndarray, variances: np.ndarray, bar: float, shift: np.ndarray
) -> list[ChangedRegion]:
    """Return the cores of the regions whose change is past `bar`, the surest first.

    `regions` are scaled so that their products with `weights` are changes in standard errors.
    `variances` are those of each point's weight, and `shift` is how far along the mean's shift it
    lies. Within a core, all the regions and that shift say which points show the change best.
    """
    changes, is_free, found = regions.T @ weights, np.ones(len(regions), bool), []
    for number in np.argsort(-np.abs(changes), kind="stable")[
        : np.count_nonzero(np.abs(changes) > bar)
    ]:
        core = core_of(regions[:, number])
        (own,) = (core & is_free).nonzero()
        move = weights[own].sum() * np.sign(changes[number])
        if len(own) > _LEAST_FREE * core.sum() and move > _SURE * np.sqrt(variances[own].sum()):
            is_free[own] = False
            way = np.sign(changes[number])
            leaning = regions @ np.maximum(way * changes, 0) ** 3
            leaning = leaning / leaning.std() + _SHIFT_WEIGHT * way * shift / (shift.std() or 1)
            found.append(
                ChangedRegion(own[np.argsort(-leaning[own], kind="stable")], bool(way > 0))
            )
    return found


def _whitened(codes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the leading principal components of those points, for all, at unit variance."""
    centred = codes - codes[points].mean(axis=0, dtype=np.float64)
    values, axes = linalg.eigh(centred[points].T @ centred[points] / len(points))
    kept = np.flatnonzero(values > 1e-10 * values[-1])[-_COMPONENTS:]
    return np.asarray(centred @ (axes[:, kept] / np.sqrt(values[kept])), np.float32)


def _along_the_shift(codes: np.ndarray, signs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's place along the line between the two means of the other folds' rows."""
    folds, places = rng.permutation(len(codes)) % _FOLDS, np.empty(len(codes))
    for fold in range(_FOLDS):
        shift = signs[folds != fold] @ codes[folds != fold]
        old, new = (np.maximum(side * signs, 0) @ codes @ shift for side in (-1, 1))
        places[folds == fold] = codes[folds == fold] @ shift - (old + new) / 2
    return places


def _separation(scores: np.ndarray, is_new: np.ndarray) -> float:
    """Return how much more often a new row has a positive score than an old one, less the noise."""
    new, old = (scores[side] > 0 for side in (is_new, ~is_new))
    error = np.sqrt(new.var() / len(new) + old.var() / len(old))
    return float(new.mean() - old.mean() - _SURE * error)

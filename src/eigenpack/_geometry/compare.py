"""Comparison of two embeddings of the same keys, allowing for rotations and other maps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from .._codec.space import METRICS
from .._core.accepted import VectorsLike
from .._core.errors import InputError, one_of, whole_number
from .._core.keys import Key
from .._core.results import PrintedTable, Result, Sheet, Shown, percent, short
from .._io import as_vectors
from .._linear.moments import swamping
from .maps import Joint, isometry_error, unexplained, whitener
from .movement import Move, movement_between
from .neighbours import Neighbours, neighbours, query_places
from .pairs import MAX_NEIGHBOURS, all_rows, joint_moments, matched
from .scaling import standardised

# Each family of maps allows these changes. The narrowest family comes first.
ALLOWED = {
    "identity": "no change",
    "orthogonal": "a rotation",
    "rigid": "a rotation and a shift",
    "scaled": "a rotation, a shift and one scale",
    "cosine": "a rotation and each vector's length",
    "affine": "a linear map and a shift",
}
# These three are shares of the variance left unexplained. Higher ones call more spaces the same.
_ROUNDING = 1e-6  # Up to this share, the error is only rounding.
_SAME = 1e-3  # Up to this share, two spaces are called the same.
_NEARLY = 0.05  # Up to this share, they are called nearly the same.
_SUSPECTS = 200  # The keys that moved most are searched too. More miss fewer, at a search each.
_CHANGED = 20  # This many changed keys are returned. More make the result longer.
_LISTED = 10  # This many of them are printed. More make the table longer.
_NAMED = 3  # A cell names this many neighbours. More make the table wider.
_KEPT_BY = {"rigid": "euclidean", "scaled": "euclidean", "cosine": "cosine"}  # by family
_SHARED_ANGLE = 30  # Both spaces hold a direction within this many degrees. Wider counts more.
_KEYS_A_DIRECTION = 10  # With fewer keys a map fits noise. More would warn on sound comparisons.


class Change(TypedDict):
    key: Key
    overlap: float
    lost: list[Key]
    gained: list[Key]


@dataclass(frozen=True)
class ShownComparison(Shown):
    overlaps: np.ndarray  # for each sampled key, the share of neighbours in common


@dataclass(frozen=True, eq=False)
class Comparison(Result):
    """A Comparison says how two spaces differ on their `count` shared keys.

    A rotation here may include a reflection.

    Attributes
    ----------
    verdict : str
        This says in plain words how the two are related.
    family : str or None
        This is the narrowest family of maps under which they are the same, or nearly.
    residuals : dict
        Each family has the squared error of its best map, as a share of the second space's
        variance, or None if it is not defined for these vectors. "affine" has the worse of its two
        directions.
    cka : float
        The linear centred kernel alignment is 1 for the same shape, and near 0 for unrelated ones.
    angles : list of float
        These are the principal angles, in degrees, between the spans of the two sets of centred
        coordinates. An angle of 0 is a direction that both hold.
    overlap : float
        The spaces agree on this share of a key's `k` nearest neighbours, over `query_count` keys.
    changed : list of dict
        These keys' neighbours changed most. Each dict has the `key`, its `overlap`, and the
        neighbours that it `lost` and `gained`. If most rows are equal, only others are listed.
    equal : int
        This many keys have the same vector in both, but for rounding.
    keys, movement : arrays of shape (count,)
        These are the shared keys, and how far each has moved. 1 is the usual distance of a row from
        the mean. Unless most rows are equal, the first space is mapped onto the second beforehand.
    moved : list of dict
        These keys moved unusually far, furthest first. Each has a `key` and a `distance`.
    unshared : (int, int)
        Each space has this many keys that the other lacks.
    fitting_metric, fitting_overlap : str and float, or None
        If the maps of `family` do not preserve `metric`, these are a metric that they do preserve,
        and the overlap by that metric.
    """

    count: int
    unshared: tuple[int, int]
    widths: tuple[int, int]
    verdict: str
    family: str | None
    residuals: dict[str, float | None]
    cka: float
    angles: list[float]
    metric: str
    k: int
    query_count: int
    overlap: float
    changed: list[Change]
    _overlaps: np.ndarray = field(repr=False)
    equal: int
    moved: list[Move]
    keys: np.ndarray = field(repr=False)
    movement: np.ndarray = field(repr=False)
    _swamping: str | None = field(repr=False)
    fitting_metric: str | None = None
    fitting_overlap: float | None = None

    def __eigenpack_shown__(self) -> ShownComparison:
        return ShownComparison(self._findings(), self._tables(), self._overlaps)

    def _findings(self) -> list[str]:
        first, second = self.unshared
        left_out = f" ({first:,} of the first and {second:,} of the second are left out)"
        left_out = left_out if first or second else ""
        sampled = self.query_count < self.count
        some = f", on a sample of {self.query_count:,} keys" if sampled else ""
        shared = sum(angle < _SHARED_ANGLE for angle in self.angles)
        lines = [
            f"On their {self.count:,} shared keys{left_out}, the two are {self.verdict}.",
            f"They agree on {percent(self.overlap)} of each key's {self.k} nearest neighbours by "
            f"{self.metric}{some}.",
            f"Linear CKA is {self.cka:.3f}, where 1 is the same shape. {shared:,} of their "
            f"{len(self.angles):,} principal angles are under {_SHARED_ANGLE}°.",
        ]
        if self.fitting_overlap is not None:
            cause = "a change of lengths" if self.family == "cosine" else "a shift"
            kept = "all" if self.fitting_overlap == 1 else f"{percent(self.fitting_overlap)} of the"
            measure = {"cosine": "cosine", "dot": "the dot product"}.get(self.metric, "distance")
            lines.insert(
                2,
                f"That is because {measure} does not survive {cause}. By the metric "
                f"{self.fitting_metric!r}, {kept} neighbours are kept.",
            )
        if self._swamping:
            lines.append(
                f"{self._swamping} It swamps the rest in every figure here. If the columns are in "
                "different units, compare with standardize=True (--standardize)."
            )
        if self.count < _KEYS_A_DIRECTION * max(self.widths):
            lines.append(
                f"With so few keys for {max(self.widths):,} directions, the rotations, CKA and "
                "angles make any two spaces look alike. Trust the neighbours."
            )
        if any(value is not None and value > 1 for value in self.residuals.values()):
            lines.append(
                "Over 100% unexplained means that such a map lands further from the second "
                "vectors than their own mean does: the two lie apart, or differ in size."
            )
        if len(self.moved) > _LISTED:
            lines.append(
                f"The {_LISTED} keys that moved most are listed. `movement` has every key."
            )
        listed = min(_LISTED, len(self.changed))
        if listed and (more := int(np.count_nonzero(self._overlaps < 1)) - listed) > 0:
            least = "At least " if sampled else ""
            lines.append(
                f"{least}{more:,} more keys changed neighbours, beside the {listed} listed."
            )
        return lines

    def _tables(self) -> list[PrintedTable]:
        allowed = ALLOWED | {"affine": f"{ALLOWED['affine']}, the worse way"}
        left = [
            (allowed[name], percent(value))
            for name, value in self.residuals.items()
            if value is not None
        ]
        rows = [
            (short(row["key"]), f"{row['overlap']:.0%}", _named(row["lost"]), _named(row["gained"]))
            for row in self.changed[:_LISTED]
        ]
        shares = [{"allowing": name, "unexplained": v} for name, v in self.residuals.items()]
        moved = [(*row.values(),) for row in self.moved[:_LISTED]]
        tables = (
            PrintedTable(
                ("allowing", "variance left unexplained"), left, Sheet("residuals", shares)
            ),
            PrintedTable(("moved most", "distance"), moved, Sheet("moved keys", self.moved)),
            PrintedTable(
                ("changed most", "kept", "lost", "gained"),
                rows,
                Sheet("changed keys", self.changed),
            ),
        )
        return [table for table in tables if table.rows]

    def _parts(self) -> list[str | PrintedTable]:
        parts: list[str | PrintedTable] = [*self._findings()]
        for table in self._tables():
            parts += ["", table]
        return parts


def _named(keys: list[Key]) -> str:
    names = ", ".join(short(key, 24) for key in keys[:_NAMED])
    return f"{names} and {len(keys) - _NAMED} more" if len(keys) > _NAMED else names


def compare(
    a: VectorsLike,
    b: VectorsLike,
    *,
    metric: str = "cosine",
    k: int = 10,
    standardize: bool = False,
) -> Comparison:
    """Compare two sets of vectors, key by key. Their widths may differ.

    Parameters
    ----------
    a, b : Vectors, arrays, indexes or paths
        Their shapes are (n, d) and (m, e). Without keys, rows are matched by position.
    metric : "cosine", "dot" or "euclidean"
        Neighbours are found by this metric.
    k : int
        This many nearest neighbours of each key are compared.
    standardize : bool
        First centre each column and scale it to unit variance. If the two are of one width, the
        first's means and deviations serve for both, so that equal rows stay equal.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If the two share under 2 keys, differ in length without keys, are over 8,192 wide or hold
        a value that is not finite; if all of one's rows are equal; or for a bad metric or k.
    """
    one_of("metric", metric, METRICS)
    k = whole_number("k", k, most=MAX_NEIGHBOURS)
    first = all_rows(as_vectors(a), "The first vectors")
    first, second = matched(first, all_rows(as_vectors(b), "The second vectors"))
    if standardize:
        like = first if first.width == second.width else second
        first, second = standardised(first, first), standardised(second, like)
    joint = Joint(joint_moments(first, second), first.width)
    source, across, target = joint.scatters()
    for name, scatter, mean in zip(("first", "second"), (source, target), joint.means, strict=True):
        if scatter.trace() <= 1e-26 * len(first) * (mean @ mean):  # That much is only rounding.
            raise InputError(f"The {name} vectors are all equal, so they have no shape to compare.")
    ways = (
        unexplained(source, across, target, len(first)),
        unexplained(target, across.T, source, len(first)),
    )
    residuals = _residuals(joint, Joint(joint_moments(first, second, unit=True), first.width), ways)
    cosines = np.linalg.svd(whitener(source).T @ across @ whitener(target), compute_uv=False)

    sample = query_places(len(first))
    movement = movement_between(first, second, joint)
    suspects = np.argsort(-movement.distances, kind="stable")[:_SUSPECTS]
    asked = np.concatenate([sample, np.setdiff1d(suspects, sample)])
    before, after = (neighbours(side, metric, asked, k) for side in (first, second))
    overlaps, (verdict, family) = _overlaps(before, after), _verdict(residuals, ways)
    keys = (second if first.vectors.labels.keys is None else first).keys()
    equal = int(movement.is_equal.sum())
    if movement.is_in_place and equal < len(first):
        verdict = f"equal in {equal:,} rows, and different in {len(first) - equal:,}"
    is_listed = ~movement.is_equal[asked] | (not movement.is_in_place)
    fitting, kept = _KEPT_BY.get(family or "", metric), None
    if fitting != metric and overlaps.min() < 1:
        by_fitting = (neighbours(side, fitting, sample, k) for side in (first, second))
        kept = float(_overlaps(*by_fitting).mean())
        kept = kept if kept > overlaps[: len(sample)].mean() else None
    return Comparison(
        len(first),
        (len(first.vectors) - len(first), len(second.vectors) - len(first)),
        (first.width, second.width),
        verdict,
        family,
        residuals,
        min(1.0, float((across**2).sum() / np.linalg.norm(source) / np.linalg.norm(target))),
        np.degrees(np.arccos(np.minimum(cosines, 1))).tolist(),
        metric,
        before.truth.k,
        len(sample),
        float(overlaps[: len(sample)].mean()),
        _most_changed(before, after, np.where(is_listed, overlaps, 1)),
        overlaps[: len(sample)],
        equal,
        movement.furthest(keys),
        keys,
        movement.distances,
        swamping(first.vectors.origin.features, source.diagonal()),
        None if kept is None else fitting,
        kept,
    )


def _overlaps(before: Neighbours, after: Neighbours) -> np.ndarray:
    """Return each query's share of common neighbours. A tie in either space counts as agreement."""
    return np.asarray(np.maximum(before.kept_by(after), after.kept_by(before)))


def _residuals(
    joint: Joint, unit: Joint, errors: tuple[float | None, ...]
) -> dict[str, float | None]:
    source, across, target = joint.scatters()
    source_mean, target_mean = joint.means
    identity = None
    if source.shape == target.shape:
        apart = joint.moments.count * ((source_mean - target_mean) ** 2).sum()
        identity = max(0.0, float((source + target - 2 * across).trace() + apart)) / joint.spread
    has_directions = unit.spread > 1e-12 * unit.moments.count
    return {
        "identity": identity,
        "orthogonal": isometry_error(joint, centred=False) / joint.spread,
        "rigid": isometry_error(joint, centred=True) / joint.spread,
        "scaled": isometry_error(joint, centred=True, scaled=True) / joint.spread,
        "cosine": isometry_error(unit, centred=False) / unit.spread if has_directions else None,
        "affine": None if None in errors else max(way or 0.0 for way in errors),
    }


def _verdict(
    residuals: dict[str, float | None], ways: tuple[float | None, ...]
) -> tuple[str, str | None]:
    """Return a phrase that says how the spaces relate, and the family of maps that relates them.

    `residuals` has each family's share of unexplained variance, and `ways` has that of the best
    affine map in each direction. The narrowest family within twice the least error is named. The
    family is None if none fits well.
    """
    known = {name: value for name, value in residuals.items() if value is not None}
    enough = max(2 * min(known.values()), _ROUNDING)
    family = next((name for name, value in known.items() if value <= min(enough, _NEARLY)), None)
    if family is not None:
        words = "the same" if known[family] <= _SAME else "nearly the same"
        return words + ("" if family == "identity" else f" up to {ALLOWED[family]}"), family
    for way, (made, given) in zip(ways, (("second", "first"), ("first", "second")), strict=True):
        if way is not None and way <= _SAME:
            return f"related: the {made} is a linear map of the {given} that drops some of it", None
    if "affine" in known:
        left = percent(known["affine"])
        return f"different: even a linear map leaves {left} of the variance unexplained", None
    return "different by more than a rotation", None


def _most_changed(before: Neighbours, after: Neighbours, overlaps: np.ndarray) -> list[Change]:
    named = after.side if before.side.vectors.labels.keys is None else before.side
    changed: list[Change] = []
    count = min(_CHANGED, np.count_nonzero(overlaps < 1))
    for query in np.argsort(overlaps, kind="stable")[:count]:
        old, new = before.places[query], after.places[query]
        changed.append(
            {
                "key": named[before.asked[[query]]].keys().item(),
                "overlap": float(overlaps[query]),
                "lost": named[old[~np.isin(old, new)]].keys().tolist(),
                "gained": named[new[~np.isin(new, old)]].keys().tolist(),
            }
        )
    return changed

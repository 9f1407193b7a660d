"""The result of `audit`, and the way that it prints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from .._core.accepted import Json
from .._core.keys import Key
from .._core.results import PrintedTable, Sheet, percent
from .._geometry.classes import Classes
from .._io.naming import LABEL_NAMES, usual_column
from .doubts import Doubts
from .finding import Finding, ShownFinding
from .given import Given
from .outliers import FEWEST_POINTS

_PRINTED = 5  # This many rows of each list are printed. More make the tables longer.


class Outlier(TypedDict):
    key: Key
    score: float
    distance: float
    residual: float
    neighbors: list[Key]


class Doubt(TypedDict):
    key: Key
    label: Json
    likelier: Json
    chance: float
    support: float
    neighbors: list[Key]


class Copy(TypedDict):
    key: Key
    of: Key
    distance: float


@dataclass(frozen=True)
class ShownAudit(ShownFinding):
    classes: Classes | None
    other: Given | None


@dataclass(frozen=True, eq=False)
class Audit(Finding):
    """The faults that `audit` found. Each list has the worst first, and `report` shows them.

    Attributes
    ----------
    outliers : list of dict
        Each has a `key`, its `score`, and its nearest `neighbors`. Its `distance` to its neighbours
        and the `residual` that a PCA leaves of it are multiples of the median row's.
    doubtful : list of dict
        Each has a `key`, its `label`, the `likelier` one, the `chance` that the label is wrong, the
        label's `support` as a share of the neighbours, and the nearest `neighbors`.
    duplicates, leaks : list of dict
        Each has a `key`, the key that it is a copy `of`, and their `distance`, which under cosine
        is 1 minus the similarity. A duplicate's match is an earlier row, and a leak's is in the
        other set.
    keys, outlier_scores, doubts : arrays of shape (n,)
        These are every row's key, score and chance of a wrong label. A row without a label has a
        chance of NaN, and `doubts` is None if no labels were given.
    wrong_share, agreement : float or None
        An estimated `wrong_share` of the labels are wrong. The other rows predict a label in the
        share `agreement` of the rows. If that is near chance, no label is doubted.
    threshold, metric
        Two rows were near copies from this cosine, or within this euclidean distance.
    """

    outliers: list[Outlier]
    doubtful: list[Doubt]
    duplicates: list[Copy]
    leaks: list[Copy]
    keys: np.ndarray = field(repr=False)
    outlier_scores: np.ndarray = field(repr=False)
    doubts: np.ndarray | None = field(repr=False)
    wrong_share: float | None
    agreement: float | None
    threshold: float
    metric: str
    _classes: Classes | None = field(repr=False)
    _judged: Doubts | None = field(repr=False)
    _other: Given | None = field(repr=False)

    def __eigenpack_shown__(self) -> ShownAudit:
        shown = super().__eigenpack_shown__()
        return ShownAudit(shown.lines, shown.tables, shown.given, self._classes, self._other)

    def _parts(self) -> list[str | PrintedTable]:
        near = "a cosine of at least" if self.metric == "cosine" else "a distance of at most"
        near = f"or nearly, with {near} {self.threshold:.4g}"
        if not self.threshold or (self.threshold > 1 - 1e-9 and self.metric == "cosine"):
            near = "exactly"
        outliers = f"{_some(self.outliers, 'outlier')} far from the other rows."
        if len(self.keys) < FEWEST_POINTS:
            outliers = f"Outliers cannot be told among fewer than {FEWEST_POINTS} rows."
        parts: list[str | PrintedTable] = [
            f"{len(self.keys):,} row(s) were audited, by {self.metric}.",
            *self._on_labels(),
            *_table("doubtful labels", self.doubtful, "label", "likelier", "chance", "support"),
            outliers,
            *_table("outliers", self.outliers, "score", "distance", "residual"),
            f"{_some(self.duplicates, 'row')} the same as an earlier one, {near}.",
            *_table("duplicates", self.duplicates, "of", "distance"),
        ]
        if self._other is not None:
            matched = len({leak["of"] for leak in self.leaks})
            parts.append(
                f"{_some(self.leaks, 'row')} also in the other set, as {matched:,} "
                f"of its {len(self._other.vectors):,} rows."
            )
        return [*parts, *_table("leaks", self.leaks, "of", "distance")]

    def _on_labels(self) -> list[str]:
        if (judged := self._judged) is None:
            name = usual_column(self._given.vectors, LABEL_NAMES)
            return [f"To judge the labels too, pass labels={name!r} (--labels)."] if name else []
        count = np.count_nonzero(~np.isnan(judged.chances))
        predicted = f"The other rows predict {percent(judged.agreement)} of the {count:,} labels."
        if not judged.is_informed:
            return [
                f"{predicted} That is little better than always guessing one class "
                f"({percent(judged.blind)}), so these vectors can say little about which are wrong."
            ]
        wrong = f" About {percent(judged.noise)} of all seem to be wrong." if self.doubtful else ""
        return [f"{_some(self.doubtful, 'label')} doubtful. {predicted}{wrong}"]


def _some(found: Sequence[object], noun: str) -> str:
    return f"{len(found):,} {noun}s are" if len(found) > 1 else f"{len(found) or 'No'} {noun} is"


def _table(name: str, found: Sequence[Mapping[str, Json]], *columns: str) -> list[PrintedTable]:
    def cell(row: Mapping[str, Json], column: str) -> object:
        if column in ("chance", "support"):
            return percent(row[column])
        return f"{row[column]:.4g}" if isinstance(row[column], float) else row[column]

    rows = [[cell(row, column) for column in ("key", *columns)] for row in found[:_PRINTED]]
    return [PrintedTable(("key", *columns), rows, Sheet(name, found))] if rows else []

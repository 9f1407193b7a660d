"""A fitted PCA as an analyst reads it: the variance table, main features, and varimax."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._core.errors import listing
from .._core.keys import Key
from .._core.results import PrintedTable, Result, printable, short
from .ends import Ends
from .imputer import Imputation
from .solvers import signed

_MOST_ROWS = 30  # A table of more components than this is shortened when it is printed.
_FIRST_ROWS = 25  # A shortened table shows this many components, and then the last one.
_GAPPY_COLUMNS = 8  # This many columns with missing cells are named.
_MAIN_FACTOR = 3  # A main feature is within this factor of the largest. More lists more features.
_MOST_SWEEPS = 200  # Varimax stops after this many sweeps. More take longer on hard cases.
_SETTLED_ANGLE = 1e-8  # Varimax stops when no angle is larger. Less gives more digits.


@dataclass(frozen=True)
class PCASummary(Result):
    """A PCASummary says how much variance a PCA keeps and loses, and how many numbers it stores.

    Attributes
    ----------
    count, width : int
        The PCA was fitted on this many rows (n) and columns (d).
    variances, shares : list of float
        These are the variance of each of the k components, and its share of the total.
    main_features : list of dict
        Each component has the names and values of its few largest loadings.
    kept, error : float
        These are the share of the variance that is kept, and the total squared error that is left.
    numbers_stored, numbers_original : int
        The codes, components and mean are k(n + d) + d numbers, and scales are d more. The rows are
        nd numbers.
    saves : bool
        This says whether `numbers_stored` is less than `numbers_original`.
    dropped : list
        These are the keys, index labels or numbers of the rows that missing="drop" left out.
    imputation : Imputation or None
        With missing="impute", this has the model's `rank`, and its `error` beside the
        `error_of_means`.
    centered : bool
        If this is False, the variances are mean squares about the origin.
    ends : list of dict
        If the rows had texts, each of the first components has its `lowest` and `highest` few.
        They are not saved with the model.
    gaps : dict
        Each column that had missing cells has their number.
    """

    count: int
    width: int
    variances: list[float]
    shares: list[float]
    main_features: list[dict[str, float]]
    kept: float
    error: float
    numbers_stored: int
    numbers_original: int
    saves: bool
    dropped: list[Key] = field(default_factory=list)
    imputation: Imputation | None = None
    centered: bool = True
    ends: list[Ends] = field(default_factory=list)
    gaps: dict[str, int] = field(default_factory=dict)

    def _parts(self) -> list[str | PrintedTable]:
        features, meaning = list(map(signed_names, self.main_features)), "main features"
        if self.ends:
            meaning = "from its lowest text to its highest"
            features = [_from_end_to_end(each) for each in self.ends]
            features += [""] * (len(self.shares) - len(features))
        rows = zip(self.variances, self.shares, np.cumsum(self.shares), features, strict=True)
        cells = [
            (f"pc{i}", f"{v:.5g}", f"{s:.1%}", f"{c:.1%}", f)
            for i, (v, s, c, f) in enumerate(rows, 1)
        ]
        subject = "1 component keeps" if len(cells) == 1 else f"{len(cells):,} components keep"
        if len(cells) > _MOST_ROWS:
            cells = [*cells[:_FIRST_ROWS], ("...",) * 5, cells[-1]]
        verdict, whole = "no saving", "variance" if self.centered else "squared lengths"
        if self.saves:
            verdict = f"a saving of {1 - self.numbers_stored / self.numbers_original:.0%}"
        return [
            PrintedTable(("component", "variance", "share", "so far", meaning), cells),
            f"{subject} {self.kept:.1%} of the {whole} of {self.count:,} rows of "
            f"{self.width:,} features; the total squared error is {self.error:.5g}.",
            f"That is {self.numbers_stored:,} numbers for {self.numbers_original:,}: {verdict}.",
            *self._on_gaps(),
        ]

    def _on_gaps(self) -> list[str]:
        most = sorted(self.gaps.items(), key=lambda item: -item[1])
        named = [f"{short(name, 30)} ({count:,})" for name, count in most[:_GAPPY_COLUMNS]]
        more = f", and {len(most) - len(named):,} more" if len(most) > len(named) else ""
        lines = [f"Cells are missing in {', '.join(named)}{more}."] if most else []
        if self.dropped:
            keys = printable(listing(self.dropped, 10))
            return [
                *lines,
                f"{len(self.dropped):,} row(s) with missing values were dropped: {keys}.",
            ]
        return [*lines, str(self.imputation)] if self.imputation and self.imputation.cells else []


def _from_end_to_end(ends: Ends) -> str:
    return f"“{short(ends['lowest'][0], 44)}” to “{short(ends['highest'][0], 44)}”"


def signed_names(main: dict[str, float]) -> str:
    return ", ".join(f"{printable(name)} {value:+.3g}" for name, value in main.items())


def main_features(loadings: np.ndarray, names: list[str], most: int = 4) -> list[dict[str, float]]:
    """Return the names and values of the `most` largest entries in each column of `loadings`.

    Entries under a third of the column's largest are left out.
    """
    found = []
    for column in loadings.T:
        order = np.argsort(-np.abs(column).round(9), kind="stable")[:most]
        large = [i for i in order if _MAIN_FACTOR * abs(column[i]) >= abs(column[order[0]])]
        found.append({names[i]: float(column[i]) for i in large})
    return found


def varimax(loadings: np.ndarray, normalize: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the loadings after Kaiser's varimax rotation, and the rotation.

    Each pair of columns is rotated by its best angle, in sweeps, until no pair moves. If
    `normalize` is True, the angles are chosen with each row scaled to unit length.
    """
    row_lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    lengths = row_lengths if normalize else np.abs(loadings).max()
    width, rank = loadings.shape
    both = np.vstack([loadings / np.where(lengths > 0, lengths, 1), np.eye(rank)]).T.copy()
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for first, second in zip(*np.triu_indices(rank, 1), strict=True):
            pair = both[first] + 1j * both[second]
            squares = pair[:width] ** 2
            moment = (squares**2).sum() - squares.sum() ** 2 / width
            angle = float(np.angle(moment)) / 4 if abs(moment) > 1e-12 else 0.0
            pair *= np.exp(-1j * angle)
            both[first], both[second], largest = pair.real, pair.imag, max(largest, abs(angle))
        if largest < _SETTLED_ANGLE:
            break
    turned = loadings @ both[:, width:].T
    order = np.argsort(-(turned**2).sum(axis=0), kind="stable")
    tidy = signed(turned.T[order]).T
    flips = np.where((tidy * turned[:, order]).sum(axis=0) < 0, -1, 1)
    return tidy, both[:, width:].T[:, order] * flips

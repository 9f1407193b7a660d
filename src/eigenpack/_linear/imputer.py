"""Filling missing values (gaps) from a regularised model of low rank.

The model is probabilistic PCA of the standardised columns, fitted by expectation-maximisation. Its
rank is chosen by hiding known cells, and measuring how well they are predicted.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._core.accepted import Json
from .._core.blocks import sample_rows, spans
from .._core.container import Arrays
from .._core.progress import track
from .._core.results import PrintedTable, Result
from .moments import CONSTANT
from .rows import Frame

_RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # Trying more ranks would take longer.
_PRIORS = (8.0, 2.0, 0.0)  # Each acts as this many uncorrelated rows. More regularise harder.
_SHORT = 1000  # Past this many rows, the priors differ too little to try them all.
_PATIENCE = 2  # The search ends after this many ranks without a gain. More search for longer.
_LEAST_GAIN = 0.002  # A smaller share of the error is no gain. More favours lower ranks.
_FOLDS = 6  # One known cell in this many is hidden at a time. More folds need more fits.
_ENOUGH_HIDDEN = 3000  # Folds are hidden until this many cells were. More steady the choice.
_SURE = 1.5  # A freer model must win by this many standard errors. Less lets noise win.
_SLIGHT = 0.2  # A gain over the means of under this share is slight, and may be chance.
_SURER = 2.5  # A slight gain must be this many standard errors. More keeps the means more often.
_POWER_STEPS = 3  # New directions start with this many power iterations. More start them better.
_TRIAL_ROUNDS = 8  # A trial fit gets this many rounds. More judge a rank better, and take longer.
_MOST_ROUNDS = 150  # The final fit gets up to this many rounds. More settle the last digits.
_SETTLED = 1e-5  # A fit stops when it moves by under this share of the noise. Less takes longer.
_MOST_VALUES = 2**20  # The model is fitted on this many values. More steady it, and take longer.
_MOST_ROWS = 10_000  # Narrow data gives no more rows than this, since more would add little.
_FEWEST_ROWS = 200  # Wide data gives at least this many rows, since fewer would be unsteady.
_HELD_VALUES = 2**22  # A step works on this many values at once. More save calls, and take memory.
_LEAST_NOISE = 1e-12  # The noise's variance stays above this, so that matrices can be inverted.


@dataclass(frozen=True)
class Imputation(Result):
    """An Imputation says how missing values are filled, and how well hidden cells were predicted.

    Attributes
    ----------
    cells, hidden : int
        These count the cells that were missing, and the known cells that were hidden as a test.
    rank : int
        This is the rank of the chosen model. 0 means that the columns' means are used.
    error, error_of_means : float
        These are the mean squared errors on the hidden cells, of the model and of the columns'
        means, with the columns standardised.
    """

    cells: int
    hidden: int
    rank: int
    error: float
    error_of_means: float

    def _parts(self) -> list[str | PrintedTable]:
        test = f"As a test, {self.hidden:,} known cells were hidden and then guessed."
        if not self.rank:
            return [
                f"{self.cells:,} missing cell(s) are filled with their columns' means. {test} No "
                "model guessed them clearly better."
            ]
        return [
            f"{self.cells:,} missing cell(s) are filled from the other columns, by a model of rank "
            f"{self.rank}. {test} Its squared error was {self.error:.2f}, against "
            f"{self.error_of_means:.2f} for the columns' means, with the columns standardised."
        ]


@dataclass(frozen=True)
class Imputer:
    """An Imputer fills missing values from a probabilistic PCA model.

    The model says that a row, once `frame` has centred and scaled it, is `weights @ codes` plus
    Gaussian noise. The codes are standard normal, and `noise` is the noise's variance.
    """

    frame: Frame
    weights: np.ndarray  # (d, rank)
    noise: float
    tested: Imputation | None = None

    def filled(self, matrix: np.ndarray) -> np.ndarray:
        """Return a copy with each NaN replaced by its expected value, given the rest of its row."""
        out = np.array(matrix, np.result_type(matrix.dtype, np.float32))
        gappy, (width, rank) = np.flatnonzero(np.isnan(out).any(axis=1)), self.weights.shape
        mean, scale = self.frame.mean, self.frame.scale
        for span in spans(len(gappy), max(width, rank**2), _HELD_VALUES):
            rows = out[gappy[span]]
            gaps = np.isnan(rows)
            centred = np.where(gaps, 0, (rows - mean) / scale)
            expected = _expected(self.weights, self.noise, centred, gaps)[0]
            out[gappy[span]] = np.where(gaps, expected * scale + mean, rows)
        return out

    def to_file(self) -> tuple[dict[str, Json], Arrays]:
        table = np.column_stack([self.frame.mean, self.frame.scale, self.weights])
        tested = self.tested and self.tested.to_dict()
        return {"imputer": {"noise": self.noise, "tested": tested}}, {"imputer": table}

    @classmethod
    def from_file(cls, info: dict[str, Json], table: np.ndarray) -> Imputer:
        tested = info["tested"] and Imputation(**info["tested"])
        return cls(Frame(table[:, 0], table[:, 1]), table[:, 2:], float(info["noise"]), tested)


def _masked_products(mask: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left.T @ diag(row) @ right for each row of `mask`."""
    rank, total = left.shape[1], np.zeros((len(mask), left.shape[1] ** 2))
    for span in spans(len(left), max(rank, 1) ** 2, _HELD_VALUES):
        outer = left[span, :, None] * right[span, None, :]
        total += mask[:, span] @ outer.reshape(len(outer), -1)
    return total.reshape(len(mask), rank, rank)


def _expected(
    weights: np.ndarray, noise: float, centred: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run the E-step: infer each row's codes from its known values.

    Return the rows rebuilt from those codes, and the posterior covariance of each row's codes
    divided by the variance `noise`. `centred` must be 0 wherever the mask `gaps` is True.
    """
    seen = _masked_products(~gaps, weights, weights)
    uncertainty = np.linalg.inv(seen + noise * np.eye(weights.shape[1]))
    return (uncertainty @ (centred @ weights)[..., None])[..., 0] @ weights.T, uncertainty


class _ModelFit:
    """A _ModelFit fits probabilistic PCA to rows with NaNs, by expectation-maximisation.

    Each round fills the gaps, and takes one step toward the leading directions of the expected
    covariance. That covariance includes the uncertainty of the filled values, which would otherwise
    invent correlations. `prior` shrinks it toward the identity, as if that many uncorrelated rows
    were added.
    """

    def __init__(self, rows: np.ndarray, prior: float) -> None:
        self.gaps, self.prior = np.isnan(rows), prior
        known = np.maximum((~self.gaps).sum(axis=0), 1)
        self.mean = np.nansum(rows, axis=0) / known
        self.rows = np.where(self.gaps, self.mean, rows)
        self.noise, self.weights = 1.0, np.empty((rows.shape[1], 0))
        self._axes = self.weights

    def run(self, rank: int, rounds: int) -> None:
        """Grow the model from its present rank to `rank`, and fit it for up to `rounds` rounds."""
        centred, width = self.rows - self.mean, self.rows.shape[1]
        new = np.random.default_rng(rank).normal(size=(width, rank - self._axes.shape[1]))
        axes = np.hstack([self._axes, new])
        for _ in range(_POWER_STEPS):
            axes = np.linalg.qr(centred.T @ (centred @ axes) + 1e-9 * axes)[0]
        self._axes, self.weights = axes, np.hstack([self.weights, 0 * new])
        for _ in range(rounds):
            if self._round() < _SETTLED * self.noise:
                break

    def _round(self) -> float:
        """Run one EM iteration, and return how much the imputed values and the noise changed."""
        gaps, weights, axes, noise = self.gaps, self.weights, self._axes, self.noise
        (count, width), rank = gaps.shape, axes.shape[1]
        known = np.where(gaps, 0, self.rows - self.mean)
        expected, uncertainty = _expected(weights, noise, known, gaps)
        before, self.rows = self.rows, np.where(gaps, expected + self.mean, self.rows)
        self.mean = self.rows.mean(axis=0)
        centred, missing = self.rows - self.mean, gaps.sum(axis=0)

        def through_gaps(matrices: np.ndarray) -> np.ndarray:
            summed = gaps.T @ matrices.reshape(count, -1)
            return np.asarray(np.einsum("dk,dkl->dl", weights, summed.reshape(width, rank, rank)))

        unknown = through_gaps(uncertainty @ _masked_products(gaps, weights, axes))
        image = centred.T @ (centred @ axes) + noise * (unknown + missing[:, None] * axes)
        unknown_trace = (through_gaps(uncertainty) * weights).sum() + missing.sum()
        total = (centred**2).sum() + noise * unknown_trace
        image = (image + self.prior * axes) / (count + self.prior)
        total = (total + self.prior * width) / (count + self.prior)
        variances, turn = (part[..., ::-1] for part in np.linalg.eigh(axes.T @ image))
        self.noise = max((total - variances.sum()) / (width - rank), _LEAST_NOISE)
        self._axes = np.linalg.qr(image @ turn)[0]
        self.weights = self._axes * np.sqrt(np.maximum(variances - self.noise, 0))
        moved = ((self.rows - before) ** 2).sum() / max(missing.sum(), 1)
        return float(moved + abs(self.noise - noise) / 100)


def _hidden_cells(
    rows: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return, for each cross-validation fold, a mask of the known cells to hide.

    Within a row, columns with the same number in `groups` are hidden together.
    """
    size = len(rows) * (groups.max() + 1)
    folds = (rng.permutation(size) % _FOLDS).reshape(len(rows), -1)[:, groups]
    known = ~np.isnan(rows)
    needed = min(_FOLDS, -(-_ENOUGH_HIDDEN * _FOLDS // max(int(known.sum()), 1)))
    return [(folds == fold) & known for fold in range(needed)]


def _trials(
    rows: np.ndarray, hidden: list[np.ndarray]
) -> Iterator[tuple[tuple[int, float], np.ndarray]]:
    """Cross-validate the candidate models, and yield each (rank, prior) with its errors.

    `hidden` has a mask of cells for each fold, and the errors are the squared errors on those
    cells. The prior is the strength of the regularisation, in rows.
    """
    most = min(rows.shape[1] - 1, len(rows) - 2, int((_HELD_VALUES * 2 / max(rows.shape)) ** 0.5))
    for prior in _PRIORS if len(rows) < _SHORT else _PRIORS[::2]:
        fits = [_ModelFit(np.where(mask, np.nan, rows), prior) for mask in hidden]
        best, idle = np.inf, 0
        for rank in track([0, *(rank for rank in _RANKS if rank <= most)], "Imputing"):
            for fit in fits if rank else ():
                fit.run(rank, _TRIAL_ROUNDS)
            pairs = zip(fits, hidden, strict=True)
            errors = np.concatenate([(fit.rows[mask] - rows[mask]) ** 2 for fit, mask in pairs])
            yield (rank, prior), errors
            idle = 0 if errors.mean() < (1 - _LEAST_GAIN) * best else idle + 1
            best = min(best, errors.mean())
            if idle == _PATIENCE:
                break


def _chosen(trials: dict[tuple[int, float], np.ndarray]) -> tuple[int, float]:
    """Choose a (rank, prior) from `trials`, which maps each to its cross-validation errors.

    The choice starts at rank 0, which fills in the column means. For each prior in turn, the best
    rank replaces the current choice if its error is significantly lower.
    """
    chosen = 0, _PRIORS[0]
    for prior in dict.fromkeys(prior for _, prior in trials):
        errors = {each: trials[each].mean() for each in trials if each[1] == prior}
        enough = (1 + _LEAST_GAIN) * min(errors.values())
        best = next(each for each, error in errors.items() if error <= enough)
        gains = trials[chosen] - trials[best]
        slight = not chosen[0] and gains.mean() < _SLIGHT * trials[chosen].mean()
        if gains.mean() > (_SURER if slight else _SURE) * gains.std() / np.sqrt(len(gains)):
            chosen = best
    return chosen


def fit_imputer(matrix: np.ndarray, groups: np.ndarray, seed: int) -> Imputer:
    """Choose and fit an imputer for `matrix`, in which every column must have a value.

    `groups` gives each column the index of its variable. The one-hot columns of a category share
    one index.
    """
    rng, width = np.random.default_rng(seed), matrix.shape[1]
    mean = np.nanmean(matrix, axis=0, dtype=np.float64)
    spread = np.nanstd(matrix, axis=0, dtype=np.float64)
    scale = np.where(spread > CONSTANT * np.abs(mean), spread, 0)
    some = sample_rows(len(matrix), min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // width)), rng)
    rows = (matrix[some] - mean) / np.where(scale > 0, scale, np.inf)

    trials = dict(_trials(rows, hidden := _hidden_cells(rows, groups, rng)))
    rank, prior = _chosen(trials)
    of_means = trials[0, _PRIORS[0]]
    fit = _ModelFit(rows, prior)
    for step in (each for each in _RANKS if each <= rank):
        fit.run(step, _MOST_ROUNDS if step == rank else _TRIAL_ROUNDS)
    firsts = np.unique(groups, return_index=True)[1]
    errors = float(trials[rank, prior].mean()), float(of_means.mean())
    cells = [int(mask[:, firsts].sum()) for mask in (np.isnan(matrix), np.any(hidden, axis=0))]
    tested = Imputation(cells[0], cells[1], rank, *errors)
    frame = Frame(mean + fit.mean * scale, np.where(scale > 0, scale, 1))
    return Imputer(frame, fit.weights * (scale > 0)[:, None], fit.noise, tested)

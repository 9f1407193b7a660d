"""How well vectors separate classes, and which useful direction a reduction dropped."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from .._core.blocks import sample_rows
from .._core.errors import listing, require_extra
from .._core.results import percent
from .._linear.summary import main_features
from .maps import whitener
from .neighbours import neighbours, query_places
from .pairs import Side

_SAMPLE = 20_000  # The probe uses this many rows. More lower its noise, and take longer.
_PROBE_FREEDOM = 20  # This is C times the directions. More fits closer, and overfits wide rows.
_ROWS_TO_WHITEN = 20  # With this many rows a column, whitening is safe. Fewer overfit more often.
_FOLDS = 3  # With fewer rows, this many folds choose the probe. More are surer, and slower.
_PLAIN_FREEDOMS = (0.3, 3, 30)  # These values of C are tried on rows of a total variance of 1.
_PROBE_STEPS = 200  # More steps of the solver converge further, and take longer.
_CLEAR_FALL = 0.05  # Accuracy must fall this far for a warning. Less also warns of harmless losses.
_LOW_VARIANCE = 0.1  # Under this share, the warning calls a direction "low-variance".


def neighbour_accuracy(side: Side, classes: np.ndarray, metric: str, k: int) -> float:
    """Return the leave-one-out accuracy of a k-nearest-neighbour classifier.

    The nearest neighbour settles a tie.
    """
    near = neighbours(side, metric, query_places(len(side)), k)
    votes = classes[near.places]
    winners = [row[np.bincount(row)[row].argmax()] for row in votes]
    return float((winners == classes[near.asked]).mean())


@dataclass(frozen=True)
class Probe:
    """A Probe fits logistic regression on three quarters of a sample, and tests it on the rest."""

    training: np.ndarray
    held: np.ndarray
    classes: np.ndarray

    @classmethod
    def on(cls, classes: np.ndarray) -> Probe:
        some = np.random.default_rng(0).permutation(sample_rows(len(classes), _SAMPLE))
        by_class = some[np.argsort(classes[some], kind="stable")]
        held = np.arange(len(some)) % 4 == 1
        return cls(np.sort(by_class[~held]), np.sort(by_class[held]), classes)

    def correct(self, side: Side) -> np.ndarray:
        """Fit the probe, and return whether it classifies each held-out row correctly.

        Where rows are plentiful they are whitened first, so that no invertible linear map changes
        the answer. Whitening few rows magnifies their noise, so it must then win a trial.
        """
        known, rows = self.classes[self.training], side[self.training].values()
        freedom = None
        if _FOLDS <= len(rows) < _ROWS_TO_WHITEN * side.width:
            fold = np.argsort(np.argsort(known, kind="stable")) % _FOLDS
            trials = [(fold != number, fold == number) for number in range(_FOLDS)]
            freedom = max(
                (None, *_PLAIN_FREEDOMS),
                key=lambda tried: sum(
                    (_predicted(rows[seen], known[seen], rows[held], tried) == known[held]).sum()
                    for seen, held in trials
                ),
            )
        predicted = _predicted(rows, known, side[self.held].values(), freedom)
        return np.asarray(predicted == self.classes[self.held])


def _predicted(
    rows: np.ndarray, classes: np.ndarray, asked: np.ndarray, freedom: float | None
) -> np.ndarray:
    """Fit logistic regression to the rows, and return its class for each row of `asked`.

    `freedom` is scikit-learn's C. If it is None, the rows are whitened and C follows from that.
    """
    require_extra("analysis", "sklearn")
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    mean = rows.mean(axis=0)
    rows, asked = rows - mean, asked - mean
    if not rows.any() or len(set(classes)) < 2:
        return np.full(len(asked), np.bincount(classes).argmax())
    if freedom is None:
        white = whitener(rows.T @ rows / len(rows))
        rows, asked, freedom = rows @ white, asked @ white, min(1, _PROBE_FREEDOM / white.shape[1])
    else:
        spread = np.linalg.norm(rows) / np.sqrt(len(rows))
        rows, asked = rows / spread, asked / spread
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(C=freedom, max_iter=_PROBE_STEPS).fit(rows, classes)
    return np.asarray(model.predict(asked))


def dropped_direction(
    probe: Probe, vectors: Side, original: Side, after: np.ndarray, before: np.ndarray
) -> str | None:
    """Return a warning if the probe does clearly worse on `vectors` than on `original`.

    `after` and `before` say which rows the probe got right on each. The warning describes Fisher's
    discriminant direction, within the part of `original` that `vectors` cannot rebuild.
    """
    fall = before.astype(float) - after
    if fall.mean() < max(_CLEAR_FALL, 2 * fall.std() / np.sqrt(len(fall))):
        return None
    new, old = vectors[probe.training].values(), original[probe.training].values()
    new, old = new - new.mean(axis=0), old - old.mean(axis=0)
    basis = new @ whitener(new.T @ new)
    lost = old - basis @ (basis.T @ old)
    scatter = lost.T @ lost
    values, axes = np.linalg.eigh(scatter)
    kept = values > 1e-10 * values[-1]
    white = axes[:, kept] / np.sqrt(values[kept])
    if not white.size:
        return None
    classes = probe.classes[probe.training]
    sums = np.stack(
        [lost[classes == c].sum(axis=0) / np.sqrt((classes == c).sum()) for c in np.unique(classes)]
    )
    direction = white @ np.linalg.svd(sums @ white, full_matrices=False)[2][0]
    direction /= np.linalg.norm(direction)
    held = float(direction @ scatter @ direction / np.vdot(old, old))
    names = original.vectors.origin.features or [f"x{i}" for i in range(original.width)]
    main = main_features((direction * lost.std(axis=0))[:, None], names, 3)[0]
    slight = "low-variance " if held < _LOW_VARIANCE else ""
    return (
        f"The reduction dropped a {slight}direction that separates the labels: it holds "
        f"{percent(held)} of the variance, mostly in {listing(main)}. A linear probe falls from "
        f"{before.mean():.1%} to {after.mean():.1%}. Keep more components, or standardise the "
        "columns first."
    )

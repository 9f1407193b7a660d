"""A softmax model of the true classes, fitted to labels of which some share are wrong.

A label is taken to be the true class, unless it has been flipped to another. The share of flips is
fitted too, and comes out small for clean labels, even where the classes overlap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_LEAST_NOISE = 0.005  # This share is always suspected. Less lets a few glaring mistakes pass.
_MOST_NOISE = 0.5  # The labels are at most this part of the way from right to random.
# Where the classes lie far apart, low weights would explain wrong labels as well as noise does. So
# each score's weight is drawn toward 1, with this strength.
_WEIGHT_PRIOR = 4
_FEATURE_PRIOR = 50  # The features' weights are drawn toward 0 this strongly. Less fits more noise.
_LEAST_RIGHT = 0.7  # Habits are sought in a class if this share of its surer rows have its label.
_ERRORS = 2.5  # For one pair, the next third may have this many standard errors more of them.
_STEADY = 0.4  # Over all classes, the surest third must have this share of the next one's errors.
_COMMON = 0.02  # Its errors must also be this share of its rows,
_BEYOND_EVEN = 1.6  # and habits must flip this many times as many labels as even noise does.
_MANY = 20  # With this many errors, one pair can be seen to be level.
_STEPS = 30  # The optimiser takes at most this many steps. More gain little, and are slower.


class Evidence(NamedTuple):
    scores: np.ndarray  # of shape (kinds, rows, classes); each kind is roughly a log-probability
    features: np.ndarray  # of shape (rows, features), standardised

    def at(self, rows: np.ndarray) -> Evidence:
        return Evidence(self.scores[:, rows], self.features[rows])


@dataclass(frozen=True)
class Beliefs:
    weights: np.ndarray  # one for each kind of score
    matrix: np.ndarray  # one for each feature and class
    flips: np.ndarray  # the share of each true class that has each other label, and 0 for its own

    def of(self, evidence: Evidence) -> np.ndarray:
        """Return each row's probability of each class."""
        logits = np.tensordot(self.weights.astype(np.float32), evidence.scores, 1)
        logits += evidence.features @ self.matrix.astype(np.float32)
        return np.asarray(special.softmax(logits, axis=1))

    def ways(self, found: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability of each label by being right, and by being wrong.

        `found` has each row's probability of each class.
        """
        right = found[np.arange(len(labels)), labels] * (1 - self.flips.sum(axis=1))[labels]
        return right, np.einsum("ij,ij->i", found, self.flips.T.astype(np.float32)[labels]) + 1e-30


def plain_beliefs(scores: np.ndarray, labels: np.ndarray) -> Beliefs:
    """Fit the scores' weights and the flips. Features are left out, as they could hide flips."""
    (kinds, rows, count) = scores.shape
    evidence = Evidence(scores, np.empty((rows, 0), np.float32))

    def model(values: np.ndarray) -> Beliefs:
        evenly = np.exp(values[-1]) / (count - 1) * (1 - np.eye(count))
        return Beliefs(values[:-1], np.empty((0, count)), evenly)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_weights, _, (right, wrong) = _loss(model(values), evidence, labels)
        odds = 1 / np.expm1(-values[-1])
        return value, np.append(by_weights, ((odds * right - wrong) / (right + wrong)).mean())

    bounds = [*[(0, np.inf)] * kinds, np.log([_LEAST_NOISE, _MOST_NOISE * (1 - 1 / count)])]
    even = model(_least(loss, np.append(np.ones(kinds), -3), bounds))
    habits = _steady_flips(scores.sum(axis=0), labels, even.flips)
    return replace(even, flips=np.maximum(even.flips, habits))


def refined(start: Beliefs, evidence: Evidence, labels: np.ndarray) -> Beliefs:
    """Return the likeliest model that has the flips of `start`, and uses the features too."""
    kinds, shape = len(start.weights), (evidence.features.shape[1], len(start.flips))

    def model(values: np.ndarray) -> Beliefs:
        return Beliefs(values[:kinds], values[kinds:].reshape(shape), start.flips)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_weights, by_matrix, _ = _loss(model(values), evidence, labels)
        return value, np.append(by_weights, by_matrix)

    return model(_least(loss, np.append(start.weights, np.zeros(shape)), None))


def _loss(
    beliefs: Beliefs, evidence: Evidence, labels: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Return the mean loss, its slopes by the weights and by the matrix, and the labels' ways."""
    found, away = beliefs.of(evidence), beliefs.weights - 1
    right, wrong = beliefs.ways(found, labels)
    # The slope by the logits is the belief before the label is seen, less that after it.
    slopes = found * (1 - beliefs.flips.T[labels] / (right + wrong)[:, None]).astype(np.float32)
    slopes[np.arange(len(labels)), labels] -= right / (right + wrong)
    prior = (_WEIGHT_PRIOR * away @ away + _FEATURE_PRIOR * (beliefs.matrix**2).sum()) / 2
    by_weights = np.tensordot(evidence.scores, slopes, 2) + _WEIGHT_PRIOR * away
    by_matrix = evidence.features.T @ slopes + _FEATURE_PRIOR * beliefs.matrix
    value = float(prior - np.log(right + wrong).sum())
    return value / len(labels), by_weights / len(labels), by_matrix / len(labels), (right, wrong)


def _least(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, bounds: object
) -> np.ndarray:
    options = {"ftol": 1e-9, "gtol": 1e-7, "maxiter": _STEPS}
    found = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.asarray(found.x)


def _steady_flips(scores: np.ndarray, labels: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Return the share of each class that is mistaken for each other one, wherever it lies.

    Where two classes only overlap, the other label grows rare toward a class's heart. A habit of
    mislabelling is as common in the surest third of a class's rows as in the next third.
    """
    count, best = scores.shape[1], scores.argmax(axis=1)
    margins, thirds = (
        scores.max(axis=1) - special.logsumexp(scores, axis=1),
        np.zeros((3, count, count)),
    )
    for kind in range(count):
        (own,) = (best == kind).nonzero()
        for third, rows in enumerate(np.array_split(own[np.argsort(-margins[own])], 3)):
            thirds[third, kind] = np.bincount(labels[rows], minlength=count)
    sizes = np.maximum(thirds[:2].sum(axis=(0, 2)), 1)[:, None]
    is_known = thirds[:2].sum(axis=0).diagonal()[:, None] >= _LEAST_RIGHT * sizes
    surest, following, last = thirds * (1 - np.eye(count)) * is_known
    both = surest + following
    is_steady = following <= surest + _ERRORS * np.sqrt(both)
    # An overlap also goes both ways. Where errors do, they must be level to the class's very edge.
    is_one_way = both / 3 + 1.5 * even * sizes.T + 1 >= thirds.sum(axis=0).T
    is_level = (both >= _MANY) & (last <= both / 2 + np.sqrt(_ERRORS * both))
    habits = np.maximum(both - np.sqrt(both), 0) * (is_steady & (is_one_way | is_level)) / sizes
    are_common = surest.sum() >= max(_STEADY * following.sum(), _COMMON * sizes.sum() / 2)
    if are_common and habits.sum() > _BEYOND_EVEN * (even.sum() - count * _LEAST_NOISE):
        return np.asarray(habits)
    return np.asarray(habits * (both >= 2 * _ERRORS * (even * sizes + 1)))  # It must stand out.

"""The chance that each row's label is wrong, as judged from the other rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.blocks import sample_rows, spans, take
from .._core.progress import track
from .beliefs import Evidence, plain_beliefs, refined
from .predictions import KernelRidge, votes
from .study import Study, graph_of

_FITTED_ROWS = 30_000  # The beliefs are fitted on this many rows. More are steadier, and slower.
_FITTED_SCORES = 2**21  # With many classes, they are fitted on only this many scores.
_FOLDS = 3  # A row is judged by a fit to the other folds of this many.
_RIDGE_UNIT = 10  # A regression's score times this is roughly a log-probability.
_PRIOR_VOTE = 0.2  # Each class gets this much of its share of all rows as a vote, so none has 0.
_CODES = 64  # The beliefs also use this many of a row's codes. More fit more noise.
_MOST_CROSSED = 100  # Up to this many classes, they learn which classes are mistaken for which.
_CLEARLY = 2.5  # Another class must be this many times as likely as the label, to be suggested.
_INFORMED = 0.1  # The vectors tell little unless they undo this share of a blind guess's errors.
_BLOCK_ROWS = 4096  # This many rows are judged at once. More take more memory.


class Doubts(NamedTuple):
    """Three figures for each row, and three for all. A row without a label has a chance of NaN."""

    chances: np.ndarray  # that the label is wrong
    likeliest: np.ndarray  # the class that the other rows clearly point to, or else its own
    support: np.ndarray  # the share of the neighbours that have the row's own label
    noise: float  # the estimated share of wrong labels
    blind: float  # the share of the commonest label
    agreement: float  # the share of the labels that are the most probable class

    @property
    def is_informed(self) -> bool:
        return self.agreement >= self.blind + _INFORMED * (1 - self.blind)


def doubts(study: Study, classes: np.ndarray) -> Doubts:
    """Judge the labels. `classes` has the number of each row's class, or -1."""
    (rows,), count = (classes >= 0).nonzero(), int(classes.max()) + 1
    points, point_of = np.unique(study.point_of[rows], return_inverse=True)
    is_all, given = len(points) == len(study.points), classes[rows]
    graph = study.graph if is_all else graph_of(take(study.points, points))
    shares = sparse.csr_array((1 / np.bincount(point_of)[point_of], (point_of, given)))
    near = votes(graph, shares)
    codes = study.codes if is_all else take(study.codes, points)
    ridge, usual = KernelRidge(codes, shares), _PRIOR_VOTE * shares.mean(axis=0)

    def evidence(some: np.ndarray) -> Evidence:
        """Return what is known of those points, with features that are not yet standardised."""
        predicted = np.vstack([ridge.predicted(some[s]) for s in spans(len(some), 1, _BLOCK_ROWS)])
        scores = np.stack([_RIDGE_UNIT * predicted, np.log(near[some].toarray() + usual)])
        crossed = predicted[:, : count * (count <= _MOST_CROSSED)]
        features = np.hstack([np.ones((len(some), 1)), crossed, take(codes, some)[:, :_CODES]])
        return Evidence(scores.astype(np.float32), features.astype(np.float32))

    firsts = np.unique(point_of * count + given, return_index=True)[1]  # Copies count once.
    fitted = firsts[sample_rows(len(firsts), min(_FITTED_ROWS, _FITTED_SCORES // count))]
    known, fold_of = (
        evidence(point_of[fitted]),
        np.random.default_rng(0).permutation(len(points)) % _FOLDS,
    )
    mean, spread = known.features.mean(axis=0), known.features.std(axis=0)
    mean[0], spread = 0, np.where(spread > 1e-6, spread, 1)
    known = known._replace(features=(known.features - mean) / spread)
    plain = plain_beliefs(known.scores, given[fitted])
    chances, likeliest, support = (
        np.full(len(classes), np.nan),
        classes.copy(),
        np.full(len(classes), np.nan),
    )
    agreed = 0
    for fold in track(range(_FOLDS), "Judging the labels", _FOLDS):
        others = fold_of[point_of[fitted]] != fold
        beliefs = refined(plain, known.at(others), given[fitted[others]])
        (own,) = (fold_of[point_of] == fold).nonzero()
        for places in (own[span] for span in spans(len(own), 1, _BLOCK_ROWS)):
            scores, features = evidence(point_of[places])
            found = beliefs.of(Evidence(scores, (features - mean) / spread))
            right, wrong = beliefs.ways(found, given[places])
            chances[rows[places]] = wrong / (right + wrong)
            best, label = found.argmax(axis=1), found[np.arange(len(places)), given[places]]
            is_clear = found.max(axis=1) >= _CLEARLY * label
            likeliest[rows[places[is_clear]]] = best[is_clear]
            agreed += int(np.count_nonzero(best == given[places]))
    support[rows], blind = near[point_of, given], float(np.bincount(given).max() / len(rows))
    noise, agreement = float(chances[rows].mean()), agreed / len(rows)
    return Doubts(chances, likeliest, support, noise, blind, agreement)

"""A graph of nearest neighbours, for the scikit-learn estimators that take a precomputed one."""

from __future__ import annotations

from typing import Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.accepted import DataLike
from .._core.errors import InputError, one_of, quietly, whole_number
from .._index.pack import pack


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns rows into a sparse graph of their nearest fitted rows, as scikit-learn's
    `KNeighborsTransformer` does. Give it to an estimator whose metric is "precomputed".

    Parameters
    ----------
    n_neighbors : int
        In the mode "distance" each row gets one more, since a fitted row is its own nearest.
    mode : "distance" or "connectivity"
        Whether the graph holds distances, or ones.
    metric : "euclidean" or "cosine"
        A cosine distance is 1 less the cosine.

    Attributes
    ----------
    index_ : Index
    n_samples_fit_, n_features_in_ : int
    """

    def __init__(
        self, n_neighbors: int = 15, *, mode: str = "distance", metric: str = "euclidean"
    ) -> None:
        self.n_neighbors, self.mode, self.metric = n_neighbors, mode, metric

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def fit(self, X: DataLike, y: object = None) -> Self:
        """Index rows of shape (n, d). Raises ValueError if they or a setting cannot be used."""
        whole_number("n_neighbors", self.n_neighbors)
        one_of("mode", self.mode, ("distance", "connectivity"))
        metric = one_of("metric", self.metric, ("euclidean", "cosine"))
        rows = validate_data(self, X)
        with quietly():
            self.index_ = pack(rows, metric=metric, exact=True)
        self.n_samples_fit_ = self._n_features_out = len(rows)
        return self

    def transform(self, X: DataLike) -> csr_matrix:
        """The graph, of shape (m, n), with each row's neighbours nearest first.

        Raises ValueError if the rows are of another width, or too few were fitted.
        """
        check_is_fitted(self)
        rows, k = validate_data(self, X, reset=False), self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise InputError(
                f"Each row needs {k} neighbours, but n_samples = {self.n_samples_fit_} were "
                "fitted. Lower n_neighbors."
            )
        hits = self.index_.search(rows, k)
        values = hits.scores if self.metric == "euclidean" else np.maximum(1 - hits.scores, 0)
        values = values if self.mode == "distance" else np.ones(values.shape)
        return csr_matrix(
            (values.ravel(), hits.keys.ravel(), np.arange(len(rows) + 1) * k),
            (len(rows), self.n_samples_fit_),
        )

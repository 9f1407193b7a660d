"""A graph of nearest neighbours, for the scikit-learn estimators that take a precomputed one."""

from __future__ import annotations

from typing import Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.accepted import DataLike, DeviceLike
from .._core.errors import InputError, one_of, whole_number
from .._core.matrix import check_values, native_rows, refuse_masked
from .._core.offloading import using
from .._index.pack import as_recall
from .graph import NeighbourSearch


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """This transformer turns rows into a sparse graph of their nearest fitted rows.

    It works as scikit-learn's `KNeighborsTransformer` does. Give the graph to an estimator whose
    metric is "precomputed".

    Parameters
    ----------
    n_neighbors : int
        Each row gets this many neighbours. In the mode "distance" it gets one more, because a
        fitted row is its own nearest.
    mode : "distance" or "connectivity"
        The graph holds distances in the first mode, and ones in the second.
    metric : "euclidean" or "cosine"
        The cosine distance is 1 minus the cosine similarity.
    recall : float
        Find this share of the fitted rows' true neighbours. The search is exact if this is 1, or if
        there are under 10,000 rows. The distances are always exact.
    device : str or torch.device
        With "cuda", the search runs on a GPU, and is exact.

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
        The fitted data had this many rows and columns.
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        mode: str = "distance",
        metric: str = "euclidean",
        recall: float = 0.99,
        device: DeviceLike = "cpu",
    ) -> None:
        self.n_neighbors, self.mode, self.metric, self.recall = n_neighbors, mode, metric, recall
        self.device = device

    def fit(self, X: DataLike, y: object = None) -> Self:
        """Build an index of `X`, of shape (n, d), and return self. `y` is ignored.

        Raises ValueError if the rows or a parameter cannot be used.
        """
        k, recall = whole_number("n_neighbors", self.n_neighbors) + 1, as_recall(self.recall)
        one_of("mode", self.mode, ("distance", "connectivity"))
        metric = one_of("metric", self.metric, ("euclidean", "cosine"))
        refuse_masked(X, "The rows")
        rows = native_rows(validate_data(self, X))
        check_values(rows, "The rows")
        with using(self.device):
            self._search = NeighbourSearch(rows, metric, k, recall)
        self.n_samples_fit_ = self._n_features_out = len(rows)
        return self

    def transform(self, X: DataLike) -> csr_matrix:
        """Return the sparse graph from the m rows of `X` to the n fitted rows, of shape (m, n).

        Each row's neighbours are stored nearest first. Raises ValueError if `X` is of another
        width, or if fewer rows were fitted than each row needs as neighbours.
        """
        check_is_fitted(self)
        refuse_masked(X, "The rows")
        rows, k = validate_data(self, X, reset=False), self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise InputError(
                f"Each row needs {k} neighbours, but n_samples = {self.n_samples_fit_} were "
                "fitted. Lower n_neighbors."
            )
        near, values = self._search.nearest(rows, k)
        values = values if self.mode == "distance" else np.ones(values.shape)
        starts = np.arange(len(rows) + 1) * k
        return csr_matrix((values.ravel(), near.ravel(), starts), (len(rows), self.n_samples_fit_))

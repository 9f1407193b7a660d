"""Principal component analysis, as a scikit-learn transformer."""

from __future__ import annotations

import functools
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core.accepted import DataLike, DeviceLike, Json, SeedLike
from .._core.blocks import map_rows
from .._core.container import Arrays
from .._core.errors import InputError, listing, notify, one_of, positive
from .._core.matrix import as_matrix, check_values, is_dask, working_type
from .._core.vectors import Vectors, same_rows
from . import fitted
from .estimator import Estimator, copy_features, feature_names, seed_from
from .factor import Factor, State, merged
from .missing import filled, noise_square, solve_with_gaps, tail_energies
from .rank import as_wanted
from .rows import Matrix, Rows, rows_of
from .settings import check_settings
from .solvers import (
    DIRECT,
    FINEST_TOLERANCE,
    SOLVERS,
    TOLERANCE,
    Request,
    Solution,
    from_state,
    notify_lost,
    solve,
)
from .summary import PCASummary, main_features, varimax

_EXPAND_VALUES = 2**22  # rebuilt at once: more saves calls, and costs float64 memory


class PCA(Estimator):
    """Principal component analysis that stays right in float32, at any shape and size.

    It takes arrays, data frames, SciPy sparse matrices, mapped files, Dask arrays, `Vectors` and
    paths. Each component's sign makes its largest entry positive; where entries tie in size to
    within 0.01%, the first of them.

    Parameters
    ----------
    n_components : int, float in (0, 1), "mle" or None
        A count, a share of the variance to exceed, Minka's estimate, or all.
    whiten : bool
        Scale the codes to unit variance. A direction without variance gives zeros.
    svd_solver : "auto", "covariance_eigh", "gram", "krylov" or "full"
        For tall data, wide data, data large both ways or sparse, and tiny components.
        "arpack" and "randomized" mean "krylov".
    tol : float
        The relative tolerance of "krylov"; 0 means 1e-5, or 1e-14 under the name "arpack".
    standardize : bool
        Divide each column by its standard deviation (with n - 1).
    missing : "error" or "impute"
    device : "cpu", or a device of PyTorch's such as "cuda"
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        Accepted for scikit-learn's sake. The input is never changed, and iteration runs to `tol`.

    Attributes
    ----------
    components_ : (k, d)
    explained_variance_, explained_variance_ratio_, singular_values_ : (k,)
    mean_, scale_ : (d,), in float64
    n_components_, n_samples_, noise_variance_, n_features_in_, feature_names_in_
    loadings_ : (d, k)
        Components scaled by their standard deviations; correlations, if standardised.
    tail_energy_ : (at least k + 1,)
        At each rank from 0, the least total squared error of any linear map of that rank.
    solver_ : str
    summary_ : PCASummary
    """

    _kind = "pca"
    decomposition_: fitted.Decomposition  # for the package's own modules

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: SeedLike = None,
        standardize: bool = False,
        missing: str = "error",
        device: DeviceLike = "cpu",
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.standardize = standardize
        self.missing = missing
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in vars(self)

    def fit(self, X: DataLike, y: object = None) -> Self:
        """Find the components of X, of shape (n, d), and return self. `y` is ignored.

        Raises `InputError` for under 2 rows, a value that is not finite (NaN is allowed with
        missing="impute"), or a parameter that does not suit the shape.
        """
        matrix, _ = self._rows(X, reset=True, sparse=True)
        if matrix.shape[0] < 2:
            raise InputError("There is 1 sample; a variance needs at least 2 rows.")
        request = self._request(*matrix.shape)
        gappy = self._has_gaps(matrix)
        solution = (
            solve_with_gaps(matrix, request)
            if gappy
            else solve(rows_of(matrix, self.device), request)
        )
        adopt(self, solution, matrix.dtype)
        _notify_degenerate(self)
        return self

    @available_if(lambda self: SOLVERS.get(self.svd_solver) not in ("gram", "krylov"))
    def partial_fit(self, X: DataLike, y: object = None) -> Self:
        """Take in more rows, of shape (n, d), and return self.

        The result is the fit of all the rows so far, not an approximation. Raises `InputError` if
        the columns differ from the earlier ones, a value is not finite, or the earlier fit was by
        "gram" or "krylov", which keep too little.
        """
        first = not self.__sklearn_is_fitted__()
        matrix, _ = self._rows(X, reset=first, sparse=True)
        request = self._request(None, matrix.shape[1])
        earlier = None if first else _state_of(self)
        rows = rows_of(matrix, self.device)
        unsquared = (
            self.svd_solver == "full" or rows.shape[1] > DIRECT or isinstance(earlier, Factor)
        )
        state = rows.factor() if unsquared else rows.moments(precise=True)
        _adopt_state(
            self, state if earlier is None else merged(earlier, state), request, matrix.dtype
        )
        return self

    def merge(self, *others: PCA) -> PCA:
        """A new PCA, with this one's parameters, of all the rows that it and the others have seen.

        Raises `NotFittedError` if one is not fitted, and `InputError` if their columns differ or
        one was fitted by "gram" or "krylov".
        """
        whole = clone(self)
        for other in (self, *others):
            check_is_fitted(other)
            if feature_names(other) != feature_names(self):
                raise InputError(
                    "The fits are of different features: "
                    f"{listing(feature_names(other))} ({other.n_features_in_:,}) "
                    f"and {listing(feature_names(self))} ({self.n_features_in_:,})."
                )
        copy_features(self, whole)
        state = functools.reduce(merged, map(_state_of, (self, *others)))
        _adopt_state(whole, state, self._request(None, len(state.mean)), self.decomposition_.dtype)
        return whole

    def transform(self, X: DataLike) -> DataLike:
        """The codes, of shape (n, k), of rows of shape (n, d).

        They are `Vectors` for `Vectors` or a path, and lazy for a Dask array. Raises
        `NotFittedError` before `fit`, and `InputError` if X lacks the fitted columns or holds a
        value that is not finite (NaN is allowed with missing="impute").
        """
        rows, vectors = self._known_rows(X)
        codes = rows.project(self._solution.frame, self._solution.directions * self._gains[:, None])
        return codes if vectors is None else same_rows(vectors, codes)

    def inverse_transform(self, X: DataLike) -> DataLike:
        """The rows, of shape (n, d), that codes of shape (n, k) stand for; `Vectors` for `Vectors`.

        Raises `NotFittedError` before `fit`, and `InputError` if the codes are not k wide or not
        finite.
        """
        check_is_fitted(self)
        if not self.n_components_ and np.shape(X)[1:] == (0,):
            return np.tile(self.mean_, (len(X), 1))
        codes = as_matrix(X.matrix if isinstance(X, Vectors) else X, "The codes")
        if codes.shape[1] != self.n_components_:
            raise InputError(
                f"The codes are {codes.shape[1]:,} wide; expected {self.n_components_:,}."
            )
        lengths = (
            np.sqrt(self.decomposition_.variances) if self.whiten else np.ones(self.n_components_)
        )
        weights = self._solution.directions * lengths[:, None] * self.scale_
        work = functools.partial(_expand, weights, self.mean_)
        rows = map_rows(
            codes,
            work,
            self.n_features_in_,
            working_type(codes.dtype),
            _EXPAND_VALUES // self.n_features_in_ * self.n_components_,
        )
        return same_rows(X, rows) if isinstance(X, Vectors) else rows

    def reconstruction_error(self, X: DataLike) -> np.ndarray:
        """Each row's squared distance from its reconstruction: (n,) for X of shape (n, d).

        It is in standard units if standardised. Raises as `transform` does.
        """
        return self._known_rows(X)[0].squared_residuals(
            self._solution.frame, self._solution.directions
        )

    def impute(self, X: DataLike) -> DataLike:
        """A copy of the rows, of shape (n, d), with each NaN filled from the components.

        Raises `NotFittedError` before `fit`, and `InputError` if X lacks the fitted columns.
        """
        matrix, vectors = self._rows(X, reset=False)
        whole = filled(self._solution, matrix)
        return whole if vectors is None else same_rows(vectors, whole)

    def varimax(self, *, normalize: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Loadings of shape (d, k), turned so that each has few large entries; and the turn.

        The turn is (k, k), and the first is `loadings_ @ turn`. `normalize` gives each feature the
        same weight, as Kaiser does. Raises `NotFittedError` before `fit`.
        """
        check_is_fitted(self)
        return varimax(self.loadings_, normalize)

    def score_samples(self, X: DataLike) -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA: (n,) for X of shape (n, d).

        Raises as `transform` does.
        """
        return fitted.log_likelihoods(self._solution, self._known_rows(X)[0])

    def score(self, X: DataLike, y: object = None) -> float:
        """The mean of `score_samples`, which says what is raised. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def get_covariance(self) -> np.ndarray:
        """Probabilistic PCA's covariance, of shape (d, d). Raises `NotFittedError` before `fit`."""
        check_is_fitted(self)
        return fitted.covariance_power(self._solution, 1)

    def get_precision(self) -> np.ndarray:
        """The inverse of that covariance, of shape (d, d). Raises `NotFittedError` before `fit`."""
        check_is_fitted(self)
        return fitted.covariance_power(self._solution, -1)

    @property
    def loadings_(self) -> np.ndarray:
        """The components scaled by their standard deviations, of shape (d, k), once fitted."""
        return np.asarray(self._solution.directions.T * np.sqrt(self.decomposition_.variances))

    @property
    def summary_(self) -> PCASummary:
        """What the fit keeps, loses and stores, once fitted."""
        count, width, rank = self.n_samples_, self.n_features_in_, self.n_components_
        stored = rank * (count + width) + width * (1 + bool(self.standardize))
        return PCASummary(
            count,
            width,
            self.decomposition_.variances.tolist(),
            self.explained_variance_ratio_.tolist(),
            main_features(self.loadings_, feature_names(self)),
            float(1 - self.tail_energy_[rank] / (self.tail_energy_[0] or 1)),
            float(self.tail_energy_[rank]),
            stored,
            count * width,
            stored < count * width,
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _solution(self) -> Solution:
        return self.decomposition_.solution

    def _request(self, count: int | None, width: int) -> Request:
        check_settings(self.get_params(deep=False))
        solver = one_of("svd_solver", self.svd_solver, SOLVERS)
        usual = FINEST_TOLERANCE if solver == "arpack" else TOLERANCE
        return Request(
            as_wanted(self.n_components, count, width, int(solver in ("arpack", "randomized"))),
            solver,
            standardize=bool(self.standardize),
            tolerance=positive("tol", self.tol) if self.tol else usual,
            seed=0 if self.random_state is None else seed_from(self.random_state),
        )

    def _has_gaps(self, matrix: Matrix) -> bool:
        if self.missing != "impute" or matrix.dtype.kind != "f":
            return False
        if is_dask(matrix):
            raise InputError("missing='impute' works on rows in memory, and not on a Dask array.")
        return isinstance(matrix, np.ndarray) and bool(np.isnan(matrix).any())

    def _known_rows(self, X: DataLike) -> tuple[Rows, Vectors | None]:
        matrix, vectors = self._rows(X, reset=False, sparse=True)
        return rows_of(
            filled(self._solution, matrix) if self._has_gaps(matrix) else matrix, self.device
        ), vectors

    @property
    def _gains(self) -> np.ndarray:
        if not self.whiten:
            return np.ones(self.n_components_)
        empty = self.decomposition_.empty
        return np.asarray(~empty / np.sqrt(np.where(empty, 1, self.decomposition_.variances)))

    def _to_file(self) -> tuple[dict[str, Json], Arrays]:
        info, arrays = fitted.to_file(self._solution)
        return {**info, "dtype": self.decomposition_.dtype.name}, arrays

    def _from_file(self, info: dict[str, Json], arrays: Arrays) -> None:
        adopt(self, fitted.from_file(info, arrays, self.n_features_in_), np.dtype(info["dtype"]))


def adopt(pca: PCA, solution: Solution, dtype: np.dtype) -> None:
    """Make this the PCA's fit, as of rows of that type."""
    rank, out = len(solution.directions), working_type(dtype)
    pca.decomposition_ = fitted.Decomposition.of(solution, dtype)
    pca.solver_, pca.n_components_, pca.n_samples_ = solution.solver, rank, solution.count
    pca.mean_, pca.scale_ = solution.frame.mean, solution.frame.scale
    pca.tail_energy_ = tail_energies(solution)
    pca.components_ = solution.directions.astype(out)
    pca.explained_variance_ = pca.decomposition_.variances.astype(out)
    shares = solution.squares[:rank] / (pca.tail_energy_[0] or 1)
    pca.explained_variance_ratio_ = shares.astype(out)
    pca.singular_values_ = np.sqrt(solution.squares[:rank]).astype(out)
    pca.noise_variance_ = noise_square(solution) / max(solution.count - 1, 1)


def _adopt_state(pca: PCA, state: State, request: Request, dtype: np.dtype) -> None:
    solution = from_state(state, request)
    if solution.lost_by_squaring:
        notify_lost(solution)
    adopt(pca, solution, dtype)
    if solution.count > 1:
        _notify_degenerate(pca)


def _state_of(pca: PCA) -> State:
    if (state := pca.decomposition_.solution.state) is None:
        raise InputError(
            f"A fit by the solver {pca.solver_!r} keeps too little to be continued or merged. "
            "Start with partial_fit, or fit with svd_solver='full'."
        )
    return state


def _notify_degenerate(pca: PCA) -> None:
    constant = np.flatnonzero(pca.decomposition_.solution.column_squares == 0)
    if len(constant) == pca.n_features_in_:
        notify("All rows are equal, so there is no variance: every code is 0.")
        return
    if pca.standardize and len(constant):
        notify(
            f"The column(s) {listing(np.array(feature_names(pca))[constant])} are "
            "constant, and are left unscaled."
        )
    if pca.whiten and len(empty := np.flatnonzero(pca.decomposition_.empty)):
        notify(f"Component(s) {listing(empty + 1)} hold no variance; whitened, they give zeros.")


def _expand(weights: np.ndarray, mean: np.ndarray, codes: np.ndarray, first_row: int) -> np.ndarray:
    check_values(codes, "The codes", first_row)
    return np.asarray((codes @ weights + mean).astype(working_type(codes.dtype), copy=False))

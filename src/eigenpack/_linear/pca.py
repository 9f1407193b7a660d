"""Principal component analysis, as a scikit-learn transformer."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core.accepted import DataLike, DeviceLike, Json, SeedLike, Unchecked
from .._core.blocks import map_rows
from .._core.container import Arrays
from .._core.errors import InputError, listing, notify
from .._core.keys import Key
from .._core.matrix import check_values, is_instance, working_type
from .._core.offloading import using
from .._core.vectors import Vectors, same_rows
from . import fitted
from .advice import Advice, advise
from .ends import texts_at_ends
from .estimator import Estimator, as_codes, copy_features, feature_names
from .factor import Factor, Statistics, merged
from .fitted import Decomposition, noise_square, tail_energies
from .gaps import FilledRows, dropped_keys, gappy_rows, refuse_empty_columns, refuse_gaps
from .imputer import Imputer, fit_imputer
from .mixed import Coding, NamedColumns
from .rows import Matrix, rows_of
from .settings import check_settings, solver_request
from .solvers import SOLVERS, WIDEST_DIRECT, Solution, SolverRequest, from_state, notify_lost, solve
from .summary import PCASummary, main_features, varimax

_REBUILT_VALUES = 2**22  # Rebuilding more values at once saves calls, and costs memory.


class PCA(Estimator):
    """Principal component analysis that stays accurate in float32, at any shape and size.

    It takes arrays, data frames, SciPy sparse matrices, memory-mapped files, Dask arrays, `Vectors`
    and paths. Each component is signed so that its largest entry is positive. If entries tie in
    size to within 0.01%, the first of them is positive. Below, n counts the rows, d the columns and
    k the components. A row's codes are its k coordinates along the components (its scores).

    Parameters
    ----------
    n_components : int, float in (0, 1), "mle" or None
        An int is the number of components, and a float is the share of the variance that they must
        exceed. "mle" estimates the number by Minka's method, and None keeps all.
    whiten : bool
        If True, the codes are scaled to unit variance. A component without variance gives zeros.
    svd_solver : "auto", "covariance_eigh", "gram", "krylov" or "full"
        "covariance_eigh" suits tall data, and "gram" wide data. "krylov" iterates, and suits data
        that is sparse or large both ways. "full" resolves tiny components. "auto" chooses among
        them. "arpack" and "randomized" mean "krylov".
    tol : float
        This is the relative tolerance of "krylov". 0 means 1e-5, or 1e-14 if the solver is named
        "arpack".
    random_state : int, RandomState or None
        This seeds "krylov" and imputation. None means a fixed seed.
    standardize : bool
        If True, each column is divided by its standard deviation (with n - 1).
    missing : "error", "impute" or "drop"
        This says what to do with NaN. "impute" fills it from a regularised model, whose rank is
        chosen by hiding known cells. "drop" drops the row, which is then left out of returned
        `Vectors`, and is NaN in returned arrays.
    categorical : list of str or int, optional
        These columns, given by name or position, hold categories. Each level becomes a column, and
        numbers are standardised. This is factor analysis of mixed data (FAMD).
    center : bool
        If False, the mean is not subtracted, and the components span the best subspace through the
        origin. `mean_` is then zero, and each variance is a mean square about the origin.
    device : str or torch.device
        "cpu" uses NumPy. Another device, such as "cuda", uses PyTorch.
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        These are accepted as in scikit-learn, and have no effect. The input is never changed, and
        the iteration always runs until it reaches `tol`.

    Attributes
    ----------
    components_ : (k, d)
        Each row is a principal direction, of length 1.
    explained_variance_, explained_variance_ratio_, singular_values_ : (k,)
        These are each component's variance, share of the total variance, and singular value.
    mean_, scale_ : (d,), in float64
        Rows are analysed as (row - mean_) / scale_.
    n_components_, n_samples_, noise_variance_, n_features_in_, feature_names_in_
        These mean what they do in scikit-learn.
    loadings_ : (d, k)
        These are the components scaled by their standard deviations. If the columns are
        standardised, they are correlations.
    contributions_, cos2_ : (d, k)
        The first is each column's share in a component. The second is the share of a column's
        variance that a component holds.
    columns_ : list of d str
        These name the columns. With `categorical`, each level is a column, named like
        "island=Dream".
    tail_energy_ : (at least k + 1,)
        Entry r is the least total squared error that any linear map of rank r can have.
    solver_ : str
        This is the solver that was used.
    summary_ : PCASummary
        This describes the fit, with any `dropped` rows and the errors of any `imputation`.
    """

    _kind = "pca"
    decomposition_: Decomposition  # This is only for the package's other modules.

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
        categorical: Sequence[str | int] | None = None,
        center: bool = True,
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
        self.categorical = categorical
        self.center = center

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in vars(self)

    def fit(self, X: DataLike, y: object = None) -> Self:
        """Find the components of X, of shape (n, d), and return self. `y` is ignored.

        Raises `InputError` if there are fewer than 2 rows, a value is not finite (`missing` can
        allow NaN), a column has no values, a category has over 1,000 levels, or a parameter does
        not suit the shape.
        """
        check_settings(settings := self.get_params(deep=False))
        matrix, vectors, coding = self._rows_to_fit(X)
        if matrix.shape[0] < 2:
            raise InputError("There is 1 sample; a variance needs at least 2 rows.")
        dropped, imputer, groups = tuple[Key, ...](), None, _groups(coding, matrix.shape[1])
        gaps: dict[str, int] = {}
        if (gappy := gappy_rows(matrix, self.missing)) is not None:
            refuse_empty_columns(matrix, coding.names if coding else feature_names(self))
            counts = np.isnan(matrix[gappy]).sum(axis=0)[np.unique(groups, return_index=True)[1]]
            gaps = {name: int(n) for name, n in zip(feature_names(self), counts, strict=True) if n}
            if self.missing == "drop":
                dropped, matrix = dropped_keys(gappy, X, vectors), matrix[~gappy]
                if len(matrix) < 2:
                    raise InputError(
                        f"Only {len(matrix)} of the {len(gappy):,} rows have no missing value; a "
                        "variance needs 2. Impute them, or leave out the emptiest columns."
                    )
                if coding:
                    coding, matrix = coding.without_empty_levels(matrix)
        request = solver_request(settings, *matrix.shape)
        if coding:
            request = replace(request, standardize=True, indicators=coding.indicators)
            if request.wanted is None:  # One level of each category follows from the others.
                free = matrix.shape[1] - sum(map(bool, coding.levels.values()))
                request = replace(request, wanted=max(1, min(free, len(matrix))))
        request = replace(request, precisions=_precisions(X, matrix, coding))
        if self.missing == "impute" and isinstance(matrix, np.ndarray):
            check_values(np.nan_to_num(matrix, nan=0, posinf=np.inf, neginf=-np.inf), "The rows")
            imputer = fit_imputer(matrix, groups, request.seed)
            matrix = imputer.filled(matrix)
        with using(self.device):
            solution = solve(rows_of(matrix, self.device), request)
        set_fit(self, Decomposition(solution, matrix.dtype, coding, imputer, dropped, gaps))
        _notify_degenerate(self)
        if vectors is not None and (ends := texts_at_ends(vectors, matrix, solution)):
            self.decomposition_ = replace(self.decomposition_, ends=ends)
        return self

    @available_if(lambda self: SOLVERS.get(self.svd_solver) not in ("gram", "krylov"))
    def partial_fit(self, X: DataLike, y: object = None) -> Self:
        """Add the rows X, of shape (n, d), to the fit, and return self. `y` is ignored.

        The result is the exact fit of all the rows so far. Raises `InputError` if the columns
        differ from the earlier ones, a value is not finite, or the earlier fit used "gram" or
        "krylov", which do not keep the scatter matrix.
        """
        if self._is_mixed:
            raise InputError("A fit with categorical needs all its rows at once. Use fit.")
        first = not self.__sklearn_is_fitted__()
        matrix, vectors = self._rows(X, reset=first, sparse=True)
        dropped = () if first else self.decomposition_.dropped
        if (gappy := gappy_rows(matrix, self.missing)) is not None:
            if self.missing == "impute":
                raise InputError("The rows hold NaN, and imputing needs them all at once. Use fit.")
            dropped, matrix = (*dropped, *dropped_keys(gappy, X, vectors)), matrix[~gappy]
        if not matrix.shape[0]:
            if not first:
                self.decomposition_ = replace(self.decomposition_, dropped=dropped)
            return self
        request = solver_request(self.get_params(deep=False), None, matrix.shape[1])
        request = replace(request, precisions=_precisions(X, matrix, None))
        earlier = None if first else _state_of(self)
        rows = rows_of(matrix, self.device)
        needs_factor = self.svd_solver == "full" or rows.shape[1] > WIDEST_DIRECT
        with using(self.device):
            if needs_factor or isinstance(earlier, Factor):
                state: Statistics = rows.factor()
            else:
                state = rows.moments(precise=True)
            if earlier is not None:
                state = merged(earlier, state)
            _fit_from_state(self, state, request, matrix.dtype, dropped)
        return self

    def merge(self, *others: PCA) -> PCA:
        """Return a new PCA of all the rows that this one and `others` were fitted on.

        The new PCA has this one's parameters. Raises `NotFittedError` if any of them is not fitted,
        and `InputError` if their columns differ or one was fitted by "gram" or "krylov".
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
            if other.center != self.center:
                raise InputError("One fit is centred and another is not. Give all the same center.")
        copy_features(self, whole)
        state = functools.reduce(merged, map(_state_of, (self, *others)))
        dtype = self.decomposition_.dtype
        request = solver_request(self.get_params(deep=False), None, len(state.mean))
        request = replace(request, precisions=_precision(dtype))
        dropped = tuple(key for each in (self, *others) for key in each.decomposition_.dropped)
        _fit_from_state(whole, state, request, dtype, dropped)
        return whole

    def transform(self, X: DataLike) -> Vectors | np.ndarray:
        """Return the codes, of shape (n, k), of the rows X, of shape (n, d).

        `Vectors` or a path give `Vectors`, and a Dask array gives a lazy array. Raises
        `NotFittedError` before `fit`. Raises `InputError` if X lacks the fitted columns, or holds a
        value that is not finite or a level that `fit` did not see. `missing` can allow NaN and
        unseen levels.
        """
        given = self._filled_rows(X)
        weights = self._solution.directions * self._whitening_factors[:, None]
        return given.like_input(given.rows.project(self._solution.frame, weights))

    def inverse_transform(self, X: DataLike) -> Vectors | np.ndarray:
        """Rebuild rows of shape (n, d) from the codes X, of shape (n, k).

        `Vectors` give `Vectors`. A category gets its likeliest level, in an array of objects or in
        the metadata of the `Vectors`. Raises `NotFittedError` before `fit`, and `InputError` if the
        codes are not k wide or not finite.
        """
        check_is_fitted(self)
        if not self.n_components_ and (shape := np.asarray(X).shape)[1:] == (0,):
            return np.tile(self.mean_, (shape[0], 1))
        codes, fit = as_codes(X, self.n_components_), self.decomposition_
        lengths = np.sqrt(fit.variances) if self.whiten else np.ones(self.n_components_)
        weights = fit.solution.directions * lengths[:, None] * self.scale_
        work = functools.partial(_rebuild, weights, self.mean_)
        width = len(self.mean_)
        values = _REBUILT_VALUES // width * self.n_components_
        rows = map_rows(codes, work, width, working_type(codes.dtype), values)
        return self._as_table(rows, X if isinstance(X, Vectors) else None)

    def reconstruction_error(self, X: DataLike) -> np.ndarray:
        """Return each row's squared distance from its reconstruction, of shape (n,).

        X has the shape (n, d). If the columns are standardised, the distance is in standard
        deviations. Raises as `transform` does.
        """
        given, solution = self._filled_rows(X), self._solution
        return given.aligned(given.rows.squared_residuals(solution.frame, solution.directions))

    def cos2(self, X: DataLike) -> np.ndarray:
        """Return the squared cosine between each centred row and each component.

        That is the share of the row's squared distance from the mean that lies along the component.
        X has the shape (n, d), and the result (n, k). Raises as `transform` does.
        """
        given, solution = self._filled_rows(X), self._solution
        squares = _squared_codes(given, solution)
        residuals = given.rows.squared_residuals(solution.frame, solution.directions)
        total = squares.sum(axis=1) + residuals
        return np.asarray(squares / np.where(total > 0, total, 1)[:, None])

    def contributions(self, X: DataLike) -> np.ndarray:
        """Return the share of each component's variance that each row contributes.

        X has the shape (n, d), and the result (n, k). Over the fitted rows, a component's shares
        sum to 1. Raises as `transform` does.
        """
        squares, solution = _squared_codes(self._filled_rows(X), self._solution), self._solution
        totals = np.where(self.decomposition_.empty, np.inf, solution.squares[: self.n_components_])
        return np.asarray(squares / totals)

    def advice(self, X: DataLike) -> Advice:
        """Estimate how many components of the rows X, of shape (n, d), stand out from noise.

        The method is Horn's parallel analysis. The answer does not depend on `n_components`. Raises
        as `transform` does, and raises `InputError` for sparse rows.
        """
        matrix, coding = self._rows_to_apply(X, sparse=False)[0], self.decomposition_.coding
        if self.missing == "drop" and (gappy := gappy_rows(matrix, self.missing)) is not None:
            matrix = matrix[~gappy]
        indicators = coding is not None and coding.indicators
        return advise(matrix, _groups(coding, matrix.shape[1]), indicators)

    def impute(self, X: DataLike) -> Vectors | np.ndarray:
        """Return a copy of the rows X, of shape (n, d), with each missing value filled.

        The values come from the model that missing="impute" chose, or else from the components.
        Categories are returned as `inverse_transform` returns them. Raises `NotFittedError` before
        `fit`, and `InputError` if X lacks the fitted columns.
        """
        matrix, vectors = self._rows_to_apply(X, sparse=False, with_gaps=True)
        return self._as_table(self._imputer.filled(matrix), vectors)

    def varimax(self, *, normalize: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Rotate the loadings so that each component has few large entries.

        Return the rotated loadings, of shape (d, k), and the rotation, of shape (k, k). The first
        equals `loadings_ @ rotation`. `normalize` gives each feature the same weight (Kaiser
        normalisation). Raises `NotFittedError` before `fit`.
        """
        check_is_fitted(self)
        return varimax(self.loadings_, normalize)

    def score_samples(self, X: DataLike) -> np.ndarray:
        """Return each row's log-likelihood under probabilistic PCA.

        X has the shape (n, d), and the result (n,). Raises as `transform` does.
        """
        given = self._filled_rows(X)
        return given.aligned(fitted.log_likelihoods(self._solution, given.rows))

    def score(self, X: DataLike, y: object = None) -> float:
        """Return the mean log-likelihood of the rows X.

        `y` is ignored. Raises as `transform` does.
        """
        return float(np.nanmean(self.score_samples(X)))

    def get_covariance(self) -> np.ndarray:
        """Return the covariance under probabilistic PCA, of shape (d, d).

        Raises `NotFittedError` before `fit`.
        """
        check_is_fitted(self)
        return fitted.covariance_power(self._solution, 1)

    def get_precision(self) -> np.ndarray:
        """Return the inverse of the covariance under probabilistic PCA, of shape (d, d).

        Raises `NotFittedError` before `fit`.
        """
        check_is_fitted(self)
        return fitted.covariance_power(self._solution, -1)

    @property
    def loadings_(self) -> np.ndarray:
        """Return the fitted components scaled by their standard deviations, of shape (d, k)."""
        return np.asarray(self._solution.directions.T * np.sqrt(self.decomposition_.variances))

    @property
    def contributions_(self) -> np.ndarray:
        """Return the squared entries of the components, of shape (d, k).

        Each is a column's contribution to a component. A component's contributions sum to 1.
        """
        return np.asarray(self._solution.directions.T**2)

    @property
    def cos2_(self) -> np.ndarray:
        """Return each column's squared correlation with each component, of shape (d, k)."""
        return fitted.correlations(self._solution) ** 2

    @property
    def columns_(self) -> list[str]:
        """Return the names of the d fitted columns, with one for each level of a category."""
        coding = self.decomposition_.coding
        return coding.names if coding else feature_names(self)

    @property
    def summary_(self) -> PCASummary:
        """Return how much variance the fit keeps and loses, and how many numbers it stores."""
        fit, count, rank = self.decomposition_, self.n_samples_, self.n_components_
        width = len(self.mean_)
        stored = rank * (count + width) + width * (2 if self.standardize or fit.coding else 1)
        stored -= 0 if self.center else width
        return PCASummary(
            count,
            width,
            self.decomposition_.variances.tolist(),
            self.explained_variance_ratio_.tolist(),
            main_features(self.loadings_, self.columns_),
            float(1 - self.tail_energy_[rank] / (self.tail_energy_[0] or 1)),
            float(self.tail_energy_[rank]),
            stored,
            count * width,
            stored < count * width,
            list(fit.dropped),
            fit.imputer.tested if fit.imputer else None,
            bool(self.center),
            list(fit.ends),
            dict(fit.gaps),
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _solution(self) -> Solution:
        return self.decomposition_.solution

    @property
    def _is_mixed(self) -> bool:
        return self.categorical is not None and np.size(self.categorical) > 0

    @property
    def _imputer(self) -> Imputer:
        return self.decomposition_.imputer or fitted.imputer_from_components(self._solution)

    def _rows_to_fit(self, X: DataLike) -> tuple[Matrix, Vectors | None, Coding | None]:
        """Record the columns of X, and return its matrix, any `Vectors` and any category coding."""
        if self.categorical is None or not self._is_mixed:
            return *self._rows(X, reset=True, sparse=True), None
        coding = Coding.of(cells := NamedColumns.of(X), self.categorical)
        self._set_features(len(coding.levels), list(coding.levels) if cells.named else None)
        return _encoded(coding, cells, self.missing != "error"), cells.vectors, coding

    def _rows_to_apply(
        self, X: DataLike, sparse: bool, with_gaps: bool = False
    ) -> tuple[Matrix, Vectors | None]:
        """Return X as a matrix with the fitted columns, and as `Vectors` if it came with keys.

        `sparse` allows a sparse matrix. In a fit with categories, `with_gaps` allows missing values
        even if `missing` is "error".
        """
        if not self.__sklearn_is_fitted__() or (coding := self.decomposition_.coding) is None:
            return self._rows(X, reset=False, sparse=sparse)
        cells = NamedColumns.of(X)
        return _encoded(coding, cells, with_gaps or self.missing != "error"), cells.vectors

    def _filled_rows(self, X: DataLike) -> FilledRows:
        matrix, vectors = self._rows_to_apply(X, sparse=True)
        if (gappy := gappy_rows(matrix, self.missing)) is not None:
            matrix = self._imputer.filled(matrix)
        dropped = gappy if self.missing == "drop" else None
        return FilledRows(rows_of(matrix, self.device), vectors, dropped)

    def _as_table(self, rows: np.ndarray, like: Vectors | None) -> Vectors | np.ndarray:
        """Return rebuilt rows with their categories decoded, and with the keys of `like`."""
        if coding := self.decomposition_.coding:
            return coding.decode(rows, like)
        return rows if like is None else same_rows(like, rows)

    @property
    def _whitening_factors(self) -> np.ndarray:
        if not self.whiten:
            return np.ones(self.n_components_)
        empty = self.decomposition_.empty
        return np.asarray(~empty / np.sqrt(np.where(empty, 1, self.decomposition_.variances)))

    def _to_file(self) -> tuple[dict[str, Json], Arrays]:
        return fitted.to_file(self.decomposition_)

    def _from_file(self, info: dict[str, Json], arrays: Arrays) -> None:
        set_fit(self, fitted.from_file(info, arrays, self.n_features_in_))


def _encoded(coding: Coding, cells: NamedColumns, with_gaps: bool) -> np.ndarray:
    matrix = coding.encode(cells, with_gaps)
    if not with_gaps:
        refuse_gaps(matrix, np.array(list(coding.levels))[coding.groups].tolist(), cells.vectors)
    return matrix


def _groups(coding: Coding | None, width: int) -> np.ndarray:
    """Return, for each column, the index of its variable. A category's columns share one."""
    return coding.groups if coding else np.arange(width)


def _precision(dtype: object) -> float:
    return float(np.finfo(dtype).eps) if isinstance(dtype, np.dtype) and dtype.kind == "f" else 0.0


def _precisions(X: Unchecked, matrix: Matrix, coding: Coding | None) -> np.ndarray | float:
    """Return the machine epsilon of the input, or of each column of a pandas frame.

    A frame's columns each have their own type, which is lost when they become one matrix.
    """
    if not is_instance(X, "pandas", "DataFrame"):
        return _precision(matrix.dtype)
    each = np.array([_precision(kind) for kind in X.dtypes])[_groups(coding, X.shape[1])]
    return np.where(coding is not None and coding.indicators, 0, each)


def _squared_codes(given: FilledRows, solution: Solution) -> np.ndarray:
    codes = given.rows.project(solution.frame, solution.directions)
    return given.aligned(np.asarray(codes, np.float64) ** 2)


def set_fit(pca: PCA, fit: Decomposition) -> None:
    """Make `fit` the PCA's decomposition, and set the public attributes from it."""
    pca.decomposition_, solution = fit, fit.solution
    rank, out = len(solution.directions), working_type(fit.dtype)
    pca.solver_, pca.n_components_, pca.n_samples_ = solution.solver, rank, solution.count
    pca.mean_, pca.scale_ = solution.frame.mean, solution.frame.scale
    pca.tail_energy_ = tail_energies(solution)
    pca.components_ = solution.directions.astype(out)
    pca.explained_variance_ = fit.variances.astype(out)
    shares = solution.squares[:rank] / (pca.tail_energy_[0] or 1)
    pca.explained_variance_ratio_ = shares.astype(out)
    pca.singular_values_ = np.sqrt(solution.squares[:rank]).astype(out)
    pca.noise_variance_ = noise_square(solution) / max(solution.count - 1, 1)


def _fit_from_state(
    pca: PCA, state: Statistics, request: SolverRequest, dtype: np.dtype, dropped: tuple[Key, ...]
) -> None:
    solution = from_state(state, request)
    if solution.lost_by_squaring:
        notify_lost(solution)
    set_fit(pca, Decomposition(solution, dtype, dropped=dropped))
    if solution.count > 1:
        _notify_degenerate(pca)


def _state_of(pca: PCA) -> Statistics:
    """Return the PCA's count, mean and scatter, which `partial_fit` and `merge` build on.

    Raise `InputError` if the fit has categories, or its solver did not keep the scatter.
    """
    if pca.decomposition_.coding:
        raise InputError("A fit with categorical cannot be continued or merged. Fit all the rows.")
    if (state := pca.decomposition_.solution.state) is None:
        raise InputError(
            f"A fit by the solver {pca.solver_!r} keeps too little to be continued or merged. "
            "Start with partial_fit, or fit with svd_solver='full'."
        )
    return state


def _notify_degenerate(pca: PCA) -> None:
    """Give a notice about constant columns, and about whitened components without variance."""
    constant = np.flatnonzero(pca.decomposition_.solution.column_squares == 0)
    if len(constant) == len(pca.mean_):
        notify("All rows are equal, so there is no variance: every code is 0.")
        return
    if (pca.standardize or pca.decomposition_.coding) and len(constant):
        notify(
            f"The column(s) {listing(np.array(pca.columns_)[constant])} are "
            "constant, but for any rounding, and count for nothing."
        )
    if pca.whiten and len(empty := np.flatnonzero(pca.decomposition_.empty)):
        notify(f"Component(s) {listing(empty + 1)} hold no variance; whitened, they give zeros.")


def _rebuild(
    weights: np.ndarray, mean: np.ndarray, codes: np.ndarray, first_row: int
) -> np.ndarray:
    check_values(codes, "The codes", first_row)
    return np.asarray((codes @ weights + mean).astype(working_type(codes.dtype), copy=False))

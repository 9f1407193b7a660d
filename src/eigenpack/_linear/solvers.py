"""The solvers that find the leading directions, and the choice of one for the data's shape."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from .._core.errors import InputError, notify
from .factor import Factor, Statistics
from .gram import combined_rows, gram_matrix
from .krylov import orthonormal, top_eigenpairs
from .moments import CONSTANT, NEAR_ORIGIN, eigenpairs
from .rank import Wanted, rank_for
from .rows import DenseRows, Frame, Rows, SparseRows

# scikit-learn's two iterative solvers both become one that runs to a tolerance.
SOLVERS = {name: name for name in ("auto", "covariance_eigh", "gram", "full", "krylov")}
SOLVERS |= {"arpack": "krylov", "randomized": "krylov"}
TOLERANCE = 1e-5  # The iteration stops here by default. Less gives more digits, in more passes.
FINEST_TOLERANCE = 1e-14  # This is the default for "arpack", whose users count on all the digits.
WIDEST_DIRECT = 4096  # "auto" decomposes a square matrix whole up to this width. More is slower.
_WIDEST_SQUARE = 32768  # No solver may hold a wider square matrix. This is 8.6 GB of float64.
_NARROW = 1000  # Up to this width, the covariance is quicker than iterating, at any rank.
_FEW = 8  # A rank under 1 / this of the shorter side is quicker to find alone than with the rest.
_WHOLE_GRAM = 500  # Up to this many rows, finding only some eigenpairs saves nothing.
_FLOAT32_FROM = 1e9  # Under this many products, float32 saves too little to risk a second pass.
_FIRST_RANK = 16  # A share of the variance tries this rank first. More saves restarts, at a cost.
_ROUNDING_STEPS = 0.75  # A column that spreads over fewer steps of its type counts as constant.
_NEGLIGIBLE = 1e-12  # A smaller variance counts for nothing beside standardised columns.
_SIGN_TIE = 1e-4  # Entries this close in size tie, so that rounding cannot flip a sign.
_FLOAT32_MARGIN = 10  # float32 is kept if rounding is within this factor. More loses digits.
# Below this share of the first, a squared singular value has lost its digits in float64.
_SQUARED_FLOOR = 1e-9


@dataclass(frozen=True)
class SolverRequest:
    """A request says how many directions a solver is to find, and how."""

    wanted: Wanted
    solver: str = "auto"
    centre: bool = True
    standardize: bool = False
    tolerance: float = TOLERANCE
    seed: int = 0
    precisions: np.ndarray | float = 0.0  # the machine epsilon of each column's type
    indicators: np.ndarray | bool = False  # whether each column marks a level of a category


@dataclass(frozen=True)
class Solution:
    """A solution holds the directions that a solver found, and the variance along them."""

    solver: str
    count: int
    frame: Frame
    column_squares: np.ndarray  # each column's sum of squares, in the frame
    squares: np.ndarray  # squared singular values: those asked for, and any more that are known
    directions: np.ndarray
    state: Statistics | None = None  # what a later fit can continue from, if the solver has it

    @property
    def lost_by_squaring(self) -> bool:
        """Return whether a kept component is so small that rounding error may have swamped it.

        Every solver but "full" multiplies the data by itself, which squares the condition number.
        Components beyond the data's greatest possible rank have no variance, and are ignored.
        """
        varying = int(np.count_nonzero(self.column_squares))
        real = self.squares[: min(len(self.directions), self.count - 1, varying)]
        return self.solver != "full" and len(real) > 0 and bool(real[-1] < _SQUARED_FLOOR * real[0])


def solve(rows: Rows, request: SolverRequest) -> Solution:
    """Find the leading principal directions of `rows`, with the solver that `request` names.

    If a component is too small for the solver to resolve, "auto" solves again with "full" where the
    size allows. Otherwise a notice is given.
    """
    if request.wanted == 0:
        first = solve(rows, replace(request, wanted=1))
        return replace(first, directions=first.directions[:0])
    solver = SOLVERS[request.solver]
    route = _choose_solver(rows, request.wanted) if solver == "auto" else solver
    count, width = rows.shape
    sides: dict[str, int] = {"covariance_eigh": width, "gram": count, "full": min(count, width)}
    if route != "krylov" and (side := sides[route]) > _WIDEST_SQUARE:
        raise InputError(
            f"The solver {route!r} would hold a {side:,} x {side:,} matrix; the limit is "
            f"{_WIDEST_SQUARE:,}. Ask for a count of components, with svd_solver='auto'."
        )
    routes = {"covariance_eigh": _covariance, "gram": _gram, "full": _full, "krylov": _krylov}
    solution = routes[route](rows, request)
    if solution.lost_by_squaring:
        few_rows = min(count, width) <= 2 * WIDEST_DIRECT
        fits = width <= WIDEST_DIRECT or (few_rows and isinstance(rows, DenseRows))
        if solver == "auto" and fits:
            return _full(rows, request)
        notify_lost(solution)
    return solution


def notify_lost(solution: Solution) -> None:
    first = int(np.argmax(solution.squares < _SQUARED_FLOOR * solution.squares[0])) + 1
    notify(
        f"From component {first} on, the variance is under {_SQUARED_FLOOR:g} of the first's: "
        f"zero, or too small for the solver {solution.solver!r} to resolve. svd_solver='full' can "
        "tell which."
    )


def _is_small_count(wanted: Wanted, size: int) -> bool:
    """Return whether `wanted` is an integer far enough below `size` to suit a partial solver."""
    return isinstance(wanted, int) and _FEW * wanted < size


def _choose_solver(rows: Rows, wanted: Wanted) -> str:
    count, width = rows.shape
    few = isinstance(wanted, float) or _is_small_count(wanted, min(count, width))
    if isinstance(rows, SparseRows):
        return "covariance_eigh" if width <= (_NARROW if few else WIDEST_DIRECT) else "krylov"
    if width <= _NARROW or width <= min(count, WIDEST_DIRECT):
        return "covariance_eigh"
    if few and (min(count, width) > WIDEST_DIRECT or not rows.by_columns):
        return "krylov"
    return "covariance_eigh" if width <= count else "gram" if rows.by_columns else "full"


def _frame(
    request: SolverRequest, count: int, mean: np.ndarray, squares: np.ndarray
) -> tuple[Frame, np.ndarray]:
    """Return the centring and scaling that `request` asks for, and the columns' sums of squares.

    `squares` holds each column's sum of squared deviations from `mean`. The returned sums are those
    of the columns once centred and scaled. If the columns are centred, a constant one has exactly
    0.
    """
    if not request.centre:
        return Frame(0 * mean, np.ones(len(mean))), squares + count * mean**2
    squares = np.where(squares > count * (CONSTANT * mean) ** 2, squares, 0)
    if not request.standardize:
        return Frame(mean, np.ones(len(mean))), squares
    variances = squares / max(count - 1, 1)
    step = request.precisions * 2.0 ** (np.frexp(mean)[1] - 1)
    varies = variances > (_ROUNDING_STEPS * step) ** 2
    # A level is weighed by its share of the rows, so that it counts as much as a number does.
    variances = np.where(request.indicators, np.abs(mean) * count / max(count - 1, 1), variances)
    # Far from zero, one step of rounding is itself large.
    unscaled = np.where(squares > count * _NEGLIGIBLE, mean**2, 1)
    scale = np.sqrt(np.where(varies & (variances > 0), variances, np.maximum(unscaled, 1)))
    return Frame(mean, scale), np.where(varies, squares, 0) / scale**2


def from_state(state: Statistics, request: SolverRequest) -> Solution:
    """Find the principal directions from a count, mean and scatter, without reading any rows."""
    frame, columns = _frame(request, state.count, state.mean, state.column_squares)
    state = state if request.centre else state.about_origin()  # Later rows can be added to either.
    squares, directions = state.axes(frame.scale)
    squares = squares[: state.count]
    rank = rank_for(request.wanted, squares, float(columns.sum()), state.count)
    solver = "full" if isinstance(state, Factor) else "covariance_eigh"
    return Solution(solver, state.count, frame, columns, squares, signed(directions[:rank]), state)


def _full(rows: Rows, request: SolverRequest) -> Solution:
    return from_state(rows.factor(), request)


def _try_float32(rows: Rows, wanted: Wanted) -> bool:
    """Return whether float32 would save noticeable time, and might be precise enough."""
    small = min(rows.shape)
    partial = isinstance(wanted, float) or (isinstance(wanted, int) and 2 * wanted < small)
    narrow = rows.dtype.itemsize <= (4 if rows.dtype.kind == "f" else 2)
    return narrow and partial and rows.shape[0] * rows.shape[1] * small > _FLOAT32_FROM


def _float32_sufficed(squares: np.ndarray, vectors: np.ndarray, diagonal: np.ndarray) -> bool:
    """Return whether float32's rounding was small beside every eigenvalue that is kept.

    `squares` and `vectors` are the eigenvalues and kept eigenvectors of a matrix with this
    `diagonal`. Rounding moves an eigenvalue by about 3e-7 times `eigenvector**2 @ diagonal`.
    """
    return bool((vectors**2 @ diagonal <= _FLOAT32_MARGIN * squares[: len(vectors)]).all())


def _covariance(rows: Rows, request: SolverRequest) -> Solution:
    if _try_float32(rows, request.wanted):
        solution = from_state(rows.moments(precise=False), request)
        columns, frame = solution.column_squares, solution.frame
        mean_squares = solution.count * (frame.mean / frame.scale) ** 2
        unshifted = np.minimum(mean_squares, NEAR_ORIGIN * columns)
        if _float32_sufficed(solution.squares, solution.directions, columns + unshifted):
            return solution
    return from_state(rows.moments(precise=True), request)


def _gram(rows: Rows, request: SolverRequest) -> Solution:
    """Solve for wide data, from the Gram matrix of the rows, summed over blocks of columns."""
    if not (isinstance(rows, DenseRows) and rows.by_columns):
        raise InputError(
            "svd_solver is 'gram', which needs a dense array that is not Dask's. Use 'auto'."
        )
    count, width = rows.shape
    frame, columns = _frame(request, count, *rows.columns())
    quick = _try_float32(rows, request.wanted) and 1e-20 < columns.max() < 1e30
    for dtype in (np.float32, np.float64) if quick else (np.float64,):
        gram = gram_matrix(rows.matrix, frame, dtype)
        few = _is_small_count(request.wanted, count) and count > _WHOLE_GRAM
        squares, left = eigenpairs(gram, int(request.wanted or 0) if few else None)
        squares = squares[:width]
        left = left[: rank_for(request.wanted, squares, float(columns.sum()), count)]
        if _float32_sufficed(squares, left, gram.diagonal()):
            break
    right = combined_rows(left, rows.matrix, frame, dtype)
    return Solution("gram", count, frame, columns, squares, _directions_from(right))


def _directions_from(scaled: np.ndarray) -> np.ndarray:
    """Make nearly orthogonal rows orthonormal. QR supplies a direction for any row that is zero."""
    scaled = scaled.astype(np.float64, copy=False)
    lengths = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    if lengths.min() > 1e-3 * lengths.max():
        return signed(orthonormal(scaled))
    return signed(linalg.qr(scaled.T, mode="economic", check_finite=False)[0].T)


def _krylov(rows: Rows, request: SolverRequest) -> Solution:
    count, width = rows.shape
    frame, columns = _frame(request, count, *rows.columns())
    wanted, total = request.wanted, float(columns.sum())
    most = min(count, width)
    first_rank = min(most, _FIRST_RANK) if isinstance(wanted, float) else most
    rank = wanted if isinstance(wanted, int) else first_rank
    # The iteration runs on the shorter side, where that needs no extra pass over the rows.
    by_rows = rows if isinstance(rows, SparseRows) and count < width else None
    apply = functools.partial(by_rows.gram_times if by_rows else rows.scatter_times, frame)
    while True:
        rng = np.random.default_rng(request.seed)
        with rows.iterating():
            size = count if by_rows else width
            squares, vectors = top_eigenpairs(
                apply, size, rank, rows.krylov_panel, request.tolerance, rng
            )
        if not isinstance(wanted, float) or rank == most or squares.sum() > wanted * total:
            break
        rank = min(most, 2 * rank)
    vectors = vectors[: rank_for(wanted, squares, total, count)]
    if by_rows:
        with by_rows.iterating():
            vectors = _directions_from(by_rows.transposed_times(frame, vectors.T))
    return Solution("krylov", count, frame, columns, squares, signed(vectors))


def signed(directions: np.ndarray) -> np.ndarray:
    """Flip each row so that its largest entry is positive.

    Of entries that are within 0.01% of the largest in size, the first is the one that counts.
    """
    sizes = np.abs(directions)
    largest = sizes.max(axis=1, keepdims=True, initial=0)
    first = np.argmax(sizes >= (1 - _SIGN_TIE) * largest, axis=1)
    signs = np.sign(directions[np.arange(len(first)), first])
    return np.ascontiguousarray(directions * signs[:, None])

"""Dense and sparse rows behind one interface, so that no solver has to tell them apart."""

from __future__ import annotations

import functools
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from .._core.accepted import DeviceLike
from .._core.blocks import map_blocks, map_rows
from .._core.errors import InputError
from .._core.limits import MAX_VALUE
from .._core.matrix import check_values, is_dask, working_type
from .._core.offloading import device_named, offloadable, using_if_given
from .._core.threads import thread_count
from .._kernels import native
from .factor import Factor, factor_of
from .moments import Moments, block_moments, moments_of
from .pool import parallel_map

if TYPE_CHECKING:
    import torch

# A block has this many values. It is passed over several times on a CPU, so a smaller one stays in
# the cache, and a larger one saves calls.
_PASS_VALUES = 2**20
_PRODUCT_VALUES = 2**21  # The iteration's blocks are larger, which makes its products faster.
_DEVICE_VALUES = 2**25  # A GPU needs far larger blocks to be worth a transfer.

Matrix: TypeAlias = np.ndarray | sparse.sparray | sparse.spmatrix


@dataclass(frozen=True)
class Frame:
    """A Frame says how rows are centred and scaled: a row becomes (row - mean) / scale."""

    mean: np.ndarray
    scale: np.ndarray


class DenseRows:
    """DenseRows gives the solvers a matrix that is in memory, memory-mapped or in Dask.

    If there is a `device`, projections run on it. `by_columns` says whether blocks of columns can
    be read cheaply.
    """

    krylov_panel = 32  # The iteration takes this many vectors a pass. More cost little extra.

    def __init__(self, matrix: np.ndarray, device: torch.device | None = None) -> None:
        self.matrix, self.device = matrix, device
        self.shape, self.dtype = matrix.shape, matrix.dtype
        self.by_columns = not is_dask(matrix)
        self._values = _PASS_VALUES if device is None else _DEVICE_VALUES

    def moments(self, precise: bool) -> Moments:
        work = functools.partial(block_moments.bound(), precise=precise)
        return moments_of(self.matrix, work, "Taking moments")

    def factor(self) -> Factor:
        return factor_of(self.matrix)

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's mean, and its sum of squared differences from that mean."""
        count, mean, squares = 0, np.zeros(self.shape[1]), np.zeros(self.shape[1])
        blocks = map_blocks(self.matrix, block_columns.bound(), "Centring", self._values)
        for size, block_mean, block_squares in blocks:
            gap, count = block_mean - mean, count + size
            mean += gap * (size / count)
            squares += block_squares + gap**2 * (size * (count - size) / count)
        return mean, squares

    def iterating(self) -> AbstractContextManager[object]:
        """Return a context manager for an iterative solver. For dense rows, it does nothing."""
        return nullcontext()

    def scatter_times(self, frame: Frame, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors @ A.T @ A`, where A is the rows centred and scaled by `frame`.

        The scatter matrix `A.T @ A` is never formed.
        """
        work = functools.partial(block_scatter_times.bound(), frame.mean, vectors / frame.scale)
        return np.asarray(sum(map_blocks(self.matrix, work, None, _PRODUCT_VALUES)) / frame.scale)

    def project(self, frame: Frame, directions: np.ndarray) -> np.ndarray:
        """Centre and scale the rows by `frame`, and return their dot products with `directions`."""
        dtype = working_type(self.dtype)
        # Subtracting the mean first, and not its projection afterwards, keeps float32's digits.
        centre, weights = frame.mean.astype(dtype), (directions / frame.scale).T
        parts = (centre, weights.astype(dtype), ((frame.mean - centre) @ weights).astype(dtype))
        with using_if_given(self.device):
            work = functools.partial(project_block.bound(), *parts)
        return map_rows(self.matrix, work, len(directions), dtype, self._values)

    def squared_residuals(self, frame: Frame, directions: np.ndarray) -> np.ndarray:
        """Return each row's squared distance from the span of the orthonormal `directions`.

        The rows are first centred and scaled by `frame`.
        """
        work = functools.partial(_squared_residuals, frame, directions)
        return map_rows(self.matrix, work, 1, np.float64, _PASS_VALUES)[:, 0]


@offloadable
def block_columns(block: np.ndarray, first_row: int) -> tuple[int, np.ndarray, np.ndarray]:
    moved = block - block[0].astype(working_type(block.dtype))
    with np.errstate(all="ignore"):
        offset = moved.mean(axis=0, dtype=np.float64)
        squares = np.einsum("ij,ij->j", moved, moved, dtype=np.float64) - len(block) * offset**2
    if not np.isfinite(squares).all():
        check_values(block, "The rows", first_row)
    return len(block), block[0] + offset, np.maximum(squares, 0)


@offloadable
def block_scatter_times(
    mean: np.ndarray, vectors: np.ndarray, block: np.ndarray, first_row: int
) -> np.ndarray:
    centred = block - mean
    return np.asarray((vectors @ centred.T) @ centred)


@offloadable
def project_block(
    centre: np.ndarray, weights: np.ndarray, rest: np.ndarray, block: np.ndarray, first_row: int
) -> np.ndarray:
    with np.errstate(all="ignore"):
        codes = np.subtract(block, centre, dtype=centre.dtype) @ weights - rest
    if not np.isfinite(codes).all():
        check_values(block, "The rows", first_row)
    return np.asarray(codes)


def _squared_residuals(
    frame: Frame, directions: np.ndarray, block: np.ndarray, first_row: int
) -> np.ndarray:
    check_values(block, "The rows", first_row)
    rest = (block - frame.mean) / frame.scale
    rest -= (rest @ directions.T) @ directions
    return np.asarray(np.einsum("ij,ij->i", rest, rest)[:, None])


class SparseRows:
    """SparseRows gives the solvers a sparse matrix, through the same methods as `DenseRows`.

    Centring would make the matrix dense, so each product is corrected for the mean afterwards. That
    correction loses digits in a column whose mean is large beside its spread. Such a column is
    mostly non-zero already, so it is centred beforehand at little cost.
    """

    krylov_panel = 8  # Each further vector costs as much as the first, so a pass takes few.
    by_columns = False

    def __init__(self, matrix: sparse.sparray | sparse.spmatrix) -> None:
        self.shape, self.dtype = matrix.shape, matrix.dtype
        # Changing the layout sorts the entries, and is faster than sorting them.
        by_column = sparse.csr_array(matrix, dtype=np.float64).tocsc()
        by_column.sum_duplicates()
        rows = by_column.tocsr()
        if len(bad := np.flatnonzero(~(np.abs(rows.data) <= MAX_VALUE))):
            row = int(np.searchsorted(rows.indptr, bad[0], "right")) - 1
            check_values(rows[[row]].toarray(), "The rows", row)
        count, stored = self.shape[0], np.diff(by_column.indptr)
        self.shift = np.where(2 * stored > count, _column_sums(rows, rows.data) / count, 0)
        if self.shift.any():
            rows = rows - sparse.csr_array(np.ones((count, 1))) @ sparse.csr_array(self.shift[None])
            by_column = rows.tocsc()
        self.rows, self._transposed = rows, by_column.T

    def moments(self, precise: bool) -> Moments:
        count, offset = self.shape[0], self.rows.sum(axis=0) / self.shape[0]
        scatter = (self.rows.T @ self.rows).toarray() - np.outer(offset, count * offset)
        return Moments(count, self.shift + offset, scatter)

    def __getitem__(self, span: slice) -> np.ndarray:
        return np.asarray(self.rows[span].toarray() + self.shift)

    def factor(self) -> Factor:
        return factor_of(self)  # type: ignore[arg-type]

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        count = self.shape[0]
        offset = _column_sums(self.rows, self.rows.data) / count
        squares = _column_sums(self.rows, self.rows.data**2) - count * offset**2
        return self.shift + offset, np.maximum(squares, 0)

    def iterating(self) -> AbstractContextManager[object]:
        """Return a context manager that limits BLAS to one thread during an iterative solver.

        Idle BLAS threads would otherwise spin on the cores that the sparse products need.
        """
        return parallel_map()

    def _times(self, frame: Frame, vectors: np.ndarray) -> np.ndarray:
        weights = (vectors / frame.scale).T
        offsets = (frame.mean - self.shift) @ weights
        return _sparse_times(self.rows, weights, np.ones(self.shape[0]), offsets)

    def transposed_times(self, frame: Frame, columns: np.ndarray) -> np.ndarray:
        sums = np.ones(len(columns)) @ columns
        products = _sparse_times(self._transposed, columns, frame.mean - self.shift, sums)
        products /= frame.scale[:, None]
        return products.T

    def scatter_times(self, frame: Frame, vectors: np.ndarray) -> np.ndarray:
        return self.transposed_times(frame, self._times(frame, vectors))

    def gram_times(self, frame: Frame, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors @ A @ A.T`, where A is the rows centred and scaled by `frame`.

        The Gram matrix `A @ A.T` is never formed.
        """
        return self._times(frame, self.transposed_times(frame, vectors.T)).T

    def project(self, frame: Frame, directions: np.ndarray) -> np.ndarray:
        return self._times(frame, directions).astype(working_type(self.dtype), copy=False)

    def squared_residuals(self, frame: Frame, directions: np.ndarray) -> np.ndarray:
        offset, weights = frame.mean - self.shift, frame.scale**-2.0
        products = self.rows @ (offset * weights)
        lengths = self.rows.power(2) @ weights - 2 * products + offset**2 @ weights
        kept = (self._times(frame, directions) ** 2).sum(axis=1)
        return np.asarray(np.maximum(lengths - kept, 0))


def _sparse_times(
    rows: sparse.csr_array, dense: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return rows @ dense - outer(left, right)."""
    if not (width := len(right)):
        return np.empty((rows.shape[0], 0))
    if spare := -width % 8:
        dense, right = np.pad(dense, ((0, 0), (0, spare))), np.pad(right, (0, spare))
    out = np.empty((rows.shape[0], len(right)))
    values, dense, left, right = (
        np.ascontiguousarray(part, np.float64) for part in (rows.data, dense, left, right)
    )
    native.sparse_times(rows.indptr, rows.indices, values, dense, left, right, out, thread_count())
    return out[:, :width]


def _column_sums(rows: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Return the column sums that `rows` would have if its stored entries were `values`."""
    placed = sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
    return np.asarray(placed.T @ np.ones(rows.shape[0]))


Rows = DenseRows | SparseRows


def rows_of(matrix: Matrix, device: DeviceLike = "cpu") -> Rows:
    found = device_named(device)
    if not sparse.issparse(matrix):
        return DenseRows(matrix, found)
    if found is not None:
        raise InputError(f"device is {device!r}; sparse rows are analysed on 'cpu' only.")
    return SparseRows(matrix)

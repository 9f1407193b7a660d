"""Turning what users pass into a matrix of real numbers, without copying or reading it."""

from __future__ import annotations

import sys

import numpy as np

from .accepted import Unchecked
from .errors import InputError
from .limits import MAX_VALUE, check_shape


def is_instance(value: object, module: str, name: str) -> bool:
    """Return whether `value` is an instance of the class `name` of `module`, without importing it.

    No such value can exist until something else has imported the module.
    """
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def dimensions(value: Unchecked) -> int:
    """Return the number of axes that NumPy finds in `value`. A path, for example, has none."""
    return np.ndim(value)


def is_dask(value: object) -> bool:
    return is_instance(value, "dask.array", "Array")


def working_type(dtype: np.dtype) -> type[np.floating]:
    """Return the type to compute in: float32 for floats of up to 32 bits, and else float64."""
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def has_mask(values: object) -> bool:
    """Return whether any cell is masked, in an array or in the rows of a list.

    NumPy drops the mask of either when it makes a plain array, which exposes the hidden values.
    """
    if type(values) is np.ndarray and values.dtype == object and values.ndim == 1:
        values = values.tolist()
    if isinstance(values, list | tuple):
        is_rows = bool(values) and not isinstance(values[0], float | int)
        return is_rows and any(isinstance(row, np.ndarray) and has_mask(row) for row in values)
    has_cells = isinstance(values, np.ma.MaskedArray) and values.dtype.names is None
    return has_cells and np.ma.is_masked(values)


def refuse_masked(values: object, what: str) -> None:
    """Raise InputError if `values` has a masked cell. `what` names them in the message."""
    if has_mask(values):
        raise InputError(
            f"{what} have masked values, which are missing ones. Fill them in, or drop their rows."
        )


def masked_as_nan(values: Unchecked) -> Unchecked:
    """Return the values with NaN for each masked cell. Values without a mask pass through."""
    if not has_mask(values):
        return values
    if not isinstance(values, np.ma.MaskedArray):
        return [masked_as_nan(row) for row in values]
    numeric = values.dtype.kind in "biuf"
    return np.ma.filled(values.astype(working_type(values.dtype) if numeric else object), np.nan)


def as_array(values: Unchecked, what: str) -> np.ndarray:
    """Return `values` as an array of real numbers. `what` names them in any InputError."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if is_instance(values, "torch", "Tensor"):
        values = values.detach().cpu().to_dense()
        is_unknown_to_numpy = any(name in str(values.dtype) for name in ("bfloat", "float8"))
        values = (values.float() if is_unknown_to_numpy else values).numpy()
    if any(is_instance(values, "scipy.sparse", kind) for kind in ("sparray", "spmatrix")):
        raise InputError(f"{what} are sparse; expected dense ones. Reduce them with PCA first.")
    refuse_masked(values, what)
    try:
        array = values if isinstance(values, np.memmap) else np.asarray(values)
        if array.dtype == object and not any(isinstance(v, str | bytes) for v in array.flat):
            array = np.array(array.tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} are not rows of numbers of one length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} have the type {array.dtype}; expected real numbers.")
    return array


def as_matrix(values: Unchecked, what: str = "The vectors") -> np.ndarray:
    """Return `values` as an array of shape (rows, width), or raise InputError.

    A Dask array stays one, because the functions of blocks.py take either kind.
    """
    matrix: Unchecked = values if is_dask(values) else as_array(values, what)
    if matrix.ndim != 2:
        raise InputError(f"{what} have the shape {matrix.shape}; expected (rows, width).")
    if is_dask(matrix):
        matrix = _dask_without_masks(matrix)
    if is_dask(matrix) and np.isnan(matrix.shape).any():
        matrix = matrix.compute_chunk_sizes()
    check_shape(matrix.shape[0], matrix.shape[1], what)
    return matrix


def _dask_without_masks(array: Unchecked) -> Unchecked:
    """Return a Dask array in which any masked cells become NaN when a block is computed."""
    from dask.array.utils import meta_from_array

    if not isinstance(meta_from_array(array), np.ma.MaskedArray):
        return array
    floats = array.astype(working_type(array.dtype))
    return floats.map_blocks(np.ma.filled, np.nan, meta=np.empty((0, 0), floats.dtype))


def native_rows(block: np.ndarray) -> np.ndarray:
    """Return `block` as native code reads it: contiguous, and in this machine's byte order."""
    dtype = block.dtype
    if not dtype.isnative or dtype.kind == "b" or dtype.itemsize > 8:
        plain = np.dtype("u1" if dtype.kind == "b" else f"{dtype.kind}{min(dtype.itemsize, 8)}")
        return block.astype(plain, order="C")
    return np.ascontiguousarray(block)


def check_values(block: np.ndarray, what: str, rows: int | np.ndarray = 0) -> None:
    """Raise InputError if `block` holds NaN, infinity or a magnitude above `MAX_VALUE`.

    The message calls the values `what`, and gives the row's number. `rows` is either the number of
    the block's first row, or an array with the number of each row.
    """
    if block.dtype.kind != "f" or not block.size:
        return
    if float(block.min()) >= -MAX_VALUE and float(block.max()) <= MAX_VALUE:
        return
    row, column = np.argwhere(~(np.abs(block) <= np.float64(MAX_VALUE)))[0]
    number = rows[row] if isinstance(rows, np.ndarray) else rows + row
    value = block[row, column]
    raise InputError(
        f"{what} hold {'NaN' if np.isnan(value) else value} at row {number}, column {column} "
        f"(counting from 0); expected a finite number within {MAX_VALUE:g} of 0. "
        f"{'A missing or masked value counts as NaN. ' if np.isnan(value) else ''}"
        "Mend or drop that row."
    )

"""The products of wide rows with each other, taken over blocks of their columns."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._core.blocks import spans
from .._core.offloading import offloadable
from .._core.progress import track
from .rows import Frame

_GRAM_VALUES = 2**21  # This many values are centred at once. More is faster, and takes memory.
_LEAST_COLUMNS = 2048  # At least this many columns are taken at once, or BLAS would be slow.


@offloadable
def gram_matrix(matrix: np.ndarray, frame: Frame, dtype: type[np.floating]) -> np.ndarray:
    """Return the dot product of every two rows, once `frame` has centred and scaled them."""
    gram = np.zeros((len(matrix),) * 2)
    for block in _centred(matrix, frame, dtype):
        gram += block @ block.T
    return gram


@offloadable
def combined_rows(
    weights: np.ndarray, matrix: np.ndarray, frame: Frame, dtype: type[np.floating]
) -> np.ndarray:
    """Return `weights` times the centred and scaled rows."""
    return np.hstack([weights.astype(dtype) @ block for block in _centred(matrix, frame, dtype)])


def _centred(matrix: np.ndarray, frame: Frame, dtype: type[np.floating]) -> Iterator[np.ndarray]:
    parts = spans(matrix.shape[1], 1, max(_LEAST_COLUMNS, _GRAM_VALUES // len(matrix)))
    for span in track(parts, "Multiplying", len(parts)):
        near = frame.mean[span].astype(dtype)
        block = np.subtract(matrix[:, span], near, dtype=dtype)
        block -= (frame.mean[span] - near).astype(dtype)
        if (frame.scale[span] != 1).any():
            block /= frame.scale[span].astype(dtype)
        yield block

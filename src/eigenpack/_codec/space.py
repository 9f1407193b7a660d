"""The metric, centring and scaling that an index applies to rows, and checks of their values."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from .._core.blocks import BLOCK_VALUES, Matrix, map_blocks, sample_rows, spans, take
from .._core.errors import listing, notify
from .._core.matrix import check_values
from .._core.model import Model
from .._core.threads import thread_count
from .._core.vectors import Vectors
from .._kernels import native, padded

METRICS = ("cosine", "dot", "euclidean")
_FRAME_ROWS = 2048  # These rows give the centre and the scale. More are slower to read.
_FRAME_VALUES = 2**24  # Wide rows are sampled only up to this many values, for the same reason.
_COPIED_VALUES = 2**19  # This many values of an array are copied at once. Fewer take more calls.


class WithHandle:
    """A base for dataclasses that pickles only their fields, and not their cached C++ objects."""

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Space(WithHandle):
    """A metric, with the mean and scale that standardise rows.

    A row becomes a "point" by subtracting `mean` and dividing by `scale`. Under cosine it is first
    scaled to unit length.
    """

    metric: str
    mean: np.ndarray
    scale: float

    @cached_property
    def handle(self) -> native.Space:
        return native.Space(native.Metric[self.metric], self.mean, self.scale)

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def decoded_type(self) -> type[np.floating]:
        """Return the dtype for decoded rows: float32, or float64 if float32 would lose detail.

        That happens if the rows' spread is tiny, or is small beside their distance from the origin.
        """
        close = np.abs(self.mean).max() < 100 * self.scale and self.scale > 1e-25
        return np.float32 if close else np.float64

    def place(self, matrix: Matrix, rows: np.ndarray) -> np.ndarray:
        """Return `matrix[rows]` centred and scaled, as float32.

        The columns are padded with zeros to a multiple of 16.
        """
        points = np.zeros((len(rows), padded(self.width)), np.float32)
        # Small copies stay in the cache. A matrix that is elsewhere is asked as seldom as may be.
        values = _COPIED_VALUES if isinstance(matrix, np.ndarray) else BLOCK_VALUES
        for span in spans(len(rows), self.width, values):
            self.handle.place(take(matrix, rows[span]), points[span], thread_count())
        return points

    def sort_keys(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores signed so that lower is better: similarities are negated."""
        return scores if self.metric == "euclidean" else -scores


def fit_space(matrix: Matrix, rows: np.ndarray, metric: str) -> Space:
    """Return a `Space` with the mean of `matrix[rows]`, and their RMS distance from it as scale.

    A small sample is enough, since neither value needs to be exact.
    """
    sample = take(matrix, rows)
    sample = unit_rows(sample) if metric == "cosine" else sample.astype(np.float64)
    mean = sample.mean(axis=0)
    sample -= mean
    spread = np.sqrt(np.einsum("ij,ij->", sample, sample) / len(sample))
    size = float(np.linalg.norm(mean))
    return Space(metric, mean, float(spread) if spread > 1e-14 * size else size or 1.0)


def sampled_space(
    matrix: Matrix, metric: str, seed: np.random.Generator | int = 0, rows: np.ndarray | None = None
) -> Space:
    """Estimate the mean and scale from a random sample of the matrix, and return them as a `Space`.

    If `rows` is given, the sample is drawn from those rows only.
    """
    size = min(_FRAME_ROWS, _FRAME_VALUES // matrix.shape[1])
    sample = sample_rows(len(matrix if rows is None else rows), size, seed)
    return fit_space(matrix, sample if rows is None else rows[sample], metric)


def metric_of(model: Model | None) -> str:
    """Return the metric that a model was made for, or else "cosine"."""
    return model.similarity if model and model.similarity in METRICS else "cosine"


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows at unit length, in float64. A row of zeros stays as it is."""
    rows = rows.astype(np.float64)
    lengths = np.sqrt(np.einsum("...i,...i->...", rows, rows))[..., None]
    return np.divide(rows, lengths, out=rows, where=lengths > 0)


def check_vectors(vectors: Vectors, metric: str) -> None:
    """Raise InputError for NaN, infinite or huge values. Under cosine, warn of all-zero rows."""
    zeros = [row for rows in map_blocks(vectors.matrix, zero_rows, "Checking") for row in rows]
    if zeros and metric == "cosine":
        notify(
            f"{len(zeros):,} vector(s) are all zeros: {listing(vectors.keys[zeros])}. "
            "They are kept, and score 0 under cosine."
        )


def zero_rows(block: np.ndarray, first_row: int) -> list[int]:
    """Return the row numbers of the block's all-zero rows, counting from `first_row`.

    Raises InputError for NaN, infinite or huge values.
    """
    check_values(block, "The vectors", first_row)
    (possible,) = (block[:, block.shape[1] // 2] == 0).nonzero()
    return list(possible[~block[possible].any(axis=1)] + first_row) if len(possible) else []


@contextmanager
def locating(block: np.ndarray, what: str, rows: int | np.ndarray = 0) -> Iterator[None]:
    """Turn the C++ code's `UnusableValue` into an InputError that names the bad row of `block`.

    `what` names the data in the message. `rows` is the number of the block's first row, or an array
    with the number of each row.
    """
    try:
        yield
    except native.UnusableValue:
        check_values(block, what, rows)
        raise

"""The rows at both ends of each component, which say what it means where columns do not."""

from __future__ import annotations

from typing import TypedDict

import numpy as np

from .._core.blocks import sample_rows, take
from .._core.results import short
from .._core.vectors import Vectors
from .._io.naming import text_column
from .rows import DenseRows
from .solvers import Solution

_SAMPLE = 20_000  # The ends are sought among this many rows. More find further ones, but slowly.
_COMPONENTS = 30  # This many components get their texts, since a summary prints no more.
_TEXTS = 3  # Each end has this many texts.
_LONGEST = 200  # A text is cut to this many characters.


class Ends(TypedDict):
    lowest: list[str]
    highest: list[str]


def end_places(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the `count` lowest codes and of the highest. Equal codes count once."""
    places = np.unique(codes, return_index=True)[1]
    count = min(count, max(1, len(places) // 2))
    return places[:count], places[::-1][:count]


def texts_at_ends(vectors: Vectors, fitted: object, solution: Solution) -> tuple[Ends, ...]:
    """Return the texts at the ends of the first components, if `vectors` are embedded texts.

    `fitted` is the matrix that was solved for. Nothing is returned if it is not theirs.
    """
    matrix, column = vectors.matrix, text_column(vectors)
    is_plain = fitted is matrix and isinstance(matrix, np.ndarray) and len(solution.directions)
    if not is_plain or column is None or vectors.metadata is None or vectors.origin.features:
        return ()
    rows, texts = sample_rows(len(matrix), _SAMPLE), vectors.metadata[column]
    codes = DenseRows(take(matrix, rows)).project(solution.frame, solution.directions[:_COMPONENTS])

    def named(places: np.ndarray) -> list[str]:
        found = texts.take(rows[places]).to_pylist()
        return [short(" ".join((text or "").split()), _LONGEST) for text in found]

    pairs = (end_places(axis, _TEXTS) for axis in codes.T)
    return tuple(Ends(lowest=named(low), highest=named(high)) for low, high in pairs)

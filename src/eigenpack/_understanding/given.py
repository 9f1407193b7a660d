"""Reading and checking the rows that a user gives to an analysis."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._codec.space import METRICS, check_vectors
from .._core.accepted import Unchecked
from .._core.blocks import sample_rows, take
from .._core.errors import InputError, notify, one_of
from .._core.features import in_order_of
from .._core.limits import check_shape
from .._core.model import check_same_model
from .._core.vectors import Vectors, same_rows
from .._geometry.pairs import MAX_WIDTH, Side
from .._geometry.scaling import standardised
from .._io import as_vectors, load_if_saved
from .._io.naming import with_column
from .._io.source import log
from .._linear.moments import swamping
from .._search.searchable import Searchable

_SPREAD_ROWS = 2000  # This many rows show whether one column swamps the rest.


@dataclass(frozen=True)
class Given:
    """Some checked rows, and the metric to compare them by, which is "cosine" or "euclidean"."""

    vectors: Vectors
    metric: str
    unscaled: Vectors | None = None  # the rows as they were given, if `vectors` are standardised

    def alike(self, source: Unchecked, *columns: object, name: str) -> Given:
        """Read another set of rows, which must lie in the same space as these."""
        other = _without(as_vectors(source), columns)
        other = in_order_of(self.vectors.origin.features, other)
        check_same_model(other.model, self.vectors.model, name)
        if other.shape[1] != self.vectors.shape[1]:
            raise InputError(
                f"{name} are {other.shape[1]:,} wide; expected {self.vectors.shape[1]:,}, as the "
                "first rows are."
            )
        _check(other, self.metric, name)
        if self.unscaled is None:
            return Given(other, self.metric)
        return Given(_standardised(other, self.unscaled), self.metric, other)


def read_given(
    source: Unchecked, metric: str | None, standardize: bool, *columns: object, name: str
) -> Given:
    """Read and check a user's rows. `columns` name metadata, and so are not to be features.

    The dot product is no distance, so rows that are meant for it are compared by cosine.
    """
    if standardize not in (True, False):
        raise InputError(f"standardize is {standardize!r}; expected True or False.")
    vectors = _without(as_vectors(source := load_if_saved(source)), columns)
    if metric is not None:
        one_of("metric", metric, ("cosine", "euclidean"))
    elif isinstance(source, Searchable):
        metric = source.metric
    else:
        named = vectors.origin.metric or (vectors.model and (vectors.model.similarity or "cosine"))
        metric = named if named in METRICS else "euclidean"
    metric = "euclidean" if metric == "euclidean" else "cosine"
    _check(vectors, metric, name)
    if standardize:
        return Given(_standardised(vectors, vectors), metric, vectors)
    if vectors.origin.features:
        sample = take(vectors.matrix, sample_rows(len(vectors), _SPREAD_ROWS))
        if found := swamping(vectors.origin.features, sample.var(axis=0, dtype=np.float64)):
            notify(f"{found} If the units differ, pass standardize=True (--standardize).")
    return Given(vectors, metric)


def _without(vectors: Vectors, columns: tuple[object, ...]) -> Vectors:
    for column in columns:
        name, width = getattr(column, "name", column), vectors.shape[1]  # A series has a name.
        if (vectors := with_column(vectors, name, keep=False)).shape[1] < width:
            log.info("The column %r is left out of the vectors.", name)
    return vectors


def _check(vectors: Vectors, metric: str, name: str) -> None:
    if not len(vectors):
        raise InputError(f"{name} have no rows.")
    check_shape(*vectors.shape, name, MAX_WIDTH)
    try:
        check_vectors(vectors, metric)
    except InputError as error:
        raise InputError(str(error).replace("The vectors", name, 1)) from None
    if vectors.origin.lossy:
        notify(f"{name} were decoded from a packed index. The originals give truer results.")


def _standardised(vectors: Vectors, like: Vectors) -> Vectors:
    sides = (Side(each, np.arange(len(each))) for each in (vectors, like))
    scaled = same_rows(vectors, standardised(*sides).vectors.matrix, vectors.model)
    scaled.origin = replace(vectors.origin, item_shape=None)
    return scaled

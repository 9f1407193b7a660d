"""`Vectors`, the one type that readers and learners make and that everything else takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .accepted import KeysLike, MatrixLike, MetadataLike, Unchecked
from .blocks import take
from .errors import InputError
from .keys import Key, as_keys, check_distinct, is_key_among, is_one_key, missing_key
from .matrix import as_matrix
from .metadata import as_metadata
from .model import as_model

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


@dataclass(frozen=True)
class Column:
    """The role that a reader gave to one of a source's columns, and the reason."""

    name: str
    role: str  # "key", "vector", "feature", "metadata" or "left out"
    why: str
    flag: str  # the command-line flag that would change the role


@dataclass(frozen=True)
class Documents:
    """What `embed` records when it splits documents, so that `add` can replace whole documents."""

    passages: int  # the total; vectors with another count of rows are not the whole documents
    blank: Sequence[str] = ()  # the documents that gave no passage
    are_named: bool = True  # False if the documents are known only by their positions


@dataclass
class Origin:
    """What is known about where some vectors came from, such as their source's column names."""

    features: list[str] | None = None  # the columns' names, when read from a table
    item_shape: tuple[int, ...] | None = None  # the shape of one row, if rows are images
    key_name: str | None = None  # the name of the column that held the keys
    lossy: bool = False  # whether the rows were decoded from a packed index, and not originals
    numbered: bool = False  # whether the keys are row numbers that a store gave out
    columns: tuple[Column, ...] = ()
    metric: str | None = None  # the metric that the source was made for
    documents: Documents | None = None  # set if the rows are passages of documents


@dataclass(frozen=True, eq=False)
class Labels:
    """The keys of some rows, and the lookup from a key to its row."""

    count: int
    keys: np.ndarray | None  # None where the rows are only numbered

    @cached_property
    def row_of(self) -> dict[Key, int]:
        keys = range(self.count) if self.keys is None else self.keys.tolist()
        return {key: row for row, key in enumerate(keys)}

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return the row number of each key, or -1 for a key that is missing."""
        if self.keys is None and keys.dtype != object:
            return np.where((keys >= 0) & (keys < self.count), keys, -1)
        return np.array([self.row_of.get(key, -1) for key in keys.tolist()], np.int64)

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """Return the row number of each key. Raise KeyError if one is missing."""
        rows = self.find(keys)
        if (rows < 0).any():
            raise missing_key(keys[rows < 0][0], self.row_of, self.find)
        return rows


class Vectors:
    """A matrix with a key for each row.

    Parameters
    ----------
    matrix : array of shape (n, d)
        The vectors, one in each row. They are not copied, so a memory-mapped file stays on disk.
    keys : n distinct strings or integers, optional
        The key of each row, which is its row number by default. A UUID is taken as its text.
    metadata : Arrow table, data frame, dict of columns or list of n dicts, optional
        The fields of each row. In a dict of columns, a lone value stands for every row.
    model : str, optional
        The name of what made the vectors. Vectors of different models are never searched against
        each other.

    Attributes
    ----------
    matrix : array of shape (n, d)
        The vectors.
    keys : array of shape (n,)
        The key of each row.
    metadata : Arrow table of n rows, or None
        The fields of each row.
    model : str or None
        The name of what made the vectors.

    Raises
    ------
    InputError
        If the matrix is not rows of real numbers, if keys repeat or are of mixed kinds, or if the
        keys or the metadata do not have one entry for each row.
    """

    def __init__(
        self,
        matrix: MatrixLike,
        *,
        keys: KeysLike | None = None,
        metadata: MetadataLike | None = None,
        model: str | None = None,
    ) -> None:
        self.matrix = as_matrix(matrix)
        self.model = as_model(model)
        self.metadata = as_metadata(metadata, len(self))
        self.labels = Labels(len(self), None if keys is None else as_keys(keys))
        self.origin = Origin()
        for name, part in (("keys", self.labels.keys), ("rows of metadata", self.metadata)):
            if part is not None and len(part) != len(self):
                raise InputError(f"There are {len(part):,} {name} for {len(self):,} vectors.")
        if self.labels.keys is not None:
            check_distinct(self.labels.keys)

    @property
    def keys(self) -> np.ndarray:
        """The key of each row, of shape (n,). Integers are int64, and strings are objects."""
        return np.arange(len(self)) if self.labels.keys is None else self.labels.keys

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and their width."""
        return len(self), int(self.matrix.shape[1])

    def take(self, keys: KeysLike) -> Vectors:
        """Return some rows as new `Vectors`, with their keys, metadata and model.

        `keys` are the keys of those rows, in the order wanted, or a mask with a boolean for each
        row. Raises KeyError for a key that is missing, and InputError for a key that is repeated or
        a mask of another length.
        """
        given: Unchecked = list(keys) if isinstance(keys, Iterator) else keys
        if (mask := np.asarray(given)).dtype != bool:
            return at_rows(self, self.labels.rows(as_keys(given)))
        if mask.shape != (len(self),):
            raise InputError(
                f"The mask has the shape {mask.shape}; expected one boolean for each of the "
                f"{len(self):,} rows."
            )
        return at_rows(self, np.flatnonzero(mask))

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys.tolist())

    def __contains__(self, key: object) -> bool:
        return is_key_among(key, self.labels.find)

    def __getitem__(self, key: KeysLike) -> np.ndarray:
        """Return the vector of a key, of shape (d,), or the vectors of m keys, of shape (m, d).

        Raises KeyError for a key that is missing. `vectors[rows, ...]` indexes the matrix by
        position, as scikit-learn does when it splits data.
        """
        if isinstance(key, tuple) and any(part is ... or isinstance(part, slice) for part in key):
            return np.asarray(self.matrix[key])
        found = take(self.matrix, self.labels.rows(as_keys(key)))
        return found[0] if is_one_key(key) else found

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} x {self.matrix.shape[1]:,} {self.matrix.dtype}"]
        if self.metadata is not None:
            parts.append(f"metadata={self.metadata.column_names}")
        if self.model:
            parts.append(f"model={self.model!r}")
        return f"Vectors({', '.join(parts)})"


def at_rows(vectors: Vectors, rows: np.ndarray) -> Vectors:
    """Return a copy of the vectors that have these row numbers."""
    some = Vectors(
        take(vectors.matrix, rows),
        keys=vectors.keys[rows],
        metadata=None if vectors.metadata is None else vectors.metadata.take(rows),
        model=vectors.model,
    )
    some.origin = replace(vectors.origin, documents=None)
    return some


def same_rows(vectors: Vectors, matrix: MatrixLike, model: str | None = None) -> Vectors:
    """Return `matrix` as `Vectors` that have the keys and the metadata of `vectors`."""
    other = Vectors(matrix, metadata=vectors.metadata, model=model)
    other.labels = vectors.labels
    origin = vectors.origin
    other.origin = Origin(key_name=origin.key_name, lossy=origin.lossy, documents=origin.documents)
    return other

"""The one type that flows through the product."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .blocks import take
from .errors import InputError
from .keys import Key, as_keys, check_distinct, missing_key
from .matrix import as_matrix
from .model import as_model

if TYPE_CHECKING:
    import pyarrow as pa


class Vectors:
    """A matrix with a key for each row.

    Parameters
    ----------
    matrix : array of shape (n, d)
        Not copied, so a memory-mapped file stays on disk.
    keys : n distinct strings or integers, optional
        The row numbers by default.
    metadata : Arrow table, data frame or dict of columns, optional
    model : str, optional
        What made the vectors. Vectors of different models are never searched against each other.
    """

    def __init__(
        self, matrix: Any, *, keys: Any = None, metadata: Any = None, model: str | None = None
    ) -> None:
        self.matrix = as_matrix(matrix)
        self.model = as_model(model)
        self.metadata = as_metadata(metadata)
        self._keys = None if keys is None else as_keys(keys)
        self._features: list[str] | None = None  # the columns' names, when read from a table
        self._item_shape: tuple[int, ...] | None = None  # of one row, if rows are images
        self._key_name: str | None = None
        for name, part in (("keys", self._keys), ("rows of metadata", self.metadata)):
            if part is not None and len(part) != len(self):
                raise InputError(f"There are {len(part):,} {name} for {len(self):,} vectors.")
        if self._keys is not None:
            check_distinct(self._keys)

    @property
    def keys(self) -> np.ndarray:
        return np.arange(len(self)) if self._keys is None else self._keys

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys.tolist())

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str | int | np.integer) and self._find(as_keys(key))[0] >= 0

    def __getitem__(self, key: Any) -> np.ndarray:
        """The vector of a key, or the matrix of a list of keys."""
        found = take(self.matrix, self._rows(as_keys(key)))
        return found[0] if isinstance(key, str | int | np.integer) else found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} x {self.matrix.shape[1]:,} {self.matrix.dtype}"]
        if self.metadata is not None:
            parts.append(f"metadata={self.metadata.column_names}")
        if self.model:
            parts.append(f"model={self.model!r}")
        return f"Vectors({', '.join(parts)})"

    @cached_property
    def _row_of(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(self.keys.tolist())}

    def _find(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or -1."""
        if self._keys is None and keys.dtype != object:
            return np.where((keys >= 0) & (keys < len(self)), keys, -1)
        return np.array([self._row_of.get(key, -1) for key in keys.tolist()], np.int64)

    def _rows(self, keys: np.ndarray) -> np.ndarray:
        rows = self._find(keys)
        if (rows < 0).any():
            raise missing_key(keys[rows < 0][0], self)
        return rows

    def _with(self, matrix: Any, model: str | None = None) -> Vectors:
        """Other vectors for the same rows."""
        other = Vectors(matrix, metadata=self.metadata, model=model)
        other._keys, other._key_name = self._keys, self._key_name
        return other


def as_metadata(metadata: Any) -> pa.Table | None:
    if metadata is None:
        return None
    import pyarrow as pa

    try:
        table = metadata if isinstance(metadata, pa.Table) else pa.table(metadata)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The metadata is not a table of equally long columns: {error}") from None
    return table.replace_schema_metadata() if table.num_columns else None

"""A number for each distinct value of a field, for `group_by`."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from .._core.accepted import Json

NO_VALUE = -1


def number_of(value: Json, known: dict[Hashable, int]) -> int:
    """`known` has the numbers given so far, and gains any new one."""
    return NO_VALUE if value is None else known.setdefault(_hashable(value), len(known))


def _hashable(value: Json) -> Hashable:
    """1 equals 1.0, but not True; NaN equals itself."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else (float, "nan") if value != value else value


def numbered_values(column: pa.ChunkedArray, known: dict[Hashable, int]) -> np.ndarray:
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type) or not len(column):
        return np.array([number_of(value, known) for value in column.to_pylist()], np.int32)
    coded = column.combine_chunks().dictionary_encode()
    numbers = [number_of(value, known) for value in coded.dictionary.to_pylist()]
    return np.array([*numbers, NO_VALUE], np.int32)[np.asarray(coded.indices.fill_null(-1))]

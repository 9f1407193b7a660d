"""Turning what users pass as metadata into an Arrow table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np

from .accepted import MetadataLike
from .errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


class Typed(str):
    """A filter's value from a command line, where it may be meant as a number or a boolean."""


def as_metadata(metadata: MetadataLike, count: int) -> pa.Table | None:
    """From a table, a dict of columns, or a list with a dict for each row.

    A lone value in place of a column stands for all `count` rows. UUIDs become text.
    """
    if metadata is None:
        return None
    import pyarrow as pa

    if isinstance(metadata, list | tuple):
        metadata = _columns_of(metadata, count)
    if isinstance(metadata, Mapping):
        metadata = {name: _column(name, values, count) for name, values in metadata.items()}
    try:
        table = metadata if isinstance(metadata, pa.Table) else pa.table(metadata)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The metadata is not a table of equally long columns: {error}") from None
    for place, field in enumerate(table.schema):
        if isinstance(field.type, pa.UuidType):
            table = table.set_column(place, field.name, [_spelled(table[place].to_pylist())])
    return table.replace_schema_metadata() if table.num_columns else None


def is_one_value(value: object) -> bool:
    """Text and dicts can be iterated, but each is one value."""
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)


def check_dicts(rows: Sequence[MetadataLike], count: int) -> None:
    for number, row in enumerate(rows):
        if row is not None and not isinstance(row, Mapping):
            raise InputError(
                f"Row {number} of the metadata is a {type(row).__name__}; expected a dict for "
                "each row, or one dict of columns."
            )
    if len(rows) != count:
        raise InputError(f"There are {len(rows):,} rows of metadata for {count:,} vectors.")


def _columns_of(rows: Sequence[MetadataLike], count: int) -> dict[str, list[object]]:
    check_dicts(rows, count)
    names = dict.fromkeys(name for row in rows if row for name in row)
    return {name: [row.get(name) if row else None for row in rows] for name in names}


def _column(name: object, values: MetadataLike, count: int) -> pa.Array | pa.ChunkedArray:
    import pyarrow as pa

    if not isinstance(name, str):
        raise InputError(f"A column of the metadata is named {name!r}; expected text.")
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, Set):
        raise InputError(f"The metadata's {name!r} is a set, which has no order. Give a list.")
    if is_one_value(values):
        values = [values[()] if isinstance(values, np.ndarray) else values] * count
    elif iter(values) is values:  # it may have to be read twice
        values = list(values)
    try:
        column = pa.array(values)
        if "uuid" not in str(column.type):
            return column
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        pass
    try:
        return pa.array(_spelled(list(values)))
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The metadata's {name!r} cannot be stored: {error}. Expected values of one type."
        ) from None


def _spelled(value: object) -> object:
    """With text in place of each UUID."""
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    if isinstance(value, Mapping):
        return {name: _spelled(item) for name, item in value.items()}
    return str(value) if isinstance(value, UUID) else value

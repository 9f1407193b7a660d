"""`where=`: which rows of the metadata pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._core.errors import InputError, listing, one_of

OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
_ORDERINGS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}


def passing(table: pa.Table | None, where: Any) -> np.ndarray:
    if not isinstance(where, Mapping):
        raise InputError(f"where is {where!r}; expected a dict such as {{'year': {{'>=': 2020}}}}.")
    if table is None:
        raise InputError("where needs metadata, and this index has none. Filter by key with allow.")
    passes = np.ones(len(table), bool)
    for name, condition in where.items():
        if name not in table.column_names:
            raise InputError(
                f"There is no metadata column {name!r}; expected one of "
                f"{listing(table.column_names, 20)}."
            )
        tests = condition if isinstance(condition, Mapping) else {"==": condition}
        for operator, value in tests.items():
            one_of(f"The operator on {name!r}", operator, OPERATORS)
            try:
                passes &= _test(table[name], operator, value)
            except (pa.ArrowException, TypeError, ValueError, OverflowError):
                raise InputError(
                    f"The column {name!r} holds {table[name].type}, "
                    f"which cannot be tested with {operator} {value!r}."
                ) from None
    return passes


def _test(column: pa.ChunkedArray, operator: str, value: Any) -> np.ndarray:
    """A null passes only a test for None. A list passes if any of its items does."""
    negated = operator in ("!=", "not in")
    values = list(value) if isinstance(value, list | tuple | set | range | np.ndarray) else [value]
    given = [item for item in values if item is not None]
    nulls = column.is_null().to_numpy()
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    items = pc.list_flatten(column) if is_list else column

    if operator in _ORDERINGS:
        if isinstance(value, list | tuple | set) or value is None:
            raise TypeError("an ordering takes one value")
        matches = pc.call_function(_ORDERINGS[operator], [items, _comparable(given, items.type)[0]])
    elif given and not pa.types.is_null(items.type):
        matches = pc.is_in(items, _comparable(given, items.type))
    else:
        matches = pa.chunked_array([np.zeros(len(items), bool)])
    found = matches.fill_null(False).to_numpy()
    if is_list:
        owners = pc.list_parent_indices(column).to_numpy()
        found = np.bincount(owners[found], minlength=len(column)) > 0
    return np.asarray(~found & ~nulls if negated else found | (nulls & (len(given) < len(values))))


def _comparable(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Text is read as the column's type: a command line has nothing else, and dates are typed
    so."""
    array = pa.array(values)
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    if is_text and not pa.types.is_string(array.type):
        raise TypeError("text is compared with text")
    if pa.types.is_integer(kind) and pa.types.is_string(array.type):
        return pa.array(
            [int(text) if text.lstrip("+-").isdecimal() else float(text) for text in values]
        )
    if pa.types.is_timestamp(kind) and kind.tz and pa.types.is_string(array.type):
        try:
            return array.cast(kind)
        except pa.ArrowInvalid:  # no zone was written, so the column's is meant
            return pc.assume_timezone(array.cast(pa.timestamp(kind.unit)), kind.tz)
    return (
        array.cast(kind) if pa.types.is_string(array.type) or pa.types.is_floating(kind) else array
    )

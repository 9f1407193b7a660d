"""`where=`: which rows of the metadata pass."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._core.accepted import WhereLike
from .._core.errors import InputError, listing, one_of
from .._core.metadata import is_one_value
from .column_types import as_written, is_list, is_text
from .days import as_day, day_number, day_numbers

OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
_ORDERINGS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}

Tests = dict[str, dict[str, list[object]]]  # by column and operator, the values to compare with


def as_tests(where: WhereLike) -> Tests:
    """Checked, and in plain lists, so that its `repr` tells it from any other."""
    if not isinstance(where, Mapping):
        raise InputError(f"where is {where!r}; expected a dict such as {{'year': {{'>=': 2020}}}}.")
    tests: Tests = {}
    for name, condition in where.items():
        tests[name] = {}
        given = condition if isinstance(condition, Mapping) else {"==": condition}
        for operator, value in given.items():
            one_of(f"The operator on {name!r}", operator, OPERATORS)
            single = is_one_value(value)
            if operator in _ORDERINGS and (value is None or not single):
                raise InputError(
                    f"The column {name!r} is tested with {operator} {value!r}; expected one value."
                )
            tests[name][operator] = [_plain(item) for item in ([value] if single else value)]
    return tests


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray) and not value.ndim:
        return value[()]
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    return str(value) if isinstance(value, UUID) else value


def passing(table: pa.Table | None, tests: Tests) -> np.ndarray:
    """For each row, whether it passes every test."""
    if table is None:
        raise InputError("where needs metadata, and this index has none. Filter by key with allow.")
    passes = np.ones(len(table), bool)
    for name, own in tests.items():
        if name not in table.column_names:
            raise InputError(
                f"There is no metadata column {name!r}; expected one of "
                f"{listing(table.column_names, 20)}."
            )
        for operator, values in own.items():
            try:
                passes &= meets(table[name], operator, values)
            except (pa.ArrowException, TypeError, ValueError, OverflowError):
                raise InputError(
                    f"The column {name!r} holds {table[name].type}, "
                    f"which cannot be tested with {operator} {listing(values)}."
                ) from None
    return passes


def meets(column: pa.ChunkedArray, operator: str, values: list[object]) -> np.ndarray:
    """A null passes only a test for None. A list passes if any of its items does."""
    given = [item for item in values if item is not None]
    items = pc.list_flatten(column) if is_list(column.type) else column
    found = np.zeros(len(items), bool)
    if given and not pa.types.is_null(items.type):
        for left, right in _comparable(items, given):
            if operator in _ORDERINGS:
                matches = pc.call_function(_ORDERINGS[operator], [left, right[0]])
            elif len(right) == 1 and left.type == right.type == pa.int64():
                matches = pc.equal(left, right[0])  # several times as fast
            else:
                matches = pc.is_in(left, right)
            found |= np.asarray(matches.fill_null(False) if matches.null_count else matches, bool)
    if is_list(column.type):
        lengths = np.asarray(pc.list_value_length(column).fill_null(0))
        owners = np.repeat(np.arange(len(column)), lengths)
        found = np.bincount(owners[found], minlength=len(column)) > 0
    nulls = np.asarray(column.is_null(), bool) if column.null_count else np.zeros(len(found), bool)
    if operator in ("!=", "not in"):
        return ~found & ~nulls
    return found | nulls if len(given) < len(values) else found


def _comparable(
    items: pa.ChunkedArray, values: list[object]
) -> list[tuple[pa.ChunkedArray, pa.Array]]:
    """The items and the values in types that compare, in as many pairs as that takes.

    Text is read as the column's type: a command line has nothing else, and dates are typed so.
    """
    kind, pairs = items.type, []
    if is_text(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        days = [as_day(value) for value in values]
        if any(days) and (numbers := day_numbers(items)) is not None:
            pairs.append((numbers, pa.array([day_number(day) for day in days if day])))
            values = [value for value, day in zip(values, days, strict=True) if not day]
            if not values:
                return pairs
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zone = kind.tz if pa.types.is_timestamp(kind) else None
        fine = (
            kind if pa.types.is_timestamp(kind) and kind.unit == "ns" else pa.timestamp("us", zone)
        )
        instants = pa.concat_arrays([_instant(value, fine) for value in values])
        return [*pairs, (items.cast(fine), instants)]
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = [_number(value) if isinstance(value, str) else value for value in values]
    array = pa.array(values)
    if is_text(kind) and not is_text(array.type):
        raise TypeError("text is compared with text")
    if pa.types.is_floating(kind):
        if pa.types.is_float64(kind) and pa.types.is_float32(array.type):
            array = pa.concat_arrays([as_written(array), array.cast(kind)])
        array = array.cast(kind, safe=False)
        if pa.types.is_float16(kind):  # which Arrow cannot compare
            items, array = items.cast(pa.float32()), array.cast(pa.float32())
    elif is_text(array.type):
        array = array.cast(kind)
    return [*pairs, (items, array)]


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _instant(value: object, kind: pa.TimestampType) -> pa.Array:
    """Where no zone is written, the column's is meant."""
    if not isinstance(value, str | datetime.datetime | np.datetime64):
        raise TypeError("a time is compared with a time")
    text = value.isoformat() if isinstance(value, datetime.datetime) else str(value)
    try:
        return pa.array([text]).cast(kind)
    except pa.ArrowInvalid:
        if not kind.tz:
            raise
        return pc.assume_timezone(pa.array([text]).cast(pa.timestamp(kind.unit)), kind.tz)

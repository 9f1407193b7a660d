"""Finding a field in a stored table, whether in a typed column or among the remaining fields."""

from __future__ import annotations

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._core.arrow_values import from_arrow, from_arrow_without_nulls
from .._core.errors import InputError, listing
from .._core.record_tables import has_remaining, keeps_records, overlaid, remaining_fields
from .._core.records import ABSENT, REMAINING, looked_up, splits, without_nulls
from .._metadata.column_types import taken
from .column_values import Route, column_values, routes
from .conditions import COMPARISONS, EVERY_ROW, HAS_FIELD, Condition, Joined, Test
from .field_values import Block, FieldValues, joined_values, sorted_values
from .matching import Matcher

_ROWS_AT_ONCE = 4096  # This many rows are Python objects at once. More takes more memory.


def _routes(schema: pa.Schema, name: str) -> list[Route]:
    return [route for route in routes(schema, name) if route[0] != REMAINING]


def field_in(table: pa.Table, name: str) -> list[FieldValues]:
    """Return the values of the field `name`, split by kind, in parts that share no row."""
    parts, ways = [], _routes(table.schema, name)
    others = _rows_naming(table, name)
    typed = column_values(table[ways[0][0]], ways[0][1:]) if len(ways) == 1 else None
    if typed is not None:
        parts.append(typed.without(others) if len(others) else typed)
    elif ways:  # The name could mean several fields, or the type is an unusual one.
        others = np.arange(len(table))
    if len(others):
        parts.append(joined_values([*map(sorted_values, whole_values(table, name, others))]))
    return parts


def _rows_naming(table: pa.Table, name: str) -> np.ndarray:
    """Return the rows whose remaining fields may include `name`, without parsing any JSON."""
    if not has_remaining(table.schema):
        return np.empty(0, np.int64)
    ending = name.rpartition(".")[2] + '"'
    if json.dumps(ending[:-1]) != f'"{ending}' or "/" in ending:  # JSON may escape the name.
        return np.flatnonzero(table[REMAINING].is_valid())
    return np.flatnonzero(pc.match_substring(table[REMAINING], ending).fill_null(False))


def whole_values(table: pa.Table, name: str, rows: np.ndarray) -> Iterator[Block]:
    """Yield blocks of (row, value) pairs for those of `rows` that have the field `name`."""
    keeps = keeps_records(table.schema)
    tops = {name, *(first for first, _ in splits(name))}
    typed = [top for top in tops - {REMAINING} if table.schema.get_field_index(top) >= 0]
    if not typed and not has_remaining(table.schema):
        return
    table = table.select([*typed, REMAINING] if has_remaining(table.schema) else typed)
    read = from_arrow if keeps else from_arrow_without_nulls
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = taken(table, some := rows[start : start + _ROWS_AT_ONCE])
        remaining = [{n: r[n] for n in tops if n in r} for r in remaining_fields(block)]
        remaining = remaining if keeps else without_nulls(remaining)
        records = overlaid({top: read(block[top]) for top in typed}, remaining, keeps=True)
        pairs = zip(some.tolist(), (looked_up(record, name) for record in records), strict=True)
        yield [(row, value) for row, value in pairs if value is not ABSENT]


def check_column(schema: pa.Schema | None, name: str, option: str) -> None:
    """Raise InputError if there is no metadata, or if the table cannot have the field `name`.

    A table with remaining fields may have any name. `option` is the argument that named the field.
    """
    if schema is None:
        hint = " Filter by key with allow." if option == "where" else ""
        raise InputError(f"{option} needs metadata, and this index has none.{hint}")
    if not has_remaining(schema) and not _routes(schema, name):
        raise InputError(
            f"There is no metadata column {name!r}; expected one of {listing(schema.names, 20)}."
        )


def for_table(condition: Condition, schema: pa.Schema | None) -> Condition:
    """Check `condition` against a table's columns, and return it adapted to the table.

    An ordinary table cannot tell None from a missing field, so a test for None is widened to pass
    both. If `keeps_records` is true of the table, the condition is returned unchanged.
    """
    if isinstance(condition, Joined):
        return Joined(condition.how, [for_table(part, schema) for part in condition.parts])
    name, operator, values = condition
    check_column(schema, name, "where")
    if schema is None or keeps_records(schema):
        return condition
    if operator == HAS_FIELD:
        return EVERY_ROW if _routes(schema, name) else condition
    if operator in COMPARISONS and not has_remaining(schema):
        _check_type(schema, condition)
    if operator in ("is", "$contains"):
        condition = Test(name, operator, without_nulls(values))
    if operator in ("in", "is") and None in values:
        return Joined("$or", [condition, Joined("$not", [Test(name, "exists", [])])])
    return condition


def _check_type(schema: pa.Schema, test: Test) -> None:
    """Refuse a test if none of its values can be compared with any value of the column's type."""
    if any(value is None or type(value) in (list, dict) for value in test.values):
        return
    if not test.values or len(ways := _routes(schema, test.name)) != 1:
        return
    top, *inner = ways[0]
    kind = schema.field(top).type
    if (field := column_values(pa.chunked_array([pa.nulls(0, kind)]), inner)) is None:
        return
    kinds = field.kinds.keys() - {"null", "list", "empty list"}
    if kinds and not any(field.entries(kind) for kind in Matcher(test).comparable_kinds):
        operator = {"in": "==", "not in": "!="}.get(test.operator, test.operator)
        raise InputError(
            f"The column {test.name!r} holds {_type_at(kind, inner)}, which cannot be tested with "
            f"{operator} {listing(test.values)}. Give a value of the column's type."
        )


def _type_at(kind: pa.DataType, inner: list[str]) -> pa.DataType:
    for name in inner:
        while not pa.types.is_struct(kind):
            kind = kind.value_type
        kind = kind.field(name).type
    return kind

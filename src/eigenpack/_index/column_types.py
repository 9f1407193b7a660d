"""The types in which an index keeps columns of metadata, so that rows join and stay comparable."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._core.errors import InputError

_OFFSET_LIMIT = 2**31 - 2  # bytes that Arrow's plain text and lists can hold in one piece


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def simplified(table: pa.Table) -> pa.Table:
    """With categories and views spelled out, so that tables from any source can be joined."""
    for place, field in enumerate(table.schema):
        column = table[place]
        if pa.types.is_dictionary(field.type):
            wide = _widened(field.type.value_type)
            column = column.cast(pa.dictionary(field.type.index_type, wide)).cast(wide)
            if column.nbytes <= _OFFSET_LIMIT and not pa.types.is_string_view(
                field.type.value_type
            ):
                column = column.cast(field.type.value_type)
        elif pa.types.is_string_view(field.type) or pa.types.is_binary_view(field.type):
            column = column.cast(_widened(field.type))
        else:
            continue
        table = table.set_column(place, field.name, column)
    return table


def in_one_piece(table: pa.Table) -> pa.Table:
    """Arrow joins a column's pieces anew for each `take`, and fails to past 2 GiB."""
    for place, field in enumerate(table.schema):
        if table[place].num_chunks > 1 and table[place].nbytes > _OFFSET_LIMIT:
            table = table.set_column(place, field.name, table[place].cast(_widened(field.type)))
    return table.combine_chunks()


def taken(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Rows that repeat can outgrow the offsets that served the table."""
    try:
        return table.take(rows)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        return table.cast(pa.schema((f.name, _widened(f.type)) for f in table.schema)).take(rows)


def _widened(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary(kind) or pa.types.is_binary_view(kind):
        return pa.large_binary()
    if is_list(kind):
        return pa.large_list(_widened(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _widened(field.type)) for field in kind])
    return kind


def conformed(new: pa.Table, schema: pa.Schema) -> pa.Table:
    """Numbers and times take the type of the column that they join, if that can hold them. Were
    a float32 column widened in their place, its 0.1 would no longer equal 0.1."""
    for place, field in enumerate(new.schema):
        if field.name not in schema.names or (held := schema.field(field.name).type) == field.type:
            continue
        column, kind = new[place], _joining(field.type, held)
        if pa.types.is_float32(field.type) and pa.types.is_float64(kind):
            column = as_written(column)
        elif pa.types.is_floating(kind) and kind != field.type:
            before, column = column.cast(pa.float64(), safe=False), column.cast(kind, safe=False)
            if pc.any(pc.xor(pc.is_inf(before), pc.is_inf(column.cast(pa.float64())))).as_py():
                raise InputError(
                    f"The metadata's {field.name!r} has a value too large for the index's column, "
                    f"which holds {kind}. Pack again with that column as float64."
                )
        else:
            with suppress(pa.ArrowInvalid):  # it does not fit, so the column is widened for it
                column = column.cast(kind)
        new = new.set_column(place, field.name, column)
    return new


def as_written(values: pa.Array) -> pa.Array:
    """float32 as the float64 with the same shortest digits: 0.1, and not 0.10000000149."""
    return values.cast(pa.string()).cast(pa.float64())


def _joining(new: pa.DataType, held: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_integer(new) and (types.is_integer(held) or types.is_floating(held)):
        return held
    if types.is_floating(new) and (types.is_integer(held) or types.is_floating(held)):
        return held if types.is_floating(held) else pa.float64()
    if types.is_timestamp(new) and types.is_timestamp(held) and bool(new.tz) == bool(held.tz):
        return pa.timestamp(new.unit, held.tz)
    if is_list(new) and is_list(held):
        wrap = pa.large_list if types.is_large_list(new) else pa.list_
        return wrap(_joining(new.value_type, held.value_type))
    if types.is_struct(new) and types.is_struct(held):
        known = {field.name: field.type for field in held}
        return pa.struct([(f.name, _joining(f.type, known.get(f.name, f.type))) for f in new])
    return new

"""Choosing a table's column of keys."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.errors import InputError, listing
from ..._core.keys import as_keys, repeats
from ..naming import KEY_NAMES, is_frame_index, is_identifier, plain_name

_LONGEST_UNASKED = 200  # a longer text is content, unless it is named as the key


def is_text(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def split_keys(
    where: object, table: pa.Table, key: str | bool | None, index: list[str], from_text: bool
) -> tuple[str | None, np.ndarray | None, pa.Table]:
    """The key column's name, the keys, and the other columns."""
    name = _choose(where, table, index) if key is None else key
    if not isinstance(name, str):
        return None, None, table
    keys = _keys(where, name, table[name], from_text)
    if len(again := repeats(keys)):
        raise InputError(
            f"{where}: {len(again):,} value(s) of the key column {name!r} repeat: "
            f"{listing(keys[again])}. "
            "Name another with key (--key), or number the rows with key=False (--no-key)."
        )
    return name, keys, table.drop_columns([name])


def _choose(where: object, table: pa.Table, index: list[str]) -> str | None:
    names = table.column_names

    def serves(name: str) -> bool:
        column = table[name]
        if not (is_text(column.type) or pa.types.is_integer(column.type)) or column.null_count:
            return False
        if is_text(column.type):
            lengths = pc.min_max(pc.utf8_length(column)).as_py()
            if not lengths["min"] or lengths["max"] > _LONGEST_UNASKED:
                return False
        return bool(pc.count_distinct(column).as_py() == len(column))

    named = [name for wanted in KEY_NAMES for name in names if plain_name(name) == wanted]
    if named:
        return next(filter(serves, named), named[0])
    identifiers = [name for name in names if is_identifier(name) and serves(name)]
    if len(identifiers) > 1:
        raise InputError(
            f"{where}: any of {listing(identifiers)} could be the keys. Name one with key (--key)."
        )
    indexes = [name for name in names if name in index or is_frame_index(name)]
    leading = [name for name in names[:1] if is_text(table[name].type)]
    return next(filter(serves, [*identifiers, *indexes, *leading]), None)


def _keys(where: object, name: str, column: pa.ChunkedArray, from_text: bool) -> np.ndarray:
    absent = pc.equal(column, "") if from_text else column.is_null(nan_is_null=True)
    if (row := pc.index(absent, True).as_py()) >= 0:
        raise InputError(
            f"{where}: the key column {name!r} is empty at vector {row:,} (counting from 0). "
            "Fill it in, or number the rows with key=False (--no-key)."
        )
    whole = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if whole or (
        from_text and pc.all(pc.match_substring_regex(column, r"^(0|-?[1-9]\d*)$")).as_py()
    ):
        try:
            return np.asarray(column.cast(pa.int64()).to_numpy())
        except pa.ArrowInvalid:
            pass  # fractions, or more than 64 bits: they stay as they are written
    if pa.types.is_nested(column.type):
        raise InputError(
            f"{where}: the key column {name!r} holds {column.type}; expected text or integers."
        )
    return as_keys(
        [key.hex() if isinstance(key, bytes) else str(key) for key in column.to_pylist()]
    )

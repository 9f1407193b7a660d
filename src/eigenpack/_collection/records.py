"""A row's metadata as a record: from what users give, to JSON text, and back."""

from __future__ import annotations

import datetime
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np

from .._core.accepted import Json, MetadataLike
from .._core.errors import FormatError, InputError
from .._core.matrix import is_instance
from .._core.metadata import as_metadata, check_dicts, is_one_value
from .._index.conditions import paths

if TYPE_CHECKING:
    import pyarrow as pa

Record = dict[str, Json]
ABSENT = object()

_DEEPEST = 100  # lists and dicts inside each other: far more would exhaust the stack
_ROWS_AT_ONCE = 4096  # of a table, as Python objects
# What JSON lacks is written as {"$date": "2024-03-09"}. A user's name that starts so gets two.
_TAGS: dict[str, Callable[[str], object]] = {
    "$date": datetime.date.fromisoformat,
    "$time": datetime.datetime.fromisoformat,
    "$float": float,
}
_MIXED = {b"eigenpack": b"json"}  # marks a column of JSON text
_PLAIN = frozenset({str, int, bool, type(None)})
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def as_records(metadata: MetadataLike, count: int) -> Iterator[Mapping[str, object]]:
    """From a dict for each row, a dict of columns, or a table."""
    if isinstance(metadata, list | tuple):
        check_dicts(metadata, count)
        return (row or {} for row in metadata)
    if isinstance(metadata, Mapping) and metadata:
        columns = [_column(name, values, count) for name, values in metadata.items()]
        return (dict(zip(metadata, row, strict=True)) for row in zip(*columns, strict=True))
    if (table := as_metadata(metadata, count)) is None:
        return repeat({}, count)
    if len(set(names := table.column_names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The metadata has two columns named {twice!r}. Rename one.")
    if len(table) != count:
        raise InputError(f"There are {len(table):,} rows of metadata for {count:,} vectors.")
    return (
        dict(zip(batch.schema.names, row, strict=True))
        for batch in table.to_batches(_ROWS_AT_ONCE)
        for row in zip(*map(_listed, batch.columns), strict=True)
    )


def _column(name: str, values: MetadataLike, count: int) -> Iterable[object]:
    if is_instance(values, "pyarrow", "Array") or is_instance(values, "pyarrow", "ChunkedArray"):
        values = _listed(values)
    if is_one_value(values) or isinstance(values, Set):
        return repeat(values, count)
    if len(values := list(values)) != count:
        raise InputError(
            f"The metadata's {name!r} has {len(values):,} values for {count:,} row(s). In a dict, "
            "a list is a column; for a list as a value, give a list with a dict for each row."
        )
    return values


def _listed(column: pa.Array) -> list[object]:
    import pyarrow as pa

    from .._index.column_types import as_written

    if pa.types.is_float32(column.type):
        column = as_written(column)
    elif pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return list(column.to_pylist())


def plain_value(value: object) -> object:
    """Python's own value in place of NumPy's, or of one that pandas has for a gap."""
    if isinstance(value, np.floating):
        return float(str(value))  # so that a float32's 0.1 stays 0.1
    if isinstance(value, np.datetime64):
        return (value.astype("M8[us]") if isinstance(value.item(), int) else value).item()
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else plain_value(value[()])
    if isinstance(value, np.generic):
        return value.item()
    if any(is_instance(value, "pandas.api.typing", gap) for gap in ("NAType", "NaTType")):
        return None
    return str(value) if isinstance(value, UUID) else value


def to_text(record: Mapping[str, object]) -> str:
    try:
        return _encode(_tagged(record, "", 0))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The metadata cannot be stored: {error}") from None


def _tagged(value: object, field: str, depth: int) -> Json:
    if depth > _DEEPEST:
        raise InputError(f"The metadata's {field!r} is nested over {_DEEPEST} deep.")
    if type(value) is dict or isinstance(value, Mapping):
        tagged = {}
        for name, item in value.items():
            if not isinstance(name, str):
                raise InputError(f"The metadata has a field named {name!r}; expected text.")
            tagged[f"${name}" if name[:1] == "$" else name] = (
                item if type(item) in _PLAIN else _tagged(item, field or name, depth + 1)
            )
        return tagged
    value = value if type(value) is float else plain_value(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, list | tuple):
        return [item if type(item) in _PLAIN else _tagged(item, field, depth + 1) for item in value]
    if isinstance(value, datetime.date):
        return {"$time" if isinstance(value, datetime.datetime) else "$date": value.isoformat()}
    if value is None or isinstance(value, str | int):
        return value
    raise InputError(
        f"The metadata's {field!r} holds a {type(value).__name__}; expected text, a number, a "
        "boolean, None, a date, a datetime, or lists and dicts of those."
    )


def from_texts(texts: Sequence[str]) -> list[Record]:
    text = f"[{','.join(texts)}]"
    try:
        records: list[Record] = json.loads(text, object_hook=_untagged if '"$' in text else None)
    except (ValueError, TypeError) as error:
        raise FormatError(f"A record is damaged ({error}). Restore it from a backup.") from None
    return records


def _untagged(tagged: Record) -> Json:
    if len(tagged) == 1 and (tag := next(iter(tagged))) in _TAGS:
        return _TAGS[tag](tagged[tag])
    return {name.removeprefix("$"): value for name, value in tagged.items()}


def looked_up(held: Json, name: str) -> Json:
    """A field of that very name, or else one inside another. In a list, it is a list."""
    if type(held) is list:
        found = [value for item in held if (value := looked_up(item, name)) is not ABSENT]
        flat = [item for value in found for item in (value if type(value) is list else [value])]
        return flat if found else ABSENT
    if type(held) is not dict:
        return ABSENT
    if name in held:
        return held[name]
    inner = (looked_up(held[first], rest) for first, rest in paths(name) if first in held)
    return next((value for value in inner if value is not ABSENT), ABSENT)


@dataclass(frozen=True)
class Records:
    """Some rows' metadata, which stays text until it is asked for."""

    texts: Sequence[str]

    def dicts_at(self, places: np.ndarray) -> list[Record]:
        return from_texts([self.texts[place] for place in places.tolist()])

    def at(self, places: np.ndarray) -> pa.Table | None:
        records = self.dicts_at(places)
        names = dict.fromkeys(name for record in records for name in record)
        if not names:
            return None
        import pyarrow as pa

        columns = [_typed(name, [record.get(name) for record in records]) for name in names]
        fields, arrays = zip(*columns, strict=True)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def mixed_fields(table: pa.Table | None) -> list[str]:
    return [] if table is None else [own.name for own in table.schema if own.metadata == _MIXED]


def _typed(name: str, values: list[Json]) -> tuple[pa.Field, pa.Array]:
    """JSON text, unless one type of Arrow's gives every value back."""
    import pyarrow as pa

    kinds = {_kind(value) for value in values} - {None}
    if len(kinds) <= 1:
        try:
            array = pa.array(values)
            if not kinds & {list, dict} or _same(array.to_pylist(), values):
                return pa.field(name, array.type), array
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            pass
    spell = json.JSONEncoder(ensure_ascii=False, default=lambda day: day.isoformat()).encode
    array = pa.array([None if value is None else spell(value) for value in values])
    return pa.field(name, array.type, metadata=_MIXED), array


def _kind(value: Json) -> object:
    """Values of one kind share a column: all numbers do, and times with a zone do."""
    if type(value) is datetime.datetime:
        return "time", value.tzinfo is None
    return None if value is None else float if type(value) is int else type(value)


def _same(back: Json, value: Json) -> bool:
    if _kind(back) != _kind(value):
        return False
    if type(value) is list:
        return len(back) == len(value) and all(map(_same, back, value))
    if type(value) is dict:
        return back.keys() == value.keys() and all(_same(back[name], value[name]) for name in value)
    return bool(back == value)

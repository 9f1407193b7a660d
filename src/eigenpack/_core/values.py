"""The plain Python values that metadata and filters are made of, and conversion to them."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Hashable, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID

import numpy as np

from .accepted import Json
from .errors import InputError
from .matrix import is_instance

Record = dict[str, Json]

DEEPEST = 100  # Lists and dicts may be nested this deep. Far more would exhaust the stack.
# Python refuses to spell an integer with more digits than this one has, or to read it back.
_LARGEST_INTEGER = 10**sys.int_info.default_max_str_digits - 1
# These types need no conversion and no check.
_ALWAYS_PLAIN = frozenset(
    {float, bool, type(None), bytes}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)
_PLAIN = _ALWAYS_PLAIN | {str, int, list, dict}


class Unsuitable(Exception):
    """A value cannot be stored. The message describes it, and the caller says where it was."""


def plain_value(value: Json) -> Json:
    """Return `value` as a plain Python value. The items of a list or a dict are left as they are.

    A value of NumPy, pandas or Arrow becomes Python's, an Enum becomes its value, and a path or a
    UUID becomes text.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return plain_value(value.value)
    if isinstance(value, np.generic | np.ndarray):
        return _from_numpy(value)
    if is_instance(value, "pyarrow", "FloatScalar") and value.is_valid:
        return _from_numpy(np.float32(value.as_py()))
    if is_instance(value, "pyarrow", "Scalar"):
        return plain_value(value.as_py())
    if any(is_instance(value, "pandas.api.typing", gap) for gap in ("NAType", "NaTType")):
        return None
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Decimal):
        return Decimal("NaN") if value.is_nan() else Decimal(value)  # A signalling NaN raises.
    return _as_base_class(value)


def _from_numpy(value: Json) -> Json:
    if value is np.ma.masked:
        return None
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else plain_value(value[()])
    if isinstance(value, np.floating):
        return float(str(value))  # so that a float32's 0.1 stays 0.1
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        # Python has no unit finer than a microsecond, and no year past 9999.
        coarser = value.astype(f"{value.dtype.kind}8[us]").item()
        return value if isinstance(coarser, int) else coarser
    return value.item()


def _as_base_class(value: Json) -> Json:
    """Convert an instance of a subclass of a plain type to that type. Return any other as it is."""
    if isinstance(value, str):
        return str.__str__(value)  # This is the text itself, however its class prints it.
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), value.timetz())
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value).timetz()
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, list | tuple):
        return list(value)
    return dict(value) if isinstance(value, Mapping) else value


def deeply_plain(value: Json, depth: int = 0) -> Json:
    """Return `value` with everything in it, at any depth, converted by `plain_value`.

    Raises Unsuitable if any part cannot be stored as metadata.
    """
    if (kind := type(value)) not in _PLAIN:
        kind = type(value := plain_value(value))
    if kind is str:
        if not value.isascii():
            _check_unicode(value)
        return value
    if kind is int:
        if abs(value) > _LARGEST_INTEGER:
            raise Unsuitable("an integer with too many digits to write. Give its bytes")
        return value
    if kind in _ALWAYS_PLAIN or kind is Decimal:
        return value
    if depth >= DEEPEST:
        raise Unsuitable(f"lists or dicts that are nested over {DEEPEST} deep. Flatten them")
    if kind is list:
        return [deeply_plain(item, depth + 1) for item in value]
    if kind is dict:
        plain = {plain_name(name): deeply_plain(item, depth + 1) for name, item in value.items()}
        if len(plain) < len(value):
            raise Unsuitable("a dict with two keys that are the same text. Rename one")
        return plain
    raise Unsuitable(
        f"a {kind.__name__}; expected text, a number, a boolean, None, a date, a time, a duration, "
        "bytes, or lists and dicts of those"
    )


def plain_name(name: object) -> str:
    """Return a field's name as text. Raises Unsuitable if it is anything else."""
    if not isinstance(text := name if type(name) is str else plain_value(name), str):
        raise Unsuitable(f"a field named {name!r}; expected text")
    if not text.isascii():
        _check_unicode(text)
    return text


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        near = text[max(0, error.start - 20) : error.end + 20]
        raise Unsuitable(
            f"text that is not valid Unicode: {near!r}. Replace the lone surrogate, or give bytes"
        ) from None


def plain_record(record: Mapping[str, object], row: int) -> Record:
    """Return one row's metadata in plain values, or raise InputError naming `row` and the field."""
    plain = {}
    for name, value in record.items():
        try:
            if (text := plain_name(name)) in plain:
                raise Unsuitable("the name of another field, once it is text. Rename one")
            plain[text] = deeply_plain(value, 1)
        except Unsuitable as found:
            raise InputError(
                f"In row {row:,} of the metadata, the field {name!r} has {found}."
            ) from None
    return plain


def hashable(value: Json) -> Hashable:
    """Return a hashable form of `value`, which is equal for equal values.

    1 equals 1.0 but not True, and NaN equals NaN.
    """
    if isinstance(value, dict):
        return frozenset((name, hashable(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, bool):
        return bool, value
    return (float, "nan") if value != value else value

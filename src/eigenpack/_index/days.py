"""Dates in a filter. A date stands for its whole day, so both sides are compared as days."""

from __future__ import annotations

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .column_types import is_text

_DATE = r"(?P<year>\d{4})[-/](?P<month>0?[1-9]|1[0-2])[-/](?P<day>0?[1-9]|[12]\d|3[01])"
_WRITTEN = re.compile(_DATE)
_WITH_TIME = rf"^{_DATE}(?:[T ]\d\d?:\d\d.*)?$"
_DATED = re.compile(_WITH_TIME, re.ASCII)


def is_dated(text: str) -> bool:
    """Whether it spells a date, with or without a time."""
    return bool(_DATED.fullmatch(text))


def as_day(value: object) -> datetime.date | None:
    """None for anything but a date without a time of day."""
    if isinstance(value, np.datetime64):
        value = value.item()
    if isinstance(value, str) and (parts := _WRITTEN.fullmatch(value)):
        try:
            return datetime.date(*map(int, parts.groups()))
        except ValueError:
            return None
    if isinstance(value, datetime.date) and not isinstance(value, datetime.datetime):
        return value
    return None


def day_number(day: datetime.date) -> int:
    """Such as 20240309, which sorts as the days do."""
    return day.year * 10_000 + day.month * 100 + day.day


def day_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Each value's day, in the column's own zone. None for text that is not all dates."""
    if is_text(column.type):
        found = pc.extract_regex(column, _WITH_TIME)
        if pc.any(pc.and_(found.is_null(), pc.not_equal(column, ""))).as_py():
            return None
        parts = (pc.struct_field(found, name).cast(pa.int64()) for name in _WRITTEN.groupindex)
        year, month, day = parts
    else:
        year, month, day = pc.year(column), pc.month(column), pc.day(column)
    return pc.add(pc.add(pc.multiply(year, 10_000), pc.multiply(month, 100)), day)

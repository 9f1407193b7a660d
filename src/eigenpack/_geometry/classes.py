"""Reading the labels of some rows, in any form that a user may give them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._core.accepted import Json, Unchecked
from .._core.errors import InputError, listing, notify
from .._core.matrix import is_instance
from .._io.label_files import KeyedLines, Lines, read_labels
from .._io.naming import find_column, is_frame_index
from .pairs import Side

_MOST_CLASSES = 1000  # More classes are refused, because a classifier's time grows with them.
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "?")


class Classes(NamedTuple):
    numbers: np.ndarray  # each row's place in `names`, or -1 where its label is missing
    names: list[Json]


def classes_of(labels: Unchecked, *sides: Side) -> Classes:
    """Return the class of each row of the first side.

    `labels` is a label for each row, a dict by key, the name of a metadata column, or the path of a
    file. A column is taken from the first of `sides` that has it.
    """
    side = sides[0]
    if isinstance(labels, str | os.PathLike) and not _is_column(labels, sides):
        labels = read_labels(labels) if Path(labels).expanduser().is_file() else labels
    if isinstance(labels, str | os.PathLike):
        tables = [(table, s.rows) for s in sides if (table := s.vectors.metadata) is not None]
        if not tables:
            raise InputError(
                f"labels names the column {labels!r}, and the vectors have no metadata. Nor is "
                "it a file."
            )
        names = [name for table, _ in tables for name in table.column_names]
        name = find_column("The metadata", labels, names)
        table, rows = next(each for each in tables if name in each[0].column_names)
        values = table[name].take(rows)
    else:
        try:
            values = pa.array(_listed(labels, side), from_pandas=True)
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"The labels are not all text or all numbers: {error}") from None
    if pa.types.is_nested(values.type):
        raise InputError(f"The labels have the type {values.type}; expected one value a row.")
    numbers: dict[object, int] = {}
    classes = np.full(len(values), -1)
    for place, value in enumerate(_tidied(values.to_pylist())):
        if value not in (None, "") and value == value:  # NaN differs from itself.
            classes[place] = numbers.setdefault(value, len(numbers))
    known = int((classes >= 0).sum())
    if not 2 <= len(numbers) <= min(_MOST_CLASSES, known // 2):
        raise InputError(
            f"The {known:,} labels take {len(numbers):,} value(s), such as {listing(numbers, 3)}; "
            f"expected 2 to {_MOST_CLASSES:,} classes, with at least two rows a class on average."
        )
    return Classes(classes, list(numbers))


def _listed(labels: Unchecked, side: Side) -> list[Json]:
    """Return the label of each of the side's rows."""
    keys = side.keys().tolist()
    if is_instance(labels, "pandas", "Series") and _is_by_key(labels, side):
        labels = labels.to_dict()
    if isinstance(labels, Mapping):
        keys = list(map(str, keys)) if isinstance(labels, KeyedLines) else keys
        if not any(key in labels for key in keys):
            raise InputError(
                f"The labels are for keys such as {listing(labels, 3)}; the vectors have "
                f"{listing(keys, 3)}."
            )
        return list(map(labels.get, keys))
    if isinstance(labels, Lines) and len(labels) == len(side.vectors) + 1:
        labels = labels if labels[0] in labels[1:] else labels[1:]  # It has a header.
    if np.shape(labels) != (len(side.vectors),):
        raise InputError(
            f"The labels have the shape {np.shape(labels)}; expected one for each of the "
            f"{len(side.vectors):,} vectors."
        )
    return list(np.ma.asarray(labels, object)[side.rows].tolist())


def _is_by_key(series: Unchecked, side: Side) -> bool:
    """Return whether a series' index holds the keys, and not just the rows' numbers."""
    index, vectors = series.index, side.vectors
    if (
        vectors.labels.keys is None
        or not index.is_unique
        or not {*index} >= {*side.keys().tolist()}
    ):
        return False
    is_counting = np.array_equal(index, np.arange(len(index)))
    return not is_counting or is_frame_index(vectors.origin.key_name or "")


def _tidied(values: list[Json]) -> list[Json]:
    """Return the labels without spaces around them, and with None for marks such as "NA"."""
    values = [value.strip() if isinstance(value, str) else value for value in values]
    texts = [value for value in dict.fromkeys(values) if isinstance(value, str)]
    if marks := [text for text in texts if text.lower() in _MISSING]:
        notify(f"The label(s) {listing(marks)} are taken as missing. Rename any that is a class.")
    spellings = Counter(text.casefold() for text in texts if text not in marks)
    if alike := sorted((t for t in texts if spellings[t.casefold()] > 1), key=str.casefold):
        notify(f"The labels {listing(alike, 6)} differ only in letter case, and count as apart.")
    return [None if value in marks else value for value in values] if marks else values


def _is_column(name: object, sides: Sequence[Side]) -> bool:
    tables = (side.vectors.metadata for side in sides)
    return any(table is not None and name in table.column_names for table in tables)

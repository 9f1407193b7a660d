"""Reading the labels of some rows, in any form that a user may give them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._core.accepted import Json, PathLike, Unchecked
from .._core.errors import InputError, listing
from .._core.files import existing
from .._io.arrays import idx
from .._io.formats import known_format
from .._io.naming import find_column
from .._io.source import Options, Source, reading
from .pairs import Side

_MOST_CLASSES = 1000  # More classes are refused, because a classifier's time grows with them.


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
        by_key = isinstance(labels, Mapping)
        if not by_key and np.shape(labels) != (len(side.vectors),):
            raise InputError(
                f"The labels have the shape {np.shape(labels)}; expected one for each of the "
                f"{len(side.vectors):,} vectors."
            )
        try:
            if by_key:
                listed = list(map(labels.get, side.keys().tolist()))
            else:
                listed = np.ma.asarray(labels, object)[side.rows].tolist()
            values = pa.array(listed, from_pandas=True)
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"The labels are not all text or all numbers: {error}") from None
    if pa.types.is_nested(values.type):
        raise InputError(f"The labels have the type {values.type}; expected one value a row.")
    numbers: dict[object, int] = {}
    classes = np.full(len(values), -1)
    for place, value in enumerate(values.to_pylist()):
        if value not in (None, "") and value == value:  # NaN differs from itself.
            classes[place] = numbers.setdefault(value, len(numbers))
    known = int((classes >= 0).sum())
    if not 2 <= len(numbers) <= min(_MOST_CLASSES, known // 2):
        raise InputError(
            f"The {known:,} labels take {len(numbers):,} value(s), such as {listing(numbers, 3)}; "
            f"expected 2 to {_MOST_CLASSES:,} classes, with at least two rows a class on average."
        )
    return Classes(classes, list(numbers))


def _is_column(name: object, sides: Sequence[Side]) -> bool:
    tables = (side.vectors.metadata for side in sides)
    return any(table is not None and name in table.column_names for table in tables)


def read_labels(path: PathLike, encoding: str = "utf-8-sig") -> list[Json]:
    """Read a label for each row from an IDX file, a .npy file, or a text file with one a line.

    In a text file, a blank line before the last label stands for a missing one.
    """
    source, kind = Source(existing(path), Options(encoding=encoding)), known_format(path)
    with reading(source):
        if kind == "idx":
            return list(idx.read_array(source).tolist())
        if kind == "npy":
            with source.open() as stream:
                return list(np.load(stream, allow_pickle=False).tolist())
        with source.open_text() as text:
            return [line.strip() for line in text.read().rstrip().split("\n")]

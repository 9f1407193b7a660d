"""Reading a file that holds a label for each row, or for each key."""

from __future__ import annotations

import csv
import re

import numpy as np

from .._core.accepted import Json, PathLike
from .._core.errors import InputError
from .._core.files import existing
from .arrays import idx
from .formats import known_format
from .naming import LABEL_NAMES, plain_name
from .source import Options, Source, reading


class Lines(list[Json]):
    """The lines of a file, of which the first may be a header."""


class KeyedLines(dict[str, Json]):
    """The labels of a file by key. The keys are text, even if they stand for integers."""


def read_labels(path: PathLike, encoding: str = "utf-8-sig") -> list[Json] | dict[str, Json]:
    """Read an IDX file, a .npy file, or a text file with a label, or a key and a label, a line.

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
            lines = [line.strip(" ") for line in re.split(r"\r\n?|\n", text.read().rstrip())]
    for separator in "\t,;":
        if (keyed := _keyed_labels(lines, separator, path)) is not None:
            return keyed
    return Lines(
        line[1:-1] if len(line) > 1 and line[0] == line[-1] == '"' else line for line in lines
    )


def _keyed_labels(lines: list[str], separator: str, path: PathLike) -> dict[str, Json] | None:
    """Return the labels by key, if most lines form a table that has a column of keys.

    Shorter lines, such as a title, hold no label. Of several other columns, the header names one.
    """
    parsed = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows = [row for row in parsed if any(row)]
    width = max(map(len, rows), default=0)
    if width < 2 or 2 * len(full := [row for row in rows if len(row) == width]) <= len(rows):
        return None
    columns = [column for column in zip(*full, strict=True) if any(column)]
    keys = next((each for each in columns if len({*map(str.strip, each)}) == len(each)), None)
    if keys is None or not (others := [each for each in columns if each is not keys]):
        return None
    named = [each for each in others if plain_name(each[0]) in LABEL_NAMES]
    if len(others) > 1 and len(named) != 1:
        raise InputError(
            f"{path} has {len(columns)} columns; expected a key and a label. Keep only those, or "
            "call just one of the columns 'label'."
        )
    return KeyedLines(zip(map(str.strip, keys), (named or others)[0], strict=True))

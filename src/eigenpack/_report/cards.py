"""Cards, which show a few rows by their keys, texts and pictures, and lead to them on the map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.keys import Key, as_keys
from .._core.results import printable, short
from .._core.vectors import Vectors
from .._io.naming import text_column
from .pictures import Pictures

_LONGEST_TEXT = 160  # A row's text is cut to this many characters. More swell the page.


@dataclass(frozen=True)
class Item:
    name: str
    text: str
    picture: str | None
    row: int | None  # None if the row is not on the map
    note: str = ""


@dataclass(frozen=True)
class Card:
    title: str
    text: str
    items: list[Item]
    is_about_first: bool = False  # The other items are then the evidence.
    colour: int | None = None


@dataclass(frozen=True, eq=False)
class Faces:
    """This gives what a reader would know some rows by."""

    vectors: Vectors
    is_on_map: bool = True

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures(self.vectors)

    def texts(self, rows: np.ndarray, length: int = _LONGEST_TEXT) -> list[str] | None:
        name, table = text_column(self.vectors), self.vectors.metadata
        if name is None or table is None:
            return None
        return [opening(text or "", length) for text in table[name].take(rows).to_pylist()]

    def rows_of(self, keys: Sequence[Key]) -> np.ndarray:
        return self.vectors.labels.rows(as_keys(keys))

    def items(self, rows: np.ndarray, notes: Sequence[str] = ()) -> list[Item]:
        keys = rows if self.vectors.labels.keys is None else self.vectors.labels.keys[rows]
        blank = [""] * len(rows)
        parts = (
            keys,
            self.texts(rows) or blank,
            self.pictures.of(rows),
            rows.tolist(),
            notes or blank,
        )
        return [
            Item(short(key, 40), text, picture, row if self.is_on_map else None, note)
            for key, text, picture, row, note in zip(*parts, strict=True)
        ]


def opening(text: str, length: int) -> str:
    """Return the start of a text, on one line."""
    line = " ".join(text[: 4 * length].split())
    return printable(line if len(line) <= length else f"{line[: length - 1]}…")

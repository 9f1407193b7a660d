"""The base of the result classes, which print as text, as HTML and as JSON."""

from __future__ import annotations

import base64
import dataclasses
import html
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from .accepted import Json

_LONGEST_CELL = 100  # A longer cell is cut. More shows more of a text, and widens the table.


def json_ready(value: object) -> Json:
    """Return `value` in types that JSON can hold. NaN and infinity become None."""
    if type(value) is str or type(value) is int:
        return value
    if type(value) is np.ndarray and value.dtype.kind in "iuf" and np.isfinite(value).all():
        return value.tolist()
    if dataclasses.is_dataclass(value):
        public = [f.name for f in dataclasses.fields(value) if not f.name.startswith("_")]
        return {name: json_ready(getattr(value, name)) for name in public}
    if isinstance(value, np.ndarray | np.generic):
        return json_ready(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if value is None or isinstance(value, str | int) else str(value)


def printable(value: object) -> str:
    """Return `value` as text with its control characters escaped, so that a terminal shows them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def short(value: object, length: int = 60) -> str:
    """Return `value` as printable text, cut to about `length` characters.

    The cut is in the middle, because paths and addresses differ at their ends.
    """
    text = str(value)
    if len(text) > length:
        text = f"{text[: length * 2 // 3 - 1]}…{text[-(length // 3) :]}"
    return printable(text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else short(value, _LONGEST_CELL)


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A table as a page saves it: under its own name, with all its rows, and not rounded."""

    name: str
    rows: Sequence[Mapping[str, object]]


@dataclasses.dataclass(frozen=True)
class PrintedTable:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    sheet: Sheet | None = None

    def cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in (self.header, *self.rows)]

    def __str__(self) -> str:
        lines = self.cells()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def __html__(self) -> str:
        rows = (
            "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in line)
            for number, line in enumerate(self.cells())
            for tag in ["td" if number else "th"]
        )
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def percent(value: float) -> str:
    """Format a fraction as a percentage, without rounding it to exactly 0% or 100%."""
    if 0 < value < 1e-3:
        return f"{value * 100:.1g}%" if value >= 1e-6 else "under 0.0001%"
    if value >= 10:
        return "over 999%"
    return "over 99.9%" if 0.9995 <= value < 1 - 1e-12 else f"{value:.1%}"


def byte_size(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} bytes"


@dataclasses.dataclass(frozen=True)
class Shown:
    """A result's lines of text and its tables, kept apart for a page that lays them out itself."""

    lines: list[str]
    tables: list[PrintedTable]


class _Printer(Protocol):
    """The printer that IPython passes to `_repr_pretty_`."""

    def text(self, text: str, /) -> None: ...


class Result:
    """The base of the frozen dataclasses that print well in a terminal and in a notebook."""

    def _parts(self) -> list[str | PrintedTable]:
        """Return the lines of text and the tables, in the order in which they are shown."""
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n".join(map(str, self._parts()))

    def __eigenpack_shown__(self) -> Shown:
        parts = self._parts()
        lines = [part for part in parts if isinstance(part, str) and part]
        tables = [part for part in parts if isinstance(part, PrintedTable)]
        return Shown(lines, tables)

    def _repr_html_(self) -> str:
        parts = (
            part.__html__() if isinstance(part, PrintedTable) else f"<p>{html.escape(part)}</p>"
            for part in self._parts()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def to_dict(self) -> dict[str, Json]:
        """Return the fields as lists, dicts and plain values, as `--json` prints. NaN is None."""
        return dict(json_ready(self))

    def _repr_pretty_(self, printer: _Printer, cycle: bool) -> None:
        printer.text(str(self))

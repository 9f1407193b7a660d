"""What the result classes share."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """The value as JSON can hold it; NaN and infinity become null."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: plain(getattr(value, name)) for name in names if not name.startswith("_")}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def printable(value: Any) -> str:
    """Users' text with its control characters spelled out, so that a terminal shows them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def text_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def show(value: Any) -> str:
        text = (
            f"{value:.4f}"
            if isinstance(value, float)
            else ""
            if value is None
            else printable(value)
        )
        return text if len(text) <= 100 else f"{text[:97]}..."

    lines = [[show(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def byte_size(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} bytes"


class Result:
    """A frozen dataclass that prints well."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dict(plain(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

"""The base of the analyses' results, which keep their rows so that a report can show them."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._core.results import Result, Shown
from .given import Given


@dataclass(frozen=True)
class ShownFinding(Shown):
    given: Given


@dataclass(frozen=True, eq=False)
class Finding(Result):
    _given: Given = field(repr=False)

    def __eigenpack_shown__(self) -> ShownFinding:
        shown = super().__eigenpack_shown__()
        return ShownFinding(shown.lines, shown.tables, self._given)

"""Charts, as the JSON that Plotly draws. report.js supplies their common look."""

from __future__ import annotations

import html
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._core.accepted import Json
from .._core.results import plain, short

_MOST_MARKERS, _MOST_TICKS = 40, 10  # on a line and on an axis: more would run together
Chart = dict[str, Json]
Series = Sequence[float] | np.ndarray


def label(value: object, length: int = 40) -> str:
    """Plotly reads tags in its labels, so users' text goes in escaped."""
    return html.escape(short(value, length), quote=False)


def numbers(values: ArrayLike, digits: int = 5) -> list[float | None]:
    return list(
        plain([float(f"{value:.{digits}g}") for value in np.asarray(values, float).tolist()])
    )


def line(name: str, x: Series, y: Series, **more: Json) -> Chart:
    mode = "lines+markers" if len(x) <= _MOST_MARKERS else "lines"
    return {"name": name, "x": numbers(x, 7), "y": numbers(y), "mode": mode, **more}


def chart(title: str, traces: list[Chart], x: str, y: str, **layout: dict[str, Json]) -> Chart:
    axes = {
        name: {"title": {"text": text}, **layout.pop(name, {})}
        for name, text in (("xaxis", x), ("yaxis", y))
    }
    return {
        "title": title,
        "data": traces,
        "layout": {"showlegend": len(traces) > 1, **axes, **layout},
    }


def counting(most: int) -> dict[str, Json]:
    """An axis of whole numbers."""
    return {"dtick": 1} if most <= _MOST_TICKS else {}

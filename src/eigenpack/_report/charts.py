"""Charts, as the JSON that Plotly draws. report.js supplies their common look."""

from __future__ import annotations

import html
from typing import Any

import numpy as np

from .._core.results import plain, short

Chart = dict[str, Any]


def label(value: Any, length: int = 40) -> str:
    """Plotly reads tags in its labels, so users' text goes in escaped."""
    return html.escape(short(value, length), quote=False)


def numbers(values: Any, digits: int = 5) -> list[float | None]:
    return list(
        plain([float(f"{value:.{digits}g}") for value in np.asarray(values, float).tolist()])
    )


def line(name: str, x: Any, y: Any, **more: Any) -> Chart:
    mode = "lines+markers" if len(x) <= 40 else "lines"
    return {"name": name, "x": numbers(x, 7), "y": numbers(y), "mode": mode, **more}


def chart(title: str, traces: list[Chart], x: str, y: str, **layout: dict[str, Any]) -> Chart:
    axes = {
        name: {"title": {"text": text}, **layout.pop(name, {})}
        for name, text in (("xaxis", x), ("yaxis", y))
    }
    return {
        "title": title,
        "data": traces,
        "layout": {"showlegend": len(traces) > 1, **axes, **layout},
    }


def counting(most: int) -> dict[str, Any]:
    """An axis of whole numbers."""
    return {"dtick": 1} if most <= 10 else {}

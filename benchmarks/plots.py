"""Recall against speed, size against speed, and recall against size."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from standings import HEADLINE, RECALLS, Saved, best, qualified

STYLES = {
    "eigenpack speed": ("#08306b", "*"),
    "eigenpack": ("#2b8cde", "o"),
    "SymphonyQG": ("#b5179e", "P"),
    "IvfIndex": ("#d1620a", "s"),
    "ScaNN": ("#b59a00", "v"),
    "LoRANN": ("#8c564b", "X"),
    "faiss HNSW": ("#777777", "D"),
    "faiss": ("#777777", "D"),
    "turbovec": ("#2d8a4e", "^"),
}
SPEED_LABEL = "thousands of queries a second, in a batch"


def panels(names: Iterable[str]) -> tuple[Figure, dict[str, Axes]]:
    names = list(names)
    columns = min(4, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(7, 3.4 * columns), 3.1 * rows + 0.8), layout="constrained")
    grid = {name: figure.add_subplot(rows, columns, at) for at, name in enumerate(names, 1)}
    for name, axes in grid.items():
        axes.set_title(name)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def draw(axes: Axes, contender: str, points: list[tuple[float, float]], line: str = "-") -> None:
    if points:
        (colour, marker), ours = STYLES[contender], contender.startswith("eigenpack")
        look = {"markersize": 12 if marker == "*" else 6, "linewidth": 2.2 if ours else 1.2}
        across, up = zip(*sorted(points), strict=True)
        axes.plot(across, up, ls=line, marker=marker, color=colour, label=contender, **look)


def plain_numbers(axis: Axis) -> None:
    """Label a logarithmic axis in ordinary numbers, more densely when its range is short."""
    low, high = axis.get_view_interval()
    steps = (1, 3) if high > 40 * low else (1, 2, 5) if high > 5 * low else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps, numticks=20))
    axis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())


def finish(figure: Figure, across: str, up: str, path: Path) -> None:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    shown = [name for name in STYLES if name in lines]
    columns = len(shown) if len(figure.axes) > 3 else 4
    handles = [lines[name] for name in shown]
    figure.legend(handles, shown, loc="outside upper center", ncols=columns, frameon=False)
    figure.supxlabel(across, fontsize="medium")
    figure.supylabel(up, fontsize="medium")
    figure.savefig(path, dpi=100)


def draw_speeds(saved: Saved, path: Path) -> None:
    """Each contender's best speed at each recall that it reaches."""
    figure, grid = panels(saved)
    for name, axes in grid.items():
        for contender in reversed(saved[name]["contenders"]):
            tops = (best(qualified(saved[name], target, contender)) for target in RECALLS)
            draw(axes, contender, [(top["target"], top["batch_qps"] / 1e3) for top in tops if top])
        axes.set(yscale="log", xticks=RECALLS, xlim=(RECALLS[0] - 0.006, RECALLS[-1] + 0.006))
        plain_numbers(axes.yaxis)
    finish(figure, "recall of the true 10 nearest", SPEED_LABEL, path)


def draw_sizes(saved: Saved, path: Path) -> None:
    """Every build that was timed at the headline recall, at its best setting."""
    figure, grid = panels(saved)
    for name, axes in grid.items():
        for contender in reversed(saved[name]["contenders"]):
            results = qualified(saved[name], HEADLINE, contender)
            tops = {each["build"]: each for each in sorted(results, key=lambda r: r["batch_qps"])}
            points = [(top["bytes_a_row"], top["batch_qps"] / 1e3) for top in tops.values()]
            draw(axes, contender, points, line="none")
        axes.set(xscale="log", yscale="log")
        plain_numbers(axes.xaxis)
        plain_numbers(axes.yaxis)
    finish(figure, f"file bytes a row, at a recall of {HEADLINE}", SPEED_LABEL, path)


def draw_recalls(measured: dict[str, list[tuple[Any, ...]]], path: Path) -> None:
    """From rows that begin with the contender, its build, its bytes and its recall."""
    figure, grid = panels(measured)
    for name, axes in grid.items():
        for contender in reversed(STYLES):
            draw(axes, contender, [row[2:4] for row in measured[name] if row[0] == contender])
        axes.set_xscale("log")
        plain_numbers(axes.xaxis)
    finish(figure, "file bytes a row", "recall of the true 10 nearest", path)

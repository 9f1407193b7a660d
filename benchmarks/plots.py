"""Recall against bytes, and against speed."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

STYLES = {
    "eigenpack": ("#0b5cad", "o"),
    "rabitqlib": ("#d1620a", "s"),
    "turbovec": ("#2d8a4e", "^"),
    "faiss": ("#777777", "D"),
}


def draw_tradeoffs(measured: dict[str, list[tuple[Any, ...]]], path: Path) -> None:
    figure = Figure(figsize=(4 * len(measured), 6.4), layout="constrained")
    grid = figure.subplots(2, len(measured), squeeze=False, sharey=True)
    views = (
        (1, "file bytes for each vector (fewer is better)"),
        (4, "queries a second (more is better)"),
    )
    for column, (name, rows) in enumerate(measured.items()):
        for axes, (field, label) in zip(grid[:, column], views, strict=True):
            for family, (colour, marker) in STYLES.items():
                if own := [row for row in rows if row[0].startswith(family)]:
                    points = [row[field] for row in own], [row[2] for row in own]
                    axes.plot(*points, marker=marker, color=colour, label=family)
            axes.set(xscale="log", xlabel=label)
            low, high = axes.get_xlim()
            ticks = [step * 10**power for power in range(1, 6) for step in (1, 2, 5)]
            axes.set_xticks([tick for tick in ticks if low <= tick <= high])
            axes.xaxis.set(
                major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter()
            )
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
        grid[0, column].set_title(name)
    for axes in grid[:, 0]:
        axes.set_ylabel("recall of the true 10 nearest")
    grid[0, 0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)

"""Sections on principal components: the spectrum, and the loadings."""

from __future__ import annotations

import numpy as np

from .._core.results import PrintedTable, Sheet, percent
from .charts import bars, chart, integer_axis, label, line, numbers
from .page import Section

_FEATURES = 24  # The chart of loadings has this many features. More could not be read.
_COMPONENTS = 8  # It has this many components. More would not leave room for the numbers.


def spectrum(
    squares: np.ndarray, tails: np.ndarray, count: int, width: int, rank: int | None = None
) -> Section:
    """Return the section that charts each component's variance, and the error at each rank.

    `squares` holds the squared singular values of a centred matrix of shape (count, width).
    `tails[r]` is the squared error that is left at rank r. `rank` is the model's rank, if any.
    """
    if not (total := tails[0]):
        return Section("Spectrum", ["All rows are equal, so there is no variance to describe."])
    ranks = np.arange(len(tails))
    stored = (ranks * (count + width) + width) / (count * width)
    needed = {
        kept: int(np.argmax(tails <= (1 - kept) * total)) for kept in (0.5, 0.8, 0.9, 0.95, 0.99)
    }
    needed = {kept: least for kept, least in needed.items() if least}
    findings = []
    if 0.9 in needed:
        verb = "holds" if needed[0.9] == 1 else "hold"
        findings.append(
            f"{needed[0.9]:,} of the {width:,} directions {verb} 90% of "
            f"the variance; the first alone holds {percent(squares[0] / total)}."
        )
    costs = [line("error left", ranks, tails / total), line("numbers stored", ranks, stored)]
    if rank is not None:
        costs.append(line("this model", [rank], [tails[rank] / total], marker={"size": 11}))
    rows = [(f"{kept:.0%}", f"{least:,}", percent(stored[least])) for kept, least in needed.items()]
    whole = [
        {"to_keep": kept, "rank": r, "numbers_stored": stored[r]} for kept, r in needed.items()
    ]
    return Section(
        "Spectrum",
        findings,
        "At each rank, no linear map leaves less error than PCA does. Storing codes, components "
        "and the mean is a saving only while it takes under 100% of the original numbers.",
        [
            chart(
                "Variance of each direction",
                [bars("variance", 1, squares / total)],
                "component",
                "share of the variance",
                xaxis=integer_axis(len(squares)),
                yaxis={"tickformat": ".2~%"},
            ),
            chart(
                "Error and storage at every rank",
                costs,
                "rank",
                "share of the original",
                xaxis=integer_axis(len(ranks)),
                yaxis={"tickformat": ".0%"},
            ),
        ],
        [PrintedTable(("to keep", "rank", "numbers stored"), rows, Sheet("ranks", whole))]
        if rows
        else [],
    )


def loadings(matrix: np.ndarray, names: list[str]) -> Section:
    """Return a section with a heat map of `matrix`, whose shape is (features, components)."""
    matrix = matrix[:, :_COMPONENTS]
    shown = np.sort(np.argsort(-np.abs(matrix).max(axis=1), kind="stable")[:_FEATURES])
    heat = {
        "type": "heatmap",
        "x": [f"pc{i + 1}" for i in range(matrix.shape[1])],
        "z": [numbers(row, 3) for row in matrix[shown]],
        "text": [[label(names[i])] * matrix.shape[1] for i in shown],
        "hovertemplate": "%{text} on %{x}: %{z}<extra></extra>",
        "texttemplate": "%{z:+.2~f}" if 0.1 < np.abs(matrix).max(initial=0) < 100 else "%{z:+.2g}",
        "zmid": 0,
        "colorscale": [[0, "#c2570c"], [0.5, "#ffffff"], [1, "#0b5cad"]],
        "colorbar": {"thickness": 10, "outlinewidth": 0},
    }
    ticks = {
        "tickvals": list(range(len(shown))),
        "ticktext": [label(names[i], 21) for i in shown],
        "autorange": "reversed",
        "showgrid": False,
    }
    figure = chart("Loadings", [heat], "", "", yaxis=ticks)
    figure["layout"]["height"] = 120 + 22 * len(shown)
    text = "A loading is how far a feature moves when a component rises by one standard deviation."
    if len(shown) < len(names):
        text += f" These are the {len(shown)} features with the largest."
    return Section("Loadings", [], text, [figure])

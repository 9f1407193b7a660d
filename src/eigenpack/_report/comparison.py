"""The report's sections for the result of `compare`."""

from __future__ import annotations

import numpy as np

from .._geometry.compare import Comparison
from .charts import bars, chart, integer_axis, line
from .page import Section


def comparison_sections(found: Comparison) -> list[Section]:
    shown = found.__eigenpack_shown__()
    residuals, *changed = shown.tables
    ranks = np.arange(1, len(found.angles) + 1)
    angles = chart(
        "Principal angles",
        [line("angle", ranks, found.angles)],
        "direction",
        "degrees",
        xaxis=integer_axis(len(ranks)),
        yaxis={"range": [-3, 93], "dtick": 15},
    )
    counts = np.bincount(np.rint(shown.overlaps * found.k).astype(int), minlength=found.k + 1)
    kept = chart(
        "Neighbours that both give",
        [bars("keys", 0, counts / counts.sum())],
        f"of a key's {found.k} nearest",
        "share of the keys",
        xaxis=integer_axis(found.k),
        yaxis={"tickformat": ".0%"},
    )
    return [
        Section(
            "The two spaces",
            shown.lines,
            "A coordinate means nothing alone, so the first space is mapped onto the second as "
            "well as each family of maps allows. "
            "An angle near 0° is a direction that both hold; one near 90° belongs to only one.",
            [angles],
            [residuals],
        ),
        Section(
            "Neighbours",
            [],
            "A distance of 1 is that of a usual row from the mean. “Lost” are a key's neighbours "
            "in the first space only, and “gained” those in the second only.",
            [kept],
            changed,
        ),
    ]

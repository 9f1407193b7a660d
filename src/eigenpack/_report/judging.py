"""The report's charts and tables for the result of `judge`."""

from __future__ import annotations

from .._judging.verdict import MEASURES, Judged, Verdict, changes_table, figures_table, findings
from .charts import Chart, chart, label, numbers
from .page import Section


def verdict_sections(verdict: Verdict) -> list[Section]:
    first, *others = verdict.rows
    titles = {name: f"{title} at {verdict.k}" for name, title in MEASURES.items()}
    titles["recall"] = titles["recall"].capitalize()
    charts = [_points(title, verdict.rows, name, title) for name, title in titles.items()]
    if others:
        title = f"Change in nDCG from {label(first.name)}"
        charts.insert(1, _points(title, others, "ndcg_change", "change in nDCG"))
    text = (
        f"These are the means over {verdict.judged_queries:,} judged queries. Bars and brackets "
        "are 95% intervals. A change is measured query by query, so it can be clear where the "
        "figures' own bars overlap."
    )
    sections = [Section("Each search", findings(verdict), text, charts, [figures_table(verdict)])]
    for row in others:
        if own := [each for each in verdict.changed if each.name == row.name]:
            tables, text = [changes_table(verdict, row.name, own)], "Losses come first, then gains."
            sections.append(
                Section(f"Queries that changed most in {row.name}", [], text, [], tables)
            )
    return sections


def _points(title: str, rows: list[Judged], name: str, axis: str) -> Chart:
    """Return a chart with a point and an interval for each row's figure `name`."""
    values, intervals = ([vars(row)[n] for row in rows] for n in (name, f"{name}_interval"))
    pairs = list(zip(values, intervals, strict=True))
    places = list(range(len(rows)))
    trace = {
        "x": numbers(values),
        "y": places,
        "mode": "markers",
        "marker": {"size": 10},
        "hoverinfo": "x",
        "error_x": {
            "array": numbers([high - value for value, (_, high) in pairs]),
            "arrayminus": numbers([value - low for value, (low, _) in pairs]),
        },
    }
    names = {"tickvals": places, "ticktext": [label(row.name, 24) for row in rows]}
    across = {"rangemode": "tozero"} if name.endswith("change") else {}
    down = names | {"range": [len(rows) - 0.5, -0.5], "zeroline": False, "automargin": True}
    return chart(title, [trace], axis, "", xaxis=across, yaxis=down)

"""The report's sections on a PCA: the variance that it keeps, its columns, and the biplot."""

from __future__ import annotations

import dataclasses

import numpy as np

from .._core.accepted import Json
from .._core.blocks import sample_rows, take
from .._core.results import PrintedTable, Sheet, percent, short
from .._core.vectors import Vectors
from .._geometry.pairs import Side
from .._linear.estimator import fitted_names, transformed
from .._linear.fitted import correlations
from .._linear.moments import swamping
from .._linear.pca import PCA
from .._linear.summary import signed_names
from .charts import numbers
from .map import POINTS, colour_columns, colourings
from .page import Section
from .spectrum import loadings, spectrum

_AXES = 10  # The biplot offers this many components. More make the page larger.
_ARROWS = 20  # The biplot draws this many columns. More could not be read.
_ROWS_SHOWN = 20  # A table shows this many of the model's columns. More make the page longer.
_COMPONENTS_SHOWN = 3  # A table shows this many components. More make it wider.
_SAVED_CELLS = 200_000  # A table's CSV has about this many cells at most. More swell the page.
_WIDEST_ADVISED = 2000  # Advice on more columns would take longer than the rest of the report.


def model_sections(pca: PCA, rows: Vectors | None) -> list[Section]:
    summary, solution = pca.summary_, pca.decomposition_.solution
    shown = summary.__eigenpack_shown__()
    findings = [f"On the rows that it was fitted to, {shown.lines[0]}", *shown.lines[1:]]
    if rows is not None:
        findings[1:1] = _on_given_rows(pca, rows)
    findings += _on_scaling(pca)
    if fitted_names(pca) and summary.main_features:
        main = {short(name): value for name, value in summary.main_features[0].items()}
        findings.append(f"The first component is mostly {signed_names(main)}.")
    spread = spectrum(
        solution.squares, pca.tail_energy_, summary.count, summary.width, pca.n_components_
    )
    spread = dataclasses.replace(
        spread,
        findings=[f"Of the fitted rows: {finding}" for finding in spread.findings],
        text=f"Of the {summary.count:,} rows that the model was fitted to. {spread.text}",
    )
    sections = [Section("", findings), spread]
    if pca.n_components_ and (rows is None or not rows.origin.item_shape):
        weights = loadings(pca.loadings_, pca.columns_)
        text = (
            f"{weights.text} A contribution is a column's share in a component; cos² is the "
            "share of the column that the component holds."
        )
        tables = [_variances(pca, shown.tables[0]), *_columns(pca)]
        sections.append(dataclasses.replace(weights, text=text, tables=tables))
    return sections


def _on_scaling(pca: PCA) -> list[str]:
    if not pca.center:
        return ["The rows were not centred, so each variance here is a mean square about zero."]
    if pca.standardize or pca.decomposition_.coding:
        return ["The numeric columns were standardised first, so that each counts alike."]
    if found := swamping(fitted_names(pca), pca.decomposition_.solution.column_squares):
        return [f"{found} If the units differ, fit with standardize=True (--standardize)."]
    return []


def _on_given_rows(pca: PCA, rows: Vectors) -> list[str]:
    """Return sentences on how much of `rows` the PCA explains, and how many components to keep.

    The PCA may have been fitted on other rows. So the total is their squared distance from the
    fitted mean, which is their squared unwhitened codes plus their reconstruction errors.
    """
    lengths = np.sqrt(pca.decomposition_.variances) if pca.whiten else 1
    held = float(((np.asarray(transformed(pca, rows), np.float64) * lengths) ** 2).sum())
    lost = float(np.asarray(pca.reconstruction_error(rows)).sum())
    findings = [
        f"On the {len(rows):,} rows given, it keeps {percent(held / (held + lost or 1))} of their "
        f"spread about {'the fitted mean' if pca.center else 'zero'}."
    ]
    is_table = pca.center and not rows.origin.item_shape
    if is_table and len(pca.mean_) <= _WIDEST_ADVISED and len(rows) > 2:
        findings.append(str(pca.advice(rows)))
    return findings


def _variances(pca: PCA, shown: PrintedTable) -> PrintedTable:
    summary = pca.summary_
    rows = zip(summary.variances, summary.shares, np.cumsum(summary.shares).tolist(), strict=True)
    whole = [
        {"component": f"pc{number}", "variance": variance, "share": share, "so_far": so_far}
        for number, (variance, share, so_far) in enumerate(rows, 1)
    ]
    return PrintedTable(shown.header, shown.rows, Sheet("variances", whole))


def _columns(pca: PCA) -> list[PrintedTable]:
    """Return tables of the loadings, contributions and cos² of the data's columns.

    The page shows the columns that contribute most to the first components. The CSV has many more.
    """
    names, tables = pca.columns_, list[PrintedTable]()
    held = pca.contributions_[:, :_COMPONENTS_SHOWN].max(axis=1)
    order = np.argsort(-held, kind="stable")
    listed = np.sort(order[:_ROWS_SHOWN]).tolist()
    saved = np.sort(order[: max(_ROWS_SHOWN, _SAVED_CELLS // pca.n_components_)]).tolist()
    axes = [f"pc{number + 1}" for number in range(pca.n_components_)]
    more = [(f"and {len(names) - len(listed):,} more", *[""] * len(axes[:_COMPONENTS_SHOWN]))]
    for title, file, values, spell in (
        ("loading", "loadings", pca.loadings_, "{:+.3g}".format),
        ("contribution", "contributions", pca.contributions_, "{:.1%}".format),
        ("cos²", "cos2", pca.cos2_, "{:.2f}".format),
    ):
        rows = [(names[i], *map(spell, values[i, :_COMPONENTS_SHOWN])) for i in listed]
        whole = [
            {"column": names[i], **dict(zip(axes, values[i].tolist(), strict=True))} for i in saved
        ]
        shown = rows + more if len(names) > len(listed) else rows
        tables.append(PrintedTable((title, *axes[:_COMPONENTS_SHOWN]), shown, Sheet(file, whole)))
    return tables


def biplot(pca: PCA, codes: Vectors | None, color: str | None) -> list[Section]:
    """Return a list with the biplot's section, or an empty list if there are under 2 components.

    If `codes` is None, only the correlation circle is drawn. `color` names the metadata column that
    colours the points.
    """
    if (rank := min(pca.n_components_, _AXES)) < 2:
        return []
    fit, names = pca.decomposition_, pca.columns_
    links = correlations(fit.solution)[:, :rank]
    levels = np.zeros(len(names), bool) if fit.coding is None else fit.coding.indicators
    best = np.argsort(-np.abs(links), axis=0, kind="stable")[:_ARROWS]
    # A category's centre is its indicator's covariance with the codes, over its share of the rows.
    lengths = np.ones(rank) if pca.whiten else np.sqrt(fit.variances[:rank])
    shares = np.where(levels, pca.mean_, 1) * pca.n_samples_ / (pca.n_samples_ - 1)
    centres = pca.loadings_[:, :rank] * lengths * (pca.scale_ / shares)[:, None]
    data: dict[str, Json] = {
        "axes": [f"pc{i + 1} ({percent(s)})" for i, s in enumerate(pca.summary_.shares[:rank])],
        "most": _ARROWS,
        "columns": [
            {
                "name": short(names[i], 28),
                "correlations": numbers(links[i], 4),
                "loadings": numbers(pca.loadings_[i, :rank], 4),
                "centre": numbers(centres[i], 4) if levels[i] else None,
            }
            for i in np.unique(best).tolist()
        ],
        "rows": None,
    }
    text = "In the circle, an arrow is a feature's correlations with the two components: one near "
    text += f"the rim is well shown. The {_ARROWS} best shown are drawn, if there are more."
    if codes is not None:
        side = Side(codes, sample_rows(len(codes), POINTS))
        colours = colourings(side, colour_columns(codes, color), color is not None, len(side))[0]
        data["rows"] = {
            "keys": [short(key) for key in side.keys().tolist()],
            "codes": [numbers(axis, 4) for axis in take(codes.matrix, side.rows).T[:rank]],
            "colour": colours[0] if colours else None,
        }
        diamonds = " A diamond is the centre of a level's fitted rows." if levels.any() else ""
        text = (
            f"Points are {len(side):,} of the given rows. Arrows are the model's loadings, all "
            f"stretched alike: a feature rises the way its arrow points.{diamonds} {text}"
        )
    return [Section("Correlations" if codes is None else "Biplot", [], text, biplot=data)]

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from .._core.errors import InputError, notify, one_of, require_extra
from .._core.results import PrintedTable
from .._core.vectors import Vectors
from .._io import as_vectors, write
from .._io.formats import format_of
from .._io.naming import plain_name, unused_name, with_column
from .._linear.moments import swamping
from .._load import load_as
from .inputs import (
    Input,
    Layout,
    Reader,
    Scheduler,
    Standardize,
    check_output,
    check_page_output,
    check_saved_output,
    on_cluster,
    reads_input,
)
from .output import Json, show

if TYPE_CHECKING:
    from .._linear.pca import PCA

_SHOWN = 4  # The table of contributions has this many components. More would not fit a terminal.


@reads_input
def run(
    reader: Reader,
    source: Input,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the codes to this file.")
    ] = None,
    k: Annotated[
        str | None,
        typer.Option(
            "-k",
            help="Keep this many components, or this share of the variance (by default 0.95). "
            "With mle, the number is estimated.",
        ),
    ] = None,
    standardize: Standardize = False,
    whiten: Annotated[
        bool, typer.Option("--whiten", help="Scale each code to unit variance.")
    ] = False,
    center: Annotated[
        bool, typer.Option(help="Subtract the mean, or find a subspace through the origin.")
    ] = True,
    categorical: Annotated[
        str | None, typer.Option(metavar="A,B", help="Include these columns as categories.")
    ] = None,
    missing: Annotated[
        str | None,
        typer.Option(help="Choose what a missing value does: error (the default), impute or drop."),
    ] = None,
    impute: Annotated[
        bool, typer.Option("--impute", help="This is short for --missing impute.")
    ] = False,
    contributions: Annotated[
        bool,
        typer.Option(
            "--contributions",
            help="Print each column's contributions and cos², and write each row's too.",
        ),
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Also write a page, with a biplot.")
    ] = None,
    color: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Colour the page's points by this column.")
    ] = None,
    layout: Layout = "pca",
    varimax: Annotated[
        bool, typer.Option("--varimax", help="Also show the loadings after varimax.")
    ] = False,
    errors: Annotated[
        bool, typer.Option("--errors", help="Add each row's reconstruction error as a column.")
    ] = False,
    save_model: Annotated[Path | None, typer.Option(help="Save the fitted model here.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="Apply this saved model, and do not fit a new one.")
    ] = None,
    reconstruct: Annotated[
        bool,
        typer.Option(
            "--reconstruct", help="Write rebuilt rows, not codes. With --model, IN may be codes."
        ),
    ] = False,
    device: Annotated[str, typer.Option(help="Run on cpu or cuda.")] = "cpu",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find a table's principal components, and write each row's codes (its PCA scores)."""
    if report:
        check_page_output(report, source, model, output)
    elif color or layout != "pca":
        raise InputError("--color and --layout are for a page. Name one with --report.")
    require_extra("analysis", "sklearn")
    from .._linear.gaps import refuse_gaps
    from .._linear.pca import PCA

    if impute and missing not in (None, "impute"):
        raise InputError(f"--impute and --missing {missing} disagree. Give one.")
    if output:
        check_output(output, source, model)
    if save_model:
        check_saved_output(save_model, source, model, output)
    kind = output and format_of(output, None, writing=True)
    if model and (k or standardize or whiten or categorical or not center):
        raise InputError(
            "--model is applied as it was fitted: leave out -k, --standardize, --whiten, "
            "--no-center and --categorical."
        )
    kinds = categorical.split(",") if categorical else None
    if model:
        pca = load_as(model, PCA)
    else:
        components = _components(k or "0.95")
        pca = PCA(
            components, standardize=standardize, whiten=whiten, categorical=kinds, center=center
        )
    pca.set_params(device=device, missing="impute" if impute else missing or pca.missing)
    table = reader(source)
    if not model:
        features = [*(kinds or ()), *(reader.options.columns or ())]
        named = plain_name(color or "") in map(plain_name, features)
        table = with_column(table, color, keep=named)

    if report:
        from .._report.layouts import LAYOUTS
        from .._report.map import colour_columns

        one_of("layout", layout, LAYOUTS)
        colour_columns(with_column(table, color, keep=True), color)
    with on_cluster(reader, source, table, scheduler) as vectors:
        if pca.missing == "error" and vectors.origin.features and not scheduler:
            refuse_gaps(vectors.matrix, vectors.origin.features, vectors)
        if not model:
            _fit(pca, vectors)
        if output:
            result = _result(pca, vectors, reconstruct, model is not None, errors, contributions)
            if not (vectors.origin.features or kind in ("csv", "tsv")):
                result.origin.features = None
            write(result, output)
    if save_model:
        pca.save(save_model)

    summary, text = pca.summary_.to_dict(), str(pca.summary_)
    if model:
        text = f"The model, on the rows that it was fitted to (not on {source}):\n{text}"
    elif table.origin.features and center:
        advice = pca.advice(table)
        summary["advice"], text = advice.to_dict(), f"{text}\n{advice}"
    for wanted, describe in ((varimax, _varimax), (contributions, _contributions)):
        if wanted:
            fields, lines = describe(pca)
            summary, text = summary | fields, f"{text}\n\n{lines}"
    if output:
        text += f"\n\nWrote {len(result):,} x {result.matrix.shape[1]:,} to {output}."
    if report:
        from .._report.report import report as write_report

        write_report(pca, report, data=table, color=color, title=Path(source).name, layout=layout)
        text += f"\nWrote {report}."
    show(summary, as_json, text)


def _varimax(pca: PCA) -> tuple[dict[str, object], PrintedTable]:
    from .._linear.summary import main_features, signed_names

    turned = main_features(pca.varimax()[0], pca.columns_)
    rows = list(enumerate(map(signed_names, turned), 1))
    return {"varimax": turned}, PrintedTable(("after varimax", "main features"), rows)


def _contributions(pca: PCA) -> tuple[dict[str, object], PrintedTable]:
    fields = {"columns": pca.columns_, "contributions": pca.contributions_, "cos2": pca.cos2_}
    shares, squares = pca.contributions_[:, :_SHOWN], pca.cos2_[:, :_SHOWN]
    names = [f"pc{number + 1}" for number in range(min(pca.n_components_, _SHOWN))]
    rows = [
        (name, *(f"{v:.1%}" for v in shares[i]), *(f"{v:.2f}" for v in squares[i]))
        for i, name in enumerate(pca.columns_)
    ]
    header = ("column", *(f"share of {n}" for n in names), *(f"cos² on {n}" for n in names))
    return dict(fields), PrintedTable(header, rows)


def _components(text: str) -> int | float | str:
    try:
        return text if text == "mle" else int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(
            f"-k is {text!r}; expected a count, a share such as 0.9, or mle."
        ) from None


def _fit(pca: PCA, vectors: Vectors) -> None:
    """Fit the PCA, and warn if one column holds nearly all the variance."""
    fit = pca.fit(vectors).decomposition_
    if not fit.coding and (found := swamping(vectors.origin.features, fit.solution.column_squares)):
        notify(f"{found} If the columns are in different units, pass --standardize.")


def _result(
    pca: PCA, vectors: Vectors, reconstruct: bool, given_model: bool, errors: bool, shares: bool
) -> Vectors:
    """Return the rows to write: the codes, or the reconstructed rows if `reconstruct` is True.

    If `given_model` is True, the PCA came from --model, and the input to reconstruct may already be
    codes. `errors` adds each row's error as metadata, and `shares` its contributions and cos².
    """
    from .._linear.estimator import feature_names

    names, features = [f"pc{i + 1}" for i in range(pca.n_components_)], vectors.origin.features
    by_width = not features and vectors.matrix.shape[1] == len(names) != pca.n_features_in_
    by_name = {*names} <= {*(features or ())} and not {*names} & {*feature_names(pca)}
    are_codes = reconstruct and given_model and (features == names or by_name or by_width)
    if are_codes and (errors or shares):
        raise InputError("--errors and --contributions need the original rows; these are codes.")
    for other in [name for name in features or () if name not in names] if are_codes else ():
        vectors = with_column(vectors, other, keep=False)
    result = vectors if are_codes else as_vectors(pca.transform(vectors))
    if reconstruct:
        result, names = as_vectors(pca.inverse_transform(result)), feature_names(pca)
    if not (reconstruct and pca.decomposition_.coding):
        result.origin.features = names
    if errors or shares:
        _add_row_figures(pca, vectors, result, errors, shares)
    return result


def _add_row_figures(pca: PCA, rows: Vectors, result: Vectors, errors: bool, shares: bool) -> None:
    """Add columns to the metadata of `result`, with figures for each of `rows`.

    `errors` adds the reconstruction error, and `shares` adds the contributions and cos².
    """
    import pyarrow as pa

    lost = np.asarray(pca.reconstruction_error(rows))
    figures = {"reconstruction_error": lost} if errors else {}
    for name, method in (("contribution", pca.contributions), ("cos2", pca.cos2)) if shares else ():
        figures |= {f"{name}_pc{i}": values for i, values in enumerate(method(rows).T, 1)}
    table = result.metadata
    columns = {} if table is None else dict(zip(table.column_names, table.columns, strict=True))
    for name, values in figures.items():
        columns[unused_name(name, list(columns))] = values[~np.isnan(lost)]
    result.metadata = pa.table(columns)

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from .._core.errors import InputError, notify
from .._core.results import Table, printable
from .._core.vectors import Vectors
from .._io import write
from .._io.formats import format_of
from .._io.naming import unused_name
from .._load import load_as
from .inputs import (
    Input,
    Reader,
    Scheduler,
    check_output,
    check_saved_output,
    on_cluster,
    reads_input,
)
from .output import Json, show

if TYPE_CHECKING:
    from .._linear.pca import PCA

_DOMINANT = 0.9  # one column's share of the variance: less would warn on more sound tables


@reads_input
def run(
    reader: Reader,
    source: Input,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The file of codes to write.")
    ] = None,
    k: Annotated[
        str | None,
        typer.Option("-k", help="A count, a share of the variance, or mle. Default: 0.95."),
    ] = None,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Scale each column to unit variance.")
    ] = False,
    whiten: Annotated[
        bool, typer.Option("--whiten", help="Scale each code to unit variance.")
    ] = False,
    impute: Annotated[
        bool, typer.Option("--impute", help="Fill missing values from the components.")
    ] = False,
    varimax: Annotated[
        bool, typer.Option("--varimax", help="Also show the loadings after varimax.")
    ] = False,
    errors: Annotated[
        bool, typer.Option("--errors", help="Add each row's reconstruction error as a column.")
    ] = False,
    save_model: Annotated[Path | None, typer.Option(help="Save the fitted model here.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="Apply this saved model, and fit none.")
    ] = None,
    reconstruct: Annotated[
        bool,
        typer.Option(
            "--reconstruct", help="Write rebuilt rows, not codes. With --model, IN may be codes."
        ),
    ] = False,
    device: Annotated[str, typer.Option(help="cpu, or cuda.")] = "cpu",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find a table's principal components, and write each row's codes."""
    from .._linear.estimator import feature_names
    from .._linear.pca import PCA
    from .._linear.summary import main_features

    if output:
        check_output(output, source, model)
    if save_model:
        check_saved_output(save_model, source, model, output)
    kind = output and format_of(output, None, writing=True)
    if model and (k or standardize or whiten):
        raise InputError(
            "--model is applied as it was fitted: leave out -k, --standardize and --whiten."
        )
    pca = (
        load_as(model, PCA)
        if model
        else PCA(_components(k or "0.95"), standardize=standardize, whiten=whiten)
    )
    pca.set_params(device=device, **({"missing": "impute"} if impute else {}))

    with on_cluster(reader(source), scheduler) as vectors:
        if pca.missing != "impute" and not scheduler:
            _refuse_gaps(vectors)
        if not model:
            _fit(pca, vectors)
        if output:
            result = _result(pca, vectors, reconstruct, errors, given_model=model is not None)
            if not (vectors.origin.features or kind in ("csv", "tsv")):
                result.origin.features = None
            write(result, output)
    if save_model:
        pca.save(save_model)

    summary, text = pca.summary_.to_dict(), str(pca.summary_)
    if model:
        text = f"The model, on the rows that it was fitted to (not on {source}):\n{text}"
    if varimax:
        summary["varimax"] = turned = main_features(pca.varimax()[0], feature_names(pca))
        rows = [
            (i, ", ".join(f"{printable(n)} {v:+.3g}" for n, v in each.items()))
            for i, each in enumerate(turned, 1)
        ]
        text += f"\n\n{Table(('after varimax', 'main features'), rows)}"
    if output:
        text += f"\n\nWrote {len(result):,} x {result.matrix.shape[1]:,} to {output}."
    show(summary, as_json, text)


def _components(text: str) -> int | float | str:
    try:
        return text if text == "mle" else int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(
            f"-k is {text!r}; expected a count, a share such as 0.9, or mle."
        ) from None


def _refuse_gaps(vectors: Vectors) -> None:
    """In the table's own terms, which the library does not have."""
    if vectors.origin.features and len(gaps := np.argwhere(np.isnan(vectors.matrix))):
        row, column = gaps[0]
        where = f"data row {row + 1:,}" + (
            "" if vectors.labels.keys is None else f" ({vectors.keys[row]})"
        )
        raise InputError(
            f"{len(gaps):,} value(s) are missing, the first in {where}, column "
            f"{vectors.origin.features[column]!r}. Fill them in, or pass --impute with a count "
            "for -k."
        )


def _fit(pca: PCA, vectors: Vectors) -> None:
    squares = pca.fit(vectors).decomposition_.solution.column_squares
    if vectors.origin.features and len(squares) > 2 and squares.max() > _DOMINANT * squares.sum():
        notify(
            f"The column {vectors.origin.features[int(squares.argmax())]!r} alone holds "
            f"{squares.max() / squares.sum():.0%} "
            "of the variance. If the columns are in different units, pass --standardize."
        )


def _result(
    pca: PCA, vectors: Vectors, reconstruct: bool, errors: bool, given_model: bool
) -> Vectors:
    from .._linear.estimator import feature_names

    names = [f"pc{i + 1}" for i in range(pca.n_components_)]
    by_width = (
        not vectors.origin.features and vectors.matrix.shape[1] == len(names) != pca.n_features_in_
    )
    are_codes = reconstruct and given_model and (vectors.origin.features == names or by_width)
    result: Vectors = vectors if are_codes else pca.transform(vectors)
    if reconstruct:
        result, names = pca.inverse_transform(result), feature_names(pca)
    result.origin.features = names
    if errors:
        if are_codes:
            raise InputError("--errors needs the original rows; these are codes.")
        import pyarrow as pa

        column, table = pa.array(np.asarray(pca.reconstruction_error(vectors))), result.metadata
        name = unused_name("reconstruction_error", [] if table is None else table.column_names)
        result.metadata = (
            pa.table({name: column}) if table is None else table.append_column(name, column)
        )
    return result

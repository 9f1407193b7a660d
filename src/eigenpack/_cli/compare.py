from pathlib import Path
from typing import Annotated

import typer

from .._geometry.compare import compare
from .inputs import MeasuredK, Metric, Reader, Standardize, check_page_output, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    a: Annotated[str, typer.Argument(help="Compare these vectors, or this index.")],
    b: Annotated[str, typer.Argument(help="Compare with these, matching rows by key.")],
    metric: Metric = "cosine",
    k: MeasuredK = 10,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML page to this file.")
    ] = None,
    standardize: Standardize = False,
    as_json: Json = False,
) -> None:
    """Say how two embeddings of the same keys differ."""
    if report:
        check_page_output(report, a, b)
    first, second = reader.each([a, b])
    show(found := compare(first, second, metric=metric, k=k, standardize=standardize), as_json)
    if report:
        from .._report.report import report as write_report

        write_report(found, report, title=f"{Path(a).name} against {Path(b).name}")

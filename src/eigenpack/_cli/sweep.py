from pathlib import Path
from typing import Annotated

import typer

from .._core.container import is_saved
from .._core.errors import InputError
from .inputs import (
    Input,
    MeasuredK,
    OptionalMetric,
    Queries,
    Reader,
    check_page_output,
    reads_input,
)
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Input,
    queries: Queries = None,
    judgements: Annotated[
        Path | None, typer.Option(help="Score the hits against this TREC or BEIR relevance file.")
    ] = None,
    sizes: Annotated[
        str | None, typer.Option(help="Try these sizes, in bytes a vector: 16,32,64.")
    ] = None,
    metric: OptionalMetric = None,
    k: MeasuredK = 10,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Also draw charts in this HTML file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say how small an index can go: recall, speed and judged quality at each size."""
    from .._sweep import sweep

    if output:
        check_page_output(output, source, queries, judgements)
    words = (sizes or "").replace(",", " ").split()
    if not all(map(str.isdecimal, words)):
        raise InputError(f"--sizes is {sizes!r}; expected whole numbers, such as 16,32,64.")
    found = sweep(
        source if is_saved(source) else reader(source),
        queries=queries,
        judgements=judgements,
        sizes=[int(word) for word in words] or None,
        metric=metric,
        k=k,
    )
    if output:
        from .._report.report import report

        report(found, output, title=f"Sizes: {Path(source).name}")
    show(found, as_json)

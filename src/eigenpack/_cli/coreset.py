from pathlib import Path
from typing import Annotated

import typer

from .._io import as_vectors, write
from .._io.formats import format_of
from .._io.naming import unused_name
from .analysing import Distance, Report, conclude, read_sets
from .inputs import Input, Reader, Standardize, check_output, reads_input
from .output import Json


@reads_input
def run(
    reader: Reader,
    source: Input,
    count: Annotated[
        float, typer.Option(help="Choose this many rows, or this share if it is under 1.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Write those rows, with weights, to this file."),
    ] = None,
    metric: Distance = None,
    standardize: Standardize = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Choose the few rows that best stand for all, such as those to label or to train on."""
    from .._understanding.coreset import coreset

    if output:
        check_output(output, source)
        format_of(output, None, writing=True)
    [rows] = read_sets(reader, [source], report)
    wanted = int(count) if count.is_integer() else count
    found = coreset(rows, wanted, metric=metric, standardize=standardize)
    if output:
        chosen = as_vectors(rows).take(found.keys)
        name = unused_name("weight", chosen.metadata.column_names if chosen.metadata else ())
        write(as_vectors(chosen, metadata={name: found.weights}), output)
    conclude(found, report, f"A coreset of {Path(source).name}", as_json)

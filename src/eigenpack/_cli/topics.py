from pathlib import Path
from typing import Annotated

import typer

from .analysing import Distance, Report, Texts, conclude, read_sets
from .inputs import Input, Reader, Standardize, reads_input
from .output import Json


@reads_input
def run(
    reader: Reader,
    source: Input,
    count: Annotated[
        int | None, typer.Option(help="Find this many topics. By default the number is chosen.")
    ] = None,
    texts: Texts = None,
    metric: Distance = None,
    standardize: Standardize = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Divide the rows into topics, each with its size, its words and its examples.

    --json also gives every row's topic.
    """
    from .._understanding.topics import topics

    [rows] = read_sets(reader, [source], report)
    found = topics(rows, count, texts=texts, metric=metric, standardize=standardize)
    conclude(found, report, f"The topics of {Path(source).name}", as_json)

from pathlib import Path
from typing import Annotated

import typer

from .analysing import Distance, Report, Texts, conclude, read_sets
from .inputs import Reader, Standardize, reads_input
from .output import Json


@reads_input
def run(
    reader: Reader,
    old: Annotated[str, typer.Argument(metavar="OLD", help="Read the earlier rows from here.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Read the later rows from here.")],
    texts: Texts = None,
    metric: Distance = None,
    standardize: Standardize = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Say whether two sets of rows differ, by how much, and which topics grew or shrank."""
    from .._understanding.drift import drift

    sets = read_sets(reader, [old, new], report)
    found = drift(*sets, texts=texts, metric=metric, standardize=standardize)
    conclude(found, report, f"Drift from {Path(old).name} to {Path(new).name}", as_json)

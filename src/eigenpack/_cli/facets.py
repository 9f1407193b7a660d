from typing import Annotated

import typer

from .._core.results import PrintedTable
from .._io.source import log
from .._load import load_searchable
from .inputs import IndexPath
from .output import Json, show
from .where import Where, conditions


def run(
    path: IndexPath,
    field: Annotated[str, typer.Argument(metavar="COLUMN", help="Count this column's values.")],
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Count the rows that have each value of a column."""
    counts = load_searchable(path).facets(field, where=conditions(where or []))
    if not counts:
        log.info("No row that passes has a value in %r.", field)
    table = PrintedTable((field, "rows"), [(str(value), count) for value, count in counts.items()])
    show({"values": list(counts), "counts": list(counts.values())}, as_json, table)

from pathlib import Path
from typing import Annotated

import typer

from .inputs import PageOutput, Reader, Standardize, check_page_output, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="Draw this table, and not a sample cloud."),
    ] = None,
    output: PageOutput = Path("lab.html"),
    standardize: Standardize = False,
    as_json: Json = False,
) -> None:
    """Write a page where you turn a line and a plane through some points, to see what PCA does."""
    from .._report.lab import sample_cloud, write_lab

    check_page_output(output, source)
    cloud = sample_cloud() if source is None else reader(source)
    write_lab(cloud, output, standardize)
    show({"count": len(cloud)}, as_json, f"Wrote {output}. Open it in a browser.")

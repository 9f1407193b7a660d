from pathlib import Path
from typing import Annotated

import typer

from .._core.container import is_saved
from .._core.keys import as_keys
from .._core.vectors import Vectors
from .._io import as_vectors, load_if_saved, write
from .._io.formats import format_of
from .._search.searchable import metric_for
from .inputs import Device, Input, OptionalMetric, Reader, check_output, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    source: Input,
    threshold: Annotated[
        float, typer.Option(help="Link two rows if they score this or better.")
    ] = 0.95,
    metric: OptionalMetric = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="Write the rows to this file, keeping one of each group."
        ),
    ] = None,
    chain: Annotated[
        bool, typer.Option(help="Let a group hold rows that are linked only through others.")
    ] = True,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Find the groups of rows that are the same, or nearly.

    The largest groups are printed, and --json lists them all.
    """
    from .._geometry.pairs import Side
    from .._neighbours.duplicates import duplicates

    if output:
        check_output(output, source)
        format_of(output, None, writing=True)
    given = load_if_saved(source) if is_saved(source) else reader(source)
    metric, vectors = metric_for(given, metric), as_vectors(given)
    found = duplicates(vectors, threshold, metric=metric, chain=chain, device=device)
    if output:
        rows = vectors.labels.rows(as_keys(found.keep))
        matrix = Side(vectors, rows).gathered(source)
        metadata = None if vectors.metadata is None else vectors.metadata.take(rows)
        kept = Vectors(matrix, keys=found.keep, metadata=metadata, model=vectors.model)
        kept.origin = vectors.origin
        write(kept, output)
    show(found, as_json)

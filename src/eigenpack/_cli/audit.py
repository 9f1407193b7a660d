from pathlib import Path
from typing import Annotated

import typer

from .analysing import Distance, Report, conclude, read_sets
from .inputs import Device, Input, LabelsOption, Reader, Standardize, reads_input
from .output import Json


@reads_input
def run(
    reader: Reader,
    source: Input,
    labels: LabelsOption = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Find leaks into these rows, such as a test set."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Call rows near copies from this cosine, or this distance.")
    ] = None,
    metric: Distance = None,
    standardize: Standardize = False,
    device: Device = "cpu",
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find outliers, doubtful labels, near duplicates, and leaks into another set.

    The worst of each are printed. --json and --report list them all.
    """
    from .._io.label_files import read_labels
    from .._understanding.audit import audit

    from_file = labels is not None and Path(labels).expanduser().is_file()
    rows, *other = read_sets(reader, [source, *([against] if against else [])], report, from_file)
    found = audit(
        rows,
        read_labels(labels, reader.encoding) if labels and from_file else labels,
        *other,
        threshold=threshold,
        metric=metric,
        standardize=standardize,
        device=device,
    )
    conclude(found, report, f"An audit of {Path(source).name}", as_json)

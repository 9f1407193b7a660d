"""What the commands topics, audit, drift and coreset share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from .._core.accepted import VectorsLike
from .._core.container import is_saved
from .._core.results import Result
from .inputs import Reader, check_page_output
from .output import show

Report = Annotated[Path | None, typer.Option(help="Also write an HTML page to this file.")]
Distance = Annotated[
    str | None, typer.Option(help="Use cosine or euclidean. The default suits the input.")
]
Texts = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Take the topics' words from this column.")
]


def read_sets(
    reader: Reader, sources: Sequence[str], report: Path | None, other_text: bool = False
) -> list[VectorsLike]:
    """Check the page's name, and read the inputs. A store stays a path, to keep its metric."""
    if report:
        check_page_output(report, *sources)
    if reader == Reader():
        return [source if is_saved(source) else reader(source) for source in sources]
    return list(reader.each(sources, other_text))


def conclude(found: Result, report: Path | None, title: str, as_json: bool) -> None:
    show(found, as_json)
    if report:
        from .._report.report import report as write_report

        write_report(found, report, title=title)

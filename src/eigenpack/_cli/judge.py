from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from .._core.errors import InputError
from .._core.vectors import Vectors
from .._text.documents import Texts
from .inputs import Reader, check_page_output, reads_input
from .output import Json, show


@reads_input
def run(
    reader: Reader,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="INDEX...", help="Judge these indexes, collections or shards."),
    ],
    queries: Annotated[
        str, typer.Option(metavar="FILE", help="Ask these texts or vectors, whose keys are ids.")
    ],
    judgements: Annotated[
        Path, typer.Option(help="Score the hits against this TREC or BEIR relevance file.")
    ],
    mode: Annotated[
        list[str] | None,
        typer.Option(help="Search by vectors, keywords or hybrid. Repeat it to compare modes."),
    ] = None,
    reranker: Annotated[
        str | None, typer.Option(help="Also judge each search with this cross-encoder.")
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The judged documents are the values of this column."),
    ] = None,
    k: Annotated[int, typer.Option("-k", help="Score this many hits.")] = 10,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Also write a report to this HTML file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare searches on judged queries: nDCG, MRR and recall, and the queries that changed.

    One INDEX with keywords is judged in each mode.
    """
    from .._judging.judge import judge

    if output:
        check_page_output(output, *paths, queries, judgements)
    if len(set(paths)) < len(paths):
        raise InputError("An INDEX is given twice. To compare its settings, repeat --mode.")
    searches = {}
    modes = [each for given in mode or () for each in given.split(",")]
    for path in paths:
        for each in modes or [""]:
            name = f"{path} {each}".strip() if len(paths) > 1 or not each else each
            searches[name] = path, (settings := {"mode": each} if each else {})
            if reranker:
                searches[f"{name}, reranked"] = path, settings | {"reranker": reranker}
    is_lone = len(searches) == 1 and not modes
    asked = queries if reader == Reader() else _read(reader, queries)
    found = judge(paths[0] if is_lone else searches, asked, judgements, k=k, group_by=group_by)
    if output:
        from .._report.report import report

        report(found, output)
    show(found, as_json)


def _read(reader: Reader, source: str) -> Vectors | Texts:
    """Read queries with the options for reading: as vectors if they are, and else as texts."""
    with suppress(InputError):
        if (vectors := reader(source)).matrix.shape[1] > 1:
            return vectors
    return reader.texts(source)

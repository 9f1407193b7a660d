from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .._core.container import is_saved
from .._geometry.evaluate import evaluate
from .inputs import Input, LabelsOption, MeasuredK, OptionalMetric, Reader, reads_input
from .output import Json, show

_word_option = partial(typer.Option, rich_help_panel="Word tests")


@reads_input
def run(
    reader: Reader,
    source: Input,
    original: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Compare with the rows that IN was made from."),
    ] = None,
    labels: LabelsOption = None,
    metric: OptionalMetric = None,
    k: MeasuredK = 10,
    analogies: Annotated[
        Path | None,
        _word_option(help="Answer this file's analogies, which have four words a line."),
    ] = None,
    pairs: Annotated[
        Path | None,
        _word_option(help="Compare with this file, which has two words and a score a line."),
    ] = None,
    vocabulary: Annotated[
        int, _word_option(help="Use only this many of the first keys.")
    ] = 300_000,
    case_sensitive: Annotated[
        bool, _word_option("--case-sensitive", help="Require the letter case of words to match.")
    ] = False,
    method: Annotated[
        str, _word_option(help="Score analogies by add (3CosAdd) or mul (3CosMul).")
    ] = "add",
    as_json: Json = False,
) -> None:
    """Measure vectors: alone, against their originals, against labels, or on word tests."""
    from .._io.label_files import read_labels

    from_file = labels is not None and Path(labels).expanduser().is_file()
    names = [*([] if is_saved(source) else [source]), *([] if original is None else [original])]
    read = dict(zip(names, reader.each(names, other_text=from_file), strict=True))
    found = evaluate(
        source if is_saved(source) else read[source],
        None if original is None else read[original],
        read_labels(labels, reader.encoding) if labels and from_file else labels,
        analogies,
        pairs,
        metric=metric,
        k=k,
        vocabulary=vocabulary,
        case_sensitive=case_sensitive,
        method=method,
    )
    show(found, as_json)

import re
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import typer

from .._core.accepted import VectorsLike
from .._core.container import open_file
from .._core.errors import InputError
from .._core.keys import Key
from .._core.model import TOKEN_TABLE, Model, as_model, check_same_model
from .._io.source import log
from .._load import load_as, load_searchable
from .inputs import Effort, IndexPath, K, read_lines, typed_keys
from .output import Json, show
from .where import Conditions, Where, conditions


class _Options(TypedDict):
    effort: float
    where: Conditions
    allow: list[Key] | None
    rerank: str | bool | None


def run(
    path: IndexPath,
    key: Annotated[
        str | None, typer.Argument(help="Find the neighbours of this stored key.")
    ] = None,
    vector: Annotated[
        str | None, typer.Option(help="Search for these numbers: '0.1, 0.2, ...'.")
    ] = None,
    queries: Annotated[
        str | None, typer.Option(metavar="FILE", help="Search for each vector of a file.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(help="Search for this text, with the index's model.")
    ] = None,
    k: K = 10,
    effort: Effort = 1.0,
    where: Where = None,
    allow: Annotated[
        Path | None, typer.Option(help="A file of the keys that may be hits, one a line.")
    ] = None,
    rerank: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The originals to rescore from, or the collection."),
    ] = None,
    align: Annotated[
        Path | None, typer.Option(help="A saved alignment, from the queries' model to the index's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the nearest neighbours of a key, a text, a vector or a file of queries."""
    if sum(given is not None for given in (key, vector, queries, text)) != 1:
        raise InputError("Give one thing to search for: a KEY, --text, --vector or --queries.")
    index = load_searchable(path)
    options: _Options = {
        "effort": effort,
        "where": conditions(where or []),
        "allow": None if allow is None else typed_keys(index, read_lines(allow)),
        "rerank": rerank and (Path(rerank).resolve() == path.resolve() or rerank),
    }
    if key is not None and align:
        raise InputError("--align maps a query from another model; a stored key needs no mapping.")
    if key is not None:
        hits = index.neighbors(typed_keys(index, [key])[0], k, **options)
    else:
        asked: VectorsLike = queries if vector is None else _numbers(vector)
        if align:
            from .._geometry.align import Alignment, models_in

            mapping = load_as(align, Alignment)
            source, target = models_in(open_file(align))
            check_same_model(target, as_model(index.model), "The mapped queries")
            asked = mapping.transform(asked if text is None else _embedded(text, source, align))
        elif text is not None:
            asked = _embedded(text, as_model(index.model), path)
        hits = index.search(asked, k, **options)
    if not hits.keys.size and (where or allow):
        log.info(
            "No row passes. Letter case counts, and each test needs its own --where; "
            "a choice is 'lang in en,de'."
        )
    show(hits, as_json, None if as_json else hits.__eigenpack_table__())


def _embedded(text: str, model: Model | None, recorder: Path) -> np.ndarray:
    from .embed import embed_texts

    if model is None or model.endswith(TOKEN_TABLE):
        raise InputError(
            f"{recorder} does not record a model that embeds text. Make the vectors with "
            "`eigenpack embed`, or name their model with `eigenpack pack --model`."
        )
    return embed_texts([text], model, "query").matrix[0]


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"[\s,]+", text.strip("[](){} \n"))]
    except ValueError as error:
        raise InputError(f"--vector: {error}; expected numbers such as '0.1, 0.2'.") from None

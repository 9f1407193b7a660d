import re
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import typer

from .._core.accepted import VectorsLike
from .._core.container import open_file
from .._core.errors import InputError
from .._core.keys import Key
from .._core.model import TOKEN_TABLE, Model, check_same_model
from .._io.source import log
from .._load import load_as, load_index
from .inputs import Effort, IndexPath, K, read_lines, typed_keys
from .output import Json, show

Conditions = dict[str, dict[str, str | list[str]]]  # by column, then by operator


class _Options(TypedDict):
    effort: float
    where: Conditions
    allow: list[Key] | None
    rerank: str | None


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
    where: Annotated[
        list[str] | None,
        typer.Option(help="A test on metadata: lang=en, 'year>=2020', 'tag in a,b'. May repeat."),
    ] = None,
    allow: Annotated[
        Path | None, typer.Option(help="A file of the keys that may be hits, one a line.")
    ] = None,
    rerank: Annotated[
        str | None, typer.Option(metavar="FILE", help="The original vectors, to rescore from.")
    ] = None,
    align: Annotated[
        Path | None, typer.Option(help="A saved alignment, from the queries' model to the index's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the nearest neighbours of a key, a text, a vector or a file of queries."""
    if sum(given is not None for given in (key, vector, queries, text)) != 1:
        raise InputError("Give one thing to search for: a KEY, --text, --vector or --queries.")
    index = load_index(path)
    options: _Options = {
        "effort": effort,
        "where": _conditions(where or []),
        "allow": None if allow is None else typed_keys(index, read_lines(allow)),
        "rerank": rerank,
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
            check_same_model(target, index.state.model, "The mapped queries")
            asked = mapping.transform(asked if text is None else _embedded(text, source, align))
        elif text is not None:
            asked = _embedded(text, index.state.model, path)
        hits = index.search(asked, k, **options)
    if not hits.keys.size and (where or allow):
        log.info("No row passes. Give each test its own --where; a choice is 'lang in en,de'.")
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


def _conditions(tests: list[str]) -> Conditions:
    where: Conditions = {}
    for test in tests:
        parts = re.fullmatch(
            r"\s*(.+?)\s*(==|!=|<=|>=|=|<|>| not in | in )\s*(.*?)\s*", test, re.DOTALL
        )
        if not parts:
            raise InputError(
                f"--where is {test!r}; expected a test such as lang=en or 'year>=2020'."
            )
        name, operator, value = parts[1], {"=": "=="}.get(parts[2], parts[2].strip()), parts[3]
        if operator in where.setdefault(name, {}):
            raise InputError(
                f"--where tests {name!r} with {operator} twice. For a choice, write "
                f"'{name} in a,b'."
            )
        listed = operator.endswith("in")
        items = [item.strip() for item in value.strip("[]()").split(",")] if listed else [value]
        items = [item[1:-1] if re.fullmatch("'.*'|\".*\"", item) else item for item in items]
        where[name][operator] = items if listed else items[0]
    return where

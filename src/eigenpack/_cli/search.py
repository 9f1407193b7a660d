import os
import re
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import typer

from .._core.accepted import VectorsLike
from .._core.cluster import connected
from .._core.container import holds_shards, open_file
from .._core.errors import InputError
from .._core.keys import Key
from .._core.model import Model, as_model, check_same_model
from .._core.results import printable, short
from .._io.source import log
from .._load import load_as, load_searchable
from .._search.embedding import EncoderChoice
from .._search.hits import Hits
from .inputs import (
    Allow,
    Diversity,
    Effort,
    EndpointUrl,
    GroupBy,
    IndexPath,
    K,
    Offset,
    Scheduler,
    Without,
    chosen_model,
    keys_in,
    typed_keys,
)
from .output import Json, show
from .where import Conditions, Where, conditions


class _Options(TypedDict):
    effort: float
    where: Conditions
    allow: list[Key] | None
    rerank: str | bool | None


class _Refining(TypedDict):
    exclude: list[Key] | None
    group_by: str | None
    diversity: float
    offset: int


def run(
    context: typer.Context,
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
        str | None, typer.Option(help="Search for this text, by meaning and any keywords.")
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            "--encoder", "--model", help="Embed --text by this: static, or the model's new place."
        ),
    ] = None,
    endpoint: EndpointUrl = None,
    mode: Annotated[
        str | None, typer.Option(help="Find --text by hybrid, keywords or vectors.")
    ] = None,
    weight: Annotated[
        float | None, typer.Option(help="Give the vectors this share of a hybrid score.")
    ] = None,
    reranker: Annotated[
        str | None, typer.Option(help="Order the best hits of --text with this cross-encoder.")
    ] = None,
    snippets: Annotated[
        bool, typer.Option("--snippets", help="Show where each hit has the words of --text.")
    ] = False,
    k: K = 10,
    effort: Effort = 1.0,
    where: Where = None,
    offset: Offset = 0,
    allow: Allow = None,
    exclude: Without = None,
    rerank: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Rescore hits from these originals, or from the collection."
        ),
    ] = None,
    align: Annotated[
        Path | None, typer.Option(help="Map the queries to the index's space with this alignment.")
    ] = None,
    group_by: GroupBy = None,
    diversity: Diversity = 0.0,
    within: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE", help="Return every row with this score or better, whatever -k is."
        ),
    ] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find the nearest neighbours of a key, a text, a vector or a file of queries."""
    is_pair = vector is not None and text is not None and within is None
    if sum(given is not None for given in (key, vector, queries, text)) != 1 + is_pair:
        raise InputError("Give one thing to search for: a KEY, --text, --vector or --queries.")
    if text is None and (mode or weight is not None or reranker or snippets):
        raise InputError("--mode, --weight, --reranker and --snippets go with --text.")
    if (encoder or endpoint) and (text is None or align):
        raise InputError("--encoder and --endpoint go with --text, and not with --align.")
    if endpoint and encoder == "static":
        raise InputError("The static encoder asks no service. Leave out --endpoint.")
    if scheduler and not holds_shards(path):
        raise InputError("--scheduler is for a folder of shards.")
    context.with_resource(connected(scheduler))
    index = load_searchable(path)
    if key is not None and Path(key).suffix and os.path.isfile(key) and key not in index:
        raise InputError(f"There is no key {key!r}. To search for that file's rows, use --queries.")
    options: _Options = {
        "effort": effort,
        "where": conditions(where or []),
        "allow": keys_in(index, allow),
        "rerank": rerank and (Path(rerank).resolve() == path.resolve() or rerank),
    }
    if key is not None and align:
        raise InputError("--align maps a query from another model; a stored key needs no mapping.")
    if within is not None and (group_by or diversity):
        raise InputError("--within gives every row, so --group-by and --diversity do not apply.")
    is_ranked = mode or weight is not None or reranker or snippets or offset or exclude
    if within is not None and is_ranked:
        raise InputError("--within gives every row by its vector, so it takes no other ranking.")
    refining: _Refining = {
        "exclude": keys_in(index, exclude),
        "group_by": group_by,
        "diversity": diversity,
        "offset": offset,
    }
    if key is not None and within is not None:
        stored = index.decode(typed_keys(index, [key])).matrix[0]
        return _show_each(index.within(stored, within, **options), as_json)
    if key is not None:
        [stored_key] = typed_keys(index, [key])
        hits = index.neighbors(stored_key, k, **options, **refining)
    else:
        asked: VectorsLike | None = queries if vector is None else _numbers(vector)
        if align:
            asked = _aligned(asked, text or "", align, as_model(index.model))
        given = chosen_model(encoder, endpoint, index.model)
        if within is not None:
            return _show_each(
                index.within(
                    asked, within, text=text if asked is None else None, encoder=given, **options
                ),
                as_json,
            )
        if align and not (mode or index.keywords):
            mode = "vectors"
        hits = index.search(
            asked,
            k,
            text=text,
            encoder=given,
            mode=mode,
            weight=weight,
            reranker=reranker,
            **options,
            **refining,
        )
    if not hits.keys.size and not offset and len(index):
        _explain_no_hits(index.count(where=options["where"]) > 0 and not allow, bool(text))
    if snippets:
        return _show_snippets(hits, offset, as_json)
    show(hits, as_json, None if as_json else hits.__eigenpack_table__())


def _explain_no_hits(some_pass: bool, is_text: bool) -> None:
    if not some_pass:
        log.info(
            "No row passes. Letter case counts, and each test needs its own --where; "
            "a choice is 'lang in en,de'."
        )
    elif is_text:
        log.info("No row has those words. A phrase in quotation marks must stand as it is quoted.")


def _show_snippets(hits: Hits, offset: int, as_json: bool) -> None:
    """Print the hits of one query, each with its snippet."""
    each = hits.snippets()
    rows = zip(hits.keys.tolist(), hits.scores, each, strict=True)
    lines = (
        f"{rank}. {short(key)} ({score:.4f})\n   {printable(snippet)}"
        for rank, (key, score, snippet) in enumerate(rows, offset + 1)
    )
    show(hits.to_dict() | {"snippets": each}, as_json, "\n".join(lines))


def _aligned(asked: VectorsLike | None, text: str, path: Path, model: Model | None) -> VectorsLike:
    """Map queries into the space of `model`. With none, the alignment's model embeds `text`."""
    from .._geometry.align import Alignment, models_in

    mapping = load_as(path, Alignment)
    source, target = models_in(open_file(path))
    check_same_model(target, model, "The mapped queries")
    return mapping.transform(_embedded(text, source, path) if asked is None else asked)


def _show_each(found: Hits | list[Hits], as_json: bool) -> None:
    """Print the hits of one query or of several, whose lists may differ in length."""
    if isinstance(found, Hits):
        return show(found, as_json, None if as_json else found.__eigenpack_table__())
    each = [hits.to_dict() for hits in found] if as_json else []
    names = each[0] if each else ("keys", "scores")
    merged = {name: [fields[name] for fields in each] for name in names}
    tables = (f"Query {n}\n{hits.__eigenpack_table__()}" for n, hits in enumerate(found))
    show(merged, as_json, None if as_json else "\n\n".join(tables))


def _embedded(text: str, model: Model | None, recorder: Path) -> np.ndarray:
    return np.asarray(EncoderChoice(model, None).embedded([text], True, str(recorder)).matrix[0])


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"[\s,]+", text.strip("[](){} \n"))]
    except ValueError as error:
        raise InputError(f"--vector: {error}; expected numbers such as '0.1, 0.2'.") from None

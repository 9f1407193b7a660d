"""Comparing stores, or settings of a search, on judged queries."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._collection.collection import Collection
from .._core.accepted import Json, JudgedLike, JudgementsLike, SearchesLike, Unchecked
from .._core.errors import InputError, listing, whole_number
from .._core.progress import track
from .._core.records import ABSENT, looked_up
from .._core.vectors import Vectors
from .._io import load_if_saved
from .._search.request import Options
from .._search.searchable import Searchable
from .measures import as_judgements, check_documents, figures, judged_places, mean_and_interval
from .queries import JudgedQueries, as_judged_queries
from .verdict import ChangedQuery, Judged, Verdict

_SETTINGS = sorted(
    {*Options._fields, "encoder", "mode", "weight", "reranker"} - {"offset", "group_by"}
)
_MOST_CHANGED = 10  # This many queries that lost most are kept, and this many that gained most.


class _Search(NamedTuple):
    store: Searchable
    settings: Mapping[str, Json]


def judge(
    stores: SearchesLike,
    queries: JudgedLike,
    judgements: JudgementsLike,
    *,
    k: int = 10,
    group_by: str | None = None,
) -> Verdict:
    """Score several stores or settings on judged queries, and compare each with the first.

    Parameters
    ----------
    stores : dict, or one store or path
        A dict maps a name to a store or its path, or to a pair of that and a dict of `search`'s
        options: `{"plain": docs, "reranked": (docs, {"reranker": name})}`. One store with keywords
        is judged in each of the three modes.
    queries : dict of texts, a table of texts, Vectors, or a path
        Their keys are the ids that the judgements use. Vectors that have the field "text", as those
        of `embed` do, serve keywords too.
    judgements : path or dict
        A TREC or BEIR relevance file, or `{query: {document: grade}}`. Ids are compared as text.
    k : int
        Every figure is measured on this many hits.
    group_by : str, optional
        The judged documents are the values of this field, such as "source", and not the rows' keys.
        A document is then ranked by its best passage.

    Raises
    ------
    InputError
        As `search` does, and if the judgements cannot be read, or name none of the queries or none
        of a store's documents.
    """
    k, judged = whole_number("k", k), as_judgements(judgements)
    with ExitStack() as opened:
        searches = _searches(stores, opened)
        widths = {_width(search.store) for search in searches.values()}
        asked = as_judged_queries(queries, widths, judged.keys())
        asked = asked.at(judged_places(judged, asked.ids))
        if not isinstance(stores, Mapping):
            searches = _each_mode(searches, asked)
        grades = [judged[name] for name in asked.ids]
        for store in {id(search.store): search.store for search in searches.values()}.values():
            _check_documents(store, grades, group_by)
        embedded = dict[int, np.ndarray]()
        scored = {
            name: figures(_hits(search, asked, k, group_by, embedded), grades, k)
            for name, search in track(searches.items(), "Judging", len(searches))
        }
    first = next(iter(scored.values()))
    rows = [_row(name, own, first) for name, own in scored.items()]
    changed = [c for name, own in scored.items() for c in _changed(name, asked, first[0], own[0])]
    return Verdict(rows, changed, k, len(grades))


def _searches(stores: Unchecked, opened: ExitStack) -> dict[str, _Search]:
    """Read the argument `stores`. A collection that is opened here is closed with `opened`."""
    if not isinstance(stores, Mapping):
        is_path = isinstance(stores, str | os.PathLike)
        stores = {Path(stores).name if is_path else type(stores).__name__.lower(): stores}
    searches = {}
    for name, given in stores.items():
        is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
        source, settings = given if is_pair else (given, {})
        if unknown := [option for option in settings if option not in _SETTINGS]:
            raise InputError(
                f"{name!r} has the option {unknown[0]!r}; expected some of "
                f"{listing(_SETTINGS, len(_SETTINGS))}."
            )
        if isinstance(source, str | os.PathLike) and not Path(source).expanduser().exists():
            raise InputError(f"The store {source} does not exist.")
        if not isinstance(store := load_if_saved(source), Searchable):
            raise InputError(
                f"{name!r} is a {type(source).__name__}; expected an index, a collection or "
                "shards, or a pair of one and a dict of options. Give several as a dict, by name."
            )
        if isinstance(store, Collection) and store is not source:
            opened.enter_context(store)
        searches[str(name)] = _Search(store, settings)
    if len(searches) < max(1, len(stores)):
        raise InputError("There is nothing to judge, or two names are alike. Give stores by name.")
    return searches


def _width(store: Searchable) -> int:
    with store.__eigenpack_view__() as view:
        return view.vectors.width


def _each_mode(lone: dict[str, _Search], asked: JudgedQueries) -> dict[str, _Search]:
    """Return a search of a lone store in each mode, if it and the queries allow all three."""
    ((store, _),) = lone.values()
    if not (store.keywords and asked.texts and (asked.vectors is not None or store.model)):
        return lone
    return {mode: _Search(store, {"mode": mode}) for mode in ("vectors", "keywords", "hybrid")}


def _check_documents(
    store: Searchable, grades: list[dict[str, float]], group_by: str | None
) -> None:
    if group_by is not None and not (values := store.facets(group_by)):
        raise InputError(f"No row has the field {group_by!r}, which group_by names.")
    names = list(map(str, store.keys.tolist() if group_by is None else values))
    try:
        check_documents(grades, names)
    except InputError as error:
        advice = (
            "If the rows are passages, give group_by='source' (--group-by)."
            if group_by is None
            else f"Here the keys are the values of {group_by!r}."
        )
        raise InputError(f"{error} {advice}") from None


def _hits(
    search: _Search,
    asked: JudgedQueries,
    k: int,
    group_by: str | None,
    embedded: dict[int, np.ndarray],
) -> list[list[str | None]]:
    """Return the documents that a search finds for each query.

    `embedded` keeps the texts' vectors for each store, so that its next setting need not make them.
    """
    store, settings = search
    settings = dict(settings)
    vectors: Vectors | np.ndarray | None = asked.vectors
    if (encoder := settings.pop("encoder", None)) is not None:
        if not asked.texts:
            raise InputError("An encoder needs the queries' texts, and they have only vectors.")
        vectors = store.__eigenpack_embedded__(asked.texts, encoder)
    elif vectors is None and asked.texts and store.model and settings.get("mode") != "keywords":
        if id(store) not in embedded:
            embedded[id(store)] = store.__eigenpack_embedded__(asked.texts)
        vectors = embedded[id(store)]
    if (
        not store.keywords
        and settings.keys().isdisjoint({"mode", "weight"})
        and vectors is not None
    ):
        settings = {**settings, "mode": "vectors"}
    hits = store.search(vectors, k, text=asked.texts, group_by=group_by, **settings)
    if group_by is None:
        return [[str(key) for key in keys if key is not None] for keys in hits.keys.tolist()]
    values = ([looked_up(r, group_by) for r in records] for records in hits.to_dict()["metadata"])
    return [[None if v is ABSENT or v is None else str(v) for v in each] for each in values]


def _row(name: str, own: np.ndarray, first: np.ndarray) -> Judged:
    cells: list[Json] = []
    for values, base in zip(own, first, strict=True):
        change = (0.0, (0.0, 0.0)) if own is first else mean_and_interval(values - base, -1)
        cells += [*mean_and_interval(values), *change]
    cells += [int((own[0] > first[0]).sum()), int((own[0] < first[0]).sum())]
    return Judged(name, *cells)


def _changed(
    name: str, asked: JudgedQueries, before: np.ndarray, after: np.ndarray
) -> Iterator[ChangedQuery]:
    """Yield the queries that lost most nDCG, and then those that gained most."""
    for gains in (before - after, after - before):
        for query in (-gains).argsort(kind="stable")[:_MOST_CHANGED].tolist():
            if gains[query] > 0:
                text = asked.texts[query] if asked.texts else None
                pair = float(before[query]), float(after[query])
                yield ChangedQuery(name, asked.ids[query], text, *pair)

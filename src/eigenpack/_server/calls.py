"""What each request asks of a store. These functions block, so the routes run them in threads."""

from __future__ import annotations

import os
from collections.abc import Hashable
from itertools import chain, islice
from typing import Any

import numpy as np

import eigenpack as ep

from . import answers, bodies, limits
from .stores import Served

_QUERIES = {"text", "vector"}
_OPTIONS = ("offset", "where", "allow", "exclude", "effort", "group_by", "diversity", "rerank")


def describe(served: Served, writable: bool) -> dict[str, Any]:
    model = (store := served.store).model
    if model is not None:  # The client is not told where the server keeps its files.
        model = os.path.basename(model) if os.path.isabs(model) else f"{model}"
    return {
        "name": served.name,
        "kind": served.kind,
        "count": len(store),
        "metric": store.metric,
        "model": model,
        "keywords": store.keywords,
        "writable": writable,
    }


def quality(served: Served) -> dict[str, Any]:
    return served.store.quality.to_dict()


def batch_kind(body: bodies.Search) -> Hashable:
    """Return a value that is equal for searches that differ only in their text or their vector."""
    if body.key is not None or body.group_by or body.diversity or body.reranker:
        return object()  # These gain nothing from a batch.
    options = [(name, getattr(body, name)) for name in sorted(body.model_fields_set - _QUERIES)]
    return repr(options), body.text is None, len(body.vector or ())


def search(served: Served, reranker: str | None, batch: list[bodies.Search]) -> list[answers.Found]:
    """Answer some searches that are all of one `batch_kind`."""
    body = batch[0]
    options = {name: getattr(body, name) for name in _OPTIONS}
    by_text = {"mode": body.mode, "weight": body.weight, "encoder": body.encoder}
    if body.text is None and (body.snippets or body.reranker or {*by_text.values()} != {None}):
        raise ep.InputError("mode, weight, encoder, reranker and snippets go with text.")
    if (body.key is None) == (body.text is None and body.vector is None):
        raise ep.InputError("Give a text, a vector or both to search for, or else a key.")
    if (body.diversity or body.reranker) and body.k + body.offset > limits.REORDERED:
        raise ep.InputError(
            f"With diversity or a reranker, k + offset is at most {limits.REORDERED}."
        )
    if body.reranker and reranker is None:
        raise ep.InputError("The server has no reranker. Start it with --reranker.")
    if body.key is not None:
        hits = served.store.neighbors([body.key], body.k, **options)
    else:
        vectors = None if body.vector is None else np.array([each.vector for each in batch], float)
        texts = None if body.text is None else [each.text for each in batch]
        options |= by_text | {"reranker": reranker if body.reranker else None}
        hits = served.search(vectors, body.k, text=texts, **options)
    lists = answers.hit_lists(hits)
    if body.snippets:
        snippets: list[Any] = hits.snippets()
        for hit, snippet in zip(chain(*lists), chain(*snippets), strict=True):
            hit["snippet"] = {"text": snippet.text, "marks": snippet.marks}
    return [{"hits": each} for each in lists]


def records(served: Served, body: bodies.Listing) -> answers.Rows:
    return answers.rows(served.store.records(**vars(body), with_keys=True))


def around(served: Served, body: bodies.Around) -> answers.Rows:
    return answers.rows(served.store.around(body.key, body.count, with_keys=True))


def count(served: Served, body: bodies.Counting) -> answers.Counted:
    return {"count": served.store.count(where=body.where)}


def facets(served: Served, body: bodies.Faceting) -> answers.Facets:
    counts = served.store.facets(body.field, where=body.where, allow=body.allow)
    first = islice(counts.items(), body.limit)
    return {"facets": [{"value": v, "count": n} for v, n in first], "distinct": len(counts)}


def add(served: Served, body: bodies.Adding) -> answers.Added:
    if (body.vectors is None) == (body.texts is None):
        raise ep.InputError("Give either vectors or texts to add.")
    if body.texts is not None and served.kind != "collection":
        raise ep.InputError("Only a collection embeds texts as they are added. Give vectors.")
    if body.replace and served.kind == "shards":
        raise ep.InputError("Shards cannot replace rows. Leave out replace.")
    rows: Any = body.texts if body.vectors is None else _matrix(body.vectors)
    options: dict[str, Any] = {"replace": True} if body.replace else {}
    with served.changing() as store:
        return {"keys": store.add(rows, keys=body.keys, metadata=body.metadata, **options).tolist()}


def _matrix(vectors: list[list[float]]) -> np.ndarray:
    """Return the vectors as float32, since JSON does not say which type they had."""
    if len(widths := set(map(len, vectors))) != 1:
        raise ep.InputError(f"The vectors have {len(widths)} widths; expected some, of one width.")
    with np.errstate(over="ignore"):  # The store refuses what becomes infinite.
        return np.array(vectors, np.float32)


def update(served: Served, body: bodies.Updating) -> answers.Updated:
    with served.changing() as store:
        _editable(store).update(body.keys, metadata=body.metadata)
    return {"updated": len(body.keys)}


def remove(served: Served, body: bodies.Removing) -> answers.Removed:
    with served.changing() as store:
        return {"removed": _editable(store).remove(body.keys, where=body.where)}


def _editable(store: ep.Collection | ep.Index | ep.Shards) -> ep.Collection | ep.Index:
    if isinstance(store, ep.Shards):
        raise ep.InputError("Shards take new rows, but their rows cannot be updated or removed.")
    return store

"""Reading a collection's rows in the way that both frameworks expect.

The frameworks skip a missing id, whereas a collection raises KeyError. Another thread or process
may also remove a row between two calls. These functions skip the row in both cases.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from .. import Collection, InputError
from .arguments import as_ids

Json: TypeAlias = Any  # a value of a record or of a filter, or an option that a framework passes on
PathLike: TypeAlias = str | os.PathLike[str]
Where = Mapping[str, Json]
Record = dict[str, Json]
PAGE_CONTENT = "page_content"  # the field in which the LangChain store keeps a text
NODE_CONTENT = "_node_content"  # the field in which LlamaIndex keeps a whole node, as JSON
NODE_TEXT = "_node_text"  # With keywords, the LlamaIndex store also keeps a node's text here.


def index_texts(collection: Collection, field: str, language: str | None) -> None:
    """Add the rows' texts to the collection's keywords.

    A framework keeps a text in `field`, and eigenpack's own rows have theirs in "text".
    """
    held, language = collection.keywords, language or collection.language
    if {field, "text"} & {*held} or not len(collection):
        choices = [[] if held else [field]]
    else:
        choices = [[field, "text"], [field], ["text"]]
    for fields in choices[:-1]:
        with suppress(InputError):  # No row has one of those fields.
            return collection.index_keywords([*held, *fields], language=language)
    if choices[-1] or language != collection.language:
        collection.index_keywords([*held, *choices[-1]], language=language)


def follow_added_texts(collection: Collection, field: str) -> None:
    """If the keywords have the texts of eigenpack's own rows, give them those in `field` too."""
    if "text" in (held := collection.keywords) and field not in held:
        with suppress(InputError):  # The added texts are empty.
            collection.index_keywords([*held, field], language=collection.language)


def open_collection(path: PathLike, settings: Mapping[str, Json]) -> Collection:
    """Open or create the collection at `path`. Raise InputError if its keys are integers.

    `keywords=True` and its `language` are left for `index_texts`.
    """
    left_out = {True: ("keywords", "language"), False: ("keywords",)}
    unused = left_out[asked] if isinstance(asked := settings.get("keywords"), bool) else ()
    collection = Collection(path, **{n: settings[n] for n in settings if n not in unused})
    if any(not isinstance(key, str) for key in collection.get(limit=1).keys):
        collection.close()
        raise InputError(
            f"{path} has integers for keys; expected strings, as the framework's ids are. Copy its "
            "rows into a new collection, with strings as keys=."
        )
    return collection


def present(collection: Collection, ids: Iterable[object]) -> list[str]:
    """Return the ids that are in the collection, as strings, in order and without repeats."""
    return [key for key in dict.fromkeys(as_ids(ids)) if key in collection]


def records_by_key(
    collection: Collection, keys: list[str] | None, where: Where | None = None
) -> dict[str, Record]:
    """Return `{key: record}` for the rows among `keys` that exist and match `where`.

    `keys` must be distinct. If it is None, all rows are considered.
    """
    if keys is None:
        keys = (collection if where is None else collection.get(where=where)).keys.tolist()
    elif where is not None:
        with suppress(KeyError):  # If a row has just gone, all the keys are tried below.
            keys = collection.get(keys, where=where).keys.tolist()
    return _records_passing(collection, keys, where)


def _records_passing(
    collection: Collection, keys: list[str], where: Where | None
) -> dict[str, Record]:
    """Return `{key: record}` for the rows among `keys` that still exist and match `where`.

    `Collection.records` returns no keys, so its result can be paired with `keys` only if no row is
    left out. If one is, the list is bisected to find that row and skip it.
    """
    try:
        records = collection.records(keys, where=where)
    except KeyError:
        records = []
    if len(records) == len(keys):
        return dict(zip(keys, records, strict=True))
    if not (half := len(keys) // 2):
        return {}
    first = _records_passing(collection, keys[:half], where)
    return first | _records_passing(collection, keys[half:], where)


def vector_of(collection: Collection, key: str) -> np.ndarray | None:
    """Return a row's vector, or None if the row has just been removed."""
    try:
        return np.asarray(collection.get(key).matrix[0], np.float64)
    except KeyError:
        return None


def text_and_metadata(record: Record) -> tuple[str, Record]:
    """Split a record into its text and its other fields.

    The record may have been written by LangChain, by LlamaIndex or by eigenpack itself.
    """
    if PAGE_CONTENT not in record and NODE_CONTENT in record:
        node = json.loads(record[NODE_CONTENT])
        text = node.get("text") or (node.get("text_resource") or {}).get("text")
        added = (NODE_CONTENT, NODE_TEXT, "_node_type")
        return text or "", {name: value for name, value in record.items() if name not in added}
    record = {name: value for name, value in record.items() if name != NODE_TEXT}
    for field in (PAGE_CONTENT, "text"):
        if isinstance(record.get(field), str):
            return record[field], {name: value for name, value in record.items() if name != field}
    return "", dict(record)

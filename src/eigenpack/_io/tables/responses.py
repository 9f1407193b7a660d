"""What embedding services answer, and what their batch jobs write, as a row for each vector."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

import numpy as np

from ..._core.accepted import Json
from ..._core.errors import InputError, listing, notify
from ..naming import is_identifier, vector_rank
from .encoded import is_encoded
from .spelling import is_number

Record = dict[str, Json]

_REQUEST_KEYS = ("custom_id", "recordId", "key")  # the caller's own name for a request of a batch
_ENVELOPES = ("response", "body", "modelOutput", "result")
_LISTS = ("data", "predictions", "points", "embeddings", "vectors")  # with an item for each vector
# Lists that run beside the vectors, and what one of their items is called.
_BESIDE = {
    "ids": "id",
    "keys": "key",
    "texts": "text",
    "documents": "text",
    "metadatas": "metadata",
}
_INPUTS = ("instance", "request", "modelInput")  # a request, which a batch job repeats
_VERTEX = {"instance", "status"}  # the fields of each of its lines
_TYPES = ("float", "base64", "int8", "uint8")
_FAILURES_SHOWN = 5


@dataclass
class Failures:
    count: int = 0
    requests: list[Json] = field(default_factory=list)
    reason: str = ""

    def add(self, request: Json, record: Record) -> None:
        self.count += 1
        if len(self.requests) <= _FAILURES_SHOWN:
            self.requests.append(request)
        errors = (each.get("error") or each.get("status") for each in _layers(record))
        if not self.reason and (error := next(filter(None, errors), None)):
            self.reason = f" The first error is {json.dumps(error):.300}."

    def report(self, source: object, any_rows: bool) -> None:
        failed = (
            f"{source}: {self.count:,} request(s) failed, and have no vector: "
            f"{listing(self.requests, _FAILURES_SHOWN)}.{self.reason}"
        )
        if self.count and not any_rows:
            raise InputError(failed)
        if self.count:
            notify(failed)


def is_response(value: Json) -> bool:
    return isinstance(value, dict) and (_request(value) is not None or _items(value) is not None)


def is_exchange(value: Json) -> bool:
    """A request, its response or errors, and perhaps metadata, as OpenAI's cookbook saves them."""
    if not isinstance(value, list) or len(value) not in (2, 3) or not isinstance(value[0], dict):
        return False
    rest_fits = all(isinstance(more, dict) for more in value[2:])
    return "input" in value[0] and rest_fits and (is_response(value[1]) or type(value[1]) is list)


def rows_of(value: Json, failures: Failures, place: str) -> list[Record]:
    """Any other record is one row, as it is. Where a request has several vectors, their keys are
    its own with :0, :1 and so on."""
    if is_exchange(value):
        asked, answer, *more = value
        if not is_response(answer):
            failures.add(place, {"error": answer})
            return []
        value = {"input": asked.get("input"), **(more[0] if more else {}), **answer}
    if not isinstance(value, dict):
        return [{"vector": value}]
    request, body = _request(value), _layers(value)[-1]
    shared = {name: value[name] for name in (request, *_INPUTS) if name and name in value}
    if (found := _items(body)) is None:
        if request is not None and _holds_vector(body):
            return [
                {
                    **shared,
                    **{n: v for n, v in body.items() if n != "embeddingsByType"},
                }
            ]
        refused = value.keys() >= _VERTEX and not _holds_vector(value) and value["status"]
        if (
            request is not None
            or value.keys() == {"error"}
            or (refused and type(value["instance"]) is dict)
        ):
            failures.add(value[request] if request else place, value)
            return []
        return [value]
    name, items = found
    beside: dict[str, list[Json]] = {}
    for other, content in body.items():
        if other == name or other == "object" or (request and is_identifier(other)):
            continue
        if isinstance(content, list) and len(content) == len(items) and other != "included":
            beside[_BESIDE.get(other, other)] = content
        elif other in _BESIDE and content:
            raise InputError(f"{place}: {other!r} does not have an item for each of {name!r}.")
        elif content is not None and not isinstance(content, dict | list):
            shared[other] = content
    rows = []
    for number, item in enumerate(items):
        own = {
            other: f"{content}:{number}" if len(items) > 1 and is_identifier(other) else content
            for other, content in shared.items()
        }
        own |= {other: content[number] for other, content in beside.items()}
        fields = item if isinstance(item, dict) else {"embedding": item}
        rows.append(own | {n: v for n, v in fields.items() if n not in ("object", "index")})
    return rows


def _request(record: Record) -> str | None:
    """The field that names the request, if this is a line of a batch job's output."""
    answered = any(isinstance(record.get(name), dict) for name in ("response", "modelOutput"))
    if not (answered or record.get("error")) or any(vector_rank(name) for name in record):
        return None
    return next((name for name in _REQUEST_KEYS if name in record), None)


def _layers(record: Record) -> list[Record]:
    """The record, and what each envelope within it holds."""
    inner = next((record[n] for n in _ENVELOPES if isinstance(record.get(n), dict)), None)
    own = any(vector_rank(name) for name in record)
    return [record] if inner is None or own else [record, *_layers(inner)]


def _items(record: Record) -> tuple[str, list[Json]] | None:
    """The list with an item for each vector, in the order of the inputs; and its name."""
    body = _layers(record)[-1]
    for name in _LISTS:
        items = body.get(name)
        if isinstance(items, dict) and vector_rank(name):  # by the type of number
            items = next(filter(None, map(items.get, _TYPES)), None) or _bits(items.get("ubinary"))
        if not items or not isinstance(items, list):
            continue
        if all(isinstance(item, dict) and any(map(vector_rank, item)) for item in items):
            if _holds_vector(items[0]) and not _holds_vector(body, but=name):
                ordered = all(type(item.get("index")) is int for item in items)
                return name, sorted(items, key=lambda item: item["index"]) if ordered else items
        elif vector_rank(name) and all(map(_may_be_vector, items)):
            return name, items
    return None


def _may_be_vector(value: Json) -> bool:
    return isinstance(value, list) or (
        isinstance(value, str) and is_encoded(value) and not is_number(value)
    )


def _holds_vector(record: Record, but: str | None = None) -> bool:
    return any(
        vector_rank(name) and (_may_be_vector(value) or isinstance(value, dict))
        for name, value in record.items()
        if name != but
    )


def _bits(rows: Json) -> list[Json] | None:
    try:
        return list(np.unpackbits(np.array(rows, np.uint8), axis=1).tolist())
    except (TypeError, ValueError, OverflowError):
        return None

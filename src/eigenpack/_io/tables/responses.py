"""Flattening the responses of embedding APIs and their batch jobs into one row for each vector."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from itertools import pairwise

from ..._core.accepted import Json
from ..._core.errors import InputError, listing, notify
from ..._core.model import Model
from ..._core.values import Record
from ..naming import KEY_NAMES, NUMBER_TYPES, is_identifier, vector_rank
from .encoded import is_encoded
from .spelling import is_number

_REQUEST_KEYS = ("custom_id", "recordId", "key")  # the caller's name for a request of a batch
_ENVELOPES = ("response", "body", "modelOutput", "result")  # fields that wrap a response
_LISTS = ("data", "predictions", "points", "embeddings", "vectors")  # lists of the vectors
# These lists have an item for each vector. Each maps to the name of the column that it becomes.
_PARALLEL_LISTS = {
    "ids": "id",
    "keys": "key",
    "texts": "text",
    "documents": "text",
    "metadatas": "metadata",
}
_VERTEX = {"instance", "status"}  # the fields of each line that a Vertex AI batch job writes
# These fields describe a call as a whole, and are of no use beside a vector.
_BOOKKEEPING = ("object", "usage", "meta", "included", "usageMetadata")
_TRANSPORT = ("status_code", "request_id", "headers")  # the same, in a response's wrappers
_MOST_SHARED = 100  # A longer list or record is not copied to each row. More costs memory.
_FAILURES_SHOWN = 5  # A notice names this many failed requests.


@dataclass
class Requests:
    """The state kept while a file of responses is read: its request id field and its failures."""

    key: str | None = None  # the field that names the requests, in a batch job's output
    count: int = 0
    failed: list[Json] = field(default_factory=list)
    reason: str = ""
    models: set[str] = field(default_factory=set)  # those that the responses name

    def fail(self, request: Json, record: Record) -> None:
        self.count += 1
        if len(self.failed) <= _FAILURES_SHOWN:
            self.failed.append(request)
        errors = (each.get("error") or each.get("status") for each in _layers(record))
        if not self.reason and (error := next(filter(None, errors), None)):
            self.reason = f" The first error is {json.dumps(error):.300}."

    @property
    def model(self) -> Model | None:
        """Return the one model that the responses have named so far, if there is one."""
        return Model(min(self.models), external=True) if len(self.models) == 1 else None

    def report(self, source: object, any_rows: bool) -> None:
        """Give a notice of any failed requests, or raise InputError if no request gave rows."""
        failed = (
            f"{source}: {self.count:,} request(s) failed, and have no vector: "
            f"{listing(self.failed, _FAILURES_SHOWN)}.{self.reason}"
        )
        if self.count and not any_rows:
            raise InputError(failed)
        if self.count:
            notify(failed)
        if len(self.models) > 1:
            notify(
                f"{source} mixes the models {listing(sorted(self.models))}, whose vectors "
                "may not be comparable."
            )


def is_response(value: Json) -> bool:
    """Return whether a JSON value is a service's response, or its report of a failure."""
    if not isinstance(value, dict):
        return False
    return _request(value) is not None or _items(value) is not None or _has_failed(value)


def is_exchange(value: Json) -> bool:
    """Return whether a value is `[request, response]` or `[request, response, metadata]`.

    The script in OpenAI's cookbook saves its results in this form. If a request failed, a list of
    errors takes the place of its response.
    """
    if not isinstance(value, list) or len(value) not in (2, 3) or not isinstance(value[0], dict):
        return False
    rest_fits = all(isinstance(more, dict) for more in value[2:])
    return "input" in value[0] and rest_fits and (is_response(value[1]) or type(value[1]) is list)


def rows_of(value: Json, requests: Requests, place: str) -> list[Record]:
    """Return a record for each vector in an API response. Any other value gives one record.

    A failed request gives none, and is counted in `requests`. `place` is the value's location, for
    messages.
    """
    if is_exchange(value):
        asked, answer, *more = value
        if not is_response(answer):
            requests.fail(place, {"error": answer})
            return []
        value = {"input": asked.get("input"), **(more[0] if more else {}), "response": answer}
        return _rows(value, [value, *_layers(answer)], requests, place)
    if not isinstance(value, dict):
        return [{"vector": value}]
    return _rows(value, _layers(value), requests, place)


def _rows(record: Record, layers: list[Record], requests: Requests, place: str) -> list[Record]:
    """Return a row for each vector in one record, or count it in `requests` if it is a failure.

    `layers` has the record and the wrappers nested in it, down to the response's body.
    """
    request, body = _request(record), layers[-1]
    requests.key = requests.key or request
    found = _items(body)
    if found is None and not (request and _holds_vector(body)):
        if request is None and not _has_failed(record):
            return [record]
        requests.fail(record[request] if request else record.get("id", place), record)
        return []
    callers = _callers_fields(layers, request)
    if isinstance(body.get("model"), str) and body["model"]:
        requests.models.add(body["model"])
    if found is None:
        return [callers | {name: v for name, v in body.items() if name not in callers}]

    name, items = found
    # If the caller gave an id, the service's own id for the call is dropped.
    identified = any(is_identifier(other.removesuffix("s")) for other in callers)
    services = {
        other: content
        for other, content in body.items()
        if other not in (name, *callers, *_BOOKKEEPING)
        and content not in (None, [], {})
        and not (identified and is_identifier(other) and not isinstance(content, list))
    }
    shared, beside = Record(), dict[str, list[Json]]()
    for other, content in (callers | services).items():
        listed = isinstance(content, list)
        is_large = isinstance(content, dict | list) and len(content) > _MOST_SHARED
        may_run_beside = other in services or _names_each_input(other)
        if listed and may_run_beside and len(content) == len(items):
            beside[_PARALLEL_LISTS.get(other, other)] = content
        elif listed and other in _PARALLEL_LISTS and content:
            raise InputError(f"{place}: {other!r} does not have an item for each of {name!r}.")
        elif other in callers or not is_large:
            shared[other] = content

    # Where a request has several vectors, their keys are the request's key with :0, :1 and so on.
    keys = [other for other in (request, *KEY_NAMES) if other in shared][:1]
    numbered = (keys or list(filter(is_identifier, shared))) if len(items) > 1 else []
    rows = []
    for number, item in enumerate(items):
        row = shared | {other: f"{shared[other]}:{number}" for other in numbered if other}
        row |= {other: content[number] for other, content in beside.items()}
        fields = item if isinstance(item, dict) else {"embedding": item}
        rows.append(row | {n: v for n, v in fields.items() if n not in ("object", "index")})
    return rows


def _callers_fields(layers: list[Record], request: str | None) -> Record:
    """Return the fields outside the response's body, such as the input's id and text.

    `layers` is the result of `_layers`, and `request` names the request id field, if there is one.
    """
    fields = Record()
    for layer, inner in pairwise(layers):
        fields |= {
            name: content
            for name, content in layer.items()
            if content is not inner
            and name not in (*fields, *_TRANSPORT)
            and not (name == "error" and not content)
        }
    if request == "custom_id":  # Then "id" is only the batch job's name for this line.
        fields.pop("id", None)
    return fields


def _names_each_input(name: str) -> bool:
    """Return whether the list field `name`, such as "input", may have an item for each vector."""
    is_input = name in ("input", "inputs", "text")
    return is_input or name in _PARALLEL_LISTS or is_identifier(name.removesuffix("s"))


def _has_failed(record: Record) -> bool:
    """Return whether a record reports an error and has no vector. It needs no request id."""
    layers = _layers(record)
    if any(map(_holds_vector, layers)) or _items(record) is not None:
        return False
    if record.keys() >= _VERTEX and type(record["instance"]) is dict:
        return bool(record["status"])
    answered = any(name in record for name in ("response", "modelOutput"))
    has_error = any(isinstance(each.get("error"), dict | str) and each["error"] for each in layers)
    return record.keys() == {"error"} or (answered and has_error)


def _request(record: Record) -> str | None:
    """Return the name of the request id field, or None if this is not a batch job's output."""
    answered = any(isinstance(record.get(name), dict) for name in ("response", "modelOutput"))
    if not (answered or record.get("error")) or any(vector_rank(name) for name in record):
        return None
    return next((name for name in _REQUEST_KEYS if name in record), None)


def _layers(record: Record) -> list[Record]:
    """Return the record and its nested wrappers, such as "response" and "body", outermost first."""
    inner = next((record[n] for n in _ENVELOPES if isinstance(record.get(n), dict)), None)
    has_vector = any(vector_rank(name) for name in record)
    return [record] if inner is None or has_vector else [record, *_layers(inner)]


def _items(record: Record) -> tuple[str, list[Json]] | None:
    """Find a response's list of embeddings, and return its field name and its items, or None.

    The items are in the order of the request's inputs.
    """
    body = _layers(record)[-1]
    for name in _LISTS:
        items = body.get(name)
        if isinstance(items, dict) and vector_rank(name) and (typed := _by_type(items)):
            return name, typed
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
    is_base64 = isinstance(value, str) and is_encoded(value) and not is_number(value)
    return is_base64 or isinstance(value, list)


def _holds_vector(record: Record, but: str | None = None) -> bool:
    return any(
        vector_rank(name) and (_may_be_vector(value) or isinstance(value, dict))
        for name, value in record.items()
        if name != but
    )


def _by_type(lists: Record) -> list[Json] | None:
    """Transpose `{type: [vector, ...]}` to `[{"embedding": {type: vector}}, ...]`.

    A type is a name such as "float" or "int8". Return None if `lists` does not have that form.
    """
    filled = {
        name.removesuffix("_"): vectors  # Cohere's SDK calls one of the types float_
        for name in NUMBER_TYPES
        if isinstance(vectors := lists.get(name), list) and vectors
    }
    if len(set(map(len, filled.values()))) != 1:
        return None
    if not all(_may_be_vector(vector) for vectors in filled.values() for vector in vectors):
        return None
    rows = zip(*filled.values(), strict=True)
    return [{"embedding": dict(zip(filled, row, strict=True))} for row in rows]

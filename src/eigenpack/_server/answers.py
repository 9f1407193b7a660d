"""The JSON that the server answers with. The classes describe it for OpenAPI."""

from __future__ import annotations

from typing import Any, Literal, NotRequired

from fastapi import Response
from pydantic_core import to_json
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

import eigenpack as ep


class Row(TypedDict):
    key: str | int
    metadata: dict[str, Any]


class Snippet(TypedDict):
    text: str
    marks: list[tuple[int, int]]


class Hit(Row):
    score: float | None
    snippet: NotRequired[Snippet]


class Found(TypedDict):
    hits: list[Hit]


class Rows(TypedDict):
    records: list[Row]


class Facet(TypedDict):
    value: Any
    count: int


class Facets(TypedDict):
    facets: list[Facet]
    distinct: int


class Counted(TypedDict):
    count: int


class Added(TypedDict):
    keys: list[str | int]


class Updated(TypedDict):
    updated: int


class Removed(TypedDict):
    removed: int


class Description(TypedDict):
    name: str
    kind: Literal["collection", "index", "shards"]
    count: int
    metric: str
    model: str | None
    keywords: list[str]
    writable: bool


class Descriptions(TypedDict):
    collections: list[Description]


class Health(TypedDict):
    status: Literal["ok"]


class Refusal(TypedDict):
    detail: str


def as_json(answer: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Write an answer. Times become ISO 8601 text, bytes URL-safe base64, and NaN null."""
    body = to_json(answer, inf_nan_mode="null", bytes_mode="base64", fallback=str)
    return Response(body, status, headers, "application/json")


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return as_json({"detail": detail.encode(errors="replace").decode()}, status, headers)


def hit_lists(hits: ep.Hits) -> list[list[Hit]]:
    """Return the hits of each query of a batch."""
    found = hits.to_dict()
    records = found.get("metadata") or [[{}] * len(keys) for keys in found["keys"]]
    return [
        [
            {"key": key, "score": score, "metadata": own}
            for key, score, own in zip(*one, strict=True)
        ]
        for one in zip(found["keys"], found["scores"], records, strict=True)
    ]


def rows(records: dict[Any, dict[str, Any]]) -> Rows:
    return {"records": [{"key": key, "metadata": own} for key, own in records.items()]}

"""The JSON that requests may send.

The library takes a string for a path, a model or an address in many places. No field here lets a
string reach one of those.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from . import limits

Key = str | Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
Keys = Annotated[list[Key], Field(max_length=limits.ROWS, fail_fast=True)]
Vector = Annotated[list[float], Field(min_length=1, fail_fast=True)]
Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]
FieldName = Annotated[str, Field(max_length=limits.NAME_CHARACTERS)]
Count = Annotated[int, Field(ge=1, le=limits.HITS)]
Share = Annotated[float, Field(ge=0, le=1)]
Records = Annotated[list[dict[str, Any]], Field(max_length=limits.ROWS, fail_fast=True)]
Where = Annotated[
    dict[str, Any],
    AfterValidator(limits.checked_filter),
    Field(description='A filter on metadata, such as {"year": {">=": 2020}}.'),
]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Search(_Body):
    """Give a text, a vector or both, or else a key. The options are those of `search`."""

    text: Annotated[str, Field(max_length=limits.QUERY_CHARACTERS)] | None = None
    vector: Vector | None = None
    key: Key | None = None
    """Find the neighbours of this stored row."""
    k: Count = 10
    offset: Annotated[int, Field(ge=0, le=limits.OFFSET)] = 0
    where: Where | None = None
    allow: Keys | None = None
    exclude: Keys | None = None
    mode: Literal["hybrid", "keywords", "vectors"] | None = None
    weight: Share | None = None
    effort: Annotated[float, Field(gt=0)] = 1.0
    group_by: FieldName | None = None
    diversity: Share = 0.0
    rerank: bool | None = None
    """Whether to score hits again from a collection's original vectors."""
    reranker: bool = False
    """Order the hits with the cross-encoder that the server was started with."""
    encoder: Literal["static"] | None = None
    snippets: bool = False
    """Give each hit the stretch of its text that has the query's words."""


class Counting(_Body):
    where: Where | None = None


class Listing(Counting):
    """The rows are those of `keys`, or else all rows, that pass `where`."""

    keys: Keys | None = None
    limit: Count = limits.HITS
    offset: Annotated[int, Field(ge=0)] = 0


class Around(_Body):
    key: str
    count: Annotated[int, Field(ge=0, le=limits.AROUND)] = 1
    """Read this many passages on each side."""


class Faceting(Counting):
    field: FieldName
    allow: Keys | None = None
    limit: Count = 100


class Adding(_Body):
    """Give either vectors, or texts for a collection's model to embed."""

    vectors: Annotated[list[Vector], Field(max_length=limits.ROWS, fail_fast=True)] | None = None
    texts: Annotated[list[Text], Field(max_length=limits.ROWS, fail_fast=True)] | None = None
    keys: Keys | None = None
    metadata: Records | None = None
    replace: bool = False


class Updating(_Body):
    keys: Keys
    metadata: Records
    """For each key, the fields to set."""


class Removing(Counting):
    keys: Keys | None = None

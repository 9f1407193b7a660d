"""The functions that a worker runs on one shard, whose rows are numbered from 0."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from .._engines.exclusions import Exclusions
from .._engines.found import Found
from .._filters.conditions import Condition
from .._index.contents import Contents
from .._search.recent_filters import remembered
from .._search.store import Candidates
from .._search.vector_retriever import nearest
from .files import ShardFile

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
# A shard's rows are selected by a filter, by an array of row numbers, or all together by None.
ShardSelection = Condition | np.ndarray | None


def answer(file: ShardFile, function: Callable[..., T], *arguments: object) -> T:
    """Return `function(contents, *arguments)`, where `contents` is the shard in `file`."""
    return function(file.state().contents, *arguments)


def search(
    shard: Contents,
    among: ShardSelection,
    queries: np.ndarray,
    k: int,
    effort: float,
    excluded: Exclusions | None,
) -> Found:
    return nearest(_candidates(shard, among), queries, k, effort, excluded)


def size(shard: Contents, among: ShardSelection) -> int:
    """Return the number of the shard's rows that `among` selects."""
    return _candidates(shard, among).size


def _candidates(shard: Contents, among: ShardSelection) -> Candidates:
    """Return a search over the rows that `among` selects, together with their count.

    If `among` is a filter, `for_table` must have adapted it to the schema of all the shards.
    """
    if among is None:
        return shard.everything
    if isinstance(among, np.ndarray):
        return shard.only(among)
    return remembered(
        shard.recent_filters, among, lambda: shard.only(shard.passing_as_it_is(among))
    )


def labels(shard: Contents, rows: np.ndarray) -> tuple[np.ndarray, pa.Table | None]:
    """Return the rows' keys, and their metadata in the Arrow types that the index stores."""
    return shard.keys_at(rows), shard.metadata.stored_at(rows) if shard.metadata else None


def group_keys(shard: Contents, rows: np.ndarray, name: str) -> list[Hashable]:
    """Return the value of the field `name` by which each row is grouped, or None if it has none.

    Group numbers are local to a shard, so groups are matched across shards by these values.
    """
    numbers, keys = shard.groups_and_keys(name)
    return [keys[number] for number in numbers[rows].tolist()]

"""What a search needs of a store: its keys, fields, vectors and keywords, as of one time.

The parts speak of rows by the store's own numbers, which rise in the order in which the rows
were added. One object may play several of the parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from .._codec.space import Space
from .._core.keys import Key
from .._core.model import Model
from .._core.values import Record
from .._engines.engine import Hidden, Search
from .._engines.exclusions import Exclusions
from .._engines.found import Found, best_of
from .._filters.conditions import Condition
from .._keywords.bm25 import Statistics, WeightedTerms
from .._keywords.settings import KeywordSettings

if TYPE_CHECKING:
    import pyarrow as pa

    from .._distill.static_encoder import StaticEncoder

Groups = Callable[[np.ndarray], np.ndarray]  # It maps live rows to the number of each one's group.


class Keys(Protocol):
    """The part of a read view that says which rows a store holds, and gives the key of each."""

    @property
    def count(self) -> int:
        """Return the number of rows that have not been removed (the live rows)."""

    @property
    def text_keys(self) -> bool:
        """Return whether the keys are strings, and not integers."""

    @property
    def key_bound(self) -> int:
        """Return one more than the largest key, if the keys are row numbers."""

    def live_rows(self) -> np.ndarray:
        """Return the rows that have not been removed, in order."""

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return the row of each key, or -1 for a key that the store lacks."""

    def keys_at(self, rows: np.ndarray) -> np.ndarray:
        """Return the key of each row, in the shape of `rows`."""

    def first_keys(self) -> Iterable[Key]:
        """Return up to a few thousand keys, from which to suggest spellings for a missing key."""


class RowMetadata(Protocol):
    """The metadata of some rows, which later changes to the store do not affect.

    In each method, `places` are positions among those rows, as `Fields.labels_at` returns them.
    """

    def at(self, places: np.ndarray) -> pa.Table | None:
        """Return the rows' metadata as a table, in which a field of mixed types is JSON text."""

    def records_at(self, places: np.ndarray) -> list[Record]:
        """Return each row's fields as Python's values, such as dates."""

    def dicts_at(self, places: np.ndarray) -> list[Record]:
        """Return each row's fields as `Hits.to_dict` gives them."""

    def picked(self, places: np.ndarray) -> RowMetadata:
        """Return a copy of only those rows, numbered from 0, which can be pickled."""


@runtime_checkable
class PagedKeys(Protocol):
    """Keys that can give a page of their rows more quickly than all of them."""

    def some_rows(self, limit: int, offset: int) -> np.ndarray:
        """Return at most `limit` of the live rows, after the first `offset`."""


class Fields(Protocol):
    """The part of a read view that filters, groups and fetches the metadata of a store's rows."""

    def passing(self, condition: Condition) -> np.ndarray:
        """Return the live rows that pass a filter, in order."""

    def groups(self, name: str, option: str = "group_by") -> Groups:
        """Return a function that maps rows to group numbers, by their value of the field `name`.

        The rows that have no value for it form one group. Errors speak of `option`.
        """

    def labels_at(self, rows: np.ndarray) -> tuple[np.ndarray, RowMetadata | None, np.ndarray]:
        """Return the rows' keys, their metadata, and each row's place in that metadata."""


class Candidates(NamedTuple):
    """A searchable subset of a store's rows: a function that searches it, and its size."""

    search: Search
    size: int


class StoredVectors(Protocol):
    """The part of a read view that searches and decodes the vectors of a store's rows."""

    @property
    def width(self) -> int:
        """Return the number of values in a vector, or 0 if there has never been a row."""

    @property
    def space(self) -> Space:
        """Return the `Space` that holds the store's metric, and by which rows are scored."""

    @property
    def exact(self) -> bool:
        """Return whether `decode` gives the vectors as they were given."""

    @property
    def rescores(self) -> bool:
        """Return whether the store searches packed rows, but has their originals as well."""

    @property
    def row_error(self) -> float:
        """Return the typical distance between a decoded row and its original.

        Under cosine, this is for originals that are normalised to length 1.
        """

    @property
    def recent_filters(self) -> dict[str, Candidates]:
        """Return a cache, in which searches keep the candidates of the last few filters."""

    @property
    def everything(self) -> Candidates:
        """Return a search function over all live rows, with their count."""

    def only(self, rows: np.ndarray) -> Candidates:
        """Return a search function that is restricted to `rows`, with their count."""

    def matching(self, condition: Condition) -> Candidates:
        """Return a search function over the rows that pass `condition`, with their count."""

    def decode(self, rows: np.ndarray) -> np.ndarray:
        """Return the vectors of those rows, of shape (rows, width)."""


@runtime_checkable
class OnDevice(Protocol):
    """Stored vectors that are searched on a GPU."""

    def holds(self, queries: object) -> bool:
        """Return whether the queries are a tensor on that GPU, which a search takes as it is."""


class KeywordCandidates(Protocol):
    """Some of a store's rows, which can be searched by their words."""

    def best(
        self,
        queries: Sequence[WeightedTerms],
        saturation: tuple[float, float],
        k: int,
        excluded: Exclusions | None,
    ) -> Found:
        """Return each query's k best rows by BM25. Of rows that tie, the earlier comes first."""

    def having(self, terms: Sequence[int]) -> np.ndarray:
        """Return the rows that have all the terms, in order."""


class StoredKeywords(Protocol):
    """The part of a read view that searches the words of a store's rows."""

    @property
    def settings(self) -> KeywordSettings: ...

    def statistics(self, terms: Sequence[int]) -> Statistics:
        """Count all the live rows, their words, and the rows that have each term."""

    def only(self, rows: np.ndarray) -> KeywordCandidates: ...
    def matching(self, condition: Condition) -> KeywordCandidates: ...


class ReadView(Protocol):
    """A store as it stood at one moment: its keys, metadata fields, vectors and any keywords.

    The other properties mean the same as the fields of `IndexState` that have their names.
    """

    @property
    def keys(self) -> Keys: ...
    @property
    def fields(self) -> Fields: ...
    @property
    def vectors(self) -> StoredVectors: ...
    @property
    def keywords(self) -> StoredKeywords | None: ...
    @property
    def model(self) -> Model | None: ...
    @property
    def static(self) -> StaticEncoder | None: ...
    @property
    def features(self) -> list[str] | None: ...
    @property
    def key_name(self) -> str | None: ...
    @property
    def next_number(self) -> int | None: ...
    @property
    def keys_are_places(self) -> bool: ...
    @property
    def in_order(self) -> bool: ...
    @property
    def lossy(self) -> bool: ...


def together(space: Space, parts: Sequence[Candidates]) -> Candidates:
    """Combine several searchable sets of rows into one, whose search merges their best hits."""
    if len(parts) == 1:
        return parts[0]

    def search(queries: np.ndarray, k: int, effort: float, hidden: Hidden = None) -> Found:
        founds = [find(queries, min(k, size), effort, hidden) for find, size in parts if size]
        return best_of(space, founds, k)

    return Candidates(search, sum(part.size for part in parts))

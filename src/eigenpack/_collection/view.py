"""The read view of a collection, whose row numbers are the ids in its tables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import apsw
import numpy as np

from .._codec.space import Space
from .._core.keys import SUGGESTION_POOL, Key
from .._core.model import Model
from .._core.recent import RECENT_FIELDS, keep_recent
from .._filters.conditions import Condition, rows_passing
from .._index.state import IndexState
from .._keywords.keyword_index import KeywordIndex
from .._keywords.settings import KeywordSettings
from .._search.local_keywords import LocalKeywords
from .._search.recent_filters import RECENT_FILTERS
from .._search.store import Candidates, Groups
from . import large_records, reading
from .database import Database
from .derived import up_to_date
from .folder import Head, migrate, write_head
from .followed_filters import FollowedFilter
from .keywords import current_keywords
from .records import Records
from .replica import Replica

if TYPE_CHECKING:
    from .._distill.static_encoder import StaticEncoder
    from .fields import FieldIndex

# Up to this many rows are likely to be one query's hits, so their labels are read along with their
# vectors. More reads labels in vain more often.
_FEW_ROWS = 32


class CollectionView:
    """A collection's `ReadView`, which is valid until its connection's transaction ends.

    The replica is brought up to date only when a search or a filter needs it.
    """

    exact, row_error, in_order, keys_are_places = True, 0.0, False, False

    def __init__(
        self,
        database: Database,
        connection: apsw.Connection,
        head: Head,
        indexed: IndexState | None,
        catch_up: Callable[[], Replica],
    ) -> None:
        self.database, self.connection = database, connection
        self.head, self._catch_up = head, catch_up
        self.indexed = indexed  # the state that the index's file holds
        self.rescores = indexed is not None and not indexed.contents.exact
        self._labels: dict[int, reading.Label] = {}  # by id, for the rows last decoded
        self._replica: Replica | None = None
        self._keyword_index: KeywordIndex | None = None
        self.settings = settings = head.settings
        self.count, self.width, self.text_keys = head.row_count, settings.width, settings.text_keys
        self.features = settings.features
        self.key_name, self.lossy = settings.key_name, settings.lossy
        self.key_bound = head.largest_key + 1
        self.next_number = self.key_bound if settings.numbered else None

    def move_to(self, head: Head) -> None:
        """Finish a change by writing `head` to the database.

        Afterwards only the view's `head` and `model` are up to date.
        """
        migrate(self.connection)
        write_head(self.connection, head)
        self.head = head

    @property
    def keys(self) -> CollectionView:
        """Return the view itself, which implements `Keys`, `Fields` and `StoredVectors`."""
        return self

    fields = vectors = keys

    @property
    def model(self) -> Model | None:
        model = self.head.settings.model
        return model and model.seen_from(self.database.path.parent)

    @property
    def static(self) -> StaticEncoder | None:
        if self.settings.static is None:
            return None
        from .kept_static import kept

        return kept(self.connection, self.head, self.model)

    @property
    def replica(self) -> Replica:
        if self._replica is None:
            self._replica = self._catch_up()
        return self._replica

    @property
    def space(self) -> Space:
        """Return a `Space` with the collection's metric, and with no centring or scaling."""
        return _plain_space(self.settings.metric, self.width)

    @property
    def everything(self) -> Candidates:
        return self.replica.everything

    @property
    def recent_filters(self) -> dict[str, Candidates]:
        return self.replica.recent_filters

    def only(self, rows: np.ndarray) -> Candidates:
        return self.replica.only(rows)

    def matching(self, condition: Condition) -> Candidates:
        replica, text = self.replica, repr(condition)
        contents = replica.indexed.contents if replica.indexed else None
        if known := replica.followed.get(text):
            known = known.following(self.connection, self.head, contents, condition)
        known = known or FollowedFilter.of(self.head, contents, self.passing(condition))
        keep_recent(replica.followed, text, known, RECENT_FILTERS)
        return replica.passing(known)

    def live_rows(self) -> np.ndarray:
        return reading.some_ids(self.connection) if self._replica is None else self._replica.ids

    def some_rows(self, limit: int, offset: int) -> np.ndarray:
        return reading.some_ids(self.connection, limit, offset)

    @property
    def keywords(self) -> LocalKeywords | None:
        if (settings := self.settings.keywords) is None:
            return None
        return LocalKeywords(settings, functools.partial(self._words, settings), self.passing)

    def _words(self, settings: KeywordSettings) -> KeywordIndex:
        if self._keyword_index is None:
            file, known = self.replica.file, self.replica.derived
            self._keyword_index = current_keywords(
                self.connection, self.head, settings, file, known
            )
        return self._keyword_index

    def _field(self, name: str) -> FieldIndex:
        from .fields import FieldIndex

        known = self.replica.derived
        if (own := f"field {name}") not in known:
            fields = [each for each in list(known) if each.startswith("field ")]
            for oldest in fields[: 1 - RECENT_FIELDS]:
                known.pop(oldest, None)
        return up_to_date(self.connection, self.head, known, own, FieldIndex(name))

    def passing(self, condition: Condition) -> np.ndarray:
        return rows_passing(
            condition,
            lambda test: self._field(test.name).passing(self.connection, test),
            lambda: self.replica.ids,
        )

    def groups(self, name: str, option: str = "group_by") -> Groups:
        return self._field(name).groups(self.connection, self.count)

    def find(self, keys: np.ndarray) -> np.ndarray:
        return reading.ids_of(self.connection, keys)

    def first_keys(self) -> list[Key]:
        return reading.first_keys(self.connection, SUGGESTION_POOL)

    def keys_at(self, rows: np.ndarray) -> np.ndarray:
        return self._shaped(reading.keys_at(self.connection, rows.ravel().tolist()), rows)

    def labels_at(self, rows: np.ndarray) -> tuple[np.ndarray, Records, np.ndarray]:
        ids = rows.ravel().tolist()
        try:
            labels = [self._labels[each] for each in ids]
        except KeyError:
            labels = reading.labels_at(self.connection, ids)
        keys, small = [label[0] for label in labels], [label[1] for label in labels]
        texts = large_records.completed(self.database, self.connection, self.head, ids, small)
        return self._shaped(keys, rows), Records(texts), np.arange(rows.size).reshape(rows.shape)

    def _shaped(self, keys: list[Key], rows: np.ndarray) -> np.ndarray:
        return np.array(keys, object if self.text_keys else np.int64).reshape(rows.shape)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        if len(ids := rows.tolist()) > _FEW_ROWS:
            return reading.vectors_at(self.connection, ids, self.width)
        labels, matrix = reading.whole_rows_at(self.connection, ids, self.width)
        self._labels = dict(zip(ids, labels, strict=True))
        return matrix


@functools.lru_cache
def _plain_space(metric: str, width: int) -> Space:
    return Space(metric, np.zeros(width), 1.0)

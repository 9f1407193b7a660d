"""The immutable state of an index."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from .._core.container import size_of
from .._core.model import Model
from .._core.offloading import offloadable
from .._core.tensors import PAGE
from .._planning.history import ChangeHistory
from .._planning.measurement import Measurement
from .._planning.quality import Quality
from .._search.local_keywords import LocalKeywords
from .contents import Contents

if TYPE_CHECKING:
    from .._distill.static_encoder import StaticEncoder


@dataclass(frozen=True)
class IndexState:
    """Everything that an index holds at one moment, which is also what its file stores."""

    contents: Contents
    measured: Measurement
    history: ChangeHistory
    model: Model | None
    next_number: int | None  # the next row's key, if the index numbers its rows
    keys_are_places: bool  # The rows first packed had the keys 0, 1, 2 and so on.
    in_order: bool = True  # The index still holds exactly the rows first packed.
    features: list[str] | None = None  # the columns' names, if it was packed from a table
    key_name: str | None = None  # the name of the column that held the keys
    static: StaticEncoder | None = None
    # A read view must have these three attributes. Here each of them is `contents`.
    keys: Contents = field(init=False, repr=False)
    fields: Contents = field(init=False, repr=False)
    vectors: Contents = field(init=False, repr=False)

    def __post_init__(self) -> None:
        vars(self).update(keys=self.contents, fields=self.contents, vectors=self.contents)

    def __enter__(self) -> IndexState:
        """Return the state as its own read view, which has nothing to release."""
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        pass

    @property
    def keywords(self) -> LocalKeywords | None:
        return self.contents.keywords()

    @property
    def lossy(self) -> bool:
        """Return whether the stored rows differ from the originals."""
        return not self.contents.engine.exact or self.history.lossy_rows

    def compacted(self) -> IndexState:
        """Return the state with its rows in one segment, and without the removed rows."""
        return replace(self, contents=self.contents.compacted())

    def quality(self) -> Quality:
        """Return the measured recall, with the sizes that the index's file would have."""
        engine, segments = self.contents.engine, self.contents.segments
        row_bytes = segments[0].rows.row_bytes
        padding = size_of(segments[0].rows.arrays) - row_bytes * len(segments[0].rows)
        fixed = PAGE + size_of(engine.arrays) + engine.space.mean.nbytes + padding
        fixed += sum(map(len, self.features or ())) + len(self.features or ())
        fixed += self.static.summary_.file_bytes if self.static else 0
        labels = 0
        for segment in segments:
            size = size_of(segment.keys.arrays)
            size += segment.metadata.nbytes if segment.metadata else 0
            size += segment.keywords.nbytes if segment.keywords else 0
            labels += size * segment.count // max(1, len(segment.rows))
        if self.next_number is not None:  # Row numbers are overhead, and not the user's keys.
            numbers = sum(size_of(segment.keys.arrays) for segment in segments)
            fixed, labels = fixed + numbers, max(0, labels - numbers)
        return Quality(
            count=self.contents.count,
            width=engine.space.width,
            metric=engine.space.metric,
            exact=engine.exact,
            **asdict(self.measured),
            unknown_because=self.history.unknown_because(self.measured.stale),
            measured_count=self.history.measured_count,
            squared_error=engine.info.get("error", 0.0),
            bytes_per_vector=row_bytes,
            fixed_bytes=fixed,
            file_bytes=fixed + row_bytes * self.contents.count + labels,
        )


Viewer = Callable[[IndexState], IndexState]


@offloadable
def viewer() -> Viewer | None:
    """Return what turns a state into its read view. On the CPU, a state is its own view."""
    return None

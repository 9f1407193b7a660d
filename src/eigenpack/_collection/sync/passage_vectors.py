"""Getting the vectors of passages, and embedding only the texts that have none yet."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._core.errors import InputError
from ..._core.vectors import Vectors
from ..._search.arguments import with_model_name
from ..._search.embedding import EncoderChoice
from ..._text.embed import notify_of_cuts
from ..._text.text_encoder import TextEncoder
from ..._text.unknown_tokens import notify_of_unknown, unknown_count
from .. import reading
from ..shared_replica import SharedReplica
from ..view import CollectionView
from . import ledger

if TYPE_CHECKING:
    from semantic_text_splitter import TextSplitter

# The vectors of this many replaced passages stay in memory, in case a later file has their texts,
# as when two files swap names. More take more memory.
_MOST_DISPLACED = 50_000


class PassageVectors:
    """The model of one sync, which is loaded only if a file has to be cut into passages."""

    def __init__(self, choice: EncoderChoice, prompts: dict[str, str], split: bool | int) -> None:
        self._choice, self._prompts, self._split = choice, prompts, split
        self._displaced: dict[str, np.ndarray] = {}
        self.embedded = self._cut = self._unknown = 0

    @cached_property
    def encoder(self) -> TextEncoder:
        encoder = self._choice.for_new_rows("This collection", self._prompts)
        if encoder.is_stand_in:
            raise InputError("A static encoder is for queries. Sync with the model itself.")
        return encoder

    @cached_property
    def splitter(self) -> TextSplitter:
        from ..._text.passages import splitter_for

        return splitter_for(self.encoder, self._split, as_queries=False)

    def of(self, texts: list[str], shared: SharedReplica) -> dict[str, np.ndarray]:
        """Return the vector of each text."""
        found = {text: self._displaced[text] for text in texts if text in self._displaced}
        with shared.reading() as view:
            self.check_model(view)
            if ledger.is_there(view.connection):
                rows = {t: row for t in texts if (row := ledger.row_with(view.connection, t))}
                found |= _stored(view, rows)
        if lacking := [text for text in dict.fromkeys(texts) if text not in found]:
            matrix, cut = self.encoder.embed(lacking, False)
            found |= zip(lacking, matrix, strict=True)
            self.embedded, self._cut = self.embedded + len(lacking), self._cut + cut
            self._unknown += unknown_count(self.encoder, lacking)
        return found

    def as_rows(self, keys: list[str], vectors: list[np.ndarray]) -> Vectors:
        new = Vectors(np.stack(vectors), keys=keys, model=self.encoder.model or None)
        return with_model_name(new, self._choice.model) if self._choice.model else new

    def keep_displaced(self, view: CollectionView, rows: dict[str, int]) -> None:
        """Keep the vectors of some rows, by their texts, before those rows are removed."""
        if len(self._displaced) < _MOST_DISPLACED:
            self._displaced |= _stored(view, rows)

    def check_model(self, view: CollectionView) -> None:
        if not self._choice.is_current(view):
            raise InputError("The collection has moved to another model meanwhile. Sync again.")

    def after_storing(self, view: CollectionView) -> None:
        """Take note of the model as the first rows have recorded it, and let the encoder rest."""
        self._choice = self._choice._replace(model=view.model)
        self.encoder.settle()

    def notify_of_losses(self) -> None:
        if self.embedded:
            notify_of_cuts(self.encoder, self._cut, self.embedded)
            notify_of_unknown(self.encoder, self._unknown, self.embedded)


def _stored(view: CollectionView, rows: dict[str, int]) -> dict[str, np.ndarray]:
    matrix = reading.vectors_at(view.connection, list(rows.values()), view.width)
    return dict(zip(rows, matrix, strict=True))

"""The model that a program names as it opens a collection."""

from __future__ import annotations

import os
from typing import NamedTuple

from .._core.accepted import Unchecked
from .._core.model import Model, check_same_documents, check_same_model
from .shared_replica import SharedReplica
from .view import CollectionView

_WHAT = "This program's vectors"


class GivenModel(NamedTuple):
    model: Model | None  # as far as it is known without loading it
    encoder: Unchecked  # It embeds this program's texts, if the recorded name cannot.

    @classmethod
    def of(cls, given: Unchecked) -> GivenModel:
        if given is None:
            return cls(None, None)
        from .._text.encoders import identified

        return cls(
            identified(given) or None, None if isinstance(given, str | os.PathLike) else given
        )

    def check(self, view: CollectionView) -> None:
        """Raise InputError if the collection has another model, as it may have since it opened."""
        if self.model is not None:
            has_prompts = self.model.prompts or (self.model.by_role and not self.model.external)
            (check_same_documents if has_prompts else check_same_model)(
                self.model, view.model, _WHAT
            )

    def record(self, shared: SharedReplica) -> None:
        """Check the model, and record it if the collection has none, or has lost its place."""
        with shared.reading() as view:
            if self._to_record(view) is None:
                return
        with shared.writing() as view:
            if (model := self._to_record(view)) is not None:
                model = model.relative_to(view.database.path.parent)
                view.move_to(view.head.with_settings(model=model))

    def _to_record(self, view: CollectionView) -> Model | None:
        self.check(view)
        if (given := self.model) is None:
            return None
        if (held := view.model) is None:
            if given.prompts or (given.by_role and not given.external):
                return given
            return Model(given, external=given.external)  # The first vectors will say the rest.
        has_moved = not held.external and os.path.isabs(held) and not os.path.exists(held)
        return held.named(given) if has_moved and not given.external else None

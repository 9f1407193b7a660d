"""Choosing the encoder for a store's texts: the one that is given, its model, or its static one."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from .._core.accepted import Unchecked
from .._core.blocks import sample_rows
from .._core.errors import InputError
from .._core.model import TOKEN_TABLE, Model, text_model
from .._core.vectors import Vectors
from .describe import vectors_at
from .store import ReadView

if TYPE_CHECKING:
    from .._distill.static_encoder import StaticEncoder
    from .._text.text_encoder import TextEncoder

STATIC = "static"


class EncoderChoice(NamedTuple):
    """What a view says of how to embed texts. No model is loaded until the view has ended."""

    model: Model | None
    given: Unchecked

    @classmethod
    def of(cls, view: ReadView, given: Unchecked) -> EncoderChoice:
        """A store whose model cannot be loaded by its name uses any static encoder that it has."""
        model = view.model
        if isinstance(given, str) and given == STATIC:
            return cls(model, _static_of(view))
        if given is None and (model is None or model.external):
            return cls(model, view.static)
        return cls(model, given)

    @property
    def embeds_texts(self) -> bool:
        is_text_model = self.model is not None and not self.model.endswith(TOKEN_TABLE)
        return is_text_model or self.given is not None

    def is_current(self, view: ReadView) -> bool:
        """Return whether the store still has the model. A collection may move to another."""
        now, before = view.model, self.model
        return now is before or (now == before and vars(now) == vars(before))

    def opened(self, recorder: str) -> TextEncoder:
        from .._text.encoders import encoder_like, open_encoder

        if self.given is None:
            return open_encoder(text_model(self.model, recorder))
        return encoder_like(self.model, self.given)

    def for_new_rows(self, recorder: str, prompts: dict[str, str]) -> TextEncoder:
        """Open the encoder with `prompts`, which must be the model's own if it has recorded any."""
        from .._text.encoders import open_encoder

        if not prompts:
            return self.opened(recorder)
        if (model := self.model) is None or not (model.revision or model.prompts or model.by_role):
            given = text_model(model, recorder) if self.given is None else self.given
            return open_encoder(given, prompts)
        for role, prompt in prompts.items():
            if prompt != (held := model.prompts.get(role, "")):
                raise InputError(
                    f"{role}_prompt is {prompt!r}, but {recorder} was made with {held!r}. Leave it "
                    "out, or change it with reembed."
                )
        return self.opened(recorder)

    def embedded(self, texts: list[str], as_queries: bool, recorder: str) -> Vectors:
        """Embed a list of texts. `recorder` is what an error calls the store."""
        from .._text.embed import embed_strings

        return embed_strings(texts, self.opened(recorder), as_queries)


def _static_of(view: ReadView) -> StaticEncoder:
    if (static := view.static) is None:
        raise InputError("There is no static encoder. Make one with distill (eigenpack distill).")
    return static


def rows_to_distill(view: ReadView) -> Vectors:
    """Return a store's rows, or a sample of as many as `distill` uses."""
    from .._distill.distill import MOST_TEXTS

    rows = view.keys.live_rows()
    return vectors_at(view, rows[sample_rows(len(rows), MOST_TEXTS)])

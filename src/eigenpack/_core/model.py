"""What made a set of vectors."""

from __future__ import annotations

from collections.abc import Mapping

from .accepted import Json
from .errors import InputError

TOKEN_TABLE = " (token table)"  # after a name: not the space in which that model embeds texts


class Model(str):
    """A model's name, with its `revision` and its `prompts` by role, where they are known."""

    revision: str | None
    prompts: dict[str, str]

    def __new__(
        cls, name: str, revision: str | None = None, prompts: Mapping[str, str] | None = None
    ) -> Model:
        model = super().__new__(cls, name)
        model.revision, model.prompts = revision, dict(prompts or {})
        return model

    def describe(self) -> str:
        return f"{self} at revision {self.revision[:12]}" if self.revision else str(self)


def as_model(value: Json) -> Model | None:
    """From a name, or from what `model_record` gives."""
    if value is None or isinstance(value, Model):
        return value
    if isinstance(value, str):
        return Model(value)
    if isinstance(value, Mapping) and isinstance(value.get("name"), str):
        return Model(value["name"], value.get("revision"), value.get("prompts"))
    raise InputError(f"model is {value!r}; expected the name of what made the vectors.")


def text_model(model: Model | None, recorder: object) -> Model:
    if model is None or model.endswith(TOKEN_TABLE):
        raise InputError(
            f"{recorder} does not record a model that embeds text. Make the vectors with embed, "
            "or name their model as model= (--model)."
        )
    return model


def model_record(model: Model | None) -> dict[str, Json] | None:
    if model is None:
        return None
    return {"name": str(model), "revision": model.revision, "prompts": model.prompts}


def check_same_model(found: Model | None, expected: Model | None, what: str) -> None:
    if found is None or expected is None:
        return
    revisions = {found.revision, expected.revision} - {None}
    if found != expected or len(revisions) > 1:
        raise InputError(
            f"{what} come from the model {found.describe()}; expected {expected.describe()}. "
            "Embed them with that model, or map them across with align."
        )


def check_same_documents(found: Model | None, expected: Model | None, what: str) -> None:
    """For rows of one collection, which must share the document prompt as well. A bare name says
    nothing of prompts."""
    check_same_model(found, expected, what)
    if found is None or expected is None:
        return
    known = all(model.revision or model.prompts for model in (found, expected))
    given, wanted = (model.prompts.get("document", "") for model in (found, expected))
    if known and given != wanted:
        raise InputError(
            f"{what} were embedded with the document prompt {given!r}; expected {wanted!r}. "
            "Embed them with that prompt (--document-prompt)."
        )

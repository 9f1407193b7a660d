"""The identity of the model that made a set of vectors."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from .accepted import Json
from .errors import InputError
from .files import path_from

SENTENCE_MODELS = "sentence-transformers"  # A model named without an owner has this one.
# This suffix on a model's name marks its token vectors, which cannot be compared with its texts'.
TOKEN_TABLE = " (token table)"
_LATER_FIELDS = ("external", "layout", "is_relative")  # These are recorded only if they are set.


class Model(str):
    """A model's name, with its `revision`, its `prompts` by role and its `similarity`, if known.

    If `by_role` is true, texts went through the model's separate methods for queries and for
    documents, with exactly these prompts. It is false in files of release 0.1.0, which used one
    method for both. Queries to such a file are embedded with that one method too.

    An `external` model is a function or a service, which its name does not lead to. A local model's
    revision is a hash of its weights, and its `layout` is a hash of its settings and its tokenizer.
    """

    revision: str | None
    prompts: dict[str, str]
    similarity: str | None
    by_role: bool
    external: bool
    layout: str | None
    is_relative: bool  # Its name is a path from the folder of the file that records it.

    def __new__(
        cls,
        name: str,
        revision: str | None = None,
        prompts: Mapping[str, str] | None = None,
        similarity: str | None = None,
        by_role: bool = False,
        external: bool = False,
        layout: str | None = None,
        is_relative: bool = False,
    ) -> Model:
        model = super().__new__(cls, name)
        model.revision, model.prompts = revision, dict(prompts or {})
        model.similarity, model.by_role = similarity, bool(by_role)
        model.external, model.layout, model.is_relative = bool(external), layout, bool(is_relative)
        return model

    def named(self, name: str, **changes: Json) -> Model:
        """Return a copy of this model under that name, and with any other `changes`."""
        return Model(name, **(vars(self) | changes))

    def relative_to(self, folder: Path) -> Model:
        """Return the model as a file in `folder` records it, so that both can move together."""
        if self.external or not os.path.isabs(self):
            return self
        way = path_from(folder, self)
        return self.named(way, is_relative=not os.path.isabs(way))

    def seen_from(self, folder: Path) -> Model:
        """Undo `relative_to`, for a file that is now in `folder`."""
        if not self.is_relative:
            return self
        return self.named(os.path.normpath(folder / self), is_relative=False)

    def describe(self) -> str:
        return f"{self} at revision {self.revision[:12]}" if self.revision else str(self)


def as_model(value: Json) -> Model | None:
    """Return the `Model` for a name, or for a dict that `model_record` made."""
    if value is None or isinstance(value, Model):
        return value
    if isinstance(value, str):
        return Model(value)
    if isinstance(value, Mapping) and isinstance(value.get("name"), str):
        fields: Json = map(
            value.get, ("revision", "prompts", "similarity", "by_role", *_LATER_FIELDS)
        )
        return Model(value["name"], *fields)
    raise InputError(f"model is {value!r}; expected the name of what made the vectors.")


def text_model(model: Model | None, recorder: object) -> Model:
    """Return `model` if it can embed texts, and otherwise raise InputError.

    `recorder` is what the message calls the store or file that should have recorded a model.
    """
    if model is None or model.endswith(TOKEN_TABLE):
        raise InputError(
            f"{recorder} does not record a model that embeds text. Make the vectors with embed, "
            "or name their model as they are stored: Vectors(model=), or --model of pack or add."
        )
    if model.external:
        raise InputError(
            f"{recorder} has vectors of {model!r}, a function or a service, of which only the name "
            "is recorded. Give it to a search as encoder=, or to a Collection as model= "
            "(--endpoint, for a service)."
        )
    return model


def model_record(model: Model | None) -> dict[str, Json] | None:
    """Return `model` as a dict to save as JSON."""
    if model is None:
        return None
    fields = {name: v for name, v in vars(model).items() if v or name not in _LATER_FIELDS}
    return {"name": str(model), **fields}


def given_model(name: str | None) -> Model | None:
    """Return the `Model` for a name from the command line.

    A local model is recorded by its absolute path, as `embed` records it.
    """
    if name and os.path.exists(path := os.path.expanduser(name)):
        return Model(os.path.realpath(path))
    return as_model(name)


def given_prompts(query: Json, document: Json) -> dict[str, str]:
    """Return the prompts that are not None, by role."""
    given = {"query": query, "document": document}
    for role, prompt in given.items():
        if prompt is not None and not isinstance(prompt, str):
            raise InputError(f"{role}_prompt is {prompt!r:.60}; expected a string.")
    return {role: prompt for role, prompt in given.items() if prompt is not None}


def with_prompts(name: str | os.PathLike[str], prompts: Mapping[str, str]) -> Model:
    """Return a `Model` for `name`, in which `prompts` override those of their roles."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(
            f"model is a {type(name).__name__}; expected a name or a path. Save it, and give that."
        )
    model = name if isinstance(name, Model) else Model(os.fspath(name))
    return model.named(model, prompts=model.prompts | dict(prompts))


def same_name(first: str, second: str) -> bool:
    """Return whether two names, which may be paths, mean the same model.

    For example, all-MiniLM-L6-v2 is short for sentence-transformers/all-MiniLM-L6-v2.
    """
    first, second = (
        name.removeprefix("hf://").removeprefix(f"{SENTENCE_MODELS}/") for name in (first, second)
    )
    return first == second or given_model(first) == given_model(second)


def is_same_model(first: Model, second: Model) -> bool:
    """Return whether two models have the same content or, if that is unknown, the same name."""
    if not (first.revision and second.revision):
        return same_name(first, second)
    is_laid_out_alike = len({first.layout, second.layout} - {None}) < 2
    is_same_kind = first.endswith(TOKEN_TABLE) == second.endswith(TOKEN_TABLE)
    return first.revision == second.revision and is_same_kind and is_laid_out_alike


def check_same_model(found: Model | None, expected: Model | None, what: str) -> None:
    """Raise InputError if both models are known, and are not the same."""
    if found is not None and expected is not None and not is_same_model(found, expected):
        if found.revision and found.revision == expected.revision and found.layout:
            raise InputError(
                f"{what} come from the model {found}, which has the expected weights, but other "
                "settings or another tokenizer. Use the folder as it was."
            )
        raise InputError(
            f"{what} come from the model {found.describe()}; expected {expected.describe()}. "
            "Embed them with that model, or map them across with align."
        )


def check_same_documents(found: Model | None, expected: Model | None, what: str) -> None:
    """Check as `check_same_model` does, and check that the document prompts agree too.

    Prompts are not compared for a model that is known only by its name.
    """
    check_same_model(found, expected, what)
    if found is None or expected is None:
        return
    known = all(model.revision or model.prompts or model.by_role for model in (found, expected))
    given, wanted = (model.prompts.get("document", "") for model in (found, expected))
    if known and given != wanted:
        raise InputError(
            f"{what} were embedded with the document prompt {given!r}; expected {wanted!r}. "
            "Embed them with that prompt (--document-prompt)."
        )

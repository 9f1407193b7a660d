"""Opening whatever a user gives as a model, as a `TextEncoder`."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Mapping, Sequence
from functools import partial

from .._core.accepted import DeviceLike, Unchecked
from .._core.container import is_saved, stated_checksum
from .._core.errors import InputError, notify
from .._core.files import existing
from .._core.hooks import hooks
from .._core.kinds import Network, RoleModel, TextModel, Transformer, takes_text
from .._core.model import Model, check_same_model, model_record, with_prompts
from . import sentences
from .backends import Loaded
from .encoder import Encoder
from .pretrained import locate
from .text_encoder import Embedded, StandIn, TextEncoder
from .word_means import WordMeans, word_means

_OPEN = Loaded[TextEncoder](2)  # Keeping more saves loading them, and holds their weights.


def open_encoder(
    given: Unchecked,
    prompts: Mapping[str, str] | None = None,
    device: DeviceLike = "auto",
    backend: str = "auto",
) -> TextEncoder:
    """Return the encoder for the argument `model`. `prompts` override its own, by role."""
    prompts = dict(prompts or {})
    if isinstance(given, TextEncoder):
        return given
    if isinstance(given, str | os.PathLike):
        return _by_name(with_prompts(given, prompts), device, backend)
    if (backend, device) != ("auto", "auto"):
        raise InputError("backend and device are for a model that is given by its name or path.")
    if isinstance(given, StandIn):
        return given.__eigenpack_encoder__()
    if hasattr(given, "encode_query") and hasattr(given, "similarity_fn_name"):
        return sentences.in_memory(given, prompts)
    from .functions import outside_encoder

    return outside_encoder(_as_named(given), prompts)


def _as_named(given: Unchecked) -> Encoder:
    if isinstance(given, Encoder):
        return given
    name = getattr(given, "__qualname__", "") if callable(given) else ""
    # Methods, and closures from one factory, share a name while they differ.
    if (
        not name
        or name.endswith("<lambda>")
        or hasattr(given, "__self__")
        or getattr(given, "__closure__", None)
    ):
        raise InputError(
            f"The model is a {type(given).__name__}, which has no name of its own to record; "
            "expected a name, a path, or Encoder(function, name=...)."
        )
    return Encoder(given, name=given.__name__)


def encoder_like(recorded: Model | None, given: Unchecked) -> TextEncoder:
    """Return the encoder `given`, with the prompts of a store's model, which it must match."""
    if recorded is not None and recorded.revision and isinstance(given, str | os.PathLike):
        encoder = open_encoder(recorded.named(os.fspath(given)))
    elif recorded is not None and (recorded.by_role or recorded.prompts):
        encoder = open_encoder(given, {"query": "", "document": ""} | recorded.prompts)
    else:
        encoder = open_encoder(given)
    check_same_model(encoder.model or None, recorded, "The texts' vectors would")
    return encoder


def identified(given: Unchecked) -> Model:
    """Return the `Model` of the argument `model`, as far as it is known without loading any.

    A local model is known by its absolute path and its content.
    """
    if not isinstance(given, str | os.PathLike):
        return open_encoder(given).model
    if isinstance(given, Model) or not os.path.exists(path := os.path.expanduser(given)):
        return with_prompts(given, {})
    return locate(path)[1] if os.path.isdir(path) else Model(os.path.realpath(path))


def _by_name(model: Model, device: DeviceLike, backend: str) -> TextEncoder:
    """Load a model, or return it from a small cache.

    A local model without a revision may have changed on disk, so it is loaded afresh each time.
    """
    load = partial(_loaded, model, device, backend)
    if not model.revision and os.path.exists(os.path.expanduser(model)):
        return load()
    return _OPEN.get((json.dumps(model_record(model)), str(device), backend), load)


def _loaded(model: Model, device: DeviceLike, backend: str) -> TextEncoder:
    name = str(model)
    if not is_saved(name) and not os.path.isfile(os.path.expanduser(name)):
        return sentences.open_sentence_model(model, device, backend)
    if backend != "auto":
        raise InputError(f"backend is for a sentence-transformers model, and {name} is not one.")
    return encoder_of(model, *(saved_model(name, device) if is_saved(name) else word_means(name)))


def encoder_of(model: Model, loaded: object, found: Model) -> TextEncoder:
    """Return the encoder for `loaded`, which is a saved model or word vectors.

    `model` describes what was asked for, and `found` describes what was loaded. Raise InputError if
    `model` has a revision that `found` does not match, or if `loaded` does not take text.
    """
    if isinstance(loaded, StandIn):
        return loaded.__eigenpack_encoder__()
    if any(model.prompts.values()) and not model.revision:
        notify(f"{model} takes no prompts, so those given are not used.")
    if model.revision:
        check_same_model(found, model, "The texts' vectors would")
    if isinstance(loaded, WordMeans) or takes_text(loaded):
        return _OwnEncoder(found, loaded)
    raise InputError(f"The model {model} does not take text. Give vectors (--vector, --queries).")


class _OwnEncoder(TextEncoder):
    """A model that eigenpack saved, or a file of word vectors."""

    def __init__(self, model: Model, loaded: TextModel | RoleModel) -> None:
        self.model, self._loaded, self._lock = model, loaded, threading.Lock()

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        with self._lock:
            if isinstance(self._loaded, RoleModel):
                return Embedded(self._loaded.__eigenpack_embed__(list(texts), as_queries))
            from .._linear.estimator import transformed

            return Embedded(transformed(self._loaded, list(texts)))


def saved_model(name: str, device: DeviceLike) -> tuple[Transformer, Model]:
    """Load a model that eigenpack saved, and return it with a `Model` of its path and checksum."""
    loaded = hooks.load(name)
    if not isinstance(loaded, Transformer):
        raise InputError(f"{name} holds a saved {type(loaded).__name__}; expected a model.")
    if isinstance(loaded, Network):
        loaded.device = device
    return loaded, Model(str(existing(name).resolve()), stated_checksum(existing(name)))

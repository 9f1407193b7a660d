"""Opening a sentence-transformers model, and running it in PyTorch on batches of texts."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Array, DeviceLike, Json
from .._core.blocks import spans
from .._core.devices import naming_a_full_device
from .._core.errors import notify, require_extra
from .._core.model import Model, check_same_model
from .._io.source import RowSink
from .backends import before_pytorch_runs, by_onnx, lock_of, tries_onnx
from .onnx_encoder import OnnxEncoder
from .pretrained import load_network, locate
from .text_encoder import Embedded, TextEncoder, in_batches_by_length

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from tokenizers import Tokenizer

_PREFIXES = {
    r"(^|-)e5-(small|base|large)(?!.*instruct)": "'query: ' and 'passage: '",
    r"nomic-embed": "'search_query: ' and 'search_document: '",
}
_TEXTS_AT_ONCE = 2048  # This many texts are sorted by length together. More needs less padding.
_GPU_FACTOR = 16  # A GPU's batches are this many times as large. More takes more of its memory.


def open_sentence_model(given: Model, device: DeviceLike, backend: str) -> TextEncoder:
    """Load a sentence-transformers model, to be run by ONNX Runtime or by PyTorch."""
    folder, found = locate(given, is_onnx := tries_onnx(backend, device))
    load = partial(OnnxEncoder, folder, partial(described, given, found))
    if is_onnx and (encoder := by_onnx(given, folder, backend, load)):
        return encoder
    return TorchEncoder(*_loaded(given, folder, found, device))


def open_model(name: str, device: DeviceLike = "auto") -> tuple[SentenceTransformer, Model]:
    """Load a sentence-transformers model in PyTorch, and return it with its `Model`."""
    require_extra("neural", "sentence_transformers")
    given = name if isinstance(name, Model) else Model(name)
    return _loaded(given, *locate(given), device)


def _loaded(
    given: Model, folder: Path, found: Model, device: DeviceLike
) -> tuple[SentenceTransformer, Model]:
    network = load_network(folder, given, device)
    return network, described(given, found, network.prompts, network.similarity_fn_name)


def described(
    given: Model, found: Model, saved: Mapping[str, str | None], similarity: str
) -> Model:
    """Return the `Model` for what was `found`, which has those `saved` prompts and that similarity.

    If `given` has a revision, the model must have that revision, and the prompts of `given` are the
    only ones used. Otherwise its prompts override the saved ones.
    """
    if given.revision:
        check_same_model(found, given, "The texts' vectors would")
        return given.named(found)
    usual = {role: saved.get(role) for role in ("query", "document")}
    prompts = {role: prompt for role, prompt in (usual | given.prompts).items() if prompt}
    _notify_of_prompts(found, saved, given.prompts)
    return found.named(found, prompts=prompts, similarity=similarity, by_role=True)


def in_memory(network: SentenceTransformer, prompts: Mapping[str, str]) -> TextEncoder:
    """Return the encoder for a model that the user has loaded.

    It may have been changed since, so its name is not taken to lead to it.
    """
    name = getattr(network.tokenizer, "name_or_path", "") or type(network).__name__
    found = Model(os.path.realpath(name) if os.path.isdir(name) else name, external=True)
    given = Model(name, None, prompts)
    return TorchEncoder(
        network, described(given, found, network.prompts, network.similarity_fn_name)
    )


class TorchEncoder(TextEncoder):
    def __init__(self, network: SentenceTransformer, model: Model) -> None:
        self._network, self.model, self.token_limit = network, model, token_limit(network)

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        role = ("query" if as_queries else "document") if self.model.by_role else ""
        with lock_of(self._network):
            return Embedded(*encode(self._network, texts, self.prompt(as_queries), role))

    def tokenizer(self) -> Tokenizer:
        from tokenizers import Tokenizer

        with lock_of(self._network):
            outer = self._network.tokenizer
            return Tokenizer.from_str(
                (outer.backend_tokenizer if callable(outer) else outer).to_str()
            )


def _notify_of_prompts(
    name: str, saved: Mapping[str, str | None], given: Mapping[str, str]
) -> None:
    """Give a notice if the model needs prompts that are neither `saved` with it nor `given`."""
    unused = saved.get("passage") or saved.get("corpus")
    if unused and not saved.get("document") and "document" not in given:
        notify(
            f"{name} has the prompt {unused!r} for passages, but sentence-transformers does not "
            "put it before documents, and nor does this. Give it as document_prompt "
            "(--document-prompt) if it should be."
        )
    if any(saved.values()) or {"query", "document"} <= {*given}:
        return
    for family, prefixes in _PREFIXES.items():
        if re.search(family, Path(name).name.lower()):
            notify(
                f"{name} was trained with prefixes that it does not record. Give {prefixes} to "
                "embed as query_prompt and document_prompt (--query-prompt, --document-prompt). To "
                "search vectors that were made elsewhere, type the first before the text."
            )


def token_counts(network: SentenceTransformer, texts: Sequence[str], prompt: str) -> np.ndarray:
    """Return each text's count of tokens, including the prompt and any special tokens.

    Counts are capped at the model's limit plus one. A model without a limit gives 1 for every text.
    """
    tokenizer, limit = network.tokenizer, token_limit(network)
    if not callable(tokenizer) or limit is None:  # a static model, which takes any length
        return np.ones(len(texts), np.int64)
    only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
    prompted = [prompt + text for text in texts]
    ids = tokenizer(prompted, truncation=True, max_length=limit + 1, **only_ids)["input_ids"]
    return np.array([len(tokens) for tokens in ids])


def token_limit(network: SentenceTransformer) -> int | None:
    """Return the most tokens that the network reads, or None if it takes any length."""
    limit = network.max_seq_length
    return int(limit) if limit and limit < 2**31 else None


def encode(
    network: SentenceTransformer, texts: Sequence[str], prompt: str | None = None, role: str = ""
) -> tuple[np.ndarray, int]:
    """Embed the texts, and return their vectors and the number of texts that were truncated.

    `role` is "query", "document" or "", and selects the network's encoding method. Texts of similar
    length are batched together, since padding costs as much as real tokens do.
    """
    before_pytorch_runs()
    sink, cut, prompt = RowSink("The texts"), 0, prompt or ""
    by_role = {"query": network.encode_query, "document": network.encode_document}
    method = by_role.get(role, network.encode)
    scale = 1 if network.device.type == "cpu" else _GPU_FACTOR

    def run(some: Sequence[str], batch: np.ndarray) -> Array:
        options: Json = {"show_progress_bar": False, "convert_to_tensor": True}
        rows: Array = method(
            [some[row] for row in batch], prompt=prompt, batch_size=len(batch), **options
        )
        return rows

    for span in spans(len(texts), 1, _TEXTS_AT_ONCE * scale):
        some = texts[span]
        counts = token_counts(network, some, prompt)
        cut += int(np.count_nonzero(counts > (token_limit(network) or np.inf)))
        with naming_a_full_device(network.device):
            sink.append(in_batches_by_length(counts, functools.partial(run, some), scale))
    return sink.matrix(), cut

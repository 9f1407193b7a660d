"""Pretrained sentence-transformers models, by name or folder."""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from .._core.accepted import DeviceLike
from .._core.blocks import spans
from .._core.devices import torch_device
from .._core.errors import InputError, require_extra
from .._core.model import Model, check_same_model
from .._io.source import RowSink

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_SENTENCE_MODELS = "sentence-transformers"
# Texts that are sorted by length together; and the tokens and texts that go through the network
# together, on a processor. More pad less and call less often, but leave its cache.
_TEXTS_AT_ONCE, _BATCH_TOKENS, _BATCH_TEXTS = 2048, 2048, 256
_GPU_FACTOR = 16  # times as many, on anything else


def open_model(name: str, device: DeviceLike = "auto") -> tuple[SentenceTransformer, Model]:
    """The network, and its name, revision and prompts. A `Model` gets its own revision back."""
    require_extra("neural", "sentence_transformers")
    folder, revision = _locate(name)
    if not any(folder.glob("*.safetensors")) and not any(folder.glob("*/*.safetensors")):
        raise InputError(
            f"{name} has no safetensors weights; pickled ones (.bin, .pt) are never loaded."
        )
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    network = SentenceTransformer(
        str(folder), device=str(torch_device(device)), local_files_only=True
    )
    prompts = {
        "query": network.prompts.get("query"),
        "document": network.prompts.get("document") or network.prompts.get("passage"),
    }
    found = Model(
        str(folder) if os.path.isdir(os.path.expanduser(name)) else _full_name(name),
        revision,
        (name.prompts if isinstance(name, Model) else None)
        or {role: prompt for role, prompt in prompts.items() if prompt},
    )
    if isinstance(name, Model) and name.revision:
        check_same_model(found, name, "The texts' vectors would")
    return network, found


def _full_name(name: str) -> str:
    name = name.removeprefix("hf://")
    return name if "/" in name else f"{_SENTENCE_MODELS}/{name}"


def _locate(name: str) -> tuple[Path, str]:
    folder = Path(name).expanduser()
    if folder.is_dir():
        digest = xxhash.xxh3_64()
        for weights in sorted(folder.rglob("*.safetensors")):
            digest.update(np.memmap(weights, np.uint8, "r").data)
        return folder.resolve(), digest.hexdigest()
    like_a_name = re.fullmatch(r"(hf://)?(\w[\w.-]*/)?\w[\w.-]*", name) and not name.endswith(
        ".epk"
    )
    if not like_a_name or folder.is_file() or ("/" in name and folder.parent.is_dir()):
        raise FileNotFoundError(errno.ENOENT, "No such model folder or file", name)

    from huggingface_hub import errors, snapshot_download, utils

    wanted = ["*.json", "*.txt", "*.model", "*.safetensors"]
    try:
        with nullcontext() if sys.stderr.isatty() else utils.disable_progress_bars():
            found = snapshot_download(
                _full_name(name),
                revision=name.revision if isinstance(name, Model) else None,
                allow_patterns=wanted,
                ignore_patterns=["onnx/*", "openvino/*"],
            )
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        reason = str(error).strip().splitlines()[0]
        raise FileNotFoundError(
            errno.ENOENT, f"No model could be fetched ({reason})", name
        ) from None
    return Path(found), Path(found).name


def token_counts(network: SentenceTransformer, texts: Sequence[str], prompt: str) -> np.ndarray:
    """With the prompt and any special tokens. It stops one past the model's limit."""
    tokenizer, limit = network.tokenizer, token_limit(network)
    if not callable(tokenizer) or limit is None:  # a static model, which takes any length
        return np.ones(len(texts), np.int64)
    only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
    prompted = [prompt + text for text in texts]
    ids = tokenizer(prompted, truncation=True, max_length=limit + 1, **only_ids)["input_ids"]
    return np.array([len(own) for own in ids])


def token_limit(network: SentenceTransformer) -> int | None:
    limit = network.max_seq_length
    return int(limit) if limit and limit < 2**31 else None


def encode(
    network: SentenceTransformer, texts: Sequence[str], prompt: str | None = None
) -> tuple[np.ndarray, int]:
    """Also returns how many texts were cut short. Batches are of texts with like counts of
    tokens, since padding costs as much as words do."""
    sink, cut, prompt = RowSink("The texts"), 0, prompt or ""
    scale = 1 if network.device.type == "cpu" else _GPU_FACTOR
    for span in spans(len(texts), 1, _TEXTS_AT_ONCE):
        some = texts[span]
        counts = token_counts(network, some, prompt)
        cut += int(np.count_nonzero(counts > (token_limit(network) or np.inf)))
        order, parts, done = np.argsort(-counts, kind="stable"), [], 0
        while done < len(order):
            size = min(max(1, _BATCH_TOKENS // max(1, counts[order[done]])), _BATCH_TEXTS) * scale
            batch, done = [some[row] for row in order[done : done + size]], done + size
            parts.append(
                network.encode(batch, prompt=prompt, batch_size=int(size), show_progress_bar=False)
            )
        sink.append(np.concatenate(parts)[np.argsort(order)])
    return sink.matrix(), cut

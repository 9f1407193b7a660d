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
from .._core.progress import track
from .._io.source import RowSink

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_SENTENCE_MODELS = "sentence-transformers"
# Texts sorted by length together, and through the network together: speed against memory.
_TEXTS_AT_ONCE, _BATCH = 2048, 64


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


def encode(
    network: SentenceTransformer, texts: Sequence[str], prompt: str | None = None
) -> np.ndarray:
    sink, parts = RowSink("The texts"), spans(len(texts), 1, _TEXTS_AT_ONCE)
    for span in track(parts, "Embedding", len(parts)):
        sink.append(
            network.encode(
                list(texts[span]), prompt=prompt or "", batch_size=_BATCH, show_progress_bar=False
            )
        )
    return sink.matrix()

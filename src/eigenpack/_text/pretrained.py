"""Finding and loading a sentence-transformers model, without pickles or remote code."""

from __future__ import annotations

import errno
import json
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import xxhash

from .._core.accepted import DeviceLike, Json
from .._core.devices import torch_device
from .._core.errors import InputError, notify
from .._core.model import SENTENCE_MODELS, Model
from .._io.hub import fetching

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

Network = TypeVar("Network")
_NEEDED = ("*.json", "*.txt", "*.model", "*.jinja", "*.codes", "*.safetensors")  # never a pickle


def locate(name: str) -> tuple[Path, str, str]:
    """Return a model's local folder, its full name and its revision.

    If `name` is a folder, the revision is a hash of its weights. Otherwise the model is downloaded
    from the Hugging Face Hub.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        digest = xxhash.xxh3_64()
        for weights in sorted(folder.rglob("*.safetensors")):
            digest.update(np.memmap(weights, np.uint8, "r").data)
        return folder.resolve(), str(folder.resolve()), digest.hexdigest()
    like_a_name = re.fullmatch(r"(hf://)?(\w[\w.-]*/)?\w[\w.-]*", name)
    if folder.is_file():
        raise InputError(f"{name} is a file; expected a model's name, or its folder.")
    is_path = name.endswith(".epk") or ("/" in name and folder.parent.is_dir())
    if is_path or not like_a_name:
        raise FileNotFoundError(errno.ENOENT, "No such model folder or file", name)

    from huggingface_hub import snapshot_download, utils

    with fetching(name), nullcontext() if sys.stderr.isatty() else utils.disable_progress_bars():
        found = snapshot_download(
            whole := _whole_name(name),
            revision=name.revision if isinstance(name, Model) else None,
            allow_patterns=list(_NEEDED),
            ignore_patterns=["onnx/*", "openvino/*"],
        )
    return Path(found), whole, Path(found).name


def _whole_name(name: str) -> str:
    """Return a model's name with its owner. The oldest, such as bert-base-uncased, have none."""
    from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

    name = name.removeprefix("hf://")
    is_whole = "/" in name or name.lower() in ORIGINAL_TRANSFORMER_MODELS
    return name if is_whole else f"{SENTENCE_MODELS}/{name}"


def load_network(folder: Path, name: str, device: DeviceLike) -> SentenceTransformer:
    """Load the sentence-transformers model in `folder`. `name` is for messages."""
    from sentence_transformers import SentenceTransformer

    return load_as(SentenceTransformer, folder, name, device)


def load_as(kind: Callable[..., Network], folder: Path, name: str, device: DeviceLike) -> Network:
    """Load the model in `folder` with `kind`, which is a class of sentence-transformers.

    The libraries fall back on pickled weights, which can run code, wherever safetensors are
    missing. To prevent that, they are given a temporary folder that links to no pickles.
    """
    import transformers

    transformers.logging.disable_progress_bar()
    place, shown = str(torch_device(device)), Path(tempfile.mkdtemp(prefix="eigenpack-model-"))
    try:
        for path in (path for pattern in _NEEDED for path in folder.rglob(pattern)):
            (link := shown / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
        _refuse_remote_code(shown, name)
        network = kind(
            str(shown), device=place, local_files_only=True, model_kwargs={"use_safetensors": True}
        )
    except (OSError, ValueError) as error:
        shutil.rmtree(shown)
        if isinstance(error, InputError):
            raise
        reason = str(error).replace(str(shown), str(folder)).strip().splitlines()[0]
        if "safetensors" in reason or not any(folder.rglob("*.safetensors")):
            raise InputError(
                f"{name} has no safetensors weights, or none for one of its parts; pickled ones "
                "(.bin, .pt) are never loaded."
            ) from None
        raise InputError(f"{name} cannot be loaded: {reason}") from None
    weakref.finalize(network, shutil.rmtree, shown, ignore_errors=True)
    return network


def architectures_in(folder: Path) -> list[str]:
    """Return the names of the transformers classes that the model in `folder` was saved from."""
    return list(_settings(folder / "config.json").get("architectures") or [])


def _settings(path: Path) -> Json:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _refuse_remote_code(folder: Path, name: str) -> None:
    """Raise InputError if a model needs custom code from its repository, which is never run.

    Without that code, it could load as its base architecture, and give wrong vectors. If
    transformers has all of the model's classes itself, there is only a notice.
    """
    import transformers

    modules, config = _settings(folder / "modules.json"), _settings(folder / "config.json")
    types = [module["type"] for module in modules]
    foreign = [kind for kind in types if not kind.startswith("sentence_transformers")]
    if code := config.get("auto_map", {}).get("AutoModel"):
        if set(config.get("architectures") or [code]) <= set(dir(transformers)):
            notify(
                f"{name} comes with remote code ({code}), which is never run. transformers' own "
                "class is used, and may give other vectors than its makers meant."
            )
        else:
            foreign.append(code)
    if foreign:
        raise InputError(
            f"{name} needs remote code ({foreign[0]}), which is never run. Embed with "
            "sentence-transformers and trust_remote_code=True, and pass those vectors."
        )

"""Finding and loading a sentence-transformers model, without pickles or remote code."""

from __future__ import annotations

import errno
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import xxhash

from .._core import system
from .._core.accepted import DeviceLike
from .._core.devices import torch_device
from .._core.errors import InputError, notify, require_extra
from .._core.model import SENTENCE_MODELS, Model
from .._io.hub import fetching
from .backends import before_pytorch_runs
from .model_files import settings_in
from .onnx_networks import ONNX_FILES, needs_onnx_file

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

Network = TypeVar("Network")
_NEEDED = ("*.json", "*.txt", "*.model", "*.jinja", "*.codes", "*.safetensors")  # never a pickle
# With the weights and the modules' own settings, these files decide what vectors a model gives.
_SHAPING = ("config.json", "sentence_bert_config.json", "tokenizer.json", "vocab.txt")
# A name with no owner is one of transformers' oldest if it starts like the first, and lacks the
# second.
_OLDEST = (
    r"(al|camem|distil)?bert-|(distil)?(gpt2|roberta)|ctrl|openai-gpt|t5-|transfo-|xlm-|xlnet-"
)
_TUNED = "[-_]nli|stsb|paraphrase|msmarco|quora|tokens|xlm-r-"


def locate(name: str, for_onnx: bool = False) -> tuple[Path, Model]:
    """Return a model's local folder, and its full name with its revision.

    If `name` is a folder, the revision is a hash of its weights. Otherwise the model is downloaded
    from the Hugging Face Hub, with its ONNX file if that is needed `for_onnx`.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder.resolve(), _by_content(folder.resolve())
    like_a_name = re.fullmatch(r"(hf://)?(\w[\w.-]*/)?\w[\w.-]*", name)
    if folder.is_file():
        raise InputError(f"{name} is a file; expected a model's name, or its folder.")
    is_path = name.endswith(".epk") or ("/" in name and folder.parent.is_dir())
    revision = name.revision if isinstance(name, Model) else None
    if is_path or not like_a_name:
        advice = ". If it has moved, give its place as encoder= or model= (--model)"
        raise FileNotFoundError(
            errno.ENOENT, f"No such model folder or file{advice if revision else ''}", name
        )
    whole = _whole_name(name)
    folder = _fetched(whole, revision, _NEEDED, ["onnx/*", "openvino/*"])
    if for_onnx and needs_onnx_file(folder):
        _fetched(whole, folder.name, [f"{file}*" for file in ONNX_FILES], [])
    return folder, Model(whole, folder.name)


def _by_content(folder: Path) -> Model:
    weights = sorted(folder.rglob("*.safetensors"))
    weights = weights or [path for file in ONNX_FILES for path in sorted(folder.glob(f"{file}*"))]
    modules = [*folder.glob("modules.json"), *sorted(folder.glob("[0-9]*/config.json"))]
    revision, layout = xxhash.xxh3_64(), xxhash.xxh3_64()
    for path in filter(os.path.getsize, weights):
        revision.update(np.memmap(path, np.uint8, "r").data)
    for path in filter(os.path.exists, [*modules, *(folder / name for name in _SHAPING)]):
        layout.update(path.read_bytes())
    return Model(str(folder), revision.hexdigest(), layout=layout.hexdigest())


def _fetched(name: str, revision: str | None, wanted: Sequence[str], ignored: list[str]) -> Path:
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import snapshot_download, utils

    with fetching(name), nullcontext() if sys.stderr.isatty() else utils.disable_progress_bars():
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=list(wanted), ignore_patterns=ignored
            )
        )


def _whole_name(name: str) -> str:
    """Return a model's name with its owner. The oldest, such as bert-base-uncased, have none."""
    name = name.removeprefix("hf://")
    is_oldest = re.match(_OLDEST, name.lower()) and not re.search(_TUNED, name.lower())
    return name if "/" in name or is_oldest else f"{SENTENCE_MODELS}/{name}"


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

    before_pytorch_runs()
    transformers.logging.disable_progress_bar()
    place, shown = str(torch_device(device)), Path(tempfile.mkdtemp(prefix="eigenpack-model-"))
    try:
        for path in (path for pattern in _NEEDED for path in folder.rglob(pattern)):
            (link := shown / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            system.link(path.resolve(), link)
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
    return list(settings_in(folder / "config.json").get("architectures") or [])


def _refuse_remote_code(folder: Path, name: str) -> None:
    """Raise InputError if a model needs custom code from its repository, which is never run.

    Without that code, it could load as its base architecture, and give wrong vectors. If
    transformers has all of the model's classes itself, there is only a notice.
    """
    import transformers

    modules, config = settings_in(folder / "modules.json"), settings_in(folder / "config.json")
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

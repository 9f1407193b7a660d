"""Reading the settings and the weights in a model's folder, without its own libraries."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Json
from .._core.errors import InputError
from .._core.tensors import LayoutError, open_tensors

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_NO_LIMIT = 2**31  # A limit of this many tokens or more stands for none.
# These settings of a model's first module change nothing at these values.
_PLAIN_SETTINGS = {
    "transformer_task": ("feature-extraction", "sequence-classification"),
    "module_output_name": ("token_embeddings", "scores"),
    "modality_config": [
        {"text": {"method": "forward", "method_output_name": name}}
        for name in ("last_hidden_state", "logits")
    ],
}


class NeedsPyTorch(Exception):
    """ONNX Runtime cannot run a model exactly. The message is written to follow "because"."""


def settings_in(path: Path) -> Json:
    """Return what a JSON file holds, or an empty dict if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Fetch the model again.") from None


class Weights:
    """The arrays of a folder's model.safetensors, whose names may all have one prefix."""

    def __init__(self, folder: Path, prefix: str = "") -> None:
        if not (path := folder / "model.safetensors").exists():
            raise NeedsPyTorch(f"it has no {path.name} for one of its parts")
        try:
            self._file, self._prefix = open_tensors(path), prefix
        except LayoutError as error:
            raise InputError(f"{path} {error}. Fetch the model again.") from None

    def mapped(self, name: str) -> np.ndarray:
        """Return an array in the type in which it is stored."""
        older = name.replace("LayerNorm.weight", "LayerNorm.gamma")
        for each in (name, older.replace("LayerNorm.bias", "LayerNorm.beta")):
            for whole in (each, self._prefix + each):
                if whole in self._file.entries:
                    return self._file.array(whole)
        raise NeedsPyTorch(f"it has no weights named {name}")

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array(self.mapped(name), np.float32)


def tokenizer_in(folder: Path) -> tuple[Tokenizer, int | None]:
    """Return a model's tokenizer as sentence-transformers sets it up, and its limit of tokens."""
    from tokenizers import Tokenizer, normalizers

    module, config = (
        settings_in(folder / "sentence_bert_config.json"),
        settings_in(folder / "config.json"),
    )
    settings = settings_in(folder / "tokenizer_config.json")
    for name, value in module.items():
        is_plain = name in ("max_seq_length", "do_lower_case") or value in _PLAIN_SETTINGS.get(
            name, ()
        )
        if value and not is_plain:
            raise NeedsPyTorch(f"it has the setting {name}")
    has_template = "chat_template" in settings or any(folder.glob("*.jinja"))
    if not (folder / "tokenizer.json").exists() or (
        has_template and "modality_config" not in module
    ):
        raise NeedsPyTorch("it has no tokenizer.json, or has a chat template")
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # The library raises no narrower class.
        raise NeedsPyTorch(f"its tokenizer.json cannot be read ({error})") from None
    tokenizer.no_padding()
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        tokenizer.normalizer.lowercase = settings.get(
            "do_lower_case", tokenizer.normalizer.lowercase
        )
    if module.get("do_lower_case"):
        others = [tokenizer.normalizer] if tokenizer.normalizer else []
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *others])
    added = sum(bool(settings.get(name)) for name in ("add_bos_token", "add_eos_token"))
    if added > tokenizer.num_special_tokens_to_add(False):
        raise NeedsPyTorch("its tokenizer.json lacks special tokens that its settings add")
    places = config.get("max_position_embeddings", config.get("n_positions", -1))
    limit = module.get("max_seq_length") or min(
        settings.get("model_max_length", _NO_LIMIT), places if places > 0 else _NO_LIMIT
    )
    tokenizer.enable_truncation(
        min(int(limit), _NO_LIMIT), direction=settings.get("truncation_side", "right")
    )
    return tokenizer, int(limit) if limit < _NO_LIMIT else None

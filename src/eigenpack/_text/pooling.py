"""The modules that follow a transformer: pooling, dense layers and normalising, in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._core.accepted import Json
from .model_files import NeedsPyTorch, Weights, settings_in

Step = Callable[[np.ndarray], np.ndarray]

# Older files have a flag for each mode. The modes' vectors are joined in this order.
_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Step] = {
    "Identity": np.asarray,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
    "Sigmoid": lambda values: (1 + np.tanh(values / 2)) / 2,
}
_DENSE_SETTINGS = {"in_features", "out_features", "bias", "activation_function"}


def activation(name: str) -> Step:
    """Return the function for the whole name of a class of PyTorch."""
    if not name.startswith("torch.") or (found := _ACTIVATIONS.get(name.split(".")[-1])) is None:
        raise NeedsPyTorch(f"it has the activation {name}")
    return found


class Pooling:
    """It turns the tokens' vectors into a text's vector, as the modules of one model do."""

    def __init__(self, folder: Path) -> None:
        modules = settings_in(folder / "modules.json") or []
        kinds = [module["type"].split(".")[-1] for module in modules]
        if modules and (kinds[:2] != ["Transformer", "Pooling"] or modules[0]["path"]):
            raise NeedsPyTorch(f"its modules are {', '.join(kinds)}")
        if not all(module["type"].startswith("sentence_transformers.") for module in modules):
            raise NeedsPyTorch("it has modules of its own")
        if modules:
            settings = settings_in(folder / modules[1]["path"] / "config.json")
        else:  # A bare transformer gets the pooling that sentence-transformers would give it.
            config = settings_in(folder / "config.json")
            is_causal = (config.get("architectures") or [""])[0].endswith("ForCausalLM")
            settings = {
                "pooling_mode": "lasttoken"
                if is_causal and config.get("is_causal", True)
                else "mean"
            }
        flagged = [mode for flag, mode in _FLAGS.items() if settings.get(f"pooling_mode_{flag}")]
        modes = settings.get("pooling_mode", flagged or "mean")
        self._modes = [modes] if isinstance(modes, str) else modes
        if not settings or not {*self._modes} <= {*_FLAGS.values()}:
            raise NeedsPyTorch(f"its pooling is {settings}")
        self.includes_prompt = bool(settings.get("include_prompt", True))
        later = zip(kinds[2:], modules[2:], strict=True)
        self._steps = [_step(kind, folder / module["path"]) for kind, module in later]

    def __call__(self, tokens: np.ndarray, lengths: np.ndarray, skipped: int) -> np.ndarray:
        """Pool `tokens`, of shape (texts, places, width), less padding and the first `skipped`."""
        places = np.arange(tokens.shape[1])
        counted = ((places >= skipped) & (places < lengths[:, None])).astype(np.float32)
        vectors = np.hstack([_pooled(mode, tokens, counted) for mode in self._modes])
        for step in self._steps:
            vectors = step(vectors)
        return vectors


def _pooled(mode: str, tokens: np.ndarray, counted: np.ndarray) -> np.ndarray:
    texts, places = np.arange(len(tokens)), np.arange(1, tokens.shape[1] + 1, dtype=np.float32)
    if mode == "cls":
        return np.asarray(tokens[texts, counted.argmax(axis=1)])
    if mode == "lasttoken":
        return np.asarray(
            tokens[texts, (counted * places).argmax(axis=1)] * counted.max(axis=1)[:, None]
        )
    if mode == "max":
        return np.asarray(np.where(counted[:, :, None] > 0, tokens, -np.inf).max(axis=1))
    weights = counted * places if mode == "weightedmean" else counted
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    divisor = np.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
    return np.asarray(np.einsum("tp,tpw->tw", weights, tokens) / divisor)


def _step(kind: str, folder: Path) -> Step:
    settings = settings_in(folder / "config.json")
    changed = {
        name for name, value in settings.items() if value not in ("sentence_embedding", None, False)
    }
    if kind == "Dropout":
        return np.asarray
    if kind == "Normalize" and not changed:
        return lambda rows: rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    if kind == "Dense" and changed <= _DENSE_SETTINGS:
        return _dense(settings, Weights(folder))
    raise NeedsPyTorch(f"it has a module {kind}, with the settings {settings}")


def _dense(settings: Json, weights: Weights) -> Step:
    finish = activation(settings.get("activation_function", "torch.nn.Tanh"))
    matrix = weights["linear.weight"]
    bias = weights["linear.bias"] if settings.get("bias", True) else 0
    # A matrix product would wake BLAS's threads, which then spin and slow ONNX Runtime's.
    return lambda rows: finish(np.einsum("ti,oi->to", rows, matrix) + bias)

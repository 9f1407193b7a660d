"""Running a transformer by ONNX Runtime, from its safetensors or else from its ONNX file."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.accepted import Json
from .._core.threads import thread_count
from .bert_graph import bert_graph, can_be_written
from .model_files import NeedsPyTorch, Weights, settings_in

if TYPE_CHECKING:
    from tokenizers import Encoding

ONNX_FILES = (
    "onnx/model.onnx",
    "model.onnx",
)  # Files with other names are rounded, or are for GPUs.


class Tokens(NamedTuple):
    """Some texts' tokens. The first two arrays have the shape (texts, places), and are padded."""

    ids: np.ndarray
    types: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, encodings: Sequence[Encoding]) -> Tokens:
        lengths = np.array([len(each) for each in encodings])
        ids, types = np.zeros((2, len(lengths), max(1, lengths.max())), np.int64)
        for row, each in enumerate(encodings):
            ids[row, : len(each)], types[row, : len(each)] = each.ids, each.type_ids
        return cls(ids, types, lengths)


Network = Callable[[Tokens], np.ndarray]


def needs_onnx_file(folder: Path) -> bool:
    has_weights = (folder / "model.safetensors").exists()
    return not (has_weights and can_be_written(settings_in(folder / "config.json")))


def open_network(folder: Path, classifies: bool = False) -> Network:
    """Return a network that gives each token's vector or, if it `classifies`, the logits."""
    config = settings_in(folder / "config.json")
    if config.get("auto_map"):
        raise NeedsPyTorch("it comes with code of its own")
    if not needs_onnx_file(folder):
        return _Bert(config, folder, classifies)
    for path in (folder / name for name in ONNX_FILES):
        if path.exists():
            return _Exported(path, classifies)
    raise NeedsPyTorch(f"it is no BERT or RoBERTa with safetensors, and has no {ONNX_FILES[0]}")


def _session(model: str | bytes, arrays: dict[str, np.ndarray]) -> Json:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library is imported.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count(), 4
    # Threads that spin between calls would take the cores from the search that follows.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    if values:
        options.add_external_initializers(list(arrays), values)
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # The library's errors have no base class of their own.
        raise NeedsPyTorch(f"ONNX Runtime cannot load it ({str(error).strip():.200})") from None


class _Exported:
    """A network from an ONNX file."""

    def __init__(self, path: Path, classifies: bool) -> None:
        self._session = _session(str(path), {})
        self._inputs = {each.name: each.type for each in self._session.get_inputs()}
        known = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
        if not {"input_ids", "attention_mask"} <= self._inputs.keys() <= known:
            raise NeedsPyTorch(f"its ONNX file takes {', '.join(self._inputs)}")
        outputs = [
            each.name for each in self._session.get_outputs() if len(each.shape) == 3 - classifies
        ]
        named = ("logits",) if classifies else ("last_hidden_state", "token_embeddings")
        chosen = [name for name in outputs if name in named] or outputs
        if len(chosen) != 1 or (chosen == ["logits"] and not classifies):
            raise NeedsPyTorch(f"its ONNX file has no output {named[0]}")
        self._output = chosen

    def __call__(self, tokens: Tokens) -> np.ndarray:
        places = np.indices(tokens.ids.shape)[1]
        given = {"input_ids": tokens.ids, "token_type_ids": tokens.types, "position_ids": places}
        given["attention_mask"] = places < tokens.lengths[:, None]
        inputs = {
            name: given[name].astype(np.int32 if "int32" in kind else np.int64)
            for name, kind in self._inputs.items()
        }
        return np.asarray(self._session.run(self._output, inputs)[0], np.float32)


class _Bert:
    """A network whose layers run in a graph that we write. Its tables stay in their mapped file."""

    def __init__(self, config: Json, folder: Path, classifies: bool) -> None:
        is_bert = config["model_type"] == "bert"
        weights = Weights(folder, "bert." if is_bert else "roberta.")
        self._words, self._types, self._places = (
            weights.mapped(f"embeddings.{kind}_embeddings.weight")
            for kind in ("word", "token_type", "position")
        )
        self._padding = None if is_bert else config.get("pad_token_id", 1)
        last = (
            ("pooler.dense", "classifier")
            if is_bert
            else ("classifier.dense", "classifier.out_proj")
        )
        self._head = [(weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in last if classifies]
        self._session = _session(*bert_graph(config, weights))

    def __call__(self, tokens: Tokens) -> np.ndarray:
        places = np.arange(tokens.ids.shape[1])
        embedded = self._words[tokens.ids].astype(np.float32, copy=False)
        if self._padding is not None:  # RoBERTa numbers the other tokens from after its padding.
            is_real = tokens.ids != self._padding
            places = is_real.cumsum(axis=1) * is_real + self._padding
        embedded += self._types.take(tokens.types, 0, mode="clip")
        embedded += self._places[places]
        lengths = np.maximum(tokens.lengths, 1).astype(np.int32)
        (values,) = self._session.run(None, {"embedded": embedded, "lengths": lengths})
        for layer, (matrix, bias) in enumerate(self._head):
            values = (
                np.einsum("ti,oi->to", np.tanh(values) if layer else values[:, 0], matrix) + bias
            )
        return np.asarray(values)

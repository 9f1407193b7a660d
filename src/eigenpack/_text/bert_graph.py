"""Writing an ONNX graph for the layers of a BERT or a RoBERTa, from its safetensors.

Most small embedding models and rerankers are one of those. They then need no ONNX file, and use the
very weights that PyTorch would.
"""

from __future__ import annotations

import functools
import importlib.util
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from .._core.accepted import Json
from .model_files import Weights

_FUSED = "com.microsoft"  # ONNX Runtime's own operators are in this domain.
_FLOAT, _INT32 = 1, 6  # These are ONNX's numbers for the two types.


def can_be_written(config: Json) -> bool:
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(config.get(name) for name in ("is_decoder", "auto_map", "quantization_config"))
    )


def bert_graph(config: Json, weights: Weights) -> tuple[bytes, dict[str, np.ndarray]]:
    """Return a model that maps "embedded" and "lengths" to the tokens' vectors, and its arrays."""
    nodes: list[dict[str, Json]] = []
    arrays: dict[str, np.ndarray] = {}
    epsilon = float(config.get("layer_norm_eps", 1e-12))

    def node(kind: str, *inputs: str | np.ndarray, domain: str = _FUSED, **settings: Json) -> str:
        names = [
            each if isinstance(each, str) else f"{len(nodes)}.{n}" for n, each in enumerate(inputs)
        ]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                arrays[name] = np.ascontiguousarray(each, np.float32)
        attributes = [
            {
                "name": name,
                **({"type": "INT", "i": v} if type(v) is int else {"type": "FLOAT", "f": v}),
            }
            for name, v in settings.items()
        ]
        made = {"op_type": kind, "domain": domain, "input": names, "output": [str(len(nodes))]}
        nodes.append(made | {"attribute": attributes})
        return str(len(nodes) - 1)

    def product(values: str, name: str) -> str:
        return node("MatMul", values, weights.mapped(f"{name}.dense.weight").T, domain="")

    def output(values: str, skipped: str, name: str) -> str:
        """Add a dense layer, and then a normalisation of its sum with `skipped`."""
        rest = (
            weights[f"{name}.{part}"]
            for part in ("LayerNorm.weight", "LayerNorm.bias", "dense.bias")
        )
        return node(
            "SkipLayerNormalization", product(values, name), skipped, *rest, epsilon=epsilon
        )

    first = (weights[f"embeddings.LayerNorm.{part}"] for part in ("weight", "bias"))
    hidden = node("LayerNormalization", "embedded", *first, domain="", epsilon=epsilon)
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        roles = [f"{layer}.attention.self.{role}" for role in ("query", "key", "value")]
        joined = (
            np.concatenate([weights.mapped(f"{role}.{part}") for role in roles]).T
            for part in ("weight", "bias")
        )
        heads = config["num_attention_heads"]
        attended = node("Attention", hidden, *joined, "lengths", num_heads=heads)
        hidden = output(attended, hidden, f"{layer}.attention.output")
        bias = weights[f"{layer}.intermediate.dense.bias"]
        widened = node("BiasGelu", product(hidden, f"{layer}.intermediate"), bias)
        hidden = output(widened, hidden, f"{layer}.output")

    # The arrays are given to the session apart from the graph, which spares two copies of them.
    outside = {
        "data_location": "EXTERNAL",
        "external_data": [{"key": "location", "value": "given"}],
    }
    graph = {
        "name": "bert",
        "node": nodes,
        "input": [_value("embedded", _FLOAT), _value("lengths", _INT32)],
        "output": [_value(hidden, _FLOAT)],
        "initializer": [
            {"name": name, "data_type": _FLOAT, "dims": array.shape, **outside}
            for name, array in arrays.items()
        ],
    }
    versions = [{"domain": "", "version": 17}, {"domain": _FUSED, "version": 1}]
    model = _schema().ModelProto(ir_version=8, opset_import=versions, graph=graph)
    return model.SerializeToString(), arrays


def _value(name: str, kind: int) -> dict[str, Json]:
    return {"name": name, "type": {"tensor_type": {"elem_type": kind}}}


@functools.cache
def _schema() -> Json:
    """Load only the package onnx's module of messages. The whole package takes a second to load."""
    package = importlib.util.find_spec("onnx")
    assert package is not None  # `tries_onnx` has checked that.
    return SimpleNamespace(
        **runpy.run_path(str(Path(str(package.origin)).with_name("onnx_ml_pb2.py")))
    )

"""Writing an ONNX graph for the layers of a BERT or a RoBERTa, from its safetensors.

Most small embedding models and rerankers are one of those. They then need no ONNX file, and use the
very weights that PyTorch would.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Json
from .model_files import Weights

if TYPE_CHECKING:
    import onnx

_FUSED = "com.microsoft"  # ONNX Runtime's own operators are in this domain.


def can_be_written(config: Json) -> bool:
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(config.get(name) for name in ("is_decoder", "auto_map", "quantization_config"))
    )


def bert_graph(config: Json, weights: Weights) -> tuple[bytes, dict[str, np.ndarray]]:
    """Return a model that maps "embedded" and "lengths" to the tokens' vectors, and its arrays."""
    from onnx import TensorProto, helper

    nodes: list[onnx.NodeProto] = []
    arrays: dict[str, np.ndarray] = {}
    epsilon = float(config.get("layer_norm_eps", 1e-12))

    def node(kind: str, *inputs: str | np.ndarray, domain: str = _FUSED, **settings: Json) -> str:
        names = [
            each if isinstance(each, str) else f"{len(nodes)}.{n}" for n, each in enumerate(inputs)
        ]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                arrays[name] = np.ascontiguousarray(each, np.float32)
        nodes.append(helper.make_node(kind, names, [str(len(nodes))], domain=domain, **settings))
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

    shape = ["texts", "places", config["hidden_size"]]
    inputs = [
        helper.make_tensor_value_info("embedded", TensorProto.FLOAT, shape),
        helper.make_tensor_value_info("lengths", TensorProto.INT32, ["texts"]),
    ]
    # The arrays are given to the session apart from the graph, which spares two copies of them.
    outside = [
        TensorProto(
            name=name,
            data_type=TensorProto.FLOAT,
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": "given"}],
        )
        for name, array in arrays.items()
    ]
    result = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "bert", inputs, [result], outside)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return helper.make_model(
        graph, opset_imports=versions, ir_version=8
    ).SerializeToString(), arrays

"""Rerankers, which score texts against a query: cross-encoders, and users' own functions."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Unchecked
from .._core.errors import InputError
from .backends import Loaded, before_pytorch_runs, by_onnx, lock_of, tries_onnx

if TYPE_CHECKING:
    from sentence_transformers import CrossEncoder

# It takes a query and some texts, and returns a score for each text. Higher is better.
Reranker = Callable[[str, list[str]], Unchecked]
_PAIRS_AT_ONCE = 8  # The network takes this many pairs at once. More are padded further.
_OPEN = Loaded[Reranker](1)


def as_reranker(given: Unchecked) -> Reranker | None:
    """Return the function that the option `reranker` stands for. A named model is loaded."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return _OPEN.get(name := os.fspath(given), lambda: _opened(name))
    if hasattr(given, "predict") and hasattr(given, "rank"):  # It is a CrossEncoder.
        return functools.partial(_predicted, given)
    if not callable(given):
        raise InputError(
            f"reranker is {given!r:.60}; expected a cross-encoder's name, or a function of a query "
            "and a list of texts that returns their scores."
        )
    function: Reranker = given
    return function


def reranker_scores(reranker: Reranker, query: str, texts: list[str]) -> np.ndarray:
    """Call the reranker, and check that it gives a finite number for each text."""
    given = reranker(query, texts)
    try:
        scores = np.array([float(score) for score in given])
    except (TypeError, ValueError):
        scores = np.empty(0)
    if len(scores) != len(texts) or not np.isfinite(scores).all():
        raise InputError(
            f"The reranker returned {given!r:.80}; expected a finite number for each of the "
            f"{len(texts):,} texts, in their order."
        )
    return scores


def _opened(name: str) -> Reranker:
    """Load a cross-encoder, to be run by ONNX Runtime or by PyTorch."""
    from .onnx_encoder import OnnxReranker
    from .pretrained import architectures_in, load_as, locate

    folder = locate(name, is_onnx := tries_onnx("auto", "auto"))[0]
    kinds = architectures_in(folder)
    if kinds and not any(kind.endswith(("SequenceClassification", "CausalLM")) for kind in kinds):
        raise InputError(
            f"{name} is a {kinds[0]}, which does not score pairs of texts; expected a "
            "cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2."
        )
    if is_onnx and (found := by_onnx(name, folder, "auto", lambda: OnnxReranker(folder))):
        return found
    from sentence_transformers import CrossEncoder

    return functools.partial(_predicted, load_as(CrossEncoder, folder, name, "auto"))


def _predicted(network: CrossEncoder, query: str, texts: list[str]) -> Unchecked:
    before_pytorch_runs()
    pairs = [(query, text) for text in texts]
    with lock_of(network):
        return network.predict(pairs, batch_size=_PAIRS_AT_ONCE, show_progress_bar=False)

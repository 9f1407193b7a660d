"""Rerankers, which score texts against a query: cross-encoders, and users' own functions."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._core.accepted import Unchecked
from .._core.errors import InputError, require_extra

if TYPE_CHECKING:
    from sentence_transformers import CrossEncoder

# It takes a query and some texts, and returns a score for each text. Higher is better.
Reranker = Callable[[str, list[str]], Unchecked]
_PAIRS_AT_ONCE = 8  # The network takes this many pairs at once. More are padded further.


def as_reranker(given: Unchecked) -> Reranker | None:
    """Return the function that the option `reranker` stands for. A named model is loaded."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return functools.partial(_predicted, *_opened(os.fspath(given)))
    if hasattr(given, "predict") and hasattr(given, "rank"):  # It is a CrossEncoder.
        return functools.partial(_predicted, given, threading.Lock())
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


@functools.lru_cache(1)
def _opened(name: str) -> tuple[CrossEncoder, threading.Lock]:
    """Load a cross-encoder. Its tokenizer's settings change with each call, so it has a lock."""
    require_extra("neural", "sentence_transformers")
    from sentence_transformers import CrossEncoder

    from .pretrained import architectures_in, load_as, locate

    folder = locate(name)[0]
    kinds = architectures_in(folder)
    if kinds and not any(kind.endswith(("SequenceClassification", "CausalLM")) for kind in kinds):
        raise InputError(
            f"{name} is a {kinds[0]}, which does not score pairs of texts; expected a "
            "cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2."
        )
    return load_as(CrossEncoder, folder, name, "auto"), threading.Lock()


def _predicted(
    network: CrossEncoder, lock: threading.Lock, query: str, texts: list[str]
) -> Unchecked:
    pairs = [(query, text) for text in texts]
    with lock:
        return network.predict(pairs, batch_size=_PAIRS_AT_ONCE, show_progress_bar=False)

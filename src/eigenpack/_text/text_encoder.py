"""What every way of embedding texts has in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from .._core.accepted import Array
from .._core.matrix import as_array
from .._core.model import Model

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_BATCH_TOKENS = 2048  # A network takes this many tokens at once. More overflows the CPU's cache.
_BATCH_TEXTS = 256  # It takes at most this many texts at once. More saves calls.


class Embedded(NamedTuple):
    matrix: np.ndarray
    cut: int = 0  # This many texts are known to have been cut short.


class TextEncoder:
    """A loaded way to embed texts. Any number of threads may use one at once.

    `model` is the description that its vectors carry.
    """

    model: Model
    token_limit: int | None = None  # It reads at most this many tokens of a text, if that is known.
    is_stand_in = False  # Its vectors only come near those of `model`.

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        raise NotImplementedError

    def tokenizer(self) -> Tokenizer | None:
        """Return a new copy of its tokenizer, or None if that is not known."""
        return None

    @cached_property
    def plain_tokenizer(self) -> Tokenizer | None:
        """Return a shared copy of its tokenizer that neither cuts nor pads, for counting tokens."""
        if (tokenizer := self.tokenizer()) is not None:
            tokenizer.no_truncation()
            tokenizer.no_padding()
        return tokenizer

    def settle(self) -> None:
        """Forget any vectors that were kept in case of a failure. The job has all of them now."""

    def prompt(self, as_queries: bool) -> str:
        return self.model.prompts.get("query" if as_queries else "document", "")


@runtime_checkable
class StandIn(Protocol):
    """Something whose vectors lie in another model's space, and so carry that model's name."""

    def __eigenpack_encoder__(self) -> TextEncoder: ...


def in_batches_by_length(
    counts: np.ndarray, run: Callable[[np.ndarray], Array], scale: int = 1
) -> np.ndarray:
    """Return a row for each text, in order. `run` makes the rows of the texts at some places.

    Texts of similar length go together, since padding costs as much as tokens do. `counts` has each
    text's number of tokens, and `scale` multiplies the size of a batch. No result is read until all
    batches have been started, so a GPU works on one while the next is tokenised.
    """
    order, done, parts = np.argsort(-counts, kind="stable"), 0, []
    while done < len(order):
        size = min(max(1, _BATCH_TOKENS // max(1, counts[order[done]])), _BATCH_TEXTS) * scale
        parts.append(run(order[done : done + size]))
        done += size
    return np.asarray(
        np.concatenate([as_array(part, "The vectors") for part in parts])[order.argsort()]
    )

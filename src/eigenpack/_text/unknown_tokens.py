"""Telling the user when a model cannot read some texts, such as those in another script."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.errors import notify
from .text_encoder import TextEncoder

_CHARACTERS = 200  # A text is judged by this many of its first characters. More takes longer.


def unknown_count(encoder: TextEncoder, texts: Sequence[str]) -> int:
    """Return how many of the texts consist mostly of the tokenizer's unknown token.

    Tokenizers know all of ASCII, so only other texts are tested.
    """
    starts = [text[:_CHARACTERS] for text in texts if not text[:_CHARACTERS].isascii()]
    if not starts or (tokenizer := encoder.plain_tokenizer) is None:
        return 0
    name = getattr(tokenizer.model, "unk_token", None) or "<unk>"
    if (unknown := tokenizer.token_to_id(name)) is None:
        return 0
    count = 0
    for text, tokens in zip(starts, tokenizer.encode_batch(starts), strict=True):
        spans = (
            span for token, span in zip(tokens.ids, tokens.offsets, strict=True) if token == unknown
        )
        lost = sum(not sign.isascii() for start, end in spans for sign in text[start:end])
        count += 2 * lost > len("".join(text.split()))
    return count


def notify_of_unknown(encoder: TextEncoder, unknown: int, count: int) -> None:
    if unknown:
        notify(
            f"The model {encoder.model} does not know most of the tokens of {unknown:,} of "
            f"{count:,} text(s), so their vectors are alike whatever they say. Use a model for "
            "their language, such as sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )

"""Asking a service that speaks OpenAI's protocol for embeddings, through the official client."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import numpy as np

from .._core.accepted import Json, Unchecked
from .._core.errors import InputError

if TYPE_CHECKING:
    import openai

_OPENAI = "https://api.openai.com/v1"
_USUAL_KEY = "OPENAI_API_KEY"
_OPENAI_TEXTS = 512  # OpenAI takes up to 2,048 texts in a request. More take longer to try again.
_OTHERS_TEXTS = 32  # TEI takes no more than this many, by default.
_MOST_BYTES = 280_000  # OpenAI takes 300,000 tokens in a request, and a token has a byte or more.
_TOO_MUCH = (400, 413, 422)  # Services give these statuses for a request that is too large.


def checked_url(url: Unchecked) -> str:
    url = os.environ.get("OPENAI_BASE_URL", _OPENAI) if url is None else url
    if not isinstance(url, str) or not url.lower().startswith(("http://", "https://")):
        raise InputError("url must be an address such as 'http://localhost:11434/v1'.")
    if (parts := urlsplit(url)).username or parts.password or parts.query:
        raise InputError("url may hold no password and no query. Put a key in the environment.")
    return url.rstrip("/").removesuffix("/embeddings")


@dataclass(frozen=True)
class Endpoint:
    """The settings of `Encoder.from_endpoint`. They hold no key, and so may be printed."""

    model: str
    url: str
    dimensions: int | None
    key_variable: str
    batch_size: int | None
    timeout: float
    retries: int

    def __call__(self, texts: list[str]) -> np.ndarray:
        return np.concatenate(list(self.replies(texts)))

    def replies(self, texts: Sequence[str], width: int | None = None) -> Iterator[np.ndarray]:
        """Yield the texts' vectors in order, a request at a time. All must have one `width`.

        A request that is refused as too large is halved, and so are the later ones.
        """
        import openai

        most = self.batch_size or (_OPENAI_TEXTS if self.url == _OPENAI else _OTHERS_TEXTS)
        client, done, width = self._client(), 0, width or self.dimensions
        while some := _first_request(texts[done : done + most]):
            options: dict[str, Json] = {"dimensions": self.dimensions} if self.dimensions else {}
            try:
                reply = client.embeddings.create(model=self.model, input=some, **options)
            except openai.APIStatusError as error:
                if error.status_code not in _TOO_MUCH or len(some) == 1:
                    raise self._explained(error, some) from None
                most = len(some) // 2
                continue
            except openai.APIError as error:
                raise self._explained(error, some) from None
            except (ValueError, TypeError, AttributeError):  # The client could not parse the reply.
                reply = None
            matrix = self._in_order(reply, len(some), width)
            done, width = done + len(some), matrix.shape[1]
            yield matrix

    def _client(self) -> openai.OpenAI:
        key = os.environ.get(self.key_variable, "").strip()
        if not key and (self.url == _OPENAI or self.key_variable != _USUAL_KEY):
            # A key that was given in place of a variable's name must not be printed.
            name = self.key_variable if self.key_variable.isupper() else "that key_variable names"
            raise InputError(f"{self.url} needs a key, and the variable {name} is not set.")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in {self.key_variable} has characters that no key has.")
        return _client(self.url, key or "none", self.timeout, self.retries, os.getpid())

    def _in_order(self, reply: Json, count: int, width: int | None) -> np.ndarray:
        """Return a reply's vectors in the order of their indexes, and check them."""
        try:
            by_index = {item.index: item.embedding for item in reply.data}
            rows = [np.array(by_index[place], np.float32) for place in range(count)]
            is_whole = len(reply.data) == count and all(row.ndim == 1 and len(row) for row in rows)
        except (AttributeError, KeyError, TypeError, ValueError):
            is_whole = False
        if not is_whole or not all(np.isfinite(row).all() for row in rows):
            raise InputError(
                f"{self.url} did not give one finite vector, with its index, for each "
                "text. Check that it serves embeddings by OpenAI's protocol."
            )
        width = width or len(rows[0])
        if wrong := [len(row) for row in rows if len(row) != width]:
            raise InputError(
                f"{self.url} gave a vector of width {wrong[0]:,}; expected {width:,}. Check that "
                f"it serves only {self.model} under that name."
            )
        return np.stack(rows)

    def _explained(self, error: openai.APIError, texts: list[str]) -> Exception:
        """Return our own error for the client's, without the key, which a service may repeat."""
        status, said = getattr(error, "status_code", 0), error.message
        if key := os.environ.get(self.key_variable, "").strip():
            said = said.replace(key, "the key")
        if status in (401, 403):
            return PermissionError(f"{self.url} refused the key in {self.key_variable} ({status}).")
        if status in _TOO_MUCH:
            return InputError(
                f"{self.url} refused the text that starts {texts[0][:30]!r} ({said:.300}). If it "
                "is too long, embed with split=True (--split)."
            )
        if status == 404:
            return InputError(
                f"{self.url} has no model {self.model!r}, or no embeddings ({said:.300}). Such an "
                "address usually ends in /v1."
            )
        return ConnectionError(
            f"{self.url} gave no vectors with {self.retries} retries ({said:.300}). Run this again "
            "to go on from there."
        )


def _first_request(texts: Sequence[str]) -> list[str]:
    """Return as many of the first texts as one request may hold, and at least one if any."""
    sizes = np.cumsum([len(text.encode()) for text in texts])
    return list(texts[: max(1, int(sizes.searchsorted(_MOST_BYTES, "right")))])


@functools.lru_cache(4)
def _client(url: str, key: str, timeout: float, retries: int, process: int) -> openai.OpenAI:
    """Return a client. A forked process makes its own, since connections cannot be shared."""
    import openai

    return openai.OpenAI(base_url=url, api_key=key, timeout=timeout, max_retries=retries)

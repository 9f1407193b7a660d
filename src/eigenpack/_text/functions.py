"""The encoders that run outside eigenpack: the user's function, and a service."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from .._core.blocks import spans
from .._core.errors import InputError
from .._core.matrix import as_array, check_values
from .._core.model import Model
from . import paid_vectors
from .encoder import Encoder
from .endpoint import Endpoint
from .text_encoder import Embedded, TextEncoder

_TEXTS_AT_ONCE = 2048  # A function is given this many texts at once, as `Encoder` promises.


def outside_encoder(given: Encoder, prompts: dict[str, str]) -> TextEncoder:
    model = Model(given.name, None, prompts, by_role=True, external=True)
    if isinstance(given.function, Endpoint):
        return _ServiceEncoder(given.function, model)
    return _FunctionEncoder(given, model)


class _FunctionEncoder(TextEncoder):
    def __init__(self, given: Encoder, model: Model) -> None:
        self._function, self.model, self._width = given.function, model, 0

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        prompt, what, parts = self.prompt(as_queries), f"The vectors of {self.model!r}", []
        for span in spans(len(texts), 1, _TEXTS_AT_ONCE):
            made = self._function(some := [prompt + text for text in texts[span]])
            matrix = as_array(list(made) if isinstance(made, Iterator) else made, what)
            self._width = self._width or (matrix.shape[-1] if matrix.ndim else 0)
            if matrix.shape != (len(some), self._width) or not self._width:
                raise InputError(
                    f"{what} have the shape {matrix.shape}; expected one for each of {len(some):,} "
                    "texts, all of one width. Its function must take a list of texts."
                )
            check_values(matrix, what)
            parts.append(np.array(matrix))  # The function may use its array again.
        return Embedded(np.concatenate(parts))


class _ServiceEncoder(TextEncoder):
    """An encoder that asks for each distinct text once, and keeps the replies until `settle`."""

    def __init__(self, endpoint: Endpoint, model: Model) -> None:
        self._endpoint, self.model = endpoint, model
        self._width: int | None = None
        self._unsettled: list[bytes] = []

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        prompted = [self.prompt(as_queries) + text for text in texts]
        if len(prompted) == 1 and self._width is None:  # One request has no earlier one to lose.
            return Embedded(self._endpoint(prompted))
        endpoint = self._endpoint
        scope = repr((endpoint.url, endpoint.model, endpoint.dimensions))
        hashes = {text: hashlib.sha256((scope + text).encode()).digest() for text in prompted}
        known = paid_vectors.kept(hashes.values())
        self._unsettled += hashes.values()
        lacking, done = [text for text, name in hashes.items() if name not in known], 0
        for matrix in endpoint.replies(lacking, self._width):
            names = [hashes[text] for text in lacking[done : done + len(matrix)]]
            done += len(matrix)
            paid_vectors.keep(names, matrix)
            known.update(zip(names, matrix, strict=True))
            is_first, self._width = done == len(matrix), matrix.shape[1]
            if is_first and (stale := [n for n, row in known.items() if len(row) != self._width]):
                paid_vectors.forget(stale)
                raise InputError(
                    f"{endpoint.url} now gives vectors of width {self._width:,}, and gave another "
                    "width before. The earlier vectors have been dropped. Run this again."
                )
        return Embedded(np.stack([known[hashes[text]] for text in prompted]))

    def settle(self) -> None:
        paid_vectors.forget(self._unsettled)
        self._unsettled = []

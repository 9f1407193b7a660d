"""The kinds of thing that a folder must tell apart without importing their classes."""

from __future__ import annotations

from contextlib import suppress
from typing import Protocol, runtime_checkable

from .accepted import VectorsLike
from .files import PathLike
from .vectors import Vectors


@runtime_checkable
class Store(Protocol):
    """Holds vectors to be searched, and can give them back."""

    def search(self, queries: VectorsLike, /) -> object: ...

    def decode(self) -> Vectors: ...


@runtime_checkable
class Transformer(Protocol):
    """Makes vectors of rows, images or texts: an estimator or an alignment."""

    def transform(self, data: VectorsLike, /) -> VectorsLike: ...

    def save(self, path: PathLike) -> None: ...


@runtime_checkable
class WordModel(Protocol):
    """Learns a vector for each word or token."""

    @property
    def vectors_(self) -> Vectors: ...


def word_vectors_of(thing: object) -> Vectors | None:
    """None for anything but a fitted model of words."""
    if isinstance(thing, WordModel):
        with suppress(AttributeError):  # it is not fitted
            return thing.vectors_
    return None

"""The types of the arguments that users pass.

A comment beside a type names the function that checks such an argument.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable
from uuid import UUID

import numpy as np

if TYPE_CHECKING:
    import torch

# `Unchecked` is a value that has not been checked yet, and `Json` is one that `json` reads or
# writes. Python's types can say no more of either. No public argument has these types.
Unchecked: TypeAlias = Any
Json: TypeAlias = Any


class Array(Protocol):
    """An array, a tensor, a series, `Vectors`, or anything else that NumPy can convert."""

    def __array__(self) -> np.ndarray: ...


@runtime_checkable
class DataFrame(Protocol):
    """A data frame or a table of pandas, Polars or Arrow."""

    @property
    def columns(self) -> object: ...


class SparseMatrix(Protocol):
    def tocsr(self) -> object: ...


class Decodable(Protocol):
    """An index, a collection or shards, which can give their vectors back."""

    def decode(self) -> Array: ...


class WordVectors(Protocol):
    """A fitted model that has a vector for each word."""

    @property
    def vectors_(self) -> Array: ...


class Printable(Protocol):
    """A result that can be shown, such as a `Comparison`."""

    def to_dict(self) -> dict[str, Json]: ...


class Savable(Protocol):
    """An index, a model or an alignment, which can be saved to a file."""

    def save(self, path: PathLike) -> None: ...


class NamedEncoder(Protocol):
    """An `Encoder`."""

    @property
    def name(self) -> str: ...


class LoadedEncoder(Protocol):
    """A `StaticEncoder`, or a model that sentence-transformers has loaded."""

    def save(self, path: str, /) -> None: ...


PathLike: TypeAlias = str | os.PathLike[str]
MatrixLike: TypeAlias = Array | Sequence[float] | Sequence[Sequence[float] | Array]  # as_array
VectorsLike: TypeAlias = MatrixLike | DataFrame | PathLike | Decodable | WordVectors  # as_vectors
EncoderLike: TypeAlias = (
    PathLike | NamedEncoder | LoadedEncoder | Callable[[list[str]], MatrixLike]
)  # open_encoder
KeyLike: TypeAlias = str | int | np.integer | UUID | Enum
KeysLike: TypeAlias = KeyLike | Iterable[KeyLike] | Array  # as_keys
MetadataLike: TypeAlias = DataFrame | Mapping[str, object] | Sequence[Mapping[str, object] | None]
WhereLike: TypeAlias = Mapping[str, object]  # as_condition
FiltersLike: TypeAlias = WhereLike | Sequence[WhereLike | None]  # request_for
ExcludeLike: TypeAlias = KeysLike | Iterable[KeysLike | None] | SparseMatrix  # rows_to_exclude
FieldsLike: TypeAlias = str | Sequence[str]  # as_keyword_settings
RerankerLike: TypeAlias = PathLike | Callable[[str, list[str]], Iterable[float]]  # as_reranker
TextsLike: TypeAlias = Iterable[str] | DataFrame | PathLike  # text_batches
CorpusLike: TypeAlias = TextsLike | Iterable[PathLike] | Iterable[Sequence[str]]  # running_text
DataLike: TypeAlias = VectorsLike | SparseMatrix | CorpusLike  # Each estimator takes some of these.
LabelsLike: TypeAlias = str | Iterable[object] | Array  # classes_of; a dict maps keys to labels
PairsLike: TypeAlias = PathLike | Iterable[Sequence[KeyLike]] | Mapping[Any, KeysLike]
JudgementsLike: TypeAlias = PathLike | Mapping[Any, Mapping[Any, float]]  # as_judgements
JudgedLike: TypeAlias = Mapping[Any, str] | TextsLike | VectorsLike  # as_judged_queries
StoreLike: TypeAlias = Decodable | PathLike
SearchesLike: TypeAlias = (
    StoreLike | Mapping[str, StoreLike | tuple[StoreLike, Mapping[str, object]]]
)
SavedLike: TypeAlias = Savable | Decodable | PathLike
SubjectLike: TypeAlias = VectorsLike | SavedLike | Printable  # report
SeedLike: TypeAlias = "int | np.random.RandomState | None"  # seed_from
DeviceLike: TypeAlias = "str | torch.device"  # torch_device
ModuleLike: TypeAlias = "torch.nn.Module | None"  # Learner

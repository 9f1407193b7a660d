"""The public class `StaticEncoder`, which `distill` returns, and its summary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from .._core.accepted import Json, PathLike
from .._core.container import Arrays, Saved, save_file
from .._core.errors import InputError, notify
from .._core.files import destination
from .._core.model import Model, as_model, model_record
from .._core.results import PrintedTable, Result, byte_size
from .._text.embed import checked_strings
from .._text.text_encoder import Embedded, TextEncoder
from .table import Table

KIND = "static"


@dataclass(frozen=True)
class StaticSummary(Result):
    """How much of its model a static encoder has kept, on texts that it did not see.

    Attributes
    ----------
    tokens, width, file_bytes : int
        The table has a row of that width for each token, and takes this many bytes.
    recall : float
        The share of a text's ten nearest rows, by its true vector, that its static vector finds.
    cosine : float
        The mean cosine of a text's static vector with its true one.
    held_out : int
    held_out_kind : "queries" or "texts"
        The two figures come from this many of the real queries, or else of the rows' own texts.
    used_model : bool
        Whether the model gave the rows their start. Without it, only the texts' words are known.
    """

    tokens: int
    width: int
    file_bytes: int
    recall: float
    cosine: float
    held_out: int
    held_out_kind: str
    used_model: bool

    def _parts(self) -> list[str | PrintedTable]:
        how = "with" if self.used_model else "without"
        lines: list[str | PrintedTable] = [
            f"A static encoder of {self.tokens:,} tokens, {self.width:,} wide, in "
            f"{byte_size(self.file_bytes)}. It was fitted {how} its model at hand.",
            f"On {self.held_out:,} {self.held_out_kind} that it did not see, it finds "
            f"{self.recall:.1%} of the model's ten nearest rows, and its vectors have a cosine of "
            f"{self.cosine:.3f} with the model's.",
        ]
        advice = "Queries are shorter than texts, and may keep less: give some as queries=."
        return lines if self.held_out_kind == "queries" else [*lines, advice]


class StaticEncoder:
    """A table with a row for each token, whose sums stand in for a model's vectors.

    `distill` makes one. It needs no model and no extra. Give it to a search as `encoder=`.

    Attributes
    ----------
    summary_ : StaticSummary
        Its size, and how much it has kept.
    model : str or None
        The model in whose space its vectors lie, if that is known.
    """

    def __init__(self, table: Table, model: Model | None, summary: StaticSummary) -> None:
        self._table, self.model, self.summary_ = table, model, summary

    def __repr__(self) -> str:
        return str(self.summary_)

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """Return the vectors of n texts, as float32 of shape (n, width).

        Raises InputError for a lone string, or for anything else that is not a list of strings.
        """
        if type(texts) is not list or not all(type(text) is str for text in texts):
            if isinstance(texts, str):
                raise InputError("texts is one string; expected a list of them.")
            texts = list(checked_strings(texts))
        return self._table.vectors(texts)

    def save(self, path: PathLike) -> None:
        """Save the encoder as one file, atomically. Raises OSError if it cannot be written."""
        model = self.model and self.model.relative_to(destination(path).parent)
        info, arrays = self.__eigenpack_parts__()
        save_file(path, KIND, info | {"model": model_record(model)}, arrays)

    def __eigenpack_parts__(self) -> tuple[dict[str, Json], Arrays]:
        """Return what a store saves of it. The store has the model."""
        return {"summary": asdict(self.summary_)}, self._table.arrays

    def __eigenpack_encoder__(self) -> TextEncoder:
        return _Summing(self._table, self.model or Model(""))

    @classmethod
    def __eigenpack_restore__(cls, saved: Saved, module: object) -> StaticEncoder:
        model = as_model(saved.info["model"])
        return from_parts(saved.info, saved.arrays, model and model.seen_from(saved.folder))


def from_parts(info: Json, arrays: Arrays, model: Model | None) -> StaticEncoder:
    return StaticEncoder(Table(arrays), model, StaticSummary(**info["summary"]))


class _Summing(TextEncoder):
    is_stand_in = True

    def __init__(self, table: Table, model: Model) -> None:
        self._table, self.model = table, model

    def embed(self, texts: Sequence[str], as_queries: bool) -> Embedded:
        matrix = self._table.vectors(texts)
        if not as_queries:
            notify(
                "A static encoder only comes near its model's vectors, and is meant for queries. "
                "Embed documents with the model itself."
            )
        if unknown := int((matrix == self._table.arrays["centre"]).all(axis=1).sum()):
            notify(f"{unknown:,} text(s) have no word that the static encoder knows.")
        return Embedded(matrix)

"""`distill`, which fits a static encoder to texts and their vectors."""

from __future__ import annotations

import numpy as np

from .._codec.space import check_vectors, unit_rows
from .._core.accepted import EncoderLike, TextsLike, Unchecked, VectorsLike
from .._core.blocks import spans, take
from .._core.column_fit import is_text
from .._core.container import size_of
from .._core.errors import InputError, notify, quietly
from .._core.model import TOKEN_TABLE, Model, check_same_model
from .._core.progress import track
from .._core.vectors import Vectors
from .._io import as_vectors
from .._io.source import Options
from .._text.documents import batches_of_vectors
from .._text.embed import checked_strings
from .._text.encoders import encoder_like
from .._text.text_encoder import TextEncoder
from .fitting import counts_of, fitted_table
from .static_encoder import StaticEncoder, StaticSummary
from .table import Table
from .vocabulary import INSIDE, Vocabulary, chosen_tokens, words_in

MOST_TEXTS = 200_000  # A sample of this many rows is used. More take more time and memory.
_FEWEST_TEXTS = 50
_MOST_TOKENS = 36_000  # At a width of 384, this many rows take 7.5 MB.
_HELD_OUT_SHARE = 0.05  # This share of the texts is kept from the fit, to measure it.
_HELD_OUT_QUERIES = 0.2  # This is the same share for real queries.
_MOST_HELD_OUT = 500
_NEAREST = 10
_TOKENS_AT_ONCE = 2048


def distill(
    vectors: VectorsLike,
    *,
    texts: str | TextsLike = "text",
    queries: VectorsLike | TextsLike | None = None,
    model: EncoderLike | bool | None = None,
) -> StaticEncoder:
    """Fit a static encoder, which embeds a text into the vectors' space by a sum of rows.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, width), a store, or a path
        These are at least 50 texts' vectors. A sample of 200,000 is used if there are more.
    texts : str, or n strings
        The field of metadata that has the texts, or the texts themselves.
    queries : list of strings, or Vectors with the field "text" or their path, optional
        Real queries make it better, and are what its summary is then measured on. Strings need the
        model.
    model : as `embed` takes it, or False, optional
        The vectors' model, which gives each row its start by embedding the token alone. By default
        it is the one that they record, if that can be loaded. With False, none is used.

    Raises
    ------
    InputError
        If the texts are missing or too few, the vectors are not finite, or the model or the queries
        are not those of the vectors.
    """
    source, rng = as_vectors(vectors), np.random.default_rng(0)
    check_vectors(source, "dot")
    written = _texts_of(source, texts)
    if len(written) < _FEWEST_TEXTS:
        raise InputError(f"There are {len(written):,} texts; expected at least {_FEWEST_TEXTS}.")
    teacher = _teacher(source.model, model)
    sample = rng.permutation(len(written))[:MOST_TEXTS]
    written, rows = [written[row] for row in sample], take(source.matrix, sample).astype(np.float32)
    asked, asked_rows = _real_queries(queries, source, teacher, rng)

    held_queries = min(_MOST_HELD_OUT, int(_HELD_OUT_QUERIES * len(asked)))
    held_texts = 0 if held_queries else min(_MOST_HELD_OUT, 1 + int(_HELD_OUT_SHARE * len(written)))
    seen = written[held_texts:] + asked[held_queries:]
    seen_rows = np.concatenate([rows[held_texts:], asked_rows[held_queries:]])
    table = _fitted(seen, seen_rows, teacher)

    unseen = asked[:held_queries] + written[:held_texts]
    true, found = (
        np.concatenate([asked_rows[:held_queries], rows[:held_texts]]),
        table.vectors(unseen),
    )
    summary = StaticSummary(
        len(table.arrays["lengths"]),
        rows.shape[1],
        size_of(table.arrays),
        _recall(rows[held_texts:], true, found),
        float((unit_rows(true) * unit_rows(found)).sum(axis=1).mean()),
        len(unseen),
        "queries" if held_queries else "texts",
        teacher is not None,
    )
    return StaticEncoder(table, source.model, summary)


def _texts_of(source: Vectors, texts: Unchecked) -> list[str]:
    if isinstance(texts, str):
        table = source.metadata
        if not table or texts not in table.column_names or not is_text(table[texts].type):
            raise InputError(
                f"The vectors have no field {texts!r} of text. Give their texts as texts=."
            )
        batches = batches_of_vectors(source, Options(columns=[texts]))
        return [text for batch in batches for text in batch.texts]
    if len(listed := list(checked_strings(texts))) != len(source):
        raise InputError(f"There are {len(listed):,} texts for {len(source):,} vectors.")
    return listed


def _teacher(recorded: Model | None, given: Unchecked) -> TextEncoder | None:
    if given is not None and given is not True:
        return None if given is False else encoder_like(recorded, given)
    if recorded is None or recorded.external or recorded.endswith(TOKEN_TABLE):
        return None
    try:
        return encoder_like(recorded, recorded)
    except (FileNotFoundError, ModuleNotFoundError) as error:
        notify(f"{recorded} cannot be loaded, so the fit has only the texts to learn from: {error}")
        return None


def _real_queries(
    given: Unchecked, source: Vectors, teacher: TextEncoder | None, rng: np.random.Generator
) -> tuple[list[str], np.ndarray]:
    """Return the distinct queries' texts and vectors, shuffled."""
    width = source.matrix.shape[1]
    if given is None:
        return [], np.empty((0, width), np.float32)
    if isinstance(given, Vectors | str) or hasattr(given, "__fspath__"):
        check_same_model((vectors := as_vectors(given)).model, source.model, "The queries")
        check_vectors(vectors, "dot")
        texts, matrix = _texts_of(vectors, "text"), vectors.matrix
    elif teacher is None:
        raise InputError(
            "The queries are texts, and there is no model to embed them. Give model=, or give "
            "Vectors that have the field 'text'."
        )
    elif texts := list(checked_strings(given)):
        matrix = teacher.embed(texts, True).matrix
    else:
        raise InputError("There are no queries.")
    _check_width(matrix, width, "The queries")
    places = rng.permutation([*{text: place for place, text in enumerate(texts)}.values()])
    return [texts[place] for place in places], take(matrix, places).astype(np.float32)


def _check_width(matrix: np.ndarray, width: int, what: str) -> None:
    if matrix.shape[1] != width:
        raise InputError(f"{what} have the width {matrix.shape[1]:,}; expected {width:,}.")


def _fitted(texts: list[str], rows: np.ndarray, teacher: TextEncoder | None) -> Table:
    tokenizer = teacher.tokenizer() if teacher else None
    tokens = chosen_tokens(texts, tokenizer.get_vocab() if tokenizer else {}, _MOST_TOKENS)
    if not any(map(words_in, texts)):
        raise InputError("The texts have no words.")
    counts, centre = counts_of(Vocabulary(tokens), texts), rows.mean(axis=0)
    start = np.zeros((len(tokens), rows.shape[1]), np.float32)
    if teacher is not None:
        start = _alone(teacher, tokens)
        _check_width(start, rows.shape[1], "The model's vectors")
        start = unit_rows(start - start.mean(axis=0)).astype(np.float32)
    radius = float(np.linalg.norm(rows - centre, axis=1).mean())
    return Table.of(tokens, fitted_table(counts, rows - centre, start), centre, radius)


def _alone(teacher: TextEncoder, tokens: list[str]) -> np.ndarray:
    """Return the model's vector for each token, as a query of its own."""
    texts, parts = (
        [token.removeprefix(INSIDE) or token for token in tokens],
        spans(len(tokens), 1, _TOKENS_AT_ONCE),
    )
    with quietly():
        each = [
            teacher.embed(texts[span], True).matrix
            for span in track(parts, "Embedding", len(parts))
        ]
    teacher.settle()
    return np.concatenate(each, dtype=np.float32)


def _recall(rows: np.ndarray, true: np.ndarray, found: np.ndarray) -> float:
    """Return the share of the rows nearest to each of `true`, by cosine, that `found` gives."""
    units, shared = unit_rows(rows), 0
    for span in spans(len(true), len(rows)):
        nearest = [
            np.argpartition(-each[span] @ units.T, _NEAREST)[:, :_NEAREST] for each in (true, found)
        ]
        shared += int((nearest[0][:, :, None] == nearest[1][:, None, :]).sum())
    return shared / (_NEAREST * len(true))

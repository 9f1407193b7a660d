"""What an index does with the vectors that it was packed from: reranking, and measuring again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.blocks import sample_rows, take
from .._core.errors import InputError
from .._core.vectors import Vectors
from .._engines.brute import true_scores
from .._engines.found import Found, best_of
from .._planning.measurement import Measurement, measurement
from .._planning.truth import ground_truth
from .contents import Contents


def original_rows(
    contents: Contents, originals: Vectors, rows: np.ndarray, in_order: bool
) -> np.ndarray:
    """Where the originals hold these rows of the index: by key, or, if they have no keys, by
    place. `in_order` says that the index still holds exactly the rows first packed."""
    if originals.labels.keys is None and in_order:
        if len(originals) != contents.count:
            raise InputError(
                f"There are {len(originals):,} original vectors; expected the "
                f"{contents.count:,} that were packed."
            )
        return rows
    keys = contents.keys_at(rows).ravel()
    found = originals.labels.find(keys)
    if (found < 0).any():
        raise InputError(
            f"The original vectors lack the key {keys[found < 0].tolist()[0]!r}. "
            "Pass Vectors that have every key of the index."
        )
    return found.reshape(rows.shape)


def reranked(
    contents: Contents,
    originals: Vectors,
    queries: np.ndarray,
    rows: np.ndarray,
    k: int,
    in_order: bool,
) -> Found:
    space = contents.engine.space
    rows = np.sort(rows, axis=1)
    sources = original_rows(contents, originals, rows, in_order)
    return best_of(space, [(rows, true_scores(space, originals.matrix, queries, sources))], k)


def measure_again(
    contents: Contents,
    originals: Vectors,
    queries: np.ndarray | None,
    k: int,
    old: Measurement,
    in_order: bool,
) -> Measurement:
    live = contents.live_rows()
    source_of = np.full(contents.starts[-1], -1)
    source_of[live] = sources = original_rows(contents, originals, live, in_order)
    allowed = np.zeros(len(originals), bool)
    allowed[sources] = True

    # The seed is not packing's, so these are not the queries on which the effort was chosen.
    asked = sample_rows(len(sources if queries is None else queries), 2000, seed=2**31 + 1)
    own = sources[asked] if queries is None else None
    questions = take(originals.matrix, sources[asked]) if queries is None else take(queries, asked)
    truth = ground_truth(
        contents.engine.space, originals.matrix, questions, own, k, allowed=allowed
    )
    search = contents.everything.search
    recalls = truth.recalls(lambda some, depth: source_of[search(some, depth, 1.0)[0]])
    return replace(measurement(recalls, truth.k, queries is not None, old.target), note=old.note)

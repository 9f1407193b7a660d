"""Fitting a table so that the sum of a text's rows points the way that its vector does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._codec.space import unit_rows
from .._core.progress import track
from .vocabulary import Vocabulary

_PENALTY = 1.5  # More keeps the rows nearer to their start.
_PENALTY_FROM_ZERO = 0.3  # This takes its place if they start from zero, which says less.
_ROUNDS = 2  # The texts' lengths are estimated this many times.
_STEPS = 10  # Each round takes this many steps of conjugate gradients.


def counts_of(vocabulary: Vocabulary, texts: Sequence[str]) -> sparse.csr_array:
    """Return 1 where a text has a token, and else 0, in the shape (texts, tokens)."""
    each = [np.array(vocabulary.rows_of(text), np.int32) for text in texts]
    ends = np.cumsum([0, *map(len, each)])
    parts = np.ones(ends[-1], np.float32), np.concatenate(each), ends
    return sparse.csr_array(parts, shape=(len(texts), len(vocabulary.tokens)))


def rarities(counts: sparse.csr_array) -> np.ndarray:
    """Return each token's inverse document frequency, from near 0 to 1."""
    texts, tokens = counts.shape
    having = np.bincount(counts.indices, minlength=tokens)
    return np.asarray(np.log((texts + 2) / (having + 1)) / np.log(texts + 2), np.float32)


def fitted_table(counts: sparse.csr_array, directions: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Fit the rows by ridge regression toward `start`, which is first scaled by their rarities.

    A rare token says more of its text than a common one, so its row may also move further. Only a
    sum's direction matters, so each text's counts are scaled to give a sum of unit length.
    """
    rarity, used = rarities(counts), np.unique(counts.indices)
    usual = np.sqrt(np.mean(rarity[counts.indices] ** 2))
    penalty = np.float32(_PENALTY if start.any() else _PENALTY_FROM_ZERO)
    counts, start = (counts @ sparse.diags_array(rarity / usual)).tocsr()[:, used], start * usual
    table, directions = start.copy(), unit_rows(directions)
    plain = np.sqrt((counts * counts).sum(axis=1))
    for _ in track(range(_ROUNDS), "Fitting", _ROUNDS):
        lengths = np.linalg.norm(counts @ table[used], axis=1)
        lengths = np.where(lengths > 1e-6 * plain, lengths, np.maximum(plain, 1))
        scaled = sparse.diags_array((1 / lengths).astype(np.float32)) @ counts
        misses = directions - scaled @ start[used]
        table[used] = start[used] + _ridge(
            scaled, misses.astype(np.float32), table[used] - start[used], penalty
        )
    return np.asarray(table * (rarity / usual)[:, None])


def _ridge(
    matrix: sparse.csr_array, targets: np.ndarray, solution: np.ndarray, penalty: np.float32
) -> np.ndarray:
    """Improve `solution` by conjugate gradients, scaled by the diagonal, in all columns at once."""
    across = matrix.T.tocsr()
    diagonal = ((across * across).sum(axis=1) + penalty).astype(np.float32)[:, None]
    residual = across @ (targets - matrix @ solution) - penalty * solution
    direction = residual / diagonal
    size = _dots(residual, direction)
    for _ in range(_STEPS):
        pushed = across @ (matrix @ direction) + penalty * direction
        step = size / np.maximum(_dots(direction, pushed), 1e-30)
        solution += step * direction
        residual -= step * pushed
        before, size = size, _dots(residual, scaled := residual / diagonal)
        direction = scaled + size / np.maximum(before, 1e-30) * direction
    return solution


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", first, second))

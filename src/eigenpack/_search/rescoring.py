"""Ranking hits by their true scores, and fetching more of them where the codes cannot rank them.

If a filter or a removal has taken out a query's nearest rows, those that are left lie close
together in score. A code's error is then larger than the gaps between them, so the true hits may be
far down the list that the codes give.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._codec.space import Space
from .._engines.exclusions import Exclusions
from .._engines.found import Found
from .._kernels import native
from .originals import Originals, own_originals, rescored
from .store import StoredVectors

# At least this many hits are scored from originals, as for the k whose recall is stated. With
# fewer, the first hit would be the one that the codes rank first, and so be less sure.
LEAST_RESCORED = 10
LONGER = 4  # A longer list has this many times as many rows. More misses fewer, and reads more.
_LONGEST = 64  # No list grows to over this many times the hits. More serves more crowded queries.
# A list of just the hits is crowded if its scores, past the first fifth, span less than this many
# times the range of their errors. More lengthens more lists, also of ordinary queries.
_CROWDED_HITS = 2.0
_CROWDED_SPARE = 0.45  # This is the same limit for the scores past the hits, in a longer list.

# It takes queries, the length of their lists, and the rows that each one leaves out.
ListSearch = Callable[[np.ndarray, int, Exclusions | None], Found]


def is_crowded(estimates: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """Return, for each list, whether rows past its end may well be among the true k best.

    `estimates` has the scores that a search gave, best first, and `scores` has the true ones.
    """
    length, errors = scores.shape[-1], scores - estimates
    has_spare = length > max(k, LEAST_RESCORED)
    first, limit = (k - 1, _CROWDED_SPARE) if has_spare else (length // 5, _CROWDED_HITS)
    span = abs(estimates[..., -1] - estimates[..., first])
    return np.asarray(span < limit * (errors.max(axis=-1) - errors.min(axis=-1)))


def best_by_true_scores(
    search: ListSearch,
    space: Space,
    originals: Originals,
    queries: np.ndarray,
    k: int,
    length: int,
    excluded: Exclusions | None,
) -> Found:
    """Return each query's k best rows by true score, out of a list of at least `length` rows.

    `search` gives the lists, which are shorter if there are no more rows.
    """
    rows, estimates = search(queries, length, excluded)
    scores = rescored(space, originals, queries, rows)
    places = np.arange(len(rows))[:, None], np.lexsort((rows, space.sort_keys(scores)))[:, :k]
    found = rows[places], scores[places]
    can_grow = rows.shape[1] == length and LONGER * length <= _LONGEST * max(k, LEAST_RESCORED)
    if can_grow and (crowded := is_crowded(estimates, scores, k)).any():
        some, theirs = queries[crowded], excluded and excluded.for_queries(crowded)
        again = best_by_true_scores(search, space, originals, some, k, LONGER * length, theirs)
        found[0][crowded], found[1][crowded] = again
    return found


def best_by_own_originals(
    search: ListSearch,
    stored: StoredVectors,
    queries: np.ndarray,
    k: int,
    excluded: Exclusions | None = None,
) -> Found:
    """Return what `best_by_true_scores` does for a store that keeps originals, from a short list.

    One query's hits are distinct, which spares it most of the work of a batch.
    """
    space, length = stored.space, max(k, LEAST_RESCORED)
    if excluded is not None and len(excluded.rows) > length * len(queries):
        length *= LONGER  # Such lists are nearly always crowded.
    elif len(queries) == 1:
        rows, estimates = search(queries, length, excluded)
        places, scores = np.arange(rows.size)[None], np.empty(rows.shape)
        native.score_rows(space.handle, stored.decode(rows[0]), queries, places, scores, 1)
        if rows.size < length or not is_crowded(estimates[0], scores[0], k):
            order = np.lexsort((rows[0], space.sort_keys(scores[0])))[:k]
            return rows[:, order], scores[:, order]
        length *= LONGER
    return best_by_true_scores(search, space, own_originals(stored), queries, k, length, excluded)

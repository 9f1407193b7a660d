"""Skipping a few rows among a search's hits, which is quicker than masking them in the index."""

from __future__ import annotations

import numpy as np

from .._engines.engine import Hidden
from .._engines.exclusions import Exclusions
from .._engines.found import Found, visible_hits
from .._search.store import Candidates

# A search skips up to this many removed rows among its hits, before they are masked in the index.
# Masking reads every row, so more make removals cheaper, and have more queries searched twice.
MOST_TOMBSTONES = 256
NO_IDS, _NO_ID = np.empty(0, np.int64), 2**62


def skipping(among: Candidates, tombstones: np.ndarray) -> Candidates:
    """Wrap `among` so that its search never returns the removed ids `tombstones`.

    `tombstones` must be sorted, and all be in `among`. A query whose hits include one is searched
    again, with a longer list.
    """
    if not len(tombstones):
        return among
    padded = np.append(tombstones, _NO_ID)  # A bisection then always ends on an id.

    def is_live(ids: np.ndarray, _: object = None) -> np.ndarray:
        return np.asarray(padded[padded.searchsorted(ids)] != ids)

    def search(queries: np.ndarray, k: int, effort: float, hidden: Hidden = None) -> Found:
        if isinstance(hidden, Exclusions):
            return among.search(queries, k, effort, hidden.plus(tombstones))
        found = among.search(queries, k, effort)
        if (live := is_live(found[0])).all():
            return found
        ids, scores, matrix = (np.atleast_2d(each) for each in (*found, queries))
        again, depths = ~np.atleast_2d(live).all(axis=1), (2 * k, k + len(tombstones))
        ids[again], scores[again] = visible_hits(
            lambda some, depth: among.search(some, depth, effort), is_live, matrix[again], k, depths
        )
        return found

    return Candidates(search, among.size - len(tombstones))

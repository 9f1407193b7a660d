"""Pages of hits that neither repeat nor skip a row.

A longer search does more work, so its first hits need not be those of a shorter one. The pages are
therefore cut from one list that depends only on their size, k. It has the hits for k, then the new
ones among the hits for 2k, then those for 4k, and so on.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .ranking import Ranking
from .store import Groups


def page(best: Callable[[int], Ranking], group_of: Groups | None, offset: int, k: int) -> Ranking:
    """Return the k hits after the first `offset`. `best(n)` searches for n hits of each query.

    With `group_of`, a row is not new if another of its group has been listed.
    """
    length, ranking = k, best(k)
    lists = ranking.lists()
    while length < offset + k and any(len(rows) == length for rows, _ in lists):
        length *= 2
        for query, (rows, scores) in enumerate(best(length).lists()):
            old_rows, old_scores = lists[query]
            names, old_names = (group_of(r) if group_of else r for r in (rows, old_rows))
            new = np.flatnonzero(np.isin(names, old_names, invert=True))[: length - len(old_rows)]
            lists[query] = np.append(old_rows, rows[new]), np.append(old_scores, scores[new])
    cut = [(rows[offset : offset + k], scores[offset : offset + k]) for rows, scores in lists]
    return Ranking.of_lists(cut, ranking.ascending)

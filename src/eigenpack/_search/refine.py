"""The fourth step: refine a ranking into the best row of each group, or into diverse hits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._codec.space import unit_rows
from .._core.blocks import spans
from .originals import vectors_of
from .ranking import Ranking
from .request import SearchRequest
from .retrieve import Retriever
from .select import selected_rows
from .store import Groups, ReadView

# Lists of this many times k rows are searched for groups, one after another. Past the last, the
# groups that were found are filtered out, which reads every row's group. Longer lists need that
# less often, and cost more.
_GROUP_DEPTHS = (4, 32)
# Queries with long lists are asked in batches of about this many hits. More take more memory.
HITS_AT_ONCE = 2**22


def best_of_groups(view: ReadView, request: SearchRequest, source: Retriever, k: int) -> Ranking:
    """Return, for each query, the best row of each of its k best groups.

    `source` is searched again until k groups are found, or there are no more.
    """
    group_of, left = view.fields.groups(str(request.group_by)), np.arange(len(request.queries))
    if not len(left):
        return source.best(left, k, None)
    lists: dict[int, list[np.ndarray]] = {}  # Each query has its rows, scores and groups.
    for depth in (factor * k for factor in _GROUP_DEPTHS):
        unfinished = []
        for span in spans(len(left), depth, HITS_AT_ONCE):
            ranking = source.best(left[span], depth, None)
            for query, found in zip(left[span], _with_groups(ranking, group_of), strict=True):
                lists[query] = _first_of_each_group(found, k)
                if len(lists[query][0]) < k and len(found[0]) == depth:
                    unfinished.append(query)
        left = np.array(unfinished, int)
    if len(left):
        rows = selected_rows(view, request.selection)
        groups = group_of(rows)
        for query in left.tolist():
            while len(lists[query][0]) < k and (unseen := ~np.isin(groups, lists[query][2])).any():
                more = source.best(np.array([query]), _GROUP_DEPTHS[0] * k, rows[unseen])
                if not more.even().rows.size:
                    break
                pairs = zip(lists[query], _with_groups(more, group_of)[0], strict=True)
                lists[query] = _first_of_each_group([np.append(*pair) for pair in pairs], k)
    return Ranking.of_lists(list(lists.values()), ranking.ascending).in_order()


def _with_groups(ranking: Ranking, group_of: Groups) -> list[tuple[np.ndarray, ...]]:
    """Return each query's rows and scores, and the group of each row."""
    pairs = zip(ranking.lists(), group_of(ranking.rows), strict=True)
    return [(rows, scores, groups[: len(rows)]) for (rows, scores), groups in pairs]


def _first_of_each_group(found: Sequence[np.ndarray], k: int) -> list[np.ndarray]:
    """Keep the first hit of each of the first k groups. `found` is (rows, scores, groups)."""
    places = np.sort(np.unique(found[2], return_index=True)[1])[:k]
    return [side[places] for side in found]


def diversified(view: ReadView, request: SearchRequest, ranking: Ranking, k: int) -> Ranking:
    """Pick k rows of each list by maximal marginal relevance (Carbonell and Goldstein).

    Each hit in turn is the row with the best mix of a high score and a low similarity to the
    nearest earlier hit. Under the dot metric, that similarity is the cosine, because a short row
    has a small dot product with every row. The scores are then divided by the query's norm and by
    the rows' mean norm, which brings them to the range of a cosine. Scores that are not the
    metric's are scaled to run from 0 to 1, and are also set against the cosine.
    """
    if not len(ranking.rows):
        return ranking.first(k)
    metric = view.vectors.space.metric if request.is_by_metric else None
    diversity, picked = request.diversity, []
    for query, (rows, scores) in zip(request.queries, ranking.lists(), strict=True):
        if not len(rows):
            picked.append((rows, scores))
            continue
        points = vectors_of(view.vectors, request.originals, rows).astype(np.float64)
        merits = -(1 - diversity) * ranking.sort_keys(scores)
        if metric == "dot":
            usual = np.linalg.norm(points, axis=1).mean()
            merits /= usual * np.linalg.norm(query.astype(np.float64)) or 1.0
        elif metric is None:
            merits /= np.ptp(scores) or 1.0
        points = points if metric == "euclidean" else unit_rows(points)
        order, likeness = np.zeros(min(k, len(rows)), np.int64), np.full(len(rows), -np.inf)
        for place in range(1, len(order)):
            last = points[order[place - 1]]
            if metric == "euclidean":
                likeness = np.maximum(likeness, -np.linalg.norm(points - last, axis=1))
            else:
                likeness = np.maximum(likeness, points @ last)
            merits[order[place - 1]] = -np.inf
            order[place] = (merits - diversity * likeness).argmax()
        picked.append((rows[order], scores[order]))
    return Ranking.of_lists(picked, ranking.ascending)

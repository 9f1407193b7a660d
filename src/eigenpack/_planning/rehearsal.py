"""Working out what a search of packed rows would find, from a look at a few rows for each query."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._engines.found import TIE
from .query_pool import QuerySet
from .truth import GroundTruth, RowFinder

# This returns `PackedEngine.inspect` for some queries and the rows that are listed for them.
Inspector = Callable[[np.ndarray, np.ndarray], np.ndarray]

_CHECKED = 200  # This many real scans check a rehearsal. More are surer, and slower.
# They may miss this share more than it predicts. More trusts it more often, and then too far.
_MOST_SURPRISE = 0.04
# A search meets this share of the hits outside the margin before its threshold is tight, and so
# decodes them anyway. More chooses a narrower margin.
_MET_EARLY = 0.5


@dataclass(frozen=True)
class Rehearsal:
    """The keys that codes give to the rows listed as some queries' true neighbours.

    Nearly all of a search's wrong hits are rows just past the k-th, which are listed too. So these
    few keys predict the recall of any search, at a small part of its cost. `estimates` and `errors`
    are the heads' estimates of the keys, and their standard errors.
    """

    truth: GroundTruth
    keys: np.ndarray
    estimates: np.ndarray
    errors: np.ndarray

    def full_scan(self) -> np.ndarray:
        """Return each query's recall if every row were decoded."""
        return self.truth.recalls_if_ranked(self.keys)

    def recalls(self, scanned: np.ndarray, margin: float) -> np.ndarray:
        """Return each query's recall at that margin, if only the rows in a mask are `scanned`."""
        truth, keys = self.truth, np.where(scanned, self.keys, np.inf)
        hits = np.argsort(keys, axis=1)[:, : truth.k]
        counts = truth.copies.counts[np.take_along_axis(truth.rows, hits, 1)].cumsum(axis=1)
        last = np.take_along_axis(hits, (counts >= truth.k).argmax(axis=1)[:, None], 1)
        decoded = self.estimates - margin * self.errors <= np.take_along_axis(keys, last, 1)
        strict = truth.recalls_if_ranked(np.where(decoded, keys, np.inf))
        return _MET_EARLY * truth.recalls_if_ranked(keys) + (1 - _MET_EARLY) * strict


def rehearsed(queries: QuerySet, inspect: Inspector, scan: RowFinder) -> list[Rehearsal] | None:
    """Return a rehearsal for each kind of query, or None if rows that are not listed also matter.

    Those do if the codes are very coarse, or if many rows are about equally near. To find out, a
    few of the queries are given to `scan`, which searches every row.
    """
    rehearsals = []
    for truth in queries.kinds:
        rehearsals.append(rehearsal := Rehearsal(truth, *inspect(truth.queries, truth.rows)))
        few = truth[: max(1, _CHECKED // truth.repeats)]
        expected = rehearsal.full_scan()[: len(few)].mean()
        if abs(expected - few.recalls(scan).mean()) > _MOST_SURPRISE * (1 - expected) + TIE:
            return None
    return rehearsals


def full_scan_recalls(
    queries: QuerySet, rehearsals: list[Rehearsal] | None, scan: RowFinder
) -> np.ndarray:
    """Return the recalls of a scan of every row: from any rehearsals, or else from `scan`."""
    if rehearsals is None:
        return queries.recalls(scan)
    return min((each.full_scan() for each in rehearsals), key=np.mean)

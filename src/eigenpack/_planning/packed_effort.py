"""The second step of planning a packed index: the least effort that gives up little recall."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Generic

import numpy as np

from .._codec.cells import Cells
from .._engines.packed import Effort, PackedEngine
from .._engines.reach import WHOLE_SHARE
from .job import Codes, PackingJob
from .query_pool import QuerySet
from .rehearsal import full_scan_recalls, rehearsed
from .routing import fit_routing
from .tune import least_passing, smallest_passing

_MOST_LOSS = 0.006  # The default effort gives up at most this much recall. More is faster.
_LOSS_SHARE = 0.15  # That loss is also at most this share of a full scan's miss rate.
_LEAST_LOSS = 0.0005  # It may always give up this much. Less makes near-perfect codes scan more.
# Of the recall that codes give up for speed, this share goes to scanning fewer cells. More leaves
# less of it to narrowing the margin.
_CELLS_LOSS_SHARE = 0.75
_LEAST_MARGIN = 1.2  # No narrower margin is tried. Less lets the heads drop more true neighbours.
_SHARE_STEP = 2  # The search for the share to scan moves by this factor, and then bisects.
_SEARCHED = 600  # Where no rehearsal holds, this many real searches try each effort.
_STEPS = 4  # This many bisections find the share, and as many the margin. More are finer.


def affordable_loss(full_scan: float) -> float:
    """Return how much recall may be traded for speed, if scanning every row gives `full_scan`."""
    return min(_MOST_LOSS, max(_LOSS_SHARE * (1 - full_scan), _LEAST_LOSS))


class PackedTuner(Generic[Codes]):
    """A helper that finds the recall of the encoded rows `stored` at any effort, and picks one.

    `full_scan` has each tuning query's recall when every row is scanned.
    """

    def __init__(
        self, job: PackingJob[Codes], engine: PackedEngine, stored: Codes, queries: QuerySet
    ) -> None:
        self._job, self._engine, self._stored, self._queries = job, engine, stored, queries
        scan = job.answer_from_codes(engine, stored)
        self._rehearsals = rehearsed(queries, partial(job.inspect, engine, stored), scan)
        self.full_scan = full_scan_recalls(queries, self._rehearsals, scan)

    def tuned(self, cells: Cells, loss: float) -> PackedEngine:
        """Return the engine with the least effort that gives up at most `loss` in recall.

        The share of rows to scan is tuned first, and then the margin. If rows stand in for queries,
        the share must also serve harder ones.
        """
        job, engine, stored, queries = self._job, self._engine, self._stored, self._queries
        full_scan, widest = float(self.full_scan.mean()), engine.effort.margin
        allowed = _CELLS_LOSS_SHARE * loss
        missed = allowed / max(full_scan, loss, 1e-9)
        routing = fit_routing(queries.kinds[0], cells, stored, 1 - missed)
        needs = [routing.needs_of(kind, cells, stored) for kind in queries.kinds]

        def with_effort(share: float, margin: float) -> PackedEngine:
            effort = Effort(routing.reach(share, queries.k), margin, routing.cell_biases)
            return replace(engine, effort=effort)

        def recalls_at(share: float, margin: float) -> np.ndarray:
            """Return the mean recall of each kind of query."""
            if self._rehearsals is None:
                answer = job.answer_from_codes(with_effort(share, margin), stored)
                each = [kind.recalls(answer) for kind in queries.about(_SEARCHED).kinds]
            else:
                pairs = zip(self._rehearsals, needs, strict=True)
                each = [rehearsal.recalls(need <= share, margin) for rehearsal, need in pairs]
            return np.array([recalls.mean() for recalls in each])

        def passes(share: float, margin: float = widest, allowed: float = allowed) -> bool:
            return bool((best - recalls_at(share, margin) <= allowed).all())

        best = recalls_at(WHOLE_SHARE, widest)
        bounds = 1 / len(stored), WHOLE_SHARE
        guess = min(max(routing.share_for(1 - missed), bounds[0]), bounds[1])
        share = least_passing(passes, guess, _SHARE_STEP, bounds, _STEPS) or WHOLE_SHARE
        margin = smallest_passing(
            partial(passes, share, allowed=loss), _LEAST_MARGIN, widest, _STEPS
        )
        if job.queries is None:
            skipped = needs[0].shape[1] - queries.kinds[0].harder().rows.shape[1]
            harder = needs[0][:, skipped : skipped + queries.k]
            share = max(share, float(np.quantile(harder, max(0, 1 - missed))))
        return with_effort(share, margin)

"""The second step of planning a fast index: the cheapest settings that meet a recall."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from .._codec.fast import row_bytes
from .._engines.engine import PickedRows, hidden_or_none
from .._engines.fast import FastEngine, FastRows
from .._engines.links import node_bytes
from .._engines.reach import WHOLE_SHARE
from .._kernels import native
from .certify import RecallGoal
from .job import AnyJob, Unpackable
from .query_pool import QuerySet
from .routing import Routing
from .tune import least_passing

log = logging.getLogger("eigenpack")

# These costs come from profiles of batches and single queries, in the unit of `_work`. They affect
# only speed: raising one makes the planner choose an index that does less of that step.
RANKING = 1.7  # Ranking a cell costs as much as scanning this many rows.
_TURNING = 0.35  # Projecting a query costs this for each value of the basis.
_SCORING = 7.5  # Scoring a row in full costs this for each byte of its body.
_FETCHING = 450  # Fetching a body costs as much as scoring this many more bytes.
_WALKING = 1.3  # A row that a walk meets costs this for each byte of its node.
_REACHING = 700  # Fetching a node costs as much as this many more bytes.
_FEWEST_MET = 16  # A walk meets about this many rows for each hit, at the very least.

FIRST_TOLERANCE = 0.04  # The search for the short list's tolerance starts here.
_TOLERANCE_STEP = 1.35  # It moves by this factor. Less is finer, and takes more searches.
_TOLERANCES = 0.002, 1.0  # It stays within these bounds, and so does a walk's tolerance.
_LEAST_SAVING = 0.985  # It moves on only if that leaves under this share of the work.
_MISSED_BY_CELLS = 0.7  # The cells are taken to cause this share of the misses. Less opens more.
_SHARE_STEP = 1.4  # The search for the share to scan moves by this factor, and then bisects.
_MOST_SHARE_GROWTH = 2  # If this many times the expected share fails, the short list must grow.
_LIST_ATTEMPTS = 4  # The short list grows at most this many times. More give up later.
_LIST_GROWTH = 1.25  # Its length and tolerance grow by this factor. More overshoots further.
_STEPS = 3  # This many bisections end a search for a setting. More are finer, and slower.
_ROUGH_STEPS = 2  # This many end it while engines are still being compared.
# The effort rises by this factor until it serves harder stand-ins, and at most this many times.
# More times serve harder queries, and slow the easy ones.
_HARDER_STEP, _HARDER_STEPS = 1.2, 4


@dataclass(frozen=True)
class CostedEngine:
    """A fast engine that meets the goal, its stored rows, and the estimated cost of a query."""

    work: float
    engine: FastEngine
    stored: FastRows
    scored: float  # the rows that a query scores from their bodies, on average


def aim_of_cells(goal: RecallGoal) -> float:
    """Return the share of true neighbours that must lie in the scanned cells to meet the goal.

    It is above the target, because the short list loses some neighbours too.
    """
    return 1 - _MISSED_BY_CELLS * (1 - goal.target)


def _work(engine: FastEngine, scanned: float, walked: float, scored: float) -> float:
    """Estimate the cost of a query that scans, meets on a walk, and scores so many rows.

    The unit is the time to scan one byte of a head.
    """
    codec, columns = engine.codec, engine.space.width
    head_bytes = row_bytes(columns, codec.head_width) - row_bytes(columns, 0) + 8
    scanning = (scanned + RANKING * codec.cell_count) * head_bytes
    walking = _WALKING * walked * (node_bytes(codec.head_width) + _REACHING)
    scoring = _SCORING * scored * (columns + _FETCHING)
    return scanning + _TURNING * codec.head_width * columns + walking + scoring


def could_walk(scan: CostedEngine) -> bool:
    """Return whether an ideal graph walk, of about one step a hit, would cost less than `scan`.

    Building the graph is slow, so the planner skips it if even this walk would lose.
    """
    return _work(scan.engine, 0, _FEWEST_MET * scan.engine.reach.k, scan.scored) < scan.work


def with_longer_list(engine: FastEngine, factor: float) -> FastEngine:
    """Return the engine with its short list's length and tolerance multiplied by `factor`."""
    tolerance = engine.list_tolerance * factor
    return replace(engine, listed=engine.listed * factor, list_tolerance=tolerance)


@dataclass(frozen=True)
class FastTuner:
    """A helper that searches `stored` with trial settings of a fast engine, and checks the goal."""

    job: AnyJob
    stored: FastRows
    goal: RecallGoal
    queries: QuerySet

    def tried(self, engine: FastEngine) -> tuple[np.ndarray, np.ndarray]:
        """Return the queries' recalls, and the mean numbers of rows scanned, walked and scored."""
        tally, groups = native.Tally(), self.job.copies.first_of
        search = engine.searcher([PickedRows(self.stored)], tally)
        recalls = self.queries.recalls(
            lambda queries, k, lists: search(queries, k, 1.0, hidden_or_none(groups, lists))[0]
        )
        searches = sum(len(kind.queries) for kind in self.queries.kinds)
        return recalls, np.array([tally.scanned, tally.walked, tally.scored]) / searches

    def passes(self, engine: FastEngine) -> bool:
        return self.goal.surplus(self.tried(engine)[0]) >= 0

    def cheapest_scan(self, engine: FastEngine, routing: Routing | None) -> CostedEngine | None:
        """Return the cheapest scan of cells that meets the goal, or None if no scan does.

        It moves the short list's tolerance from the engine's for as long as the cost falls, and
        chooses the share of rows to scan. If `routing` is None, every cell is scanned.
        """
        best, first = None, engine.list_tolerance
        upward, downward = (first, _TOLERANCE_STEP), (first / _TOLERANCE_STEP, 1 / _TOLERANCE_STEP)
        for tolerance, factor in upward, downward:
            while _TOLERANCES[0] <= tolerance <= _TOLERANCES[1]:
                scan = self._scan(replace(engine, list_tolerance=tolerance), routing)
                if best and not (scan and scan.work < _LEAST_SAVING * best.work):
                    break
                best, tolerance = scan, tolerance * factor
            if best is None or best.engine.list_tolerance > first:
                break
        return best

    def _scan(self, engine: FastEngine, routing: Routing | None) -> CostedEngine | None:
        """Return the shortest scan that meets the goal with the engine's short list, or None.

        Recall is modelled as the cells' recall times the short list's recall. The routing predicts
        the first, so one trial search is enough.
        """
        opened, least = 1.0, 1 / len(self.stored)
        if routing is not None:
            ample = routing.share_for(1 - _MISSED_BY_CELLS * (1 - self.goal.target) / 2)
            engine = replace(engine, reach=routing.reach(max(ample, least), self.queries.k))
            opened = routing.recall_at(engine.reach.share)
        recalls, (scanned, _, scored) = self.tried(engine)
        mean = float(recalls.mean())
        needed = opened * (mean - self.goal.surplus(recalls)) / max(mean, 1e-9)
        if needed > 1 or (routing is not None and needed == 1):
            return None
        if routing is not None:
            share = max(routing.share_for(needed), least)
            scanned = min(scanned * share / engine.reach.share, len(self.stored))
            engine = engine.scanning(share)
        return self._costed(engine, scanned, 0, scored)

    def _costed(
        self, engine: FastEngine, scanned: float, walked: float, scored: float
    ) -> CostedEngine:
        work, head = _work(engine, scanned, walked, scored), engine.codec.head_width
        counts = f"{scanned:.0f} scanned, {walked:.0f} walked, {scored:.0f} scored"
        log.debug(
            "head %d, tolerance %.3f: %s; work %.0f", head, engine.list_tolerance, counts, work
        )
        return CostedEngine(work, engine, self.stored, scored)

    def cheapest_walk(self, engine: FastEngine, limit: float) -> CostedEngine | None:
        """Return the cheapest graph walk that meets the goal, or None if none costs under `limit`.

        The engine's short list was chosen for a scan. A walk misses different rows, so a greater
        tolerance is tried too.
        """
        best = None
        for tolerance in engine.list_tolerance, engine.list_tolerance * _TOLERANCE_STEP:
            tried = replace(engine, list_tolerance=tolerance)
            if walk := self._narrowest_walk(tried, _ROUGH_STEPS, limit):
                engine, costed = walk, self._costed(walk, *self.tried(walk)[1])
                if costed.work < limit:
                    best, limit = costed, costed.work
        return best

    def _narrowest_walk(
        self, engine: FastEngine, steps: int, limit: float = math.inf
    ) -> FastEngine | None:
        """Return the engine with about the least walk that meets the goal, or None if none does.

        The beam is k, and its tolerance is sought. If no tolerance is needed, the beam narrows. The
        search ends early if a walk that fails already costs more than `limit`.
        """
        engine, is_hopeless = replace(engine, beam=self.queries.k), False

        def passes(tolerance: float) -> bool:
            nonlocal is_hopeless
            if is_hopeless:
                return False
            recalls, counts = self.tried(replace(engine, walk_tolerance=tolerance))
            is_enough = self.goal.surplus(recalls) >= 0
            is_hopeless = not is_enough and _work(engine, *counts) > limit
            return is_enough

        guess = engine.walk_tolerance or engine.list_tolerance
        tolerance = least_passing(passes, guess, _TOLERANCE_STEP, _TOLERANCES, steps)
        if tolerance is None:
            return None
        engine = replace(engine, walk_tolerance=tolerance)
        while tolerance == _TOLERANCES[0] and engine.beam > 1:
            if not self.passes(
                narrower := replace(engine, beam=int(engine.beam / _TOLERANCE_STEP))
            ):
                break
            engine = narrower
        return engine

    def tune(self, engine: FastEngine, scans_all: bool) -> FastEngine:
        """Return the engine with the least effort that meets the goal.

        If `scans_all` is true, the share of rows to scan is left as it is. An engine that walks a
        graph has its scan tuned too, since filtered searches and added rows use the scan.
        """
        scanning = self._tune_scan(replace(engine, beam=0), scans_all)
        return (self._narrowest_walk(scanning, _STEPS) if engine.beam else None) or scanning

    def _tune_scan(self, engine: FastEngine, scans_all: bool) -> FastEngine:
        def passes(share: float) -> bool:
            return self.passes(engine.scanning(share))

        for _ in range(_LIST_ATTEMPTS):
            guess = engine.reach.share
            bounds = guess / _MOST_SHARE_GROWTH, min(guess * _MOST_SHARE_GROWTH, WHOLE_SHARE)
            bounds = (guess, guess) if scans_all else bounds
            if share := least_passing(passes, guess, _SHARE_STEP, bounds, _STEPS):
                return engine.scanning(share)
            engine = with_longer_list(engine.scanning(bounds[1]), _LIST_GROWTH)
        raise Unpackable("no effort reached the target")

    def for_harder_queries(self, engine: FastEngine) -> FastEngine:
        """Return the engine with its effort raised until harder stand-ins reach the target too."""
        harder = self.queries.kinds[0].harder()
        for step in range(_HARDER_STEPS):
            raised = engine.at_effort(_HARDER_STEP**step)
            if harder.recalls(self.job.answer(raised, self.stored)).mean() >= self.goal.target:
                return raised
        return engine.at_effort(_HARDER_STEP**_HARDER_STEPS)

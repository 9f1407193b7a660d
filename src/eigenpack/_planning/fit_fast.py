"""The first step of planning a fast index: choosing its cells, head width and links."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from .._codec.cells import FEWEST_A_CELL, MAX_CELLS, Cells, cell_count, fit_cells
from .._codec.clumps import with_clumps
from .._codec.fast import Bodies, fast_codec, fit_axes, row_bytes
from .._core.progress import track
from .._engines.fast import FastEngine, FastRows, encode_bodies, with_heads, with_links
from .._engines.found import NO_ROW
from .._engines.links import DEGREE, filled_widths, graph_bytes
from .._engines.reach import ScanExtent
from .._kernels import GROUP, TILE, padded
from .certify import RecallGoal
from .fast_effort import (
    FIRST_TOLERANCE,
    RANKING,
    CostedEngine,
    FastTuner,
    aim_of_cells,
    could_walk,
    with_longer_list,
)
from .job import AnyJob, Unpackable
from .overfit import safe_head_widths
from .query_pool import QueryPool, QuerySet
from .routing import Routing, fit_routing

log = logging.getLogger("eigenpack")

_SCAN_LAW = 0.45  # Rows scanned vary as the cell count to minus this power. More fits more cells.
_WORTH_REFITTING = 1.5  # Cells are refitted if their count is off by this factor. Less refits more.
_FIRST_VARIANCE = 0.88  # The first head tried explains this share of variance. More starts wider.
_QUERIES_TO_CHOOSE = 1000  # This many queries choose the head. More are surer, and slower.
_LINKED_BYTES_A_COLUMN = 2  # With links, a row may take this many bytes a column: half of float32.
_LINKED_BYTES_MORE = 96  # It may take this many bytes on top of those. More lets more indexes walk.
_LINKED_BYTES_ALWAYS = 512  # It may always take this many, so that narrow rows can walk too.
_NARROWEST_TO_WALK = 0.6  # A walk's head is at least this share of the scan's. Less tries more.
_ATTEMPTS = 4  # After this many failed checks, a packed index is built instead.
_RETRY_GROWTH = 1.1  # A failed check lengthens the short list by this factor. More overshoots.


@dataclass(frozen=True)
class _Layout:
    """One candidate clustering: its cells, the rows' bodies encoded in them, and their routing."""

    cells: Cells
    bodies: Bodies
    routing: Routing


def _head_widths(columns: int, budget: int | None) -> list[int]:
    """Return the head widths to try for rows of `columns` values, narrowest first.

    Each keeps a row within `budget` bytes. Raises Unpackable if none does.
    """
    whole = padded(columns)
    steps = {padded(int(GROUP * 2 ** (step / 2.5))) for step in range(30)}
    widths = [width for width in sorted(steps) if width * 1.1 < whole] + [whole]
    if budget is not None:
        widest = 2 * (budget - row_bytes(columns, 0)) // GROUP * GROUP
        widths = sorted({min(width, widest) for width in widths})
    if widths[0] < GROUP:
        raise Unpackable("a byte for each column is over the budget")
    return widths


class FastPlanner:
    """A planner for the fast index that meets a target recall at the lowest estimated search cost.

    It raises Unpackable if bodies of one byte a column exceed the budget, or are too coarse for the
    target.
    """

    def __init__(
        self, job: AnyJob, pool: QueryPool, goal: RecallGoal, tuning: QuerySet, budget: int | None
    ) -> None:
        widths = _head_widths(job.space.width, budget)
        self.job, self.pool, self.goal, self.tuning = job, pool, goal, tuning
        self.tunes, self.few = job.tunes(pool), tuning.about(_QUERIES_TO_CHOOSE)
        self.hubs, self.tolerance = job.hubs(tuning), FIRST_TOLERANCE
        count = cell_count(len(job.copies.distinct))
        if not self.tunes:  # Every cell is opened, so each cell only adds a half-empty tile.
            count = max(1, count // TILE)
        for _ in track([None], "Finding cells and directions"):
            points = job.sample(pool, count)
            cells = job.cells(points, count, tuning if self.tunes else None)
            cells = with_clumps(cells, points, self.hubs.points, MAX_CELLS)
            self.axes = fit_axes(job.space, points, self.hubs)
        if pool.held_out is None:
            widths = safe_head_widths(pool, widths)
        del points
        self.layout = self._first = self._laid_out(cells)
        best = self._best_scan(widths)
        if self.tunes:
            best = self._better_walk(best, budget) or best
        self.engine, self.stored, self.attempts = best.engine, best.stored, 0

    def fit(self, goal: RecallGoal, shortfall: float) -> tuple[FastEngine, FastRows]:
        """Return the chosen engine and its rows, with a longer short list if a check failed."""
        self.attempts += 1
        if self.attempts > _ATTEMPTS:
            raise Unpackable("no effort reached the target")
        growth = _RETRY_GROWTH if shortfall else 1
        return with_longer_list(self.engine, growth), self.stored

    def tune(self, engine: FastEngine, stored: FastRows, goal: RecallGoal) -> FastEngine:
        self.engine = FastTuner(self.job, stored, goal, self.tuning).tune(engine, not self.tunes)
        if self.pool.given:
            return self.engine
        return FastTuner(self.job, stored, goal, self.few).for_harder_queries(self.engine)

    def _best_scan(self, widths: list[int]) -> CostedEngine:
        """Return the cheapest engine that scans cells, choosing its head width from `widths`.

        It starts from a guess, and moves to adjacent widths for as long as the cost falls.
        """
        if self.tunes:
            self._balance_cells()
        explained = np.cumsum(self.axes.variances) / max(self.axes.variances.sum(), 1e-30)
        first = np.searchsorted(widths, np.searchsorted(explained, _FIRST_VARIANCE))
        place, tried = min(int(first), len(widths) - 1), set()
        best: CostedEngine | None = None
        for _ in track(range(len(widths)), "Choosing the head"):
            tried.add(place)
            choice = self._scanning(widths[place])
            if choice and (not best or choice.work < best.work):
                best, at = choice, place
            beside = (at + 1, at - 1) if best else (len(widths) - 1,)
            left = [each for each in beside if 0 <= each < len(widths) and each not in tried]
            if not left:
                break
            place = left[0]
        if not best:
            raise Unpackable("a byte for each column is too coarse")
        return best

    def _better_walk(self, scan: CostedEngine, budget: int | None) -> CostedEngine | None:
        """Return a graph-walking engine that is estimated to be faster than `scan`, or None.

        It may take at most `budget` bytes a row.
        """
        job, head = self.job, scan.engine.codec.head_width
        columns = padded(job.space.width)
        most = max(_LINKED_BYTES_A_COLUMN * columns + _LINKED_BYTES_MORE, _LINKED_BYTES_ALWAYS)
        widths = [
            width
            for width in filled_widths(head, columns)
            if width >= _NARROWEST_TO_WALK * head
            and row_bytes(columns, width) + graph_bytes(width) <= min(most, budget or math.inf)
        ][-2:]
        if not widths or not could_walk(scan):
            return None
        links = np.full((len(job.matrix), DEGREE), NO_ROW, np.int32)
        stand_ins = np.zeros(len(links), bool)
        stand_ins[self.pool.held_out] = True
        scan.engine.link(scan.stored, links, np.arange(len(links)), stand_ins)
        # A walk ranks every cell and scans only one, so the layout with fewer cells wins.
        self.layout = min(self.layout, self._first, key=lambda each: len(each.cells.centres))
        best = scan
        for width in track(widths[::-1], "Choosing the walk"):
            if found := self._scanning(width):
                tuner = FastTuner(job, with_links(found.stored, links), self.goal, self.few)
                best = tuner.cheapest_walk(found.engine, best.work) or best
        if best is scan:
            return None
        return replace(best, stored=best.engine.mended(best.stored, links, np.arange(len(links))))

    def _laid_out(self, cells: Cells) -> _Layout:
        bodies = encode_bodies(fast_codec(self.job.space, self.axes, cells, GROUP), self.job.matrix)
        routing = fit_routing(self.tuning.kinds[0], cells, bodies, aim_of_cells(self.goal))
        return _Layout(cells, bodies, routing)

    def _balance_cells(self) -> None:
        """Refit the cells if a very different number of them would make searches cheaper.

        More cells take longer to rank, but leave fewer rows to scan.
        """
        total, count = len(self.job.matrix), len(self.layout.cells.centres)
        rows = self.layout.routing.share_for(aim_of_cells(self.goal)) * total + total / count
        ratio = (_SCAN_LAW * rows / (RANKING * count)) ** (1 / (1 + _SCAN_LAW))
        most = min(len(self.job.copies.distinct) // (2 * FEWEST_A_CELL), MAX_CELLS)
        better = max(1, min(round(ratio * count), most))
        log.debug("%d cells need %.0f rows scanned; %d would balance", count, rows, better)
        if max(better / count, count / better) < _WORTH_REFITTING:
            return
        for _ in track([None], "Finding cells again"):
            points = self.job.sample(self.pool, better)
            cells = fit_cells(points, better, self.job.rng, self.layout.cells.by_direction)
            cells = with_clumps(cells, points, self.hubs.points, MAX_CELLS)
        del points
        self.layout = self._laid_out(cells)

    def _scanning(self, head: int) -> CostedEngine | None:
        """Return the cheapest scan whose head width is `head`, or None if none meets the goal."""
        layout, space = self.layout, self.job.space
        codec = fast_codec(space, self.axes, layout.cells, head, layout.routing.cell_biases)
        stored = with_heads(codec, layout.bodies)
        errors = stored.error, float(layout.bodies.errors.max())
        engine = FastEngine(
            codec, *errors, ScanExtent(k=self.tuning.k), list_tolerance=self.tolerance
        )
        routing = layout.routing if self.tunes else None
        scan = FastTuner(self.job, stored, self.goal, self.few).cheapest_scan(engine, routing)
        if scan is not None:
            self.tolerance = scan.engine.list_tolerance  # The next head's is likely to be near it.
        return scan

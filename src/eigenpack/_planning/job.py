"""What every way to plan an index starts from, aims at, and gives back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._codec.cells import Cells, fit_cells, sample_size
from .._codec.codec import Codec
from .._codec.space import Space
from .._core.progress import track
from .._engines.engine import Engine, Pick, Rows, hiding
from .._engines.packed import PackedEngine, pack_rows
from .copies import Copies, find_copies
from .measurement import Measurement
from .questions import Questions, Trial
from .routing import Placed, likely_share
from .truth import Answer, interval

_SMALL = 10_000  # rows: a smaller collection is all trained on, and all scanned
# The tuning queries must clear the bar by this share of their interval's reach, so that the
# checking ones, which are another draw, will probably clear it too.
_CUSHION, _WIDEST_REACH = 0.5, 0.012
_LEAST_STEP, _MOST_STEP = 0.02, 0.25  # of the misses allowed, by which a failed check adds to that


@dataclass(frozen=True)
class Plan:
    engine: Engine
    stored: Rows
    measured: Measurement


class Unpackable(Exception):
    """Says why the vectors cannot be stored in the way that was tried."""


@dataclass(frozen=True)
class Goal:
    """A recall that the lower end of the interval must reach, on `size` queries."""

    target: float
    k: int
    size: int
    extra: float = 0.0  # that the tuning queries must clear it by as well

    def surplus(self, recalls: np.ndarray) -> float:
        """Of the tuning queries' recalls."""
        mean, low = recalls.mean(), interval(recalls, self.k, self.size)[0]
        return float(low - _CUSHION * min(mean - low, _WIDEST_REACH) - self.extra - self.target)

    def stricter(self, shortfall: float) -> Goal:
        """After a check fell short by so much: the tuning queries are that much easier. Recall
        ends at 1, so each failure takes at most a share of the misses that are left."""
        left = 1 - self.target - self.extra
        step = shortfall + _LEAST_STEP * left
        return replace(self, extra=self.extra + min(step, _MOST_STEP * left))


@dataclass(frozen=True)
class Job:
    space: Space
    matrix: np.ndarray
    queries: np.ndarray | None
    k: int
    rng: np.random.Generator

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.space, self.matrix)

    def questions(self, wanted: int) -> Questions:
        large = len(self.matrix) >= _SMALL
        return Questions(
            self.space, self.matrix, self.copies, self.queries, self.k, wanted, self.rng, large
        )

    def goal(self, questions: Questions, target: float) -> Goal:
        """Half of the queries tune, and half check."""
        size, k = questions.count // 2, min(self.k, len(self.matrix))
        if size < 2 or interval(np.ones(size), k)[0] < target:
            source = "rows" if questions.count == len(self.matrix) else "distinct rows"
            raise Unpackable(
                f"{questions.count:,} {'queries' if questions.given else source} are too few to "
                f"show a recall of {target:g}"
            )
        return Goal(target, k, size)

    def sample(self, questions: Questions, cells: int) -> np.ndarray:
        """Points to train on: of distinct rows, and not of those that stand in for queries."""
        rows = self.copies.distinct
        if questions.held_out is not None:
            rows = np.setdiff1d(rows, questions.held_out, assume_unique=True)
        size = min(len(rows), sample_size(cells, self.space.width))
        return self.space.place(self.matrix, np.sort(self.rng.choice(rows, size, replace=False)))

    def cells(self, points: np.ndarray, count: int, tuning: Trial | None) -> Cells:
        """Under dot, cells by direction can halve a search, or bury the few long rows that matter.
        Tuning queries decide."""
        cells = fit_cells(points, count, self.rng)
        if tuning is None or self.space.metric != "dot":
            return cells
        other = fit_cells(points, count, self.rng, by_direction=True)
        return min(cells, other, key=lambda each: likely_share(tuning.kinds[0], each))

    def tunes(self, questions: Questions) -> bool:
        """Cells that were fitted to the queries would flatter a partial scan."""
        return len(self.matrix) >= _SMALL and questions.held_out is not None

    def encode(self, codec: Codec) -> tuple[PackedEngine, Placed]:
        return pack_rows(codec, self.matrix, "Encoding")

    def store(self, engine: Engine) -> Rows:
        return engine.store(self.matrix)

    def answer(self, engine: Engine, stored: Rows) -> Answer:
        search, groups = engine.searcher([Pick(stored)]), self.copies.first_of
        return lambda queries, k, lists: search(queries, k, 1.0, hiding(groups, lists))[0]


def least(passes: Callable[[float], bool], low: float, high: float, steps: int) -> float:
    """Bisection on a logarithmic scale; `high` is taken to pass."""
    for _ in track(range(steps), "Tuning the search"):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high

"""The queries that recall is measured on: the user's, or rows that stand in for new ones."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._codec.space import Space, unit_rows
from .._core.blocks import Matrix, spans, take
from .._engines.found import NO_ROW
from .copies import Copies
from .families import Families, find_families, near_copy_share
from .truth import GroundTruth, RowFinder, ground_truth

_BEYOND = 20  # This many true neighbours are listed past the k-th: codes mistake them for hits.
# At most this share of the distinct rows is held out. The rest train the codec.
_MOST_HELD_OUT = 0.4
_FEWEST_HELD_OUT = 1000  # With fewer stand-ins than this, all rows train and all are scanned.
_FEWEST_STAND_INS = 200  # With fewer uncrowded stand-ins than this, queries may be synthetic.
_SOME_CROWDED = 0.05  # If this share is crowded, recall is also measured with families visible.
# Among copies a query finds all of its neighbours or none, so each stand-in is searched several
# times, moved by this share of its neighbours' distance. More is steadier, but less realistic.
_MOVE = 0.3
_LEAST_ALIKE = 1.75  # Stand-ins are moved if the average family has this many rows.
_MOST_REPEATS = 16  # A stand-in has at most this many variants. More are steadier, and slower.
# A random direction mixes this many rows. With fewer, it would resemble one, and be too easy.
_MIXED = 16
MADE_UP = (
    "Most rows lie in tight groups of near copies, so they cannot stand in for new queries. "
    "Recall was also measured on mixtures of rows, and the lower figure counts. "
    "Real queries, given as queries= (--queries), may need fewer bytes."
)


@dataclass(frozen=True)
class QuerySet:
    """One or more batches of queries with their true neighbours, each batch of a different kind.

    For example, stand-ins can be searched both with and without their families hidden. The kind
    with the lowest recall is the one that counts.
    """

    kinds: tuple[GroundTruth, ...]

    def __len__(self) -> int:
        return len(self.kinds[0])

    def __getitem__(self, part: slice) -> QuerySet:
        return QuerySet(tuple(kind[part] for kind in self.kinds))

    @property
    def k(self) -> int:
        return self.kinds[0].k

    def about(self, searches: int) -> QuerySet:
        """Return the first queries, so many that each kind has about `searches`, with variants."""
        return self[: max(1, searches // self.kinds[0].repeats)]

    def recalls(self, answer: RowFinder) -> np.ndarray:
        """Run the search `answer`, and return each query's recall for the worst kind of query."""
        return min((kind.recalls(answer) for kind in self.kinds), key=np.mean)


class QueryPool:
    """A supply of up to `wanted` queries for tuning and checking, plus half as many for retries.

    If `queries` is None, rows stand in for them, and each row's family is hidden from its search.
    If `hold_out` is true, those rows are also kept out of training, provided that enough others are
    left. `held_out` lists the rows that training must skip. It is None if the stand-ins are trained
    on.
    """

    def __init__(
        self,
        space: Space,
        matrix: Matrix,
        copies: Copies,
        queries: np.ndarray | None,
        k: int,
        wanted: int,
        rng: np.random.Generator,
        hold_out: bool = False,
    ) -> None:
        self.space, self.matrix, self.copies, self.k, self.rng = space, matrix, copies, k, rng
        self.queries, self.given = queries, queries is not None
        self.near_copies, self.made_up, self.holds_out = 0.0, False, hold_out
        self._check: QuerySet | None = None
        self.held_out: np.ndarray | None = np.empty(0, np.int64)
        source = copies.distinct if queries is None else np.arange(len(queries))
        self._waiting = rng.choice(source, min(wanted * 3 // 2, len(source)), replace=False)
        self.count = min(wanted, len(source))
        if queries is None:
            self._survey(wanted, hold_out)

    def _survey(self, wanted: int, hold_out: bool) -> None:
        """Choose the stand-in rows and the rows to hold out of training.

        It also sets how many variants of each stand-in are searched. If most rows are crowded and
        few stand-ins are left, it decides to use synthetic queries instead.
        """
        self._taken: set[int] = set()
        self._plain = seen = self._next_families(wanted)
        self._ready = self._one_for_each_family(seen)
        self.near_copies = near_copy_share(seen)
        kin = float(seen.kin.sum(axis=1).mean())
        self._both = seen.crowded.mean() >= _SOME_CROWDED or kin >= self.k / 2
        self.made_up = seen.crowded.mean() > 0.5 and len(self._ready) < _FEWEST_STAND_INS
        if self.made_up:
            self._ready = seen

        members = seen.rows[:, None] if self.made_up else self._ready.members
        room = int(_MOST_HELD_OUT * len(self.copies.distinct))
        fitting = np.count_nonzero(np.cumsum((members != NO_ROW).sum(axis=1)) <= room)
        self.held_out = None
        if hold_out and fitting >= min(_FEWEST_HELD_OUT, wanted):
            self._ready, held = self._ready[:fitting], np.setdiff1d(members[:fitting], NO_ROW)
            self._waiting = self._waiting[: room - len(held)]
            self.held_out = np.union1d(held, self._waiting)
        self.count, self.stand_ins = len(self._ready), self._ready.rows
        self.family_count = len(self.copies.distinct) / (1 + kin)
        self._moves = (1 + kin) / (1 - self.copies.share) >= _LEAST_ALIKE
        alike = (1 + float(seen.close_kin.mean())) / (1 - self.copies.share)
        self._repeats = min(int(alike + 0.25), _MOST_REPEATS, max(4, 4 * wanted // self.count))

    def draw(self, count: int) -> QuerySet:
        """Take the next `count` queries from the pool, with their true neighbours."""
        if self.queries is not None:
            rows, self._waiting = np.split(self._waiting, [count])
            return QuerySet((self._truth(take(self.queries, rows)),))
        asked, self._ready = self._ready[:count], self._ready[count:]
        plain, self._plain = self._plain[:count], self._plain[count:]
        return self._query_set(asked, plain)

    def check(self, count: int) -> QuerySet:
        """Return queries that nothing was tuned on.

        The first call draws them from the pool. Later calls take the reserve, and repeat the last
        set once the reserve has run out.
        """
        self._check = (
            self.draw(count) if self._check is None else self._redraw(count) or self._check
        )
        return self._check

    def _redraw(self, count: int) -> QuerySet | None:
        """Return queries from the reserve, or None if too few are left."""
        if len(self._waiting) < count:
            return None
        if self.queries is not None:
            return self.draw(count)
        plain = self._next_families(count)
        asked = plain if self.made_up else self._one_for_each_family(plain)
        return self._query_set(asked, plain) if 2 * len(asked) >= count else None

    def _query_set(self, asked: Families, plain: Families) -> QuerySet:
        """Return a query set made from the stand-ins `asked`, with their families hidden.

        If the pool uses synthetic queries, those replace them. If families are common, the rows in
        `plain` form a second kind of query, with nothing hidden.
        """
        new = self._truth(self._mixtures(len(asked), True)) if self.made_up else self._as_new(asked)
        return QuerySet((new, plain.near.without(None, _BEYOND)) if self._both else (new,))

    def _next_families(self, count: int) -> Families:
        rows, self._waiting = np.split(self._waiting, [count])
        return find_families(self.space, self.matrix, self.copies, rows, self.k)

    def _one_for_each_family(self, families: Families) -> Families:
        """Return the stand-ins without the crowded rows, and with only one row from each family.

        The members of a family are nearly the same query. Counting them as independent would make
        the recall's interval too narrow.
        """
        chosen = ~families.crowded
        for place, members in enumerate(families.members.tolist()):
            chosen[place] &= members[0] not in self._taken
            if chosen[place]:
                self._taken.update(members)
        return families[np.flatnonzero(chosen)]

    def _truth(self, queries: np.ndarray, hidden: np.ndarray | None = None) -> GroundTruth:
        beyond = max(_BEYOND, self.k)
        return ground_truth(self.space, self.matrix, self.copies, queries, self.k, beyond, hidden)

    def _as_new(self, asked: Families) -> GroundTruth:
        """Return the stand-ins as queries with their true neighbours, each with its family hidden.

        If duplicates or families are common, each row is moved at random, away from any relatives
        that were not recognised. If they are close ones, it is replaced by several such variants.
        """
        repeats = self._repeats
        if not self._moves or not asked.near.k:
            return asked.near.without(asked.members, max(_BEYOND, self.k))
        rows, ends = self._points(asked.rows), self._points(asked.near.rows[:, -1])
        reach = np.linalg.norm(rows if self.space.metric == "dot" else rows - ends, axis=1)
        moves = unit_rows(self._mixtures(repeats * len(rows), False))
        moved = rows.repeat(repeats, 0) + _MOVE * reach.repeat(repeats)[:, None] * moves
        return replace(self._truth(moved, asked.members.repeat(repeats, 0)), repeats=repeats)

    def _points(self, rows: np.ndarray) -> np.ndarray:
        values = take(self.matrix, rows)
        return unit_rows(values) if self.space.metric == "cosine" else values.astype(np.float64)

    def _mixtures(self, count: int, about_mean: bool) -> np.ndarray:
        """Return `count` random points with the rows' covariance.

        They are centred on the rows' mean if `about_mean` is true, and otherwise on the origin.
        """
        rows = self._points(self.rng.choice(self.copies.distinct, min(count, 2048)))
        mean = rows.mean(axis=0)
        rows -= mean
        mixed = np.empty((count, self.space.width))
        signs, chosen = np.empty((count, 1, _MIXED)), np.empty((count, _MIXED), np.intp)
        for term in range(_MIXED):
            signs[..., term] = self.rng.choice([-1, 1], (count, 1))
            chosen[:, term] = self.rng.integers(len(rows), size=count)
        for span in spans(count, _MIXED * self.space.width, 2**16):
            mixed[span] = (signs[span] / _MIXED**0.5 @ rows[chosen[span]])[:, 0]
        return np.asarray(mixed + mean if about_mean else mixed)

"""Measuring an index's recall again, and calibrating its effort on real queries."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.blocks import Matrix, spans
from .._core.errors import InputError
from .._core.vectors import Vectors
from .._engines.engine import hidden_or_none
from .._engines.fast import FastEngine
from .._engines.likely_originals import likely_originals
from .._planning.calibration import calibrated_effort
from .._planning.certify import certify
from .._planning.copies import find_copies
from .._planning.measurement import Measurement
from .._planning.query_pool import QueryPool
from .._planning.truth import RowFinder
from .._search.originals import original_rows
from .contents import Contents

# The recall is measured on this many queries. More narrow the interval, and are slower.
_QUERIES = 2000
_GUESSED_AT_ONCE = 2**20  # This many values are guessed at once. More take more memory.
# A lower estimate is refused. A row's true neighbours resemble it in what coarse codes leave out,
# which random errors do not imitate, so such an estimate would be too high.
_LEAST_ESTIMATED = 0.88
_COMPARED = 200  # This many rows are compared with their originals. More are surer.
_UNLIKE = 0.9  # A wrong original is at least this share as far from its row as any other one is.
_BEYOND_ERROR = 0.1  # It is also further than the usual error, by this share of the rows' spread.
_ESTIMATED = (
    "The original vectors were not given, so what the codes lose is estimated from their known "
    "error. Give the originals to calibrate (--originals) to measure it."
)


def measure_again(
    contents: Contents,
    originals: Vectors,
    queries: np.ndarray | None,
    k: int,
    old: Measurement,
    in_order: bool,
) -> Measurement:
    """Measure the recall of the live rows, taking the true neighbours from `originals`.

    If `queries` is None, stored rows serve as the queries. The result keeps the target of `old`,
    the previous measurement. `in_order` says that the index still holds exactly the rows first
    packed, so originals without keys can be matched to them by position.
    """
    source = _Originals(contents, originals, in_order)
    pool = source.query_pool(queries, k, _QUERIES)
    measured = certify(pool, pool.count, source.answer(contents), old.target)
    return replace(measured, note=old.note) if contents.engine.exact else measured


def calibrate(
    contents: Contents,
    originals: Vectors | None,
    queries: np.ndarray,
    old: Measurement,
    in_order: bool,
) -> tuple[Contents, Measurement]:
    """Return the contents with their effort tuned on `queries`, and the recall that they then have.

    The arguments are those of `measure_again`. Without `originals`, likely ones are guessed.
    """
    source = _Originals(contents, originals, in_order)
    effort, measured = calibrated_effort(
        source.query_pool(queries, max(1, old.k), len(queries)),
        lambda effort: source.answer(contents.at_effort(effort)),
        old.target,
        isinstance(contents.engine, FastEngine),
    )
    if originals is None:
        if measured.recall < _LEAST_ESTIMATED:
            raise InputError(
                "These codes are too coarse for their recall to be estimated: it is under "
                f"{_LEAST_ESTIMATED}. Give the original vectors as originals= (--originals)."
            )
        measured = replace(measured, note=_ESTIMATED)
    return contents.at_effort(effort), replace(measured, near_copies=old.near_copies)


def check_originals(contents: Contents, originals: Vectors, in_order: bool) -> None:
    """Raise InputError if most rows are no nearer to their own originals than to other rows'."""
    live, space = contents.live_rows(), contents.space
    if len(live) < _COMPARED:  # Chance could decide among so few.
        return
    rows = live[np.random.default_rng(0).choice(len(live), _COMPARED, replace=False)]
    given = space.place(originals.matrix, original_rows(contents, originals, rows, in_order))
    stored = space.place(contents.decode(rows), np.arange(len(rows)))
    own, others = (
        np.median(np.linalg.norm((stored - each).astype(np.float64), axis=1))
        for each in (given, np.roll(given, 1, axis=0))
    )
    if own > _UNLIKE * others and own > _BEYOND_ERROR + contents.row_error / space.scale:
        raise InputError(
            "The original vectors are unlike the rows that they were matched to. Expected the "
            "vectors that were packed, in their first order or with their keys."
        )


class _Originals:
    """The vectors that an index's rows were packed from, among which true neighbours are found."""

    def __init__(self, contents: Contents, originals: Vectors | None, in_order: bool) -> None:
        live = contents.live_rows()
        self._matrix: Matrix = _Guessed(contents) if originals is None else originals.matrix
        sources = live if originals is None else original_rows(contents, originals, live, in_order)
        self._source_of = np.full(contents.starts[-1], -1)
        self._source_of[live] = sources
        allowed = np.zeros(len(self._matrix), bool)
        allowed[sources] = True
        self._space = contents.engine.space
        self._copies = find_copies(self._space, self._matrix, allowed)

    def query_pool(self, queries: np.ndarray | None, k: int, wanted: int) -> QueryPool:
        # The seed differs from that of `pack`, so these are not the queries that tuned the effort.
        rng = np.random.default_rng(2**31 + 1)
        return QueryPool(self._space, self._matrix, self._copies, queries, k, wanted, rng)

    def answer(self, contents: Contents) -> RowFinder:
        """Return a search of `contents` whose hits are row numbers among the originals."""
        search, groups = contents.everything.search, self._copies.first_of[self._source_of]
        return lambda queries, k, lists: np.asarray(
            self._source_of[search(queries, k, 1.0, hidden_or_none(groups, lists))[0]]
        )


class _Guessed:
    """A matrix of likely originals for all of an index's rows, which are worked out on demand."""

    dtype = np.dtype(np.float64)

    def __init__(self, contents: Contents) -> None:
        self._contents, self.shape = contents, (int(contents.starts[-1]), contents.width)
        self._guesses = [likely_originals(part.engine, part.rows) for part in contents.segments]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        for span in spans(*out.shape, _GUESSED_AT_ONCE):
            for number, where, local in self._contents.by_segment(rows[span]):
                out[span][where] = self._guesses[number](local)
        return out

"""The fast engine, whose rows are larger than packed ones and are read with no decoding."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import cast

import numpy as np

from .._codec.fast import Bodies, FastCodec, row_bytes
from .._codec.space import Space
from .._core.accepted import Json
from .._core.blocks import Matrix, map_blocks, spans
from .._core.container import Arrays
from .._core.offloading import offloadable
from .._io.source import RowSink
from .._kernels import native
from .engine import Misfit, PickedRows, Rows, Search, misfit_of, notify_of_misfit
from .found import NO_ROW
from .links import NEAR, graph_arrays, link, renumbered, unlinked
from .misses import Misses, decoded_queries, find_misses, search_decoded
from .reach import ScanExtent, search_through_cells
from .reachability import mend
from .vacancies import cell_list, check_cell_arrays, listed_cells, vacancy_arrays

_NO_MASK = np.empty(0, bool)
_NO_NODES, _NO_LINKS = np.empty((0, 0), np.uint8), np.empty((0, 0), np.uint32)
_LINKING_EFFORT = 0.6  # the effort of the search for rows to link to; less misses a few more
# The short list's length and both tolerances grow by this power of the effort. A higher power
# spends more of the effort on rescoring candidates, and less on scanning cells.
_LIST_EXPONENT = 0.2
# If k exceeds the k that was tuned for, the beam widens by their ratio to this power.
_BEAM_EXPONENT = 0.3
# A search scans, and does not walk, from the effort at which its scan has this share of the rows.
# Even a fairly easy query then scans them all.
_SHARE_TO_SCAN = 2


class FastRows:
    """One segment of a fast index: its cell numbers, bodies, heads and any links.

    The cell numbers and bodies are in row order. The heads and links are sorted by cell. `arrays`
    may also list far cells and scanned cells, as docs/format.md describes.
    """

    def __init__(self, codec: FastCodec, arrays: Arrays, error: float = 0.0) -> None:
        self.codec, self.arrays = codec, arrays
        self.error = error  # the mean squared error, where the rows were just encoded
        self.row_bytes = row_bytes(codec.space.width, codec.head_width)
        if arrays["cells"].ndim != 1 or arrays["bodies"].shape[:-1] != arrays["cells"].shape:
            raise ValueError(f"bodies of shape {arrays['bodies'].shape}")
        nodes, links = arrays.get("nodes", _NO_NODES), arrays.get("links", _NO_LINKS)
        self.handle = native.FastRows(
            codec.handle, arrays["cells"], arrays["bodies"], arrays["heads"], nodes, links
        )
        if nodes.ndim != 2 or links.ndim != 2 or len(nodes) != len(links):
            raise ValueError(f"links of shape {links.shape}")
        self.row_bytes += nodes.shape[1] + links.shape[1] * links.itemsize

    def __len__(self) -> int:
        return len(self.arrays["cells"])

    def plus(self, arrays: Arrays) -> FastRows:
        """Return a copy with `arrays` added to its own, replacing any that have the same name."""
        return FastRows(self.codec, {**self.arrays, **arrays}, self.error) if arrays else self

    def by_cell(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows sorted by cell, so that work on one finds its neighbours cached."""
        return np.asarray(rows[np.argsort(self.arrays["cells"][rows], kind="stable")])

    def decode(self, rows: np.ndarray) -> np.ndarray:
        space = self.codec.space
        out = np.empty((len(rows), space.width), space.decoded_type)
        for span in spans(len(out), space.width, 2**20):
            some = rows[span]
            out[span] = self.codec.restore(self.arrays["cells"][some], self.arrays["bodies"][some])
        return out


@dataclass(frozen=True)
class FastEngine:
    codec: FastCodec
    error: float  # the mean squared error of the rows first packed, over their variance
    worst: float  # the largest among them
    reach: ScanExtent
    listed: float = 1.0  # the least length of the short list, as a multiple of k
    beam: int = 0  # the least width of a walk along links (like ef), or 0 to scan
    # The short list and the beam also take the rows that are within these tolerances of their last
    # row, as native/shortlist.h explains.
    list_tolerance: float = 0.0
    walk_tolerance: float = 0.0
    exact = False

    @property
    def space(self) -> Space:
        return self.codec.space

    @property
    def arrays(self) -> Arrays:
        return self.codec.arrays

    @property
    def info(self) -> dict[str, Json]:
        errors = {"error": self.error, "worst": self.worst}
        effort = {"reach": asdict(self.reach), "listed": self.listed, "beam": self.beam}
        tolerances = {"list_tolerance": self.list_tolerance, "walk_tolerance": self.walk_tolerance}
        return {"storage": "fast", **errors, **effort, **tolerances}

    def scanning(self, share: float) -> FastEngine:
        """Return a copy of the engine in which a typical query scans `share` of the rows."""
        return replace(self, reach=replace(self.reach, share=share))

    def at_effort(self, effort: float) -> FastEngine:
        return replace(self, reach=replace(self.reach, effort=effort))

    def open(self, arrays: Arrays) -> FastRows:
        check_cell_arrays(arrays, self.codec.cell_count)
        return FastRows(self.codec, arrays)

    def store(self, matrix: Matrix) -> FastRows:
        blocks = map_blocks(matrix, self.codec.encode_added, "Encoding")
        stored = with_heads(self.codec, _joined(blocks))
        notify_of_misfit(self.misfit(stored), stored.error, self.error)
        return stored

    def misfit(self, stored: Rows) -> Misfit:
        return misfit_of(cast(FastRows, stored).error, len(stored), self.error, self.worst)

    def merge(self, picks: Sequence[PickedRows]) -> FastRows:
        """Merge the selected rows of several segments into one segment.

        The first segment's links, peak cell sizes and scanned cells carry over to the result.
        """

        def blocks() -> Iterable[Bodies]:
            for pick in picks:
                cells, bodies = pick.rows.arrays["cells"], pick.rows.arrays["bodies"]
                for span in spans(*bodies.shape) or [slice(0)]:
                    kept = slice(None) if pick.mask is None else pick.mask[span]
                    yield Bodies(cells[span][kept], bodies[span][kept], np.zeros(1))

        stored, first = with_heads(self.codec, _joined(blocks())), picks[0]
        arrays = first.rows.arrays
        before, after = (
            np.bincount(run["cells"], minlength=self.codec.cell_count)
            for run in (arrays, stored.arrays)
        )
        stored = stored.plus(vacancy_arrays(arrays, before, after))
        return self._relinked(stored, first) if "links" in arrays and len(stored) else stored

    def _relinked(self, stored: FastRows, first: PickedRows) -> FastRows:
        """Return the merged rows `stored` with a neighbour graph.

        The links of `first`, the first segment merged, are kept. New links are chosen for the rows
        of the other segments, and for rows that lost a link to or from a removed row.
        """
        numbers = np.arange(len(first.rows))
        if first.mask is not None:
            numbers = np.where(first.mask, first.mask.cumsum() - 1, NO_ROW)
        links, lost = renumbered(first.rows.arrays, numbers)
        added = len(stored) - len(links)
        links = np.pad(links, ((0, added), (0, 0)), constant_values=NO_ROW)
        relinked, old_links = np.flatnonzero(np.append(lost, np.ones(added, bool))), links.copy()
        self.link(stored, links, relinked)
        affected = np.union1d(relinked, unlinked(old_links, links))
        scanned = listed_cells(first.rows.arrays, "scanned_cells")
        return self.mended(stored, links, affected, scanned)

    def link(
        self,
        stored: FastRows,
        links: np.ndarray,
        rows: np.ndarray,
        stand_ins: np.ndarray = _NO_MASK,
    ) -> None:
        """Choose graph neighbours for `rows`, and write them into `links` in place.

        `stand_ins` marks the rows that will be hidden to measure recall. Such a row never causes a
        link to another row to be pruned, so the graph works as it would without that row.
        """
        nearest = link_candidates(self, stored, min(NEAR + 1, len(stored)))
        link(stored.handle, links, stored.by_cell(rows), nearest, self.space.width, stand_ins)

    def mended(
        self,
        stored: FastRows,
        links: np.ndarray,
        rows: np.ndarray,
        scanned_cells: Sequence[int] = (),
    ) -> FastRows:
        """Repair `links` in place so that every row is reachable, and return the linked rows.

        Each of `rows` is also used as a query, to check that a walk does find it. Cells from which
        walks fail become scanned cells, in addition to the given `scanned_cells`.
        """
        scanned = np.isin(np.arange(self.codec.cell_count), scanned_cells)

        def linked() -> FastRows:
            return with_links(stored.plus(cell_list("scanned_cells", scanned)), links)

        def search(checked: np.ndarray) -> Misses:
            picks, usual = [PickedRows(linked())], self.at_effort(1)
            walk, scan = usual.searcher(picks), replace(usual, beam=0).searcher(picks)
            return find_misses(self.codec, stored, stored.by_cell(checked), walk, scan)

        mend(links, stored.arrays["cells"], rows, scanned, search)
        return linked()

    def searcher(self, picks: Sequence[PickedRows], tally: native.Tally | None = None) -> Search:
        """Return a search of the picked rows, which adds its work to any `tally`."""
        handles = [
            native.FastPick(
                cast(FastRows, pick.rows).handle,
                _NO_MASK if pick.mask is None else pick.mask,
                pick.first,
            )
            for pick in picks
        ]
        arrays = picks[0].rows.arrays
        far = listed_cells(arrays, "far_cells")
        scanned = listed_cells(arrays, "scanned_cells")
        handle = native.FastSearch(self.codec.handle, handles, far, scanned, tally)
        return search_through_cells(handle, picks, self.reach, self._settings)

    def _settings(self, depth: int, effort: float) -> dict[str, float]:
        """Return the short list and the beam for `depth` hits. A beam of 0 means a scan."""
        growth = math.pow(effort, _LIST_EXPONENT)
        beam = (self.beam + depth - self.reach.k) * math.pow(depth / self.reach.k, _BEAM_EXPONENT)
        # A walk is greedy and can miss rows at any beam, so the highest efforts scan.
        walks = self.beam and (effort <= 1 or self.reach.share * effort < _SHARE_TO_SCAN)
        widening = growth if effort < math.inf else 0  # An endless list needs no tolerance.
        return {
            "care": self.listed * depth * growth + 0.5,
            "beam": max(1, beam * effort + 0.5) if walks else 0,
            "list_tolerance": self.list_tolerance * widening,
            "walk_tolerance": self.walk_tolerance * widening,
        }


@offloadable
def link_candidates(
    engine: FastEngine, stored: FastRows, depth: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives about the `depth` nearest rows to each of some stored rows."""
    reach = replace(engine.reach, k=depth, effort=1)
    search = replace(engine, listed=1, list_tolerance=0, reach=reach).searcher([PickedRows(stored)])

    def nearest(sources: np.ndarray) -> np.ndarray:
        return search_decoded(search, decoded_queries(stored, sources), depth, _LINKING_EFFORT)[0]

    return nearest


def encode_bodies(codec: FastCodec, matrix: Matrix) -> Bodies:
    return _joined(map_blocks(matrix, codec.encode, "Encoding"))


def with_heads(codec: FastCodec, bodies: Bodies) -> FastRows:
    heads = codec.heads(bodies.cells, bodies.values)
    arrays = {"cells": bodies.cells, "bodies": bodies.values, "heads": heads}
    return FastRows(codec, arrays, float(bodies.errors.mean(dtype=np.float64)))


def with_links(stored: FastRows, links: np.ndarray) -> FastRows:
    return stored.plus(graph_arrays(stored.arrays["cells"], stored.arrays["heads"], links))


def _joined(blocks: Iterable[Bodies]) -> Bodies:
    """Concatenate blocks of bodies. A large result goes to a temporary file, which is mapped."""
    sink, cells, errors = RowSink("The index"), [], []
    for block in blocks:
        sink.append(block.values)
        cells.append(block.cells)
        errors.append(block.errors)
    values = sink.matrix() if sink.count else np.array(block.values)
    return Bodies(np.concatenate(cells), values, np.concatenate(errors))

"""Exact search of one block of rows on a device.

One product in half precision gives an upper bound on every score. The rows with the highest bounds
are scored again in float64. If the k-th of those beats every other row's bound, the hits are
proven. If not, as among many copies, that query is searched again with a longer list.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from .memory import steps, unit

_LONGEST = 128  # Points are scaled to this length at most, so that no score overflows a float16.
_ERROR = 2**-8  # Rounding moves a score by less than this share of its terms' sizes: eight steps.
_UNDERFLOW = 2**-24  # The least float16 is this, so rounding may also move a value by half of it.
_ABSENT = -60_000  # This is the score of padding, and of excluded rows. No true one is so low.
# The best of this many rows is found first. More shorten one sort, and lengthen another.
_GROUP = 64
_SPARE = 22  # The first list has this many rows more than twice k. Fewer leave more unproven.
_GROWTH = 8  # Each later list is this many times as long.
_ALIGNED = 16  # Tensor cores need a width that is a multiple of this.


class Found(NamedTuple):
    """Each query's hits, best first. A list that is short ends in keys of infinity."""

    rows: torch.Tensor
    keys: torch.Tensor  # the distances, or minus the similarities


class Pairs(NamedTuple):
    """The query `queries[i]` may not find the row `rows[i]`."""

    queries: torch.Tensor
    rows: torch.Tensor


class Block:
    def __init__(self, raw: torch.Tensor, metric: str) -> None:
        self._raw, self._metric, (count, width) = raw, metric, raw.shape
        parts = steps(raw.device, count, 16 * width)
        self._mean = torch.stack([self._values(part).sum(dim=0) for part in parts]).sum(0) / count
        longest = max((self._values(part) - self._mean).norm(dim=1).max().item() for part in parts)
        self._scale = _LONGEST / max(longest, 1e-100)
        self._rough = torch.cat([self._bounding(self._values(part)) for part in parts])

    def _values(self, rows: slice | torch.Tensor) -> torch.Tensor:
        values = self._raw[rows].double()
        return unit(values) if self._metric == "cosine" else values

    def _bounding(self, values: torch.Tensor) -> torch.Tensor:
        """Return each row as its allowance for error, its bias, and then its point."""
        points = (values - self._mean) * self._scale
        lengths = points.norm(dim=1, keepdim=True)
        biases = lengths**2 / 2 * (self._metric == "euclidean")
        underflow = _UNDERFLOW * (math.sqrt(points.shape[1]) * (lengths + 1) + biases + 4)
        rough = torch.cat([_ERROR * lengths + underflow, -(1 - _ERROR) * biases, points], dim=1)
        return pad(rough, (0, -rough.shape[1] % _ALIGNED)).half()

    def nearest(
        self, queries: torch.Tensor, k: int, allowed: torch.Tensor | None, excluded: Pairs | None
    ) -> Found:
        """Return the k best of the rows numbered `allowed`, or of all. `queries` are in float64."""
        device, rough = queries.device, self._rough if allowed is None else self._rough[allowed]
        numbers = torch.arange(len(rough), device=device) if allowed is None else allowed
        if spare := -len(rough) % _GROUP:
            rough = pad(rough, (0, 0, 0, spare))
            rough[-spare:, 0] = _ABSENT
        k = min(k, len(numbers))
        found = Found(numbers.new_empty((len(queries), k)), queries.new_empty((len(queries), k)))
        left, length = torch.arange(len(queries), device=device), 2 * k + _SPARE
        while len(left):
            length, unproven = min(length, len(numbers)), []
            for part in steps(device, len(left), 2 * len(rough) + 24 * length * queries.shape[1]):
                asked, offsets, factors = self._asking(queries[some := left[part]])
                bounds = asked @ rough.T
                if excluded is not None:
                    bounds[_places(excluded, some, numbers)] = _ABSENT
                bounds, places = _highest(bounds, length)
                rows = numbers[places.clamp(max=len(numbers) - 1)]
                hits = self._rescored(queries[some], rows, bounds > _ABSENT / 2, k)
                found.rows[some], found.keys[some] = hits
                last = hits.keys[:, -1] ** (2 if self._metric == "euclidean" else 1)
                ceiling, kth = bounds.amin(dim=1).double(), offsets - factors * last
                is_proven = (kth - 1e-12 * offsets.abs() > ceiling) | (ceiling < _ABSENT / 2)
                unproven.append(some[:0] if length == len(numbers) else some[~is_proven])
            left, length = torch.cat(unproven), length * _GROWTH
        return found

    def _asking(self, queries: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the queries as the rough rows' partners, and what turns a key into such a score.

        That score is the offset, less the factor times the key. A distance is squared first.
        """
        if self._metric == "euclidean":
            points = (queries - self._mean) * self._scale
            lengths = points.norm(dim=1)
            shrink = 1 / lengths.clamp(min=1)
            points = points * shrink[:, None]
            offsets, factors = lengths**2 / 2 * shrink, self._scale**2 / 2 * shrink
        else:
            points, shrink = unit(queries), torch.zeros_like(queries[:, 0])
            lengths = queries.norm(dim=1).clamp(min=1e-150) ** (self._metric == "dot")
            offsets, factors = -self._scale * (points @ self._mean), self._scale / lengths
        asked = torch.cat([torch.ones_like(shrink)[:, None], shrink[:, None], points], dim=1)
        return pad(asked, (0, -asked.shape[1] % _ALIGNED)).half(), offsets, factors

    def _rescored(
        self, queries: torch.Tensor, rows: torch.Tensor, is_present: torch.Tensor, k: int
    ) -> Found:
        """Return the best k of each query's `rows`. Of rows that tie, the earlier comes first."""
        rows, order = rows.sort(dim=1)
        values, queries = self._raw[rows].double(), queries[:, None]
        # These sums add up each row in the same order, which a matrix product might not.
        if self._metric == "euclidean":
            keys = (values - queries).square_().sum(dim=2).sqrt_()
        else:
            keys = -(values * queries).sum(dim=2)
        if self._metric == "cosine":  # Dividing last, as the CPU does, keeps whole numbers' ties.
            lengths = values.square().sum(dim=2).sqrt_() * queries.square().sum(dim=2).sqrt_()
            keys = (keys / torch.where(lengths > 0, lengths, 1)).clamp_(-1, 1)
        return best(Found(rows, torch.where(is_present.gather(1, order), keys, math.inf)), k)


def best(found: Found, k: int) -> Found:
    keys, order = found.keys.sort(dim=1, stable=True)
    return Found(found.rows.gather(1, order[:, :k]), keys[:, :k])


def _highest(bounds: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each line's `count` highest values, and their places.

    They all lie in the `count` groups with the highest maxima, so only those groups are sorted.
    """
    groups = bounds.view(len(bounds), -1, _GROUP)
    chosen = groups.amax(dim=2).topk(min(count, groups.shape[1]), sorted=False).indices
    within = groups.gather(1, chosen[:, :, None].expand(-1, -1, _GROUP)).flatten(1)
    values, places = within.topk(count, sorted=False)
    return values, chosen.gather(1, places // _GROUP) * _GROUP + places % _GROUP


def _places(pairs: Pairs, queries: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Return the places of the pairs within a table of those queries and rows, which both rise."""
    sides = (queries, pairs.queries), (rows, pairs.rows)
    down, across = (torch.searchsorted(a, b).clamp(max=len(a) - 1) for a, b in sides)
    is_within = (queries[down] == pairs.queries) & (rows[across] == pairs.rows)
    return down[is_within], across[is_within]

"""Groups of points that can be joined, and the measures that say which should be."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from .louvain import between, membership

_LINKED = 0.02  # Two groups touch if this share of one's links lead to the other.
# The density between two is of this many points of each. More are surer, and slower.
_TESTED = 2000
_BINS = 48  # It is counted in this many bins, over three times the distance between their centres.


class Groups:
    """Groups of points that can be joined. A group that has joined another has a size of 0."""

    def __init__(self, codes: np.ndarray, links: sparse.csr_array, labels: np.ndarray) -> None:
        self._codes, self._links = codes, between(links, labels).toarray()
        self.sizes, self._sums = np.bincount(labels), membership(labels) @ codes
        self._members = np.split(np.argsort(labels, kind="stable"), np.cumsum(self.sizes)[:-1])

    @property
    def alive(self) -> np.ndarray:
        return np.flatnonzero(self.sizes)

    def labels(self) -> np.ndarray:
        labels = np.empty(len(self._codes), np.int64)
        for number, group in enumerate(self.alive):
            labels[self._members[group]] = number
        return labels

    def join(self, first: int, second: int) -> None:
        for table in (self.sizes, self._sums, self._links, self._links.T):
            table[first] += table[second]
            table[second] = 0
        self._members[first] = np.concatenate([self._members[first], self._members[second]])

    def affinities(self) -> np.ndarray:
        """Return the weight between each two groups, over what chance would give them."""
        volumes = np.maximum(self._links.sum(axis=1), 1e-300)
        found = self._links / volumes / volumes[:, None]
        np.fill_diagonal(found, 0)
        return np.asarray(found)

    def absorb_smallest(self) -> None:
        alive = self.alive
        smallest = int(alive[self.sizes[alive].argmin()])
        self.join(self._partner(smallest), smallest)

    def _partner(self, group: int) -> int:
        """Return the group that this one is most linked to, or else the nearest."""
        others = self.alive[self.alive != group]
        if self._links[group, others].any():
            return int(others[self._links[group, others].argmax()])
        gaps = self._sums[others] / self.sizes[others, None] - self._sums[group] / self.sizes[group]
        return int(others[np.linalg.norm(gaps, axis=1).argmin()])

    def linked_pairs(self) -> list[tuple[int, int]]:
        volumes = self._links.sum(axis=1)
        is_linked = self._links > _LINKED * np.minimum.outer(volumes, volumes)
        return [(a, b) for a, b in np.argwhere(np.triu(is_linked, 1)).tolist()]

    def lowest_density(self, first: int, second: int) -> float:
        """Return the least density on the line between two groups, as a share of that at an end."""
        start, end = (self._sums[group] / self.sizes[group] for group in (first, second))
        if not (length := (end - start) @ (end - start)):
            return np.inf
        density = np.zeros(_BINS)
        for group in (first, second):
            some = self._members[group][:: -(-self.sizes[group] // _TESTED)]
            places = (self._codes[some] - start) @ (end - start) / length
            density += np.histogram(places, _BINS, (-1, 2))[0] * self.sizes[group] / len(some)
        between = gaussian_filter1d(density, _BINS / 24)[_BINS // 3 : 2 * _BINS // 3]
        return float(between.min() / (min(between[0], between[-1]) or np.inf))

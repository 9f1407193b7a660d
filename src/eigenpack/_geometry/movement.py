"""How far each key has moved between two spaces, and which have not moved at all."""

from __future__ import annotations

from typing import NamedTuple, TypedDict

import numpy as np

from .._core.keys import Key
from .maps import Joint, best_map
from .pairs import Side, blocks

_NOISE = 1e-4  # Cells are equal within this share of their column's deviation, as in two runs.
_ROUNDING = 2e-7  # They may also differ by this share of their size, as float32's rounding does.
_KEYS_A_DIRECTION = 10  # With fewer keys, an affine map would follow the keys that moved.
_UNUSUAL = 5  # A key is listed if it moved this many times as far as the median key did.
_LEAST_LISTED = 0.01  # If the spaces need a map, a listed key has also moved at least this far.
_MOST_LISTED = 1000  # This many keys are listed. More make the result longer.


class Move(TypedDict):
    key: Key
    distance: float


class Movement(NamedTuple):
    distances: np.ndarray  # for each key, as a multiple of the second space's radius
    is_equal: np.ndarray  # for each key, whether its two vectors are the same

    @property
    def is_in_place(self) -> bool:
        """Return whether so many rows are equal that the two are compared without a map."""
        return bool(2 * self.is_equal.sum() >= len(self.is_equal))

    def furthest(self, keys: np.ndarray) -> list[Move]:
        """Return the keys that moved unusually far, furthest first."""
        bar = 0 if self.is_in_place else max(_UNUSUAL * np.median(self.distances), _LEAST_LISTED)
        order = np.argsort(-self.distances, kind="stable")[:_MOST_LISTED]
        order = order[self.distances[order] > bar]
        pairs = zip(keys[order].tolist(), self.distances[order].tolist(), strict=True)
        return [Move(key=key, distance=distance) for key, distance in pairs]


def movement_between(first: Side, second: Side, joint: Joint) -> Movement:
    """Measure each key's distance in the second space from where the first space puts it.

    The radius is the root mean square distance of the second space's rows from their mean.
    """
    radius, is_equal = np.sqrt(joint.spread / len(first)), np.zeros(len(first), bool)
    if first.width == second.width:
        noise = _NOISE * np.sqrt(joint.moments.column_squares[first.width :] / len(first))
        gaps, equal = [], []
        for old, new in (np.hsplit(block, 2) for block in blocks(first, second)):
            equal.append((np.abs(new - old) <= noise + _ROUNDING * np.abs(new)).all(axis=1))
            gaps.append(np.linalg.norm(new - old, axis=1) * ~equal[-1])
        found = Movement(np.concatenate(gaps) / radius, is_equal := np.concatenate(equal))
        if found.is_in_place:
            return found
    if len(first) >= _KEYS_A_DIRECTION * first.width:
        matrix, shift = best_map(joint, "affine")
    else:
        matrix = best_map(joint, "rigid")[0] * np.sqrt(joint.spread / joint.scatters()[0].trace())
        shift = joint.means[1] - joint.means[0] @ matrix
    both = np.vstack([matrix, -np.eye(second.width)])
    joined = blocks(first, second, label="Finding what moved")
    distances = np.concatenate([np.linalg.norm(block @ both + shift, axis=1) for block in joined])
    return Movement(distances / radius, is_equal)

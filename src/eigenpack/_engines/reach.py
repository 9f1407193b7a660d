"""How far a search through cells goes."""

from __future__ import annotations

from dataclasses import dataclass

# More hits than were measured need more rows scanned, by this power: higher is slower and surer.
_DEPTH_EXPONENT = 0.6
_FEWEST_SCANNED = 16  # rows for each hit asked, so that a long list is not just what one cell holds


@dataclass(frozen=True)
class Reach:
    """native/routing.h says how the window sets a hard query apart from an easy one."""

    share: float = 1.0  # of the rows, that a usual query scans
    k: int = 10  # what that was measured for
    window: float = 0.0
    usual: float = 1.0

    def rows(self, total: int, k: int, effort: float) -> float:
        """Only selected rows count as scanned, so a filter widens the search as far as it must."""
        rows = total * self.share
        if k > self.k:
            rows *= (k / self.k) ** _DEPTH_EXPONENT
        return effort * max(rows, _FEWEST_SCANNED * k)

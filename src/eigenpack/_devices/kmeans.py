"""Lloyd's k-means on a device."""

from __future__ import annotations

import numpy as np
import torch

from .._codec.cells import run_kmeans
from . import memory


def nearest_centres(
    points: torch.Tensor, centres: torch.Tensor, by_direction: bool
) -> torch.Tensor:
    """Return the number of each point's nearest centre, or of that at the least angle to it."""
    centres = memory.unit(centres.float()) if by_direction else centres.float()
    biases = centres.square().sum(dim=1) / 2 * (not by_direction)
    parts = memory.steps(points.device, len(points), 4 * (len(centres) + points.shape[1]))
    ranks = (torch.addmm(biases, points[part].float(), centres.T, alpha=-1) for part in parts)
    return torch.cat([each.argmin(dim=1) for each in ranks])


@run_kmeans.on_device
def _run_kmeans(
    device: torch.device,
    centres: np.ndarray,
    points: np.ndarray,
    steps: list[int],
    by_direction: bool,
) -> np.ndarray:
    parts = memory.steps(device, len(points), 2 * points[0].nbytes)
    kept = memory.sent(device, points) if len(parts) == 1 else None
    moved = memory.sent(device, centres)
    for step in steps:
        sums, labels = torch.zeros_like(moved, dtype=torch.float64), []
        for part in parts:
            some = memory.sent(device, points[part][::step]) if kept is None else kept[::step]
            labels.append(nearest_centres(some, moved, by_direction))
            # Unlike index_add_, this adds in the same order each time, so a seed gives one result.
            sums.index_put_((labels[-1],), some.double(), accumulate=True)
        sizes = torch.cat(labels).bincount(minlength=len(moved))[:, None]
        moved = torch.where(sizes > 0, (sums / sizes.clamp(min=1)).float(), moved)
    centres[:] = moved.cpu().numpy()
    return np.asarray(torch.cat(labels).cpu().numpy(), np.uint32)

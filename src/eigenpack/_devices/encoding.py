"""Encoding rows on a device. The codes are those of native/encoder.cpp and fast_codec.cpp."""

from __future__ import annotations

import numpy as np
import torch

from .._codec.codec import Codec, Encoded, encode_block
from .._codec.fast import Bodies, FastCodec, encode_block_as_bodies
from .._kernels import BASIS_UNIT, padded
from .kmeans import nearest_centres
from .memory import placed, sent, steps
from .trellis import STATES, Trellis

_MOST_STRETCH = 0.03  # A residual that is scaled further from unit length fits the levels worse.
_BASIS_ROUNDING = 1e-4  # Under this share of a squared length, nothing is outside the basis.
_WORK_BYTES = 120  # Beside a choice for each state, each direction of a row needs this many bytes.


@encode_block.on_device
def _encode_block(device: torch.device, codec: Codec, block: np.ndarray) -> Encoded:
    space, trellis = codec.space, Trellis(device, codec.arrays)
    basis, centres, scales, spread, gains = (
        sent(device, codec.arrays[name]).double()
        for name in ("basis", "centres", "centre_scales", "spread", "gains")
    )
    basis, centres, parts = basis / BASIS_UNIT, centres * scales[:, None] * spread, []
    for span in steps(
        device, len(block), (STATES + _WORK_BYTES) * trellis.coded + 32 * space.width
    ):
        rows = sent(device, block[span])
        points = placed(space, rows, basis.shape[1])
        residuals = points @ basis.T
        outside = points.square().sum(1) * (1 - _BASIS_ROUNDING) - residuals.square().sum(1)
        cells = nearest_centres(residuals, centres, "by_direction" in codec.arrays)
        residuals -= centres[cells]
        lengths = (residuals.square().sum(1) + outside.clamp(min=0)).sqrt()
        stretches = _stretches(lengths, gains) if codec.snaps else torch.ones_like(lengths)
        factors = torch.where(lengths > 1e-18, stretches / lengths, 0)
        values = (residuals[:, : trellis.coded] * factors[:, None]).T.float().contiguous()
        levels = trellis.levels(numbers := trellis.numbers(values))
        sizes = levels.norm(dim=0)
        agreements = torch.where(sizes > 0, (levels * values).sum(0) / sizes / stretches, 0)
        if space.metric == "cosine":
            lengths = torch.where((rows != 0).any(dim=1), lengths, -1)
        parts.append((cells, trellis.codes(numbers), lengths.float(), sizes, agreements.float()))
    labels, *rest = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
    return Encoded(labels.astype(np.uint32), *rest)


def _stretches(lengths: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
    """Return each length over its nearest gain, so that the code corrects the gain's rounding."""
    ratios = lengths / gains[torch.bucketize(lengths, (gains[1:] + gains[:-1]) / 2)]
    return torch.where((ratios - 1).abs() <= _MOST_STRETCH, ratios, 1)


@encode_block_as_bodies.on_device
def _encode_block_as_bodies(device: torch.device, codec: FastCodec, block: np.ndarray) -> Bodies:
    space, parts = codec.space, []
    anchors, scales, spread = (
        sent(device, codec.arrays[name]).float() for name in ("anchors", "anchor_scales", "spread")
    )
    anchors = anchors * scales[:, None]
    for span in steps(device, len(block), 32 * space.width):
        rows = sent(device, block[span])
        points = placed(space, rows, padded(space.width)).float()
        cells = nearest_centres(points, anchors * spread, "by_direction" in codec.arrays)
        residuals = points / spread - anchors[cells]
        step = (residuals.abs().amax(dim=1, keepdim=True) / 127).clamp(min=1e-30)
        body = (residuals / step).round()
        errors = ((residuals - body * step) * spread).square().sum(dim=1)
        if space.metric == "cosine":  # A negative step marks a row of zeros.
            step = torch.where((rows != 0).any(dim=1, keepdim=True), step, -step)
        parts.append((cells, torch.cat([body.char(), step.view(torch.int8)], dim=1), errors))
    labels, values, squares = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
    return Bodies(labels.astype(np.uint16), values, squares)

"""Sending arrays to a device, and sizing the work to the memory that it has."""

from __future__ import annotations

import numpy as np
import torch

from .._codec.space import Space

_WITHOUT_GPU = 2**28  # PyTorch's CPU device is taken to have this many bytes free.
_WORK_SHARE = 1 / 8  # One step's largest tensor takes this share of them. More risks running out.
_MOST_WORK = 2**32  # It takes at most this many bytes. More would be no faster.


def free_bytes(device: torch.device) -> int:
    """Return the bytes that new tensors can take, including those that PyTorch holds unused."""
    if device.type != "cuda":
        return _WITHOUT_GPU
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)


def steps(device: torch.device, count: int, item_bytes: int) -> list[slice]:
    """Split `count` items into slices that the device can work on, at `item_bytes` for each."""
    size = max(1, int(min(_WORK_SHARE * free_bytes(device), _MOST_WORK)) // max(item_bytes, 1))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def sent(device: torch.device, values: np.ndarray) -> torch.Tensor:
    """Return a copy of an array on the device. PyTorch can do little with wide unsigned types."""
    is_wide_unsigned = values.dtype.kind == "u" and values.itemsize > 1
    values = np.ascontiguousarray(values, np.float64 if is_wide_unsigned else None)
    return torch.tensor(values, device=device)


def unit(rows: torch.Tensor) -> torch.Tensor:
    """Return the rows at unit length. A row of zeros stays as it is."""
    lengths = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows / torch.where(lengths > 0, lengths, 1)


def placed(space: Space, rows: torch.Tensor, width: int) -> torch.Tensor:
    """Return the rows as `Space.place` does, but in float64, and padded with zeros to `width`."""
    rows = unit(rows.double()) if space.metric == "cosine" else rows.double()
    points = (rows - sent(rows.device, space.mean)) / space.scale
    return torch.nn.functional.pad(points, (0, width - space.width))

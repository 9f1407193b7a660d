"""Choosing a PyTorch device by name, and saying when its memory is full."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .accepted import DeviceLike
from .errors import InputError, require_extra

if TYPE_CHECKING:
    import torch


def torch_device(name: DeviceLike) -> torch.device:
    """Return the named device, or raise InputError. "auto" means a CUDA GPU if there is one."""
    require_extra("neural", "torch")
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(
            f"device is {name!r}; expected one such as 'cpu', 'cuda', 'cuda:1' or 'auto'."
        ) from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is {name!r}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use 'cpu'."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError(f"device is {name!r}, but PyTorch sees no Apple GPU. Use 'cpu'.")
    return device


@contextmanager
def naming_a_full_device(device: DeviceLike) -> Iterator[None]:
    """Turn PyTorch's error for a device without memory into a MemoryError that has the remedy."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise MemoryError(
            f"The device {str(device)!r} ran out of memory. Free what other programs or indexes "
            "hold there, or use the device 'cpu'."
        ) from None

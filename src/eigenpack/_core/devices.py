"""PyTorch's devices, by name."""

from typing import Any

from .errors import InputError, require_extra


def torch_device(name: Any) -> Any:
    """With "auto", a GPU if there is one."""
    require_extra("neural", "torch")
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(
            f"device is {name!r}; expected 'cpu', 'cuda', 'cuda:N' or 'auto'."
        ) from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is {name!r}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use 'cpu'."
        )
    return device

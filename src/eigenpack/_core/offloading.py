"""Running some functions on a GPU, without their callers having to know.

A function that is marked `offloadable` runs as it is written. Within `using(device)`, the version
that the back end in `_devices` has given it runs in its place.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from importlib import import_module
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec, TypeVar

from .accepted import DeviceLike
from .devices import naming_a_full_device, torch_device
from .errors import InputError
from .guard import guarded

if TYPE_CHECKING:
    import torch

P = ParamSpec("P")
T = TypeVar("T")
_device = ContextVar["torch.device | None"]("device", default=None)


class offloadable(Generic[P, T]):
    def __init__(self, function: Callable[P, T]) -> None:
        self._on_cpu = function
        functools.update_wrapper(self, function)

    def on_device(
        self, function: Callable[Concatenate[torch.device, P], T]
    ) -> Callable[Concatenate[torch.device, P], T]:
        """Take `function` as the version for a device, which it is given as its first argument."""
        self._on_device = function
        return function

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> T:
        if (device := _device.get()) is None:
            return self._on_cpu(*arguments, **options)
        with naming_a_full_device(device):
            return self._on_device(device, *arguments, **options)

    def bound(self) -> Callable[P, T]:
        """Return a function that keeps to the present device, even on a Dask worker."""
        device = _device.get()
        return self if device is None else functools.partial(_call_on, device, self)

    def __reduce__(self) -> str:
        return self._on_cpu.__name__  # It is pickled by name, as a function is.


def _call_on(
    device: torch.device, function: Callable[P, T], *arguments: P.args, **options: P.kwargs
) -> T:
    with using(device):
        return function(*arguments, **options)


def device_named(name: DeviceLike) -> torch.device | None:
    """Return the device for the back end, or None for "cpu", which means our native code.

    `torch.device("cpu")` runs the back end itself on the CPU, which is how it is tested.
    """
    if isinstance(name, str) and name == "cpu":
        return None
    if str(name).startswith("mps"):
        raise InputError(f"device is {name!r}, which has no float64; this needs it. Use 'cpu'.")
    if isinstance(name, str) and name == "auto" and not _has_gpu():
        return None
    if (device := torch_device(name)).type not in ("cpu", "cuda"):
        raise InputError(f"device is {name!r}; expected 'cpu', 'cuda', 'cuda:N' or 'auto'.")
    return import_module("torch").empty(0, device=device).device  # This has the GPU's number.


def _has_gpu() -> bool:
    try:
        return bool(import_module("torch").cuda.is_available())
    except ModuleNotFoundError:
        return False


@guarded
def using(name: DeviceLike) -> Generator[None, None, None]:
    """Within the block, this thread's offloadable functions run on that device."""
    if (device := device_named(name)) is not None:
        import_module(".._devices", __package__)
    before = _device.get()
    try:
        _device.set(device)
        yield
    finally:
        _device.set(before)


def using_if_given(device: torch.device | None) -> AbstractContextManager[None]:
    return nullcontext() if device is None else using(device)

"""Choosing between ONNX Runtime and PyTorch to run a model, and keeping both safe across a fork."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Generic, TypeVar

from .._core.accepted import DeviceLike
from .._core.devices import torch_device
from .._core.errors import InputError, how_to_install, one_of, require_extra
from .._core.system import GPU_DRIVERS, on_fork
from .model_files import NeedsPyTorch, settings_in

T = TypeVar("T")
BACKENDS = ("auto", "onnx", "torch")
_ONNX_MODULES = ("onnxruntime", "onnx", "tokenizers")


def _has(*modules: str) -> bool:
    return all(map(importlib.util.find_spec, modules))


def tries_onnx(backend: str, device: DeviceLike) -> bool:
    """Return whether ONNX Runtime comes first. Raise an error if the backend is not installed."""
    is_cpu = str(device) in ("auto", "cpu")
    if one_of("backend", backend, BACKENDS) == "onnx" and not is_cpu:
        raise InputError(f"device is {device!r}, but the backend 'onnx' runs on the CPU.")
    if backend == "onnx" or (backend == "auto" and is_cpu and not _has("sentence_transformers")):
        require_extra("text", *_ONNX_MODULES)
        return True
    require_extra("neural", "sentence_transformers")
    if backend == "torch" or not is_cpu or not _has(*_ONNX_MODULES):
        return False
    # Only a machine with a GPU's driver is worth the seconds that PyTorch takes to load.
    return not any(map(os.path.exists, GPU_DRIVERS)) or torch_device(device).type == "cpu"


def by_onnx(name: str, folder: Path, backend: str, load: Callable[[], T]) -> T | None:
    """Return what `load` does, or None if PyTorch is to run the model after all."""
    has_choice = backend == "auto" and _has("sentence_transformers")
    config = settings_in(folder / "config.json")
    is_rounded = config.get("dtype", config.get("torch_dtype")) in ("float16", "bfloat16")
    has_weights = any(folder.glob("*.safetensors"))
    if (
        has_choice and is_rounded and has_weights
    ):  # PyTorch computes in that type, and we would not.
        return None
    try:
        return load()
    except NeedsPyTorch as reason:
        if has_choice:
            return None
        message = f"{name} cannot be run by ONNX Runtime, because {reason}."
    if backend == "onnx":
        raise InputError(f"{message} Use the backend 'torch', from the extra 'neural'.")
    raise ModuleNotFoundError(
        f"{message} It needs PyTorch. {how_to_install('neural')}",
        name="sentence_transformers",
    )


class Loaded(Generic[T]):
    """The last few models that were loaded. A forked child, which lacks their threads, has none."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._held: dict[Hashable, T] = {}
        on_fork(after_in_child=self._abandon)

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        if (found := self._held.get(key)) is not None:
            return found
        with self._lock:
            if (found := self._held.get(key)) is None:
                found = load()
                self._held = dict([*self._held.items(), (key, found)][-self._most :])
        return found

    def _abandon(self) -> None:
        # Freeing a session would wait for its threads for ever, so the child never frees one.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._held))
        self._held, self._lock = {}, threading.Lock()


_process_with_threads: list[int] = []  # This has the process in which PyTorch first ran for us.


def before_pytorch_runs() -> None:
    """Keep PyTorch to one thread in a forked child, where it would wait for its parent's."""
    if not _process_with_threads:
        _process_with_threads.append(os.getpid())
    elif _process_with_threads[0] != os.getpid():
        sys.modules["torch"].set_num_threads(1)


_locks = weakref.WeakKeyDictionary[object, threading.Lock]()
on_fork(after_in_child=_locks.clear)


def lock_of(network: object) -> threading.Lock:
    """Return the lock of a PyTorch model, whose tokenizer's settings change with each call."""
    return _locks.setdefault(network, threading.Lock())

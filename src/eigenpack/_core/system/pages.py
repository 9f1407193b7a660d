"""Mapped memory as a NumPy array."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import numpy as np


class _Pages:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),  # True makes the arrays read-only.
            "shape": (size,),
            "typestr": "|u1",
        }


def bytes_at(address: int, size: int, unmap: Callable[[], object]) -> np.ndarray:
    """Return read-only bytes, and call `unmap` once no array refers to them."""
    pages = _Pages(address, size)
    # Another thread may still be searching while the interpreter exits.
    weakref.finalize(pages, unmap).atexit = False
    return np.asarray(pages)

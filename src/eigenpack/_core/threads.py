"""How many threads native code runs on."""

import functools
import os

from .errors import InputError


@functools.cache
def thread_count() -> int:
    """EIGENPACK_THREADS, or else the cores that this process may use."""
    setting = os.environ.get("EIGENPACK_THREADS")
    if setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"EIGENPACK_THREADS is {setting!r}; expected a whole number above 0.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

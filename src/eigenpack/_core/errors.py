"""The errors and notices that users see, and the checks of plain arguments."""

from __future__ import annotations

import importlib.util
import inspect
import numbers
import os
import warnings
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from itertools import islice

from .guard import Guard

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class InputError(ValueError):
    """The data or an argument cannot be used as given."""


class FormatError(ValueError):
    """A saved file is cut short, is damaged, is not eigenpack's, or is newer than this version."""


class Notice(UserWarning):
    """Something was handled in a way that the user should know about.

    Every warning of eigenpack's is of this class, so that one filter covers them all:
    `warnings.simplefilter("ignore", eigenpack.Notice)`.
    """


_quiet = ContextVar[list[str] | None]("quiet", default=None)


class _Quiet(Guard[list[str]]):
    def __init__(self) -> None:
        self._before = _quiet.get()

    def acquire(self) -> list[str]:
        _quiet.set(held := list[str]())
        return held

    def release(self) -> None:
        _quiet.set(self._before)


def quietly() -> Guard[list[str]]:
    """Return a context manager that collects this thread's notices in a list, unshown.

    Use it for internal work, whose notices would not be about the user's own data or index, and for
    work on a Dask worker.
    """
    return _Quiet()


def notify(message: str) -> None:
    """Issue a `Notice`, attributed to the innermost caller that is outside this package."""
    if (held := _quiet.get()) is not None:
        return held.append(message)
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Notice, stacklevel=level)


def listing(things: Iterable[object], limit: int = 5) -> str:
    """Return the reprs of the first `limit` of `things`, joined by commas, for a message."""
    first = islice(things, limit + 1)
    shown = [thing.item() if hasattr(thing, "item") else thing for thing in first]
    return ", ".join(map(repr, shown[:limit])) + (", ..." if len(shown) > limit else "")


def require_extra(extra: str, *modules: str) -> None:
    """Raise ModuleNotFoundError, naming the extra to install, if any of `modules` is missing.

    If a job needs several extras, `extra` has their names with commas between, as pip takes them.
    """
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(
                f"This needs the module {module}. {how_to_install(extra)}", name=module
            )


def how_to_install(extra: str) -> str:
    return (
        f'Run pip install ".[{extra}]" in eigenpack\'s clone, or put [{extra}] after the name of '
        "its wheel."
    )


def require_package(module: str, package: str, what: object) -> None:
    """Raise ModuleNotFoundError, naming `package`, if the `module` that reads `what` is missing."""
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"Reading {what} needs {module}. Install it with: pip install {package}", name=module
        )


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is in `choices`, or raise InputError about the argument `name`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; expected one of {listing(choices, 30)}.")
    return value


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """Return `value` as an int from `least` to `most`, or raise InputError about `name`."""
    if type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool)):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} is {value!r}; expected a whole number {span}.")


def positive(name: str, value: object) -> float:
    """Return `value` as a float above 0, or raise InputError about the argument `name`."""
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        raise InputError(f"{name} is {value!r}; expected a number above 0.")
    return float(value)

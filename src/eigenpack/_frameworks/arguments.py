"""Checking the arguments of the LangChain and LlamaIndex stores, and their dependencies."""

from __future__ import annotations

import importlib.util
import numbers
from collections.abc import Iterable, Mapping

from .. import InputError


def require_framework(extra: str, module: str) -> None:
    """Raise ModuleNotFoundError, naming the extra to install, if `module` is missing."""
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f'This needs the module {module}. Run pip install ".[{extra}]" in eigenpack\'s clone, '
            f"or put [{extra}] after the name of its wheel.",
            name=module,
        )


def refuse_unknown(call: str, arguments: Mapping[str, object], advice: str) -> None:
    """Raise InputError if any of the unsupported keyword `arguments` is not None.

    The message names the method `call`, and ends with `advice`.
    """
    if names := ", ".join(repr(name) for name, value in arguments.items() if value is not None):
        raise InputError(f"{call} was given {names}, which it cannot obey. {advice}")


def as_count(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} is {value!r}; expected a whole number of at least {least}.")
    return int(value)


def as_share(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} is {value!r}; expected a number from 0 to 1.")
    return float(value)


def as_ids(ids: Iterable[object]) -> list[str]:
    """Return the ids as strings. A lone string counts as one id, and not as a list of letters."""
    if isinstance(ids, str):
        return [ids]
    return [each if isinstance(each, str) else str(each) for each in ids]

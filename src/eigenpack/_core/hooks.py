"""The one way by which a lower folder calls a higher one. The package's root fills it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .files import PathLike
    from .model import Model
    from .vectors import Vectors


class Hooks:
    """Each function imports its folder when it is first called."""

    load: Callable[[PathLike], object]  # opens a saved file of any kind
    embed: Callable[[Iterable[str], Model, bool], Vectors]  # as queries, if that is true


hooks = Hooks()

"""The names of a table's columns, which a saved thing keeps so that later tables line up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .container import Arrays
from .vectors import Vectors, same_rows


def names_to_arrays(names: Sequence[str] | None) -> Arrays:
    """An array, and not a part of the header, since there may be very many."""
    if not names:
        return {}
    return {"feature_names": np.frombuffer("\0".join(names).encode(), np.uint8)}


def names_from_arrays(arrays: Arrays) -> list[str] | None:
    if "feature_names" not in arrays:
        return None
    return arrays["feature_names"].tobytes().decode().split("\0")


def in_order_of(known: list[str] | None, vectors: Vectors) -> Vectors:
    """Columns with the known names, in any letter case, are put in the known order. Any others
    are taken by position, since tools name the coordinates of one embedding differently."""
    if not known or not vectors.origin.features or vectors.origin.features == known:
        return vectors
    for spell in (str, str.casefold):
        place = {spell(name): column for column, name in enumerate(vectors.origin.features)}
        if sorted(place) == sorted(map(spell, known)):
            columns = [place[spell(name)] for name in known]
            ordered = same_rows(vectors, vectors.matrix[:, columns], vectors.model)
            ordered.origin.features = known
            return ordered
    return vectors

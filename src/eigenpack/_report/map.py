"""A map of a fair sample, with each point's true neighbours."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .._core.accepted import Json
from .._core.blocks import sample_rows
from .._core.errors import InputError
from .._core.results import share, short
from .._core.vectors import Vectors
from .._geometry.neighbours import Neighbours
from .._geometry.pairs import Side, blocks
from .._io.naming import find_column
from .._linear.moments import block_moments
from .._linear.solvers import signed
from .charts import numbers
from .page import Section

POINTS, _COLUMNS = 3000, 20  # on the map, and to colour it by: more make the page larger and slower
# Colours that can be told apart; and up to how many classes all are shown even so.
_CLASSES, _ALL_CLASSES = 9, 12
_PLANE_VALUES = 2**23  # that the plane is fitted on: more steady it, and take longer


@dataclass(frozen=True)
class Plane:
    """The two leading principal directions. It is linear, so what is parallel stays so."""

    mean: np.ndarray
    axes: np.ndarray
    unit: bool
    kept: float

    @classmethod
    def of(cls, side: Side, metric: str) -> Plane:
        unit = metric == "cosine"
        moments = block_moments(
            side[sample_rows(len(side), _PLANE_VALUES // side.width)].values(unit)
        )
        squares, axes = moments.axes()
        two = np.zeros((2, side.width))
        two[: side.width] = signed(axes[:2])
        return cls(moments.mean, two, unit, float(squares[:2].sum() / (squares.sum() or 1)))

    def place(self, side: Side) -> np.ndarray:
        return np.concatenate(
            [(block - self.mean) @ self.axes.T for block in blocks(side, unit=self.unit)]
        )


def colour_columns(vectors: Vectors, first: str | None) -> list[str]:
    """Those that can colour points, with the one that was asked for first."""
    table = vectors.metadata
    names = (
        []
        if table is None
        else [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    )
    if first is None:
        return names
    if not names:
        raise InputError(
            f"color names the column {first!r}, and the vectors have no metadata to colour by."
        )
    return list(dict.fromkeys([find_column("The metadata", first, names), *names]))


def map_section(
    near: Neighbours, plane: Plane, columns: list[str], chosen: bool, codes: bool
) -> Section:
    """The sample's points come first, and then those that are only some point's neighbour."""
    side, metric = near.side, near.truth.space.metric
    shown = np.concatenate([near.asked, np.setdiff1d(near.places, near.asked)])
    number = np.empty(len(side), int)
    number[shown] = np.arange(len(shown))
    points, table = plane.place(side[shown]), side.vectors.metadata
    values = {name: table[name].take(near.asked).to_pylist() for name in columns[:_COLUMNS]}  # type: ignore[index]
    colours = [
        _colouring(name, column, forced=chosen and name == columns[0])
        for name, column in values.items()
    ]
    names = [short(key) for key in side[shown].keys().tolist()]
    texts = [
        name
        for name, colour in zip(values, colours, strict=True)
        if colour is None and isinstance(values[name][0], str)
    ]
    if texts and isinstance(
        side[:1].keys().item(), int
    ):  # a number says little, so show the text too
        captions = table[texts[0]].take(shown).to_pylist()  # type: ignore[index]
        names = [
            short(f"{name}: {caption or ''}") for name, caption in zip(names, captions, strict=True)
        ]
    some = (
        f"All {len(side):,} rows"
        if len(near.asked) == len(side)
        else f"A random {len(near.asked):,} of the {len(side):,} rows"
    )
    return Section(
        "Map",
        [],
        f"{some}{', as the model embeds them' * codes}. The axes are the two leading principal "
        f"directions, which hold {share(plane.kept)} of the {'embedded ' * codes}rows' variance. "
        "Points that look close may not be: choose one to see its true neighbours among all.",
        map={
            "keys": names,
            "x": numbers(points[:, 0], 4),
            "y": numbers(points[:, 1], 4),
            "neighbours": number[near.places].tolist(),
            "scores": [numbers(row, 3) for row in near.scores],
            "measure": "distance" if metric == "euclidean" else metric,
            "colours": sorted(
                filter(None, colours), key=lambda each: not chosen and "classes" not in each
            ),
        },
    )


def _colouring(name: str, values: list[Json], forced: bool) -> dict[str, Json] | None:
    """A scale for numbers; the commonest classes for the rest, unless nearly all values differ."""
    values = [None if value != value else value for value in values]
    counts = Counter(value for value in values if value is not None)
    if len(counts) > _ALL_CLASSES and all(isinstance(value, int | float) for value in counts):
        return {
            "name": short(name),
            "values": numbers([np.nan if v is None else v for v in values]),
        }
    if not forced and not 2 <= len(counts) <= min(len(values) - 1, max(_CLASSES, len(values) // 2)):
        return None
    top = [
        value for value, _ in counts.most_common(None if len(counts) <= _ALL_CLASSES else _CLASSES)
    ]
    number = {value: place for place, value in enumerate(sorted(top))}
    return {
        "name": short(name),
        "classes": [short(value, 24) for value in number],
        "values": [number.get(value, -1) for value in values],
    }

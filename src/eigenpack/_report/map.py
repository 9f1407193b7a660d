"""The report's map: a random sample of rows, whose neighbours the reader can follow."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.spatial.distance import cdist

from .._core.accepted import Json
from .._core.errors import InputError
from .._core.results import percent, short
from .._core.vectors import Vectors
from .._geometry.neighbours import Neighbours, neighbours
from .._geometry.pairs import Side
from .._io.naming import find_column
from .cards import Faces, opening
from .charts import numbers
from .layouts import MapLayout, isolated, neighbours_kept
from .page import NEIGHBOURS, Section
from .subject import Regions

POINTS = 3000  # The map draws this many rows. More make the page larger and slower.
_COLUMNS = 20  # This many columns are tried as colours. More make the page larger.
PICTURED_POINTS = 1000  # With images it draws this many, so that their neighbours have pictures.
MOST_PICTURES = 12_000  # The page holds this many pictures. More make it larger.
_ALL_ROWS = 18  # Up to this many times POINTS, the page holds every row. More make it larger.
_LONGEST_CAPTION = 90  # A row's text is cut to this many characters. More make the page larger.
_REGIONS = 60  # This many topics may be named on the map. More would not fit.
_FEWEST_NAMED = 3  # A topic is named if this many of its rows are drawn.
_CLASSES = 9  # The commonest classes get a colour each. More colours are hard to tell apart.
_ALL_CLASSES = 12  # Even so, all classes are coloured if there are no more than this.
_LONGEST_KEY = 2000  # Keys are cut to this many characters. Longer ones would swell the page.


def colour_columns(vectors: Vectors, first: str | None) -> list[str]:
    """Return the metadata columns that can colour points, starting with `first` if it is given."""
    fields = [] if vectors.metadata is None else vectors.metadata.schema
    names = [field.name for field in fields if not pa.types.is_nested(field.type)]
    if first is None:
        return names
    if not names:
        raise InputError(
            f"color names the column {first!r}, and the vectors have no metadata to colour by."
        )
    return list(dict.fromkeys([find_column("The metadata", first, names), *names]))


class Dress(NamedTuple):
    """All that the map shows of its rows, other than their places."""

    columns: list[str]  # the metadata that may colour the points
    is_chosen: bool  # whether the first of those was asked for
    space: str  # what the caption calls the vectors, such as "the model's codes"
    faces: Faces
    regions: Regions | None
    linked: np.ndarray  # the rows to which other sections lead


def map_section(near: Neighbours, layout: MapLayout, dress: Dress) -> Section:
    """Return the section that plots the query rows of `near` in two dimensions.

    The page lists the drawn points first, and then rows that are not drawn. The neighbours of an
    undrawn row are found among the page's rows, so that every link leads somewhere.
    """
    space, regions = dress.space, dress.regions
    side, metric, drawn = near.side, near.truth.space.metric, len(near.asked)
    whole = len(side) <= _ALL_ROWS * POINTS
    others = np.setdiff1d(np.arange(len(side)) if whole else near.places, near.asked)
    shown = np.concatenate([near.asked, others])
    number = np.empty(len(side), int)
    number[shown] = np.arange(len(shown))
    places, scores = number[near.places].tolist(), list(near.scores)
    if len(others):
        undrawn = np.arange(drawn, len(shown))
        further = neighbours(isolated(side[shown]), metric, undrawn, NEIGHBOURS)
        places, scores = places + further.places.tolist(), scores + list(further.scores)
    points = layout.place(side[shown])
    kept, k = neighbours_kept(side[near.asked], points[:drawn], metric)
    colours, captions = colourings(side[shown], dress.columns, dress.is_chosen, drawn)
    if regions:
        topics = regions.labels[shown].tolist()
        by_topic = {"name": "topic", "classes": regions.names, "values": topics, "named": True}
        is_first = regions.colour_first and not dress.is_chosen
        colours.insert(0 if is_first else len(colours), by_topic | {"coloured": len(regions.names)})
    pictures = None
    if dress.faces.pictures:
        around = near.places[number[dress.linked]].ravel()
        wanted = dict.fromkeys(np.concatenate([dress.linked, around, shown]).tolist())
        rows = np.array(list(wanted)[:MOST_PICTURES])
        pictures = dict(zip(number[rows].tolist(), dress.faces.pictures.of(rows), strict=True))
    some = f"All {drawn:,} rows" if drawn == len(side) else f"{drawn:,} of the {len(side):,} rows"
    return Section(
        "Map",
        [],
        f"{some}, as {space}. {layout.meaning} It keeps {percent(kept)} of each point's {k} "
        "nearest among those drawn. Choose a point to see its nearest among all the rows, in that "
        "space.",
        map={
            "keys": [key[:_LONGEST_KEY] for key in map(str, side[shown].keys().tolist())],
            "captions": dress.faces.texts(shown, _LONGEST_CAPTION) or captions,
            "pictures": pictures,
            "points": {row: int(number[row]) for row in dress.linked.tolist()},
            "regions": _named_places(regions, near.asked, points[:drawn]) if regions else [],
            "drawn": drawn,
            "whole": len(shown) == len(side),
            "x": numbers(points[:, 0], 4),
            "y": numbers(points[:, 1], 4),
            "axes": layout.axes_names,
            "neighbours": places,
            "scores": [numbers(row, 3) for row in scores],
            "measure": f"{'distance' if metric == 'euclidean' else metric} among {space}",
            "colours": colours,
        },
    )


def _named_places(regions: Regions, rows: np.ndarray, points: np.ndarray) -> list[dict[str, Json]]:
    """Return each topic's name with the place where its points are densest, largest topic first."""
    places = []
    for topic, name in enumerate(regions.names[:_REGIONS]):
        if len(own := points[regions.labels[rows] == topic]) >= _FEWEST_NAMED:
            radii = np.median(cdist(own, own), axis=1)
            x, y = numbers(own[radii.argmin()], 4)
            places.append({"name": name, "x": x, "y": y})
    return places


def colourings(
    side: Side, columns: list[str], chosen: bool, drawn: int
) -> tuple[list[dict[str, Json]], list[str] | None]:
    """Return a colouring for each suitable metadata column, and the rows' captions or None.

    Only the first `drawn` rows decide whether a column is suitable. If `chosen` is True, the first
    of `columns` is used regardless. Captions come from a column of text, and are given only if the
    keys are integers, which tell the reader little.
    """
    table, colours, texts = side.vectors.metadata, [], list[str]()
    for name in columns[:_COLUMNS] if table is not None else ():
        values = table[name].take(side.rows).to_pylist()  # type: ignore[index]
        if colour := _colouring(name, values, drawn, forced=chosen and name == columns[0]):
            colours.append(colour)
        elif isinstance(values[0], str) and not texts and side[:1].keys().dtype != object:
            texts = [opening(value or "", _LONGEST_CAPTION) for value in values]
    return sorted(colours, key=lambda each: not chosen and "classes" not in each), texts or None


def _colouring(name: str, values: list[Json], drawn: int, forced: bool) -> dict[str, Json] | None:
    """Return a colouring for one column: continuous if it has many numbers, or else by class.

    The choice is made from the first `drawn` values. Return None if a colouring by class would have
    only one class or too many, unless `forced` is True.
    """
    values = [None if value != value else value for value in values]
    counts = Counter(value for value in values[:drawn] if value is not None)
    if len(counts) > _ALL_CLASSES and all(isinstance(value, int | float) for value in counts):
        scale = numbers([np.nan if value is None else value for value in values])
        return {"name": short(name), "values": scale}
    if not forced and not 2 <= len(counts) <= min(drawn - 1, max(_CLASSES, drawn // 2)):
        return None
    coloured = len(counts) if len(counts) <= _ALL_CLASSES else _CLASSES
    top = [value for value, _ in counts.most_common(coloured)]
    rest = dict.fromkeys(value for value in values if value is not None and value not in top)
    number = {value: place for place, value in enumerate([*sorted(top), *rest])}
    return {
        "name": short(name),
        "classes": [short(value, 24) for value in number],
        "coloured": coloured,
        "values": [number.get(value, -1) for value in values],
    }

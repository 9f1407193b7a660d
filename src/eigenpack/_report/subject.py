"""What a report is about: its sections, and the rows for its map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.vectors import Vectors
from .cards import Faces
from .layouts import Plane
from .page import Section


class Regions(NamedTuple):
    """The topics by which the map is named."""

    labels: np.ndarray  # each row's topic, or -1 if it was not sought
    names: list[str]
    colour_first: bool = False


@dataclass(frozen=True)
class Subject:
    """A Subject holds the sections for one kind of input, and any vectors to draw on the map."""

    title: str
    sections: list[Section]
    vectors: Vectors | None = None
    metric: str = "cosine"
    described: bool = False  # whether to add the spectrum, topics and findings of those vectors
    space: str = "the given vectors"  # the phrase by which the map's text names those vectors
    plane: Plane | None = None  # the map's axes, if the vectors have their own
    faces: Faces | None = None  # the rows' texts and pictures, if those vectors lack them
    regions: Regions | None = None
    colour: str | None = None  # the column that colours the map, unless the user names another
    layout: str = "pca"  # the map's layout, unless the user names another

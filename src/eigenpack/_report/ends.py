"""The section that shows the texts or images at both ends of each principal component."""

from __future__ import annotations

import numpy as np

from .._core.blocks import sample_rows, take
from .._core.results import percent
from .._core.vectors import Vectors
from .._linear.ends import end_places
from .._linear.pca import PCA
from .cards import Card, Faces
from .page import Section

_COMPONENTS = 9  # This many components are shown. More make the page longer.
_SAMPLE = 200_000  # The ends are sought among this many rows. More are slower.


def ends_section(pca: PCA, codes: Vectors, faces: Faces) -> list[Section]:
    """Return a list with the section, which is empty unless the rows are texts or images."""
    rows = sample_rows(len(codes), _SAMPLE)
    if not (faces.pictures or faces.texts(rows[:1])):
        return []
    cards, values = [], take(codes.matrix, rows)[:, :_COMPONENTS]
    for number, (axis, share) in enumerate(zip(values.T, pca.summary_.shares, strict=False)):
        lowest, highest = end_places(axis, 4 if faces.pictures else 3)
        notes = ["lowest"] * len(lowest) + ["highest"] * len(highest)
        items = faces.items(rows[np.concatenate([lowest, highest])], notes)
        cards.append(Card(f"pc{number + 1}", f"It holds {percent(share)}.", items))
    text = "A component runs from its lowest rows to its highest. What parts them is what it means."
    return [Section("The ends of each component", [], text, cards=cards)]

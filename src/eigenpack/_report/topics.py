"""The report's section on topics, and the names of the map's regions."""

from __future__ import annotations

import numpy as np

from .._core.blocks import sample_rows
from .._core.results import percent
from .._core.vectors import at_rows
from .._understanding.given import Given
from .._understanding.topics import Topics, topic_name, topics_of
from .cards import Card, Faces
from .page import Section
from .subject import Regions

_FEWEST = 50  # Topics are not sought among fewer rows, unless they were asked for.
_SAMPLE = 30_000  # They are then sought among this many rows. More are steadier, and slower.
_CARDS = 60  # This many topics get a card. More swell the page.
_NAMED = 3  # The finding names this many topics.


def topic_section(found: Topics, faces: Faces) -> tuple[Section, list[str]]:
    """Return a section with a card for each topic, and the topics' names."""
    names = [topic_name(row.topic, row.words, row.examples) for row in found.rows]
    count = 4 if faces.pictures else 3
    cards = [
        Card(
            name,
            f"{percent(row.share)} of the rows. {', '.join(row.words[3:])}",
            faces.items(faces.rows_of(row.examples[:count])),
            colour=row.topic,
        )
        for name, row in zip(names[:_CARDS], found.rows, strict=False)
    ]
    largest = [
        f"“{name}” ({percent(row.share)})" for name, row in zip(names, found.rows, strict=True)
    ]
    is_named = len(names) > 1 and names[0] != topic_name(0, (), ())
    findings = [f"The largest topics are {'; '.join(largest[:_NAMED])}."] if is_named else []
    text = "A topic is a group of neighbours. Choose one of its examples to see it on the map."
    tables = found.__eigenpack_shown__().tables
    return Section("Topics", findings, text, cards=cards, downloads=tables), names


def sought_topics(given: Given, faces: Faces, drawn: np.ndarray) -> tuple[Section, Regions | None]:
    """Find the topics of a sample that includes the rows `drawn`, for a report on something else.

    The section has cards only if the rows have texts or pictures to show.
    """
    if len(given.vectors) < _FEWEST:
        return Section(""), None
    rows = np.union1d(sample_rows(len(given.vectors), _SAMPLE), drawn)
    is_all = len(rows) == len(given.vectors)
    found = topics_of(given if is_all else Given(at_rows(given.vectors, rows), given.metric))
    if len(found.rows) == 1:
        return Section(""), None
    section, names = topic_section(found, faces)
    section.findings.insert(0, f"The rows fall into {len(names):,} topics.")
    section.findings[:] = [" ".join(section.findings)]
    labels = np.full(len(given.vectors), -1)
    labels[rows] = found.labels
    has_faces = faces.pictures or faces.texts(rows[:1])
    return section if has_faces else Section("", section.findings), Regions(labels, names)

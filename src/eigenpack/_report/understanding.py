"""The reports on the results of `topics`, `audit`, `drift` and `coreset`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .._core.accepted import Json
from .._core.blocks import sample_rows, take
from .._core.keys import Key
from .._core.results import percent, short
from .._core.vectors import Vectors
from .._io.naming import unused_name
from .._understanding.coreset import Coreset
from .._understanding.drift import SIDES, Drift
from .._understanding.faults import Audit
from .._understanding.finding import Finding
from .._understanding.topics import Topics
from .cards import Card, Faces
from .charts import chart, label, numbers
from .page import Section
from .subject import Regions, Subject
from .topics import topic_section

_CARDS = 48  # This many rows of each list get a card. More swell the page.
_SAMPLE = 2000  # This many rows give a column's usual value.
_LEADS_ON = "Choose a row to see it on the map, with its neighbours."


def finding_subject(found: Finding) -> Subject:
    shown = found.__eigenpack_shown__()
    vectors, opening = shown.given.vectors, [Section("", shown.lines)]
    faces = Faces(shown.given.unscaled or vectors)
    space = "the standardised rows" if shown.given.unscaled else Subject.space
    subject = Subject(
        "", opening, vectors, shown.given.metric, space=space, faces=faces, layout="neighbors"
    )
    if isinstance(found, Topics):
        section, names = topic_section(found, faces)
        regions = Regions(found.labels, names, colour_first=True)
        return replace(subject, title="Topics", sections=[*opening, section], regions=regions)
    if isinstance(found, Audit):
        return _audit(found, subject, faces)
    if isinstance(found, Drift):
        return _drift(found, subject, faces)
    assert isinstance(found, Coreset)
    return _coreset(found, subject, faces)


def _with_column(subject: Subject, vectors: Vectors, name: str, values: pa.Array) -> Subject:
    """Return the subject, with its map coloured by one more column."""
    changed, table = copy.copy(vectors), vectors.metadata
    if table is None:
        changed.metadata = pa.table({name: values})
    elif name not in table.column_names or table[name].to_pylist() != values.to_pylist():
        name = unused_name(name, table.column_names)
        changed.metadata = table.add_column(0, name, values)
    return replace(subject, vectors=changed, colour=name)


def _audit(found: Audit, subject: Subject, faces: Faces) -> Subject:
    shown = found.__eigenpack_shown__()
    classes, tables = shown.classes, {t.sheet.name: t for t in shown.tables if t.sheet}

    def card(title: str, text: str, keys: Sequence[Json]) -> Card:
        rows = faces.rows_of(keys)
        known = classes.numbers[rows].tolist() if classes else []
        notes = [short(classes.names[n], 24) if classes and n >= 0 else "" for n in known]
        return Card(title, text, faces.items(rows, notes), is_about_first=True)

    def doubt(row: Mapping[str, Json]) -> Card:
        title = f"Labelled “{short(row['label'], 30)}”, likelier “{short(row['likelier'], 30)}”"
        text = f"The chance that it is wrong is {percent(row['chance'])}. Its nearest rows follow."
        return card(title, text, [row["key"], *row["neighbors"]])

    odd_columns = _odd_columns(faces.vectors)

    def outlier(row: Mapping[str, Json]) -> Card:
        text = (
            f"It is {row['distance']:.2g} times as far from its neighbours as usual, and a PCA "
            f"leaves {row['residual']:.2g} times as much of it. {odd_columns(row['key'])}"
            "Its nearest rows follow."
        )
        return card(f"Outlier “{short(row['key'], 40)}”", text, [row["key"], *row["neighbors"]])

    def likeness(row: Mapping[str, Json]) -> str:
        return f"They are {row['distance']:.3g} apart." if row["distance"] else "They are equal."

    def duplicate(row: Mapping[str, Json]) -> Card:
        return card(f"A copy of “{short(row['of'], 40)}”", likeness(row), [row["key"], row["of"]])

    others = shown.other and Faces(shown.other.unscaled or shown.other.vectors, is_on_map=False)

    def leak(row: Mapping[str, Json]) -> Card:
        own = card(f"In the other set as “{short(row['of'], 40)}”", likeness(row), [row["key"]])
        theirs = others.items(others.rows_of([row["of"]]), ["other set"]) if others else []
        return replace(own, items=own.items + theirs)

    sections = list(subject.sections)
    for name, rows, make in (
        ("doubtful labels", found.doubtful, doubt),
        ("leaks", found.leaks, leak),
        ("outliers", found.outliers, outlier),
        ("duplicates", found.duplicates, duplicate),
    ):
        if cards := [make(row) for row in rows[:_CARDS]]:
            some = (
                f"These are the worst {_CARDS} of {len(rows):,}."
                if len(rows) > _CARDS
                else "The worst come first."
            )
            text = f"{some} {_LEADS_ON}"
            sections.append(
                Section(name.capitalize(), [], text, cards=cards, downloads=[tables[name]])
            )
    subject = replace(subject, title="Audit", sections=sections)
    if classes is None:
        return subject
    values = pa.array(classes.names).take(pa.array(classes.numbers, mask=classes.numbers < 0))
    return _with_column(subject, shown.given.vectors, "label", values)


def _odd_columns(vectors: Vectors) -> Callable[[Key], str]:
    """Return what writes a sentence on the least usual cells of a row, or "" if it is no table."""
    if not (names := vectors.origin.features):
        return lambda key: ""
    sample = take(vectors.matrix, sample_rows(len(vectors), _SAMPLE)).astype(float)
    usual = np.median(sample, axis=0)
    spreads = np.abs(sample - usual).mean(axis=0)

    def sentence(key: Key) -> str:
        own = vectors[key]
        order = np.argsort(-np.abs(own - usual) / np.where(spreads > 0, spreads, np.inf))[:2]
        cells = (f"{short(names[i], 30)} is {own[i]:.4g} (usually {usual[i]:.4g})" for i in order)
        return f"Its {', and '.join(cells)}. "

    return sentence


def _drift(found: Drift, subject: Subject, faces: Faces) -> Subject:
    shown, sections = found.__eigenpack_shown__(), list(subject.sections)
    cards = [
        Card(
            f"{shown.names[each.topic]}: {'grew' if each.change > 0 else 'shrank'}",
            f"It went from {percent(each.old_share)} of the rows to {percent(each.new_share)}.",
            faces.items(
                faces.rows_of([f"{SIDES[each.change > 0]}: {key}" for key in each.examples])
            ),
            colour=each.topic,
        )
        for each in found.topics
    ]
    table = shown.given.vectors.metadata
    subject = replace(subject, title="Drift", colour=table and table.column_names[0])
    if not cards:
        return subject
    places, names = list(range(len(cards))), [shown.names[each.topic] for each in found.topics]
    shares = [(each.old_share, each.new_share) for each in found.topics]
    traces = [
        {"type": "bar", "orientation": "h", "name": side, "y": places, "x": numbers(own)}
        for side, own in zip(SIDES, zip(*shares, strict=True), strict=True)
    ][::-1]  # The map gives its colours in the order of the alphabet.
    down = {
        "tickvals": places,
        "ticktext": [label(name, 26) for name in names],
        "autorange": "reversed",
    }
    figure = chart(
        "Each topic's share",
        traces,
        "share of the set",
        "",
        xaxis={"tickformat": ".0%"},
        yaxis=down,
    )
    figure["layout"]["height"] = 130 + 34 * len(places)
    findings = [f"The surest change is in “{names[0]}”. {cards[0].text}"]
    text = f"These changed by more than chance explains. {_LEADS_ON}"
    section = Section(
        "Changed topics", findings, text, [figure], cards=cards, downloads=shown.tables
    )
    return replace(
        subject, sections=[*sections, section], regions=Regions(shown.labels, shown.names)
    )


def _coreset(found: Coreset, subject: Subject, faces: Faces) -> Subject:
    shown, rows = found.__eigenpack_shown__(), faces.rows_of(found.keys.tolist())
    items = faces.items(rows[:_CARDS], [percent(weight) for weight in found.weights[:_CARDS]])
    size = 8 if faces.pictures else 4
    cards = [
        Card(f"Numbers {start + 1} to {start + len(some)}", "", some)
        for start in range(0, len(items), size)
        for some in [items[start : start + size]]
    ]
    text = f"Each has the share that it stands for, and the greatest come first. {_LEADS_ON}"
    section = Section("Chosen rows", [], text, cards=cards, downloads=shown.tables)
    roles = np.full(len(found.labels), None)
    roles[rows] = "chosen"
    subject = replace(subject, title="Coreset", sections=[*subject.sections, section])
    return _with_column(subject, shown.given.vectors, "coreset", pa.array(roles))

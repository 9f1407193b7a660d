"""Drift: whether two sets of rows differ, by how much, and in which topics."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from .._core.accepted import VectorsLike
from .._core.blocks import sample_rows
from .._core.errors import InputError
from .._core.keys import Key
from .._core.results import PrintedTable, Sheet, percent
from .._core.vectors import Vectors, at_rows
from .._io.naming import unused_name
from .finding import Finding, ShownFinding
from .given import Given, read_given
from .near_copies import copy_groups
from .study import Study
from .topics import EXAMPLES, keys_text, topic_name
from .two_samples import difference
from .words import telling_words

SIDES = ("old", "new")
_FEWEST = 10  # Each set needs this many rows.
# This many rows of each set are compared. More see smaller changes, and are slower.
_SAMPLE = 25_000
_CERTAIN = 0.02  # A difference is certain up to this p-value. More raises more false alarms.
_LEAST_SIZE = 0.05  # A certain difference is drift from this size.
# It is also drift if a topic's change, squared, is this share of its mean share. A topic of a tenth
# of the rows must then change by a sixth, and a new topic must hold 0.15% of them.
_LEAST_CHANGE = 0.003
_FEWEST_DESCRIBED = 50  # A topic's words come from its best third, or from this many rows.
_FLOOD = 0.05  # Copies that make up this share of the rows always count one by one.


@dataclass(frozen=True)
class TopicChange:
    """A topic whose share of the rows has surely changed.

    Attributes
    ----------
    topic : int
        This is its number, by which a report names it if it has no words.
    old_share, new_share, change : float
        These are its shares of the two sets, and the second less the first.
    words : list of str
        These set its texts apart from the others'. It is empty without texts.
    examples : list of keys
        These rows show the change best. They are of the new set if it grew, and else of the old.
    """

    topic: int
    old_share: float
    new_share: float
    change: float
    words: list[str]
    examples: list[Key]


@dataclass(frozen=True)
class ShownDrift(ShownFinding):
    """`given` has the rows of both sets, with keys such as "old: 7"."""

    labels: np.ndarray
    names: list[str]


@dataclass(frozen=True, eq=False)
class Drift(Finding):
    """What `drift` found. `report` draws it.

    Attributes
    ----------
    drifted : bool
        This is True if the difference is certain, and is not tiny.
    p_value : float
        Two random parts of one set differ this much, or more, with this chance. The least is 0.001.
    size : float
        About this share of the rows, or more, would have to move to make the two sets alike.
    topics : list
        These surely grew or shrank, the surest first. Each has its `old_share`,
        `new_share`, `change`, `words` and `examples`.
    counts : (int, int)
        This many rows of each set were compared.
    metric : str
        The rows were compared by this metric.
    """

    drifted: bool
    p_value: float
    size: float
    topics: list[TopicChange]
    counts: tuple[int, int]
    metric: str
    _labels: np.ndarray = field(repr=False)
    _names: list[str] = field(repr=False)

    def __eigenpack_shown__(self) -> ShownDrift:
        shown = super().__eigenpack_shown__()
        return ShownDrift(shown.lines, shown.tables, shown.given, self._labels, self._names)

    def _parts(self) -> list[str | PrintedTable]:
        chance = f"p = {self.p_value:.2g}" if self.p_value > 0.001 else "p is at most 0.001"
        moved = f"about {percent(self.size)} of the rows would have to move to make them alike"
        verdict = (
            f"There is no sign of drift: the sets differ as random parts of one do ({chance})."
        )
        if self.drifted:
            verdict = f"The new rows have drifted from the old ({chance}): {moved}."
        elif self.p_value <= _CERTAIN:
            verdict = f"The sets differ ({chance}), but too little to call it drift: {moved}."
        parts: list[str | PrintedTable] = [
            verdict,
            "{:,} old rows were compared with {:,} new ones, by {}.".format(
                *self.counts, self.metric
            ),
        ]
        cells = [
            (
                self._names[each.topic],
                "grew" if each.change > 0 else "shrank",
                percent(each.old_share),
                percent(each.new_share),
                keys_text(each.examples),
            )
            for each in self.topics
        ]
        sheet = Sheet("changed topics", [vars(each) for each in self.topics])
        if cells:
            parts.append(PrintedTable(("topic", "change", "old", "new", "examples"), cells, sheet))
        elif self.drifted:
            parts.append("No one topic accounts for it.")
        return parts


def drift(
    old: VectorsLike,
    new: VectorsLike,
    *,
    texts: str | None = None,
    metric: str | None = None,
    standardize: bool = False,
) -> Drift:
    """Say whether two sets of rows differ, by how much, and which topics grew or shrank.

    The sets may have other keys and sizes. To compare two embeddings of the same items, use
    `compare`.

    Parameters
    ----------
    old, new : Vectors, arrays of shapes (n, d) and (m, d), collections, or paths
        Up to 25,000 random rows of each are compared.
    texts, metric, standardize
        These are as `topics` takes them. The old set's means and deviations standardise both.

    Raises
    ------
    InputError
        If a set has under 10 rows, a value is not finite, or the two differ in width or model.
    """
    first = read_given(old, metric, standardize, texts, name="The old rows")
    sets = [first.vectors, first.alike(new, texts, name="The new rows").vectors]
    for side, vectors in zip(SIDES, sets, strict=True):
        if len(vectors) < _FEWEST:
            raise InputError(
                f"There are {len(vectors)} {side} row(s); expected at least {_FEWEST}."
            )
    sets = [at_rows(vectors, sample_rows(len(vectors), _SAMPLE)) for vectors in sets]
    study = Study.of(given := Given(_pooled(*sets), first.metric))
    is_new = np.arange(len(given.vectors)) >= len(sets[0])
    counted = _independent_rows(study, is_new)
    found = difference(study, study.point_of[counted], is_new[counted])
    is_certain = found.p_value <= _CERTAIN
    regions, groups = found.regions if is_certain else [], np.full(len(study.points), -1)
    hearts = groups.copy()
    for number, region in enumerate(regions):
        groups[region.points] = number
        hearts[region.points[: max(len(region.points) // 3, _FEWEST_DESCRIBED)]] = number
    labels, changes = groups[study.point_of], []
    words = telling_words(given.vectors, hearts[study.point_of] + 1, texts)[1:]
    keys = np.concatenate([each.keys.astype(object) for each in sets])
    for number, (points, has_grown) in enumerate(regions):
        before, after = (float((labels[side] == number).mean()) for side in (~is_new, is_new))
        row_of = np.full(len(groups), -1)
        row_of[study.point_of[is_new == has_grown]] = np.flatnonzero(is_new == has_grown)
        examples = keys[row_of[points][row_of[points] >= 0][:EXAMPLES]].tolist()
        if (after > before) == has_grown:  # Copies, which the test counts once, may say otherwise.
            changes.append(
                TopicChange(number, before, after, after - before, words[number], examples)
            )
    is_large = found.size >= _LEAST_SIZE or any(map(_is_large, changes))
    names = [topic_name(number, own, ()) for number, own in enumerate(words)]
    figures = found.p_value, found.size, changes, (len(sets[0]), len(sets[1])), given.metric
    return Drift(given, is_certain and is_large, *figures, labels, names)


def _is_large(topic: TopicChange) -> bool:
    return topic.change**2 >= _LEAST_CHANGE * (topic.old_share + topic.new_share) / 2


def _pooled(old: Vectors, new: Vectors) -> Vectors:
    """Return both sets as one, with each row's side as metadata, and the fields that both have."""
    sides, columns = np.repeat(SIDES, [len(old), len(new)]), {}
    if old.metadata is not None and new.metadata is not None:
        for name in (
            name for name in old.metadata.column_names if name in new.metadata.column_names
        ):
            parts = [pa.table({name: each[name]}) for each in (old.metadata, new.metadata)]
            with contextlib.suppress(pa.ArrowException):  # A field of two kinds cannot be shown.
                columns[name] = pa.concat_tables(parts, promote_options="permissive")[name]
    keys = [f"{side}: {key}" for side, key in zip(sides, [*old.keys, *new.keys], strict=True)]
    metadata = pa.table({unused_name("set", columns): sides} | columns)
    pooled = Vectors(np.concatenate([old.matrix, new.matrix]), keys=keys, metadata=metadata)
    pooled.origin = replace(old.origin, key_name=None, numbered=False)
    return pooled


def _independent_rows(study: Study, is_new: np.ndarray) -> np.ndarray:
    """Return the rows that the test counts.

    Where copies keep to one set, they are one observation, and counting each would raise false
    alarms. One row then stands for each group of them. It is drawn without regard to its set.
    """
    groups = copy_groups(study.graph)[study.point_of]
    sizes, news = np.bincount(groups), np.bincount(groups, is_new)
    if 2 * np.count_nonzero((news > 0) & (news < sizes)) > np.count_nonzero(sizes > 1):
        return np.arange(len(groups))
    order = np.random.default_rng(0).permutation(len(groups))
    is_counted = (sizes >= max(_FLOOD * len(groups), 5 * _FEWEST))[groups]
    is_counted[order[np.unique(groups[order], return_index=True)[1]]] = True
    has_both = 0 < np.count_nonzero(is_new[is_counted]) < np.count_nonzero(is_counted)
    return np.flatnonzero(is_counted) if has_both else np.arange(len(groups))

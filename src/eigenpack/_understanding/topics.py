"""The topics of a set of rows: groups of neighbours, each with its examples and its words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .._core.accepted import Json, VectorsLike
from .._core.blocks import spans
from .._core.errors import InputError, whole_number
from .._core.keys import Key
from .._core.results import PrintedTable, Sheet, percent, short
from .communities import groups_of
from .finding import Finding
from .given import Given, read_given
from .louvain import membership
from .study import Study
from .words import telling_words

EXAMPLES = 5  # A topic has this many examples.
_MOST_TOPICS = 1000  # More are refused, since the time to join groups grows with their cube.
_PRINTED = 40  # This many topics are printed. More make the table longer.


@dataclass(frozen=True)
class Topic:
    """A Topic is one group of rows.

    Attributes
    ----------
    topic : int
        This is its number in `Topics.labels`.
    size, share
        It has `size` rows, which are this `share` of all.
    words : list of str
        These set its texts apart from the others', most telling first. It is empty without texts.
    examples : list of keys
        These rows are nearest to its centre.
    """

    topic: int
    size: int
    share: float
    words: list[str]
    examples: list[Key]


@dataclass(frozen=True, eq=False)
class Topics(Finding):
    """The topics that `topics` found. `report` draws them.

    Attributes
    ----------
    rows : list
        There is one for each topic, largest first. Each has its number as `topic`, and its `size`,
        `share`, `words` and `examples`.
    labels, keys : arrays of shape (n,)
        These are the number of each row's topic, and each row's key.
    metric : str
        The rows were compared by this metric.
    """

    rows: list[Topic]
    labels: np.ndarray = field(repr=False)
    keys: np.ndarray = field(repr=False)
    metric: str

    def _parts(self) -> list[str | PrintedTable]:
        count, has_words = len(self.labels), any(row.words for row in self.rows)
        opening = f"The {count:,} rows fall into {len(self.rows):,} topics, by {self.metric}."
        if len(self.rows) == 1:
            opening = f"The {count:,} row(s) form one group."
        header = ["topic", "rows", "share", "words", "examples"]
        cells: list[list[Json]] = [
            [
                row.topic,
                f"{row.size:,}",
                percent(row.share),
                ", ".join(row.words[:6]),
                keys_text(row.examples),
            ]
            for row in self.rows[:_PRINTED]
        ]
        if not has_words:
            header, *cells = ([*line[:3], line[4]] for line in [header, *cells])
        table = PrintedTable(header, cells, Sheet("topics", [vars(row) for row in self.rows]))
        more = len(self.rows) - len(cells)
        return [opening, table, *([f"{more:,} smaller topics are not shown."] if more else [])]


def topics(
    vectors: VectorsLike,
    count: int | None = None,
    *,
    texts: str | None = None,
    metric: str | None = None,
    standardize: bool = False,
) -> Topics:
    """Divide the rows into topics, which are groups of rows that are each other's neighbours.

    Every row gets a topic, and the same input gives the same topics.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, d), a collection, or a path
        These rows are divided.
    count : int, optional
        There are this many topics. By default their number is chosen.
    texts : str, optional
        The words come from this field of metadata. By default they come from a field with a name
        such as "text", or else "label" or "folder".
    metric : "cosine" or "euclidean", optional
        The default is a store's own metric, cosine for a model's vectors, and otherwise euclidean.
    standardize : bool
        First centre each column, and scale it to unit variance.

    Raises
    ------
    InputError
        If there are no rows, a value is not finite, or `count` is more than the distinct rows.
    """
    count = None if count is None else whole_number("count", count, most=_MOST_TOPICS)
    given = read_given(vectors, metric, standardize, texts, name="The vectors")
    return topics_of(given, count, texts)


def topics_of(given: Given, count: int | None = None, texts: str | None = None) -> Topics:
    study = Study.of(given)
    if count is not None and count > len(study.points):
        raise InputError(
            f"count is {count:,}, but there are only {len(study.points):,} distinct row(s)."
        )
    groups = largest_first(groups_of(study, count), study.counts)
    labels = groups[study.point_of]
    words, sizes = telling_words(given.vectors, labels, texts), np.bincount(labels).tolist()
    rows = [
        Topic(number, size, size / len(labels), words[number], study.keys_of(near).tolist())
        for number, (size, near) in enumerate(zip(sizes, central(study, groups), strict=True))
    ]
    return Topics(given, rows, labels, given.vectors.keys, given.metric)


def largest_first(groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Number the groups again, by the rows that they hold. `counts` has the rows of each point."""
    return np.argsort(np.argsort(-np.bincount(groups, counts), kind="stable"))[groups]


def central(study: Study, groups: np.ndarray) -> list[np.ndarray]:
    """Return the points of each group that are nearest to its mean, nearest first."""
    sizes = np.bincount(groups)
    members, points = membership(groups).astype(np.float32).tocsc(), study.points
    parts = spans(len(points), points.shape[1], 2**21)
    means = sum(members[:, span] @ points[span] for span in parts) / sizes[:, None].astype(
        np.float32
    )
    gaps = (points[span] - means[groups[span]] for span in parts)
    order = np.lexsort((np.concatenate([np.vecdot(gap, gap) for gap in gaps]), groups))
    return [own[:EXAMPLES] for own in np.split(order, np.cumsum(sizes)[:-1])]


def keys_text(keys: Sequence[Key]) -> str:
    return ", ".join(short(key, 45) for key in keys[: 3 if len(str(keys[:3])) < 70 else 2])


def topic_name(number: int, words: Sequence[str], examples: Sequence[Key]) -> str:
    """Return a few words for a topic, or else the keys of its examples if those are words."""
    keys = [key for key in examples if isinstance(key, str) and key.isalpha()]
    return ", ".join(short(word, 24) for word in (words or keys)[:3]) or f"topic {number}"

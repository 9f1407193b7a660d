"""Measurement of one set of vectors: alone, against originals or labels, and on word tests."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from .._codec.space import METRICS
from .._core.accepted import Json, LabelsLike, PathLike, VectorsLike
from .._core.blocks import sample_rows, take
from .._core.errors import notify, one_of, whole_number
from .._core.files import existing
from .._core.keys import Key
from .._core.results import PrintedTable, Result, Sheet, percent
from .._index.index import Index
from .._io import as_vectors, load_if_saved
from .._io.naming import with_column
from .._search.analogy import METHODS
from .._search.searchable import Searchable
from . import structure
from .fidelity import distance_figures
from .maps import Joint, unexplained
from .neighbours import neighbours, query_places
from .pairs import MAX_NEIGHBOURS, Side, all_rows, joint_moments, matched
from .scaling import column_scales, scaled
from .words import Lexicon, score_analogies, score_pairs

_UNIT_SAMPLE = 256  # This many rows are tested for unit length. More seldom change the answer.
_UNIT_TOLERANCE = 0.01  # Less would refuse unit rows in half precision. More would pass others.
_NOTHING_TO_EXPLAIN = 0.99  # Under this recall, look for scaled columns. Higher looks more often.


@dataclass(frozen=True)
class Evaluation(Result):
    """An Evaluation holds the figures that `evaluate` measured. The others are None.

    docs/geometry.md defines each figure.
    """

    count: int
    width: int
    metric: str
    k: int
    effective_rank: float | None = None
    anisotropy: float | None = None
    hubness: float | None = None
    hubs: list[structure.Hub] | None = None
    duplicate_share: float | None = None
    duplicates: list[list[Key]] | None = None
    reconstruction_error: float | None = None
    distortion: float | None = None
    recall: float | None = None
    trustworthiness: float | None = None
    neighbor_accuracy: float | None = None
    probe_accuracy: float | None = None
    majority_accuracy: float | None = None
    original_neighbor_accuracy: float | None = None
    original_probe_accuracy: float | None = None
    analogy_accuracy: float | None = None
    analogy_coverage: float | None = None
    analogy_sections: dict[str, dict[str, int]] | None = None
    pair_spearman: float | None = None
    pair_coverage: float | None = None
    case_sensitive: bool | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    rescaled_recall: float | None = None

    def _parts(self) -> list[str | PrintedTable]:
        def beside(original: float | None) -> str:
            theirs = "" if original is None else f"; on the original rows {original:.4f}"
            return f"always guessing one class gives {self.majority_accuracy or 0:.4f}{theirs}"

        hub = self.hubs[0] if self.hubs else {"key": "", "count": 0}
        hubness = f"0 if even; {hub['key']!r:.30} is a neighbour of {hub['count']:,} rows"
        twins = "of the rows"
        if self.duplicates:
            twins += ", such as " + " and ".join(f"{key!r:.30}" for key in self.duplicates[0])
        rank = f"directions' worth of variance, of {self.width:,}"
        anisotropy = "the mean cosine of two rows; 0 if they point all ways"
        error = "of the original's variance, after the best linear map"
        distortion = "the relative error of distances, after the best scale"
        trust = "1 if no stranger became a neighbour; 0.5 by chance"
        covered = percent(self.analogy_coverage or 0)
        asked = f"on the {covered} of questions whose words are all known"
        judged = f"on the {percent(self.pair_coverage or 0)} of pairs whose words are known"
        figures = [
            ("effective rank", self.effective_rank, rank),
            ("anisotropy", self.anisotropy, anisotropy),
            ("hubness", self.hubness, hubness),
            ("near-duplicates", self.duplicate_share, twins),
            ("reconstruction error", self.reconstruction_error, error),
            ("distortion", self.distortion, distortion),
            ("recall", self.recall, f"of the original's {self.k} nearest neighbours"),
            ("recall, rescaled", self.rescaled_recall, "with the original's columns scaled alike"),
            ("trustworthiness", self.trustworthiness, trust),
            ("neighbour accuracy", self.neighbor_accuracy, beside(self.original_neighbor_accuracy)),
            ("probe accuracy", self.probe_accuracy, beside(self.original_probe_accuracy)),
            ("analogy accuracy", self.analogy_accuracy, asked),
            ("pairs, Spearman", self.pair_spearman, judged),
        ]
        measured = [row for row in figures if row[1] is not None]
        parts: list[str | PrintedTable] = [
            f"{self.count:,} vectors, {self.width:,} wide, by {self.metric}",
            PrintedTable(("figure", "value", "meaning"), measured),
        ]
        if self.analogy_sections:
            rows = [
                (
                    name,
                    each["correct"] / each["answered"] if each["answered"] else None,
                    f"{each['answered']:,} of {each['questions']:,}",
                )
                for name, each in self.analogy_sections.items()
            ]
            whole = [{"section": name, **each} for name, each in self.analogy_sections.items()]
            sheet = Sheet("analogies", whole)
            parts += ["", PrintedTable(("analogies", "accuracy", "answered"), rows, sheet)]
        if self.case_sensitive is not None:
            parts.append(
                "Letter case must match."
                if self.case_sensitive
                else "Letter case is ignored: a word stands for its first spelling among the keys."
            )
        return [*parts, *(f"Warning: {warning}" for warning in self.warnings)]


def evaluate(
    vectors: VectorsLike,
    original: VectorsLike | None = None,
    labels: LabelsLike | None = None,
    analogies: PathLike | None = None,
    pairs: PathLike | None = None,
    *,
    metric: str | None = None,
    k: int = 10,
    vocabulary: int = 300_000,
    case_sensitive: bool = False,
    method: str = "add",
) -> Evaluation:
    """Measure vectors alone, and against whatever else is given.

    Parameters
    ----------
    vectors : Vectors, an array of shape (n, d), an index or a path
        These vectors are measured.
    original : Vectors, an array of any width, an index or a path, optional
        `vectors` were reduced or packed from these rows. The two are matched by key.
    labels : a column's name, a label for each row, a dict by key, or a path, optional
        Measure how well the vectors separate these classes.
    analogies, pairs : paths, optional
        A line of `analogies` has four words, and a line of `pairs` has two words and a score. These
        word tests always use cosine. If nothing else is given, only they are measured.
    metric : "cosine", "dot" or "euclidean", optional
        An index defaults to its own metric. Other vectors default to cosine, or to euclidean if the
        rows of `original` are not of unit length, because PCA preserves that metric.
    k : int
        The figures on neighbours use this many for each row.
    vocabulary : int
        The word tests use only this many of the first keys.
    case_sensitive : bool
        If this is False, a word stands for the first key that matches it in any letter case.
    method : "add" or "mul"
        Analogies are scored by 3CosAdd or by 3CosMul.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        For under 2 rows or shared keys, a value that is not finite, labels that are not classes
        of these rows, a word test with too few known words, or an option out of range.
    FileNotFoundError
        If a file is missing.
    """
    k, size = whole_number("k", k, most=MAX_NEIGHBOURS), whole_number("vocabulary", vocabulary, 2)
    one_of("method", method, METHODS)
    tests = [existing(path) for path in (analogies, pairs) if path is not None]
    vectors = load_if_saved(vectors)
    side = all_rows(with_column(as_vectors(vectors), labels, keep=False))
    sides: tuple[Side, ...] = (side,)
    if original is not None:
        originals = with_column(as_vectors(original), labels, keep=False)
        sides = matched(side, all_rows(originals, "The original vectors"))
    metric = one_of("metric", metric or _usual_metric(vectors, *sides[1:]), METRICS)

    figures: dict[str, Json] = {}
    if labels is not None:
        figures |= _against_labels(labels, sides, metric, k)
    if original is not None:
        figures |= _against_original(sides[0], sides[-1], metric, k, isinstance(vectors, Index))
        if not isinstance(vectors, Searchable) and figures["recall"] < _NOTHING_TO_EXPLAIN:
            _undo_scaling(figures, sides[0], sides[-1], metric, k)
    if figures or not tests:
        near = neighbours(side, metric, query_places(len(side)), k)
        figures |= structure.figures(near, joint_moments(side).axes()[0])
    if tests:
        lexicon = Lexicon(side.vectors, size, case_sensitive)
        figures["case_sensitive"] = bool(case_sensitive)
        figures |= {} if analogies is None else score_analogies(lexicon, analogies, method)
        figures |= {} if pairs is None else score_pairs(lexicon, pairs)
    return Evaluation(len(side), side.width, metric, min(k, len(sides[0]) - 1), **figures)


def _usual_metric(vectors: object, original: Side | None = None) -> str:
    if isinstance(vectors, Searchable):
        return vectors.metric
    if original is None:
        return "cosine"
    lengths = np.linalg.norm(original[sample_rows(len(original), _UNIT_SAMPLE)].values(), axis=1)
    return "cosine" if np.allclose(lengths[lengths > 0], 1, atol=_UNIT_TOLERANCE) else "euclidean"


def _against_original(
    side: Side, original: Side, metric: str, k: int, indexed: bool
) -> dict[str, Json]:
    """Return the reconstruction error, recall, distortion and trustworthiness of `side`.

    They are measured against `original`. If `indexed` is True, `side` was decoded from an index,
    and the original rows serve as the queries.
    """
    joint = Joint(joint_moments(side, original, unit=indexed and metric == "cosine"), side.width)
    asked = query_places(len(side))
    queries = None
    if indexed and side.width == original.width:
        queries = take(original.vectors.matrix, original.rows[asked])
    found = neighbours(side, metric, asked, k, queries)
    kept = neighbours(original, metric, asked, k).kept_by(found)
    return {
        "reconstruction_error": unexplained(*joint.scatters(), len(side)),
        "recall": float(kept.mean()),
        **distance_figures(side, original, metric, k),
    }


def _undo_scaling(
    figures: dict[str, Json], side: Side, original: Side, metric: str, k: int
) -> None:
    """Add `rescaled_recall` and a warning to `figures`, if the reduction rescaled the columns.

    That recall is measured against `original` with its columns rescaled in the same way.
    """
    joint = Joint(joint_moments(original, side), original.width)
    if (scales := column_scales(joint)) is None:
        return
    alike, asked = scaled(original, joint.means[0], scales), query_places(len(side))
    kept = neighbours(alike, metric, asked, k).kept_by(neighbours(side, metric, asked, k))
    figures["rescaled_recall"] = float(kept.mean())
    figures.setdefault("warnings", []).append(
        "The two differ by a scaling of the original's columns, such as standardising, and that "
        f"alone changes neighbours. With it undone, recall is {kept.mean():.3f}."
    )


def _against_labels(
    labels: LabelsLike, sides: tuple[Side, ...], metric: str, k: int
) -> dict[str, Json]:
    from .classes import classes_of
    from .labels import Probe, dropped_direction, neighbour_accuracy

    classes = classes_of(labels, *sides).numbers
    labelled, classes = [side[classes >= 0] for side in sides], classes[classes >= 0]
    probe = Probe.on(classes)
    correct = [probe.correct(side) for side in labelled]
    figures: dict[str, Json] = {
        "majority_accuracy": float(np.bincount(classes).max() / len(classes))
    }
    for prefix, side, outcomes in zip(("", "original_"), labelled, correct, strict=False):
        figures[f"{prefix}neighbor_accuracy"] = neighbour_accuracy(side, classes, metric, k)
        figures[f"{prefix}probe_accuracy"] = float(outcomes.mean())
    if len(sides) == 2 and (
        warning := dropped_direction(probe, labelled[0], labelled[1], *correct)
    ):
        notify(warning)
        figures["warnings"] = [warning]
    return figures

"""Choosing the sections for vectors, a store, a model or a result, and writing them as HTML."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._codec.space import METRICS
from .._core.accepted import DataFrame, DataLike, PathLike, SubjectLike, Unchecked
from .._core.blocks import sample_rows
from .._core.errors import InputError, one_of
from .._core.keys import as_keys
from .._core.kinds import ItemModel, Rebuilder, is_stack, takes_text, word_vectors_of
from .._core.results import Result, percent, short
from .._core.vectors import Vectors
from .._geometry import structure
from .._geometry.compare import Comparison
from .._geometry.neighbours import Neighbours, neighbours
from .._geometry.pairs import Side, all_rows, joint_moments
from .._io import as_vectors, load_if_saved, read
from .._io.images import image_files
from .._io.naming import LABEL_NAMES, plain_name, usual_column, with_column
from .._io.source import Options
from .._judging.verdict import Verdict
from .._linear.estimator import Estimator, fitted_names, transformed
from .._linear.gaps import only_rows
from .._linear.pca import PCA
from .._search.searchable import Searchable
from .._sweep import Sweep
from .._text.documents import Texts, read_texts
from .._understanding.finding import Finding
from .._understanding.given import Given
from .cards import Faces
from .comparison import comparison_sections
from .components import biplot, model_sections
from .ends import ends_section
from .export import export_map
from .fits import losses, reconstructions
from .judging import verdict_sections
from .layouts import LAYOUTS, Plane, lay_out
from .map import MOST_PICTURES, PICTURED_POINTS, POINTS, Dress, colour_columns, map_section
from .originals import originals_of
from .packing import index_findings, recall_against_bytes
from .page import NEIGHBOURS, Section, check_suffix, write_page
from .parallelogram import parallelogram
from .spectrum import spectrum
from .subject import Subject
from .sweeping import sweep_sections
from .topics import sought_topics
from .understanding import finding_subject

_NARROW_CONE = 0.3  # A mean cosine above this is a finding. Less also reports harmless ones.
_HUB = 10  # A hub is a neighbour this many times as often as usual. Less reports more rows.


class _Default(str):
    """An argument's default, which can be told from the same value when a user gives it."""


def report(
    thing: SubjectLike,
    path: PathLike,
    *,
    data: DataLike | None = None,
    color: str | None = None,
    analogy: Sequence[str | int] | None = None,
    include: Sequence[str | int] = (),
    metric: str | None = None,
    title: str | None = None,
    export: PathLike | None = None,
    layout: str = _Default("pca"),
) -> list[str]:
    """Write one HTML file that works offline, and return its opening sentences (findings).

    Parameters
    ----------
    thing : vectors, an index or collection, a PCA, a trained model, or a result; or a path
        This is the subject of the report.
    path : path
        The page is written here. The name must end in .html.
    data : array of shape (n, d), or n images or texts, optional
        These are an index's original vectors, or the rows, images or texts to show a model on.
    color : str, optional
        This column colours the map at first. A numeric column is then not used as a feature, unless
        the index or the model was made with it.
    analogy : three keys, optional
        ("man", "king", "woman") asks: man is to king as woman is to what?
    include : keys
        These rows are drawn on the map, in addition to the sample.
    metric : "cosine", "dot" or "euclidean", optional
        The default is an index's own metric, euclidean for a PCA or an autoencoder, and otherwise
        cosine.
    title : str, optional
        This is the page's heading.
    export : path, optional
        Also write Parquet with every row's key, x, y, neighbors and metadata.
    layout : "pca" or "neighbors"
        "pca" draws the two leading principal directions. "neighbors" uses t-SNE, to show clusters.
        It is the default for the result of `topics`, `audit`, `drift` or `coreset`.

    Raises
    ------
    InputError
        If a file's suffix is wrong, a model is not fitted, `data` does not suit the thing, or an
        option for the map is given where there are no vectors to draw.
    KeyError
        If a key of `analogy` or `include` is not among the vectors.
    """
    from plotly.offline import get_plotlyjs

    check_suffix(path)
    if export is not None:
        check_suffix(export, (".parquet",))
    one_of("layout", layout, LAYOUTS)
    name = f": {Path(thing).name}" if isinstance(thing, str | Path) else ""
    subject = _subject(
        load_if_saved(thing), data, metric and one_of("metric", metric, METRICS), color
    )
    sections = subject.sections
    if subject.vectors is not None and len(subject.vectors) > 1:
        side = all_rows(subject.vectors)
        subject = dataclasses.replace(
            subject,
            metric=metric or subject.metric,
            colour=color or subject.colour,
            layout=subject.layout if isinstance(layout, _Default) else layout,
        )
        named = side.vectors.labels.rows(as_keys(include))
        sections = _with_map(subject, side, named, analogy, export)
    elif color or analogy or len(include) or export:
        raise InputError(
            "color, analogy, include and export are for a map, and there are no vectors to draw. "
            "Give a model data= (--data)."
        )

    findings = [finding for section in sections for finding in section.findings]
    shown = [section for section in sections if section.is_shown]
    title, plotly = title or subject.title + name, get_plotlyjs()
    write_page(path, "report.html", title=title, findings=findings, sections=shown, plotly=plotly)
    return findings


def _with_map(
    subject: Subject,
    side: Side,
    named: np.ndarray,
    analogy: Sequence[str | int] | None,
    export: PathLike | None,
) -> list[Section]:
    """Return the subject's sections, with those that need its rows. The rows `named` are drawn."""
    metric, faces, regions = subject.metric, subject.faces or Faces(side.vectors), subject.regions
    columns, (opening, *own), after = (
        colour_columns(side.vectors, subject.colour),
        subject.sections,
        [],
    )
    if analogy is not None:
        section, words = parallelogram(side, analogy, metric)
        named, after = np.append(named, words), [section]
    is_heavy = faces.pictures and len(side) > MOST_PICTURES
    asked = np.union1d(sample_rows(len(side), PICTURED_POINTS if is_heavy else POINTS), named)
    topics = Section("")
    if regions is None and (subject.described or subject.faces):
        given = Given(side.vectors, "euclidean" if metric == "euclidean" else "cosine")
        topics, regions = sought_topics(given, faces, asked)
    items = (item for part in (topics, *own) for card in part.cards for item in card.items)
    linked = np.array(list({item.row: 0 for item in items if item.row is not None}), np.int64)
    near = neighbours(side, metric, asked := np.union1d(asked, linked), NEIGHBOURS)
    places = lay_out(subject.layout, subject.plane or Plane.of(side, metric), side[asked], metric)
    dress = Dress(columns, subject.colour is not None, subject.space, faces, regions, linked)
    middle = [topics, *_description(side, near), *own] if subject.described else [*own, topics]
    if export is not None:
        export_map(side, places, metric, export)
    return [opening, *middle, map_section(near, places, dress), *after]


def _subject(
    thing: object, data: DataLike | None, metric: str | None, color: str | None
) -> Subject:
    if isinstance(thing, Searchable):
        return _index(thing, data, color)
    if isinstance(thing, Estimator):
        if not thing.__sklearn_is_fitted__():
            raise InputError(f"The {type(thing).__name__} is not fitted. Call fit first.")
        return _pca(thing, data, color) if isinstance(thing, PCA) else _learner(thing, data, color)
    if data is not None:
        raise InputError("data goes with an index or a model; this report needs none.")
    if isinstance(thing, Comparison):
        return Subject("Comparison", comparison_sections(thing))
    if isinstance(thing, Sweep):
        return Subject("Sizes", sweep_sections(thing))
    if isinstance(thing, Verdict):
        return Subject("Judged searches", verdict_sections(thing))
    if isinstance(thing, Finding):
        return finding_subject(thing)
    if isinstance(thing, Result):
        shown = thing.__eigenpack_shown__()
        return Subject(type(thing).__name__, [Section("Figures", shown.lines, tables=shown.tables)])
    vectors = all_rows(with_column(as_vectors(thing), color, keep=False)).vectors
    made = f", made by {short(vectors.model)}" if vectors.model else ""
    opening = f"There are {len(vectors):,} vectors, {vectors.matrix.shape[1]:,} wide{made}."
    sections = [Section("", [opening]), *recall_against_bytes(vectors, metric or "cosine")]
    space = "vectors decoded from a packed index" if vectors.origin.lossy else Subject.space
    return Subject("Vectors", sections, vectors, described=True, space=space)


def _index(index: Searchable, data: DataLike | None, color: str | None) -> Subject:
    quality, vectors, title = index.quality, index.decode(), type(index).__name__
    if not len(vectors):
        return Subject(title, [Section("", ["It holds no vectors."])])
    with index.__eigenpack_view__() as view:
        has_originals, error = view.vectors.exact or data is not None, view.vectors.row_error
    findings = index_findings(quality)
    if data is not None:
        given = as_vectors(data)
        given = with_column(given, color, keep=given.matrix.shape[1] == vectors.matrix.shape[1])
        vectors, mismatches = originals_of(vectors, given, index.metric, error)
        findings += mismatches
    elif not has_originals:
        findings.append(
            "The rest describes the vectors as they are stored, since the originals were not given."
            " With them as data= (--data), it shows the recall of other sizes too."
        )
    packing = recall_against_bytes(vectors if has_originals else None, index.metric, quality)
    space = "the original vectors" if has_originals else "the packed vectors, decoded"
    return Subject(title, [Section("", findings), *packing], vectors, index.metric, True, space)


def _pca(pca: PCA, data: DataLike | None, color: str | None) -> Subject:
    title, coding = "Principal components", pca.decomposition_.coding
    if data is None or not pca.n_components_:
        return Subject(title, [*model_sections(pca, None), *biplot(pca, None, None)])
    named = [name for name in fitted_names(pca) or () if not (coding and coding.levels[name])]
    rows = _with_colour(pca, _rows(data, named), color)
    if pca.missing == "drop":
        rows = only_rows(rows, ~np.isnan(pca.reconstruction_error(rows)))
    codes, shape = transformed(pca, rows), rows.origin.item_shape
    sections = [*model_sections(pca, rows), *reconstructions(pca, rows, shape or None)]
    sections[2:2] = [] if shape else biplot(pca, codes, color)
    ends = ends_section(pca, codes, faces := Faces(rows))
    sections[1:1] = ends
    space, plane, known = (
        "the model's codes",
        Plane.of_codes(pca.n_components_),
        faces if ends else None,
    )
    return Subject(title, sections, codes, "euclidean", space=space, plane=plane, faces=known)


def _with_colour(model: Estimator, rows: Vectors, color: str | None) -> Vectors:
    """Return `rows` with the column `color` in their metadata, so that it can colour the map.

    The column also stays in the matrix if the model was fitted on it.
    """
    fitted = map(plain_name, fitted_names(model) or ())
    unnamed = not fitted_names(model) and rows.matrix.shape[1] == model.n_features_in_
    return with_column(rows, color, keep=unnamed or plain_name(color or "") in fitted)


def _learner(model: Estimator, data: Unchecked, color: str | None) -> Subject:
    sections = [losses(model.summary_)]
    if data is None:
        vectors = word_vectors_of(model)
    elif takes_text(model):
        if isinstance(data, str | Path | Texts):
            texts = data if isinstance(data, Texts) else read_texts(str(data), Options())
            vectors = Vectors(
                transformed(model, texts.texts), keys=texts.keys, metadata=texts.metadata
            )
        else:
            vectors = Vectors(transformed(model, listed := list(data)), metadata={"text": listed})
    elif isinstance(model, ItemModel):
        is_path = isinstance(data, str | Path) and (color is None or image_files(data))
        given = data if is_path else _with_colour(model, _rows(data), color)
        items = model.__eigenpack_items__(given)
        vectors = transformed(model, items.rows)
        if isinstance(model, Rebuilder):
            shape = items.shape if len(items.shape) > 1 else None
            sections += reconstructions(model, items.rows, shape)
    metric = "euclidean" if isinstance(model, Rebuilder) else "cosine"
    space = "the model's vectors" if data is None else "the model's codes"
    return Subject(type(model).__name__, sections, vectors, metric, described=True, space=space)


def _rows(data: Unchecked, features: list[str] | None = None) -> Vectors:
    """Read `data` as vectors. Images are flattened, and a data frame gives only `features`."""
    if is_stack(data):
        rows = Vectors(data.reshape(len(data), -1))
        rows.origin.item_shape = tuple(data.shape[1:])
        return rows
    if features and isinstance(data, DataFrame):
        return read(data, columns=features)
    return as_vectors(data)


def _description(side: Side, near: Neighbours) -> list[Section]:
    squares = joint_moments(side).axes()[0][: len(side)]
    found = structure.figures(near, squares)
    findings = [
        f"The effective rank is {found['effective_rank']:,.1f}: the variance is spread as if over "
        "that many equal directions."
    ]
    if found["anisotropy"] > _NARROW_CONE and near.truth.space.metric != "euclidean":
        findings.append(
            "The vectors crowd into a narrow cone: two of them have a cosine of "
            f"{found['anisotropy']:.2f} on average."
        )
    if (hub := found["hubs"][0])["count"] >= _HUB * near.truth.k:
        findings.append(
            f"Some rows are hubs: “{short(hub['key'])}” is among the {near.truth.k} nearest of at "
            f"least {hub['count']:,} others, where {near.truth.k} is usual."
        )
    if found["duplicates"]:
        first, second = map(short, found["duplicates"][0])
        about = "About " if len(near.asked) < len(side) else ""
        findings.append(
            f"{about}{percent(found['duplicate_share'])} of the rows have a near-duplicate, such "
            f"as “{first}” and “{second}”."
        )
    if name := usual_column(side.vectors, LABEL_NAMES):
        findings.append(f"To look for wrong labels, run audit with labels={name!r} (--labels).")
    tails = np.append(np.cumsum(squares[::-1])[::-1], 0)
    return [spectrum(squares, tails, len(side), side.width), Section("", findings)]

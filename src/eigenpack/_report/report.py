"""Choosing the sections that apply to a thing, and writing them as one page."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._codec.space import METRICS
from .._core.accepted import DataLike, SubjectLike
from .._core.blocks import sample_rows
from .._core.errors import InputError, one_of
from .._core.files import PathLike, destination
from .._core.keys import as_keys
from .._core.kinds import Columnar, ItemModel, Rebuilder, is_stack, takes_text, word_vectors_of
from .._core.results import Result, share, short
from .._core.vectors import Vectors
from .._geometry import structure
from .._geometry.compare import Comparison
from .._geometry.neighbours import Neighbours, neighbours
from .._geometry.pairs import Side, joint_moments, matched, whole
from .._index.searchable import Searchable
from .._io import as_vectors, opened, read
from .._io.documents import Texts, read_texts
from .._io.naming import with_column
from .._io.source import Options
from .._linear.estimator import Estimator, feature_names, fitted_names
from .._linear.pca import PCA
from .._retrieval.sweep import Sweep
from .comparison import comparison_sections
from .export import export_map
from .fits import losses, reconstructions
from .map import POINTS, Plane, colour_columns, map_section
from .packing import index_findings, recall_against_bytes
from .page import NEIGHBOURS, Section, write_page
from .parallelogram import parallelogram
from .spectrum import loadings, spectrum
from .sweeping import sweep_sections

# From where a finding is worth a line. Lower ones point out more, and more that is harmless.
_NARROW_CONE = 0.3  # the mean cosine
_HUB = 10  # times the usual count of rows whose neighbour a row is


@dataclasses.dataclass(frozen=True)
class Subject:
    """A thing's own sections, and the vectors to map, if it has any."""

    title: str
    sections: list[Section]
    vectors: Vectors | None = None
    metric: str = "cosine"
    described: bool = False  # whether to add the spectrum and findings of those vectors
    codes: bool = False  # whether they are a model's output for the user's data


def report(
    thing: SubjectLike,
    path: PathLike,
    *,
    data: DataLike = None,
    color: str | None = None,
    analogy: Sequence[str | int] | None = None,
    include: Sequence[str | int] = (),
    metric: str | None = None,
    title: str | None = None,
    export: PathLike | None = None,
) -> list[str]:
    """Write one HTML file that works offline, and return the findings with which it starts.

    Parameters
    ----------
    thing : vectors, an index or collection, a PCA, a trained model, or a result; or a path
    path : path
        It ends in .html.
    data : of shape (n, d), or n images or texts, optional
        An index's original vectors, or the rows, images or texts to show a model on.
    color : str, optional
        The column of metadata that colours the map at first.
    analogy : three keys, optional
        ("man", "king", "woman") asks: man is to king as woman is to what?
    include : keys
        Put on the map beside the sample.
    metric : "cosine", "dot" or "euclidean", optional
        By default an index's own, euclidean for a PCA or an autoencoder, and otherwise cosine.
    export : path, optional
        Also write Parquet with every row's key, x, y, neighbors and metadata.

    Raises
    ------
    InputError
        If a file's suffix is wrong, a model is not fitted, `data` does not suit the thing, or an
        option for the map is given where there are no vectors to draw.
    KeyError
        If a key of `analogy` or `include` is not among the vectors.
    """
    from plotly.offline import get_plotlyjs

    for target, suffixes in ((path, (".html", ".htm")), (export, (".parquet",))):
        if target is not None and destination(target).suffix.lower() not in suffixes:
            raise InputError(
                f"{target} is to be written; expected a name that ends in {suffixes[0]}."
            )
    name = f": {Path(thing).name}" if isinstance(thing, str | Path) else ""
    subject = _subject(
        opened(thing),
        data,
        metric and one_of("metric", metric, METRICS),
        color,
    )
    sections = subject.sections
    if subject.vectors is not None and len(subject.vectors) > 1:
        side, metric = whole(subject.vectors), metric or subject.metric
        columns = colour_columns(side.vectors, color)
        asked = np.union1d(
            sample_rows(len(side), POINTS), side.vectors.labels.rows(as_keys(include))
        )
        drawn = [] if analogy is None else [parallelogram(side, analogy, metric)]
        near, plane = neighbours(side, metric, asked, NEIGHBOURS), Plane.of(side, metric)
        described = _description(side, near) if subject.described else []
        sections = [
            sections[0],
            *described,
            *sections[1:],
            map_section(near, plane, columns, color is not None, subject.codes),
            *drawn,
        ]
        if export is not None:
            export_map(side, plane, metric, export)
    elif color or analogy or len(include) or export:
        raise InputError(
            "color, analogy, include and export are for a map, and there are no vectors to draw. "
            "Give a model data= (--data)."
        )

    findings = [finding for section in sections for finding in section.findings]
    shown = [s for s in sections if s.charts or s.tables or s.images or s.map]
    write_page(
        path,
        "report.html",
        title=title or subject.title + name,
        findings=findings,
        sections=shown,
        plotly=get_plotlyjs(),
    )
    return findings


def _subject(thing: object, data: DataLike, metric: str | None, color: str | None) -> Subject:
    if isinstance(thing, Searchable):
        return _index(thing, data)
    if isinstance(thing, Estimator):
        if not thing.__sklearn_is_fitted__():
            raise InputError(f"The {type(thing).__name__} is not fitted. Call fit first.")
        return _pca(thing, data, color) if isinstance(thing, PCA) else _learner(thing, data)
    if data is not None:
        raise InputError("data goes with an index or a model; this report needs none.")
    if isinstance(thing, Comparison):
        return Subject("Comparison", comparison_sections(thing))
    if isinstance(thing, Sweep):
        return Subject("Sizes", sweep_sections(thing))
    if isinstance(thing, Result):
        shown = thing.__eigenpack_shown__()
        return Subject(type(thing).__name__, [Section("Figures", shown.lines, tables=shown.tables)])
    vectors = whole(with_column(as_vectors(thing), color, keep=True)).vectors
    made = f", made by {short(vectors.model)}" if vectors.model else ""
    opening = Section(
        "", [f"There are {len(vectors):,} vectors, {vectors.matrix.shape[1]:,} wide{made}."]
    )
    return Subject(
        "Vectors",
        [opening, *recall_against_bytes(vectors, metric or "cosine")],
        vectors,
        described=True,
    )


def _index(index: Searchable, data: DataLike) -> Subject:
    quality, vectors, title = index.quality, index.decode(), type(index).__name__
    if not len(vectors):
        return Subject(title, [Section("", ["It holds no vectors."])])
    with index.__eigenpack_moment__() as moment:
        has_originals = moment.contents.exact or data is not None
    findings = index_findings(quality)
    if data is not None:
        stored, originals = matched(whole(vectors), whole(as_vectors(data), "The original vectors"))
        if stored.width != originals.width:
            raise InputError(
                f"The original vectors are {originals.width:,} wide; the index's are "
                f"{stored.width:,}."
            )
        given = originals.vectors
        if len(stored) == len(given) == len(vectors) and np.array_equal(
            stored.rows, originals.rows
        ):
            metadata = given.metadata if vectors.metadata is None else vectors.metadata
            given = Vectors(given.matrix, keys=vectors.labels.keys, metadata=metadata)
        vectors = given
    elif not has_originals:
        findings.append(
            "The rest describes the vectors as they are stored, since the originals were not given."
        )
    packing = recall_against_bytes(vectors if has_originals else None, index.metric, quality)
    return Subject(title, [Section("", findings), *packing], vectors, index.metric, described=True)


def _pca(pca: PCA, data: DataLike, color: str | None) -> Subject:
    summary, names = pca.summary_, feature_names(pca)
    shown = summary.__eigenpack_shown__()
    findings = list(shown.lines)
    if named := fitted_names(pca):
        findings.append(
            f"The first component is mostly {', '.join(map(short, summary.main_features[0]))}."
        )
    rows = None if data is None else _rows(data, named)
    shape = rows and rows.origin.item_shape
    weights = loadings(pca.loadings_, names)
    sections = [
        Section("", findings),
        spectrum(
            pca.decomposition_.solution.squares,
            pca.tail_energy_,
            summary.count,
            summary.width,
            pca.n_components_,
        ),
        *([] if shape else [dataclasses.replace(weights, tables=shown.tables)]),
    ]
    if rows is None:
        return Subject("Principal components", sections)
    codes = pca.transform(with_column(rows, color, keep=True))
    return Subject(
        "Principal components",
        [*sections, *reconstructions(pca, rows, shape or None)],
        codes,
        "euclidean",
        codes=True,
    )


def _learner(model: Estimator, data: DataLike) -> Subject:
    sections, rebuilds = [losses(model.summary_)], isinstance(model, Rebuilder)
    if data is None:
        vectors = word_vectors_of(model)
    elif takes_text(model):
        if isinstance(data, str | Path | Texts):
            texts = data if isinstance(data, Texts) else read_texts(str(data), Options())
            vectors = Vectors(
                model.transform(texts.texts), keys=texts.keys, metadata=texts.metadata
            )
        else:
            vectors = Vectors(model.transform(listed := list(data)), metadata={"text": listed})
    elif isinstance(model, ItemModel):
        items = model.__eigenpack_items__(data if isinstance(data, str | Path) else _rows(data))
        vectors = model.transform(items.rows)
        if isinstance(model, Rebuilder):
            shape = items.shape if len(items.shape) > 1 else None
            sections += reconstructions(model, items.rows, shape)
    return Subject(
        type(model).__name__,
        sections,
        vectors,
        "euclidean" if rebuilds else "cosine",
        described=True,
        codes=data is not None,
    )


def _rows(data: DataLike, features: list[str] | None = None) -> Vectors:
    """An array of images gives flat rows. A data frame gives the features that a model knows."""
    if is_stack(data):
        rows = Vectors(data.reshape(len(data), -1))
        rows.origin.item_shape = tuple(data.shape[1:])
        return rows
    return (
        read(data, columns=features)
        if features and isinstance(data, Columnar)
        else as_vectors(data)
    )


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
        findings.append(
            f"{'About ' * (len(near.asked) < len(side))}{share(found['duplicate_share'])} of the "
            f"rows have a near-duplicate, such as “{first}” and “{second}”."
        )
    tails = np.append(np.cumsum(squares[::-1])[::-1], 0)
    return [spectrum(squares, tails, len(side), side.width), Section("", findings)]

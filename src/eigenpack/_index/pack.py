"""Packing vectors into an index: checking the arguments, and assembling what the planner chose."""

from __future__ import annotations

import numbers

import numpy as np

from .._codec.space import METRICS, check_vectors, metric_of, sampled_space
from .._core.accepted import DeviceLike, FieldsLike, KeysLike, MetadataLike, VectorsLike
from .._core.blocks import sample_rows, take
from .._core.errors import InputError, notify, one_of, whole_number
from .._core.features import in_order_of
from .._core.limits import MAX_INDEX_WIDTH, MAX_MEASURED_K, check_shape
from .._core.matrix import check_values
from .._core.model import check_same_model
from .._core.offloading import device_named, using_if_given
from .._core.results import byte_size
from .._core.vectors import Vectors
from .._io import as_query_vectors, as_vectors
from .._keywords.settings import as_keyword_settings
from .._planning.history import ChangeHistory
from .._planning.job import LocalJob
from .._planning.measurement import Measurement
from .._planning.planner import planned
from .._planning.quick import plan_quickly
from .contents import Contents, Segment
from .index import Index
from .key_tables import key_table, numbered
from .keywords import check_fields, check_has_words, keywords_of
from .metadata import Metadata
from .state import IndexState

OPTIMIZE = ("size", "speed")
_DEFAULT_RECALL = 0.95
_LENGTH_ROWS = 256  # The lengths of this many rows are compared. More see rarer odd lengths.
_SAME_LENGTH = 0.01  # Half precision can make equal lengths differ by this share.


def pack(
    vectors: VectorsLike,
    *,
    keys: KeysLike | None = None,
    metadata: MetadataLike | None = None,
    keywords: FieldsLike | None = None,
    language: str | None = None,
    metric: str | None = None,
    recall: float | None = None,
    bytes_per_vector: int | None = None,
    exact: bool = False,
    optimize: str = "size",
    queries: VectorsLike | None = None,
    k: int = 10,
    random_state: int | None = 0,
    device: DeviceLike = "cpu",
) -> Index:
    """Pack vectors into a searchable index, and measure its recall.

    Give at most one of `recall`, `bytes_per_vector` and `exact`. With none, `recall` is 0.95.
    With `optimize="speed"`, `recall` and `bytes_per_vector` may be given together.

    Parameters
    ----------
    vectors : Vectors, array of shape (n, d), or a path
        These are the vectors to pack. A mapped file is read block by block.
    keys, metadata : optional
        These name and describe the rows, in any form that `Vectors` takes.
    keywords : str or list of str, optional
        The words of these fields of metadata are indexed too, for keyword and hybrid search.
    language : str, optional
        The keywords are stemmed in this language, such as "english". By default they are not.
    metric : "cosine", "dot" or "euclidean", optional
        By default it is the one that the vectors' model was made for, or else "cosine".
        Searches rank the vectors by this measure.
    recall : float
        Use the fewest bytes for which the lower end of recall's 95% interval reaches this.
    bytes_per_vector : int
        Use at most this many bytes for each vector, not counting its key and metadata.
    exact : bool
        Keep the vectors whole, and find their true neighbours.
    optimize : "size" or "speed"
        "speed" gives the fastest index that meets the recall, in place of the smallest. It takes
        a little over a byte for each column, or less if `bytes_per_vector` says so.
    queries : array of shape (q, d), Vectors, or a path, optional
        Measure on these real queries, ideally a thousand or more. Without them some of the
        vectors serve as queries, and those are often easier.
    k : int
        Recall is the share of the true k nearest neighbours among the k returned.
    random_state : int or None
        This seeds the samples that packing draws.
    device : str or torch.device
        With "cuda", the heaviest steps run on a GPU. The index is of the same kind, and is searched
        on the CPU until `Index.to` moves it.

    Raises
    ------
    InputError
        If the vectors are empty, too wide or not finite, keys repeat, the keys or metadata do not
        match the number of rows, the queries are of another width or model, more than one size is
        given, or `optimize="speed"` cannot meet the recall within `bytes_per_vector`. Also as
        `Index.index_keywords` raises it.
    """
    if metric is not None:
        one_of("metric", metric, METRICS)
    k = whole_number("k", k, most=MAX_MEASURED_K)
    fastest = one_of("optimize", optimize, OPTIMIZE) == "speed"
    target, budget = size_asked(recall, bytes_per_vector, exact, fastest)
    settings = as_keyword_settings(keywords, language)
    place = device_named(device)
    source = as_vectors(vectors, keys=keys, metadata=metadata)
    count, width = source.matrix.shape
    check_shape(count, width, "The vectors", MAX_INDEX_WIDTH)
    if not count:
        raise InputError("There are no vectors to pack.")
    table = numbered(0, count) if source.labels.keys is None else key_table(source.labels.keys)
    labels = Metadata.of(source.metadata)
    asked = None if queries is None else sample_queries(source, queries)
    check_vectors(source, metric := metric or metric_of(source.model))
    _notify_of_metric(source, metric)
    words = None
    if settings is not None:
        check_fields(settings, labels and labels.table.schema)
        words = keywords_of(settings, labels, count)
        check_has_words(settings, *words.statistics([])[:2])

    rng = np.random.default_rng(random_state)
    job = LocalJob(sampled_space(source.matrix, metric, rng), source.matrix, asked, k, rng)
    with using_if_given(place):
        plan = planned(job, target, budget, fastest)
    contents = Contents(
        plan.engine, (Segment(plan.engine, plan.stored, table, labels, None, words),)
    )
    index = Index(_first_state(source, contents, plan.measured))

    quality, raw = index.quality, count * job.raw_bytes
    size = quality.fixed_bytes + count * quality.bytes_per_vector
    if size > raw and not (quality.exact or fastest):
        notify(
            f"The model ({byte_size(quality.fixed_bytes)}) outweighs the saving on so few vectors "
            f"({byte_size(raw)} in all). exact=True (--exact) would lose nothing."
        )
    return index


def pack_quickly(matrix: np.ndarray, metric: str, k: int, target: float) -> Index | None:
    """Build a fast index with little tuning, or return None if it cannot reach the recall `target`.

    The index's recall is not measured, so it must not be handed to a user.
    """
    source, (count, width) = Vectors(matrix), matrix.shape
    check_shape(count, width, "The vectors", MAX_INDEX_WIDTH)
    space = sampled_space(matrix, metric)
    if (plan := plan_quickly(space, matrix, k, target)) is None:
        return None
    contents = Contents(plan[0], (Segment(*plan, numbered(0, count), None),))
    return Index(_first_state(source, contents, Measurement(target, (0.0, 1.0), k)))


def _notify_of_metric(source: Vectors, metric: str) -> None:
    """Give a notice if vectors that were made for another metric are packed for cosine.

    Cosine is the default, so the user may not have chosen it. There is no notice if all the sampled
    rows have the same norm, since the three metrics then rank them alike.
    """
    native = source.origin.metric or (source.model and source.model.similarity)
    if metric != "cosine" or native in (None, metric):
        return
    rows = take(source.matrix, sample_rows(len(source), _LENGTH_ROWS))
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1)
    if np.ptp(lengths) > _SAME_LENGTH * lengths.max():
        advice = f"If that is not meant, set metric={native!r} (--metric {native})."
        notify(
            f"These vectors were made for the metric {native!r}, and are packed for cosine. "
            + (advice if native in METRICS else "")
        )


def _first_state(source: Vectors, contents: Contents, measured: Measurement) -> IndexState:
    origin = source.origin
    return IndexState(
        contents,
        measured,
        ChangeHistory(len(source), lossy_rows=origin.lossy, lossy_truth=origin.lossy),
        source.model,
        next_number=len(source) if source.labels.keys is None else None,
        keys_are_places=contents.keys_are_rows,
        features=origin.features,
        key_name=origin.key_name,
    )


def size_asked(
    recall: float | None, budget: int | None, exact: bool, fastest: bool
) -> tuple[float | None, int | None]:
    """Check the arguments that set an index's size, and return the target recall and the budget.

    `budget` is `bytes_per_vector`, and `fastest` stands for `optimize="speed"`. Either result may
    be None, and both are for an exact index. Raises InputError if the arguments conflict.
    """
    given = {"recall": recall is not None, "bytes_per_vector": budget is not None, "exact": exact}
    if sum(map(bool, given.values())) > 1 and (exact or not fastest):
        names = " and ".join(name for name, present in given.items() if present)
        limit = (
            "" if exact else ', or optimize="speed" (--optimize speed) for the fastest within both'
        )
        raise InputError(f"{names} each set the size. Give one of them{limit}.")
    budget = None if budget is None else whole_number("bytes_per_vector", budget)
    if exact or (budget is not None and not fastest):
        return None, budget
    return _DEFAULT_RECALL if recall is None else as_recall(recall), budget


def as_recall(recall: object) -> float:
    if not (isinstance(recall, numbers.Real) and 0 < float(recall) <= 1):
        raise InputError(
            f"recall is {recall!r}; expected a share above 0 and at most 1, such as 0.95."
        )
    return float(recall)


def sample_queries(source: Vectors, queries: VectorsLike) -> np.ndarray:
    """Return the user's queries as a matrix, with its columns in the order of `source`.

    Raises InputError if they are empty, not finite, or of another width or model than `source`.
    """
    sample = in_order_of(source.origin.features, as_query_vectors(queries))
    check_same_model(sample.model, source.model, "The queries")
    if sample.matrix.shape[1] != source.matrix.shape[1] or not len(sample):
        raise InputError(
            f"The queries have the shape {sample.matrix.shape}; expected at least one row, "
            f"{source.matrix.shape[1]:,} wide like the vectors."
        )
    check_values(matrix := np.asarray(sample.matrix), "The queries")
    return matrix

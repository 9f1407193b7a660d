"""The public calls that an index, a collection and shards all answer."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np

from .._codec.space import METRICS
from .._core.accepted import KeysLike, TextsLike, Unchecked, VectorsLike, WhereLike
from .._core.errors import InputError, one_of, whole_number
from .._core.keys import as_keys, is_key_among, is_one_key
from .._core.model import as_model, text_model
from .._core.vectors import Vectors
from .._kernels import native
from .._planning.calibration import distinct_queries
from .._planning.quality import Quality
from . import analogy as analogies
from .arguments import as_queries, holds_texts
from .describe import describe, hits_at, vectors_at
from .hits import Hits
from .originals import originals_in, vectors_of
from .pipeline import ranked
from .request import SearchRequest
from .select import Selection, chosen_rows, rows_of, select
from .store import ReadView
from .threshold import notify_of_rough_scores, past_threshold
from .vector_retriever import QUERIES_AT_ONCE, with_true_scores

_ARRAY, _FLOAT32, _FLOAT64 = np.ndarray, np.dtype(np.float32), np.dtype(np.float64)


class Searchable:
    """The base class of `Index`, `Collection` and `Shards`, which holds their search methods.

    Each call takes one read view from the subclass, and so sees no change that is made meanwhile.
    """

    def __eigenpack_view__(self) -> AbstractContextManager[ReadView]:
        raise NotImplementedError

    def __len__(self) -> int:
        with self.__eigenpack_view__() as view:
            return view.keys.count

    def __contains__(self, key: object) -> bool:
        with self.__eigenpack_view__() as view:
            return is_key_among(key, view.keys.find)

    def __repr__(self) -> str:
        return str(self.quality)

    def _repr_html_(self) -> str:
        return self.quality._repr_html_()

    @property
    def quality(self) -> Quality:
        """The store's size, its measured recall, and whether that figure still applies."""
        raise NotImplementedError

    @property
    def metric(self) -> str:
        """The kind of score that a search gives: "cosine", "dot" or "euclidean"."""
        with self.__eigenpack_view__() as view:
            return view.vectors.space.metric

    @property
    def model(self) -> str | None:
        """The name of the model that made the vectors, or None if that is not known."""
        with self.__eigenpack_view__() as view:
            return view.model

    @property
    def keys(self) -> np.ndarray:
        """The keys, of shape (n,), in the order of `decode()`: int64, or objects for strings."""
        with self.__eigenpack_view__() as view:
            return view.keys.keys_at(view.keys.live_rows())

    def search(
        self,
        queries: VectorsLike | None = None,
        k: int = 10,
        *,
        text: TextsLike | None = None,
        effort: float = 1.0,
        allow: KeysLike | None = None,
        where: WhereLike | None = None,
        rerank: VectorsLike | bool | None = None,
        group_by: str | None = None,
        diversity: float = 0.0,
    ) -> Hits:
        """Find each query's k best rows.

        Parameters
        ----------
        queries : array of shape (width,) or (n, width), Vectors, or a path
            The vectors to search for.
        k : int
            The number of hits for each query.
        text : str or list of str, optional
            Texts to search for, in place of `queries`. The store's model embeds them, with its
            query prompt.
        effort : float
            How hard to search, like `nprobe` or `ef` in other libraries. 1 is the setting that
            `pack` measured, less is faster, and `math.inf` scores every row.
        allow : keys, optional
            Only rows with these keys may be hits. Keys that the store lacks are ignored.
        where : dict, optional
            Only rows whose metadata passes this filter may be hits. An example is
            `{"lang": "en", "year": {">=": 2020}, "tag": ["a", "b"]}`. A filter may also use `$and`,
            `$or`, `$not`, and nested fields such as "author.name".
        rerank : the original vectors, or bool, optional
            A longer list of hits is found, and is scored again from these vectors. A mapped file is
            read only at those rows. True uses the originals that a Collection keeps. By default a
            Collection scores just its k hits from its originals, and False skips that too.
        group_by : str, optional
            The name of a column of metadata. The hits are the best row of each of the k best
            groups.
        diversity : float from 0 to 1
            Above 0, each hit in turn is picked for being unlike the earlier hits, as well as for
            being near the query (maximal marginal relevance).

        Returns
        -------
        Hits
            The shape is (n, k), or (k,) for a 1-D query. It is narrower if fewer than k rows may be
            hits.

        Raises
        ------
        InputError
            If the queries are of another width or model or are not finite, a test in `where` does
            not fit its column, or the originals cannot be matched to the rows.
        KeyError
            If `allow` holds strings and the keys are integers, or the reverse.
        """
        if text is not None or queries is None:
            queries = self._embedded(queries, text)
        with self.__eigenpack_view__() as view:
            # A search can take less time than reading its options, so a plain one skips the steps
            # that would have nothing to do.
            if (
                allow is None
                and where is None
                and (rerank is None or rerank is False)
                and group_by is None
                and diversity == 0.0
                and type(queries) is _ARRAY
                and ((dtype := queries.dtype) is _FLOAT32 or dtype is _FLOAT64)
                and type(k) is int
                and 0 < k <= view.keys.count
                and (type(effort) is float or type(effort) is int)
                and effort > 0.0
                and queries.flags.c_contiguous
            ):
                vectors = view.vectors
                shape, width = queries.shape, (vectors.width,)
                try:
                    if shape == width or (shape[1:] == width and 0 < shape[0] <= QUERIES_AT_ONCE):
                        if vectors.rescores and rerank is None:
                            rows, scores = with_true_scores(vectors, queries, k, effort)
                        else:
                            rows, scores = vectors.everything.search(queries, k, effort)
                        keys, metadata, places = view.fields.labels_at(rows)
                        return Hits(keys, scores, metadata, places)
                except native.UnusableValue:
                    pass  # The steps below say where the value is.
            asked, k = as_queries(view, queries), whole_number("k", k)
            selection, originals = select(view, allow, where), originals_in(view, rerank)
            request = SearchRequest(
                asked.matrix, selection, effort, originals, rerank is None, group_by, diversity
            )
            return describe(view, ranked(view, request, k), asked.is_single, asked.keys)

    def within(
        self,
        queries: VectorsLike | None = None,
        threshold: float | None = None,
        *,
        text: TextsLike | None = None,
        effort: float = 1.0,
        allow: KeysLike | None = None,
        where: WhereLike | None = None,
        rerank: VectorsLike | bool | None = None,
    ) -> Hits | list[Hits]:
        """Find every row that scores `threshold` or better (a range search).

        One query gives one `Hits`, and a batch gives a list of them. The options are those of
        `search`, but every row is scored unless `effort` is under 1.

        A Collection compares true scores with the threshold, and so does a packed index that is
        given `rerank`. Without `rerank`, a packed index gives a notice of how far off its scores
        may be.

        Raises as `search` does, and InputError if the threshold is not a number.
        """
        if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
            raise InputError(f"threshold is {threshold!r}; expected a score, such as 0.9.")
        if text is not None or queries is None:
            queries = self._embedded(queries, text)
        with self.__eigenpack_view__() as view:
            asked = as_queries(view, queries)
            if rerank is None or rerank is False:
                rerank = view.vectors.rescores
                if not view.vectors.exact and len(asked.matrix):
                    notify_of_rough_scores(view.vectors, asked.matrix)
            selection, originals = select(view, allow, where), originals_in(view, rerank)
            request = SearchRequest(asked.matrix, selection, effort, originals)
            lists = past_threshold(view, request, float(threshold))
            hits = [hits_at(view, rows, scores) for rows, scores in lists]
        return hits[0] if asked.is_single else hits

    def _embedded(self, queries: Unchecked, text: Unchecked) -> np.ndarray:
        """Embed `text` as queries. Exactly one of the two arguments must be given."""
        if (queries is None) == (text is None):
            raise InputError("Give one thing to search for: vectors as queries, or text=.")
        from .._text.embed import embed_strings

        model = text_model(as_model(self.model), f"This {type(self).__name__.lower()}")
        matrix = embed_strings([text] if isinstance(text, str) else text, model, True).matrix
        return matrix[0] if isinstance(text, str) else matrix

    def _real_queries(self, queries: Unchecked) -> np.ndarray:
        """Return the queries that `calibrate` was given as distinct vectors. Texts are embedded."""
        if isinstance(queries, Iterator):
            queries = list(queries)
        if holds_texts(queries):
            queries = self._embedded(None, list(queries))
        with self.__eigenpack_view__() as view:
            is_none = isinstance(queries, list | tuple) and not queries
            matrix = np.empty((0, 1)) if is_none else as_queries(view, queries).matrix
            return distinct_queries(matrix, view.vectors.space.metric)

    def neighbors(
        self,
        key: KeysLike,
        k: int = 10,
        *,
        effort: float = 1.0,
        allow: KeysLike | None = None,
        where: WhereLike | None = None,
        rerank: VectorsLike | bool | None = None,
        group_by: str | None = None,
        diversity: float = 0.0,
    ) -> Hits:
        """Find the k best other rows for a stored key, or for each of a list of n keys.

        The hits have the shape (k,) or (n, k). The options and errors are those of `search`, and a
        key that the store lacks raises KeyError.
        """
        with self.__eigenpack_view__() as view:
            k, rows = whole_number("k", k), rows_of(view.keys, keys := as_keys(key))
            selection, originals = select(view, allow, where), originals_in(view, rerank)
            queries, left_out = vectors_of(view.vectors, originals, rows), rows[:, None]
            request = SearchRequest(
                queries, selection, effort, originals, rerank is None, group_by, diversity, left_out
            )
            return describe(view, ranked(view, request, k), is_one_key(key), keys)

    def analogy(
        self,
        positive: KeysLike,
        negative: KeysLike = (),
        k: int = 10,
        *,
        method: str = "add",
        effort: float = 1.0,
    ) -> Hits:
        """Find the rows that are most like the positive keys and least like the negative keys.

        `analogy(["king", "woman"], ["man"])` is one analogy, and gives hits of shape (k,). Lists
        of n such lists are n analogies, and give (n, k). An analogy's own keys are never among its
        hits.

        The method "add" searches for the sum of the positive vectors less the negative ones
        (3CosAdd). "mul" multiplies and divides similarities instead, so that no one term drowns the
        others (3CosMul). It needs the cosine metric.

        Raises KeyError for a key that the store lacks, and InputError if there is no positive key
        or the analogies of a batch differ in length.
        """
        k = whole_number("k", k)
        (plus, batch), (minus, _) = analogies.key_lists(positive), analogies.key_lists(negative)
        if not plus.size or (minus.size and len(minus) != len(plus)):
            raise InputError(
                "An analogy needs a positive key, and a batch as many negative lists as positive."
            )
        with self.__eigenpack_view__() as view:
            sides = [
                rows_of(view.keys, side.ravel()).reshape(len(plus), -1) for side in (plus, minus)
            ]
            inputs, metric = np.concatenate(sides, axis=1), view.vectors.space.metric
            if one_of("method", method, analogies.METHODS) == "add":
                sums = analogies.added(view.vectors, inputs, plus.shape[1])
                ranking = ranked(view, SearchRequest(sums, Selection(), effort, left_out=inputs), k)
            elif metric == "cosine":
                ranking = analogies.multiplied(view, inputs, plus.shape[1], k)
            else:
                raise InputError(
                    f"The method 'mul' needs the cosine metric; this index uses {metric}."
                )
            return describe(view, ranking, not batch)

    def count(self, *, where: WhereLike | None = None) -> int:
        """Return the number of rows that pass `where`, or of all rows.

        Raises InputError for a filter that `search` would refuse.
        """
        with self.__eigenpack_view__() as view:
            return view.keys.count if where is None else len(chosen_rows(view, None, where))

    def decode(self, keys: KeysLike | None = None, *, where: WhereLike | None = None) -> Vectors:
        """Return the vectors as they are stored, of shape (n, width).

        The rows are those of `keys`, or else all rows, that pass `where`. An exact index returns
        its input, and a packed index under cosine returns unit vectors. A matrix of over 256 MB is
        mapped from a temporary file.

        Raises KeyError for a key that the store lacks, and InputError for a key that repeats.
        """
        with self.__eigenpack_view__() as view:
            rows = chosen_rows(view, keys, where)
            return vectors_at(view, rows, whole=keys is None and where is None)


def metric_for(source: object, metric: str | None) -> str:
    """Return `metric` if it is given, or else the metric of a store, or else "cosine"."""
    if metric is not None:
        return one_of("metric", metric, METRICS)
    return source.metric if isinstance(source, Searchable) else "cosine"

"""The public calls that an index, a collection and shards all answer."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from .._codec.space import METRICS
from .._core.accepted import (
    EncoderLike,
    ExcludeLike,
    FiltersLike,
    Json,
    KeysLike,
    RerankerLike,
    TextsLike,
    Unchecked,
    VectorsLike,
    WhereLike,
)
from .._core.errors import InputError, one_of, whole_number
from .._core.keys import as_keys, is_key_among, is_one_key
from .._core.vectors import Vectors
from .._filters.conditions import distinct
from .._kernels import native
from .._planning.calibration import distinct_queries
from .._planning.quality import Quality
from . import analogy as analogies
from .arguments import Queries, as_queries, holds_texts
from .around import rows_around
from .describe import describe, dicts_at, hits_at, vectors_at
from .embedding import EncoderChoice
from .facets import value_counts
from .hits import Hits
from .originals import originals_in, vectors_of
from .pipeline import ranked
from .plain_keywords import plain_keyword_hits
from .question import Question, as_question
from .request import Options, SearchRequest, Terms, request_for
from .select import chosen_rows, page_of_rows, rows_of, select, selected_rows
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

    @property
    def keywords(self) -> list[str]:
        """The fields of metadata that are searched by keyword. The list is empty if none is."""
        with self.__eigenpack_view__() as view:
            return list(view.keywords.settings.fields) if view.keywords else []

    @property
    def language(self) -> str | None:
        """The language whose stems the keywords have, or None if they are not stemmed."""
        with self.__eigenpack_view__() as view:
            return view.keywords.settings.language if view.keywords else None

    def search(
        self,
        queries: VectorsLike | None = None,
        k: int = 10,
        *,
        text: TextsLike | None = None,
        encoder: EncoderLike | None = None,
        mode: str | None = None,
        weight: float | None = None,
        reranker: RerankerLike | None = None,
        effort: float = 1.0,
        allow: KeysLike | None = None,
        where: FiltersLike | None = None,
        exclude: ExcludeLike | None = None,
        rerank: VectorsLike | bool | None = None,
        group_by: str | None = None,
        diversity: float = 0.0,
        offset: int = 0,
    ) -> Hits:
        """Find each query's k best rows.

        Parameters
        ----------
        queries : array of shape (width,) or (n, width), Vectors, or a path
            The vectors to search for.
        k : int
            The number of hits for each query.
        text : str or list of str, optional
            The texts to search for. The store's model embeds them, with its query prompt, unless
            `queries` has their vectors. Unless the mode is "vectors", a phrase in double quotation
            marks must stand in each hit.
        encoder : "static", or a model as `embed` takes it, optional
            This embeds `text`, in place of the model that the store records: the store's static
            encoder, the same model in a new place, or the function or service that made the rows.
        mode : "hybrid", "keywords" or "vectors", optional
            How `text` finds rows. If the store has keywords, the default is "hybrid", or "keywords"
            where there are no vectors to ask with. Otherwise it is "vectors".
        weight : float from 0 to 1, optional
            The vectors' share of a hybrid score. By default it is chosen for each query.
        reranker : str, path or function, optional
            A cross-encoder, or a function of a query and a list of texts that returns their scores.
            It orders the best 50 hits, or more if more are needed, and gives their scores.
        effort : float
            How hard to search, like `nprobe` or `ef` in other libraries. 1 is the setting that
            `pack` measured, less is faster, and `math.inf` scores every row.
        allow : keys, optional
            Only rows with these keys may be hits. Keys that the store lacks are ignored.
        where : dict, or list of n dicts, optional
            Only rows whose metadata passes this filter may be hits. An example is
            `{"lang": "en", "year": {">=": 2020}, "tag": ["a", "b"]}`. A filter may also use `$and`,
            `$or`, `$not`, and nested fields such as "author.name". A list has one for each query.
        exclude : keys, n lists of keys, or a sparse matrix with n rows, optional
            These keys may not be hits, of any query or of each in turn. In a sparse matrix they are
            the columns of a row's nonzero entries. Keys that the store lacks are ignored.
        rerank : the original vectors, or bool, optional
            A longer list of hits is found, and is scored again from these vectors. A mapped file is
            read only at those rows. True uses the originals that a Collection keeps. By default a
            Collection scores just its k hits from its originals, unless the search is hybrid, and
            False skips that too.
        group_by : str, optional
            The name of a column of metadata. The hits are the best row of each of the k best
            groups.
        diversity : float from 0 to 1
            Above 0, each hit in turn is picked for being unlike the earlier hits, as well as for
            being near the query (maximal marginal relevance).
        offset : int
            This many hits are skipped. Pages with the same k neither repeat nor skip a row.

        Returns
        -------
        Hits
            The shape is (n, k), or (k,) for a 1-D query. It is narrower if fewer than k rows may be
            hits.

        Raises
        ------
        InputError
            If the queries are of another width or model or are not finite, a test in `where` does
            not fit its column, the originals cannot be matched to the rows, the mode needs keywords
            or a model that the store lacks, or a text for keywords has over 16,384 characters.
        KeyError
            If `allow` or `exclude` holds strings and the keys are integers, or the reverse.
        """
        # A search can take less time than reading its options, so a plain one skips the steps that
        # would have nothing to do.
        is_plain = (
            allow is None
            and where is None
            and exclude is None
            and (rerank is None or rerank is False)
            and group_by is None
            and diversity == 0.0
            and type(offset) is int
            and not offset
            and type(k) is int
            and k > 0
            and (type(effort) is float or type(effort) is int)
            and effort > 0.0
            and weight is None
            and reranker is None
            and encoder is None
        )
        if is_plain and type(text) is str and queries is None:
            with self.__eigenpack_view__() as view:
                if (hits := plain_keyword_hits(view, text, k, mode)) is not None:
                    return hits
        question = None
        if not (text is None and mode is None and weight is None and reranker is None):
            question = as_question(text, mode, weight, reranker)
        is_given, choice = queries is not None, None
        if encoder is not None and (is_given or mode == "keywords"):
            raise InputError("encoder embeds text=, and this search has nothing to embed.")
        if not is_given:
            queries, choice = self._vectors_for(question, encoder)
        with self.__eigenpack_view__() as view:
            if (
                is_plain
                and question is None
                and type(queries) is _ARRAY
                and ((dtype := queries.dtype) is _FLOAT32 or dtype is _FLOAT64)
                and k <= view.keys.count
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
            options = Options(effort, allow, where, exclude, rerank, group_by, diversity, offset)
            if choice is None or choice.is_current(view):
                if question is not None and queries is None:
                    asked = Queries(np.empty((len(question.texts), 0)), question.is_single)
                    question = question._replace(mode="keywords")
                else:
                    may_stay = question is None and rerank is None and type(diversity) is float
                    asked = as_queries(view, queries, may_stay and not diversity)
                question = question and question.for_store(view, is_given, choice is not None)
                request = request_for(view, asked.matrix, options, question)
                ranking = ranked(view, request, whole_number("k", k))
                return describe(view, request, ranking, asked.is_single, asked.keys)
        assert question is not None  # The store has moved to another model since it was embedded.
        text = question.texts[0] if question.is_single else question.texts
        again: dict[str, Unchecked] = {"mode": mode, "weight": weight, "reranker": reranker}
        return self.search(None, k, text=text, encoder=encoder, **again, **options._asdict())

    def _vectors_for(
        self, question: Question | None, encoder: Unchecked
    ) -> tuple[np.ndarray | None, EncoderChoice | None]:
        """Embed the texts of a search that was given no vectors, unless its mode needs none."""
        if question is None:
            raise InputError("Give something to search for: vectors as queries, or text=.")
        if question.mode == "keywords":
            return None, None
        with self.__eigenpack_view__() as view:  # It ends before the model is loaded.
            choice = self.__eigenpack_choice__(view, encoder)
            if question.for_store(view, False, choice.embeds_texts).mode == "keywords":
                return None, None
            if choice.model is None and choice.given is None and view.keywords is None:
                raise InputError(
                    f"{self._called} does not record a model that embeds text, and has no "
                    "keywords. Give encoder=, name the model as the vectors are stored, with "
                    "Vectors(model=) or --model, or call index_keywords (eigenpack keywords)."
                )
        matrix = choice.embedded(question.texts, True, self._called).matrix
        return matrix[0] if question.is_single else matrix, choice

    def __eigenpack_choice__(self, view: ReadView, encoder: Unchecked) -> EncoderChoice:
        return EncoderChoice.of(view, encoder)

    @property
    def _called(self) -> str:
        return f"This {type(self).__name__.lower().replace('shards', 'folder of shards')}"

    def within(
        self,
        queries: VectorsLike | None = None,
        threshold: float | None = None,
        *,
        text: TextsLike | None = None,
        encoder: EncoderLike | None = None,
        effort: float = 1.0,
        allow: KeysLike | None = None,
        where: WhereLike | None = None,
        rerank: VectorsLike | bool | None = None,
    ) -> Hits | list[Hits]:
        """Find every row that scores `threshold` or better (a range search).

        One query gives one `Hits`, and a batch gives a list of them. The options mean what
        they do in `search`, but the search is by vectors, and scores every row unless `effort` is
        under 1.

        A Collection compares true scores with the threshold, and so does a packed index that is
        given `rerank`. Without `rerank`, a packed index gives a notice of how far off its scores
        may be.

        Raises as `search` does, and InputError if the threshold is not a number.
        """
        if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
            raise InputError(f"threshold is {threshold!r}; expected a score, such as 0.9.")
        if (queries is None) == (text is None) or (text is None and encoder is not None):
            raise InputError("Give one thing to search for: vectors as queries, or text=.")
        choice = None
        if (question := as_question(text, "vectors", None, None)) is not None:
            queries, choice = self._vectors_for(question, encoder)
        with self.__eigenpack_view__() as view:
            if question and choice and not choice.is_current(view):
                raise InputError("The collection has just moved to another model. Ask again.")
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

    def __eigenpack_embedded__(self, texts: list[str], encoder: Unchecked = None) -> np.ndarray:
        """Return the vectors of some queries' texts."""
        with self.__eigenpack_view__() as view:
            choice = self.__eigenpack_choice__(view, encoder)
        return choice.embedded(texts, True, self._called).matrix

    def _real_queries(self, queries: Unchecked) -> np.ndarray:
        """Return the queries that `calibrate` was given as distinct vectors. Texts are embedded."""
        if isinstance(queries, Iterator):
            queries = list(queries)
        if holds_texts(queries):
            queries = self.__eigenpack_embedded__(list(queries))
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
        where: FiltersLike | None = None,
        exclude: ExcludeLike | None = None,
        rerank: VectorsLike | bool | None = None,
        group_by: str | None = None,
        diversity: float = 0.0,
        offset: int = 0,
    ) -> Hits:
        """Find the k best other rows for a stored key, or for each of a list of n keys.

        The hits have the shape (k,) or (n, k). The options and errors are those of `search`, and a
        key that the store lacks raises KeyError.
        """
        with self.__eigenpack_view__() as view:
            k, rows = whole_number("k", k), rows_of(view.keys, keys := as_keys(key))
            options = Options(effort, allow, where, exclude, rerank, group_by, diversity, offset)
            request = request_for(view, np.empty((len(rows), 0)), options)
            queries = vectors_of(view.vectors, request.originals, rows)
            request = replace(request, queries=queries, left_out=rows[:, None])
            return describe(view, request, ranked(view, request, k), is_one_key(key), keys)

    def analogy(
        self,
        positive: KeysLike,
        negative: KeysLike = (),
        k: int = 10,
        *,
        method: str = "add",
        text: TextsLike | None = None,
        mode: str | None = None,
        weight: float | None = None,
        reranker: RerankerLike | None = None,
        effort: float = 1.0,
        allow: KeysLike | None = None,
        where: FiltersLike | None = None,
        exclude: ExcludeLike | None = None,
        rerank: VectorsLike | bool | None = None,
        group_by: str | None = None,
        diversity: float = 0.0,
        offset: int = 0,
    ) -> Hits:
        """Find the rows that are most like the positive keys and least like the negative keys.

        `analogy(["king", "woman"], ["man"])` is one analogy, and gives hits of shape (k,). Lists
        of n such lists are n analogies, and give (n, k). An analogy's own keys are never among its
        hits.

        The method "add" searches for the sum of the positive vectors less the negative ones
        (3CosAdd). "mul" multiplies and divides similarities instead, so that no one term drowns the
        others (3CosMul). It needs the cosine metric. The other options are those of `search`, with
        the analogies in place of its queries.

        Raises as `search` does, KeyError for a key that the store lacks, and InputError if there is
        no positive key or the analogies of a batch differ in length.
        """
        k, question = whole_number("k", k), as_question(text, mode, weight, reranker)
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
            if one_of("method", method, analogies.METHODS) == "mul" and metric != "cosine":
                raise InputError(
                    f"The method 'mul' needs the cosine metric; this index uses {metric}."
                )
            options = Options(effort, allow, where, exclude, rerank, group_by, diversity, offset)
            question = question and question.for_store(view, True)
            request = request_for(view, np.empty((len(inputs), 0)), options, question)
            if method == "mul":
                request = replace(request, left_out=inputs, multiplied=Terms(inputs, plus.shape[1]))
            else:
                sums = analogies.added(view.vectors, request.originals, inputs, plus.shape[1])
                request = replace(request, left_out=inputs, queries=sums)
            return describe(view, request, ranked(view, request, k), not batch)

    def facets(
        self, field: str, *, where: WhereLike | None = None, allow: KeysLike | None = None
    ) -> dict[Hashable, int]:
        """Return the number of rows that have each value of a field, the commonest value first.

        Only the rows that pass `where`, and whose keys are in `allow`, are counted. A row with a
        list counts once for each distinct item, and a row with no value is not counted.

        Raises InputError for a filter that `search` would refuse, for a field that holds dicts, and
        for a column that an index lacks.
        """
        if not isinstance(field, str):
            raise InputError(f"field is {field!r}; expected the name of a field of metadata.")
        with self.__eigenpack_view__() as view:
            rows = distinct([selected_rows(view, select(view, allow, where))])
            return value_counts(view, field, rows)

    def count(self, *, where: WhereLike | None = None) -> int:
        """Return the number of rows that pass `where`, or of all rows.

        Raises InputError for a filter that `search` would refuse.
        """
        with self.__eigenpack_view__() as view:
            return view.keys.count if where is None else len(chosen_rows(view, None, where))

    def records(
        self,
        keys: KeysLike | None = None,
        *,
        where: WhereLike | None = None,
        limit: int | None = None,
        offset: int = 0,
        with_keys: bool = False,
    ) -> Json:
        """Return a list with each row's metadata as a dict or, `with_keys`, a dict of those by key.

        The rows are those of `keys`, or else all rows in order, that pass `where`. The first
        `offset` of them are skipped, and at most `limit` are returned.

        Raises KeyError for a missing key.
        """
        with self.__eigenpack_view__() as view:
            return dicts_at(view, page_of_rows(view, keys, where, limit, offset), with_keys)

    def around(self, key: str, count: int = 1, *, with_keys: bool = False) -> Json:
        """Return the records of a passage and of up to `count` on each side, as `records` does.

        They are of one document, in order. Raises KeyError for a missing key, and InputError for
        one that is not a passage's.
        """
        with self.__eigenpack_view__() as view:
            return dicts_at(view, rows_around(view.keys, key, count), with_keys)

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

"""The steps between selecting rows and describing the hits: retrieve, fuse and refine."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import numpy as np

from .._filters.conditions import Condition
from .analogy import MultipliedRetriever
from .paging import page
from .ranking import Ranking
from .refine import best_of_groups, diversified
from .request import SearchRequest
from .reranking import Reranked
from .rescoring import LEAST_RESCORED
from .retrieve import Queries, Retriever
from .store import ReadView
from .vector_retriever import VectorRetriever

_POOL_FACTOR = 10  # Diverse hits are picked among this many times k rows. More reaches further.
_SMALLEST_POOL = 100  # They are picked among at least this many, so that a small k has a choice.


def ranked(view: ReadView, request: SearchRequest, k: int) -> Ranking:
    """Retrieve, fuse, group and diversify as `request` asks, and return up to k rows a query."""
    if request.filters:
        return _by_filter(view, request, request.filters, k)
    source = _retriever(view, request)
    if not request.offset:
        return _refined(view, request, source, k)
    group_of = None if request.group_by is None else view.fields.groups(request.group_by)
    return page(partial(_refined, view, request, source), group_of, request.offset, k)


def _by_filter(view: ReadView, request: SearchRequest, filters: list[Condition], k: int) -> Ranking:
    """Search with a filter for each query. The queries that have the same one go together."""
    sharing = defaultdict[str, list[int]](list)
    lists: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for query, condition in enumerate(filters):
        sharing[repr(condition)].append(query)
    for queries in sharing.values():
        ranking = ranked(view, request.for_queries(queries, filters[queries[0]]), k)
        lists.update(zip(queries, ranking.lists(), strict=True))
    return Ranking.of_lists([lists[query] for query in range(len(filters))], ranking.ascending)


def _retriever(view: ReadView, request: SearchRequest) -> Retriever:
    """Return the retriever for the request's mode, inside those that limit or reorder its hits."""
    question = request.question
    source = (_by_vector if request.mode == "vectors" else _by_words)(view, request)
    if request.left_out is not None:
        source = _Without(request.left_out, source)
    if question is not None and question.reranker is not None:
        source = Reranked(view, question.texts, question.reranker, source)
    return source


def _by_vector(view: ReadView, request: SearchRequest) -> Retriever:
    if request.multiplied is not None:
        return MultipliedRetriever(view, request, request.multiplied)
    return VectorRetriever(view, request)


def _by_words(view: ReadView, request: SearchRequest) -> Retriever:
    # These load the libraries of words, which a search by vector does not wait for.
    from . import fuse, keyword_retriever, phrases

    question, keywords = request.question, view.keywords
    assert question is not None
    assert keywords is not None  # `Question.for_store` has checked that.
    words = keyword_retriever.KeywordRetriever(view, keywords, request, question.texts)
    source: Retriever = words
    if request.mode == "hybrid":
        is_blank = np.count_nonzero(request.queries, axis=1) == 0
        is_blank &= view.vectors.space.metric != "euclidean"
        source = fuse.HybridRetriever(_by_vector(view, request), words, question.weight, is_blank)
    if any(query.phrases for query in words.queries):
        return phrases.WithPhrases(view, words, source)
    return source


def _refined(view: ReadView, request: SearchRequest, source: Retriever, k: int) -> Ranking:
    depth = max(_POOL_FACTOR * k, _SMALLEST_POOL) if request.diversity else k
    if request.group_by is None:
        ranking = source.best(slice(None), depth, None)
    else:
        ranking = best_of_groups(view, request, source, depth)
    return diversified(view, request, ranking, k) if request.diversity else ranking.first(k)


class _Without:
    """A retriever that drops, from another's hits, the few rows that each query was made from."""

    def __init__(self, left_out: np.ndarray, source: Retriever) -> None:
        self._left_out, self._source = left_out, source

    def best(self, queries: Queries, depth: int, rows: np.ndarray | None) -> Ranking:
        # Fewer hits are then the first of ten, as in a search.
        longer = max(depth, LEAST_RESCORED) + self._left_out.shape[1]
        return (
            self._source.best(queries, longer, rows).without(self._left_out[queries]).first(depth)
        )

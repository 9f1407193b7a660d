"""What one search asks for: its options as the user gave them, and after they have been read."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.accepted import ExcludeLike, FiltersLike, KeysLike, VectorsLike
from .._core.errors import InputError, positive, whole_number
from .._engines.exclusions import Exclusions
from .._filters.conditions import Condition, as_condition, excluding
from .exclusion import rows_to_exclude
from .originals import Originals, originals_in
from .question import Question
from .select import Selection, select, selected_rows
from .store import ReadView

# Keys that every query excludes are listed for each query, up to this many in all. Past that it is
# quicker to select the other rows once.
_MOST_REPEATED = 2**20


class Options(NamedTuple):
    """The options that `Searchable.search` describes, as they were given."""

    effort: float = 1.0
    allow: KeysLike | None = None
    where: FiltersLike | None = None
    exclude: ExcludeLike | None = None
    rerank: VectorsLike | bool | None = None
    group_by: str | None = None
    diversity: float = 0.0
    offset: int = 0


class Terms(NamedTuple):
    """The terms of some analogies by 3CosMul: their rows, of which the first few are positive."""

    rows: np.ndarray  # of shape (analogies, terms)
    positives: int


@dataclass(frozen=True)
class SearchRequest:
    """A search's queries and its options, read and checked."""

    queries: np.ndarray  # of shape (n, width), or (n, 0) for a search by keywords alone
    selection: Selection
    effort: float
    originals: Originals | None = None  # A longer list of hits is scored again from these.
    true_scores: bool = True  # A store that has its originals scores the hits from them.
    group_by: str | None = None
    diversity: float = 0.0
    offset: int = 0
    question: Question | None = None
    filters: list[Condition] | None = None  # one for each query, in place of the selection's
    excluded: Exclusions | None = None
    left_out: np.ndarray | None = None  # Each query was made from these rows, so they are no hits.
    multiplied: Terms | None = None  # These rank the rows, in place of the queries' vectors.

    @property
    def mode(self) -> str:
        return self.question.mode or "vectors" if self.question else "vectors"

    @property
    def is_by_metric(self) -> bool:
        """Return whether the hits' scores are those of the store's metric."""
        is_reranked = self.question is not None and self.question.reranker is not None
        return self.mode == "vectors" and not is_reranked and self.multiplied is None

    def for_queries(self, queries: list[int], condition: Condition) -> SearchRequest:
        """Return the request of only some queries, which share the filter `condition`."""
        terms = self.multiplied
        return replace(
            self,
            queries=self.queries[queries],
            selection=self.selection._replace(condition=condition),
            question=self.question and self.question.for_queries(queries),
            filters=None,
            excluded=self.excluded and self.excluded.for_queries(np.array(queries)),
            left_out=None if self.left_out is None else self.left_out[queries],
            multiplied=terms and terms._replace(rows=terms.rows[queries]),
        )


def request_for(
    view: ReadView, queries: np.ndarray, options: Options, question: Question | None = None
) -> SearchRequest:
    """Read a search's options, for those queries of that store."""
    effort, allow, where, exclude, rerank, group_by, diversity, offset = options
    if not (isinstance(diversity, (float, numbers.Real)) and 0 <= diversity <= 1):
        raise InputError(f"diversity is {diversity!r}; expected a number from 0 to 1.")
    if group_by is not None and not isinstance(group_by, str):
        raise InputError(f"group_by is {group_by!r}; expected the name of a column.")
    count, filters, excluded = len(queries), None, None
    if question is not None:
        _check_count("texts", len(question.texts), count)
    if isinstance(where, Sequence) and not isinstance(where, str | bytes):
        _check_count("filters in where", len(where), count)
        selection, filters = select(view, allow, None), [*map(as_condition, where)]
    else:
        selection = select(view, allow, where)
    if exclude is not None:
        owners, rows = rows_to_exclude(view, exclude, count)
        if owners is None and count * len(rows) > _MOST_REPEATED:
            allowed = selected_rows(view, Selection(selection.rows))
            selection, rows = selection._replace(rows=excluding(allowed, rows)), rows[:0]
        if owners is None:
            owners, rows = np.arange(count).repeat(len(rows)), np.tile(rows, count)
        excluded = Exclusions.of(owners, rows, count)
    return SearchRequest(
        queries,
        selection,
        effort if type(effort) is float and effort > 0 else positive("effort", effort),
        originals_in(view, rerank),
        rerank is None,
        group_by,
        diversity,
        whole_number("offset", offset, 0),
        question,
        filters,
        excluded,
    )


def _check_count(what: str, given: int, queries: int) -> None:
    if given != queries:
        raise InputError(
            f"There are {given:,} {what}; expected one for each query, which makes {queries:,}."
        )

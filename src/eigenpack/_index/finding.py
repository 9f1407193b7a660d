"""From checked queries to the best rows: filters, batches and reranking."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._core.accepted import KeysLike, WhereLike
from .._core.blocks import spans
from .._core.errors import FormatError, positive
from .._core.keys import as_keys
from .._core.matrix import check_values
from .._core.vectors import Vectors
from .._engines.engine import NOT_FINITE
from .._engines.found import Found, empty_found
from .._kernels import native
from .contents import Candidates, Contents
from .originals import reranked
from .state import State

# An interrupt is answered between such batches: more wait longer, and fewer start threads oftener.
QUERIES_AT_ONCE = 8192
# Reranking scores this many times k rows, and at least this many more than k. Longer lists miss
# fewer true neighbours, and read more of the originals.
_RERANK_FACTOR, _RERANK_EXTRA = 4, 30


def candidates(contents: Contents, allow: KeysLike, where: WhereLike) -> Candidates:
    """A `where` that is asked again and again is worked out once."""
    if where is None or (isinstance(where, Mapping) and not where):
        return contents.everything if allow is None else contents.only(_allowed(contents, allow))
    from .filters import as_tests, passing

    tests, recent = as_tests(where), contents.recent_filter
    if allow is None and (known := recent.get(repr(tests))):
        return known
    passes = passing(contents.metadata.table if contents.metadata else None, tests)
    if allow is not None:
        return contents.only(passes & _allowed(contents, allow))
    recent.clear()
    chosen = recent[repr(tests)] = contents.only(passes)
    return chosen


def _allowed(contents: Contents, allow: KeysLike) -> np.ndarray:
    keys = as_keys(allow)
    if len(keys) and (keys.dtype == object) != contents.text_keys:
        contents.rows_of(keys)  # raises, naming the kind of key
    rows, passes = contents.find(keys), np.zeros(contents.starts[-1], bool)
    passes[rows[rows >= 0]] = True
    return passes


def find(
    state: State,
    among: Candidates,
    queries: np.ndarray,
    k: int,
    effort: float,
    originals: Vectors | None = None,
) -> Found:
    """Each of shape (queries, k), or narrower where the candidates are fewer."""
    if originals is not None:
        rows = find(state, among, queries, max(_RERANK_FACTOR * k, k + _RERANK_EXTRA), effort)[0]
        return reranked(state.contents, originals, queries, rows, k, state.in_order)
    effort = effort if type(effort) is float and effort > 0 else positive("effort", effort)
    search, k = among.search, min(k, among.size)
    if not k or not len(queries):
        check_values(queries, "The queries")
        return empty_found(len(queries), k)
    try:
        if len(queries) <= QUERIES_AT_ONCE:
            return search(queries, k, effort)
        batches = spans(len(queries), 1, QUERIES_AT_ONCE)
        founds = [search(queries[batch], k, effort) for batch in batches]
    except native.UnusableValue:
        check_values(queries, "The queries")
        raise FormatError(NOT_FINITE) from None
    return np.concatenate([rows for rows, _ in founds]), np.concatenate([s for _, s in founds])

"""The short way for one text, searched by keywords with no options."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._core.accepted import Unchecked
from .._core.limits import MAX_QUERY_LENGTH
from .._engines.found import NO_ROW
from .._filters.conditions import EVERY_ROW
from .embedding import EncoderChoice
from .hits import AskedTexts, Hits
from .store import ReadView

if TYPE_CHECKING:
    from .._keywords.queries import KeywordQuery


def plain_keyword_hits(view: ReadView, text: str, k: int, mode: Unchecked) -> Hits | None:
    """Return the hits that the usual steps would give, or None if the search needs those steps."""
    if (
        EncoderChoice.of(view, None).embeds_texts
        if mode is None
        else type(mode) is not str or mode != "keywords"
    ):
        return None
    if (keywords := view.keywords) is None or len(text) > MAX_QUERY_LENGTH:
        return None
    settings = keywords.settings
    counts, phrases, _ = _parser()(text, settings.language)
    statistics = keywords.statistics(list(counts))
    if phrases or not statistics.words:
        return None
    asked, k = [statistics.weighted(counts)], min(k, statistics.rows)
    found, scored = keywords.matching(EVERY_ROW).best(asked, statistics.saturation, k, None)
    rows, scores = found[0], scored[0]
    if rows[-1] == NO_ROW:
        rows, scores = rows[: (length := rows.argmin())], scores[:length]
    keys, metadata, places = view.fields.labels_at(rows)
    return Hits(keys, scores, metadata, places, None, AskedTexts([text], settings))


@functools.cache
def _parser() -> Callable[[str, str | None], KeywordQuery]:
    """Load the libraries of words, which a search by vector does not wait for."""
    from .._keywords.queries import parse_query

    return parse_query

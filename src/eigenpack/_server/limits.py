"""The stated limits on a request. docs/serving.md lists them too."""

from __future__ import annotations

from typing import Any

BODY_BYTES = 2**20
WRITING_BODY_BYTES = 2**25  # This is for requests that add, update or remove rows.
HITS = 1000  # This limits k, and also the records or the values of one answer.
OFFSET = 10_000  # A search skips at most this many hits.
REORDERED = 200  # This limits k plus offset with diversity or a reranker, which are slow.
QUERY_CHARACTERS = 2**13
TEXT_CHARACTERS = 2**17  # This is for each text that is added.
NAME_CHARACTERS = 256  # This is for the name of a field.
ROWS = 10_000  # One request adds, updates or names at most this many rows.
AROUND = 50  # At most this many passages are read on each side of one.
FILTER_DEPTH = 16  # A filter's objects and lists nest at most this deep.
FILTER_ENTRIES = 256  # A filter's objects have at most this many entries in all.
FILTER_NAMES = 32  # They have at most this many distinct names. A new field costs a full scan.


def checked_filter(where: dict[str, Any]) -> dict[str, Any]:
    """Return a filter, or raise ValueError if it is past a limit."""
    level: list[Any] = [where]
    names: list[str] = []
    for _ in range(FILTER_DEPTH):
        names += [name for part in level if isinstance(part, dict) for name in part]
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(f"it is nested over {FILTER_DEPTH} deep")
    if len(names) > FILTER_ENTRIES or len(set(names)) > FILTER_NAMES:
        raise ValueError(
            f"it has over {FILTER_ENTRIES} entries, or over {FILTER_NAMES} different fields and "
            "operators. Give one field a list of values"
        )
    if any(len(name) > NAME_CHARACTERS for name in names):
        raise ValueError(f"it has a name of over {NAME_CHARACTERS} characters")
    return where

"""Counting the rows that have each value of a field."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from .._core.accepted import Json
from .._core.blocks import spans
from .._core.errors import InputError, quietly
from .._core.records import ABSENT, looked_up
from .describe import records_at
from .store import ReadView

_ROWS_AT_ONCE = 2**20  # This many rows are grouped at once. More take more memory.


def value_counts(view: ReadView, name: str, rows: np.ndarray) -> dict[Hashable, int]:
    """Return how many of `rows` have each value of the field `name`, the commonest first.

    Rows with equal values are counted as a group, and only one record of each group is read.
    """
    with quietly():  # A field that no row has gives no counts, which needs no notice.
        group_of = view.fields.groups(name, "facets")
    sizes, examples = Counter[int](), dict[int, int]()
    for span in spans(len(rows), 1, _ROWS_AT_ONCE):
        groups, firsts, counts = np.unique(group_of(rows[span]), True, return_counts=True)
        sizes.update(dict(zip(groups.tolist(), counts.tolist(), strict=True)))
        examples = dict(zip(groups.tolist(), rows[span][firsts].tolist(), strict=True)) | examples
    in_order = sorted(examples, key=examples.__getitem__)
    records = records_at(view, np.array([examples[group] for group in in_order], np.int64))
    totals = Counter[Hashable]()
    for group, record in zip(in_order, records, strict=True):
        totals.update(dict.fromkeys(_values(name, looked_up(record, name)), sizes[group]))
    return dict(totals.most_common())


def _values(name: str, value: Json) -> Iterator[Hashable]:
    """Yield a field's value, or each item of a list. None and NaN are no values."""
    if isinstance(value, dict):
        raise InputError(
            f"The field {name!r} holds dicts, which cannot be counted. Name a field inside them, "
            f"such as '{name}.{next(iter(value), 'name')}'."
        )
    if isinstance(value, list | tuple):
        for item in value:
            yield from _values(name, item)
    elif value is not ABSENT and value is not None and value == value:
        yield value

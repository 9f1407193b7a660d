"""Turning parsed JSON into batches of a table."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from types import NoneType

import pyarrow as pa

from ..._core.accepted import Json
from ..._core.errors import InputError
from ..._core.model import model_record
from ..._core.values import Record
from ..source import Source
from .output import NOTE
from .pieces import PIECE_BYTES
from .responses import Requests, rows_of
from .sparse import without_rare_fields, wrap_if_sparse
from .spelling import Place, is_missing, is_number
from .table import Batch
from .typed import QUOTED

Numbered = tuple[int, Json, int]  # a line or item number, the value there, and its text's length


def as_batches(
    source: Source, values: Iterable[Numbered], unit: str, names: dict[str, None]
) -> Iterator[Batch]:
    """Convert parsed JSON values to Arrow batches. `unit` is "line" or "item", for messages.

    `names` is an ordered set of the field names seen so far, and is updated in place. Each batch
    has a column for all of them.
    """
    requests, numbers, records, size = Requests(), list[int](), list[Record](), 0
    for number, value, length in values:
        rows = rows_of(value, requests, f"{source}, {unit} {number:,}")
        numbers += [number] * len(rows)
        records += rows
        size += length
        if size > PIECE_BYTES and records:
            yield Batch(_table(source, records, names, requests), _place(source, unit, numbers))
            numbers, records, size = [], [], 0
    if records:
        yield Batch(_table(source, records, names, requests), _place(source, unit, numbers))
    requests.report(source, bool(names))


def _place(source: Source, unit: str, numbers: list[int]) -> Place:
    return lambda row: f"{source}, {unit} {numbers[row]:,}"


def _table(
    source: Source, records: list[Record], names: dict[str, None], requests: Requests
) -> pa.Table:
    records = without_rare_fields(records, source.options)
    names |= {name: None for record in records for name in record}
    cells = {name: [record.get(name) for record in records] for name in names}
    columns = {name: _column(source, name, values) for name, values in cells.items()}
    texts = (name for name in names if columns[name].type == pa.string())
    mixed = {name: 1 for name in texts if _is_numbers(cells[name])}
    note = {"key": requests.key, "model": model_record(requests.model)}
    return pa.table(columns, metadata={QUOTED: json.dumps(mixed), NOTE: json.dumps(note)})


def _is_numbers(values: list[Json]) -> bool:
    """Return whether a field that mixes strings and JSON numbers should be read as numeric.

    It should if its integers fit in 64 bits, and at most half of its values are non-numeric
    strings. Strings that mark a missing value, such as "NA", do not count against it.
    """
    bare = [value for value in values if type(value) in (int, float)]
    if not bare or any(isinstance(value, int) and abs(value) >= 2**63 for value in bare):
        return False
    words = sum(isinstance(v, str) and not (is_missing(v) or is_number(v)) for v in values)
    return 2 * words <= sum(value is not None for value in values)


def _column(source: Source, name: str, values: list[Json]) -> pa.Array:
    try:
        return _array(values)
    except UnicodeError as error:
        raise InputError(f"{source}: the field {name!r} is not valid Unicode ({error}).") from None
    except RecursionError:
        raise InputError(f"{source}: the field {name!r} is nested too deep. Flatten it.") from None


def _array(values: list[Json]) -> pa.Array:
    """Return JSON values as an Arrow array.

    If the values have mixed types, they are serialised as JSON strings. In nested values, only the
    innermost field with mixed types is serialised.
    """
    kinds = set(map(type, values)) - {NoneType}
    # Arrow is not given records, at any depth, before they are known not to be sparse.
    if not _has_records(values, kinds):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    gaps = pa.array([value is None for value in values], pa.bool_())
    if kinds == {dict}:
        if (sparse := wrap_if_sparse(values)) is not None:
            return sparse
        if not (names := list({name: None for value in values for name in value or ()})):
            return pa.array(values)
        fields = [_array([(value or {}).get(name) for value in values]) for name in names]
        return pa.StructArray.from_arrays(fields, names, mask=gaps)
    if kinds == {list}:
        ends = list(accumulate((len(value or ()) for value in values), initial=0))
        items = _array([item for value in values for item in value or ()])
        return pa.ListArray.from_arrays(ends, items, mask=gaps)
    return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])


def _has_records(values: list[Json], kinds: set[type]) -> bool:
    """Return whether any value is a record, or a list that holds records.

    A list is judged by its first item that is not null, so that no vector is scanned.
    """
    if dict in kinds or list not in kinds:
        return dict in kinds
    lists = (value for value in values if isinstance(value, list))
    firsts = [next((item for item in each if item is not None), None) for each in lists]
    return _has_records(firsts, set(map(type, firsts)))

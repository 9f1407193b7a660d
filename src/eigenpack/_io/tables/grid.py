"""Finding the header and the kind of each column in rows of text, as people save them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import pyarrow as pa

from ..._core.errors import InputError, listing, notify, one_of
from ..naming import is_identifier, unused_name
from ..source import BATCH_ROWS, Source, log
from .cells import NUMBER, is_missing, is_number, is_vector
from .table import Batch, Kinds

Row = tuple[int, list[str]]  # its line's number, and its cells
# The rows, and cells, from which the header and the columns' kinds are told. More is surer of an
# odd table, and slower to open every table.
_LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_CELLS = 30, 1000, 50_000
_BATCH_CHARACTERS = 2**21  # held as Python strings: more saves calls, and costs much memory
# Evenly rising numbers within these may head columns. A wider span takes more data for headers.
_FIRST_YEAR, _LAST_YEAR = 1800, 2200


@dataclass(frozen=True)
class Grid:
    kinds: Kinds
    batches: Iterator[Batch]
    decimal: str


def read_grid(source: Source, lines: Iterable[Row]) -> Grid:
    rows = (row for row in lines if any(cell.strip() for cell in row[1]))
    sample = list(islice(rows, _LEAST_SAMPLE))
    if not sample:
        raise InputError(f"{source} is empty.")
    sample += islice(rows, min(_MOST_SAMPLE, _SAMPLE_CELLS // len(sample[-1][1])))
    width = sorted(len(cells) for _, cells in sample)[len(sample) // 2]
    start, header = _find_header(source, sample, width)
    if start - (header is not None):
        log.info(
            "%s: the lines above line %d are a title, and are skipped",
            source,
            sample[start - (header is not None)][0],
        )
    body = [cells for _, cells in sample[start:]]
    names = _names(header, width)
    kinds = {
        name: _kind(cells[i] for cells in body if i < len(cells)) for i, name in enumerate(names)
    }
    numbers = [
        cells[i]
        for i, name in enumerate(names)
        if kinds[name] == "number"
        for cells in body
        if i < len(cells)
    ]
    batches = _batches(source, chain(sample[start:], rows), names, header)
    return Grid(kinds, batches, _decimal_mark(source, numbers))


def _kind(cells: Iterable[str]) -> str:
    """What most cells are. A stray word in a column of numbers is then an error, and not a reason
    to drop the column."""
    present = [cell for cell in cells if not is_missing(cell)]
    if not present:
        return "other"
    if 2 * sum(map(is_number, present)) >= len(present):
        return "number"
    return "vector" if 2 * sum(map(is_vector, present[:20])) >= len(present[:20]) else "other"


def _find_header(source: Source, sample: list[Row], width: int) -> tuple[int, list[str] | None]:
    """Where the data starts, and the header just above it, if there is one."""
    rows = [cells for _, cells in sample]
    lower = rows[len(rows) // 2 :][-20:]
    valued = [i for i in range(width) if _kind(row[i] for row in lower if i < len(row)) != "other"]

    def values(row: list[str]) -> int:
        return sum(i < len(row) and (is_number(row[i]) or is_vector(row[i])) for i in valued)

    def words(row: list[str]) -> int:
        return sum(i < len(row) and not is_missing(row[i]) for i in valued) - values(row)

    def filled(row: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    # The header is the fullest row of words near the top, if it is fuller than all above it.
    wordy = [n for n, row in enumerate(rows[:30]) if words(row) > values(row) or not values(row)]
    best = max(wordy, key=lambda n: (filled(rows[n]), n if filled(rows[n]) == 1 else -n), default=0)
    full = filled(rows[best]) >= width - 1 > 1 or 2 * filled(rows[best]) > width or not valued
    full = full or (filled(rows[best]) == 1 == width - 1 and not rows[best][0].strip())  # pandas'
    above = all(filled(row) < filled(rows[best]) or not values(row) for row in rows[:best])
    asked = source.options.header
    if wordy and full and above and (words(rows[best]) or not valued):
        return (best, None) if asked is False else (best + 1, rows[best])
    first = next((n for n, row in enumerate(rows) if values(row) or 2 * filled(row) > width), 0)
    if asked or (
        asked is None and _is_numbered_header(source, rows[first], rows[first + 1 :], valued)
    ):
        return first + 1, rows[first]
    return first, None


def _is_numbered_header(
    source: Source, row: list[str], body: list[list[str]], valued: list[int]
) -> bool:
    """Whether a row of numbers, such as 0, 1, 2 or years, names the columns."""
    labels = [row[i].strip() for i in valued if i < len(row) and is_number(row[i])]
    if not body or not labels or not all(label.isdecimal() for label in labels):
        return False
    if any(is_vector(row[i]) or (i and is_missing(row[i])) for i in valued if i < len(row)):
        return False
    numbers = [int(label) for label in labels]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(steps) > 1 or min(steps, default=1) <= 0:
        return False
    if not row[0].strip() or is_identifier(row[0]) or len(labels) < len(valued):
        return True
    counted = steps == {1} and (numbers[0] == 0 or (numbers[0] == 1 and len(numbers) > 7))
    if not counted and not (steps and numbers[0] >= _FIRST_YEAR and numbers[-1] <= _LAST_YEAR):
        return False
    if any(re.search("[.,]", cells[i]) for cells in body for i in valued if i < len(cells)):
        log.info("%s: the first row, %s, is taken as the header", source, listing(numbers))
        return True
    raise InputError(
        f"{source}: the first row, {listing(numbers)}, could be the columns' names or data. "
        "Say which with header (--header or --no-header)."
    )


def _names(header: list[str] | None, width: int) -> list[str]:
    if header is None:
        return [f"column {i + 1}" for i in range(width)]
    if len(header) == width - 1:  # R leaves the column of row names out of its header
        header = ["", *header]
    names: dict[str, None] = {}
    for i, cell in enumerate(header):
        name = cell.strip() or ("" if i == 0 else f"column {i + 1}")
        names[unused_name(name, names)] = None  # type: ignore[arg-type]
    return list(names)


def _decimal_mark(source: Source, cells: list[str]) -> str:
    if source.options.decimal is not None:
        return one_of("decimal", source.options.decimal, (".", ","))
    plain = [cell.strip() for cell in cells if NUMBER.fullmatch(cell.strip())]
    commas = [cell for cell in plain if "," in cell]
    if 2 * len(commas) <= sum("," in cell or "." in cell for cell in plain):
        return "."
    if all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise InputError(
            f"{source}: in numbers such as {commas[0]!r} the comma could mark decimals "
            "or thousands. "
            "Set decimal (--decimal) to ',' if it marks decimals; if not, save them "
            "without grouping."
        )
    return ","


def _batches(
    source: Source, rows: Iterator[Row], names: list[str], header: list[str] | None
) -> Iterator[Batch]:
    width, size = len(names), 0
    batch: list[Row] = []
    for number, cells in rows:
        if cells == header:
            notify(f"{source}, line {number:,}: the header stands here again, and is skipped.")
            continue
        if len(cells) != width:
            unnamed = header is not None and not any(cell.strip() for cell in header[len(cells) :])
            if any(cell.strip() for cell in cells[width:]) or (len(cells) < width and not unnamed):
                raise InputError(
                    f"{source}, line {number:,}: there are {len(cells):,} cells; "
                    f"expected {width:,}. "
                    "Quote any cell that holds the separator, and remove notes below the table."
                )
            cells = [*cells, *[""] * width][:width]
        batch.append((number, cells))
        if (size := size + 4 * width + len(cells[0]) + len(cells[-1])) > _BATCH_CHARACTERS or len(
            batch
        ) >= BATCH_ROWS:
            yield _as_batch(source, batch, names)
            batch, size = [], 0
    if batch:
        yield _as_batch(source, batch, names)


def _as_batch(source: Source, rows: list[Row], names: list[str]) -> Batch:
    columns = [
        pa.array(column, pa.string()) for column in zip(*(cells for _, cells in rows), strict=True)
    ]
    return Batch(pa.table(columns, names=names), lambda row: f"{source}, line {rows[row][0]:,}")

"""CSV, TSV and their relatives, with any of the usual separators."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..._core.errors import InputError
from ..._core.files import PathLike
from ..._core.vectors import Vectors
from ..naming import unused_name
from ..source import Source, row_blocks, writing
from . import projector
from .cells import defuse, is_missing, is_number, is_vector, number_lines
from .grid import Row, read_grid
from .table import from_batches, labels_of

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;|, "  # where two fit equally well, the earlier is less likely to be by chance
_LONGEST_CELL = 2**26  # characters: room for a wide vector, but a bound on an unclosed quote
# What the separator is judged on. More is surer of an odd file, and slower to open every file.
_OPENING_CHARACTERS, _OPENING_LINES, _JUDGED_ROWS, _JUDGED_CELLS = 2**18, 300, 20, 200


def read(source: Source) -> Vectors:
    if projector.metadata_beside(source):
        return projector.read(source)
    grid = read_grid(source, rows(source))
    return from_batches(source, grid.kinds, grid.batches, source.options, decimal=grid.decimal)


def rows(source: Source) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with source.open_text() as stream:
        opening = stream.readlines(_OPENING_CHARACTERS)
        if "\0" in "".join(opening[:1]):
            raise UnicodeError("it holds zero bytes")
        separator = _separator(source, opening)
        stream.seek(0)
        reader = _reader(stream, separator, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{source}, line {line:,}: a quoted cell is not closed properly ({error})."
            ) from None


def _separator(source: Source, opening: list[str]) -> str:
    lines = [line.strip() for line in opening[:_OPENING_LINES] if line.strip()]
    single = [bool(re.fullmatch(r"[-+]?\d+(,\d+)?", line)) for line in lines]
    if all(single[1:]) and (split := [line for line in lines[1:] if "," in line]):
        one_name = "," not in lines[0] and not single[0]
        if source.options.decimal == "," and (one_name or single[0]):
            return ";"
        if source.options.decimal is None and one_name:
            raise InputError(
                f"{source}: {split[0]!r} could be one number or two. Set decimal (--decimal) to "
                "',' if it is one, and to '.' if it is two."
            )
    return max(_SEPARATORS, key=lambda each: _fit(opening, each))


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Reader:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=strict and separator != "\t"
    )


def _fit(lines: list[str], separator: str) -> tuple[bool, float]:
    """Whether the separator gives rows of one length with values in them, and how much of their
    text those values make up."""
    sample = [
        cells
        for cells in _reader(lines[:_OPENING_LINES], separator)
        if any(cell.strip() for cell in cells)
    ]
    sample = sample[len(sample) // 2 :][:_JUDGED_ROWS]
    if not sample:
        return False, 0
    width, alike = Counter(map(len, sample)).most_common(1)[0]
    cells = [cell for row in sample if len(row) == width for cell in row[:_JUDGED_CELLS]]
    share = sum(len(cell) + 1 for cell in cells if _is_value(cell)) / sum(
        len(cell) + 1 for cell in cells
    )
    torn = any(
        cell.count("[") != cell.count("]") and is_number(cell.strip("[] ")) for cell in cells
    )
    score = round(share, 1) * alike / len(sample)
    return (share > 0 or width > 1) and not torn and 2 * alike > len(sample) and (
        separator != " " or share > 0.5
    ), score + 0.01 * (width > 1)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_vector(cell) or is_missing(cell)


def write(vectors: Vectors, path: PathLike, kind: str) -> None:
    separator = "," if kind == "csv" else "\t"
    labels = labels_of(vectors)[0]
    features = vectors.origin.features or [f"dim_{i}" for i in range(vectors.matrix.shape[1])]
    header = [*labels.column_names, *(unused_name(name, labels.column_names) for name in features)]

    def line(cells: Iterable[object]) -> str:
        texts = ["" if c is None else defuse(c) if isinstance(c, str) else str(c) for c in cells]
        awkward = any(
            text != text.strip() or any(mark in text for mark in ";|,\t") for text in texts
        )
        out = io.StringIO()
        csv.writer(
            out, delimiter=separator, quoting=csv.QUOTE_ALL if awkward else csv.QUOTE_MINIMAL
        ).writerow(texts)
        return out.getvalue().removesuffix("\r\n")

    with writing(path) as stream:
        stream.write(f"{line(header)}\n".encode())
        for span, block in row_blocks(vectors):
            lines = number_lines(block, separator)
            if labels.num_columns:
                others = zip(*(column[span].to_pylist() for column in labels.columns), strict=True)
                lines = [
                    f"{line(cells)}{separator}{values}"
                    for cells, values in zip(others, lines, strict=True)
                ]
            stream.write("".join(f"{text}\n" for text in lines).encode())

"""Workbooks: xlsx, xls and ods."""

from __future__ import annotations

from collections.abc import Iterator

from python_calamine import CalamineError, CalamineWorkbook

from ..._core.errors import InputError, listing
from ..._core.vectors import Vectors
from ..source import Source
from .grid import Row, read_grid
from .table import Table, to_vectors


def read(source: Source) -> Vectors:
    return to_vectors(table(source), source.options)


def table(source: Source) -> Table:
    return read_grid(source, _rows(source)).table()


def _rows(source: Source) -> Iterator[Row]:
    try:
        with CalamineWorkbook.from_path(source.path) as book:
            wanted = source.options.sheet
            names = [
                name
                for name in book.sheet_names
                if wanted is None or name.lower() == wanted.lower()
            ]
            sheets = [sheet for name in names if (sheet := book.get_sheet_by_name(name)).height]
            if len(sheets) != 1:
                raise InputError(
                    f"{source} has {len(sheets)} sheets with "
                    f"data{f' named {wanted!r}' if wanted else ''}. "
                    f"Name one of {listing(book.sheet_names, 12)} with sheet (--sheet)."
                )
            first = (sheets[0].start or (0, 0))[0] + 1
            for number, cells in enumerate(sheets[0].to_python(), first):
                yield (
                    number,
                    [
                        str(int(c)) if isinstance(c, float) and c.is_integer() else str(c)
                        for c in cells
                    ],
                )
    except CalamineError as error:
        raise InputError(f"{source} is not a workbook that can be read: {error}") from None

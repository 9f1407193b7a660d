"""The parts of a page, and the writing of a page as one file that needs no network."""

from __future__ import annotations

import base64
import csv
import io
import re
from dataclasses import dataclass, field

import jinja2

from .._core.accepted import Json, PathLike
from .._core.errors import InputError
from .._core.files import destination, replacing
from .._core.results import PrintedTable
from .._core.version import __version__
from .cards import Card
from .charts import Chart

NEIGHBOURS = 10  # The map and an export list this many for each point. More swell both files.


@dataclass(frozen=True)
class Section:
    """A Section is one part of a report.

    Its `findings` are sentences that are listed at the top of the page. The tables in `downloads`
    are offered as CSV, and are not shown.
    """

    title: str
    findings: list[str] = field(default_factory=list)
    text: str = ""
    charts: list[Chart] = field(default_factory=list)
    tables: list[PrintedTable] = field(default_factory=list)
    images: dict[str, Json] | None = None
    map: dict[str, Json] | None = None
    biplot: dict[str, Json] | None = None
    cards: list[Card] = field(default_factory=list)
    downloads: list[PrintedTable] = field(default_factory=list)

    @property
    def is_shown(self) -> bool:
        return any((self.charts, self.tables, self.images, self.map, self.biplot, self.cards))


def csv_name(table: PrintedTable, title: str) -> str:
    return "-".join(re.findall(r"\w+", table.sheet.name if table.sheet else title)).lower() + ".csv"


def csv_link(table: PrintedTable) -> str:
    from .._io.tables.cells import defuse

    def cell(value: object) -> object:
        value = "; ".join(map(str, value)) if isinstance(value, list | tuple) else value
        return defuse(value) if isinstance(value, str) else value

    lines, text = [table.header, *table.rows], io.StringIO()
    if table.sheet:
        lines = [list(table.sheet.rows[0]), *(list(row.values()) for row in table.sheet.rows)]
    csv.writer(text).writerows(map(cell, line) for line in lines)
    data = base64.b64encode(text.getvalue().encode("utf-8-sig", "replace"))
    return f"data:text/csv;base64,{data.decode()}"


def check_suffix(path: PathLike, suffixes: tuple[str, ...] = (".html", ".htm")) -> None:
    if destination(path).suffix.lower() not in suffixes:
        raise InputError(f"{path} is to be written; expected a name that ends in {suffixes[0]}.")


def write_page(path: PathLike, template: str, **values: object) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {
        "ensure_ascii": False,
        "separators": (",", ":"),
        "allow_nan": False,
    }
    pages.filters |= {"csv_link": csv_link, "csv_name": csv_name}
    text = pages.get_template(template).render(version=__version__, **values)
    with replacing(path) as stream:
        stream.write(text.encode(errors="replace"))

from pathlib import Path
from typing import Annotated

import typer

from .._core.container import holds_shards
from .._core.errors import InputError
from .._core.results import printable
from .._keywords.settings import as_keyword_settings
from .changing import changing
from .inputs import IndexPath, Language
from .output import Json, show


def run(
    path: IndexPath,
    fields: Annotated[
        list[str] | None, typer.Argument(metavar="COLUMN...", help="Index these columns' words.")
    ] = None,
    language: Language = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the keywords.")] = False,
    as_json: Json = False,
) -> None:
    """Index the words of some columns, so that --text also finds rows by keyword."""
    fields = [name for given in fields or () for name in given.split(",")]
    if fields and remove:
        raise InputError("--remove removes all the keywords, and so takes no columns.")
    if not (fields or remove):
        raise InputError("Name the columns whose words to index, such as text, or give --remove.")
    settings = as_keyword_settings(fields or None, language)
    _index(path, fields or None, language)
    text = (
        f"The keywords are the words of {settings}." if settings else "There are no keywords now."
    )
    names = {"keywords": fields or [], "language": settings and settings.language}
    show(names, as_json, printable(text))


def _index(path: Path, fields: list[str] | None, language: str | None) -> None:
    if holds_shards(path):
        from .._shards.shards import Shards

        return Shards(path).index_keywords(fields, language=language)
    with changing(path) as store:
        store.index_keywords(fields, language=language)

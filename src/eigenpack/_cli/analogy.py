from typing import Annotated

import typer

from .._load import load_searchable
from .inputs import Effort, IndexPath, K, typed_keys
from .output import Json, show


def run(
    path: IndexPath,
    a: str,
    b: str,
    c: str,
    k: K = 10,
    method: Annotated[str, typer.Option(help="add, or mul for the multiplicative rule.")] = "add",
    effort: Effort = 1.0,
    as_json: Json = False,
) -> None:
    """A is to B as C is to what? For example: man king woman."""
    index = load_searchable(path)
    first, second, third = typed_keys(index, [a, b, c])
    hits = index.analogy([second, third], [first], k, method=method, effort=effort)
    show(hits, as_json, None if as_json else hits.__eigenpack_table__())

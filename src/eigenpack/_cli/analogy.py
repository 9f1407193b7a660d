from typing import Annotated

import typer

from .._load import load_searchable
from .inputs import (
    Allow,
    Diversity,
    Effort,
    GroupBy,
    IndexPath,
    K,
    Offset,
    Without,
    keys_in,
    typed_keys,
)
from .output import Json, show
from .where import Where, conditions


def run(
    path: IndexPath,
    a: Annotated[str, typer.Argument(help="The analogy leads from this key, such as man.")],
    b: Annotated[str, typer.Argument(help="It leads to this key, such as king.")],
    c: Annotated[str, typer.Argument(help="The question is about this key, such as woman.")],
    k: K = 10,
    method: Annotated[str, typer.Option(help="Score by add (3CosAdd) or mul (3CosMul).")] = "add",
    effort: Effort = 1.0,
    where: Where = None,
    allow: Allow = None,
    exclude: Without = None,
    group_by: GroupBy = None,
    diversity: Diversity = 0.0,
    offset: Offset = 0,
    as_json: Json = False,
) -> None:
    """Answer the question "A is to B as C is to what?" from an index."""
    index = load_searchable(path)
    first, second, third = typed_keys(index, [a, b, c])
    hits = index.analogy(
        [second, third],
        [first],
        k,
        method=method,
        effort=effort,
        where=conditions(where or []),
        allow=keys_in(index, allow),
        exclude=keys_in(index, exclude),
        group_by=group_by,
        diversity=diversity,
        offset=offset,
    )
    show(hits, as_json, None if as_json else hits.__eigenpack_table__())

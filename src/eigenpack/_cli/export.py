from pathlib import Path
from typing import Annotated

import typer

from .._load import load_as
from .output import Json, show


def run(
    model: Annotated[Path, typer.Argument(help="A model that `learn contrastive` tuned on pairs.")],
    folder: Annotated[Path, typer.Argument(help="The folder to write.")],
    pca: Annotated[
        Path | None, typer.Option(help="A saved PCA of the model's vectors, as its last layer.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="The text model behind an adapter, if it is not recorded.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a tuned model as a folder that sentence-transformers loads without eigenpack."""
    from .._core.errors import require_extra
    from .._linear.pca import PCA

    require_extra("neural", "torch", "sentence_transformers")
    from .._learn.contrastive import Contrastive

    load_as(model, Contrastive).export(folder, pca=load_as(pca, PCA) if pca else None, base=base)
    show({"folder": str(folder)}, as_json, f"Wrote {folder}.")

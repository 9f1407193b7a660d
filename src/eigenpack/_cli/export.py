from pathlib import Path
from typing import Annotated

import typer

from .._load import load_as
from .output import Json, show


def run(
    model: Annotated[Path, typer.Argument(help="Export this model from `learn contrastive`.")],
    folder: Annotated[Path, typer.Argument(help="Write the model to this folder.")],
    pca: Annotated[
        Path | None, typer.Option(help="Append this saved PCA as the model's last layer.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="Name the text model behind an adapter, if none is recorded.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model that was tuned on pairs as a folder that sentence-transformers can load."""
    from .._core.errors import require_extra

    require_extra("neural", "torch", "sentence_transformers")
    from .._learn.contrastive import Contrastive
    from .._linear.pca import PCA

    load_as(model, Contrastive).export(folder, pca=load_as(pca, PCA) if pca else None, base=base)
    show({"folder": str(folder)}, as_json, f"Wrote {folder}.")

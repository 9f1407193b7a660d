"""Pack embeddings into the fewest bytes that keep their nearest neighbours, and search them."""

from importlib import import_module
from importlib.util import find_spec as _find_spec
from os import PathLike as _PathLike

from ._core.hooks import hooks as _hooks
from ._core.version import __version__ as __version__

# Each name is imported when it is first used, so that searching never waits for scikit-learn.
# Type checkers find the same names in __init__.pyi.
_NAMES_BY_MODULE = {
    "._collection.collection": "Collection",
    "._collection.sync.result": "Synced",
    "._core.errors": "FormatError InputError Notice",
    "._core.vectors": "Vectors",
    "._distill.distill": "distill",
    "._distill.static_encoder": "StaticEncoder StaticSummary",
    "._geometry.align": "Alignment align",
    "._geometry.compare": "Comparison compare",
    "._geometry.evaluate": "Evaluation evaluate",
    "._index.index": "Index",
    "._index.pack": "pack",
    "._io": "read write",
    "._judging.judge": "judge",
    "._judging.verdict": "Verdict",
    "._keywords.snippets": "Snippet",
    "._learn.autoencoder": "Autoencoder",
    "._learn.autoregressive": "Autoregressive",
    "._learn.contrastive": "Contrastive",
    "._learn.glove": "GloVe",
    "._learn.linear_autoencoder": "LinearAutoencoder",
    "._learn.summary": "Training",
    "._linear.low_rank": "LowRank low_rank",
    "._linear.pca": "PCA",
    "._linear.summary": "PCASummary",
    "._load": "edit load",
    "._neighbours.duplicates": "Duplicates duplicates",
    "._neighbours.transformer": "NeighborsTransformer",
    "._planning.quality": "Quality",
    "._report.report": "report",
    "._search.hits": "Hits",
    "._shards.build": "pack_shards",
    "._shards.shards": "Shards",
    "._sweep": "Sweep sweep",
    "._text.embed": "embed",
    "._text.encoder": "Encoder",
    "._understanding.audit": "audit",
    "._understanding.coreset": "Coreset coreset",
    "._understanding.drift": "Drift drift",
    "._understanding.faults": "Audit",
    "._understanding.topics": "Topics topics",
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
_NEURAL = {"Autoencoder", "Autoregressive", "Contrastive", "LinearAutoencoder"}
# These names need an extra. Each has the extra's name, and then the modules that it needs of it.
_NEEDS = {
    **dict.fromkeys(_NEURAL, ("neural", "torch", "tokenizers", "sklearn")),
    **dict.fromkeys(("GloVe", "NeighborsTransformer", "PCA"), ("analysis", "sklearn")),
    "report": ("report", "plotly", "jinja2", "sklearn"),
}


def _is_installed(name: str) -> bool:
    return all(map(_find_spec, _NEEDS.get(name, ())[1:]))


# `import *` leaves out PyTorch, which is slow to load, and whatever is not installed.
__all__ = sorted(filter(_is_installed, _HOMES.keys() - _NEURAL))


def _load_saved(path: str | _PathLike[str]) -> object:
    from ._load import load

    return load(path)


_hooks.load = _load_saved


def __getattr__(name: str) -> object:
    """Import a public name when it is first used."""
    if name in _NEEDS:
        import_module("._core.errors", __name__).require_extra(*_NEEDS[name])
    elif name not in _HOMES:
        raise AttributeError(f"module 'eigenpack' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    """List the names that can be used here, since `help` asks for each of them."""
    return [*filter(_is_installed, _HOMES), "__version__"]

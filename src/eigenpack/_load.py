"""Opening saved files of every kind."""

from __future__ import annotations

from collections.abc import Generator
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from ._core.accepted import ModuleLike, PathLike
from ._core.container import COLLECTION_FILE, SHARDS_FILE, interpreting, is_saved, open_file
from ._core.errors import FormatError, InputError
from ._core.files import existing, locked
from ._core.guard import guarded
from ._index.index import Index, restore_index
from ._io.formats import known_format
from ._search.searchable import Searchable

if TYPE_CHECKING:
    from ._collection.collection import Collection
    from ._distill.static_encoder import StaticEncoder
    from ._geometry.align import Alignment
    from ._learn.autoencoder import Autoencoder
    from ._learn.autoregressive import Autoregressive
    from ._learn.contrastive import Contrastive
    from ._learn.glove import GloVe
    from ._learn.linear_autoencoder import LinearAutoencoder
    from ._linear.pca import PCA
    from ._shards.shards import Shards

    Learner = GloVe | Autoencoder | LinearAutoencoder | Contrastive | Autoregressive
    Loaded = Index | Collection | Shards | Alignment | PCA | StaticEncoder | Learner

T = TypeVar("T")

# This maps the kind that a file records to the public class that restores it.
_CLASSES = {
    "index": "Index",
    "static": "StaticEncoder",
    "pca": "PCA",
    "alignment": "Alignment",
    "glove": "GloVe",
    "linear-autoencoder": "LinearAutoencoder",
    "autoencoder": "Autoencoder",
    "contrastive": "Contrastive",
    "autoregressive": "Autoregressive",
}


def load(path: PathLike, *, module: ModuleLike = None) -> Loaded:
    """Open a saved file of any kind, or the folder of a collection or of shards.

    The whole file is checked for damage, and its arrays are then memory-mapped.

    Parameters
    ----------
    path : path
        This is the file or folder to open.
    module : torch.nn.Module, optional
        If a learner was trained with your own network, pass one of the same architecture here.

    Returns
    -------
    Index, Collection, Shards, Alignment, PCA, StaticEncoder or a learner
        This is the object that was saved. The file's name plays no part in choosing the type.

    Raises
    ------
    FormatError
        If the file is cut short or damaged, was not saved by eigenpack, or is from a newer version.
    InputError
        If `module` is missing, is not needed, or does not match the saved weights.
    FileNotFoundError
        If nothing is at the path.
    """
    if existing(path).is_dir():
        if not is_saved(path):
            raise FormatError(
                f"{path} is a folder, and not a collection's: it has no {COLLECTION_FILE}, nor the "
                f"{SHARDS_FILE} of shards."
            )
        if not (existing(path) / COLLECTION_FILE).exists():
            from ._shards.shards import Shards

            return Shards(path)
        from ._collection.collection import Collection

        return Collection(path)
    if known_format(path) and existing(path).is_file() and not is_saved(path):
        raise FormatError(
            f"{path} is not a file that eigenpack saved. If it holds vectors, make an index of "
            "them first with pack, or open them with read."
        )
    saved = open_file(path)
    if saved.kind not in _CLASSES:
        raise FormatError(
            f"{path} holds a {saved.kind!r}, which this eigenpack does not know. Upgrade it."
        )
    package = import_module("eigenpack")
    owner: type[Alignment | PCA | StaticEncoder | Learner] = getattr(package, _CLASSES[saved.kind])
    if saved.info.get("layout", {}).get("own", False) != (module is not None):
        if module is None:
            raise InputError(
                f"{path} was trained with a network of your own. "
                "Pass one like it: load(path, module=...)."
            )
        raise InputError(f"{path} was not trained with a network of your own. Leave module out.")
    with interpreting(path):
        if saved.kind == "index":
            return restore_index(saved, existing(path))
        return owner.__eigenpack_restore__(saved, module)


def load_as(path: PathLike, kind: type[T]) -> T:
    """Load a saved object, and raise InputError unless it is an instance of `kind`."""
    if not isinstance(thing := load(path), kind):
        raise InputError(
            f"{path} holds a saved {type(thing).__name__}; expected a saved {kind.__name__}."
        )
    return thing


def load_searchable(path: PathLike) -> Searchable:
    """Load an index, a collection or shards, and refuse anything else."""
    return load_as(path, Searchable if existing(path).is_dir() else Index)


@guarded
def edit(path: PathLike) -> Generator[Index, None, None]:
    """Lock an index's file, load it, and save it when the block ends without an error.

    Processes and threads that edit one file take turns, so none loses another's changes. A process
    that is forked inside the block does not hold the lock.

    Raises FileNotFoundError if there is no such file, FormatError if it is damaged, and InputError
    if it holds something other than an index.
    """
    if existing(path).is_dir() and is_saved(path):
        raise InputError(f"{path} is a collection, or shards. Open it with load, and change that.")
    with locked(existing(path)):
        index = load_as(path, Index)
        before = index.state
        yield index
        if index.state is not before:
            index.save(path)

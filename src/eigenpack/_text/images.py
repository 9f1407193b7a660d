"""Embedding the images of a folder, with a pretrained image model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from .._core.accepted import DeviceLike, PathLike
from .._core.errors import InputError, listing, notify, require_extra
from .._core.model import Model
from .._core.progress import track
from .._core.threads import thread_count
from .._core.vectors import Vectors
from .._io.images import is_image
from .._io.options import refuse_unused
from .._io.source import Options
from .document_files import files_named
from .pretrained import locate

USUAL_IMAGE_MODEL = "facebook/dinov2-small"
_AT_ONCE = 32  # This many images go through the model at once. More take more memory.
_CLUTTER = ("thumbs.db", "desktop.ini")  # Windows leaves these in a folder of pictures.


class Images(NamedTuple):
    paths: dict[str, Path]  # by key
    left_out: dict[str, str]  # why the other files are not embedded, by key
    folder: Path  # the model's
    model: Model


def images_for(source: PathLike, model: object) -> Images | None:
    """Return the images at a path, if they are what is to be embedded there.

    That is so if `model` is an image model, or if it is None and there is nothing else.
    """
    if model is not None and not (
        isinstance(model, str | os.PathLike) and not os.path.isfile(model)
    ):
        return None
    if os.path.isfile(source) and not is_image(os.fspath(source)):
        return None
    files = files_named(os.fspath(source))
    paths = {key: path for key, path in files.paths.items() if is_image(path)}
    others = [
        k for k, path in files.paths.items() if k not in paths and path.name.lower() not in _CLUTTER
    ]
    if model is None and others and len(paths) > len(others):
        notify(
            f"{source} holds {len(paths):,} images, but also other files, such as {others[0]!r}, "
            f"so it is read as text. For the images, give model={USUAL_IMAGE_MODEL!r} (--model)."
        )
    if not paths or (model is None and others):
        return None
    if model is None:
        require_extra("neural", "torch", "transformers", "PIL")
    folder, found = locate(USUAL_IMAGE_MODEL if model is None else os.fspath(model))
    if not (folder / "preprocessor_config.json").exists() or (folder / "modules.json").exists():
        return None
    return Images(paths, files.faults | dict.fromkeys(others, "is not an image"), folder, found)


def refuse_for_images(source: PathLike, options: Options, backend: str, **given: object) -> None:
    """Raise InputError if any argument was given that is only for texts."""
    refuse_unused(source, options, ())
    names = [name for name, value in given.items() if value is not None and value is not False]
    if names := names + (["backend"] if backend not in ("auto", "torch") else []):
        raise InputError(f"{source} is embedded as images, which have no use for {names[0]}.")


def embed_images(images: Images, device: DeviceLike) -> Iterator[Vectors]:
    """Yield the images' vectors in batches. A notice then names the files that were left out."""
    require_extra("neural", "torch", "transformers", "PIL")
    from .image_model import ImageModel

    network = ImageModel(images.folder, images.model, device)
    keys, left_out, damaged = list(images.paths), dict(images.left_out), 0
    has_folders = len({PurePosixPath(key).parent for key in keys}) > 1

    def prepared(key: str) -> np.ndarray | OSError:
        try:
            return network.pixels_of(images.paths[key])
        except OSError as error:
            return error

    batches = [keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE)]
    with ThreadPoolExecutor(thread_count()) as pool:
        for batch in track(batches, "Embedding images", len(batches)):
            read = dict(zip(batch, pool.map(prepared, batch), strict=True))
            good = {key: each for key, each in read.items() if isinstance(each, np.ndarray)}
            faults = {
                key: f"cannot be read ({each})" for key, each in read.items() if key not in good
            }
            left_out, damaged = faults | left_out, damaged + len(faults)
            if good:
                fields = (
                    {"folder": [str(PurePosixPath(key).parent) for key in good]}
                    if has_folders
                    else {}
                )
                fields["path"] = [images.paths[key].as_posix() for key in good]
                matrix = network.vectors(list(good.values()))
                yield Vectors(matrix, keys=list(good), metadata=fields, model=images.model)
    if left_out:
        first, reason = next(iter(left_out.items()))
        if damaged == len(keys):
            raise InputError(f"None of the {damaged:,} image(s) can be read. {first!r} {reason}.")
        notify(
            f"{len(left_out):,} file(s) were left out: {listing(left_out, damaged + 10)}. "
            f"For example, {first!r} {reason}."
        )

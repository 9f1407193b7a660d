"""Reading a folder of images as rows of pixels."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._core.errors import InputError, require_extra
from .._core.progress import track
from .._core.vectors import Vectors
from .source import RowSink, log
from .text_files import files_of

if TYPE_CHECKING:
    from PIL import Image

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pgm", ".ppm")
_LONGEST_SIDE = 64  # Images are shrunk to this many pixels. More keeps detail, and widens the rows.
_JUDGED_IMAGES = 100  # This many are checked for colour. More is surer, and slower.


def is_image(path: str | Path) -> bool:
    return str(path).lower().endswith(_SUFFIXES)


def upright(path: str | Path, least_side: int | None = None) -> Image.Image:
    """Read an image as a viewer shows it, with 8 bits a channel. Raise OSError if it is damaged.

    A large JPEG is decoded at a smaller size, though not under `least_side` pixels a side.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            if least_side:
                image.draft(None, (least_side, least_side))
            turned = ImageOps.exif_transpose(image)
    except (Image.DecompressionBombError, SyntaxError, ValueError) as error:
        raise OSError(str(error)) from None
    if turned.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(turned) >> 8).astype(np.uint8))
    if turned.mode in (
        "F",
        "I",
    ):  # White is 1, 255 or the greatest value, whichever first holds all.
        values = np.nan_to_num(np.asarray(turned, float)).clip(min=0)
        white = 1 if values.max() <= 1 else max(255, values.max())
        return Image.fromarray(np.rint(255 * values / white).astype(np.uint8))
    return turned


def as_seen(path: str | Path, least_side: int) -> Image.Image:
    """Read an image as `upright` does, in colour, with white where it is transparent."""
    from PIL import Image

    if (image := upright(path, least_side)).has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def image_files(folder: str | Path) -> list[Path]:
    files = files_of(folder) if Path(folder).is_dir() else []
    return [path for path in files if is_image(path)]


def read_images(folder: str | Path, shape: tuple[int, ...] | None = None) -> Vectors:
    """Return a row of pixels for each image in a folder.

    The keys are the files' paths within the folder. If the images lie in several subfolders, each
    one's subfolder is metadata. Every image is scaled and cropped to `shape`, which is (height,
    width, channels). By default that is the first image's shape, reduced to at most 64 pixels a
    side, and in colour if any of the first hundred images is.
    """
    require_extra("neural", "PIL")
    from PIL import Image, ImageOps

    paths, sink = image_files(folder), RowSink(folder)
    path = paths[0]
    try:
        if shape is None:
            colour = False
            for path in reversed(paths[:_JUDGED_IMAGES]):
                with Image.open(path) as image:
                    colour |= Image.getmodebase(image.mode) != "L"
                    shrink = max(1, max(size := image.size) / _LONGEST_SIDE)
            width, height = (max(1, round(side / shrink)) for side in size)
            shape = (height, width, 3 if colour else 1)
        for path in track(paths, "Reading images", len(paths)):
            converted = upright(path).convert("RGB" if shape[2] == 3 else "L")
            fitted = ImageOps.fit(converted, (shape[1], shape[0]))
            sink.append(np.asarray(fitted).reshape(1, -1))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    log.info("%s: %s images, as %d x %d x %d", folder, f"{len(paths):,}", *shape)
    inside = [path.relative_to(folder) for path in paths]
    folders = {"folder": [path.parent.as_posix() for path in inside]}
    vectors = Vectors(
        sink.matrix(),
        keys=[path.as_posix() for path in inside],
        metadata=folders if len(set(folders["folder"])) > 1 else None,
    )
    vectors.origin.item_shape = shape
    return vectors

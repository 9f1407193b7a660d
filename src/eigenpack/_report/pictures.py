"""Small pictures of rows that are images, as addresses that hold their own bytes."""

from __future__ import annotations

import base64
import importlib.util
import io
import os
import struct
import zlib

import numpy as np
import pyarrow as pa

from .._core.blocks import sample_rows, take
from .._core.errors import notify
from .._core.vectors import Vectors
from .._io.images import as_seen, is_image
from .._io.naming import usual_column

_SIDE = 56  # A picture is at most this many pixels a side. More keep detail, and swell the page.
_QUALITY = 60  # This is the JPEG quality of a file's picture, with the same trade.
_SAMPLE = 256  # This many rows give the values of black and white.


class Pictures:
    """The pictures of rows that are pixels, or that name their files in the field "path"."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._shape = vectors, vectors.origin.item_shape or ()
        name, table = usual_column(vectors, ("path",)), vectors.metadata
        paths = table[name] if name and table is not None else None
        self._paths = paths if paths is not None and is_image(str(paths[0].as_py())) else None
        if len(self._shape) in (2, 3) and _channels_last(np.empty(self._shape)).shape[2] <= 4:
            sample = take(vectors.matrix, sample_rows(len(vectors), _SAMPLE))
            self._range = float(sample.min()), float(sample.max())
            return
        self._shape = ()
        if self._paths is not None and (fault := self._why_not(self._paths)):
            notify(f"The page shows no images, because {fault}.")
            self._paths = None

    def __bool__(self) -> bool:
        return bool(self._shape) or self._paths is not None

    def of(self, rows: np.ndarray) -> list[str | None]:
        if self._shape:
            low, high = self._range
            levels = (take(self._vectors.matrix, rows).astype(float) - low) / (high - low or 1)
            pixels = np.clip(255 * levels, 0, 255).round().astype(np.uint8)
            return [
                _address("png", _png(_channels_last(row.reshape(self._shape)))) for row in pixels
            ]
        if self._paths is None:
            return [None] * len(rows)
        return [_of_file(str(path)) for path in self._paths.take(rows).to_pylist()]

    @staticmethod
    def _why_not(paths: pa.ChunkedArray) -> str | None:
        if importlib.util.find_spec("PIL") is None:
            return "that needs Pillow (pip install pillow)"
        some = [str(path) for path in paths.take(sample_rows(len(paths), 20)).to_pylist()]
        if not any(os.path.isfile(os.path.expanduser(path)) for path in some):
            return f"files such as {some[0]!r} are not found from this folder"
        return None


def _channels_last(image: np.ndarray) -> np.ndarray:
    image = image.reshape((*image.shape, 1)[:3])
    return np.moveaxis(image, 0, -1) if image.shape[2] > 4 else image


def _png(image: np.ndarray) -> bytes:
    """Encode an image of shape (height, width, channels). The base install has no image library."""
    step = -(-max(image.shape[:2]) // _SIDE)
    image = image[::step, ::step, : 3 if image.shape[2] >= 3 else 1]
    height, width, channels = image.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 0 if channels == 1 else 2, 0, 0, 0)
    lines = np.pad(image.reshape(height, -1), ((0, 0), (1, 0)))  # Each starts with "no filter".
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes()), b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _of_file(path: str) -> str | None:
    if not is_image(path):
        return None
    try:
        image, data = as_seen(os.path.expanduser(path), _SIDE), io.BytesIO()
    except OSError:
        return None
    image.thumbnail((_SIDE, _SIDE))
    image.save(data, "JPEG", quality=_QUALITY, optimize=True)
    return _address("jpeg", data.getvalue())


def _address(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

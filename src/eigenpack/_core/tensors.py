"""The safetensors layout, memory-mapped: a length, a JSON header, then each array's bytes.

The safetensors package copies arrays as it reads them, so it serves the tests as an oracle only.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .accepted import Json, PathLike
from .files import existing
from .system import mapped_bytes, open_replaceable

PAGE = 4096  # The arrays start on a page of this many bytes, so that they can be mapped.
MAX_HEADER = 100_000_000  # The safetensors format allows a header of this many bytes.
_CODES = {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
} | {"BOOL": np.dtype(bool)}
_NAMES = {dtype: code for code, dtype in _CODES.items()}


class LayoutError(ValueError):
    """A file is not valid safetensors. The message is written to follow the file's name."""


@dataclass(frozen=True)
class TensorFile:
    """A memory-mapped safetensors file."""

    data: np.ndarray  # the whole file
    start: int  # the offset of the first array
    entries: dict[str, Json]
    notes: dict[str, str]

    def array(self, name: str) -> np.ndarray:
        """Return the array `name` as a view of the file, or as a float32 copy if it is bfloat16."""
        try:
            entry = self.entries[name]
            is_bfloat = entry["dtype"] == "BF16"
            dtype = np.dtype("<u2") if is_bfloat else _CODES[entry["dtype"]]
            begin, end = entry["data_offsets"]
            if begin < 0 or end - begin != math.prod(entry["shape"]) * dtype.itemsize:
                raise ValueError("its shape and size disagree")
            values = self.data[self.start + begin : self.start + end].view(dtype)
            values = values.reshape(entry["shape"])
        except (KeyError, TypeError, ValueError) as error:
            raise LayoutError(f"has an array {name!r} that cannot be read ({error})") from None
        return (values.astype("<u4") << 16).view("<f4") if is_bfloat else values


def open_tensors(path: PathLike) -> TensorFile:
    """Map a safetensors file, and check its header against its size. Raise LayoutError if wrong."""
    with open_replaceable(existing(path)) as stream:
        size = os.fstat(stream.fileno()).st_size
        opening = stream.read(9)
        length = int.from_bytes(opening[:8], "little")
        if opening[8:] != b"{" or length > MAX_HEADER:
            raise LayoutError("is empty" if size == 0 else "is of another kind")
        if 8 + length > size:
            raise LayoutError(f"is cut short: {size:,} bytes, within a header of {length:,}")
        data = mapped_bytes(stream, size)
    try:
        entries = json.loads(data[8 : 8 + length].tobytes())
        notes = dict(entries.pop("__metadata__", None) or {})
        claimed = 8 + length + max((int(e["data_offsets"][1]) for e in entries.values()), default=0)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise LayoutError("has a damaged header") from None
    if claimed != size:
        fault = "is cut short" if size < claimed else "is longer than its header says"
        raise LayoutError(f"{fault}: {size:,} bytes, expected {claimed:,}")
    return TensorFile(data, 8 + length, entries, notes)


def lay_out(arrays: Mapping[str, np.ndarray], notes: Mapping[str, str]) -> tuple[bytes, list[str]]:
    """Return a safetensors header for `arrays`, and their names in the order to write them.

    The header holds `notes` as its metadata, and is padded to whole pages. The order keeps every
    array aligned.
    """
    order = sorted(arrays, key=lambda name: (-math.gcd(arrays[name].nbytes, 64), name))
    entries: dict[str, Json] = {"__metadata__": dict(notes)}
    offset = 0
    for name in order:
        array = arrays[name]
        entries[name] = {
            "dtype": _NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": [offset, offset := offset + array.nbytes],
        }
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % PAGE)
    return len(text).to_bytes(8, "little") + text, order

"""Vectors as bytes, or as base64 or hexadecimal text of bytes."""

from __future__ import annotations

import base64
import io
import re

import numpy as np

from ..._core.errors import InputError, one_of
from ..arrays.npy import read_stream
from .spelling import Place

BINARY = ("float32", "float16", "bfloat16", "float64", "int8", "uint8", "bits")
_TEXT = re.compile(r"[A-Za-z0-9+/]{6,}={0,2}|[\w-]{6,}={0,2}|\\x[0-9a-f]+", re.ASCII)
_JUDGED_VALUES = 2**14  # more is surer of a type, and slower
# Bytes read as the wrong type span dozens of orders of magnitude, and real vectors a few. Tighter
# bounds refuse more real vectors, and looser ones take other bytes for vectors.
_LEAST, _MOST, _WIDEST_SPAN = 1e-8, 1e9, 1e4


def is_encoded(cell: str) -> bool:
    """A word is base64 too, but has no capital or digit inside."""
    return bool(_TEXT.fullmatch(cell) and re.search("[^a-z_-]", cell[1:]))


def as_bytes(cell: str | bytes) -> bytes:
    """Raises ValueError."""
    if isinstance(cell, bytes):
        return cell
    if cell.startswith("\\x"):  # as PostgreSQL prints bytes
        return bytes.fromhex(cell[2:])
    text = "".join(cell.split()).rstrip("=").replace("-", "+").replace("_", "/")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def likely_type(rows: list[bytes], *others: str) -> str | None:
    """The type under which these bytes are believable vectors, if there is one. Bytes of any
    kind pass for some `others` too easily to be read so unasked."""
    if rows[0].startswith(b"\x93NUMPY"):
        return "npy"
    data = b"".join(rows[: max(1, _JUDGED_VALUES // len(rows[0]))])
    for name in ("float32", "float64", *others):
        if len(rows[0]) % np.dtype(name).itemsize:
            continue
        values = np.frombuffer(data, name)
        if not np.isfinite(values).all():
            continue
        if not len(sizes := np.abs(values[values != 0])):
            return name
        # Round numbers in float64 pass for float32 with every other value zero.
        halves = name == "float32" and len(rows[0]) % 8 == 0 and not values[::2].any()
        low, middle, high = np.quantile(sizes.astype(np.float64), [0.15, 0.5, 0.95])
        if not halves and middle > _LEAST and high < min(_MOST, _WIDEST_SPAN * low):
            return name
    return None


class Decoder:
    """Of one column. Its first rows settle the type, unless the user has."""

    def __init__(self, binary: str | None) -> None:
        self._type = None if binary is None else one_of("binary", binary, BINARY)

    def __call__(self, cells: list[str] | list[bytes], place: Place) -> np.ndarray:
        rows: list[bytes] = []
        for cell in cells:
            try:
                rows.append(as_bytes(cell))
            except ValueError:
                rows.append(b"")
            if not rows[-1]:
                raise InputError(
                    f"{place(len(rows) - 1)} holds {cell[:40]!r}; expected a list of numbers, or "
                    "base64. If it is not the vectors, leave it out with exclude (--exclude)."
                )
            if len(rows[-1]) != len(rows[0]):
                raise InputError(
                    f"{place(len(rows) - 1)} has {len(rows[-1]):,} bytes; expected "
                    f"{len(rows[0]):,}, as in the rows before it."
                )
        self._type = self._type or likely_type(rows)
        if self._type == "npy":
            return np.concatenate([_saved(row, place(n)) for n, row in enumerate(rows)])
        stored = {"bits": "u1", "bfloat16": "u2"}.get(self._type or "", self._type)
        if stored is None or len(rows[0]) % np.dtype(stored).itemsize:
            raise InputError(
                f"{place(0)} holds {len(rows[0]):,} bytes that do not read as "
                f"{self._type or 'float32'} numbers. Give their type with binary (--binary): "
                f"{', '.join(BINARY)}. Or leave the column out with exclude (--exclude)."
            )
        values = np.frombuffer(b"".join(rows), stored).reshape(len(rows), -1)
        if self._type == "bfloat16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        return np.unpackbits(values, axis=1) if self._type == "bits" else values


def _saved(row: bytes, name: str) -> np.ndarray:
    """From the bytes of `np.save`."""
    return read_stream(io.BytesIO(row), name, one_row=True)

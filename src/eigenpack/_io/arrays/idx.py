"""Reading IDX, the format of MNIST: a type code, big-endian sizes, then the values."""

import struct
from typing import IO

import numpy as np

from ..._core.errors import InputError
from ..._core.vectors import Vectors
from ..npy_stream import matrix_shape
from ..source import Source, read_rows
from .npy import with_item_shape

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read(source: Source) -> Vectors:
    with source.open() as stream:
        dtype, shape = _header(stream, source)
        matrix = read_rows(stream, dtype, *matrix_shape(shape, dtype, source), source)
    return with_item_shape(matrix, shape)


def read_array(source: Source) -> np.ndarray:
    """Read a file of one dimension, such as MNIST's labels."""
    with source.open() as stream:
        dtype, shape = _header(stream, source)
        if len(shape) != 1:
            raise InputError(f"{source} has the shape {shape}; expected one label for each row.")
        return np.asarray(read_rows(stream, dtype, shape[0], 1, source)[:, 0])


def _header(stream: IO[bytes], source: Source) -> tuple[np.dtype, tuple[int, ...]]:
    try:
        zero, code, dimensions = struct.unpack(">HBB", stream.read(4))
        shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
    except struct.error:
        raise InputError(f"{source} ends within its IDX header.") from None
    if zero or code not in _TYPES:
        raise InputError(f"{source} does not start as an IDX file does.")
    return np.dtype(_TYPES[code]), shape

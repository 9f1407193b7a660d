"""One matrix of a safetensors file, memory-mapped."""

from ..._core.tensors import open_tensors
from ..._core.vectors import Vectors
from ..naming import choose_array
from ..source import Source
from .npy import matrix_shape


def read(source: Source) -> Vectors:
    file = open_tensors(source.path)
    shapes = {name: entry.get("shape") for name, entry in file.entries.items()}
    matrices = [
        name for name, shape in shapes.items() if isinstance(shape, list) and len(shape) >= 2
    ]
    array = file.array(choose_array(source, matrices))
    return Vectors(array.reshape(matrix_shape(array.shape, array.dtype, source)))

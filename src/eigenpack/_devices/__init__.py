"""The back end for GPUs: nearest rows, k-means, encoding and moments, in PyTorch's operations.

Each module gives some `offloadable` functions their version for a device, as it is imported.
"""

from . import encoding, index, kmeans, moments, neighbours

__all__ = ["encoding", "index", "kmeans", "moments", "neighbours"]

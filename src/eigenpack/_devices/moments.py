"""A PCA's products and eigenvectors on a device.

They are all in float64, because global settings such as TF32 can lower the precision of float32.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

from .._core.matrix import check_values
from .._linear.gram import combined_rows, gram_matrix
from .._linear.moments import SHIFT_SAMPLE, Moments, block_moments, eigenpairs
from .._linear.rows import Frame, block_columns, block_scatter_times, project_block
from .memory import sent, steps


def _parts(device: torch.device, block: np.ndarray) -> Iterator[torch.Tensor]:
    for span in steps(device, len(block), 16 * block.shape[1]):
        yield sent(device, block[span]).double()


def _checked(result: torch.Tensor, block: np.ndarray, first_row: int) -> np.ndarray:
    if not result.isfinite().all():
        check_values(block, "The rows", first_row)
    return np.asarray(result.cpu().numpy())


@block_moments.on_device
def _block_moments(
    device: torch.device, block: np.ndarray, first_row: int = 0, precise: bool = False
) -> Moments:
    count, width = block.shape
    shift = sent(device, block[:: max(1, count // SHIFT_SAMPLE)]).double().mean(dim=0)
    products, sums = shift.new_zeros((width, width)), torch.zeros_like(shift)
    for part in _parts(device, block):
        part -= shift
        products.addmm_(part.T, part)
        sums += part.sum(dim=0)
    scatter = _checked(products.addr_(sums, sums / count, alpha=-1), block, first_row)
    return Moments(count, (shift + sums / count).cpu().numpy(), scatter)


@block_columns.on_device
def _block_columns(
    device: torch.device, block: np.ndarray, first_row: int
) -> tuple[int, np.ndarray, np.ndarray]:
    variances, means = torch.var_mean(sent(device, block).double(), dim=0, correction=0)
    return len(block), means.cpu().numpy(), _checked(variances * len(block), block, first_row)


@block_scatter_times.on_device
def _block_scatter_times(
    device: torch.device, mean: np.ndarray, vectors: np.ndarray, block: np.ndarray, first_row: int
) -> np.ndarray:
    centred = sent(device, block).double() - sent(device, mean)
    return np.asarray((sent(device, vectors) @ centred.T @ centred).cpu().numpy())


@project_block.on_device
def _project_block(
    device: torch.device,
    centre: np.ndarray,
    weights: np.ndarray,
    rest: np.ndarray,
    block: np.ndarray,
    first_row: int,
) -> np.ndarray:
    near, matrix, correction = (sent(device, each).double() for each in (centre, weights, rest))
    codes = torch.cat([(part - near) @ matrix - correction for part in _parts(device, block)])
    return _checked(codes, block, first_row).astype(centre.dtype)


@eigenpairs.on_device
def _eigenpairs(
    device: torch.device, matrix: np.ndarray, count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = torch.linalg.eigh(sent(device, matrix))
    values, vectors = values.flip(0)[:count].clamp(min=0), vectors.T.flip(0)[:count]
    return values.cpu().numpy(), vectors.cpu().numpy()


def _centred_columns(
    device: torch.device, matrix: np.ndarray, frame: Frame
) -> Iterator[torch.Tensor]:
    for span in steps(device, matrix.shape[1], 16 * len(matrix)):
        values, mean, scale = (
            sent(device, a[..., span]) for a in (matrix, frame.mean, frame.scale)
        )
        yield (values.double() - mean) / scale


@gram_matrix.on_device
def _gram_matrix(
    device: torch.device, matrix: np.ndarray, frame: Frame, dtype: type[np.floating]
) -> np.ndarray:
    gram = torch.zeros((len(matrix),) * 2, dtype=torch.float64, device=device)
    for part in _centred_columns(device, matrix, frame):
        gram.addmm_(part, part.T)
    return np.asarray(gram.cpu().numpy())


@combined_rows.on_device
def _combined_rows(
    device: torch.device,
    weights: np.ndarray,
    matrix: np.ndarray,
    frame: Frame,
    dtype: type[np.floating],
) -> np.ndarray:
    left = sent(device, weights)
    return np.hstack(
        [(left @ part).cpu().numpy() for part in _centred_columns(device, matrix, frame)]
    )

"""A linear autoencoder. Gradient descent finds PCA's subspace, though in another basis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._core.accepted import DataLike, DeviceLike, Json, PathLike, SeedLike
from .._core.container import Arrays, prefixed, section
from .._linear.estimator import copy_features
from .._linear.fitted import Decomposition, solution_from_file, solution_to_file, tail_energies
from .._linear.pca import PCA, set_fit
from .._linear.rows import DenseRows
from .._linear.solvers import SolverRequest, signed, solve
from .autoencoder import Reconstructor
from .learner import FEWEST_HELD_OUT, Defaults

# `fit` divides the learning rate by the square root of the width. Weight decay and half precision
# are off, because each would keep the error above PCA's bound.
_DEFAULTS = Defaults(
    epochs=30,
    least_steps=4000,
    most_steps=30_000,
    batch_size=256,
    learning_rate=0.1,
    weight_decay=0,
    mixed_precision=False,
)


class LinearAutoencoder(Reconstructor):
    """An autoencoder of two matrices, an encoder and a decoder, trained from a random start.

    Parameters
    ----------
    n_components : int
        Each row of d values is encoded as this many numbers (k).
    standardize : bool
        If True, each column is divided by its standard deviation, which suits mixed units.
    module : torch.nn.Module, optional
        This network replaces ours. It needs a linear `.encoder` and a linear `.decoder`.
    epochs, batch_size, learning_rate : optional
        These set the passes over the data, the examples in a step, and the peak learning rate. Each
        learner has its own defaults, which docs/learning.md describes.
    validation_fraction : float
        This share of the examples is held out, to choose the best weights.
    patience : int or None
        Training stops after this many rounds without a gain. None never stops early.
    checkpoint : path, optional
        Training is saved to this file after each round, and resumes from it if it exists.
    device : str or torch.device
        This is where PyTorch runs. "auto" takes a GPU if there is one.
    random_state : int, RandomState or None
        This seeds the training. None gives a different result each time.

    Attributes
    ----------
    encoder_, decoder_ : (k, d) and (d, k)
        These are the two matrices, without their offsets.
    error_ : float
        This is the total squared error on all the rows given to `fit`.
    bound_ : float
        This is PCA's error on those rows (their tail energy), which no linear map can beat.
    excess_ : float
        `error_` exceeds `bound_` by this share.
    """

    _kind = "linear-autoencoder"

    def __init__(
        self,
        n_components: int = 8,
        *,
        standardize: bool = False,
        module: nn.Module | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        validation_fraction: float = 0.05,
        patience: int | None = 20,
        checkpoint: PathLike | None = None,
        device: DeviceLike = "auto",
        random_state: SeedLike = 0,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.module = module
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.checkpoint = checkpoint
        self.device = device
        self.random_state = random_state

    def _build(self) -> nn.Module:
        return self._network(())

    def _split(self, count: int, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Hold out nothing if that would be few rows. The aim is PCA's error on all the rows."""
        training, held = super()._split(count, groups)
        return (training, held) if len(held) >= FEWEST_HELD_OUT else (np.arange(count),) * 2

    def fit(self, X: DataLike, y: object = None) -> Self:
        """Train on rows of shape (n, d), or on images, and return self. `y` is ignored.

        Raises `InputError` if there are fewer than 4 items, a value is not finite, a setting is out
        of range, training diverges, or the checkpoint is from another run.
        """
        width = self._items(X, reset=True)[0].shape[1]
        defaults = replace(_DEFAULTS, learning_rate=_DEFAULTS.learning_rate / width**0.5)
        matrix, run = self._fit(X, defaults, bounded=False)
        self.summary_ = self._summary(matrix, run)
        rank = min(self._n_features_out, len(matrix) - 1)
        best = solve(DenseRows(matrix), SolverRequest(rank, standardize=self.standardize))

        # Within the decoder's span, the data's own principal directions put the codes in order.
        span = np.linalg.qr(self.decoder_ / best.frame.scale[:, None])[0].T
        squares, turn = np.linalg.eigh(DenseRows(matrix).scatter_times(best.frame, span) @ span.T)
        directions = signed(turn.T[::-1] @ span)
        squares = np.maximum(squares[::-1], 0)
        self._ordered = replace(
            best, solver="autoencoder", squares=squares, directions=directions, state=None
        )

        self.error_ = float(self.reconstruction_error(X).sum(dtype=np.float64))
        self.bound_ = float(tail_energies(best)[rank])
        note = f"On all rows the error is {self.excess_:.3%} above PCA's bound."
        self.summary_ = replace(self.summary_, note=note)
        return self

    @property
    def excess_(self) -> float:
        """Return the share by which `error_` exceeds `bound_`. It is infinite if the bound is 0."""
        return self.error_ / self.bound_ - 1 if self.bound_ else float("inf")

    @property
    def encoder_(self) -> np.ndarray:
        """Return the encoder's matrix, of shape (k, d), without its offset."""
        return self._slopes(
            lambda rows: self.module_.encoder(self._batch(rows)), self.n_features_in_
        )

    @property
    def decoder_(self) -> np.ndarray:
        """Return the decoder's matrix, of shape (d, k), without its offset."""
        return self._slopes(
            lambda codes: self._flat(self.module_.decoder(self._tensor(codes))),
            self._n_features_out,
        )

    def _slopes(self, function: Callable[[np.ndarray], torch.Tensor], width: int) -> np.ndarray:
        """Return the Jacobian of the affine `function`, whose input is `width` wide.

        It is found by finite differences. The step is large, so that a large bias term does not
        round the differences away.
        """
        step = 2.0**20
        points = np.eye(width + 1, width, dtype=np.float32) * step
        images = self._block_function(function)(points, 0).astype(np.float64)
        return np.asarray((images[:-1] - images[-1]).T / step)

    def to_pca(self) -> PCA:
        """Return the learned subspace as a PCA, with ordered, orthonormal components.

        The PCA's `components_` have the shape (k, d). Raises `NotFittedError` before `fit`.
        """
        check_is_fitted(self)
        pca = PCA(self._n_features_out, standardize=self.standardize)
        copy_features(self, pca)
        set_fit(pca, Decomposition(self._ordered, np.dtype(np.float32)))
        return pca

    def _to_file(self) -> tuple[dict[str, Json], Arrays]:
        info, arrays = super()._to_file()
        ordered_info, ordered_arrays = solution_to_file(self._ordered)
        info |= {"ordered": ordered_info, "error": self.error_, "bound": self.bound_}
        return info, {**arrays, **prefixed("ordered", ordered_arrays)}

    def _from_file(self, info: dict[str, Json], arrays: Arrays) -> None:
        super()._from_file(info, arrays)
        ordered = section("ordered", arrays)
        self._ordered = solution_from_file(info["ordered"], ordered, self.n_features_in_)
        self.error_, self.bound_ = info["error"], info["bound"]

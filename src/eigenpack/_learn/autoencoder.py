"""Autoencoders, which encode each row as a few numbers and rebuild it from them."""

from __future__ import annotations

import math
from typing import Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._core.accepted import DataLike, DeviceLike, PathLike, SeedLike
from .._core.blocks import map_rows, take
from .._core.errors import InputError, whole_number
from .._core.matrix import check_values
from .._core.vectors import Vectors, same_rows
from .._linear.estimator import as_codes
from .._linear.rows import DenseRows
from .._linear.solvers import SolverRequest, solve
from .items import ItemLearner, Standardise, perceptron
from .learner import Defaults, TrainingRun
from .losses import squared_errors
from .summary import Training

_DEFAULTS = Defaults(
    epochs=30, least_steps=3000, most_steps=30_000, batch_size=256, learning_rate=3e-3
)
_DECODE_ROWS = 1024  # Decoding more rows at once is quicker, and costs memory.
_BASELINE_VALUES = 2**26  # The baseline PCA fits this many values. More are fairer, and slower.


class AutoencoderNetwork(nn.Module):
    def __init__(self, width: int, hidden: tuple[int, ...], codes: int) -> None:
        super().__init__()
        self.standardise = Standardise(width)
        self.down = perceptron(width, *hidden, codes)
        self.up = perceptron(codes, *hidden[::-1], width)

    def encoder(self, batch: torch.Tensor) -> torch.Tensor:
        return self.down(self.standardise(batch))

    def decoder(self, codes: torch.Tensor) -> torch.Tensor:
        return self.standardise.undo(self.up(codes))


class Reconstructor(ItemLearner):
    """A Reconstructor holds what `Autoencoder` and `LinearAutoencoder` have in common."""

    n_components: int
    standardize: bool
    module_: AutoencoderNetwork  # or the user's module, with the same `encoder` and `decoder`

    def transform(self, X: DataLike) -> Vectors | np.ndarray:
        """Return the codes, of shape (n, k), of n rows or images.

        `Vectors` or a path give `Vectors`. Raises `NotFittedError` before `fit`, and `InputError`
        if the items are not of the fitted size or hold a value that is not finite.
        """
        check_is_fitted(self)
        return self._map(X, self.module_.encoder, self._n_features_out)

    def inverse_transform(self, X: DataLike) -> Vectors | np.ndarray:
        """Rebuild flat rows of shape (n, d) from the codes X, of shape (n, k).

        An image's values are in the order that they had in the input. Raises `NotFittedError`
        before `fit`, and `InputError` if the codes are not k wide or not finite.
        """
        check_is_fitted(self)
        codes = as_codes(X, self._n_features_out)
        check_values(codes, "The codes")
        work = self._block_function(
            lambda block: self._flat(self._decode(self._tensor(block.astype(np.float32))))
        )
        rows = map_rows(codes, work, self.n_features_in_, np.float32, _DECODE_ROWS * codes.shape[1])
        return same_rows(X, rows) if isinstance(X, Vectors) else rows

    def reconstruction_error(self, X: DataLike) -> np.ndarray:
        """Return each of n items' squared distance from its reconstruction, of shape (n,).

        If the columns are standardised, the distance is in standard deviations. Raises as
        `transform` does.
        """
        check_is_fitted(self)
        return np.asarray(self._map(X, lambda batch: self._errors(batch)[:, None], 1))[:, 0]

    def _decode(self, codes: torch.Tensor) -> torch.Tensor:
        rebuilt = self.module_.decoder(codes)
        pixels = self._layout["range"]
        return rebuilt if self.module_.training or not pixels else rebuilt.clamp(*pixels)

    def _errors(self, batch: torch.Tensor, seen: torch.Tensor | None = None) -> torch.Tensor:
        """Return the squared reconstruction error of each row or image in `batch`.

        If `seen` is given, it is a noisy copy of `batch`, and is encoded in its place.
        """
        rebuilt = self._decode(self.module_.encoder(batch if seen is None else seen))
        if rebuilt.numel() != batch.numel():
            raise InputError(
                f"The decoder gives {tuple(rebuilt.shape)} for a batch of {tuple(batch.shape)}."
            )
        scale = self.module_.standardise.scale if self.standardize else 1.0
        return squared_errors(rebuilt, batch, scale)

    def _network(self, hidden: tuple[int, ...]) -> nn.Module:
        if self.module is None:
            return AutoencoderNetwork(math.prod(self._layout["shape"]), hidden, self.n_components)
        # A Protocol could not check this, because `__getattr__` supplies a module's children.
        whole = all(hasattr(self.module, part) for part in ("encoder", "decoder"))
        if not whole or self.standardize:
            raise InputError(
                "A module of your own needs an .encoder and a .decoder, and does its own "
                "standardising."
            )
        return self._copy_of_module()

    def _fit(
        self, X: DataLike, defaults: Defaults, bounded: bool, noise: float = 0
    ) -> tuple[np.ndarray, TrainingRun]:
        """Train on X, and return X as a matrix and the record of the training run.

        If `bounded` is True, rebuilt images are clamped to the range of the input's pixels. `noise`
        is the size of the Gaussian noise added to the input, in standard deviations.
        """
        matrix, _, shape = self._items(X, reset=True)
        whole_number("n_components", self.n_components, most=matrix.shape[1])
        clamped = bounded and len(shape) > 1
        pixel_range = [float(matrix.min()), float(matrix.max())] if clamped else None
        self._start({"shape": shape, "range": pixel_range})
        sample = self._sample(matrix)
        if self.module is None:
            self.module_.standardise.fit(sample, self.standardize)
        with torch.no_grad():
            self._layout["out"] = self.module_.eval().encoder(sample[:2]).flatten(1).shape[1]
        spread = sample.std(dim=0)
        if not self.standardize:
            spread = spread.square().mean().sqrt()
        total = matrix.shape[1] * (1 if self.standardize else float(spread) ** 2) or 1

        def loss(rows: np.ndarray) -> torch.Tensor:
            """Return the error over the total variance, so one learning rate suits any units."""
            batch = self._batch(take(matrix, rows))
            noisy = noise and self.module_.training
            seen = batch + noise * spread * torch.randn_like(batch) if noisy else batch
            return self._errors(batch, seen).mean() / total

        return matrix, self._train(loss, len(matrix), defaults, matrix)

    def _summary(self, matrix: np.ndarray, run: TrainingRun) -> Training:
        """Return a summary that compares the held-out error with that of a PCA of the same rank."""
        held, width = take(matrix, run.validation), self._n_features_out
        count = max(4 * width, _BASELINE_VALUES // matrix.shape[1])
        seen = take(matrix, np.sort(run.training[:count]))
        request = SolverRequest(min(width, len(seen) - 1), standardize=self.standardize)
        pca = solve(DenseRows(seen), request)
        errors_of = self._block_function(lambda rows: self._errors(self._batch(rows))[:, None])
        errors = errors_of(held, 0)
        pca_errors = DenseRows(held).squared_residuals(pca.frame, pca.directions)
        ours, linear = float(errors.sum() / held.size), float(pca_errors.sum() / held.size)
        objective = "Held-out mean squared error" if run.holds_out else "Mean squared error"
        return run.summary(self, objective, ours, "PCA at the same width", linear)


class Autoencoder(Reconstructor):
    """A nonlinear autoencoder for tables and images. Its summary compares it with PCA.

    Parameters
    ----------
    n_components : int
        Each item is encoded as this many numbers.
    hidden : tuple of int
        These are the widths of the encoder's hidden layers, which the decoder mirrors.
    noise : float
        This much noise, in standard deviations, is added to the input in training. It smooths the
        codes.
    standardize : bool
        If True, each column is divided by its standard deviation, which suits mixed units.
    image_shape : (height, width) or (height, width, channels), optional
        Give this if the rows are flattened images.
    module : torch.nn.Module, optional
        This network replaces ours. It needs an `.encoder` and a `.decoder`, and gets the values
        unscaled.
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
    """

    _kind = "autoencoder"

    def __init__(
        self,
        n_components: int = 8,
        *,
        hidden: tuple[int, ...] = (512, 256),
        noise: float = 0.2,
        standardize: bool = False,
        image_shape: tuple[int, ...] | None = None,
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
        self.hidden = hidden
        self.noise = noise
        self.standardize = standardize
        self.image_shape = image_shape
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
        return self._network(tuple(whole_number("hidden", width) for width in self.hidden))

    def fit(self, X: DataLike, y: object = None) -> Self:
        """Train the network, and return self. `y` is ignored.

        X is a table of shape (n, d), an array of images (n, height, width[, channels]), or a folder
        of images. Raises `InputError` if there are fewer than 4 items, a value is not finite, a
        setting is out of range, training diverges, or the checkpoint is from another run.
        """
        matrix, run = self._fit(X, _DEFAULTS, bounded=True, noise=self.noise)
        self.summary_ = self._summary(matrix, run)
        return self

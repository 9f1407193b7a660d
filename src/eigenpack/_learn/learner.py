"""What the PyTorch learners share: their settings, their network, and saving it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TypedDict

import numpy as np
import torch
from torch import nn

from .._core.accepted import DeviceLike, Json, PathLike, SeedLike
from .._core.container import Arrays, prefixed, section
from .._core.devices import torch_device
from .._core.errors import InputError, positive, whole_number
from .._linear.estimator import Estimator, seed_from
from .checkpoints import checkpoint_for
from .loop import Loss, LossHistory, Schedule, seeded, set_weights, train, weights_of
from .summary import Training

_LEAST_STEPS_AN_EPOCH = 8  # A small set's batches shrink to give this many. More are noisier.
_LEAST_BATCH = 32  # Batches do not shrink below this, because smaller ones are too noisy.
_MOST_EPOCHS = 100  # This many epochs cap `least_steps`, since more would overfit a small set.

FEWEST_HELD_OUT = 10  # Fewer held-out examples cannot show that one method is better.


@dataclass(frozen=True)
class Defaults:
    """Defaults holds the training settings that a learner uses if the user gives none.

    Training runs for `epochs`, but for no fewer than `least_steps` and no more than `most_steps`.
    More steps fit better and take longer. A larger batch is steadier and gives fewer updates. A
    higher rate learns sooner, and may diverge.
    """

    epochs: float
    least_steps: int
    most_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.01
    mixed_precision: bool = True


@dataclass(frozen=True)
class TrainingRun:
    """A TrainingRun holds a finished run's losses, schedule, and training and held-out indices."""

    history: LossHistory
    schedule: Schedule
    training: np.ndarray
    validation: np.ndarray

    @property
    def holds_out(self) -> bool:
        return self.validation is not self.training

    def summary(
        self, learner: object, objective: str, value: float, baseline: str, baseline_value: float
    ) -> Training:
        name, history = type(learner).__name__, self.history
        rounds = history.training, history.validation, history.stopped_early
        is_conclusive = not self.holds_out or len(self.validation) >= FEWEST_HELD_OUT
        figures = objective, value, baseline, baseline_value
        return Training(name, *figures, *rounds, is_conclusive=is_conclusive)


class NetworkLayout(TypedDict, total=False):
    """A NetworkLayout holds the facts about the data that are needed to rebuild a network.

    It is saved in the model's file, so its keys cannot be renamed.
    """

    own: bool  # whether the network is the user's
    out: int  # the width of the embeddings
    shape: list[int]  # the shape of one row or image
    range: list[float] | None  # the pixels' range, to which an autoencoder clamps its output
    mode: str  # what Contrastive learns from: "views", "vectors" or "texts"
    head: bool  # whether it has a projection head, which only training needs
    source: Json  # the record of the model that it tunes
    vocabulary: int


class Learner(Estimator):
    """A learner is an estimator that trains a PyTorch network.

    docs/learning.md describes the settings. Each subclass lists them in its `__init__`, as
    scikit-learn requires.
    """

    n_components: int | None
    module: nn.Module | None
    epochs: float | None
    batch_size: int | None
    learning_rate: float | None
    validation_fraction: float
    patience: int | None
    checkpoint: PathLike | None
    device: DeviceLike
    random_state: SeedLike
    module_: nn.Module
    summary_: Training
    _layout: NetworkLayout
    _most_held_out = 4096  # Holding out more steadies the validation loss, and slows each round.

    def _build(self) -> nn.Module:
        """Return the untrained network that the settings and `_layout` describe."""
        raise NotImplementedError

    def _start(self, layout: NetworkLayout) -> None:
        """Forget any earlier fit, and make the untrained network."""
        self.__dict__.pop("summary_", None)
        if self.n_components is not None:
            whole_number("n_components", self.n_components)
        self._layout = {**layout, "own": self.module is not None}
        self._seed = seed_from(self.random_state)
        with seeded(self._seed):
            self.module_ = self._build().to(torch_device(self.device))

    def _copy_of_module(self) -> nn.Module:
        """Return a copy of the user's module, so that fitting never changes the original."""
        if not isinstance(self.module, nn.Module):
            raise InputError(f"module is {self.module!r:.60}; expected a torch.nn.Module.")
        return copy.deepcopy(self.module)

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        return torch.tensor(values, device=next(self.module_.parameters()).device)

    def _split(self, count: int, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Split `count` examples at random, and return the training and the held-out indices.

        Examples with the same number in `groups` go to the same side, except for at most one group
        that straddles the cut.
        """
        if not 0 < positive("validation_fraction", self.validation_fraction) < 1:
            raise InputError(
                f"validation_fraction is {self.validation_fraction!r}; expected a share under 1."
            )
        if count < 4:
            raise InputError(f"There are {count} sample(s) to learn from; expected at least 4.")
        rng = np.random.default_rng(self._seed)
        order = rng.permutation(count)
        if groups is not None:
            order = np.argsort(order[groups], kind="stable")
        held = min(max(2, round(self.validation_fraction * count)), self._most_held_out, count - 2)
        return order[held:], rng.permutation(order[:held])

    def _train(
        self,
        loss: Loss,
        count: int,
        defaults: Defaults,
        *data: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> TrainingRun:
        """Train the network on `count` examples, and return the record of the run.

        The arrays in `data` are hashed, so that a checkpoint is resumed only on the same data.
        Examples with the same number in `groups` are held out together.
        """
        training, validation = self._split(count, groups)
        schedule = self._schedule(len(training), defaults)
        settings = self.get_params(deep=False) | asdict(schedule)
        checkpoint = checkpoint_for(self.checkpoint, settings, *data)
        history = train(self.module_, loss, training, validation, schedule, checkpoint)
        return TrainingRun(history, schedule, training, validation)

    def _schedule(self, count: int, defaults: Defaults) -> Schedule:
        """Return the schedule for `count` training examples, from the settings and `defaults`."""
        batch = min(defaults.batch_size, max(count // _LEAST_STEPS_AN_EPOCH, _LEAST_BATCH))
        if self.batch_size is not None:
            batch = whole_number("batch_size", self.batch_size, 2)
        batch = min(batch, count)
        per_epoch = count // batch
        least = min(defaults.least_steps, _MOST_EPOCHS * per_epoch)
        steps = min(max(defaults.epochs * per_epoch, least), defaults.most_steps)
        if self.epochs is not None:
            steps = positive("epochs", self.epochs) * per_epoch
        steps, rate = max(1, round(steps)), defaults.learning_rate
        if self.learning_rate is not None:
            rate = positive("learning_rate", self.learning_rate)
        patience = None if self.patience is None else whole_number("patience", self.patience)
        return Schedule(
            steps,
            batch,
            rate,
            defaults.weight_decay,
            patience,
            self._seed,
            defaults.mixed_precision,
        )

    def _block_function(
        self, function: Callable[[np.ndarray], torch.Tensor]
    ) -> Callable[[np.ndarray, int], np.ndarray]:
        """Wrap `function` for `map_rows`, so that it runs without gradients and returns an array.

        This also moves the network to its device, and puts it in evaluation mode.
        """
        self.module_.to(torch_device(self.device)).eval()

        def apply(block: np.ndarray, first_row: int) -> np.ndarray:
            with torch.no_grad():
                return np.asarray(function(block).flatten(1).cpu().numpy())

        return apply

    @property
    def _n_features_out(self) -> int:
        return int(self._layout["out"])

    def _to_file(self) -> tuple[dict[str, Json], Arrays]:
        weights = prefixed("weights", weights_of(self.module_, frozen=self._layout["own"]))
        return {"layout": self._layout, "summary": asdict(self.summary_)}, weights

    def _from_file(self, info: dict[str, Json], arrays: Arrays) -> None:
        self._start(info["layout"])
        set_weights(self.module_, section("weights", arrays))
        self.module_.eval()
        self.summary_ = Training(**info["summary"])

"""How a training run went."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.results import Result


@dataclass(frozen=True)
class Training(Result):
    """A learner's own objective, beside a plain baseline.

    Attributes
    ----------
    objective, value : str, float
        What was measured (lower is better), and on which data.
    baseline, baseline_value : str, float
        The same for a method that learns less.
    training_losses, validation_losses : one for each round
    """

    learner: str
    objective: str
    value: float
    baseline: str
    baseline_value: float
    training_losses: list[float]
    validation_losses: list[float]
    stopped_early: bool = False
    note: str = ""

    def __str__(self) -> str:
        rounds = f"{len(self.training_losses)} rounds{', stopped early' if self.stopped_early else ''}"
        return (
            f"{self.learner}, after {rounds}\n{self.objective}: {self.value:.5g}\n"
            f"{self.baseline}: {self.baseline_value:.5g} ({self.value / (self.baseline_value or 1) - 1:+.2%} from that)\n{self.note}"
        ).rstrip()

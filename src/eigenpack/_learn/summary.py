"""How a training run went."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.results import PrintedTable, Result


@dataclass(frozen=True)
class Training(Result):
    """A Training compares a trained learner with a simple baseline, on the learner's objective.

    Attributes
    ----------
    learner : str
        This is the name of the learner's class.
    objective, value : str, float
        These say what was measured on which data, and the learner's figure. Lower is better.
    baseline, baseline_value : str, float
        These are the name of a simpler method, and its figure.
    training_losses, validation_losses : list of float
        Each has a loss for each round of training. GloVe has no validation losses.
    stopped_early : bool
        This says whether training stopped because the validation loss no longer fell.
    note : str
        This is any further remark, which is printed last.
    is_conclusive : bool
        This is False if too few examples were held out to say whether the learner is better.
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
    is_conclusive: bool = True

    def _parts(self) -> list[str | PrintedTable]:
        early = ", stopped early" if self.stopped_early else ""
        change = self.value / (self.baseline_value or 1) - 1
        verdict = (
            f"The learned model's figure is {abs(change):.1%} "
            f"{'lower' if change < 0 else 'higher'}; lower is better."
            if self.is_conclusive
            else "Too few examples were held out to say which is better."
        )
        return [
            f"{self.learner} trained for {len(self.training_losses)} rounds{early}.",
            f"{self.objective}: {self.value:.5g}.",
            f"{self.baseline}: {self.baseline_value:.5g}. {verdict}",
            *([self.note] if self.note else []),
        ]

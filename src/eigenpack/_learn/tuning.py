"""Networks that start as the embedding that users already have, and are tuned on their pairs."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from .._core.accepted import ModuleLike
from .._core.errors import require_extra
from .items import perceptron

_BEND = 512  # the adapter's hidden width: more can bend further, and needs more pairs
_RUN = 32  # texts padded together: fewer waste less on padding, and more use the cores better


class Adapter(nn.Module):
    """A linear map that starts as the identity, or as PCA to another width, plus a small
    nonlinear term that starts at zero."""

    def __init__(self, width: int, out: int) -> None:
        super().__init__()
        self.linear, self.bend = nn.Linear(width, out), perceptron(width, _BEND, out)
        nn.init.eye_(self.linear.weight)
        for zeroed in (self.linear.bias, *self.bend[-1].parameters()):
            nn.init.zeros_(zeroed)

    def fit(self, sample: torch.Tensor) -> None:
        out, width = self.linear.weight.shape
        if out < width:
            rows = functional.normalize(sample)
            self.linear.weight.data[:] = torch.linalg.eigh(rows.T @ rows)[1].T.flip(0)[:out]

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        rows = functional.normalize(vectors)
        return self.linear(rows) + self.bend(rows * rows.shape[1] ** 0.5) / rows.shape[1] ** 0.5


class TunedText(nn.Module):
    """A frozen sentence model with a trained low-rank update of each linear layer."""

    def __init__(self, network: ModuleLike, rank: int, out: int | None) -> None:
        require_extra("neural", "peft")
        from peft import LoraConfig, inject_adapter_in_model

        super().__init__()
        self.network = network.requires_grad_(False)
        inject_adapter_in_model(
            LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"),
            network[0].auto_model,
        )
        width = network.eval().encode(["a"]).shape[1]
        self.out = out or width
        self.resize = nn.Identity() if self.out == width else nn.Linear(width, self.out, bias=False)
        for weight in self.resize.parameters():
            nn.init.orthogonal_(weight)

    def forward(self, texts: Sequence[str]) -> torch.Tensor:
        """In runs of like length, since padding costs as much as text."""
        order = sorted(range(len(texts)), key=lambda place: len(texts[place]))
        parts = []
        for start in range(0, len(order), _RUN):
            features = self.network.preprocess(
                [texts[place] for place in order[start : start + _RUN]]
            )
            moved = {
                name: value.to(self.network.device) if torch.is_tensor(value) else value
                for name, value in features.items()
            }
            parts.append(self.network(moved)["sentence_embedding"])
        return self.resize(torch.cat(parts)[torch.tensor(order).argsort()])

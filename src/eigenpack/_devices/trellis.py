"""Trellis-coded quantisation of many rows at once. native/kernels/viterbi.h does the same."""

from __future__ import annotations

from collections import Counter

import numpy as np
import torch

from .._core.container import Arrays
from .._kernels import GROUP
from .memory import sent

STATES = 256
_CHECKS = 0o515, 0o362  # These are the parity checks, kCheck0 and kCheck1 in native/kernels.h.


class Trellis:
    """The levels of a codec's directions that have bits. Its tensors have a line for each."""

    def __init__(self, device: torch.device, arrays: Arrays) -> None:
        bits = arrays["bits"][arrays["bits"] > 0].astype(np.int64)
        self.coded, self._most_bits, self._bits = (
            len(bits),
            int(bits.max(initial=0)),
            sent(device, bits[:, None]),
        )
        self._linear, self._quintic, self._importance = (
            sent(device, arrays[name][: len(bits), None])
            for name in ("linear", "quintic", "importance")
        )
        self._directions, self._shifts = sent(device, _layout(bits, arrays["fields"]).T)
        states = torch.arange(STATES, device=device)
        self._parities = states >> 7
        earlier = (states << 1) ^ self._parities * _CHECKS[0]
        self._earlier = torch.stack([earlier, earlier ^ _CHECKS[1]])  # by input, and then by state

    def levels(self, numbers: torch.Tensor) -> torch.Tensor:
        place = (numbers + 0.5) / 2**self._bits - 1
        return place * (self._linear + self._quintic * place**4)

    def numbers(self, values: torch.Tensor) -> torch.Tensor:
        """Return the number of each value's level on the path of least error, for each column."""
        first, highest = torch.zeros_like(values, dtype=torch.int64), (2 << self._bits) - 4
        for jump in (1 << power for power in range(self._most_bits, -1, -1)):
            ends = self.levels(first + jump - 1) + self.levels(first + jump + 3)
            first += jump * ((ends <= 2 * values) & (first + jump <= highest))
        # The four levels from the first have one of each subset.
        gaps = [values - self.levels(first + ((subset - first) & 3)) for subset in range(4)]
        errors = torch.stack(gaps, dim=1).square() * self._importance[:, None]
        errors -= errors.amin(dim=1, keepdim=True)
        costs = values.new_full((STATES, values.shape[1]), 1e30)
        costs[0], choices = 0, []
        for own in errors:
            zero, one = (
                costs[self._earlier[bit]] + own[2 * bit + self._parities] for bit in (0, 1)
            )
            costs = torch.minimum(zero, one)
            choices.append(zero > one)
        state = costs.argmin(dim=0)
        for direction in reversed(range(self.coded)):
            bit = choices.pop().gather(0, state[None])[0].long()
            first[direction] += (2 * bit + (state >> 7) - first[direction]) & 3
            state = self._earlier[bit, state]
        return first

    def codes(self, numbers: torch.Tensor) -> torch.Tensor:
        """Return the bytes of each row, of shape (rows, bytes)."""
        bits = (numbers.short()[self._directions] >> self._shifts[:, None].short() & 1).byte()
        bits = torch.nn.functional.pad(bits, (0, 0, 0, -len(bits) % 8)).view(-1, 8, bits.shape[1])
        places = torch.arange(8, dtype=torch.uint8, device=bits.device)[:, None]
        return (bits << places).sum(dim=1, dtype=torch.uint8).T.contiguous()


def _layout(bits: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Return, for each bit of a code, its direction and its place in that direction's number."""
    planes, layout = Counter[int](), []
    for group in fields.tolist():
        directions = range(group * GROUP, min((group + 1) * GROUP, len(bits)))
        layout += [(d, bits[d] - planes[group]) for d in directions if bits[d] > planes[group]]
        planes[group] += 1
    return np.array(layout, np.int64).reshape(-1, 2)

"""The packed index's codec, which encodes rows and turns decoded coordinates back into rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.offloading import offloadable
from .._core.threads import thread_count
from .._kernels import BASIS_UNIT, native
from .space import Space, WithHandle, unit_rows

_HEADROOM = (1.5, 3.0)  # The table of gains ends at these times the largest, for longer rows.
_ROOMY = 32  # A table with fewer entries than this has no such headroom.
_QUANTILE_SAMPLE = 50_000  # The table is fitted to about this many gains. More are slower to sort.
# From this many bits a direction, rounding a gain can move a dot product more than the code does.
_FINER_THAN_GAINS = 6


@dataclass(frozen=True)
class Encoded:
    """A block of encoded rows, with the lengths and cosines that give their gains and errors."""

    cells: np.ndarray
    codes: np.ndarray
    residual_lengths: np.ndarray  # -1 for a row of zeros under cosine
    level_lengths: np.ndarray
    agreements: np.ndarray  # the cosine between a residual and its levels

    @property
    def gains(self) -> np.ndarray:
        """Return, for each row, the factor that scales its levels to the length of its residual.

        The least-squares factor is not used. It would shrink every row toward its cell's centre,
        and so rank rows near a centre too high.
        """
        lengths = np.maximum(self.residual_lengths, 0)
        coded = self.level_lengths > 0
        return np.divide(lengths, self.level_lengths, out=np.zeros_like(lengths), where=coded)

    def squared_errors(self, gains: np.ndarray) -> np.ndarray:
        """Return each row's squared reconstruction error, if its levels are scaled by `gains`."""
        wanted = np.maximum(self.residual_lengths, 0).astype(np.float64)
        stored = gains * self.level_lengths
        return np.maximum(wanted**2 + stored * (stored - 2 * wanted * self.agreements), 0)


@dataclass(frozen=True)
class Codec(WithHandle):
    """A quantiser that stores a row as a cell, a gain, and a trellis code of its unit residual."""

    space: Space
    arrays: dict[str, np.ndarray]  # docs/format.md lists them

    @cached_property
    def handle(self) -> native.Codec:
        return native.Codec(self.space.handle, self.arrays)

    @cached_property
    def encoder(self) -> native.Encoder:
        return native.Encoder(self.handle, self.snaps)

    @property
    def snaps(self) -> bool:
        """Return whether the encoder rounds a row's gain first, so the code corrects that error.

        It does so only for long codes under dot, and only after the table of gains is fitted.
        """
        bits = self.arrays["bits"]
        fine = int(bits.sum()) >= _FINER_THAN_GAINS * np.count_nonzero(bits) > 0
        return bool(fine and self.space.metric == "dot" and self.arrays["gains"].any())

    @cached_property
    def code_bytes(self) -> int:
        return -(-int(self.arrays["bits"].sum()) // 8)

    @property
    def head_bytes(self) -> int:
        return len(self.arrays["head_weights"]) // 8

    @property
    def tag_bytes(self) -> int:
        """Return the number of bytes in a row's tag, the integer that holds its cell and gain."""
        tags = len(self.arrays["centres"]) * len(self.arrays["gains"])
        return -(-(tags - 1).bit_length() // 8)

    def encode(self, block: np.ndarray, first_row: int = 0) -> Encoded:
        return encode_block(self, block)

    def with_gains_for(self, gains: np.ndarray) -> Codec:
        """Return a copy of the codec whose table of gains is fitted to the sample `gains`.

        A row's gain is rounded to an entry of this table, whose first entry is 0. The spacing is a
        compromise between the sample's quantiles and even steps in the square root, so that rare
        long rows are also rounded well. A large table ends with entries above the largest gain, for
        rows that are added later.
        """
        size = len(self.arrays["gains"])
        headroom = gains.max() * np.array(_HEADROOM if size >= _ROOMY else [])
        inner = size - 1 - len(headroom)
        sample = np.append(gains[:: max(1, len(gains) // _QUANTILE_SAMPLE)], gains.max())
        roots = np.sqrt(np.sort(sample))
        roots = roots[min(np.searchsorted(roots, 0, "right"), len(roots) - 1) :]
        places = np.linspace(0, 1, len(roots)) + (roots - roots[0]) / max(np.ptp(roots), 1e-30)
        steps = np.linspace(0, 1, inner) if size >= _ROOMY else (np.arange(inner) + 0.5) / inner
        table = np.concatenate([[0], np.interp(steps * places[-1], places, roots) ** 2, headroom])
        return Codec(self.space, {**self.arrays, "gains": table.astype(np.float32)})

    def gain_codes(self, encoded: Encoded) -> np.ndarray:
        """Return the index of the table entry nearest to each row's gain.

        Under cosine, index 0 is reserved for rows of zeros.
        """
        table = self.arrays["gains"]
        codes = np.searchsorted((table[1:] + table[:-1]) / 2, encoded.gains)
        if self.space.metric == "cosine":
            return np.where(encoded.residual_lengths < 0, 0, np.maximum(codes, 1))
        return codes

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Convert coordinates in the codec's basis into rows, of unit length under cosine."""
        basis = self.arrays["basis"][:, : self.space.width].astype(np.float32)
        rows = (points @ basis) * np.float64(self.space.scale / BASIS_UNIT) + self.space.mean
        return unit_rows(np.nan_to_num(rows, copy=False)) if self.space.metric == "cosine" else rows


@offloadable
def encode_block(codec: Codec, block: np.ndarray) -> Encoded:
    cells = np.empty(len(block), np.uint32)
    codes = np.empty((len(block), codec.code_bytes), np.uint8)
    fits = np.empty((len(block), 3), np.float32)
    codec.encoder.encode(block, cells, codes, fits, thread_count())
    return Encoded(cells, codes, *fits.T)

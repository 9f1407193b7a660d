"""How many components to keep, by Horn's parallel analysis with shuffled columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._core.blocks import sample_rows, take
from .._core.errors import InputError
from .._core.results import Result

# The rows, and values, that are shuffled. With more, weaker components stand out; it takes longer.
_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 5000, 200, 2**20
_MOST_SHUFFLES, _FEWEST_SHUFFLES, _PRODUCTS = 99, 19, 2e9  # time against a steady bar
_SURE = 0.95


@dataclass(frozen=True)
class Advice(Result):
    """How many components stand out from noise, with the columns standardised.

    Attributes
    ----------
    components : int
        The leading ones whose variance is above `by_chance`.
    count : int
        The rows that were used.
    variances, by_chance : list of float
        Of each component; and what 95% of tables with each column shuffled stay under.
    """

    components: int
    count: int
    variances: list[float]
    by_chance: list[float]

    def _parts(self) -> list[str]:  # type: ignore[override]
        tested = f"the same {self.count:,} rows with each column shuffled"
        tested += " (parallel analysis, of standardised columns)."
        if not self.components:
            return [f"No component holds more variance than in {tested}"]
        return [
            f"Keep {self.components:,} component(s): so many hold more variance than in {tested}"
        ]


def advise(
    matrix: np.ndarray, groups: np.ndarray, indicators: np.ndarray | bool, seed: int
) -> Advice:
    """A gap counts as its column's mean, since imputed values would show structure themselves."""
    if matrix.shape[0] < 2:
        raise InputError(f"There are {matrix.shape[0]} row(s) to advise on; expected at least 2.")
    rng, width = np.random.default_rng(seed), matrix.shape[1]
    size = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // width))
    some = take(matrix, sample_rows(matrix.shape[0], size, rng))
    sample = np.ma.masked_invalid(some.astype(np.float64))
    mean = sample.mean(axis=0).filled(0)
    spread = np.where(indicators, np.sqrt(np.abs(mean)), sample.std(axis=0).filled(0))
    rows = (sample - mean).filled(0) / np.where(spread > 1e-15 * np.abs(mean), spread, np.inf)
    count = len(rows)

    def variances(table: np.ndarray) -> np.ndarray:
        square = table.T @ table if width <= count else table @ table.T
        return np.asarray(np.maximum(np.linalg.eigvalsh(square)[::-1], 0) / count)

    def shuffled() -> np.ndarray:
        orders = rng.permuted(np.tile(np.arange(count), (groups.max() + 1, 1)), axis=1)
        return np.take_along_axis(rows, orders[groups].T, axis=0)

    affordable = int(_PRODUCTS / (count * width * min(count, width)))
    shuffles = min(_MOST_SHUFFLES, max(_FEWEST_SHUFFLES, affordable))
    own = variances(rows)
    bar = np.quantile([variances(shuffled()) for _ in range(shuffles)], _SURE, axis=0)
    above = np.append(own > bar * (1 + 1e-9) + 1e-9, False)
    return Advice(int(above.argmin()), count, own.tolist(), bar.tolist())

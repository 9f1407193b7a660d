"""The state of a fitted PCA: its variances, its probabilistic model, and its saved form."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._core.accepted import Json
from .._core.container import Arrays
from .._core.keys import Key
from .ends import Ends
from .factor import Factor, Statistics
from .imputer import Imputer
from .mixed import Coding
from .moments import Moments
from .rows import Frame, Rows
from .solvers import Solution

# A variance under this share of the first is the solver's rounding. More empties real directions.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Decomposition:
    """A Decomposition holds a PCA's fitted state, from which its public attributes are set."""

    solution: Solution
    dtype: np.dtype  # the type of the fitted rows
    coding: Coding | None = None  # None unless some columns are categories
    imputer: Imputer | None = None
    dropped: tuple[Key, ...] = ()
    gaps: Mapping[str, int] = field(default_factory=dict)  # the missing cells of each column
    ends: tuple[Ends, ...] = ()  # These are the user's texts, so they are never saved.

    @cached_property
    def variances(self) -> np.ndarray:
        """Return the sample variance of the fitted rows along each principal direction."""
        solution = self.solution
        return solution.squares[: len(solution.directions)] / max(solution.count - 1, 1)

    @cached_property
    def empty(self) -> np.ndarray:
        """Return a mask of the directions whose variance is no more than rounding error."""
        solution, frame = self.solution, self.solution.frame
        sizes = solution.column_squares + solution.count * (frame.mean / frame.scale) ** 2
        precision = float(np.finfo(self.dtype if self.dtype.kind == "f" else float).eps)
        rounding = precision**2 * (solution.directions**2 @ sizes)
        floor = solution.squares[0] * (_ROUNDING**2 if solution.solver == "full" else _ROUNDING)
        squares = solution.squares[: len(solution.directions)]
        return np.asarray(squares <= np.maximum(rounding, floor))


def noise_square(solution: Solution) -> float:
    """Return the mean squared singular value of the directions that are left out."""
    rank, width = solution.directions.shape
    rest = min(solution.count, width) - rank
    return tail_energies(solution)[rank] / rest if rest else 0.0


def tail_energies(solution: Solution) -> np.ndarray:
    """Return, for each rank from 0, the sum of the squared singular values past that rank."""
    complete = len(solution.squares) == min(solution.count, len(solution.column_squares))
    unknown = 0 if complete else max(0, solution.column_squares.sum() - solution.squares.sum())
    return np.asarray(np.append(np.cumsum(solution.squares[::-1])[::-1], 0) + unknown)


def correlations(solution: Solution) -> np.ndarray:
    """Return each column's correlation with each component. A constant column's is 0."""
    squares = np.where(solution.column_squares > 0, solution.column_squares, np.inf)
    shares = solution.squares[: len(solution.directions)] / squares[:, None]
    return np.asarray(solution.directions.T * np.sqrt(shares))


def imputer_from_components(solution: Solution) -> Imputer:
    """Build an imputer from the PCA's own components, for use if `fit` did not train one."""
    noise = max(noise_square(solution), 1e-12 * solution.squares[0], 1e-300)
    lengths = np.maximum(solution.squares[: len(solution.directions)] - noise, 1e-6 * noise)
    return Imputer(solution.frame, solution.directions.T * np.sqrt(lengths), noise)


def _gaussian(solution: Solution) -> tuple[np.ndarray, float]:
    """Return probabilistic PCA's variances along the components, and its noise variance.

    All are raised to a small positive floor, so that they can be inverted.
    """
    noise = max(noise_square(solution), 1e-24 * solution.squares[0], 1e-200)
    along = np.maximum(solution.squares[: len(solution.directions)], noise)
    return along / max(solution.count - 1, 1), noise / max(solution.count - 1, 1)


def covariance_power(solution: Solution, power: int) -> np.ndarray:
    """Return probabilistic PCA's covariance if `power` is 1, or its inverse if `power` is -1."""
    (along, across), directions = _gaussian(solution), solution.directions
    rank, width = directions.shape
    rest = across**power if rank < width else 0
    scale = solution.frame.scale**power
    inner = directions.T * (along**power - rest) @ directions + rest * np.eye(width)
    return np.asarray(inner * np.outer(scale, scale))


def log_likelihoods(solution: Solution, rows: Rows) -> np.ndarray:
    (along, across), frame = _gaussian(solution), solution.frame
    rank, width = solution.directions.shape
    codes = rows.project(frame, solution.directions).astype(np.float64)
    distances = (codes**2 / along).sum(axis=1)
    if rank < width:
        distances = distances + rows.squared_residuals(frame, solution.directions) / across
    volume = np.log(along).sum() + (width - rank) * np.log(across) + 2 * np.log(frame.scale).sum()
    return -(distances + volume + width * np.log(2 * np.pi)) / 2


def solution_to_file(solution: Solution) -> tuple[dict[str, Json], Arrays]:
    arrays = {
        "mean": solution.frame.mean,
        "scale": solution.frame.scale,
        "column_squares": solution.column_squares,
        "squares": solution.squares,
        "components": solution.directions,
    }
    if isinstance(solution.state, Factor):
        arrays["root"] = solution.state.root
    elif solution.state is not None:
        arrays["scatter"] = solution.state.scatter
    return {"solver": solution.solver, "count": solution.count}, arrays


def to_file(fit: Decomposition) -> tuple[dict[str, Json], Arrays]:
    info, arrays = solution_to_file(fit.solution)
    imputer_info, more = fit.imputer.to_file() if fit.imputer else ({}, {})
    info |= {"dtype": fit.dtype.name, **imputer_info}
    if fit.coding or fit.dropped or fit.gaps:  # These go in an array, since the header is small.
        levels = fit.coding and list(fit.coding.levels.items())
        labels = {"levels": levels, "dropped": fit.dropped, "gaps": list(fit.gaps.items())}
        more = {**more, "labels": np.frombuffer(json.dumps(labels).encode(), np.uint8)}
    return info, {**arrays, **more}


def from_file(info: dict[str, Json], arrays: Arrays, width: int) -> Decomposition:
    labels = json.loads(arrays["labels"].tobytes()) if "labels" in arrays else {}
    coding = Coding(dict(labels["levels"])) if labels.get("levels") else None
    solution = solution_from_file(info, arrays, len(coding.names) if coding else width)
    imputer = Imputer.from_file(info["imputer"], arrays["imputer"]) if "imputer" in info else None
    dropped = tuple(labels.get("dropped", ()))
    gaps = dict(labels.get("gaps", ()))
    return Decomposition(solution, np.dtype(info["dtype"]), coding, imputer, dropped, gaps)


def solution_from_file(info: dict[str, Json], arrays: Arrays, width: int) -> Solution:
    if any(arrays[name].shape != (width,) for name in ("mean", "scale", "column_squares")):
        raise ValueError(f"arrays that are not {width} wide")
    columns, squares, directions = arrays["column_squares"], arrays["squares"], arrays["components"]
    if directions.shape[1:] != (width,) or len(squares) < max(len(directions), 1):
        raise ValueError(f"components of the shape {directions.shape}")
    count, mean = int(info["count"]), arrays["mean"]
    state: Statistics | None = None
    if "root" in arrays:
        state = Factor(count, mean, arrays["root"])
    elif "scatter" in arrays:
        state = Moments(count, mean, arrays["scatter"])
    frame = Frame(mean, arrays["scale"])
    return Solution(info["solver"], count, frame, columns, squares, directions, state)

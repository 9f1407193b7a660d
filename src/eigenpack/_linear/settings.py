"""Checking a PCA's settings, and turning them into a request for a solver."""

from __future__ import annotations

from collections.abc import Mapping

from .._core.accepted import Unchecked
from .._core.errors import InputError, one_of, positive, whole_number
from .estimator import seed_from
from .rank import as_wanted
from .solvers import FINEST_TOLERANCE, SOLVERS, TOLERANCE, SolverRequest


def check_settings(settings: Mapping[str, object]) -> None:
    """Raise `InputError` for a PCA setting that would be invalid for any data.

    Settings that exist only for compatibility are checked too, so that a mistake fails here as it
    would in scikit-learn.
    """
    one_of("missing", settings["missing"], ("error", "impute", "drop"))
    for name in ("copy", "whiten", "standardize"):
        if settings[name] not in (True, False, None):
            raise InputError(f"{name} is {settings[name]!r}; expected True or False.")
    if settings["center"] not in (True, False):
        raise InputError(f"center is {settings['center']!r}; expected True or False.")
    if not settings["center"] and (settings["standardize"] or settings["categorical"] is not None):
        raise InputError("center is False, but standardize and categorical measure from the mean.")
    if settings["iterated_power"] != "auto":
        whole_number("iterated_power", settings["iterated_power"], 0)
    whole_number("n_oversamples", settings["n_oversamples"])
    name = "power_iteration_normalizer"
    one_of(name, settings[name], ("auto", "QR", "LU", "none"))


def solver_request(
    settings: Mapping[str, Unchecked], count: int | None, width: int
) -> SolverRequest:
    """Check the settings against the data's shape, and return what the solver is to find.

    `count` is the number of rows, or None if more may follow.
    """
    check_settings(settings)
    solver = one_of("svd_solver", settings["svd_solver"], SOLVERS)
    least = 1 if solver in ("arpack", "randomized") else 0
    usual = FINEST_TOLERANCE if solver == "arpack" else TOLERANCE
    return SolverRequest(
        as_wanted(settings["n_components"], count, width, least),
        solver,
        centre=bool(settings["center"]),
        standardize=bool(settings["standardize"]),
        tolerance=positive("tol", settings["tol"]) if settings["tol"] else usual,
        seed=0 if settings["random_state"] is None else seed_from(settings["random_state"]),
    )

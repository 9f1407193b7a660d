"""The checks of those settings of a PCA that do not depend on the data."""

from __future__ import annotations

from collections.abc import Mapping

from .._core.errors import InputError, one_of, whole_number


def check_settings(settings: Mapping[str, object]) -> None:
    """Those that are only accepted are checked too, so that a slip shows here as it would in
    scikit-learn."""
    one_of("missing", settings["missing"], ("error", "impute", "drop"))
    for name in ("copy", "whiten", "standardize"):
        if settings[name] not in (True, False, None):
            raise InputError(f"{name} is {settings[name]!r}; expected True or False.")
    if settings["iterated_power"] != "auto":
        whole_number("iterated_power", settings["iterated_power"], 0)
    whole_number("n_oversamples", settings["n_oversamples"])
    name = "power_iteration_normalizer"
    one_of(name, settings[name], ("auto", "QR", "LU", "none"))

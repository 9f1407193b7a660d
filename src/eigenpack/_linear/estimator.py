"""The base class of our scikit-learn estimators, which take `Vectors` and can be saved."""

from __future__ import annotations

import inspect
import os
from typing import ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.accepted import DataFrame, DataLike, Json, PathLike, SeedLike, Unchecked
from .._core.container import Arrays, Saved, save_file
from .._core.errors import InputError, listing, notify
from .._core.features import names_from_arrays, names_to_arrays
from .._core.files import destination
from .._core.kinds import Rebuilder, TextModel, Transformer
from .._core.matrix import as_matrix, is_dask, is_instance, masked_as_nan
from .._core.model import Model, as_model, is_same_model, model_record
from .._core.results import json_ready
from .._core.vectors import Vectors
from .._io import as_vectors

_WITH_KEYS = ("pyarrow", "Table"), ("gensim.models.keyedvectors", "KeyedVectors")
_TEXT_HINT = (
    ". Pass eigenpack.read(frame), which keeps columns of text as metadata. A PCA can also take "
    "them as categorical."
)


def seed_from(random_state: SeedLike) -> int:
    """Return an integer seed. As in scikit-learn, None gives a fresh seed each time."""
    return int(check_random_state(random_state).randint(2**31))


def fitted_names(estimator: Estimator) -> list[str] | None:
    """Return the names of the fitted columns, or None if they had no names."""
    names = vars(estimator).get("feature_names_in_")
    return None if names is None else list(names)


def feature_names(estimator: Estimator) -> list[str]:
    """Return the names of the fitted columns, or x0, x1 and so on if they had none."""
    return fitted_names(estimator) or [f"x{i}" for i in range(estimator.n_features_in_)]


def transformed(estimator: Transformer | TextModel | Rebuilder, data: DataLike) -> Unchecked:
    """Return `estimator.transform(data)`, ignoring scikit-learn's `set_output` setting."""
    with config_context(transform_output="default"):
        return inspect.unwrap(type(estimator).transform)(estimator, data)


def as_codes(data: Unchecked, width: int) -> np.ndarray:
    """Convert the input of `inverse_transform` to a matrix, and check that it is `width` wide."""
    codes = as_matrix(data.matrix if isinstance(data, Vectors) else data, "The codes")
    if codes.shape[1] != width:
        raise InputError(f"The codes are {codes.shape[1]:,} wide; expected {width:,}.")
    return codes


def copy_features(source: Estimator, target: Estimator) -> None:
    """Give `target` the number and the names of the columns that `source` was fitted on."""
    for name, value in vars(source).items():
        if name.endswith("_in_"):
            setattr(target, name, value)


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An Estimator is a scikit-learn transformer that can be saved to one file.

    A subclass implements `_to_file` and `_from_file`, which write and read its fitted state.
    """

    _kind: ClassVar[str]
    n_features_in_: int
    feature_names_in_: np.ndarray

    def __sklearn_is_fitted__(self) -> bool:
        return "summary_" in vars(self)

    def save(self, path: PathLike) -> None:
        """Save the model atomically to one file, which `eigenpack.load` opens.

        Raises `NotFittedError` before `fit`, and `OSError` if the file cannot be written.
        """
        check_is_fitted(self)
        info, arrays = self._to_file()
        simple = (type(None), str, int, float, np.generic, tuple, list)
        info["parameters"] = {
            n: json_ready(v)
            for n, v in self.get_params(deep=False).items()
            if isinstance(v, simple)
        }
        for name in ("device", "checkpoint"):  # These belong to the machine, not to the model.
            info["parameters"].pop(name, None)
        info["width"] = vars(self).get("n_features_in_")
        if model := vars(self).get("_model_in_"):
            info["fitted_on"] = model_record(model.relative_to(destination(path).parent))
        names = names_to_arrays(fitted_names(self))
        save_file(path, self._kind, info, {**arrays, **names})

    @classmethod
    def __eigenpack_restore__(cls, saved: Saved, module: object = None) -> Self:
        given = {} if module is None else {"module": module}
        estimator = cls(**saved.info["parameters"], **given)
        if saved.info["width"] is not None:
            estimator._set_features(int(saved.info["width"]), names_from_arrays(saved.arrays))
        estimator._note_model(as_model(saved.info.get("fitted_on")), reset=True)
        estimator._from_file(saved.info, saved.arrays)
        return estimator

    def _to_file(self) -> tuple[dict[str, Json], Arrays]:
        raise NotImplementedError

    def _from_file(self, info: dict[str, Json], arrays: Arrays) -> None:
        raise NotImplementedError

    def _set_features(self, width: int, names: list[str] | None) -> None:
        self.n_features_in_ = width
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)

    def _rows(
        self, data: Unchecked, *, reset: bool, sparse: bool = False
    ) -> tuple[Unchecked, Vectors | None]:
        """Return `data` as a matrix, and also as `Vectors` if it came with keys.

        The shape is checked, but the values are not read. If `reset` is True, the estimator records
        the number and names of the columns. Otherwise they must match the recorded ones. `sparse`
        allows a sparse matrix.
        """
        if not reset and "n_features_in_" not in vars(self):
            check_is_fitted(self)
        has_keys = isinstance(data, Vectors | str | os.PathLike) or any(
            is_instance(data, *kind) for kind in _WITH_KEYS
        )
        if has_keys or is_dask(data) or is_instance(data, "torch", "Tensor"):
            self._note_model((vectors := as_vectors(data)).model, reset)
            return self._fitted_columns(vectors, reset), vectors if has_keys else None
        self._note_model(None, reset)
        try:
            formats = ["csr", "csc"] if sparse else False
            matrix = validate_data(
                self,
                masked_as_nan(data),
                reset=reset,
                accept_sparse=formats,
                ensure_all_finite=False,
            )
        except ValueError as error:
            has_text = isinstance(data, DataFrame) and "convert" in str(error)
            raise InputError(f"{error}{_TEXT_HINT if has_text else ''}") from None
        return (as_matrix(matrix, "The rows") if isinstance(matrix, np.ndarray) else matrix), None

    def _note_model(self, model: Model | None, reset: bool) -> None:
        """Record what made the fitted rows, or give a notice if other rows were made otherwise."""
        if reset:
            self._model_in_ = model
        elif (
            model and (fitted := vars(self).get("_model_in_")) and not is_same_model(model, fitted)
        ):
            notify(
                f"These vectors come from the model {model.describe()}, but the "
                f"{type(self).__name__} was fitted on those of {fitted.describe()}. Its result "
                "means little, unless you first map them across with align."
            )

    def _fitted_columns(self, vectors: Vectors, reset: bool) -> np.ndarray:
        """Return the matrix of `vectors`, with any named columns in the order that `fit` saw.

        If `reset` is True, record the number and names of the columns instead of checking them.
        """
        names, width = vectors.origin.features, vectors.matrix.shape[1]
        if not len(vectors):
            raise InputError("There are no rows.")
        if reset:
            self._set_features(width, names)
        elif names and names != (known := fitted_names(self) or names):
            place = {name: column for column, name in enumerate(names)}
            if lacking := [name for name in known if name not in place]:
                raise InputError(
                    f"The rows lack the feature(s) {listing(lacking)}, which the model "
                    "was fitted on."
                )
            return vectors.matrix[:, [place[name] for name in known]]
        elif width != self.n_features_in_:
            raise InputError(
                f"The rows are {width:,} wide; the model was fitted on rows "
                f"{self.n_features_in_:,} wide."
            )
        return vectors.matrix

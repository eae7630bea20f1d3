"""The base class of transformers that work trial by trial."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._inputs import (
    Layout,
    Names,
    Trials,
    TrialsLike,
    TrialsOut,
    check_consecutive,
    check_features,
    pack,
    read_features,
    remember_features,
)
from .._utils import brief, check_choice


def read_names(
    value: str | Names, argument: str, choices: Collection[str] | None = None
) -> list[str]:
    """Read one name or a list of distinct names, each among ``choices`` if these are given."""
    names = np.atleast_1d(np.array(value, dtype=object)).tolist()
    if not (names and all(isinstance(n, str) for n in names) and len(set(names)) == len(names)):
        raise ValueError(f"{argument} must be a list of distinct names; got {brief(value)}.")
    for name in names if choices else ():
        check_choice(name, f"Each of {argument}", choices or ())
    return names


class TrialTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Reads trials, transforms each alone, and answers in the input's layout.

    A subclass implements ``_transform_trial``, and where needed ``_fit`` and ``_names_out``.
    One whose input is not arrays overrides ``fit`` and ``transform`` and ends in ``_pack``.
    """

    _allow_nan = False
    #: Whether integer arrays reach ``_fit`` and ``_transform_trial`` unconverted.
    _keep_integers = False
    _container: str | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn's own wrapper would try to put all trials into one DataFrame.
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def _fit(self, trials: list[np.ndarray]) -> None:
        """Check the parameters and learn from trials of shape (n_times, n_features)."""

    def _transform_trial(self, trial: np.ndarray) -> np.ndarray:
        """Map (n_times, n_features) to (n_times_out, n_features_out), leaving the input as is."""
        raise NotImplementedError

    def _names_out(self, names_in: np.ndarray) -> Names:
        """Name the output features."""
        return names_in

    def _read(self, X: TrialsLike) -> Trials:
        check_consecutive(X)
        if self._allow_nan:
            return read_features(X, nan_remedy=None, keep_integers=self._keep_integers)
        return read_features(X, keep_integers=self._keep_integers)

    def _pack(self, results: list[np.ndarray], layout: Layout, X: object = None) -> TrialsOut:
        """Return results in the given layout, as DataFrames if ``set_output`` asks for them."""
        container = self._container or get_config()["transform_output"]
        check_choice(
            container, "The output container of a trial transformer", ("default", "pandas")
        )
        if container == "default":
            return pack(results, layout)
        import pandas as pd

        columns = self.get_feature_names_out()
        frames = [pd.DataFrame(result, columns=columns, copy=False) for result in results]
        if isinstance(X, pd.DataFrame) and len(X) == len(frames[0]):
            frames[0].index = X.index
        return pack(frames, "single" if layout == "single" else "list")

    def fit(self, X: Any, y: object = None) -> Self:
        """Check the parameters against the data, and learn what the transformer needs.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        trials = self._read(X)
        remember_features(self, trials)
        self._fit(trials.arrays)
        return self

    def transform(self, X: Any) -> TrialsOut:
        """Transform each trial on its own.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input.

        Returns
        -------
        array or trials
            In the layout of ``X``; a list of trials gives a 1-D object array.
        """
        check_is_fitted(self)
        trials = self._read(X)
        check_features(self, trials)
        dtype = trials.dtype
        results: list[np.ndarray] = [
            self._transform_trial(x).astype(dtype, copy=False) for x in trials.arrays
        ]
        return self._pack(results, trials.layout, X)

    def get_feature_names_out(self, input_features: Names | None = None) -> np.ndarray:
        """Name the output features.

        Parameters
        ----------
        input_features : array of str, optional
            Names of the input features. By default those seen in ``fit``, or ``x0, x1, ...``.

        Returns
        -------
        ndarray of str
            One name per output feature.
        """
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        if input_features is not None:
            if names is not None and list(names) != list(input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to the number of features "
                    f"({self.n_features_in_}); got {len(input_features)}."
                )
            names = input_features
        if names is None:
            names = [f"x{index}" for index in range(self.n_features_in_)]
        return np.array(self._names_out(np.array(names, dtype=object)), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose between arrays and one DataFrame per trial.

        Parameters
        ----------
        transform : {"default", "pandas"}, optional
            With ``"pandas"``, feature names reach the next step. None changes nothing.

        Returns
        -------
        self : object
            The transformer.
        """
        check_choice(transform, "transform", (None, "default", "pandas"))
        if transform is not None:
            self._container = transform
        return self

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._container)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allow_nan
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

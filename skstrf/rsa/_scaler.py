"""Z-score patterns within each run."""

import warnings
from collections.abc import Hashable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._inputs import encode_labels
from ..exceptions import DataWarning


class RunScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Z-score each channel across the stimuli of each run.

    This removes a run's offset and gain, which would otherwise make stimuli of one run look
    alike. It does not remove the noise that neighbouring trials share, and it makes a run's
    patterns slightly anticorrelated: permute within runs, or partial out the same-run RDM.

    A run seen in ``fit`` is always scaled by the statistics learned there. A new run is scaled
    by its own, so pass all its rows together.

    Parameters
    ----------
    run_column : int or str, default=None
        The position or name of a column of ``X`` that holds each row's run. It is dropped from
        the output. This needs no metadata routing in a ``Pipeline`` or a search. Otherwise pass
        ``runs`` to the methods.

    Attributes
    ----------
    runs_ : list
        The sorted labels of the runs seen in ``fit``.
    mean_ : ndarray of shape (n_runs, n_channels)
        Each run's mean.
    scale_ : ndarray of shape (n_runs, n_channels)
        Each run's standard deviation (``ddof=0``), or 1 where a channel is flat.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Examples
    --------
    >>> RunScaler().fit_transform([[1], [3], [100], [300]], runs=[1, 1, 2, 2]).ravel()
    array([-1.,  1., -1.,  1.])
    """

    __metadata_request__fit = {"runs": True}  # noqa: RUF012
    __metadata_request__transform = {"runs": True}  # noqa: RUF012

    def __init__(self, *, run_column: int | str | None = None) -> None:
        self.run_column = run_column

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, runs: ArrayLike | None = None
    ) -> Self:
        """Learn each run's mean and standard deviation.

        Parameters
        ----------
        X : array-like of shape (n_stimuli, n_channels)
            The patterns, with the run column if there is one.
        y : None
            Ignored.
        runs : array-like of shape (n_stimuli,), default=None
            Each row's run, if there is no ``run_column``.

        Returns
        -------
        self
            The fitted transformer.
        """
        patterns, runs = self._split(X, runs, reset=True)
        if runs is None:
            warnings.warn(
                "RunScaler was given no runs, so it takes all rows for one run. Set run_column, "
                "or pass runs= by keyword.",
                DataWarning,
                stacklevel=2,
            )
        self._has_runs = runs is not None
        self.runs_, codes = _encode(runs, len(patterns))
        moments = [_moments(patterns[codes == code], run) for code, run in enumerate(self.runs_)]
        self.mean_, self.scale_ = np.stack(moments, axis=1)
        return self

    def transform(self, X: ArrayLike, *, runs: ArrayLike | None = None) -> np.ndarray:
        """Z-score the patterns.

        Parameters
        ----------
        X : array-like of shape (n_stimuli, n_channels)
            The patterns, with the run column if there is one.
        runs : array-like of shape (n_stimuli,), default=None
            Each row's run, if there is no ``run_column``.

        Returns
        -------
        ndarray of shape (n_stimuli, n_channels)
            The scaled patterns, in the order given.
        """
        check_is_fitted(self)
        patterns, runs = self._split(X, runs, reset=False)
        if self._has_runs != (runs is not None):
            raise ValueError(
                "Pass runs to both fit and transform. In a Pipeline, put them in a column of X "
                "and set run_column, or enable scikit-learn's metadata routing."
            )
        names, codes = _encode(runs, len(patterns))
        known = dict(zip(self.runs_, zip(self.mean_, self.scale_, strict=True), strict=True))
        scaled = np.empty_like(patterns)
        for code, run in enumerate(names):
            rows = patterns[codes == code]
            mean, scale = known[run] if run in known else _moments(rows, run)
            scaled[codes == code] = (rows - mean) / scale
        return scaled

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, *, runs: ArrayLike | None = None
    ) -> np.ndarray:
        """Z-score each run by its own statistics, and keep them.

        Parameters
        ----------
        X : array-like of shape (n_stimuli, n_channels)
            The patterns, with the run column if there is one.
        y : None
            Ignored.
        runs : array-like of shape (n_stimuli,), default=None
            Each row's run, if there is no ``run_column``.

        Returns
        -------
        ndarray of shape (n_stimuli, n_channels)
            The scaled patterns, in the order given.
        """
        return self.fit(X, runs=runs).transform(X, runs=runs)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns.

        Returns
        -------
        ndarray of str
            Those names, without the run column.
        """
        names = super().get_feature_names_out(input_features)
        return names if self.run_column is None else np.delete(names, self._position())

    def _position(self) -> int:
        names = list(getattr(self, "feature_names_in_", []))
        column, size = self.run_column, self.n_features_in_
        if isinstance(column, str) and column in names:
            return names.index(column)
        if isinstance(column, Integral) and -size <= int(column) < size:
            return int(column) % size
        raise ValueError(
            f"run_column={column!r} is not among the {size} columns of X. Give a position, or "
            "the name of a column in a DataFrame whose column names are all strings."
        )

    def _split(self, X: Any, runs: ArrayLike | None, reset: bool) -> tuple[np.ndarray, Any]:
        dtypes = [np.float64, np.float32]
        if self.run_column is None:
            return validate_data(self, X, dtype=dtypes, reset=reset), runs
        if runs is not None:
            raise ValueError("Give the runs through run_column or through runs, not both.")
        is_frame = hasattr(X, "iloc") and X.ndim == 2
        table = X if is_frame else check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, skip_check_array=True, reset=reset)
        cells, position = table.iloc if is_frame else table, self._position()
        channels = np.delete(np.arange(table.shape[1]), position)
        return check_array(cells[:, channels], dtype=dtypes, input_name="X"), cells[:, position]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _encode(runs: ArrayLike | None, n_rows: int) -> tuple[list[Any], np.ndarray]:
    return encode_labels(np.zeros(n_rows, int) if runs is None else runs, n_rows, "runs")


def _moments(rows: np.ndarray, run: Hashable) -> tuple[np.ndarray, np.ndarray]:
    if len(rows) < 2:
        raise ValueError(f"Run {run!r} has 1 sample, which cannot be z-scored. Drop or merge it.")
    offsets = rows - rows[0].astype(np.float64)  # leaves a flat channel exactly 0
    deviation = offsets.std(axis=0)
    return rows[0] + offsets.mean(axis=0), np.where(deviation > 0, deviation, 1)

"""Standardise very wide feature tables without temporary copies."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._inputs import EpochsLike, LazyEpochs


class FlatScaler(TransformerMixin, BaseEstimator):
    """Flatten each epoch's features and standardise them, as ``StandardScaler`` would.

    At 77,520 features, ``StandardScaler`` takes longer than the classifier and needs several
    times the table's memory. This reads the table once to fit, and once to transform.

    Parameters
    ----------
    copy : bool, default=True
        If False, ``transform`` may overwrite its input.
    """

    def __init__(self, *, copy: bool = True) -> None:
        self.copy = copy

    def fit(self, X: EpochsLike, y: np.ndarray | None = None) -> Self:
        """Learn each feature's mean and standard deviation."""
        from ._loops import moments

        table = _flatten(X)
        self.mean_, variance = moments(table)
        if not np.isfinite(variance).all():
            raise ValueError(
                "The features hold NaN or infinity. Across subjects, pool the channels with "
                "RegionPooler first, since each subject's are NaN in the other's windows."
            )
        self.scale_ = np.where(variance > 0, np.sqrt(np.abs(variance)), 1.0)
        self.n_features_in_ = table.shape[1]
        return self

    def transform(self, X: EpochsLike) -> np.ndarray:
        """Return the standardised features, of shape (n_epochs, n_features)."""
        return self._standardize(_flatten(X), X)

    def fit_transform(self, X: EpochsLike, y: np.ndarray | None = None) -> np.ndarray:
        """Fit and transform, loading lazy epochs only once."""
        table = _flatten(X)
        return self.fit(table)._standardize(table, X)

    def _standardize(self, table: np.ndarray, X: EpochsLike) -> np.ndarray:
        from ._loops import standardize

        check_is_fitted(self)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but the scaler was fitted on "
                f"{self.n_features_in_}."
            )
        ours = isinstance(X, LazyEpochs) or not self.copy
        table = table if ours and table.flags.writeable else table.copy()
        standardize(table, self.mean_.astype(table.dtype), self.scale_.astype(table.dtype))
        return table


def _flatten(X: EpochsLike) -> np.ndarray:
    array = np.asarray(X)
    dtype = np.float32 if array.dtype == np.float32 else np.float64
    return np.ascontiguousarray(array, dtype).reshape(len(array), -1)

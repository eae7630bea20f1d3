"""The base of transformers that treat each epoch by itself."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array

from ..._inputs import Batches, EpochsLike, LazyEpochs, epochs_per_batch, map_batches

Kernel = Callable[[np.ndarray], np.ndarray]


class EpochTransformer(TransformerMixin, BaseEstimator):
    """A transformer that learns nothing, so that an epoch's features can be reused anywhere."""

    _max_ndim = 3
    # A step that shrinks nothing leaves lazy epochs lazy, for the next step to read in batches.
    _deferred = False

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        """Check the parameters against the epochs' shape, and return a function of batches."""
        raise NotImplementedError

    def fit(self, X: EpochsLike, y: object = None) -> Self:
        """Check the parameters against the shape of ``X``. Nothing is learned.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_channels, n_times)
            Epochs. Lazy ones are not read.
        y : None
            Ignored.

        Returns
        -------
        self : object
            This transformer.
        """
        shape = self._check_epochs(X).shape
        self._kernel(shape[1:])
        self.n_features_in_ = shape[1]
        return self

    def transform(self, X: EpochsLike) -> np.ndarray | LazyEpochs:
        """Transform each epoch by itself.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_channels, n_times)
            Epochs. Lazy ones are read in batches. A channel that is NaN throughout an epoch is
            absent from it.

        Returns
        -------
        features : array-like of shape (n_epochs, ...)
            The class describes the other axes. float32 stays float32.
        """
        X = self._check_channels(X)
        kernel = self._kernel(X.shape[1:])
        if not isinstance(X, LazyEpochs):
            return map_batches(_array_batches(X), kernel, len(X))
        return X.map(kernel) if self._deferred else map_batches(X.batches(), kernel, len(X))

    def _check_channels(self, X: EpochsLike) -> Any:
        X = self._check_epochs(X)
        expected = getattr(self, "n_features_in_", X.shape[1])
        if X.shape[1] != expected:
            raise ValueError(
                f"X has {X.shape[1]} channels, but {type(self).__name__} was fitted on {expected}."
            )
        return X

    def _check_epochs(self, X: EpochsLike) -> np.ndarray | LazyEpochs:
        if not isinstance(X, LazyEpochs):
            X = check_array(
                X.get_data() if hasattr(X, "get_data") else X,
                dtype=[np.float64, np.float32],
                ensure_all_finite="allow-nan",
                ensure_2d=False,
                allow_nd=True,
                estimator=self,
                input_name="X",
            )
        if not 3 <= X.ndim <= self._max_ndim or 0 in X.shape:
            raise ValueError(
                f"{type(self).__name__} takes epochs of shape (n_epochs, n_channels, n_times), "
                f"with no empty axis, but X has shape {X.shape}. For one epoch, pass X[None]."
            )
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _array_batches(X: np.ndarray) -> Batches:
    size = epochs_per_batch(X[0].nbytes)
    for start in range(0, len(X), size):
        yield np.arange(start, min(start + size, len(X))), X[start : start + size]


def per_channel(name: str, values: Any, n_channels: int) -> list[Any]:
    """Return a parameter that has one entry per channel as a list."""
    if isinstance(values, str) or np.ndim(values) != 1:
        raise ValueError(f"{name} must be a sequence with one entry per channel, got {values!r}.")
    if len(values) != n_channels:
        raise ValueError(
            f"{name} has {len(values)} entries but X has {n_channels} channels. Give one per "
            "channel, in the order of X's second axis."
        )
    return list(values)


def present_rows(rows: np.ndarray) -> np.ndarray:
    """Tell which rows of a 2-D array are not NaN throughout."""
    present = ~np.isnan(rows[:, 0])
    suspects = np.flatnonzero(~present)
    present[suspects] = ~np.isnan(rows[suspects]).all(axis=1)
    return present


class ChannelMixer:
    """Weighted sums of channels, with weights that depend on the channels present in an epoch.

    ``weights`` maps a mask of present channels to an (n_outputs, n_channels) matrix. An output
    with no weight is NaN. The product is sparse, so a NaN reaches only the outputs that use it.
    """

    def __init__(self, weights: Callable[[np.ndarray], np.ndarray]) -> None:
        self.weights = weights
        self._latest: tuple[Any, Any, Any] = (None, None, None)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        mixed = [self._mix(epoch.reshape(len(epoch), -1)) for epoch in batch]
        stacked = mixed[0] if len(mixed) == 1 else np.stack(mixed)
        return stacked.reshape(len(batch), -1, *batch.shape[2:])

    def _mix(self, rows: np.ndarray) -> np.ndarray:
        present = present_rows(rows)
        key, matrix, empty = self._latest
        if key != (present.tobytes(), rows.dtype):
            dense = self.weights(present).astype(rows.dtype)
            matrix, empty = sparse.csr_array(dense), ~dense.any(axis=1)
            self._latest = (present.tobytes(), rows.dtype), matrix, empty
        mixed = matrix @ rows
        mixed[empty] = np.nan
        return mixed

"""What every linear TRF shares: lags, padding, prediction and patterns."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import Bunch

from .._engine import (
    LaggedSignal,
    LagWindows,
    ResponseMoments,
    column_means,
    convolve,
    inverse_root,
)
from .._inputs import TIME_FIRST, Seconds, Trials, TrialsLike, lag_windows
from .._utils import check_choice
from .base import TrialRegressor, usable_rows


@dataclass(frozen=True)
class Training:
    """Validated training data.

    Attributes
    ----------
    x, y : Trials
        Paired, and of equal lengths.
    windows : LagWindows
    signal : LaggedSignal
        ``x`` over all lags of the kernel, centred on its mean.
    support : ndarray of shape (n_features, n_lags)
        Where the kernel may differ from zero: nowhere for a feature that is NaN throughout.
    usable : ndarray of shape (n_rows,)
        The rows whose windows touch no NaN in ``x``.
    """

    x: Trials
    y: Trials
    windows: LagWindows
    signal: LaggedSignal
    support: np.ndarray
    usable: np.ndarray


def check_lengths(x: Trials, windows: LagWindows, sfreq: float) -> None:
    """Raise if a trial is shorter than a lag window, or if a lag lies beyond every trial."""
    n_lags = int((windows.last - windows.first).max()) + 1
    reach = max(-windows.first.min(), windows.last.max())
    lengths = x.lengths
    if lengths.min() >= n_lags and lengths.max() > reach:
        return
    index = int(lengths.argmin())
    if x.n_columns > lengths.max():
        remedy = TIME_FIRST
    elif lengths.max() <= max(reach, n_lags):
        remedy = "Shorten the window. tmin and tmax are in seconds, not milliseconds."
    else:
        remedy = "Leave the trial out, or shorten the window."
    raise ValueError(
        f"Trial {index} is too short: it has {lengths[index]} sample(s), but the lag window runs "
        f"from {windows.first.min()} to {windows.last.max()} samples at {sfreq:g} Hz. {remedy}"
    )


class LinearTRF(TrialRegressor):
    """A model that predicts by convolving its input with ``coef_``.

    A subclass's ``fit`` starts with ``_prepare`` and ends with ``_set_model``.
    """

    tmin: Seconds
    tmax: Seconds
    sfreq: float
    basis: float | None
    padding: str

    def _read_windows(self, x: Trials) -> LagWindows:
        check_choice(self.padding, "padding", ("mean", "zero"))
        return lag_windows(
            self.tmin,
            self.tmax,
            self.sfreq,
            n_features=x.n_columns,
            names=x.names,
            basis=self.basis,
        )

    def _prepare(self, X: TrialsLike, y: TrialsLike) -> Training:
        """Validate the data and the parameters that all linear TRFs have."""
        x = self._read_features(X)
        windows = self._read_windows(x)
        x, responses = self._read_training(x, y, n_lags=len(windows.lags))
        check_lengths(x, windows, self.sfreq)
        signal = LaggedSignal(x.arrays, windows.lags, column_means(x.arrays))
        support, usable = usable_rows(signal, windows.support, x, responses)
        return Training(x, responses, windows, signal, support, usable)

    def _set_model(self, training: Training, kernels: np.ndarray, intercepts: np.ndarray) -> None:
        """Store kernels with one row per output, in the data's units."""
        signal, dtype = training.signal, training.x.dtype
        self.lags_ = signal.lags
        self.times_ = signal.lags / self.sfreq
        self.support_ = training.support
        self.pad_values_ = signal.centre * (self.padding == "mean")
        self.intercept_: np.ndarray = intercepts.astype(dtype)
        kernels = np.ascontiguousarray(kernels.reshape(-1, *self.support_.shape), dtype)
        self.coef_ = kernels if self.support_.all() else kernels * self.support_

    def _convolve(
        self, trials: list[np.ndarray], kernels: np.ndarray, intercepts: np.ndarray
    ) -> list[np.ndarray]:
        return convolve(trials, self.lags_, kernels, intercepts, self.pad_values_, self.support_)

    def _predict_trials(self, trials: list[np.ndarray]) -> list[np.ndarray]:
        return self._convolve(trials, self.coef_, self.intercept_)

    def haufe_patterns(self, X: TrialsLike) -> Bunch:
        """Turn a decoder's weights into a forward model, which can be read physiologically.

        A decoder also puts weight on channels that only cancel noise. The patterns of Haufe et
        al. (2014), ``Cov(Z) w Cov(s)^-1`` for the lagged recording ``Z`` and the decoded
        stimulus ``s = Z w``, show where and when the stimulus is expressed.

        Parameters
        ----------
        X : array of shape (n_times, n_channels), or trials of that shape
            The recording, usually the one the decoder was fitted on.

        Returns
        -------
        patterns : Bunch
            ``coef_`` has shape (n_channels, n_decoded, n_lags), in the recording's units per
            unit of the stimulus. ``times_`` has the forward lags in seconds, ascending: a
            decoder with lags -0.25 to 0 gives 0 to 0.25.
        """
        trials = self._read_new(X).arrays
        decoded = self._predict_trials(trials)
        signal = LaggedSignal(trials, self.lags_, column_means(trials))
        rows, centre = ~signal.rows_touching_nan(self.support_), column_means(decoded)
        if not rows.any():
            raise ValueError("No sample is left: the lag window of each one touches a NaN in X.")
        moments = ResponseMoments.measure(signal, rows, decoded, centre)
        centred = np.concatenate(decoded)[rows] - centre
        root = inverse_root(centred.T @ centred * self.coef_.any(axis=(1, 2)))
        patterns = root.T @ root @ moments.cross(self.pad_values_ - signal.centre)
        patterns = patterns.reshape(self.coef_.shape) * self.support_
        return Bunch(
            coef_=patterns.transpose(1, 0, 2)[..., ::-1].astype(self.coef_.dtype),
            times_=-self.lags_[::-1] / self.sfreq,
        )

"""Temporal response functions under a learned prior."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._engine import Backend, Device, column_means
from ..._inputs import FeatureBands, Seconds, TrialsLike, read_bands, read_output_labels
from ..._utils import check_count, progress_bar
from ...exceptions import FitWarning
from ..linear import LinearTRF, Training
from .features import Features
from .posterior import Estimates
from .solver import Solver, choose_system, find_varying
from .systems import TableSystem


class BayesianTRF(LinearTRF):
    """Temporal response function with error bars, under a prior that is learned from the data.

    Ridge assumes white noise and unrelated weights. This model fits the noise's colour, and learns
    how smooth the response is, where in the window it lies, and how strong it is in each band and
    channel. It does so by maximising the *evidence*, the probability of the data, so it needs no
    folds and no setting but the window. See :doc:`/topics/bayesian`.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, as for :class:`RidgeTRF`.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    bands : dict, optional
        Maps each band's name to its features, as for :class:`BandedRidgeTRFCV`. Each band learns
        its own scale and shape, and so do features of a band that differ in their window. By
        default all features are one band. Neighbouring columns of a band are smoothed together as
        far as the evidence supports. The features' units do not matter.
    sensors : array of shape (n_outputs,), optional
        For subjects side by side in ``y``: a label for each column, as for :class:`PopulationTRF`.
        Columns with one label then share a group kernel, from which each may depart.
    noise_order : int, optional
        The order of the autoregressive model of the noise; 0 for white noise. By default it is
        chosen from the data, up to 16.
    padding, nan_policy, scoring
        As for :class:`RidgeTRF`.
    device : str, optional
        A PyTorch device, such as ``"cuda"``, for the last factorisation and the products with the
        channels. It pays with thousands of channels. By default NumPy does all the work.
    progress : bool, default=True
        Whether to show a progress bar in a fit that takes more than two seconds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features, n_lags)
        The kernels: the posterior mean, in units of ``y`` per unit of ``X``.
    coef_std_ : ndarray of shape (n_outputs, n_features, n_lags)
        Their posterior standard deviation: ``coef_ ± 1.96 * coef_std_`` is a 95 % interval for
        each weight. It is 0 where a weight is not estimated, as for a flat channel or feature.
    log_evidence_ : float
        The log probability density of ``y`` under the learned prior, summed over channels as if
        their noise were independent.
    smoothness_ : ndarray of shape (n_features,)
        The lag difference in seconds at which the prior correlation of two weights is 0.61. This
        and the next two are those of the feature's band, and NaN for a flat feature.
    extent_ : ndarray of shape (n_features, 2)
        The first and last lag in seconds at which the prior's standard deviation is at least half
        its peak.
    feature_smoothness_ : ndarray of shape (n_features,)
        How far kernels are smoothed along the features, in columns. Below 0.3 is next to none.
    prior_std_ : ndarray of shape (n_features, n_lags)
        The prior standard deviation of each weight, for a channel whose ``noise_std_`` and
        ``channel_scales_`` are 1.
    channel_scales_ : ndarray of shape (n_outputs,)
        Each channel's factor on ``prior_std_``.
    noise_filter_ : ndarray of shape (noise_order + 1,)
        The filter that whitens the noise: ``scipy.signal.lfilter(noise_filter_, 1, noise)``.
    noise_std_ : ndarray of shape (n_outputs,)
        The standard deviation of each channel's noise after that filter.
    bands_ : dict
        Each band's feature indices.
    group_coef_, group_coef_std_ : ndarray of shape (n_sensors, n_features, n_lags)
        With ``sensors``: the group's kernels and their standard deviation, in the data's units
        for a subject of median noise.
    sensors_ : ndarray of shape (n_sensors,)
        With ``sensors``: their labels, in order of first appearance.
    group_share_ : float
        With ``sensors``: the share of a kernel's prior variance that the subjects have in common.
    intercept_, times_ : ndarray
        With the other attributes of :class:`RidgeTRF`.

    Examples
    --------
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(snr=0.02, random_state=0)
    >>> model = BayesianTRF(0, 0.4, data.sfreq).fit(data.X, data.y)
    >>> inside = np.abs(model.coef_ - data.coef) < 1.96 * model.coef_std_
    >>> bool(inside.mean() > 0.9)
    True
    """

    # The prior does what a basis would.
    basis = None

    def __init__(
        self,
        tmin: Seconds,
        tmax: Seconds,
        sfreq: float,
        *,
        bands: FeatureBands | None = None,
        sensors: ArrayLike | None = None,
        noise_order: int | None = None,
        padding: str = "mean",
        nan_policy: str = "raise",
        scoring: str = "corrcoef",
        device: Device | None = None,
        progress: bool = True,
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.bands = bands
        self.sensors = sensors
        self.noise_order = noise_order
        self.padding = padding
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.device = device
        self.progress = progress

    def fit(self, X: TrialsLike, y: TrialsLike) -> Self:
        """Learn the noise and the prior, and find each channel's posterior.

        Parameters
        ----------
        X, y
            As for :meth:`RidgeTRF.fit`. ``y`` may be memory-mapped.

        Returns
        -------
        self : object
            The fitted model.
        """
        training = self._prepare(X, y)
        order, sensors = self._read_order(training), self._read_sensors()
        signal, support, responses = training.signal, training.support, training.y.arrays
        bands = {"all": slice(None)} if self.bands is None else self.bands
        self.bands_ = read_bands(bands, self.n_features_in_, training.x.names)
        form = choose_system(support.shape, signal.n_rows, self.n_outputs_)
        single = form is TableSystem and training.x.dtype == training.y.dtype == np.float32
        backend = Backend(self.device, np.float32 if single else np.float64)
        pad = signal.centre * (self.padding == "mean")
        features = Features(signal, support, list(self.bands_.values()), pad)
        groups, levels = find_varying(responses, training.usable)
        if not features.blocks:
            levels = column_means(responses)
        n_sensors = 0 if sensors is None else len(self.sensors_)
        estimates = Estimates(levels, n_sensors, support.size, training.x.dtype)
        total = sum(len(group.channels) for group in groups)
        with progress_bar(
            desc="BayesianTRF", enabled=self.progress, total=total, unit="channel", miniters=0
        ) as bar:
            solver = None
            if groups and features.blocks:
                solver = Solver(features, responses, groups, form, backend, bar.update)
                solver.learn(order)
                if sensors is None:
                    solver.solve(estimates)
                else:
                    solver.solve_together(estimates, sensors)
        self._describe_prior(solver, support.shape)
        self._set_estimates(training, estimates)
        return self

    def _read_order(self, training: Training) -> int | None:
        if self.noise_order is None:
            return None
        order = check_count(self.noise_order, "noise_order", minimum=0)
        if order >= (longest := training.x.lengths.max()):
            raise ValueError(
                f"noise_order={order} needs longer trials than these, of up to {longest} samples. "
                "Lower it, or leave it at None."
            )
        return order

    def _read_sensors(self) -> np.ndarray | None:
        if self.sensors is None:
            return None
        labels = self._per_output("sensors")
        self.sensors_, sensors = read_output_labels(labels, "sensors", self.n_outputs_)
        if len(self.sensors_) == self.n_outputs_ > 1:
            warnings.warn(
                "No label in sensors occurs twice, so there is no group to share a kernel. Give "
                "the same sensor the same label in every subject.",
                FitWarning,
                stacklevel=3,
            )
        return sensors

    def _describe_prior(self, solver: Solver | None, shape: tuple[int, int]) -> None:
        """Store what was learned; without a ``solver``, there was nothing to learn from."""
        self.smoothness_, self.feature_smoothness_ = np.full((2, shape[0]), np.nan)
        self.extent_ = np.full((shape[0], 2), np.nan)
        self.prior_std_, self.noise_filter_ = np.zeros(shape), np.ones(1)
        if solver is None:
            return
        self.prior_std_ = np.sqrt(solver.prior.variances(shape[0]))
        self.noise_filter_ = solver.noise.taps
        for family, scores in zip(solver.search.families, solver.search.scores, strict=True):
            block, (along_features, along_lags) = family.block, family.smoothness(scores)
            self.feature_smoothness_[block.features] = along_features
            self.smoothness_[block.features] = along_lags / self.sfreq
            envelope = self.prior_std_[block.features[0], block.window]
            lags = block.lags[envelope >= envelope.max() / 2]
            self.extent_[block.features] = lags[[0, -1]] / self.sfreq

    def _set_estimates(self, training: Training, estimates: Estimates) -> None:
        shape, dtype = (-1, *training.support.shape), training.x.dtype
        self.coef_std_ = estimates.deviations.reshape(shape)
        self.noise_std_, self.channel_scales_ = estimates.noise, np.sqrt(estimates.scales)
        self.log_evidence_ = float(estimates.log_evidence)
        if self.sensors is not None:
            self.group_coef_: np.ndarray = estimates.group_kernels.reshape(shape).astype(dtype)
            deviations = estimates.group_deviations.reshape(shape)
            self.group_coef_std_: np.ndarray = deviations.astype(dtype)
            self.group_share_ = float(estimates.group_share)
        self._set_model(training, estimates.kernels, estimates.intercepts)

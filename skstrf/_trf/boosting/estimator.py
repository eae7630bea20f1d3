"""The boosting estimator."""

from numbers import Integral
from typing import Self

import numpy as np

from ..._inputs import Seconds, TrialsLike
from ..._utils import check_choice, check_count, check_flag, check_positive
from ..linear import LinearTRF
from .partitions import PARTITIONINGS, list_runs, make_partitions
from .scaling import ScaledData, scale_data


def _to_kernels(weights: np.ndarray, problem: ScaledData, basis: np.ndarray) -> np.ndarray:
    """Map (..., n_channels, n_columns) to (..., n_channels, n_features, n_lags) in data units."""
    n_lags = len(problem.lags)
    weights = weights.reshape(*weights.shape[:-1], -1, n_lags)
    weights = weights * (problem.y.scale[:, None] / problem.x.scale)[:, :, None]
    kernels = np.zeros((*weights.shape[:-1], n_lags + len(basis) - 1))
    for shift, tap in enumerate(basis):
        kernels[..., shift : shift + n_lags] += tap * weights
    return kernels


class BoostingTRF(LinearTRF):
    """Sparse temporal response function by boosting.

    A run starts from an empty kernel and keeps changing, by one small step, the weight that
    lowers the training error most, until the error on a validation partition rises (David,
    Mesgarani and Shamma, 2007). Each partition validates in turn, and the runs are averaged.
    The algorithm is that of ``eelbrain.boosting``. See :ref:`boosting`.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, rounded to the nearest sample, both ends included. A positive
        lag means that the response follows the stimulus. Give one value for all features, one
        for each, or a dict keyed by the start of the feature names, where the longest key wins.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    error : {"l2", "l1"}, default="l2"
        Whether to lower the squared or the absolute error, which outliers sway less.
    basis : float, optional
        Build the kernel from Hamming windows of this length in seconds, one at each lag. The
        kernel then reaches half a window further each way.
    delta : float, default=0.005
        The step, in normalised units: each feature and channel is centred and divided by its
        standard deviation (l2) or mean absolute value (l1).
    mindelta : float, optional
        When no step lowers the training error, the step is halved, as long as it stays at or
        above this value. By default it is never halved.
    partitions : int, default=5
        Number of parts that the data are divided into: at least 2, or 3 with ``test``.
    partitioning : {"interleaved", "contiguous"}, default="interleaved"
        ``"interleaved"`` deals trials to the partitions in turn, after cutting them evenly if
        there are too few. ``"contiguous"`` makes equal blocks of time, whatever trials they
        span. One recording is cut into equal blocks either way.
    test : bool, default=False
        Also hold out each partition in turn for testing, which gives held-out scores and takes
        ``partitions * (partitions - 1)`` runs instead of ``partitions``.
    selective_stopping : int, default=0
        With 0, a run ends when the validation error rises. With ``n``, a feature is frozen once
        ``n`` of its steps in a row have raised that error, and the others carry on.
    padding : {"mean", "zero"}, default="mean"
        The value of a feature outside its trial or partition: its training mean, or 0 as in
        Eelbrain.
    nan_policy : {"raise", "omit"}, default="raise"
        For NaN in ``X``. With ``"omit"``, a feature that is NaN throughout gets weight 0, and
        samples whose window touches any other NaN are left out and are predicted as NaN.
    scoring : {"corrcoef", "fve"}, default="corrcoef"
        What :meth:`score` averages over channels: Pearson r or R².
    n_jobs : int, optional
        Number of threads, over channels and runs; -1 for all cores. It changes no result.
    progress : bool, default=True
        Whether a fit that takes more than two seconds shows a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features, n_lags)
        The kernels with the basis applied, in units of ``y`` per unit of ``X``. Zero for a flat
        feature, and for a channel whose runs all failed.
    intercept_, times_, lags_ : ndarray
        These and the other attributes of :class:`RidgeTRF`.
    x_scale_ : ndarray of shape (n_features,)
        What each feature was divided by, after smoothing with the basis; 1 if it is flat.
    y_scale_ : ndarray of shape (n_outputs,)
        The same for each channel. The normalised kernels, Eelbrain's ``h``, are
        ``coef_ * x_scale_[:, None] / y_scale_[:, None, None]``.
    pieces_ : ndarray of shape (n_pieces, 4)
        The trial, first sample, end (exclusive) and partition of each piece of the data.
    runs_ : ndarray of shape (n_runs, 2)
        The test partition of each run, -1 without ``test``, and its validation partition.
    n_steps_ : ndarray of shape (n_outputs, n_runs)
        The steps that each run kept.
    failed_ : ndarray of shape (n_outputs, n_runs)
        True where no step lowered the validation error, or where there was nothing to fit.
        Failed runs are left out of the average.
    test_corrcoef_ : ndarray of shape (n_outputs,)
        Only with ``test``: Pearson r of the held-out predictions, pooled over all partitions.
        NaN for a flat or unmeasured channel.
    test_proportion_explained_ : ndarray of shape (n_outputs,)
        Only with ``test``: the proportion of the l1 or l2 ``error`` that they remove.
    partition_coef_ : ndarray of shape (partitions, n_outputs, n_features, n_lags)
        Only with ``test``: the kernels that predicted each partition. ``coef_`` is their mean.

    See Also
    --------
    RidgeTRFCV : Dense kernels, by ridge regression.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.standard_normal((2000, 1))
    >>> y = np.r_[np.zeros(3), x[:-3, 0]] + rng.standard_normal(2000)
    >>> model = BoostingTRF(tmin=0, tmax=0.1, sfreq=100, test=True).fit(x, y)
    >>> float(model.times_[model.coef_[0, 0].argmax()])
    0.03
    >>> model.test_corrcoef_.round(1)
    array([0.7])
    """

    def __init__(
        self,
        tmin: Seconds,
        tmax: Seconds,
        sfreq: float,
        *,
        error: str = "l2",
        basis: float | None = None,
        delta: float = 0.005,
        mindelta: float | None = None,
        partitions: int = 5,
        partitioning: str = "interleaved",
        test: bool = False,
        selective_stopping: int = 0,
        padding: str = "mean",
        nan_policy: str = "raise",
        scoring: str = "corrcoef",
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.error = error
        self.basis = basis
        self.delta = delta
        self.mindelta = mindelta
        self.partitions = partitions
        self.partitioning = partitioning
        self.test = test
        self.selective_stopping = selective_stopping
        self.padding = padding
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.progress = progress

    def _check_settings(self) -> tuple[float, float, int]:
        """Validate the parameters of boosting, and return those of a single run."""
        check_choice(self.error, "error", ("l2", "l1"))
        check_choice(self.partitioning, "partitioning", PARTITIONINGS)
        check_flag(self.test, "test")
        check_flag(self.progress, "progress")
        if check_count(self.partitions, "partitions", minimum=2) == 2 and self.test:
            raise ValueError(
                "test=True needs at least 3 partitions, to train, validate and test; got 2."
            )
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise ValueError(f"n_jobs must be None or an integer but 0; got {self.n_jobs!r}.")
        delta = check_positive(self.delta, "delta")
        mindelta = delta if self.mindelta is None else check_positive(self.mindelta, "mindelta")
        if mindelta > delta:
            raise ValueError(
                f"mindelta ({mindelta:g}) is above delta ({delta:g}), but the step only shrinks. "
                "Lower mindelta, or leave it at None."
            )
        patience = check_count(self.selective_stopping, "selective_stopping", minimum=0)
        return delta, mindelta, patience

    def fit(self, X: TrialsLike, y: TrialsLike) -> Self:
        """Fit the kernels.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input. No trial or partition may be shorter than the lag window.
        y : array of shape (n_times,) or (n_times, n_outputs), or trials of those shapes
            The response. NaN marks samples that were not measured. A trial of shape
            (n_repeats, n_times, n_outputs) stands for its mean over repeats.

        Returns
        -------
        self : object
            The fitted model.
        """
        from .held_out import held_out_scores
        from .runs import boost
        from .walk import Rule

        rule = Rule(*self._check_settings())
        training = self._prepare(X, y)
        windows = training.windows
        # A stretch must hold the longest window, and must not be all padding at any lag.
        span = int(np.max([windows.last - windows.first, windows.last, -windows.first])) + 1
        partitions = make_partitions(
            training.x.lengths, int(self.partitions), self.partitioning, span
        )
        problem = scale_data(training, error=self.error, padding=self.padding)
        runs = list_runs(partitions.count, self.test)
        result = boost(
            problem,
            partitions,
            runs,
            rule,
            error=self.error,
            n_jobs=self.n_jobs,
            progress=self.progress,
        )
        kernels = _to_kernels(result.weights, problem, windows.basis)
        if self.test:
            self.test_corrcoef_, self.test_proportion_explained_ = held_out_scores(
                problem, partitions, result.weights, self.error, self.n_jobs
            )
            self.partition_coef_: np.ndarray = kernels.astype(training.x.dtype, copy=False)
        self.x_scale_, self.y_scale_ = problem.x.scale, problem.y.scale
        self.pieces_, self.runs_ = partitions.table(), runs
        self.n_steps_, self.failed_ = result.n_steps, result.failed
        mean = kernels.mean(axis=0)
        self._set_model(training, mean, problem.y.mean - mean.sum(axis=2) @ problem.x.mean)
        return self

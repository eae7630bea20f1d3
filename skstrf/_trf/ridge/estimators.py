"""Temporal response functions by ridge regression."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._engine import Device, Models
from ..._inputs import CV, Groups, Seconds, TrialsLike
from ..._utils import check_flag
from .base import BaseRidgeSearch, BaseRidgeTRF, Task, read_alphas


class RidgeTRF(BaseRidgeTRF):
    """Temporal response function by ridge regression.

    Minimises ``||y - Zw - b||² + alpha ||w||²`` for each channel, where ``Z`` holds the lagged
    features of every trial, so that::

        y[t, c] = intercept_[c] + sum over f, k of coef_[c, f, k] * x[t - lags_[k], f]

    For a decoder, pass the recording as ``X`` and use negative lags. See :ref:`conventions`.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, rounded to the nearest sample, both ends included. A positive
        lag means that the response follows the stimulus. Give one value for all features, one
        for each, or a dict keyed by the start of the feature names, where the longest key wins.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    alpha : float or array of shape (n_outputs,), default=1.0
        Strength of the penalty, on the scale of :class:`sklearn.linear_model.Ridge`.
    penalty : {"ridge", "smoothness"}, default="ridge"
        ``"smoothness"`` penalises the squared differences between neighbouring lags of each
        feature instead of the squared weights.
    basis : float, optional
        Build the kernel from Hamming windows of this length in seconds, one at each lag. The
        penalty applies to their weights, and the kernel reaches half a window further each way.
    fit_intercept : bool, default=True
        Whether to fit the unpenalised offset ``b``.
    padding : {"mean", "zero"}, default="mean"
        The value of a feature outside its trial: its training mean, or 0.
    nan_policy : {"raise", "omit"}, default="raise"
        For NaN in ``X``. With ``"omit"``, a feature that is NaN throughout gets weight 0, and
        samples whose window touches any other NaN are left out and are predicted as NaN.
    scoring : {"corrcoef", "fve"}, default="corrcoef"
        What :meth:`score` averages over channels: Pearson r or R².
    device : str, optional
        A PyTorch device, such as ``"cuda"``, on which to run the many-channel solver. By default
        NumPy is used, and that solver is chosen where it is faster. See :doc:`/topics/voxelwise`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features, n_lags)
        The kernels, in units of ``y`` per unit of ``X``. Zero for a flat or all-NaN channel.
    intercept_ : ndarray of shape (n_outputs,)
        The offsets.
    times_, lags_ : ndarray of shape (n_lags,)
        The lags, in seconds and in samples.
    support_ : ndarray of shape (n_features, n_lags)
        Where the kernels may differ from zero.
    pad_values_ : ndarray of shape (n_features,)
        The value of each feature outside a trial.
    n_features_in_, n_outputs_, y_ndim_ : int
        Numbers of features and channels, and whether a trial of ``y`` was 1-D or 2-D.
    feature_names_in_, output_names_ : ndarray of str
        The columns of ``X`` and of ``y``, if those were DataFrames.

    See Also
    --------
    RidgeTRFCV : Chooses ``alpha`` by cross-validation.

    Examples
    --------
    >>> x = np.random.default_rng(0).standard_normal((500, 1))
    >>> y = np.r_[np.zeros(3), x[:-3, 0]]
    >>> model = RidgeTRF(tmin=0, tmax=0.1, sfreq=100).fit(x, y)
    >>> float(model.times_[model.coef_[0, 0].argmax()])
    0.03
    """

    def __init__(
        self,
        tmin: Seconds,
        tmax: Seconds,
        sfreq: float,
        *,
        alpha: ArrayLike = 1.0,
        penalty: str = "ridge",
        basis: float | None = None,
        fit_intercept: bool = True,
        padding: str = "mean",
        nan_policy: str = "raise",
        scoring: str = "corrcoef",
        device: Device | None = None,
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.alpha = alpha
        self.penalty = penalty
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.padding = padding
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.device = device

    def fit(self, X: TrialsLike, y: TrialsLike) -> Self:
        """Fit the kernels.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input. No trial may be shorter than the lag window.
        y : array of shape (n_times,) or (n_times, n_outputs), or trials of those shapes
            The response. NaN marks samples that were not measured. A trial of shape
            (n_repeats, n_times, n_outputs) stands for its mean over repeats.

        Returns
        -------
        self : object
            The fitted model.
        """
        training = self._prepare(X, y)
        task = Task(self._problem(training), training.x.names, None)
        self._set_ridge_model(training, self._solve(task))
        return self

    def _count_alphas(self) -> int:
        return len(np.unique(read_alphas(self.alpha, "alpha")))

    def _solve(self, task: Task) -> Models:
        alphas, n_channels = (
            read_alphas(self._per_output("alpha"), "alpha"),
            task.problem.n_channels,
        )
        if len(alphas) not in (1, n_channels):
            raise ValueError(
                f"alpha has {len(alphas)} values but y has {n_channels} channels. Give one "
                "number or one for each channel. To search over alphas, use RidgeTRFCV."
            )
        return task.problem.fit_chosen(np.broadcast_to(alphas, n_channels))


class RidgeTRFCV(BaseRidgeSearch):
    """Ridge TRF that chooses its penalty by cross-validation.

    On trials the result equals that of ``GridSearchCV`` over ``RidgeTRF(scoring="fve")``, but all
    alphas and folds share one pass over the data, and all alphas one factorisation per fold. For
    thousands of channels, see :doc:`/topics/voxelwise`.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, as for :class:`RidgeTRF`.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    alphas : array of shape (n_alphas,), optional
        The candidates. By default, half decades from 1e-6 to 1e5 (1e9 for the smoothness
        penalty) times the number of samples times the mean variance of the features that vary,
        and lower if one is in far smaller units. A best alpha on the edge of the grid gives a
        warning if going further could help.
    cv : int, splitter or list of (train, test) index pairs, default=5
        A count gives contiguous blocks of a single recording, or of whole trials, or whole
        groups if ``fit`` gets ``groups``; with fewer trials or groups than that, each is held
        out once. Without ``groups``, trials that repeat a stimulus are held out together; if all
        repeat one, the same stretch of each is. Splitters and pairs index the trials, or the time
        points of 2-D input, and are used as they are.
    search : {"exact", "fast"}, default="exact"
        ``"fast"`` estimates the held-out R² of all folds from one factorisation, and does the
        exact search where that estimate cannot be trusted. It only chooses alpha: the model is
        then fitted as usual. See :ref:`fast-search`.
    alpha_per_target : bool, default=False
        Whether each channel gets its own alpha.
    penalty, basis, fit_intercept, padding, nan_policy
        As for :class:`RidgeTRF`.
    scoring : {"corrcoef", "fve"}, optional
        By default the search maximises R², and :meth:`score` reports Pearson r. Name one to use
        it for both. mTRFpy searches by r, which ignores the size of the prediction, and so can
        leave kernels far too large or too small.
    progress : bool, default=True
        Whether a search that takes more than two seconds shows a progress bar.
    device : str, optional
        As for :class:`RidgeTRF`.

    Attributes
    ----------
    alpha_ : float, or ndarray of shape (n_outputs,) with ``alpha_per_target``
        The chosen penalty.
    alphas_ : ndarray of shape (n_alphas,)
        The candidates.
    cv_scores_ : ndarray of shape (n_folds, n_alphas, n_outputs)
        Held-out scores; NaN where a channel is flat or unmeasured in a fold. The many-channel
        solver gives them in the type of ``X``. A fast search gives estimates.
    search_ : {"exact", "fast"}
        The search that was done.
    best_score_ : float
        The mean of those at ``alpha_``. It is optimistic, having been maximised: report the
        score of an outer cross-validation instead.
    coef_, intercept_, times_ : ndarray
        The model refitted on all data, with the other attributes of :class:`RidgeTRF`.

    Examples
    --------
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_features=2, n_outputs=3, random_state=0)
    >>> model = RidgeTRFCV(0, 0.4, data.sfreq).fit(data.X, data.y)
    >>> model.coef_.shape
    (3, 2, 41)
    """

    def __init__(
        self,
        tmin: Seconds,
        tmax: Seconds,
        sfreq: float,
        *,
        alphas: ArrayLike | None = None,
        cv: CV = 5,
        search: str = "exact",
        alpha_per_target: bool = False,
        penalty: str = "ridge",
        basis: float | None = None,
        fit_intercept: bool = True,
        padding: str = "mean",
        nan_policy: str = "raise",
        scoring: str | None = None,
        progress: bool = True,
        device: Device | None = None,
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.alphas = alphas
        self.cv = cv
        self.search = search
        self.alpha_per_target = alpha_per_target
        self.penalty = penalty
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.padding = padding
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.progress = progress
        self.device = device

    def fit(self, X: TrialsLike, y: TrialsLike, groups: Groups | None = None) -> Self:
        """Choose the penalty, then refit on all data.

        Parameters
        ----------
        X, y : array or trials
            As for :meth:`RidgeTRF.fit`.
        groups : array of shape (n_samples,) or (n_samples, 2), optional
            A label for each trial, or for each time point of 2-D input, passed on to ``cv``.

        Returns
        -------
        self : object
            The fitted model.
        """
        return self._fit_search(X, y, groups)

    def _solve(self, task: Task) -> Models:
        check_flag(self.alpha_per_target, "alpha_per_target")
        problem, each = task.problem, bool(self.alpha_per_target)
        span = self._set_grid(problem, problem.weighed_variances)
        scores = self._score_ridge(task, [None], per_channel=each)
        _, chosen = self._choose(problem, *scores, span, per_channel=each)
        self.cv_scores_ = self.cv_scores_[:, 0]
        self.alpha_ = chosen if each else float(chosen[0])
        return problem.fit_chosen(chosen)

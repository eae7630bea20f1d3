"""Ridge TRFs of many subjects that borrow strength from each other."""

import warnings
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._engine import Models, fit_shrunk, score_shrinkage
from ..._inputs import CV, Groups, Seconds, TrialsLike, read_output_labels
from ...exceptions import FitWarning
from .base import BaseRidgeSearch, Task, expect_folds, read_alphas


class PopulationTRF(BaseRidgeSearch):
    """Ridge TRFs of subjects who had the same stimulus, each shrunk toward the group's.

    ``y`` has one column for each (subject, sensor) pair. Each gets the kernel
    ``(1 - shrinkage) * own + shrinkage * group``, where ``own`` is its ridge kernel and ``group``
    the mean of those at its sensor. The mean is taken in units of each column's standard
    deviation and weighted by its number of samples. Inner cross-validation chooses the shrinkage
    and alpha together.

    Every fold holds out the same samples of all subjects, so nobody's response to the test
    stimulus enters training. Mark the channels and trials that a subject lacks with NaN.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, as for :class:`RidgeTRF`.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    sensors : array of shape (n_outputs,)
        A label for each column of ``y``; equal labels mean the same sensor. A single label
        stands for all columns.
    alphas, cv
        As for :class:`RidgeTRFCV`.
    shrinkages : array of shape (n_shrinkages,), optional
        Candidates between 0 (separate fits) and 1 (the group's kernel). By default tenths.
    penalty, basis, fit_intercept, padding, nan_policy, scoring, progress
        As for :class:`RidgeTRFCV`.

    Attributes
    ----------
    group_coef_ : ndarray of shape (n_sensors, n_features, n_lags)
        The group's kernels, in the data's units for a subject of median amplitude.
    sensors_ : ndarray of shape (n_sensors,)
        Their labels, in order of first appearance.
    alpha_, shrinkage_ : float
        The chosen values.
    alphas_, shrinkages_ : ndarray
        The candidates.
    cv_scores_ : ndarray of shape (n_folds, n_shrinkages, n_alphas, n_outputs)
        Held-out scores.
    best_score_ : float
        Their mean at the chosen values, which is optimistic.
    coef_, intercept_, times_ : ndarray
        The shrunk models, with the other attributes of :class:`RidgeTRF`. They are not
        independent of each other: for tests over subjects, fit each subject alone.

    Examples
    --------
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_outputs=2, n_repeats=6, snr=0.01, random_state=0)
    >>> y = [np.hstack(subjects) for subjects in data.y]
    >>> model = PopulationTRF(0, 0.4, data.sfreq, sensors=["Cz", "Pz"] * 6).fit(data.X, y)
    >>> model.coef_.shape, model.group_coef_.shape
    ((12, 1, 41), (2, 1, 41))
    """

    def __init__(
        self,
        tmin: Seconds,
        tmax: Seconds,
        sfreq: float,
        *,
        sensors: ArrayLike,
        alphas: ArrayLike | None = None,
        cv: CV = 5,
        shrinkages: ArrayLike | None = None,
        penalty: str = "ridge",
        basis: float | None = None,
        fit_intercept: bool = True,
        padding: str = "mean",
        nan_policy: str = "raise",
        scoring: str | None = None,
        progress: bool = True,
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.sensors = sensors
        self.alphas = alphas
        self.cv = cv
        self.shrinkages = shrinkages
        self.penalty = penalty
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.padding = padding
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.progress = progress

    def _backend(self, dtype: type) -> None:
        """Forgo the many-channel solver, which does not form the kernels that are blended here."""

    def fit(self, X: TrialsLike, y: TrialsLike, groups: Groups | None = None) -> Self:
        """Choose alpha and the shrinkage, then refit on all data.

        Parameters
        ----------
        X, y, groups
            As for :meth:`RidgeTRFCV.fit`.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._fit_search(X, y, groups)
        self.group_coef_: np.ndarray = self.group_coef_.astype(self.coef_.dtype)
        return self

    def _solve(self, task: Task) -> Models:
        given = np.arange(11) / 10 if self.shrinkages is None else self.shrinkages
        if (shrinkages := read_alphas(given, "shrinkages")).max() > 1:
            raise ValueError(f"shrinkages must lie between 0 and 1; got {self.shrinkages!r}.")
        labels = self._per_output("sensors")
        self.sensors_, sensors = read_output_labels(labels, "sensors", self.n_outputs_)
        if len(self.sensors_) == self.n_outputs_ > 1:
            warnings.warn(
                "No label in sensors occurs twice, so there is no group to shrink toward. Give "
                "the same sensor the same label in every subject.",
                FitWarning,
                stacklevel=4,
            )
        problem, self.shrinkages_ = task.problem, shrinkages
        span = self._set_grid(problem, problem.weighed_variances)
        grid = shrinkages, self.alphas_
        score = partial(
            score_shrinkage, problem, sensors=sensors, grid=grid, scoring=self._criterion
        )
        scores = self._score_folds(expect_folds(task), problem, score)
        rows, chosen = self._choose(problem, *scores, span, per_channel=False)
        self.shrinkage_, self.alpha_ = float(shrinkages[rows[0]]), float(chosen[0])
        models, group = fit_shrunk(problem, sensors, self.alpha_, self.shrinkage_)
        self.group_coef_ = group.reshape(len(group), -1, problem.signal.n_lags)
        return models

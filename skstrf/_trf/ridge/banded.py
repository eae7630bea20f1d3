"""Ridge TRFs with a penalty for each band of features."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from ..._engine import Device, Models
from ..._inputs import CV, FeatureBands, Groups, Seconds, TrialsLike, read_bands
from ..._utils import RandomState, check_count, check_flag
from .base import BaseRidgeSearch, Task
from .ratios import candidate_ratios


class BandedRidgeTRFCV(BaseRidgeSearch):
    """Ridge TRF with one penalty for each band of features, chosen by cross-validation.

    Smooth acoustic features and sparse word impulses need different penalties; with a shared
    one, either is fitted badly. A band's penalty is ``alpha * ratio * its mean variance / the
    mean of those``, so its units do not matter. The ratios span four decades, and every set of
    ratios is tried with every alpha. The order of the bands does not affect the result.

    Parameters
    ----------
    tmin, tmax : float, sequence of float, or dict
        The lag window in seconds, as for :class:`RidgeTRF`.
    sfreq : float
        Sampling rate of ``X`` and ``y`` in Hz.
    bands : dict
        Maps each band's name to its features: indices, a slice, or names or their beginnings,
        where the longest match wins. Every feature must be in exactly one band.
    alphas : array of shape (n_alphas,), optional
        Candidates for the overall strength; by default as for :class:`RidgeTRFCV`.
    cv, search, alpha_per_target
        As for :class:`RidgeTRFCV`. The many-channel solver has no fast search for bands.
    max_candidates : int, default=100
        The most sets of ratios to try; each costs one factorisation per fold. The default allows
        full grids of 17 for two bands, 61 for three and 65 for four. Where no grid fits, they
        are drawn at random.
    penalty, basis, fit_intercept, padding, nan_policy, scoring, progress
        As for :class:`RidgeTRFCV`.
    random_state : int, RandomState or None, default=0
        Seed for ratios drawn at random.
    device : str, optional
        As for :class:`RidgeTRF`.

    Attributes
    ----------
    alpha_ : dict
        Each band's penalty: a float, or an array of shape (n_outputs,) with ``alpha_per_target``.
    bands_ : dict
        Each band's feature indices.
    alphas_ : ndarray of shape (n_alphas,)
        The candidates for the overall strength.
    ratios_ : dict of ndarray of shape (n_candidates,)
        For each band, the factor on alpha in each candidate.
    cv_scores_ : ndarray of shape (n_folds, n_candidates, n_alphas, n_outputs)
        Held-out scores.
    search_ : {"exact", "fast"}
        The search that was done.
    best_score_ : float
        The scores' mean at the chosen penalties, which is optimistic.
    coef_, intercept_, times_ : ndarray
        The model refitted on all data, with the other attributes of :class:`RidgeTRF`.

    Examples
    --------
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_features=3, random_state=0)
    >>> bands = {"envelope": [0], "words": [1, 2]}
    >>> model = BandedRidgeTRFCV(0, 0.4, data.sfreq, bands=bands).fit(data.X, data.y)
    >>> model.predict_bands(data.X)["words"][0].shape
    (1000, 4)
    """

    def __init__(
        self,
        tmin: Seconds,
        tmax: Seconds,
        sfreq: float,
        *,
        bands: FeatureBands,
        alphas: ArrayLike | None = None,
        cv: CV = 5,
        search: str = "exact",
        alpha_per_target: bool = False,
        max_candidates: int = 100,
        penalty: str = "ridge",
        basis: float | None = None,
        fit_intercept: bool = True,
        padding: str = "mean",
        nan_policy: str = "raise",
        scoring: str | None = None,
        progress: bool = True,
        random_state: RandomState = 0,
        device: Device | None = None,
    ) -> None:
        self.tmin = tmin
        self.tmax = tmax
        self.sfreq = sfreq
        self.bands = bands
        self.alphas = alphas
        self.cv = cv
        self.search = search
        self.alpha_per_target = alpha_per_target
        self.max_candidates = max_candidates
        self.penalty = penalty
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.padding = padding
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.progress = progress
        self.random_state = random_state
        self.device = device

    def fit(self, X: TrialsLike, y: TrialsLike, groups: Groups | None = None) -> Self:
        """Choose the penalties, then refit on all data.

        Parameters
        ----------
        X, y, groups
            As for :meth:`RidgeTRFCV.fit`.

        Returns
        -------
        self : object
            The fitted model.
        """
        return self._fit_search(X, y, groups)

    def _solve(self, task: Task) -> Models:
        check_flag(self.alpha_per_target, "alpha_per_target")
        max_candidates = check_count(self.max_candidates, "max_candidates")
        problem, each = task.problem, bool(self.alpha_per_target)
        own = problem.weighed_variances
        self.bands_ = read_bands(self.bands, len(own), task.names)

        # Constant features, and bands of nothing else, count for nothing in the candidates.
        ordered = sorted(
            (b for b in self.bands_.values() if own[b].any()), key=lambda b: b[own[b] > 0].min()
        )
        variances = np.array([own[band][own[band] > 0].mean() for band in ordered] or [1.0])
        by_band = candidate_ratios(len(variances), max_candidates, self.random_state)
        ratios = np.ones((len(by_band), len(own)))
        for band, column in zip(ordered, (by_band * variances / variances.mean()).T, strict=False):
            ratios[:, band] = column[:, None]
        self.ratios_ = {name: ratios[:, band[0]] for name, band in self.bands_.items()}
        span = self._set_grid(problem, own / ratios[0])

        scores = self._score_ridge(task, ratios, per_channel=each)
        rows, chosen = self._choose(problem, *scores, span, per_channel=each)
        self.alpha_ = {
            name: chosen * own[rows] if each else float(chosen[0] * own[rows[0]])
            for name, own in self.ratios_.items()
        }
        return problem.fit_chosen(chosen, ratios, rows)

    def predict_bands(self, X: TrialsLike) -> Bunch:
        """Predict each band's share of the response.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The input.

        Returns
        -------
        shares : Bunch
            For each band, an array shaped like the result of :meth:`predict`. They sum to it:
            each carries an equal part of the intercept.
        """
        features, shares = self._read_new(X), Bunch()
        for name, band in self.bands_.items():
            kernels = np.zeros_like(self.coef_)
            kernels[:, band] = self.coef_[:, band]
            share = self._convolve(features.arrays, kernels, self.intercept_ / len(self.bands_))
            shares[name] = self._pack_predictions(share, features)
        return shares

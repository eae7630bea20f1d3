"""The conditional control: a predictor that keeps only what the baseline knows of it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..._engine import column_statistics
from ..._inputs import read_features
from ..._trf import RidgeTRFCV
from ..._utils import mean_of_scored
from ...exceptions import InferenceWarning, SkstrfWarning
from .held_out import SubjectData
from .pairings import allowed_shifts
from .windows import lag_range, read_sfreq

#: Shifts that each model is scored under. In simulations, 8 gave hardly more power.
N_SHIFTS = 4
# The margin, in standard deviations of the shared chance gain, beyond the largest one seen.
# With N_SHIFTS it holds false positives at 5 % in tests/stats/simulations_models.py.
_MARGIN = 2.0
# The subjects' own noise moves their mean too, and is taken off this many times. Once is unbiased.
# A little more keeps power where nothing is shared; twice gave up to 10 % false positives.
_POOLED_NOISE = 1.25
# By chance, under 1 % of the channels exceed this multiple of that noise.
_CHANNEL_NOISE = 4.0
# A residual with less than this share of its predictor's variance is rounding error.
_NEGLIGIBLE = 1e-6
# Least squares on unrelated columns absorbs one part in this many of a predictor at most.
_SAMPLES_PER_COLUMN = 20
# Beyond this many lagged columns (130 MB of products), the baseline gets no more lags than the
# model has, so that the control takes no more memory than the model.
_MANY_COLUMNS = 4000


def _z_score(trials: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the trials joined and standardised, with 0 for NaN, and each column's scale."""
    means, scales = column_statistics(trials)
    scaled = (np.concatenate(trials) - means) / np.where(scales, scales, np.inf)
    return np.nan_to_num(scaled), scales


def _residuals(
    known: list[np.ndarray], added: list[np.ndarray], stimuli: np.ndarray, reach: int
) -> list[np.ndarray]:
    """Return what ``known``, at lags up to ``reach`` samples either way, leaves of ``added``."""
    lengths = np.array([len(trial) for trial in known])
    borders = lengths.cumsum()[:-1]
    (base, _), (rest, scales) = _z_score(known), _z_score(added)
    # A penalty would leave part of a plain copy in the residual, so that goes first, without one.
    closest = np.argsort(-np.abs(base.T @ rest).max(axis=1), kind="stable")
    closest = closest[: max(1, len(base) // _SAMPLES_PER_COLUMN)]
    rest -= base[:, closest] @ np.linalg.lstsq(base[:, closest], rest)[0]
    if base.any() and rest.var(axis=0).max() > _NEGLIGIBLE:
        if base.shape[1] * 2 * reach > _MANY_COLUMNS:
            reach //= 2
        reach = min(reach, int(np.median(lengths)) // 4, _MANY_COLUMNS // 2)
        used = np.flatnonzero(lengths > 2 * reach)
        X, y = np.split(base, borders), np.split(rest, borders)
        groups = stimuli[used] if np.ptp(stimuli[used]) else None
        model = RidgeTRFCV(
            -reach, reach, 1, cv=3, alpha_per_target=True, scoring="fve", progress=False
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SkstrfWarning)
            model.fit([X[i] for i in used], [y[i] for i in used], groups)
        rest -= np.concatenate(model.predict(X))
    return np.split(rest * scales * (rest.var(axis=0) > _NEGLIGIBLE), borders)


@dataclass(frozen=True)
class Control:
    """The columns of a model's ``X`` that its baseline lacks, and how far to shift them.

    ``positions`` are shares of the shifts that each trial allows. All subjects get the same, so
    that :func:`chance_level` can tell what chance gives to all of them at once.
    """

    added: list[int]
    positions: np.ndarray

    @staticmethod
    def draw_positions(rng: np.random.Generator) -> np.ndarray:
        """Draw positions that lie well apart, since nearby shifts give nearly the same score."""
        return (np.arange(N_SHIFTS) + rng.uniform(0.25, 0.75, N_SHIFTS)) / N_SHIFTS

    def _shifts(self, residuals: list[np.ndarray], stimuli: np.ndarray, margin: int) -> np.ndarray:
        """Return (n_shifts, n_trials), alike for trials that share a stimulus."""
        lengths = np.array([len(trial) for trial in residuals])
        shifts, stuck = np.empty((N_SHIFTS, len(lengths)), dtype=int), 0
        for stimulus in np.unique(stimuli):
            members = np.flatnonzero(stimuli == stimulus)
            allowed = allowed_shifts([residuals[i] for i in members], lengths[members], margin)
            if not allowed.size:
                allowed, stuck = np.arange(lengths[members].min()), stuck + lengths[members].sum()
            shifts[:, members] = allowed[(self.positions * len(allowed)).astype(int), None]
        levels = np.array([trial.mean(axis=0) for trial in residuals])
        unmoved = lengths @ levels**2 > sum((trial**2).sum(axis=0) for trial in residuals) / 2
        if stuck > lengths.sum() / 2 or unmoved.any():
            warnings.warn(
                "Shifting in time does not undo the added predictor: the trials are shorter than "
                "twice the lag window, or the predictor is periodic or nearly constant within "
                "them. The control keeps part of its effect, so the gain is too low. Use longer "
                "trials or a shorter window, or compare without a control.",
                InferenceWarning,
                stacklevel=2,
            )
        return shifts

    def datasets(
        self, estimator: BaseEstimator, data: SubjectData, stimuli: np.ndarray
    ) -> Iterator[SubjectData]:
        """Yield the data with each shift of the residual; nothing if there is no residual."""
        features = read_features(data.x, nan_remedy=None)
        lags, trials = lag_range(estimator), features.arrays
        reach = 0 if lags is None else round((lags[1] - lags[0]) * read_sfreq(estimator, None))
        known = [np.delete(trial, self.added, axis=1) for trial in trials]
        residuals = _residuals(known, [trial[:, self.added] for trial in trials], stimuli, reach)
        if not any(residual.any() for residual in residuals):
            return
        for row in self._shifts(residuals, stimuli, reach + 1):
            changed = []
            for given, trial, residual, shift in zip(data.x, trials, residuals, row, strict=True):
                trial = trial.copy()
                trial[:, self.added] += np.roll(residual, shift, axis=0) - residual
                if hasattr(given, "columns"):
                    trial = pd.DataFrame(trial, given.index, given.columns)
                changed.append(trial)
            yield replace(data, x=changed)


def chance_level(shifted: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return the score to beat, of shape (n_subjects, n_channels) like ``baseline``.

    ``shifted`` has the controls' scores, (n_subjects, n_shifts, n_channels). A chance fit to a
    response that subjects share helps all of them at once, so no test over subjects averages it
    out. It shows as scores that move together from shift to shift, and raises the level.
    """
    level = mean_of_scored(shifted, axis=1)
    deviations = shifted - level[:, None]
    counts = np.sum(~np.isnan(level), axis=0)
    common = np.nan_to_num(mean_of_scored(deviations, axis=0))
    if counts.max() > 1 and common.any():
        with np.errstate(invalid="ignore", divide="ignore"):
            own = np.nansum((deviations - common) ** 2, axis=(0, 1)) / (counts * (counts - 1))
        total = np.sum(common**2, axis=0)
        pooled = np.fmax(mean_of_scored(total - _POOLED_NOISE * own), 0)
        # A few shifts say little about one channel, so it gets the channels' mean unless it
        # stands out.
        shared = np.fmax(total - _CHANNEL_NOISE * own, pooled) / (len(common) - 1)
        # The more independent channels, the larger the largest chance gain among them.
        common = common[:, counts > 1]
        largest = np.abs(common).max() / (np.sqrt(np.mean(common**2)) or 1)
        level = level + (_MARGIN + largest) * np.sqrt(shared)
    # Choosing for each subject would favour whichever noise had raised, and cost power.
    return np.where(mean_of_scored(baseline - level, axis=0) > 0, baseline, level)

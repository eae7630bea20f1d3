"""What all forms of a ridge problem share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .agreement_sums import Agreement
from .backend import Backend
from .channels import ChannelGroup, channel_batches
from .design import Design
from .signal import LaggedSignal, column_means, typical_values

#: A centred sum of squares this small, beside the sums it came from, is rounding error.
FLAT = 1e-11
_FLOAT32_SHARE = 1e-3


@dataclass(frozen=True)
class Penalty:
    """A family of penalties that one factorisation serves.

    Feature ``f`` is penalised by ``alpha * ratios[f]``, for each of ``alphas``. ``channels``
    masks the channels to solve for; None stands for all, and for equal ratios.
    """

    alphas: np.ndarray
    ratios: np.ndarray | None = None
    channels: np.ndarray | None = None

    def scale(self, design: Design) -> np.ndarray:
        """Return the factor on each weight's column that turns this into plain ridge."""
        if self.ratios is None:
            return np.ones(design.n_weights)
        return self.ratios[design.features] ** -0.5

    def select(self, channels: np.ndarray) -> np.ndarray:
        """Keep those of the indices ``channels`` that are to be solved for."""
        return channels if self.channels is None else channels[self.channels[channels]]


@dataclass(frozen=True)
class Solution:
    """Models for some channels, for every alpha of one penalty."""

    penalty: int  #: index of the penalty
    channels: np.ndarray
    kernels: np.ndarray  #: (n_alphas, n_channels, n_columns)
    intercepts: np.ndarray  #: (n_alphas, n_channels), in the data's units
    means: np.ndarray  #: (n_columns,), of the rows they were fitted on, relative to the centre


@dataclass(frozen=True)
class Models:
    """One model for each channel."""

    kernels: np.ndarray  #: (n_channels, n_columns)
    intercepts: np.ndarray  #: (n_channels,)
    singular: bool  #: whether some weights were undetermined


class FoldMasks(Protocol):
    """Pairs of masks over the rows, for training and testing, that can be read many times."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


class Fit(Protocol):
    """A problem restricted to its training rows."""

    #: Relative to the signal's centre.
    pad: np.ndarray
    #: The mean of each channel, which is the intercept of one that is not solved for.
    y_means: np.ndarray
    #: Spread of each channel about that mean; 0 for a flat or unmeasured one.
    y_deviations: np.ndarray
    #: Rows at which each channel was measured.
    y_counts: np.ndarray
    singular: bool

    def solve(self, penalties: Sequence[Penalty]) -> Iterator[Solution]:
        """Yield models for every penalty and every channel that varies, in batches."""


class Judge(Protocol):
    """A problem restricted to held-out rows."""

    def agreement(
        self, channels: np.ndarray, kernels: np.ndarray, intercepts: np.ndarray
    ) -> Agreement:
        """Compare models, shaped as in a ``Solution``, with the channels they predict."""


class Problem:
    """Lagged features, responses with gaps, and the choices that define the model.

    With ``y_centre``, both it and the centre of ``signal`` are taken for typical values.
    """

    def __init__(
        self,
        signal: LaggedSignal,
        y: list[np.ndarray],
        design: Design,
        usable: np.ndarray,
        *,
        groups: list[ChannelGroup],
        backend: Backend,
        pad_with_mean: bool,
        fit_intercept: bool,
        y_centre: np.ndarray | None = None,
    ) -> None:
        self._means = means = signal.centre
        if y_centre is None:
            # Sums around a mean that an artefact has moved would lose the clean rows' digits.
            centre = typical_values(signal.trials, lambda: means)
            signal = LaggedSignal(signal.trials, signal.lags, centre)
            y_centre = typical_values(y, lambda: column_means(y))
        self.signal, self.y, self.y_centre = signal, y, y_centre
        self.design, self.usable = design, usable
        self.pad_with_mean, self.fit_intercept = pad_with_mean, fit_intercept
        self.n_channels = len(self.y_centre)
        self.groups, self.backend = groups, backend
        #: The rows that are usable and at which something was measured.
        self.rows = usable & np.logical_or.reduce([group.measured for group in self.groups])
        #: The signal's centre, for each column.
        self.centre = np.repeat(signal.centre, signal.n_lags)

    @cached_property
    def variances(self) -> np.ndarray:
        """Variance of each feature over all samples, with NaN counted as the mean."""
        total = np.zeros(self.signal.n_features)
        for trial in self.signal.trials:
            for start in range(0, len(trial), 2**14):
                values = trial[start : start + 2**14] - self._means
                total += np.nansum(values**2, axis=0)
        return total / self.signal.n_rows

    @cached_property
    def weighed_variances(self) -> np.ndarray:
        """The variances as the penalty sees them; exactly 0 for a constant feature."""
        varies = self.variances > (FLAT * self.signal.centre) ** 2
        return self.variances * varies * self.design.factors**2

    @cached_property
    def has_mixed_units(self) -> bool:
        """Whether a factorisation in float32 would lose the features in the smallest units."""
        variances = self.weighed_variances
        return bool(((variances > 0) & (variances < _FLOAT32_SHARE * variances.max())).any())

    def pad(self, train: np.ndarray) -> np.ndarray:
        """Return the value outside trials, relative to the signal's centre."""
        return self.signal.mean(train) if self.pad_with_mean else -self.signal.centre

    def noise_floor(self, pad: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
        """Return the centred sum of squares below which each column counts as constant.

        ``scale`` is each feature's sum of squares over the rows that the sums came from.
        """
        level = scale + self.signal.n_lags * pad**2 + FLAT * self.signal.n_rows * self.variances
        return np.repeat(FLAT * level, self.signal.n_lags)

    def response_floor(
        self,
        scale: np.ndarray,
        counts: np.ndarray | int,
        channels: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """Return the same for each channel, whose values may differ in their last bits."""
        return FLAT * scale + counts * (16 * np.finfo(float).eps * self.y_centre[channels]) ** 2

    def batches(self, channels: np.ndarray, n_alphas: int) -> list[np.ndarray]:
        """Split channels into batches whose kernels fit in memory."""
        return channel_batches(channels, n_alphas * self.design.n_columns)

    def intercepts(self, kernels: np.ndarray, means: np.ndarray, y_means: np.ndarray) -> np.ndarray:
        """Complete ``kernels``, given the columns' means relative to their centre."""
        return (y_means - kernels @ (means + self.centre)) * self.fit_intercept

    def expect(self, tests: Iterable[np.ndarray], n_folds: int) -> None:
        """Be told of the test rows of the folds to come, which may save work."""

    def is_tiled_by(self, folds: FoldMasks) -> bool:
        """Tell whether each row is tested once, by a fold that trains on all the other rows."""
        tested = np.zeros_like(self.rows)
        for train, test in folds:
            if (self.rows & ((train == test) | (tested & test))).any():
                return False
            tested |= test
        return not (self.rows & ~tested).any()

    def estimate_scores(
        self, folds: FoldMasks, penalties: Sequence[Penalty], *, per_channel: bool
    ) -> np.ndarray | None:
        """Estimate R², (n_folds, n_penalties, n_alphas, n_channels), well enough to choose from.

        None means that this form has no such shortcut, or that its assumptions do not hold.
        """
        return None

    def mean_scores(self, folds: FoldMasks, penalties: Sequence[Penalty]) -> np.ndarray | None:
        """Return R² in that shape with only its mean over channels exact, if that saves work."""
        return None

    def fit(self, train: np.ndarray) -> Fit:
        """Restrict the problem to the rows ``train``."""
        raise NotImplementedError

    def judge(self, test: np.ndarray, pad: np.ndarray) -> Judge:
        """Restrict the problem to the rows ``test``, padded as in training."""
        raise NotImplementedError

    def blank_models(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernels and intercepts that channels with nothing to fit keep."""
        return np.zeros((self.n_channels, self.design.n_columns)), fit.y_means * self.fit_intercept

    def blank_scores(
        self, fit: Fit, judge: Judge, scorings: Sequence[str], shape: tuple[int, int]
    ) -> np.ndarray:
        """Start an array of (n_scorings, *shape, n_channels) with the scores of those models."""
        scores = np.full((len(scorings), *shape, self.n_channels), np.nan)
        if (idle := np.flatnonzero(fit.y_deviations == 0)).size:
            kernels, intercepts = (values[None, idle] for values in self.blank_models(fit))
            scores[..., idle] = judge.agreement(idle, kernels, intercepts).scores(scorings)[:, None]
        return scores

    def fit_chosen(
        self,
        alphas: np.ndarray,
        ratios: np.ndarray | None = None,
        choices: np.ndarray | None = None,
    ) -> Models:
        """Fit all rows. Channel ``c`` has ``alphas[c]``, and ``ratios[choices[c]]`` if given."""
        if ratios is None or choices is None:
            return self._fit_all(alphas, [Penalty(np.unique(alphas))])
        masks = {row: choices == row for row in np.unique(choices)}
        penalties = [
            Penalty(np.unique(alphas[own]), ratios[row], own) for row, own in masks.items()
        ]
        return self._fit_all(alphas, penalties)

    def _fit_all(self, alphas: np.ndarray, penalties: Sequence[Penalty]) -> Models:
        fit = self.fit(self.signal.all_rows())
        kernels, intercepts = self.blank_models(fit)
        for solution in fit.solve(penalties):
            own = np.searchsorted(penalties[solution.penalty].alphas, alphas[solution.channels])
            kernels[solution.channels] = solution.kernels[own, np.arange(len(own))]
            intercepts[solution.channels] = solution.intercepts[own, np.arange(len(own))]
        return Models(kernels, intercepts, fit.singular)

    def score_fold(
        self,
        train: np.ndarray,
        test: np.ndarray,
        on_progress: Callable[[float], object],
        penalties: Sequence[Penalty],
        scorings: Sequence[str],
    ) -> np.ndarray:
        """Score held-out rows, giving (n_scorings, n_penalties, n_alphas, n_channels).

        ``on_progress`` is told of each further share of the work that is done.
        """
        fit = self.fit(train)
        judge = self.judge(test, fit.pad)
        scores = self.blank_scores(fit, judge, scorings, (len(penalties), len(penalties[0].alphas)))
        for solution in fit.solve(penalties):
            channels = solution.channels
            sums = judge.agreement(channels, solution.kernels, solution.intercepts)
            scores[:, solution.penalty][..., channels] = sums.scores(scorings)
            on_progress(len(channels) / np.count_nonzero(fit.y_deviations) / len(penalties))
        return scores

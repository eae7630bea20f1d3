"""The family of priors, and the hyperprior over it.

A block's prior covariance is a variance for each rotated feature times a covariance over lags, in
units of the noise's variance. Seven numbers set it. They are held as z-scores under the hyperprior,
which is a normal distribution that depends only on the lag window and the amount of data.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg

from .features import Block

SCALE, FEATURE_SMOOTHNESS, SMOOTHNESS, PEAK, RISE, FALL, FLOOR = range(N_PARAMETERS := 7)

# Eigenvalues below this share of the largest are rounding error.
_RESOLVED = 1e-11
#: A direction whose signal-to-noise ratio and share of the variance are below this is left out.
NEGLIGIBLE = 5e-3
#: Shapes are averaged over twice this many points, which have the right mean and covariance.
_N_DRAWS = 16


class Family:
    """The priors that one block may have.

    ``power`` is the mean diagonal of its Z'Z. A kernel has been through the recording's filters,
    so the prior goes through ``passband``: otherwise an empty stop band would count as evidence
    against any response.
    """

    def __init__(self, block: Block, power: float, passband: np.ndarray | None) -> None:
        self.block, n_lags = block, len(block.lags)
        self.filter = None
        if passband is not None and n_lags > 1:
            self.filter = linalg.toeplitz(np.pad(passband, (0, n_lags))[:n_lags])
        # Distances run away from lag 0, so that a decoder's window mirrors an encoder's.
        self.distances = -block.lags if block.lags.sum() < 0 else block.lags
        onset = max(self.distances.min(), 0)
        reach = self.distances.max() - onset + 1
        self.unit = 1 / (power * len(block.features) * n_lags)
        rows = {
            # The response's sum of squares over the noise's variance: 30 is just detectable.
            SCALE: (np.log(30), 4.0),
            # In features. Below 0.3 there is next to no smoothing.
            FEATURE_SMOOTHNESS: (np.log(0.3), 1.5),
            # The others are in samples. A window is usually chosen to hold a few peaks, early on,
            # with room to spare. The constants under the roots serve windows of a few lags.
            SMOOTHNESS: (np.log(np.hypot(n_lags / 30, 0.7)), 0.7),
            PEAK: (onset + 0.25 * reach, 0.15 * reach + 0.5),
            RISE: (np.log(np.hypot(0.15 * reach, 1)), 0.5),
            FALL: (np.log(np.hypot(0.3 * reach, 1)), 0.5),
            # The variance far from the peak, as a share of that at the peak.
            FLOOR: (np.log(0.02), 1.5),
        }
        self.means, self.spreads = np.array([rows[index] for index in range(N_PARAMETERS)]).T

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Turn z-scores into the parameters, which are in samples and in features."""
        values = self.means + self.spreads * scores
        return np.where(np.arange(N_PARAMETERS) == PEAK, values, np.exp(values.clip(-80, 80)))

    @property
    def rates(self) -> np.ndarray:
        """For the scores whose effect fades exponentially as they fall, the rate; otherwise 0."""
        powers = {FEATURE_SMOOTHNESS: 2, FLOOR: 1}
        return self.spreads * [powers.get(index, 0) for index in range(N_PARAMETERS)]

    def smoothness(self, scores: np.ndarray) -> tuple[float, float]:
        """Return the smoothness along the features and along the lags; 0 where there is one."""
        values, block = self.values(scores), self.block
        several = len(block.features) > 1, len(block.lags) > 1
        return values[FEATURE_SMOOTHNESS] * several[0], values[SMOOTHNESS] * several[1]

    def variances(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each rotated feature's variance, and the slopes of its log in the first scores."""
        values, n_features = self.values(scores), len(self.block.features)
        # The spectrum of a Matérn covariance, whose heavy tail allows for an odd feature out.
        frequencies = 2 * np.sin(np.pi * np.arange(n_features) / (2 * n_features))
        roughness = (values[FEATURE_SMOOTHNESS] * frequencies) ** 2
        spectrum, slope = (1 + roughness) ** -2, -4 * roughness / (1 + roughness)
        slopes = np.array([np.ones(n_features), slope - slope @ spectrum / spectrum.sum()])
        variances = values[SCALE] * self.unit * spectrum / spectrum.mean()
        return variances, slopes * self.spreads[:SMOOTHNESS, None]

    def _envelope(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance at each lag, with mean 1, and its log's slopes from PEAK on."""
        early = self.distances < values[PEAK]
        width = np.where(early, values[RISE], values[FALL])
        z = (self.distances - values[PEAK]) / width
        bell = np.exp(-(z**2))
        envelope = bell + values[FLOOR]
        wider = 2 * z**2 * bell
        floor = np.full(len(z), values[FLOOR])
        slopes = np.array([2 * z / width * bell, wider * early, wider * ~early, floor])
        slopes = slopes / envelope - slopes.sum(axis=1, keepdims=True) / envelope.sum()
        return envelope / envelope.mean(), slopes * self.spreads[PEAK:, None]

    def _filtered(self, covariance: np.ndarray) -> np.ndarray:
        return covariance if self.filter is None else self.filter @ covariance @ self.filter

    def covariance(self, scores: np.ndarray) -> np.ndarray:
        """Return the covariance over lags: a squared exponential times an envelope, filtered."""
        return self._filtered(self._unfiltered(scores))

    def _unfiltered(self, scores: np.ndarray) -> np.ndarray:
        values = self.values(scores)
        steps = np.arange(len(self.distances)) / values[SMOOTHNESS]
        deviations = np.sqrt(self._envelope(values)[0])
        # The cap keeps denormal numbers, which are slow, out of the products.
        correlation = linalg.toeplitz(np.exp(-np.minimum(steps**2 / 2, 100)))
        return deviations[:, None] * correlation * deviations

    def covariance_slopes(self, scores: np.ndarray) -> np.ndarray:
        """Differentiate that in each score from SMOOTHNESS on."""
        values = self.values(scores)
        steps = np.arange(len(self.distances)) / values[SMOOTHNESS]
        slopes = self._envelope(values)[1]
        smoother = linalg.toeplitz(steps**2) * self.spreads[SMOOTHNESS]
        factors = np.concatenate([[smoother], (slopes[:, None] + slopes[..., None]) / 2])
        return self._filtered(factors * self._unfiltered(scores))

    def average(self, scores: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Average the variances and the covariance over shapes, whose covariance is ``doubt``.

        A single best shape would claim to know that the kernel is 0 wherever its envelope is low.
        """
        fixed = np.random.RandomState(0).standard_normal((_N_DRAWS, N_PARAMETERS))
        steps = np.sqrt(_N_DRAWS) * np.linalg.qr(fixed)[0] @ np.linalg.cholesky(doubt).T
        steps[:, SCALE] = 0
        draws = scores + np.concatenate([steps, -steps])
        variances = np.mean([self.variances(draw)[0] for draw in draws], axis=0)
        return variances, self._filtered(reduce(np.add, map(self._unfiltered, draws)) / len(draws))


@dataclass(frozen=True)
class Factor:
    """One block's prior, as independent weights of variance 1 for its first rotated features.

    Attributes
    ----------
    block : Block
    deviations : ndarray of shape (n_kept_features,)
    curves : ndarray of shape (n_lags, n_curves)
        Orthogonal columns, whose outer products sum to the covariance over all lags.
    """

    block: Block
    deviations: np.ndarray
    curves: np.ndarray

    @property
    def columns(self) -> slice:
        """The rotated features that are kept."""
        return slice(self.block.columns.start, self.block.columns.start + len(self.deviations))

    @property
    def shape(self) -> tuple[int, int]:
        """The layout of the weights."""
        return len(self.deviations), self.curves.shape[1]


def factorize(
    block: Block,
    variances: np.ndarray,
    covariance: np.ndarray,
    powers: np.ndarray,
    n_spare: int = 0,
) -> Factor:
    """Keep the directions of a prior that matter, which shrinks the problem several times.

    ``powers`` is the Z'Z of each rotated feature alone, (n_features, n_lags, n_lags). A direction
    matters if the data can move it, or if it adds to the posterior's variance. ``n_spare``
    more curves are kept, into which a change of the shape would turn the others.
    """
    values, vectors = np.linalg.eigh(covariance)
    own = powers[block.columns, block.window, block.window]
    before = np.outer(variances, np.maximum(values, 0))
    ratios = before * np.maximum(np.einsum("flj,lj->fj", own @ vectors, vectors), 0)
    after = before / (1 + ratios)
    matters = (ratios > NEGLIGIBLE * min(1, ratios.max())) | (after > NEGLIGIBLE * after.max())
    kept = matters.any(axis=0)
    kept[np.flatnonzero(~kept)[::-1][:n_spare]] = True
    kept &= values > _RESOLVED * values[-1]
    curves = np.zeros((powers.shape[1], kept.sum()))
    curves[block.window] = vectors[:, kept] * np.sqrt(values[kept])
    return Factor(block, np.sqrt(variances[: np.flatnonzero(matters.any(axis=1))[-1] + 1]), curves)


class Prior:
    """A root R of the whole prior covariance R R', from weights to flat rotated kernels."""

    def __init__(self, factors: list[Factor]) -> None:
        self.factors = factors
        self.shape = factors[-1].block.columns.stop, len(factors[0].curves)
        bounds = np.cumsum([0, *(np.prod(factor.shape) for factor in factors)])
        self.places = list(map(slice, bounds[:-1], bounds[1:]))
        self.n_weights = int(bounds[-1])

    def reduce(self, values: np.ndarray) -> np.ndarray:
        """Multiply (n, n_columns) by R."""
        values = values.reshape(len(values), *self.shape)
        result = np.empty((len(values), self.n_weights))
        for factor, place in zip(self.factors, self.places, strict=True):
            part = values[:, factor.columns].reshape(-1, self.shape[1]) @ factor.curves
            gains = np.repeat(factor.deviations, factor.shape[1])
            np.multiply(part.reshape(len(values), len(gains)), gains, out=result[:, place])
        return result

    def reduce_gram(self, gram: np.ndarray) -> np.ndarray:
        """Return R' G R."""
        rows = gram.reshape(*self.shape, len(gram))
        half = np.empty((self.n_weights, len(gram)))
        for factor, place in zip(self.factors, self.places, strict=True):
            curves = factor.deviations[:, None, None] * factor.curves.T
            np.matmul(curves, rows[factor.columns], out=half[place].reshape(*factor.shape, -1))
        return self.reduce(half)

    def expand(self, weights: np.ndarray) -> np.ndarray:
        """Multiply (n, n_weights) by R'."""
        result = np.zeros((len(weights), *self.shape), weights.dtype)
        for factor, place in zip(self.factors, self.places, strict=True):
            part = weights[:, place] * np.repeat(factor.deviations, factor.shape[1])
            part = part.reshape(-1, factor.shape[1]) @ factor.curves.T
            result[:, factor.columns] = part.reshape(len(weights), factor.shape[0], self.shape[1])
        return result.reshape(len(weights), self.shape[0] * self.shape[1])

    def variances(self, n_features: int) -> np.ndarray:
        """Return each weight's variance in the units of ``X``, as (n_features, n_lags)."""
        result = np.zeros((n_features, self.shape[1]))
        for factor in self.factors:
            across = factor.block.rotation[:, : factor.shape[0]] ** 2 @ factor.deviations**2
            result[factor.block.features] = np.outer(across, (factor.curves**2).sum(axis=1))
        return result

"""The posterior of channels that share a prior's shape, each with a scale of its own."""

from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from ..._engine import Array
from .features import Features
from .prior import Prior
from .search import PERFECT
from .systems import Responses, System

#: The logs of the factors that a channel may put on the prior's variance.
LOG_SCALES = np.arange(-120, 61) / 4
# Those logs are normal over channels. These are the candidates for their mean and spread, and the
# standard deviations of the hyperprior of each.
_MEANS, _SPREADS = np.arange(-48, 17) / 4, np.array([0.01, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10])
_MEAN_DOUBT, _SPREAD_DOUBT = 1.5, 1.0


class Estimates:
    """What is known of each channel and each sensor, in the data's units. Kernels are flat.

    A channel with nothing to fit keeps what it starts with: zeros, and its level as the intercept.
    """

    def __init__(self, levels: np.ndarray, n_sensors: int, n_columns: int, dtype: type) -> None:
        self.intercepts = levels
        self.kernels: np.ndarray = np.zeros((len(levels), n_columns), dtype)
        self.deviations: np.ndarray = np.zeros((len(levels), n_columns), dtype)
        #: The standard deviation of the whitened noise, and the factor on the prior's variance.
        self.noise, self.scales = np.zeros((2, len(levels)))
        self.group_kernels, self.group_deviations = np.zeros((2, n_sensors, n_columns))
        self.log_evidence = self.group_share = 0.0


def learn_scales(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the log prior of ``LOG_SCALES`` under which the channels are most probable.

    ``likelihoods`` is (n_channels, n_scales). The spread comes out small for scalp EEG, so that the
    channels share a scale, and large for voxels, of which many have no response.
    """
    priors = -(((LOG_SCALES - _MEANS[:, None, None]) / _SPREADS[:, None]) ** 2) / 2
    priors -= logsumexp(priors, axis=2, keepdims=True)
    # The floors keep the products clear of denormal numbers, and the logs finite.
    relative = likelihoods - likelihoods.max(axis=1, keepdims=True)
    marginals = np.exp(priors.clip(-300)) @ np.exp(relative.clip(-300)).T
    scores = np.log(marginals) @ weights
    scores -= (_MEANS[:, None] / _MEAN_DOUBT) ** 2 / 2 + _SPREADS / _SPREAD_DOUBT
    return priors[np.unravel_index(scores.argmax(), scores.shape)]


class Posterior:
    """One system under a prior, for any scale of it and any channel."""

    def __init__(self, system: System, features: Features, prior: Prior) -> None:
        self.system, self.features, self.prior = system, features, prior
        self.backend, self.eigen = system.backend, system.eigen(prior)
        scales = np.exp(LOG_SCALES)[:, None]
        #: The posterior variance in each direction at each scale, in units of the noise's.
        self._gains = scales / (1 + scales * self.eigen.values)
        self._log_volumes = np.log1p(scales * self.eigen.values).sum(axis=1)
        self.least = max(PERFECT, 100 * float(np.finfo(self.backend.dtype).eps))

    def project(self, responses: Responses) -> Array:
        """Return y'ZR in the directions of ``eigen``."""
        return self.backend.put(responses.data) @ self.eigen.projection

    def residuals(self, projected: Array) -> np.ndarray:
        """Return each channel's penalised sum of squares, as (n_channels, n_scales)."""
        explained = self.backend.get(projected**2 @ self.backend.put(self._gains.T))
        return np.maximum(1 - explained.astype(np.float64), 0)

    def likelihoods(self, residuals: np.ndarray) -> np.ndarray:
        """Return the log evidence of each scale, up to a constant for each channel."""
        return -(self.system.dof * np.log(residuals + self.least) + self._log_volumes) / 2

    def noise(self, residuals: np.ndarray) -> np.ndarray:
        """Return the noise's standard deviation, in units of the channels' norms."""
        return np.sqrt((residuals + self.least) / self.system.dof)

    def log_density(self, noise: np.ndarray, misfits: np.ndarray) -> float:
        """Sum the channels' evidence, given their noise in the data's units."""
        system = self.system
        volumes = (len(system.positions) - 1) * np.log(2 * np.pi * noise**2)
        return float(np.sum(system.log_gain - (volumes + misfits) / 2))

    @cached_property
    def _readout(self) -> tuple[Array, np.ndarray, np.ndarray]:
        """Return the directions as kernels, their mean outputs, and the variances at each scale."""
        rotated = self.prior.expand(self.eigen.vectors.T)
        directions = self.features.restore(rotated)
        levels = rotated @ self.system.means + directions @ self.features.padding
        squares = np.square(directions, dtype=np.float64)
        variances = self._gains @ squares
        if len(directions) < self.prior.n_weights:
            # Where the data say nothing, the prior stays.
            whole = self.prior.variances(len(self.features.pad)).ravel()
            variances += np.outer(np.exp(LOG_SCALES), np.maximum(whole - squares.sum(axis=0), 0))
        return self.backend.put(directions), levels, variances

    def solve(self, responses: Responses, log_prior: np.ndarray, into: Estimates) -> None:
        """Give each channel the scale that it is expected to have, and its posterior at that."""
        backend, channels, norms = self.backend, responses.channels, responses.norms
        directions, levels, variances = self._readout
        projected = self.project(responses)
        residuals = self.residuals(projected)
        chances = softmax(self.likelihoods(residuals) + log_prior, axis=1)
        chosen = np.rint(chances @ np.arange(len(LOG_SCALES))).astype(int)
        residuals = residuals[np.arange(len(chosen)), chosen]
        noise = self.noise(residuals)
        weights = projected * backend.put(self._gains[chosen] * norms[:, None])
        into.kernels[channels] = backend.get(weights @ directions)
        into.intercepts[channels] = responses.means - backend.get(weights @ backend.put(levels))
        deviations = np.sqrt(variances).astype(into.deviations.dtype)[chosen]
        into.deviations[channels] = deviations * (noise * norms).astype(deviations.dtype)[:, None]
        into.noise[channels], into.scales[channels] = noise * norms, np.exp(LOG_SCALES[chosen])
        misfits = residuals / noise**2 + self._log_volumes[chosen]
        into.log_evidence += self.log_density(noise * norms, misfits)

"""The posterior of subjects who share a kernel at each sensor.

In units of its noise, a channel's kernel is its sensor's plus a departure of its own. Both have the
prior's shape, each with its own scale.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize, sparse

from ..._engine import channel_batches
from .features import Features
from .posterior import LOG_SCALES, Estimates, Posterior
from .prior import Prior

#: The standard deviation of the hyperprior on the log of each scale, about half the prior's.
_SCALE_DOUBT = 2.0


@dataclass(frozen=True)
class Members:
    """Channels that were measured at the same rows, in units of their noise."""

    channels: np.ndarray
    values: np.ndarray  #: as in ``Eigen``
    vectors: np.ndarray
    projected: np.ndarray  #: y'ZR in those directions
    noise: np.ndarray
    means: np.ndarray
    column_means: np.ndarray
    #: The log density of the channels if they had no response.
    log_density: float

    @classmethod
    def measure(cls, posterior: Posterior, channels: np.ndarray) -> Self:
        """Read ``channels``, and take their noise from separate fits."""
        system, parts, log_density = posterior.system, [], 0.0
        for some in channel_batches(channels, len(system.positions)):
            responses = system.read(some)
            projected = posterior.project(responses)
            noise = posterior.noise(posterior.residuals(projected)[:, LOG_SCALES == 0][:, 0])
            log_density += posterior.log_density(noise * responses.norms, noise**-2)
            scaled = posterior.backend.get(projected) / noise[:, None]
            parts.append((scaled, noise * responses.norms, responses.means))
        eigen = posterior.eigen
        projected, noise, means = map(np.concatenate, zip(*parts, strict=True))
        vectors = eigen.vectors.astype(np.float64, copy=False)
        return cls(
            channels, eigen.values, vectors, projected, noise, means, system.means, log_density
        )


def learn_sharing(groups: list[Members], sensors: np.ndarray) -> tuple[float, float]:
    """Return the most probable scales of the sensors' kernels and of the departures.

    Channels with gaps are treated as if the directions of the fullest channels were theirs too.
    """
    basis = max(groups, key=lambda group: group.values.sum()).vectors
    turns = [group.vectors.T @ basis for group in groups]
    own = np.array([group.values @ turn**2 for group, turn in zip(groups, turns, strict=True)])
    values = np.repeat(own, [len(group.channels) for group in groups], axis=0)
    projected = np.concatenate([g.projected @ turn for g, turn in zip(groups, turns, strict=True)])
    owners = sensors[np.concatenate([group.channels for group in groups])]
    total = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))

    def cost(logs: np.ndarray) -> float:
        shared, apart = np.exp(logs) / 2
        kept = 1 / (1 + apart * values)
        precisions = 1 + shared * (total @ (kept * values))
        gain = np.sum(apart * kept * projected**2 + np.log(kept))
        gain += np.sum(shared * (total @ (kept * projected)) ** 2 / precisions - np.log(precisions))
        return float(logs @ logs / _SCALE_DOUBT**2 - gain) / 2

    options = {"initial_simplex": [[0, 0], [1, 0], [0, -1]], "xatol": 0.02, "fatol": np.inf}
    shared, apart = np.exp(optimize.minimize(cost, [0, 0], method="Nelder-Mead", options=options).x)
    return shared / 2, apart / 2


def solve_group(
    groups: list[Members],
    sensors: np.ndarray,
    features: Features,
    prior: Prior,
    scales: tuple[float, float],
    into: Estimates,
    on_channels: Callable[[int], object],
) -> None:
    """Fill in each channel's posterior, and each sensor's for a channel of median noise."""
    (shared, apart), identity = scales, np.eye(prior.n_weights)
    rotated = prior.expand(identity)
    kernels = features.restore(rotated)
    kept = [1 / (1 + apart * group.values) for group in groups]
    messages = np.zeros((sensors.max() + 1, prior.n_weights))
    counts = np.zeros((len(messages), len(groups)), dtype=int)
    for index, (group, own) in enumerate(zip(groups, kept, strict=True)):
        np.add.at(messages, sensors[group.channels], group.projected * own @ group.vectors.T)
        np.add.at(counts[:, index], sensors[group.channels], 1)
        gain = np.sum(apart * own * group.projected**2 + np.log(own))
        into.log_evidence += group.log_density + gain / 2
        into.noise[group.channels], into.scales[group.channels] = group.noise, shared + apart
    # Sensors whose channels have the same gaps have the same covariance.
    alike = defaultdict(list)
    for sensor in np.flatnonzero(counts.any(axis=1)):
        alike[tuple(counts[sensor])].append(sensor)
    for pattern, listed in alike.items():
        present = [(groups[i], kept[i], pattern[i]) for i in np.flatnonzero(pattern)]
        roots = (group.vectors * np.sqrt(n * own * group.values) for group, own, n in present)
        lower = linalg.cholesky(sum((r @ r.T for r in roots), identity / shared), lower=True)
        centres = np.zeros_like(messages)
        centres[listed] = linalg.cho_solve((lower, True), messages[listed].T).T
        volume = 2 * np.log(np.diag(lower) * np.sqrt(shared)).sum()
        into.log_evidence += (np.vdot(centres, messages) - len(listed) * volume) / 2
        into.group_kernels[listed] = centres[listed] @ kernels
        spread = linalg.solve_triangular(lower, kernels, lower=True)
        into.group_deviations[listed] = np.linalg.norm(spread, axis=0)
        for group, own, _ in present:
            places = np.isin(sensors[group.channels], listed)
            channels, noise, vectors = (
                group.channels[places],
                group.noise[places, None],
                group.vectors,
            )
            weights = centres[sensors[channels]]
            unexplained = group.projected[places] - weights @ vectors * group.values
            weights = (weights + apart * own * unexplained @ vectors.T) * noise
            into.kernels[channels] = weights @ kernels
            levels = rotated @ group.column_means + kernels @ features.padding
            into.intercepts[channels] = group.means[places] - weights @ levels
            # What a channel's own data leave open, of its departure and of its sensor's kernel.
            left = kernels - vectors * (1 - own) @ (vectors.T @ kernels)
            spread = linalg.solve_triangular(lower, left, lower=True)
            variances = (apart * kernels * left + spread**2).sum(axis=0)
            into.deviations[channels] = noise * np.sqrt(np.maximum(variances, 0))
            on_channels(len(channels))
    for sensor in np.flatnonzero(counts.any(axis=1)):
        typical = np.median(into.noise[(sensors == sensor) & (into.noise > 0)])
        into.group_kernels[sensor] *= typical
        into.group_deviations[sensor] *= typical
    into.group_share = shared / (shared + apart)

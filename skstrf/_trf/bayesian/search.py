"""Find the prior under which the data are most probable.

This is Newton's method with the average information of Gilmour, Thompson and Cullis (1995), which
needs one Cholesky factorisation for each step. That curvature also says how uncertain the shape is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg

from .features import Block
from .prior import N_PARAMETERS, SCALE, SMOOTHNESS, Family, Prior, factorize

#: The search ends when a step promises less than this, in nats.
_ENOUGH = 0.1
_MAX_STEPS, _MAX_HALVINGS = 40, 3
#: No step changes a parameter by more than this many standard deviations of the hyperprior.
_LONGEST_STEP = 1.5
#: The curvature is averaged over at most this many channels.
_CURVATURE_CHANNELS = 64
#: Residuals count as at least this share of the response, so that a perfect fit has an optimum.
PERFECT = 1e-10
#: A response that explains more than this share of the variance hides the noise's colour.
_STRONG = 0.05


@dataclass(frozen=True)
class Sample:
    """Whitened, centred data of some channels that were measured at the same rows.

    Attributes
    ----------
    matrix, data : ndarray
        Z'Z and y'Z; or, if ``dual``, Z and y'. Each channel has a sum of squares of 1.
    dof : float
        The noise's degrees of freedom.
    weight : float
        The share of the channels that count as independent.
    """

    matrix: np.ndarray
    data: np.ndarray
    dof: float
    weight: float
    dual: bool

    def powers(self, n_lags: int) -> np.ndarray:
        """Return the Z'Z of each feature alone, as (n_features, n_lags, n_lags)."""
        if self.dual:
            table = self.matrix.reshape(len(self.matrix), -1, n_lags).transpose(1, 0, 2).copy()
            return table.transpose(0, 2, 1) @ table
        n_features = len(self.matrix) // n_lags
        return np.einsum("flfm->flm", self.matrix.reshape((n_features, n_lags) * 2)).copy()


class _Fit:
    """A sample under one prior. P stands for the share of each weight that the data determine."""

    def __init__(self, sample: Sample, prior: Prior) -> None:
        self.sample, self.prior = sample, prior
        if sample.dual:
            self.table = prior.reduce(sample.matrix)
            system, data = self.table @ self.table.T, sample.data
        else:
            system, data = prior.reduce_gram(sample.matrix), prior.reduce(sample.data)
        system.flat[:: len(system) + 1] += 1
        self.lower = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        self.solved = linalg.solve_triangular(self.lower, data.T, lower=True, check_finite=False).T
        part = (self.solved**2).sum(axis=1)
        residual = part if sample.dual else np.maximum(1 - part, 0)
        self.variances = (residual + PERFECT) / sample.dof
        misfit = sample.dof / 2 * np.log(self.variances * sample.dof).sum()
        self.evidence = -sample.weight * (misfit + len(data) * np.log(np.diag(self.lower)).sum())

    @cached_property
    def half(self) -> np.ndarray:
        """H, such that P is H'H in the dual form and I - H'H in the primal."""
        inverse = linalg.lapack.dtrtri(self.lower, lower=1)[0]
        return inverse @ self.table if self.sample.dual else inverse

    def slopes(self, changes: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """Return the evidence's gradient and curvature.

        ``changes`` has, for each block, how each score changes the covariance of the weights: by a
        factor on each feature, or by a matrix over the curves.
        """
        sample, half = self.sample, self.half
        weights = self.solved @ half / np.sqrt(self.variances)[:, None]
        few = weights[:: -(-len(weights) // _CURVATURE_CHANNELS)]
        gradient, moved, seen = [], [], []
        for factor, place, (gains, matrices) in zip(
            self.prior.factors, self.prior.places, changes, strict=True
        ):
            known = _outer_sums(half[:, place], factor.shape)
            known = known if sample.dual else np.eye(factor.shape[1]) - known
            excess = _outer_sums(weights[:, place], factor.shape) - len(weights) * known
            gradient += [
                gains @ np.einsum("fjj->f", excess),
                np.einsum("pjk,jk->p", matrices, excess.sum(axis=0)),
            ]
            own = few[:, place].reshape(len(few), *factor.shape)
            turned = (own.reshape(-1, factor.shape[1]) @ matrices).reshape(-1, *own.shape)
            both = np.concatenate([gains[:, None, :, None] * own, turned])
            moved.append(both.reshape(N_PARAMETERS, len(few), -1))
            seen.append(both.reshape(N_PARAMETERS * len(few), -1) @ half[:, place].T)
        flat = np.concatenate(seen).reshape(len(changes) * N_PARAMETERS, -1)
        curvature = flat @ flat.T
        if not sample.dual:
            whole = [np.einsum("pcw,qcw->pq", own, own) for own in moved]
            curvature = linalg.block_diag(*whole) - curvature
        # The noise's variance is fitted too, and takes up part of any change.
        pairs = zip(moved, self.prior.places, strict=True)
        taken = np.concatenate([np.einsum("pcw,cw->pc", m, few[:, place]) for m, place in pairs])
        curvature -= taken @ taken.T / sample.dof
        share = sample.weight / 2
        return share * np.concatenate(gradient), share * len(weights) / len(few) * curvature


def _outer_sums(rows: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Sum the outer products of each feature's part of the rows: (n_features, n, n)."""
    parts = np.ascontiguousarray(rows.reshape(len(rows), *shape).transpose(1, 0, 2))
    return parts.transpose(0, 2, 1) @ parts


def _start(family: Family, samples: list[Sample], powers: list[np.ndarray]) -> np.ndarray:
    """Scan scale and smoothness, as if each feature's cosines over the lags were uncorrelated.

    From a smooth start, Newton's method would never notice a response that is only fast.
    """
    block = family.block
    cosines = fft.dct(np.eye(len(block.lags)), norm="ortho")
    trials = np.zeros((8, N_PARAMETERS))
    trials[:, SMOOTHNESS] = np.arange(-5, 3)
    spectra = np.array([(family.covariance(t) @ cosines * cosines).sum(axis=0) for t in trials])
    scales = np.arange(-4, 9) / 2
    variances = family.variances(trials[0])[0].mean() * np.exp(family.spreads[SCALE] * scales)
    evidence = -(scales[:, None] ** 2 + trials[:, SMOOTHNESS] ** 2) / 2
    for sample, power in zip(samples, powers, strict=True):
        cross = sample.data @ sample.matrix if sample.dual else sample.data
        cross = cross.reshape(len(cross), *power.shape[:2])[:, block.columns, block.window]
        found = sample.dof * ((cross @ cosines) ** 2).sum(axis=0)
        own = np.maximum(
            (power[block.columns, block.window, block.window] @ cosines * cosines).sum(axis=1), 0
        )
        prior = (variances[:, None, None] * np.maximum(spectra, 0))[:, :, None]
        terms = found * prior / (1 + prior * own) - len(cross) * np.log1p(prior * own)
        evidence += sample.weight / 2 * terms.sum(axis=(2, 3))
    scale, smoothness = np.unravel_index(evidence.argmax(), evidence.shape)
    trials[smoothness, SCALE] = scales[scale]
    return trials[smoothness]


class Search:
    """The search for one prior for all ``samples``.

    Attributes
    ----------
    families : list of Family
    scores : ndarray of shape (n_blocks, N_PARAMETERS)
        The best parameters so far.
    """

    def __init__(
        self, blocks: list[Block], samples: list[Sample], n_lags: int, passband: np.ndarray | None
    ) -> None:
        self.samples = samples
        powers = [sample.powers(n_lags) for sample in samples]
        self.powers = powers[np.argmax([sample.dof for sample in samples])]
        diagonal = np.einsum("fll->fl", self.powers)
        # A feature may be constant at every row that was measured.
        least = PERFECT * max(sample.dof for sample in samples)
        self.families = [
            Family(block, max(diagonal[block.columns, block.window].mean(), least), passband)
            for block in blocks
        ]
        self.scores = np.array([_start(family, samples, powers) for family in self.families])

    def _evaluate(self, scores: np.ndarray) -> tuple[float, list[_Fit]]:
        factors = [
            factorize(f.block, f.variances(s)[0], f.covariance(s), self.powers, n_spare=2)
            for f, s in zip(self.families, scores, strict=True)
        ]
        try:
            fits = [_Fit(sample, Prior(factors)) for sample in self.samples]
        except linalg.LinAlgError:
            # The prior is so wide that rounding error in Z'Z outweighs it.
            return -np.inf, []
        return sum(fit.evidence for fit in fits) - (scores**2).sum() / 2, fits

    def _newton(self, fits: list[_Fit]) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient, and the inverse of the curvature."""
        changes = []
        for family, scores, factor in zip(
            self.families, self.scores, fits[0].prior.factors, strict=True
        ):
            curves = factor.curves[family.block.window]
            inverse = curves / (curves**2).sum(axis=0)
            gains = family.variances(scores)[1][:, : factor.shape[0]]
            changes.append((gains, inverse.T @ family.covariance_slopes(scores) @ inverse))
        gradients, curvatures = zip(*(fit.slopes(changes) for fit in fits), strict=True)
        # The average information leaves out the covariance's second derivatives.
        gradient, rates = sum(gradients), np.concatenate([f.rates for f in self.families])
        values, vectors = np.linalg.eigh(
            sum(curvatures) + np.diag(np.maximum(-gradient, 0) * rates)
        )
        doubt = vectors / (1 + np.maximum(values, 0)) @ vectors.T
        return gradient - self.scores.ravel(), doubt

    def run(self, on_step: Callable[[], object]) -> Prior:
        """Climb to the most probable parameters, and return the mean prior of those around them."""
        best, self._fits = self._evaluate(self.scores)
        while not self._fits:
            self.scores[:, SCALE] -= 1
            best, self._fits = self._evaluate(self.scores)
        for _ in range(_MAX_STEPS):
            gradient, doubt = self._newton(self._fits)
            step = doubt @ gradient
            if step @ gradient / 2 < _ENOUGH:
                break
            step = step.reshape(self.scores.shape) / max(1, np.abs(step).max() / _LONGEST_STEP)
            for halvings in range(_MAX_HALVINGS + 1):
                value, fits = self._evaluate(scores := self.scores + step / 2**halvings)
                on_step()
                if value > best:
                    break
            else:
                break
            best, self.scores, self._fits = value, scores, fits
        factors = []
        for index, (family, scores) in enumerate(zip(self.families, self.scores, strict=True)):
            own = slice(index * N_PARAMETERS, (index + 1) * N_PARAMETERS)
            mean = family.average(scores, doubt[own, own])
            factors.append(factorize(family.block, *mean, self.powers))
        return Prior(factors)

    def strong_kernels(self, sample: Sample) -> np.ndarray | None:
        """Return the flat kernels of ``sample``, if they explain much of it with few weights."""
        prior = self._fits[0].prior
        if sample.dual or 2 * prior.n_weights > sample.dof:
            return None
        fit = _Fit(sample, prior)
        strong = 1 - sample.dof * fit.variances.mean() > _STRONG
        return prior.expand(fit.solved @ fit.half) if strong else None

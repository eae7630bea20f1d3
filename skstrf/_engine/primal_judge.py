"""Score models on held-out rows from those rows' lagged statistics, without predicting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg.blas import dtrmm

from .agreement_sums import Agreement
from .convolution import Convolver
from .moments import CANCELLED, FeatureMoments, ResponseMoments
from .problem import FLAT, Problem

if TYPE_CHECKING:
    from .primal import PrimalProblem


@dataclass(frozen=True)
class Part:
    """The statistics of some rows."""

    x: FeatureMoments
    y: ResponseMoments


def spread(
    problem: Problem, y: ResponseMoments, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and centred sum of squares, which is 0 if tiny beside scale."""
    means = y.sums / np.maximum(y.count, 1)
    squares = y.squares - y.sums * means
    varies = (squares > problem.response_floor(scale, y.count)) & (y.count > 1)
    return means, np.where(varies, squares, 0)


class PrimalJudge:
    """A problem restricted to the rows of ``part``, and padded with ``pad``."""

    def __init__(self, problem: "PrimalProblem", part: Part, pad: np.ndarray) -> None:
        self.problem, self.part, self.pad = problem, part, pad
        # Only the matrix of all rows is the same for other subjects.
        self.triangle, self.means, self.varies = (
            problem.keep(("judge", pad), self._halved) if part.x.rows.all() else self._halved()
        )
        self.y_means, self.y_squares = spread(problem, part.y, part.y.squares)

    def _halved(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        gram, means, varies = self.problem.centred_gram(self.part.x, self.pad)
        # With its diagonal halved, one triangle gives half of each quadratic form.
        gram.flat[:: len(gram) + 1] /= 2
        return gram, means, varies

    def agreement(
        self, channels: np.ndarray, kernels: np.ndarray, intercepts: np.ndarray
    ) -> Agreement:
        """Compare models with the channels they predict, without predicting."""
        problem, y = self.problem, self.part.y
        level = intercepts + kernels @ (self.means + problem.centre)
        given = kernels
        if not self.varies.all():
            kernels = kernels * self.varies
        table = kernels.reshape(-1, kernels.shape[-1])
        halves = np.einsum("ij,ji->i", table, dtrmm(1.0, self.triangle.T, table.T))
        whole = 2 * halves.reshape(kernels.shape[:2])
        lost_sums, lost_squares = self._sums_at_gaps(channels, kernels)
        count = np.maximum(y.count[channels], 1)
        squares = whole - lost_squares - lost_sums**2 / count
        cross = y.cross(self.pad, channels) - np.outer(y.sums[channels], self.means)
        product = np.einsum("acj,cj->ac", kernels, cross) + lost_sums * self.y_means[channels]
        bias = level - lost_sums / count - (problem.y_centre + self.y_means)[channels]
        squares[squares <= FLAT * whole] = 0
        # Where an artefact in X lies in a channel's gaps, their share cannot be subtracted.
        swamped = ((squares < CANCELLED * whole) & (lost_squares > 0)).any(axis=0)
        for group in problem.groups if swamped.any() else []:
            if (own := swamped & np.isin(channels, group.channels)).any():
                part = Part(self.part.x.within(group.measured), y)
                exact = PrimalJudge(problem, part, self.pad).agreement(
                    channels[own], given[:, own], intercepts[:, own]
                )
                squares[:, own], product[:, own] = exact.pred, exact.product
                bias[:, own] = exact.bias
        return Agreement(count, self.y_squares[channels], squares, product, bias)

    def _sums_at_gaps(self, channels: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        """Sum the centred predictions, and their squares, where a channel was not measured."""
        signal, x = self.problem.signal, self.part.x
        sums = np.zeros((2, *kernels.shape[:2]))
        count = self.part.y.count[channels]
        gappy = (count > 0) & (count < x.count)
        for group in self.problem.groups if gappy.any() else []:
            if (own := gappy & np.isin(channels, group.channels)).any():
                some = kernels[:, own].reshape(-1, signal.n_features, signal.n_lags)
                origin = some.reshape(len(some), -1) @ self.means
                convolver = Convolver(some, short_stretches=True)
                for chunk in convolver.chunks(signal, x.rows & ~group.measured, self.pad):
                    chunk -= origin
                    both = np.array([chunk.sum(axis=0), (chunk**2).sum(axis=0)])
                    sums[:, :, own] += both.reshape(2, len(kernels), -1)
        return sums

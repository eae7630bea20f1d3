"""The sums from which correlation and explained variance follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

SCORINGS = ("corrcoef", "fve")

_CHUNK_VALUES = 2**18
# Variation this small beside the mean is rounding error, whatever the unit.
_FLAT = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Agreement:
    """Sums over the measured samples, as arrays whose last axis is channels.

    Attributes
    ----------
    count : ndarray
        Number of samples.
    true, pred : ndarray
        Centred sums of squares of the response and the prediction; exactly 0 if it is flat.
    product : ndarray
        Centred sum of their products.
    bias : ndarray
        Mean prediction less mean response.
    """

    count: np.ndarray
    true: np.ndarray
    pred: np.ndarray
    product: np.ndarray
    bias: np.ndarray

    def score(self, scoring: str) -> np.ndarray:
        """Return r or R²: NaN for a flat response, and r = 0 for a flat prediction."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if scoring == "fve":
                score = (2 * self.product - self.pred - self.count * self.bias**2) / self.true
            else:
                r = self.product / np.sqrt(self.true) / np.sqrt(self.pred)
                score = np.where(self.pred > 0, np.clip(r, -1, 1), 0.0)
        return np.where(self.true > 0, score, np.nan)

    def scores(self, scorings: Sequence[str]) -> np.ndarray:
        """Stack the result of `score` for several scorings."""
        return np.stack([self.score(scoring) for scoring in scorings])


def paired_chunks(
    true: list[np.ndarray], pred: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield float64 copies of a few rows, 0 wherever either is NaN, and the mask of the rest."""
    step = max(1, _CHUNK_VALUES // true[0].shape[1])
    for y, p in zip(true, pred, strict=True):
        for start in range(0, len(y), step):
            a, b = (array[start : start + step].astype(np.float64) for array in (y, p))
            missing = np.isnan(a) | np.isnan(b)
            a[missing] = b[missing] = 0
            yield a, b, ~missing


def paired_means(true: list[np.ndarray], pred: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Count each channel's paired samples, and return the means of both, of shape (2, n)."""
    sums = sum(
        np.array([part.sum(axis=0) for part in chunk]) for chunk in paired_chunks(true, pred)
    )
    assert isinstance(sums, np.ndarray)
    if not sums[2].any():
        raise ValueError(
            "Nothing was measured: every sample is NaN in the response or in its prediction."
        )
    return sums[2], sums[:2] / np.maximum(sums[2], 1)


def agreement(true: list[np.ndarray], pred: list[np.ndarray]) -> Agreement:
    """Pool trials of shape (n_times, n_channels), skipping NaN."""
    count, means = paired_means(true, pred)
    residues, products = np.zeros_like(means), np.zeros((2, *means.shape))
    for y, p, measured in paired_chunks(true, pred):
        centred = (np.stack([y, p]) - means[:, None]) * measured
        residues += centred.sum(axis=1)
        products += np.einsum("atc,btc->abc", centred, centred)
    # The first pass's means carry rounding error, which would make a flat channel vary.
    residues /= np.maximum(count, 1)
    squares = products[[0, 1], [0, 1]]
    varying = squares - count * residues**2
    varying[varying <= np.maximum(count * (_FLAT * means) ** 2, 1e-9 * squares)] = 0
    product = (products[0, 1] - count * residues[0] * residues[1]) * varying.all(axis=0)
    bias = means[1] - means[0] + residues[1] - residues[0]
    return Agreement(count, varying[0], varying[1], product, bias)

"""Estimate the noise precision that Mahalanobis and crossnobis distances use."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from .._inputs import encode_labels
from .._utils import check_choice
from ._rdms import as_patterns

NOISE_METHODS = ("shrinkage_diag", "shrinkage_eye", "diag", "full")


class FlatNoiseError(ValueError):
    """No channel has any noise to weight by."""


@dataclass(frozen=True, eq=False)
class NoisePrecision:
    """An inverse noise covariance from :func:`noise_precision`, for :func:`compute_rdm`.

    With more channels than residuals it is held as a diagonal plus a low-rank term, so no
    channels-by-channels matrix is built.

    Attributes
    ----------
    shrinkage : float
        The weight of the diagonal target: 0 for ``"full"``, 1 for ``"diag"``.
    """

    shrinkage: float
    # With S = diag(_scale) and F = _factor, the precision is S (I - F'F) S if _low_rank,
    # and S F'F S otherwise.
    _scale: np.ndarray = field(repr=False)
    _factor: np.ndarray = field(repr=False)
    _low_rank: bool = field(repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix, (n_channels, n_channels)."""
        return len(self._scale), len(self._scale)

    def toarray(self) -> np.ndarray:
        """Build the dense precision matrix.

        Returns
        -------
        ndarray of shape (n_channels, n_channels)
            The inverse of the noise covariance.
        """
        factor = self._factor * self._scale
        product = factor.T @ factor
        return np.diag(self._scale**2) - product if self._low_rank else product


def whitened_parts(rows: np.ndarray, precision: NoisePrecision) -> list[tuple[int, np.ndarray]]:
    """Split ``rows @ precision @ rows.T`` into a sum of ``sign * part @ part.T``."""
    scaled = rows * precision._scale
    projected = scaled @ precision._factor.T
    return [(1, scaled), (-1, projected)] if precision._low_rank else [(1, projected)]


def _times(rows: np.ndarray, precision: "NoisePrecision | np.ndarray") -> np.ndarray:
    """Multiply rows by a precision in any of its forms."""
    if not isinstance(precision, NoisePrecision):
        return rows * precision if precision.ndim == 1 else rows @ precision
    scaled = rows * precision._scale
    product = scaled @ precision._factor.T @ precision._factor
    return (scaled - product if precision._low_rank else product) * precision._scale


def check_independent(
    precision: "NoisePrecision | np.ndarray", patterns: np.ndarray, items: np.ndarray, remedy: str
) -> None:
    """Raise if ``precision`` was estimated from the patterns, less their items' or common mean.

    Every method, here or elsewhere, inverts a mix of the sample covariance, its diagonal and the
    identity. So the precision came from these patterns if some such mix undoes it on two probes.
    """
    members = np.eye(items.max() + 1)[items]
    means = members.T @ patterns / members.sum(axis=0)[:, None]
    noise = means[items]
    for centre in (noise, patterns.mean(axis=0)):
        np.subtract(patterns, centre, out=noise)
        variance = np.einsum("ij,ij->j", noise, noise)
        live = variance > 1e-24 * np.einsum("ij,ij->j", patterns, patterns)
        if live.sum() < 3:  # any precision of so few channels is such a mix
            continue
        size = np.sqrt(np.where(live, variance, np.inf))
        probes = np.random.default_rng(0).standard_normal((2, len(size))) / size
        mixed = np.vstack([probes, probes * variance, probes @ noise.T @ noise])
        parts = (_times(mixed, precision)[:, live] * size[live]).reshape(3, -1).T
        parts /= np.maximum(np.linalg.norm(parts, axis=0), np.finfo(float).tiny)
        wanted = (probes[:, live] * size[live]).ravel()
        alone, together = (
            np.linalg.norm(own @ np.linalg.lstsq(own, wanted)[0] - wanted) / np.linalg.norm(wanted)
            for own in (parts[:, :1], parts)
        )
        if together < 1e-5 < 1e-2 * alone:
            raise ValueError(
                "The noise was estimated from these same patterns, so crossnobis would give pure "
                "noise a distance. Estimate it from independent data, such as GLM residuals, a "
                f"baseline or another session. {remedy}"
            )


def noise_precision(
    residuals: ArrayLike,
    *,
    method: str = "shrinkage_diag",
    labels: ArrayLike | None = None,
    dof: float | None = None,
) -> NoisePrecision:
    """Estimate the inverse covariance of the noise across channels.

    Crossnobis needs a precision that is independent of the patterns, as it is when it comes
    from GLM residuals, a baseline or another session. It refuses one from the same patterns,
    which would give pure noise a distance. Mahalanobis takes either.

    Parameters
    ----------
    residuals : array-like of shape (n_observations, n_channels)
        Noise samples. Each channel's mean is removed. A channel with no variance gets weight 0.
    method : {"shrinkage_diag", "shrinkage_eye", "diag", "full"}, default="shrinkage_diag"
        The sample covariance shrunk towards its diagonal, shrunk towards a multiple of the
        identity (Ledoit-Wolf), reduced to its diagonal, or as it is. The amount of shrinkage is
        estimated as in rsatoolbox.
    labels : array-like of shape (n_observations,), default=None
        If given, the rows are repeated patterns, and each label's mean is removed.
    dof : float, default=None
        The residuals' degrees of freedom; by default the rows less the means removed. For GLM
        residuals, give the rows less the rank of the design.

    Returns
    -------
    NoisePrecision
        Pass it to :func:`compute_rdm` as ``precision``, or call its ``toarray()``.

    Examples
    --------
    >>> residuals = np.random.default_rng(0).normal(size=(5000, 2)) * [1, 0.5]
    >>> noise_precision(residuals, method="diag").toarray().round()
    array([[1., 0.],
           [0., 4.]])
    """
    check_choice(method, "method", NOISE_METHODS)
    centred, dof = centre_residuals(residuals, labels, dof)
    return estimate_precision(centred, method, dof)


def centre_residuals(
    residuals: ArrayLike, labels: ArrayLike | None, dof: float | None
) -> tuple[np.ndarray, float]:
    """Remove each label's mean, and settle the degrees of freedom."""
    data = as_patterns(residuals, "residuals")
    codes = np.zeros(len(data), int)
    if labels is not None:
        codes = encode_labels(labels, len(data), "labels")[1]
    centred = np.empty_like(data)
    for code in range(codes.max() + 1):
        rows = data[codes == code]
        rows -= rows[0].copy()  # leaves a flat channel exactly 0
        rows -= rows.mean(axis=0)
        centred[codes == code] = rows
    if dof is None:
        dof = len(data) - codes.max() - 1
    if not 0 < dof <= len(data):
        raise ValueError(
            f"dof must be above 0 and at most the {len(data)} rows of residuals; got {dof}. With "
            "labels, at least one of them must be repeated."
        )
    return centred, dof


def estimate_precision(noise: np.ndarray, method: str, dof: float) -> NoisePrecision:
    """Estimate the precision from centred residuals."""
    variance = np.einsum("ij,ij->j", noise, noise) / dof
    live = variance > 0
    n_rows, n_live = len(noise), int(live.sum())
    if not n_live:
        raise FlatNoiseError("The residuals have no variance, so the noise cannot be estimated.")
    scale = np.zeros(len(variance))
    scale[live] = (variance[live].mean() if method == "shrinkage_eye" else variance[live]) ** -0.5
    if method == "diag" or n_live == 1:
        return NoisePrecision(1.0, scale, np.empty((0, len(scale))), True)

    # In these units both targets are the identity, and the sample covariance is unit' unit.
    unit = noise * (scale / np.sqrt(dof))
    wide = n_rows < n_live
    gram = unit @ unit.T if wide else unit.T @ unit
    shrinkage = 0.0 if method == "full" else _shrinkage(unit, gram, method, dof, n_live)
    gram *= 1 - shrinkage
    diagonal = np.diag_indices_from(gram)
    gram[diagonal] += shrinkage if wide else np.where(live, shrinkage, 1)
    try:
        lower = np.linalg.cholesky(gram)
        singular = lower.diagonal().min() < 1e-6 or (wide and shrinkage < 1e-12)
    except np.linalg.LinAlgError:
        singular = True
    if singular:
        raise ValueError(
            f"The {method!r} noise covariance of {n_live} channels from {dof} degrees of freedom "
            "is singular. Use more residuals, a shrinkage method, or method='diag'."
        )
    if wide:  # Woodbury's identity
        factor = linalg.solve_triangular(lower, unit, lower=True, check_finite=False)
        factor *= np.sqrt(1 - shrinkage)
        return NoisePrecision(shrinkage, scale / np.sqrt(shrinkage), factor, True)
    factor = linalg.solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)
    return NoisePrecision(shrinkage, scale, factor, False)


def _shrinkage(unit: np.ndarray, gram: np.ndarray, method: str, dof: float, n_live: int) -> float:
    """Divide the sampling variance of the covariance by its squared distance from the target.

    Sums over all pairs of channels follow from either Gram matrix, so the smaller one serves.
    """
    n_rows, squares = len(unit), unit**2
    total, fourth = np.vdot(gram, gram), np.sum(squares.sum(axis=1) ** 2)
    distance = total - n_live
    if method == "shrinkage_eye":
        spread = fourth - total / n_rows
    else:
        off_diagonal = fourth - np.vdot(squares, squares)
        spread = n_rows / dof**2 * ((n_rows - 1) * off_diagonal - distance)
    return float(np.clip(spread / distance, 0, 1)) if distance > 1e-12 * total else 1.0

"""Test one effect of a linear model over subjects, at many points, by Freedman and Lane's method.

The residuals of the nuisance columns are rearranged, and the whole model is fitted to them. Two
kinds of rearrangement are drawn. Permutations are exact when subjects are alike, however skewed
their values, but not when a small group is the noisier one. Sign flips leave every subject their
own variance, but need symmetry. A result must pass both.

A subject may have several contrasts of their conditions at a point. These move together, so the
null keeps their covariance, and needs no sphericity.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from .design import SubjectDesign

# Relative to data of norm 1, anything smaller is rounding error.
_ROUNDING = 1e-12


def t_to_z(t: np.ndarray, dof: np.ndarray | float) -> np.ndarray:
    """Return the normal deviate that is as rare as ``t``, by Wallace's approximation."""
    return np.sign(t) * (8 * dof + 1) / (8 * dof + 3) * np.sqrt(dof * np.log1p(t**2 / dof))


def _f_to_z(f: np.ndarray, n_tested: int, dof: np.ndarray) -> np.ndarray:
    """Do the same for the upper tail of F, by Paulson's approximation."""
    a, b, root = 2 / (9 * n_tested), 2 / (9 * dof), np.cbrt(f)
    return ((1 - b) * root - (1 - a)) / np.sqrt(b * root**2 + a)


def draw_rearrangements(count: int, n_subjects: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw permutations, and sign flips. Each is (count, 2, n_subjects): an order, then signs."""
    same = np.tile(np.arange(n_subjects, dtype=np.int32), (count, 1))
    signs = 1 - 2 * rng.integers(2, size=same.shape, dtype=np.int32)
    shuffled = rng.permuted(same, axis=1)
    return [np.stack([shuffled, np.ones_like(same)], axis=1), np.stack([same, signs], axis=1)]


def restrict_orders(orders: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Turn permutations of all subjects into ones of those present, changing as little as may be.

    Following each cycle past the absent keeps the permutations uniform, and keeps channels that
    lack different subjects as correlated as they are in the data.
    """
    picks = orders[:, present]
    while (lost := ~present[picks]).any():
        picks[lost] = orders[np.nonzero(lost)[0], picks[lost]]
    return (np.cumsum(present) - 1)[picks]


@dataclass(frozen=True)
class _Model:
    """The model of one set of subjects, and its residuals at the points that just they have.

    Attributes
    ----------
    residuals : ndarray of shape (n_present, n_contrasts, n_points)
        Of the nuisance columns, divided by ``norms``.
    basis : ndarray of shape (n_present, rank)
        Orthonormal, and spanning the whole design.
    estimator : ndarray of shape (n_tested, n_present)
        Gives the tested coefficients.
    members : ndarray of shape (n_groups, n_present)
    dofs : ndarray of shape (n_groups,)
        Each group's share of the residual degrees of freedom.
    """

    present: np.ndarray
    points: np.ndarray
    residuals: np.ndarray
    norms: np.ndarray
    basis: np.ndarray
    estimator: np.ndarray
    members: np.ndarray
    dofs: np.ndarray

    @property
    def n_tested(self) -> int:
        """The degrees of freedom of the numerator."""
        return len(self.estimator) * self.residuals.shape[1]

    def fit(self, draws: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Fit the residuals, as they are or under each of ``draws``.

        Returns the coefficients, (n_tested, n_contrasts, n_draws * n_points), and each group's
        sum of squared errors. It is the design that is rearranged, since that is far smaller.
        """
        (n, rank), n_contrasts = self.basis.shape, self.residuals.shape[1]
        by_group = self.members[:, None] * self.basis.T
        members, weights = self.members[:, None], by_group[:, :, None]
        if draws is not None:
            inverse = np.argsort(restrict_orders(draws[:, 0], self.present))
            signs = np.take_along_axis(draws[:, 1, self.present], inverse, axis=1)
            members, weights = self.members[:, inverse], by_group[..., inverse] * signs
        # With b the fit, a group's squared error is its sum of squares less b @ (2 own - gram b).
        whole = weights.sum(axis=0)
        gains = 2 * weights - np.tensordot(by_group @ self.basis, whole, 1)
        estimator = np.tensordot(self.estimator @ self.basis, whole, 1)
        squares = members.reshape(-1, n) @ np.einsum("ncp,ncp->np", self.residuals, self.residuals)
        squares = squares.reshape(len(members), -1)
        coef = np.empty((len(estimator), n_contrasts, squares.shape[1]))
        for contrast, values in enumerate(self.residuals.swapaxes(0, 1)):
            coef[:, contrast] = (estimator.reshape(-1, n) @ values).reshape(len(coef), -1)
            for column in range(rank):
                parts = (gains[:, column].reshape(-1, n) @ values).reshape(squares.shape)
                parts *= (whole[column] @ values).ravel()
                squares -= parts
        return coef, np.maximum(squares, _ROUNDING, out=squares)

    def statistic(self, draws: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return t or F for each draw and point, and the degrees of freedom of its denominator.

        Each group has its own variance. Without nuisance columns, that is Welch's t or F; with
        one group, it is the t of least squares, or the F of a repeated-measures ANOVA.
        """
        coef, squares = self.fit(draws)
        q, n_contrasts = coef.shape[:2]
        dofs = n_contrasts * self.dofs[:, None]
        variances = squares / dofs
        shares = np.einsum("gn,in,jn->gij", self.members, self.estimator, self.estimator)
        if q == 1:
            parts = shares[:, 0] * variances
            total = parts.sum(axis=0)
            dof = total**2 / np.sum(parts**2 / dofs, axis=0)
            if n_contrasts == 1:
                return coef[0, 0] / np.sqrt(total), dof
            return np.mean(coef[0] ** 2, axis=0) / total, dof
        precision = _invert(np.tensordot(shares, variances, axes=(0, 0)))
        wald = np.einsum("icp,ijp,jcp->p", coef, precision, coef) / n_contrasts
        spread = np.sum((np.tensordot(shares, precision) * variances) ** 2 / dofs, axis=0)
        return wald / (q + 2 * (q - 1) / (q + 2) * spread), q * (q + 2) / (3 * spread)

    def z(self, draws: np.ndarray | None = None) -> np.ndarray:
        """Put the statistic on one scale, whatever the degrees of freedom."""
        statistic, dof = self.statistic(draws)
        q = self.n_tested
        return t_to_z(statistic, dof) if q == 1 else _f_to_z(statistic, q, dof)


def _invert(matrices: np.ndarray) -> np.ndarray:
    """Invert positive definite (q, q, n) in place. LAPACK is slow on millions of tiny matrices."""
    for k in range(len(matrices)):
        pivot, column = matrices[k, k].copy(), matrices[:, k].copy()
        column[k], matrices[:, k] = 0, 0
        matrices[k, k] = 1
        matrices[k] /= pivot
        matrices -= column[:, None] * matrices[k]
    return matrices


def _fit(
    values: np.ndarray, design: SubjectDesign, present: np.ndarray, points: np.ndarray
) -> _Model | None:
    """Return the model of the subjects present, or None if they are too few to test."""
    members = np.eye(design.groups.max() + 1)[:, design.groups[present]]
    if members.sum(axis=1).min() < 2:
        return None
    nuisance, effect = design.nuisance[present], design.effect[present]
    nuisance = orth(nuisance) if nuisance.size else nuisance
    effect = effect if design.tests_mean else effect - effect.mean(axis=0)
    own = effect - nuisance @ (nuisance.T @ effect)
    if np.linalg.svd(own, compute_uv=False)[-1] ** 2 <= _ROUNDING * np.sum(effect**2):
        return None
    basis = np.c_[nuisance, orth(own)]
    dofs = members @ (1 - np.sum(basis**2, axis=1))
    if dofs.min() ** 2 <= _ROUNDING:
        return None
    data = values[present][..., points]
    residuals = data - np.tensordot(nuisance, np.tensordot(nuisance.T, data, 1), 1)
    norms = np.linalg.norm(residuals, axis=(0, 1))
    norms[norms <= _ROUNDING * np.linalg.norm(data, axis=(0, 1))] = 0
    residuals /= np.where(norms > 0, norms, np.inf)
    return _Model(present, points, residuals, norms, basis, np.linalg.pinv(own), members, dofs)


class DesignMap:
    """The test of a design at each point of (n_subjects, n_contrasts, n_points), skipping NaN."""

    def __init__(self, values: np.ndarray, design: SubjectDesign) -> None:
        missing = np.isnan(values).any(axis=1)
        _, first, pattern = np.unique(
            np.packbits(missing, axis=0), axis=1, return_index=True, return_inverse=True
        )
        fits = (
            _fit(values, design, ~missing[:, column], np.flatnonzero(pattern.ravel() == index))
            for index, column in enumerate(first)
        )
        self._models = [model for model in fits if model is not None]
        self.tested = np.zeros(values.shape[-1], dtype=bool)
        self.observed = np.zeros(values.shape[-1])
        self._design = design
        for model in self._models:
            self.tested[model.points] = True
            self.observed[model.points] = model.z()

    def describe(self) -> dict[str, np.ndarray]:
        """Return the statistic, its degrees of freedom and the effect's size at each point."""
        keys = ("statistic", "dof", "estimate", "error", "correlation", "effect_size")
        found = dict(zip(keys, np.full((len(keys), len(self.tested)), np.nan), strict=True))
        for model in self._models:
            (coef, squares), (statistic, dof) = model.fit(), model.statistic()
            unexplained = squares.sum(axis=0)
            own = {"statistic": statistic, "dof": dof}
            if model.n_tested > 1:
                own["effect_size"] = np.where(model.norms > 0, np.maximum(1 - unexplained, 0), 0)
            else:
                slope, tested = coef[0, 0], self._design.effect[model.present]
                unit = tested.std(ddof=1) if len(np.unique(self._design.effect)) > 2 else 1
                shares = model.members @ model.estimator[0] ** 2 / model.dofs
                own["estimate"] = slope * model.norms
                own["error"] = np.sqrt(shares @ squares) * model.norms
                own["correlation"] = slope / np.linalg.norm(model.estimator)
                own["effect_size"] = slope * unit / np.sqrt(unexplained / model.dofs.sum())
            for key, value in own.items():
                found[key][model.points] = value
        return found

    def drawn(self, draws: np.ndarray) -> np.ndarray:
        """Return z under each rearrangement, as (n_draws, n_points)."""
        maps = np.zeros((len(draws), len(self.tested)))
        for model in self._models:
            maps[:, model.points] = model.z(draws).reshape(len(draws), -1)
        return maps

    def comparable(self, z: np.ndarray) -> np.ndarray:
        """Return z as it is: it has one scale at every point."""
        return z

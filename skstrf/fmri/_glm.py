"""The linear model of one run: its design, its temporal noise and its estimates."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from .._utils import import_optional

Array = NDArray[np.float64]

# A first fit takes the noise's autocorrelation at lag k as lag1 * decay ** (k - 1): ARMA(1, 1).
_DECAYS = np.arange(10) / 10
_LAG1_STEPS = np.linspace(0.01, 0.99, 99)
# With thousands of voxels its small misfit would still show in an RDM, so a second fit adds AR(1)
# components with these coefficients.
_COMPONENTS = np.array([0, 0.25, 0.5, 0.7, 0.85])
_CHI2_95 = 11.07  # with one degree of freedom per component
_MIN_DOF = 10
_MIN_ITEMS_TO_WEIGH = 12  # fewer give too rough a spread
# With an earlier and a later copy, a regressor can take on another latency and width.
_SHIFTS = (-1.5, 1.5)


class RunFit(NamedTuple):
    """A run's estimates, their covariance per unit of noise, and the noise's spatial rank."""

    estimates: Array
    covariance: Array
    n_effective_voxels: float


class RunDesign:
    """A design matrix whose first ``n_items`` columns are wanted, with its factorisations."""

    def __init__(self, matrix: Array, n_items: int) -> None:
        n_scans, n_columns = matrix.shape
        if n_scans - n_columns < _MIN_DOF:
            raise ValueError(
                f"The design has {n_columns} regressors for {n_scans} scans, which leaves fewer "
                f"than {_MIN_DOF} to measure the noise. Use fewer confounds or trial types."
            )
        left, singular_values, _ = np.linalg.svd(matrix / np.linalg.norm(matrix, axis=0))
        if singular_values[-1] < 1e-8 * singular_values[0]:
            raise ValueError(
                "The design is singular: two trial types have the same timing, or one equals a "
                "confound. Merge or drop them."
            )
        self.matrix, self.n_items = matrix, n_items
        self._residual_basis = left[:, n_columns:]
        self._ar1_operators: dict[float, Array] = {}

    def with_confounds(self, confounds: Array) -> "RunDesign":
        """Add nuisance columns. Constant and repeated ones cost nothing."""
        varying = confounds[:, np.ptp(confounds, axis=0) > 0]
        if varying.size == 0:
            return self
        varying = (varying - varying.mean(axis=0)) / varying.std(axis=0)
        nuisance = np.column_stack([self.matrix[:, self.n_items :], varying])
        basis = linalg.orth(nuisance / np.linalg.norm(nuisance, axis=0), rcond=1e-6)
        return RunDesign(np.column_stack([self.matrix[:, : self.n_items], basis]), self.n_items)

    def fit(self, series: Array, noise_model: str) -> RunFit:
        """Estimate the items' responses in ``series``, of shape (n_scans, n_voxels)."""
        residuals = self._residual_basis.T @ series
        norms = np.linalg.norm(residuals, axis=0)
        noisy = norms > 1e-12 * np.linalg.norm(series, axis=0)
        if noisy.any():
            autocorrelation, n_effective = self._pooled_noise(residuals[:, noisy] / norms[noisy])
        else:
            autocorrelation, n_effective = np.eye(len(series))[0], float(series.shape[1])
        noise = linalg.toeplitz(autocorrelation)
        if noise_model == "pooled":
            operator = self.gls_operator(noise)
            if self.n_items >= _MIN_ITEMS_TO_WEIGH and noisy.any():
                # Z-scoring will weigh each voxel by the spread of its whitened estimates, which
                # is larger where the noise is slower. The pool must weigh them alike.
                spread = _whitened_spread(operator, noise, series[:, noisy])
                noise = self._refine_noise(noise, residuals[:, noisy] / spread, n_effective)
                operator = self.gls_operator(noise)
            return RunFit(operator @ series, operator @ noise @ operator.T, n_effective)

        coefficients = np.zeros(series.shape[1])
        if noise_model == "ar1":
            coefficients[noisy] = _binned_ar1(self._residual_basis @ residuals[:, noisy])
        estimates = np.empty((self.n_items, series.shape[1]))
        covariance = np.zeros((self.n_items, self.n_items))
        for coefficient in np.unique(coefficients):
            voxels = coefficients == coefficient
            operator = self._ar1_operator(float(coefficient))
            estimates[:, voxels] = operator @ series[:, voxels]
            # Residuals understate the autocorrelation, so the covariance that the fit itself
            # reports is not the one its estimates have.
            covariance += voxels.mean() * (operator @ noise @ operator.T)
        return RunFit(estimates, covariance, n_effective)

    def gls_operator(self, noise: Array) -> Array:
        """Give the matrix from a time series to its generalised least-squares estimates."""
        weighted = linalg.cho_solve(linalg.cho_factor(noise), self.matrix)
        scale = np.linalg.norm(self.matrix, axis=0)[:, None]
        gram = self.matrix.T @ weighted / (scale * scale.T)
        return (np.linalg.solve(gram, weighted.T / scale) / scale)[: self.n_items]

    def _ar1_operator(self, coefficient: float) -> Array:
        if coefficient not in self._ar1_operators:
            model = import_optional("nilearn.glm", extra="fmri").ARModel(self.matrix, coefficient)
            whitener = model.whiten(np.eye(len(self.matrix)))
            self._ar1_operators[coefficient] = model.calc_beta[: self.n_items] @ whitener
        return self._ar1_operators[coefficient]

    @cached_property
    def _noise_candidates(self) -> list[tuple[Array, Array, Array, Array, Array]]:
        """Diagonalise, for each decay, the residuals' covariance under every lag-1 value."""
        basis = self._residual_basis
        candidates = []
        for decay in _DECAYS:
            tail = np.r_[0, decay ** np.arange(len(basis) - 1)]
            eigenvalues, axes = np.linalg.eigh(basis.T @ linalg.toeplitz(tail) @ basis)
            # The noise's spectrum is positive for lag1 between (decay - 1) / 2 and (decay + 1) / 2.
            lag1 = (decay - 1) / 2 + _LAG1_STEPS
            variances = 1 + lag1[:, None] * eigenvalues
            candidates.append((tail, axes, lag1, 1 / variances, np.log(variances).mean(axis=1)))
        return candidates

    def _pooled_noise(self, residuals: Array) -> tuple[Array, float]:
        """Fit one autocorrelation to all voxels by restricted maximum likelihood.

        The residuals' plain autocorrelation would not do: a design with one regressor per trial
        takes away much of the slow noise, and the rest looks white or worse.
        """
        n_dof, n_voxels = residuals.shape
        root = residuals
        if n_voxels > n_dof:
            eigenvalues, vectors = np.linalg.eigh(residuals @ residuals.T)
            root = vectors * np.sqrt(np.maximum(eigenvalues, 0))
        losses = [
            np.log(precisions @ np.square(axes.T @ root).sum(axis=1)) + log_determinants
            for _, axes, _, precisions, log_determinants in self._noise_candidates
        ]
        best, step = np.unravel_index(np.argmin(losses), np.shape(losses))
        tail, axes, lag1, precisions, _ = self._noise_candidates[best]
        white = (axes * np.sqrt(precisions[step])).T @ residuals
        return np.r_[1, lag1[step] * tail[1:]], effective_voxels(white)

    def _refine_noise(self, noise: Array, residuals: Array, n_effective: float) -> Array:
        """Take one Fisher-scoring step over the AR(1) components, if the residuals call for it."""
        basis = self._residual_basis
        root = np.linalg.cholesky(basis.T @ noise @ basis)
        white = linalg.solve_triangular(root, residuals, lower=True)
        scatter = white @ white.T
        misfit = scatter * len(root) / np.trace(scatter) - np.eye(len(root))
        whitener = linalg.solve_triangular(root, basis.T, lower=True)
        components = [linalg.toeplitz(rho ** np.arange(len(noise))) for rho in _COMPONENTS]
        effects = np.array([(whitener @ part @ whitener.T).ravel() for part in components])
        gradient = effects @ misfit.ravel()
        step = np.linalg.lstsq(effects @ effects.T, gradient, rcond=1e-10)[0]
        if n_effective * (step @ gradient) / 2 < _CHI2_95:
            return noise
        refined = noise + np.tensordot(step, components, axes=1)
        return refined / refined[0, 0] if np.linalg.eigvalsh(refined)[0] > 1e-3 else noise


def effective_voxels(noise: Array) -> float:
    """Count the independent voxels that independent rows of ``noise`` behave like.

    Two such rows correlate by chance with variance ``1 / (n - 1)`` over ``n`` independent voxels.
    """
    norms = np.linalg.norm(noise, axis=0)
    rows = noise[:, norms > 0] / norms[norms > 0]
    n_rows, n_voxels = rows.shape
    if n_voxels < 3 or n_rows < 3:
        return float(max(n_voxels, 1))
    rows = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if lengths.min() < 1e-10:
        return 1.0
    rows /= lengths
    chance = (np.square(rows @ rows.T).sum() - n_rows) / (n_rows * (n_rows - 1))
    # Columns of one length make the rows look a little more alike than independent ones.
    return float(min(1 + n_rows / (n_rows + 2) / max(chance, 1e-12), n_voxels))


def _whitened_spread(operator: Array, noise: Array, series: Array) -> Array:
    """Give the length of each voxel's estimates once they are centred and whitened."""
    contrasts = linalg.helmert(len(operator)) @ operator
    root = np.linalg.cholesky(contrasts @ noise @ contrasts.T)
    spread = np.linalg.norm(linalg.solve_triangular(root, contrasts, lower=True) @ series, axis=0)
    return np.where(spread > 0, spread, np.inf)


def _binned_ar1(residuals: Array) -> Array:
    """Give each voxel's Yule-Walker coefficient, cut to hundredths as nilearn cuts it."""
    n_scans = len(residuals)
    lagged = np.einsum("tv,tv->v", residuals[1:], residuals[:-1]) / (n_scans - 1)
    return np.trunc(100 * lagged / np.square(residuals).mean(axis=0)) / 100


@lru_cache(maxsize=8)
def make_design(
    events: tuple[tuple[float, float, int], ...],
    n_items: int,
    n_scans: int,
    t_r: float,
    slice_time_ref: float,
    high_pass: float,
    flexible_hrf: bool,
) -> RunDesign:
    """Build nilearn's design (SPM response, cosine drift) for (onset, duration, column) events.

    Subjects who share their timing share the result, and with it the factorisations.
    """
    first_level = import_optional("nilearn.glm.first_level", extra="fmri")
    frame_times = (np.arange(n_scans) + slice_time_ref) * t_r
    table = pd.DataFrame(events, columns=["onset", "duration", "column"])

    def regressor(trials: pd.DataFrame, shift: float = 0.0) -> Array:
        condition = np.array([trials["onset"], trials["duration"], np.ones(len(trials))])
        return first_level.compute_regressor(condition, "spm", frame_times - shift)[0]

    columns = [regressor(trials) for _, trials in table.groupby("column")]
    drift = first_level.make_first_level_design_matrix(
        frame_times, drift_model="cosine" if high_pass else None, high_pass=high_pass
    )
    design = RunDesign(np.column_stack([*columns, drift.to_numpy()]), n_items)
    if not flexible_hrf:
        return design
    kinds = table.groupby(table["column"].clip(lower=n_items - 1))
    copies = [regressor(trials, shift) for _, trials in kinds for shift in _SHIFTS]
    return design.with_confounds(np.column_stack(copies))

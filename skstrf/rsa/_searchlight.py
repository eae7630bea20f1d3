"""RSA in a sphere around each voxel of a volume."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs import as_covariates, as_floats, as_patterns, as_stack, drop_single
from .._utils import check_choice, progress_bar, run_tasks
from ..exceptions import DataWarning
from ._distances import WEIGHTED, ConditionDesign, FlatPatternError, check_metric
from ._noise import NOISE_METHODS, FlatNoiseError, centre_residuals, estimate_precision
from ._similarity import check_comparison, similarity

_BATCH_CELLS = 2**20  # spheres x pairs in one job


def searchlight(
    patterns: Any,
    mask: Any,
    models: ArrayLike,
    *,
    radius: float = 2,
    voxel_size: ArrayLike = 1,
    threshold: float = 1.0,
    metric: str = "correlation",
    labels: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    residuals: Any = None,
    noise_method: str = "shrinkage_diag",
    dof: float | None = None,
    method: str = "spearman",
    covariates: ArrayLike | None = None,
    nan_policy: str = "raise",
    n_jobs: int | None = None,
    progress: bool = True,
) -> np.ndarray:
    """Map how well model RDMs fit the RDM of a sphere around each voxel.

    Only a batch of RDMs is held at a time.

    Parameters
    ----------
    patterns : array-like of shape (n_observations, n_voxels), or 4-D array or image
        The voxels of ``mask`` in C order, as nilearn's maskers give them, or volumes of shape
        (x, y, z, n_observations).
    mask : 3-D array or image
        Nonzero for the voxels to use. Spheres never include others.
    models : array-like of shape (n_pairs,) or (n_models, n_pairs)
        The model RDMs, with items in the order that :func:`compute_rdm` gives.
    radius : float, default=2
        A sphere holds the voxels strictly closer than this: 27 for 2, and 93 for 3.
    voxel_size : float or array-like of shape (3,), default=1
        A voxel's edges in the unit of ``radius``. By default ``radius`` counts voxels, even
        for an image; pass the edges in mm for a radius in mm.
    threshold : float, default=1.0
        The share of a sphere, cut at the array's edge, that must be in the mask.
    metric, labels, folds
        As in :func:`compute_rdm`.
    residuals : array-like or image, default=None
        For Mahalanobis and crossnobis: noise samples, laid out like ``patterns``, from which
        each sphere's precision is estimated.
    noise_method, dof
        ``method`` and ``dof`` of :func:`noise_precision`.
    method, covariates
        As in :func:`compare_rdms`.
    nan_policy : {"raise", "omit"}, default="raise"
        If models have NaN, ``"omit"`` uses the cells that all of them have.
    n_jobs : int, default=None
        The number of joblib workers.
    progress : bool, default=True
        Show a progress bar if the map takes long.

    Returns
    -------
    ndarray of shape (x, y, z) or (x, y, z, n_models)
        The scores. They are NaN where no sphere is centred, and, with a warning, where a
        sphere's distances are undefined.

    Examples
    --------
    >>> from skstrf.rsa import categorical_rdm
    >>> rng = np.random.default_rng(0)
    >>> kinds = np.arange(20) % 2
    >>> volumes = rng.normal(size=(8, 4, 4, 20))
    >>> volumes[:2] += 3 * rng.normal(size=(2, 4, 4, 2))[..., kinds]
    >>> scores = searchlight(volumes, np.ones((8, 4, 4)), categorical_rdm(kinds))
    >>> bool(scores[0].min() > 0.8 and scores[4:].max() < 0.3)
    True
    """
    spheres = _Spheres(mask, radius, voxel_size, threshold)
    design, means, noise = _prepare(
        spheres, patterns, metric, labels, folds, residuals, noise_method, dof
    )
    predicted, single = as_stack(models, "models")
    nuisance = as_covariates(covariates, predicted.shape[1])
    complete = np.zeros((1, math.comb(means.shape[1], 2)))
    valid = check_comparison(
        method, nan_policy, patterns=complete, models=predicted, covariates=nuisance
    )
    score = partial(similarity, b=predicted, covariates=nuisance, method=method, valid=valid)
    volume = np.full((*spheres.mask.shape, len(predicted)), np.nan)
    scores = _run(spheres, design, means, noise, score, len(predicted), n_jobs, progress)
    volume[*spheres.centers.T] = scores
    return drop_single(volume, single)


def searchlight_rdms(
    patterns: Any,
    mask: Any,
    *,
    radius: float = 2,
    voxel_size: ArrayLike = 1,
    threshold: float = 1.0,
    metric: str = "correlation",
    labels: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    residuals: Any = None,
    noise_method: str = "shrinkage_diag",
    dof: float | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the RDM of a sphere around each voxel.

    The result takes ``8 * n_spheres * n_pairs`` bytes. :func:`searchlight` compares with models
    and does not keep the RDMs.

    Parameters
    ----------
    patterns, mask
        As in :func:`searchlight`.
    radius, voxel_size, threshold
        The spheres, as in :func:`searchlight`.
    metric, labels, folds, residuals, noise_method, dof
        The distance, as in :func:`searchlight`.
    n_jobs : int, default=None
        The number of joblib workers.
    progress : bool, default=True
        Show a progress bar if the work takes long.

    Returns
    -------
    centers : ndarray of shape (n_spheres, 3)
        The index of each sphere's centre, in C order.
    rdms : ndarray of shape (n_spheres, n_pairs)
        Each sphere's RDM; NaN, with a warning, where its distances are undefined.

    Examples
    --------
    >>> volumes = np.random.default_rng(0).normal(size=(4, 3, 2, 5))
    >>> centers, rdms = searchlight_rdms(volumes, np.ones((4, 3, 2)))
    >>> centers.shape, rdms.shape
    ((24, 3), (24, 10))
    """
    spheres = _Spheres(mask, radius, voxel_size, threshold)
    design, means, noise = _prepare(
        spheres, patterns, metric, labels, folds, residuals, noise_method, dof
    )
    n_pairs = math.comb(means.shape[1], 2)
    return spheres.centers, _run(spheres, design, means, noise, None, n_pairs, n_jobs, progress)


class _Spheres:
    """The centres in a mask, and the masked voxels around each."""

    def __init__(self, mask: Any, radius: float, voxel_size: ArrayLike, threshold: float) -> None:
        self.affine = getattr(mask, "affine", None)
        self.mask = np.nan_to_num(as_floats(getattr(mask, "dataobj", mask), "mask")) != 0
        edges = as_floats(voxel_size, "voxel_size")
        if self.mask.ndim != 3 or not self.mask.any():
            raise ValueError(f"mask must be 3-D and not empty; got shape {self.mask.shape}.")
        if edges.shape not in [(), (3,)] or not (edges > 0).all():
            raise ValueError(f"voxel_size must be 1 or 3 positive numbers; got {voxel_size!r}.")
        if not edges.min() < radius < np.inf:
            raise ValueError(
                f"radius must exceed the voxel size, {edges.min():g}, or a sphere is one voxel; "
                f"got {radius!r}."
            )
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1; got {threshold!r}.")
        reach = np.minimum(radius // edges, np.array(self.mask.shape) - 1).astype(int)
        box = np.indices(2 * reach + 1).reshape(3, -1).T
        offsets = box[(((box - reach) * edges) ** 2).sum(axis=1) < radius**2]
        # Each voxel's column in the patterns: -1 outside the mask, -2 beyond the array.
        columns = np.where(self.mask, np.cumsum(self.mask).reshape(self.mask.shape) - 1, -1)
        self._columns = np.pad(columns, np.column_stack([reach, reach]), constant_values=-2)
        self._steps = np.ravel_multi_index(offsets.T, self._columns.shape)

        candidates = np.argwhere(self.mask)
        corners = np.ravel_multi_index(candidates.T, self._columns.shape)
        inside, total = np.zeros((2, len(candidates)))
        for step in self._steps:
            found = self._columns.take(corners + step)
            inside += found >= 0
            total += found >= -1
        self.centers = candidates[inside / total >= threshold]
        if not len(self.centers):
            raise ValueError(
                f"No sphere has {threshold:.0%} of its voxels in the mask; the most is "
                f"{(inside / total).max():.0%}. Lower threshold or radius."
            )

    def members(self, centers: np.ndarray) -> np.ndarray:
        """List each sphere's columns, one sphere a row. Negative entries stand for no voxel."""
        corners = np.ravel_multi_index(centers.T, self._columns.shape)
        return self._columns.take(corners[:, None] + self._steps)

    def table(self, data: Any, name: str) -> np.ndarray:
        """Bring volumes or masked patterns to shape (n_observations, n_voxels)."""
        affine = getattr(data, "affine", None)
        both = affine is not None and self.affine is not None
        if both and not np.allclose(np.asarray(affine), np.asarray(self.affine), atol=1e-3):
            raise ValueError(f"{name} and mask have different affines. Resample one to the other.")
        array = np.asanyarray(getattr(data, "dataobj", data))
        if array.ndim == 4 and array.shape[:3] == self.mask.shape:
            array = array[self.mask].T
        if array.ndim != 2 or array.shape[1] != self.mask.sum():
            raise ValueError(
                f"{name} must have shape (n, {self.mask.sum()}), a column for each voxel of the "
                f"mask, or ({', '.join(map(str, self.mask.shape))}, n); got {array.shape}."
            )
        return as_patterns(array, name)


Noise = tuple[np.ndarray, str, float] | None  # the arguments of estimate_precision
Score = Callable[[np.ndarray], np.ndarray] | None


def _prepare(
    spheres: _Spheres,
    patterns: Any,
    metric: str,
    labels: ArrayLike | None,
    folds: ArrayLike | None,
    residuals: Any,
    noise_method: str,
    dof: float | None,
) -> tuple[ConditionDesign, np.ndarray, Noise]:
    """Check the input, and do once the averaging that all spheres share."""
    check_metric(metric)
    check_choice(noise_method, "noise_method", NOISE_METHODS)
    table = spheres.table(patterns, "patterns")
    design = ConditionDesign.from_labels(len(table), metric, labels, folds)
    if residuals is None:
        return design, design.average(table), None
    if metric not in WEIGHTED:
        raise ValueError(f"metric={metric!r} uses no residuals. Use 'mahalanobis' or 'crossnobis'.")
    centred, dof = centre_residuals(spheres.table(residuals, "residuals"), None, dof)
    return design, design.average(table), (centred, noise_method, dof)


def _run(
    spheres: _Spheres,
    design: ConditionDesign,
    means: np.ndarray,
    noise: Noise,
    score: Score,
    width: int,
    n_jobs: int | None,
    progress: bool,
) -> np.ndarray:
    n_spheres = len(spheres.centers)
    step = int(np.clip(_BATCH_CELLS // math.comb(means.shape[1], 2), 1, 256))

    def jobs() -> Iterator[Any]:
        for start in range(0, n_spheres, step):
            members = spheres.members(spheres.centers[start : start + step])
            used = np.unique(members[members >= 0])  # a worker gets only these voxels
            local = [np.searchsorted(used, row[row >= 0]) for row in members]
            part = noise and (noise[0][:, used], *noise[1:])
            yield local, design, means[..., used], part, score, width

    output, done, n_undefined = np.empty((n_spheres, width)), 0, 0
    with progress_bar(total=n_spheres, desc="Searchlight", enabled=progress) as bar:
        for values, undefined in run_tasks(_batch, jobs(), n_jobs=n_jobs):
            output[done : done + len(values)] = values
            done, n_undefined = done + len(values), n_undefined + undefined
            bar.update(len(values))
    if n_undefined:
        warnings.warn(
            f"{n_undefined} of {n_spheres} spheres are NaN, because a pattern or the noise has no "
            "variance in them. Take voxels without signal out of the mask.",
            DataWarning,
            stacklevel=3,
        )
    return output


def _batch(
    members: list[np.ndarray],
    design: ConditionDesign,
    means: np.ndarray,
    noise: Noise,
    score: Score,
    width: int,
) -> tuple[np.ndarray, int]:
    """Return the spheres' RDMs or scores, and how many of them are undefined."""
    rdms = {}
    for index, columns in enumerate(members):
        with suppress(FlatPatternError, FlatNoiseError):
            precision = noise and estimate_precision(noise[0][:, columns], *noise[1:])
            rdms[index] = design.distances(means.take(columns, axis=2), precision)
    values = np.full((len(members), width), np.nan)
    if rdms:
        stack = np.stack(list(rdms.values()))
        values[list(rdms)] = score(stack) if score else stack
    return values, len(members) - len(rdms)

"""RSA in a sphere around each voxel of a volume."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils import check_flag, import_optional
from ._distances import ConditionDesign, check_metric
from ._noise import check_independent
from ._patches import Noise, PatchAnalysis, prepare_scores
from ._rdm_labels import read_rdms
from ._rdms import RDMs, as_floats, as_patterns, drop_single

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

# A larger sphere holds over 500 voxels, so its radius may well have been meant in millimetres.
_MOST_VOXELS = 5


def searchlight(
    patterns: "ArrayLike | SpatialImage",
    mask: "ArrayLike | SpatialImage",
    models: RDMs,
    *,
    radius: float = 2,
    voxel_size: ArrayLike | None = None,
    threshold: float = 0.0,
    metric: str = "correlation",
    labels: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    residuals: "ArrayLike | SpatialImage | None" = None,
    noise_method: str = "shrinkage_diag",
    dof: float | None = None,
    method: str = "spearman",
    covariates: ArrayLike | None = None,
    nan_policy: str = "raise",
    as_image: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> "np.ndarray | SpatialImage":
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
        The model RDMs, with items in the order that :func:`compute_rdm` gives. Labelled RDMs are
        matched to ``labels``.
    radius : float, default=2
        A sphere holds the voxels strictly closer than this: 27 for 2, and 93 for 3.
    voxel_size : float or array-like of shape (3,), default=None
        A voxel's edges in the unit of ``radius``: in mm for a radius in mm, or 1 to count voxels.
        By default ``radius`` counts voxels, and may be 5 at most for an image.
    threshold : float, default=0.0
        The share of a sphere, cut at the array's edge, that must be in the mask. By default every
        voxel gets a value. 1 keeps whole spheres only, as rsatoolbox does.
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
    as_image : bool, default=False
        Return a NIfTI image with the affine of ``mask`` or ``patterns``, one of which must be an
        image. Needs the ``fmri`` extra.
    n_jobs : int, default=None
        The number of joblib workers.
    progress : bool, default=True
        Show a progress bar if the map takes long.

    Returns
    -------
    ndarray of shape (x, y, z) or (x, y, z, n_models), or nibabel.Nifti1Image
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
    check_flag(as_image, "as_image")
    template = mask if hasattr(mask, "affine") else patterns
    if as_image and not hasattr(template, "affine"):
        raise ValueError("as_image=True needs an affine, so mask or patterns must be an image.")
    spheres = _Spheres(mask, patterns, radius, voxel_size, threshold)
    design, means, noise = _prepare(
        spheres, patterns, metric, labels, folds, residuals, noise_method, dof
    )
    arguments = {"models": models, "covariates": covariates}
    given = read_rdms(arguments, items=design.names, data=patterns)
    predicted, nuisance = given.stacks
    score = prepare_scores(design, predicted, nuisance, method, nan_policy)
    scores = PatchAnalysis(design, score, len(predicted)).run(
        means, spheres, len(spheres), noise, unit="spheres", n_jobs=n_jobs, progress=progress
    )
    volume = np.full((*spheres.mask.shape, len(predicted)), np.nan)
    volume[*spheres.centers.T] = scores[:, 0]
    volume = drop_single(volume, given.is_single("models"))
    if not as_image:
        return volume
    # Not the template's header, whose integer type would round the scores.
    image = import_optional("nibabel", extra="fmri").Nifti1Image(volume, template.affine)
    if hasattr(template, "get_sform") and (space := template.get_sform(coded=True)[1]):
        image.set_sform(template.affine, int(space))
    return image


def searchlight_rdms(
    patterns: "ArrayLike | SpatialImage",
    mask: "ArrayLike | SpatialImage",
    *,
    radius: float = 2,
    voxel_size: ArrayLike | None = None,
    threshold: float = 0.0,
    metric: str = "correlation",
    labels: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    residuals: "ArrayLike | SpatialImage | None" = None,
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
    spheres = _Spheres(mask, patterns, radius, voxel_size, threshold)
    design, means, noise = _prepare(
        spheres, patterns, metric, labels, folds, residuals, noise_method, dof
    )
    rdms = PatchAnalysis(design).run(
        means, spheres, len(spheres), noise, unit="spheres", n_jobs=n_jobs, progress=progress
    )
    return spheres.centers, rdms[:, 0]


class _Spheres:
    """The centres in a mask, and the masked voxels around each."""

    def __init__(
        self,
        mask: Any,
        patterns: Any,
        radius: float,
        voxel_size: ArrayLike | None,
        threshold: float,
    ) -> None:
        self.affine = getattr(mask, "affine", None)
        self.mask = np.nan_to_num(as_floats(getattr(mask, "dataobj", mask), "mask")) != 0
        affine = getattr(patterns, "affine", self.affine)
        if voxel_size is None and affine is not None and radius > _MOST_VOXELS:
            sizes = np.linalg.norm(np.asarray(affine)[:3, :3], axis=0).round(3).tolist()
            if sizes != [1, 1, 1]:
                raise ValueError(
                    f"Is radius={radius:g} in millimetres or in voxels? Pass voxel_size={sizes} "
                    "for millimetres, or voxel_size=1 for voxels."
                )
        edges = as_floats(1 if voxel_size is None else voxel_size, "voxel_size")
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

    def __len__(self) -> int:
        return len(self.centers)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield each sphere's columns."""
        for centers in np.array_split(self.centers, math.isqrt(len(self))):
            yield from (columns[columns >= 0] for columns in self.members(centers))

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
    table = spheres.table(patterns, "patterns")
    design = ConditionDesign.from_labels(len(table), metric, labels, folds)
    samples = None if residuals is None else spheres.table(residuals, "residuals")
    noise = Noise.from_residuals(samples, metric, noise_method, dof)
    if noise.residuals is not None and metric == "crossnobis":
        variances = np.mean(noise.residuals**2, axis=0)
        precision = 1 / np.where(variances > 0, variances, np.inf)
        check_independent(precision, table, design.items, "Or omit residuals.")
    return design, design.average(table)[None], noise

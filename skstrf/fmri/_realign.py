"""Rigid motion correction and run-to-run registration, with SimpleITK."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.utils import Bunch

from .._utils import import_optional, progress_bar, run_tasks
from ._images import Image, as_runs, load_image

MOTION_COLUMNS = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
_HEAD_RADIUS = 50.0  # mm; turns a rotation into a distance, as in framewise displacement
# A head is nearly round, so turning it changes the image far less than its radius suggests. With
# the radius in place of this length (mm), the search stops short of the true angles.
_LEVER = 20.0
_N_SAMPLES = 8000
_MIN_CORRELATION = 0.5


def realign(images: Sequence[Image], *, n_jobs: int | None = None, progress: bool = True) -> Bunch:
    """Correct head motion within runs, and register the runs of one subject to the first.

    Every volume is registered rigidly to the median of its run, and that median to the first
    run's. The two transforms are joined, so that the data are interpolated once, by cubic
    splines. Slice timing and distortion are not corrected. Needs the ``fmri`` extra.

    Parameters
    ----------
    images : list of 4-D NIfTI files or images
        The runs. They may differ in shape, position and day.
    n_jobs : int, default=None
        The number of runs to work on at once.
    progress : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    Bunch
        images : list of Nifti1Image
            The runs on the first run's grid. Voxels outside any run's field of view are 0.
        motion : list of DataFrame of shape (n_scans, 6)
            The head's position in each volume relative to the run's median: ``trans_x``,
            ``trans_y``, ``trans_z`` in mm and ``rot_x``, ``rot_y``, ``rot_z`` in radians, along
            the scanner's axes. Pass it to :func:`estimate_patterns` as ``confounds``.
        framewise_displacement : list of ndarray of shape (n_scans,)
            The summed change of the six from the volume before, in mm on a 50 mm sphere.
    """
    nibabel = import_optional("nibabel", extra="fmri")
    import_optional("SimpleITK", extra="fmri")
    runs = [load_image(image, 4, f"Run {index}") for index, image in enumerate(as_runs(images), 1)]
    if not runs:
        raise ValueError("images is empty. Give at least one run.")
    for index, run in enumerate(runs, 1):
        if min(run.shape[:3]) < 4:
            raise ValueError(
                f"Run {index} has the shape {run.shape}. Estimating motion takes at least 4 "
                "voxels along each axis."
            )
        if not np.isfinite(run.dataobj).all() or not np.ptp(run.dataobj, axis=(0, 1, 2)).all():
            raise ValueError(
                f"Run {index} holds NaN, infinity or a blank volume. Realign the raw images."
            )
    target = np.median(runs[0].dataobj, axis=3), runs[0].affine
    tasks = (
        (index, np.asarray(run.dataobj), run.affine, target, progress)
        for index, run in enumerate(runs, 1)
    )
    results = list(run_tasks(_realign_run, tasks, n_jobs=n_jobs))
    covered = np.all([inside for _, _, inside in results], axis=0)
    motion = [pd.DataFrame(values, columns=MOTION_COLUMNS) for _, values, _ in results]
    return Bunch(
        images=[nibabel.Nifti1Image(data * covered[..., None], target[1]) for data, *_ in results],
        motion=motion,
        framewise_displacement=[framewise_displacement(table) for table in motion],
    )


def framewise_displacement(motion: pd.DataFrame) -> NDArray[np.float64]:
    """Sum the six absolute changes between volumes, in mm."""
    steps = np.abs(np.diff(motion[MOTION_COLUMNS].to_numpy(), axis=0))
    return np.r_[0, steps @ np.repeat([1, _HEAD_RADIUS], 3)]


def _realign_run(
    index: int,
    data: NDArray[np.float32],
    affine: NDArray[np.float64],
    target: tuple[NDArray[np.float32], NDArray[np.float64]],
    progress: bool,
) -> tuple[NDArray[np.float32], NDArray[np.float64], NDArray[np.bool_]]:
    """Give a run on the target's grid, its motion, and the target's voxels that it covers."""
    sitk = import_optional("SimpleITK", extra="fmri")
    grid = _to_itk(*target)
    median = np.median(data, axis=3)
    between = sitk.Euler3DTransform()
    if index > 1:
        between = _register_runs(index, target, (median, affine))
    reference = _to_itk(_blur(median, affine, 2.0), affine)
    region = _to_itk(_head(median).astype(np.uint8), affine)
    within = sitk.Euler3DTransform(_centre(median, affine))
    corrected = np.empty((*target[0].shape, data.shape[3]), np.float32)
    motion = np.empty((data.shape[3], 6))
    for scan in progress_bar(range(data.shape[3]), desc=f"Realign run {index}", enabled=progress):
        # The last volume's position is the best guess of this one's.
        _register(reference, _to_itk(_blur(data[..., scan], affine, 2.0), affine), region, within)
        motion[scan] = np.roll(within.GetParameters(), 3)
        resampled = sitk.Resample(
            _to_itk(data[..., scan], affine),
            grid,
            sitk.CompositeTransform([within, between]),
            sitk.sitkBSpline,
            useNearestNeighborExtrapolator=True,
        )
        corrected[..., scan] = sitk.GetArrayFromImage(resampled).T
    field = _to_itk(np.ones(median.shape, np.uint8), affine)
    inside = sitk.Resample(field, grid, between, sitk.sitkNearestNeighbor)
    return corrected, motion, sitk.GetArrayFromImage(inside).T > 0


def _register_runs(
    index: int, fixed: tuple[np.ndarray, np.ndarray], moving: tuple[np.ndarray, np.ndarray]
) -> Any:
    """Register two runs' medians, coarse to fine, starting with their centres on each other."""
    sitk = import_optional("SimpleITK", extra="fmri")
    transform = sitk.Euler3DTransform(_centre(*fixed))
    transform.SetTranslation(np.subtract(_centre(*moving), _centre(*fixed)).tolist())
    region = _to_itk(_head(fixed[0]).astype(np.uint8), fixed[1])
    for sigma in (8.0, 4.0, 2.0):
        one, other = (_to_itk(_blur(*image, sigma), image[1]) for image in (fixed, moving))
        correlation = _register(one, other, region, transform, step=sigma)
    if correlation < _MIN_CORRELATION:
        raise ValueError(
            f"Run {index} could not be registered to run 1: at best they correlate at "
            f"{correlation:.2f}. Check that both show the same head, with correct affines."
        )
    return transform


def _register(fixed: Any, moving: Any, region: Any, transform: Any, step: float = 0.5) -> float:
    """Improve ``transform`` in place, and give the images' correlation under it."""
    sitk = import_optional("SimpleITK", extra="fmri")
    method = sitk.ImageRegistrationMethod()
    # Sums split over threads would make the result depend on the machine.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(region)
    method.SetMetricSamplingStrategy(method.REGULAR)
    n_inside = np.count_nonzero(sitk.GetArrayViewFromImage(region))
    method.SetMetricSamplingPercentage(min(1.0, _N_SAMPLES / n_inside), seed=1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=step, minStep=0.002, numberOfIterations=200, gradientMagnitudeTolerance=1e-12
    )
    method.SetOptimizerScales([_LEVER**2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError as error:
        raise ValueError(f"SimpleITK could not register the images: {error}") from error
    return float(np.sqrt(max(-method.GetMetricValue(), 0)))


def _to_itk(data: np.ndarray, affine: NDArray[np.float64]) -> Any:
    """Wrap a volume, keeping NIfTI's world axes so that motion is reported along them."""
    sitk = import_optional("SimpleITK", extra="fmri")
    image = sitk.GetImageFromArray(np.ascontiguousarray(data.T))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def _blur(data: np.ndarray, affine: NDArray[np.float64], sigma: float) -> np.ndarray:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return ndimage.gaussian_filter(data, sigma / spacing, mode="nearest")


def _head(data: np.ndarray) -> NDArray[np.bool_]:
    """Find the head and a rim around it, whose edge says most about its position."""
    return ndimage.binary_dilation(data > data.mean(), iterations=2)


def _centre(data: np.ndarray, affine: NDArray[np.float64]) -> list[float]:
    return (affine @ np.r_[ndimage.center_of_mass(data > data.mean()), 1])[:3].tolist()

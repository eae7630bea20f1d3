"""Read a subject's runs, and take the time series of one set of voxels from all of them."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from .._inputs import FilePath
from .._utils import import_optional

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

#: A NIfTI file, or an image that is already loaded.
Image: TypeAlias = Union[FilePath, "SpatialImage"]


def as_runs(value: Any) -> list[Any]:
    """Turn one run, or a sequence of runs, into a list."""
    if isinstance(value, list | tuple) or (hasattr(value, "iloc") and value.ndim == 1):
        return list(value)
    return [value]


def load_image(image: Any, ndim: int, name: str) -> Any:
    """Load a NIfTI file or image into memory as float32, and check its number of dimensions."""
    nibabel = import_optional("nibabel", extra="fmri")
    if isinstance(image, str | os.PathLike):
        name = f"{name} ({image})"
    elif not hasattr(image, "affine"):
        raise ValueError(f"{name} must be a NIfTI file or image, not {type(image).__name__}.")
    try:
        if not hasattr(image, "affine"):
            image = nibabel.load(image)
        data = np.asarray(image.dataobj, dtype=np.float32)
    except (nibabel.filebasedimages.ImageFileError, EOFError) as error:
        raise ValueError(f"{name} is not a whole NIfTI file: {error}") from error
    if ndim == 3 and data.ndim == 4 and data.shape[3] == 1:
        data = data[..., 0]
    if data.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimensions, but its shape is {data.shape}.")
    return nibabel.Nifti1Image(data, image.affine)


def masked_series(
    images: Sequence[Any],
    mask: Image | Sequence[Image] | None,
    roi: Image | None,
    smoothing_fwhm: float | None,
) -> "tuple[list[NDArray[np.float32]], SpatialImage]":
    """Give each run's (n_scans, n_voxels) series within one mask, and that mask."""
    nibabel = import_optional("nibabel", extra="fmri")
    masking = import_optional("nilearn.masking", extra="fmri")
    runs = [load_image(image, 4, f"Run {index}") for index, image in enumerate(images, 1)]
    first = runs[0]
    for index, run in enumerate(runs[1:], 2):
        if not _same_grid(run, first):
            raise ValueError(
                f"Run {index} (shape {run.shape[:3]}) is not on the voxel grid of run 1 (shape "
                f"{first.shape[:3]}). Register the runs to each other with skstrf.fmri.realign."
            )
    inside = np.ones(first.shape[:3], bool)
    if mask is None:
        for run in runs:
            inside &= brain_mask(run)
    else:
        for one in as_runs(mask):
            inside &= _on_grid(one, first, "mask")
    for run in runs:
        inside &= np.isfinite(run.dataobj).all(axis=3)
        inside &= (run.dataobj != run.dataobj[..., :1]).any(axis=3)
    if not inside.any():
        raise ValueError(
            "The mask holds no voxel that varies in every run. Pass a mask that lies on the images."
        )
    if roi is not None:
        inside &= _on_grid(roi, first, "roi")
        if not inside.any():
            raise ValueError(
                "The ROI has no voxel inside the brain mask. It must be in the space of the "
                "images: an atlas in MNI space does not fit raw, native-space runs."
            )
    mask = nibabel.Nifti1Image(inside.astype(np.uint8), first.affine)
    return [masking.apply_mask(run, mask, smoothing_fwhm=smoothing_fwhm) for run in runs], mask


def brain_mask(run: "SpatialImage") -> NDArray[np.bool_]:
    """Find the bright voxels of a 4-D EPI run."""
    masking = import_optional("nilearn.masking", extra="fmri")
    return np.asarray(masking.compute_epi_mask(run).dataobj) > 0


def _same_grid(a: "SpatialImage", b: "SpatialImage") -> bool:
    return a.shape[:3] == b.shape[:3] and np.allclose(a.affine, b.affine, atol=1e-3)


def _on_grid(region: Image, run: "SpatialImage", name: str) -> NDArray[np.bool_]:
    """Resample a binary image to the voxels of ``run``."""
    nibabel = import_optional("nibabel", extra="fmri")
    region = load_image(region, 3, name)
    data = np.nan_to_num(region.dataobj)
    if (n_values := len(np.unique(data[data != 0]))) > 1:
        raise ValueError(
            f"{name} holds {n_values} different values besides 0, like an atlas or a probability "
            "map. Choose its voxels first, for example with nilearn.image.math_img."
        )
    if _same_grid(region, run):
        return data != 0
    binary = nibabel.Nifti1Image((data != 0).astype(np.uint8), region.affine)
    processing = import_optional("nibabel.processing", extra="fmri")
    resampled = processing.resample_from_to(
        binary, (run.shape[:3], run.affine), order=0, mode="grid-constant"
    )
    return np.asarray(resampled.dataobj) > 0

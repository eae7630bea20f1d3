"""Where in the brain the columns of a signal are: voxels, vertices, or an atlas's regions."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from xml.parsers.expat import ExpatError

import numpy as np
from numpy.typing import ArrayLike

from .._formats import read_table
from .._utils import brief, import_optional
from ._images import _on_grid, _same_grid, load_image
from ._runs import Run, space_of

if TYPE_CHECKING:
    from nibabel import GiftiImage, Nifti1Image

# Spaces that are one subject's own. Any other is a template.
_OWN_SPACES = ("T1w", "T2w", "anat", "fsnative", "func", "run", "session", "boldref", "sbref")
# The most values of a NIfTI file to hold at once.
_BATCH = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class Places:
    """The columns of an fMRI signal. :func:`~skstrf.io.read_fmriprep` gives it as ``info``.

    Attributes
    ----------
    ch_names : list of str
        A voxel's indices as ``"12_30_7"``, a vertex as ``"lh_123"``, or a region's name.
    sfreq : float
        The rate in Hz, also as ``info["sfreq"]``.
    space : str
        fMRIPrep's name for it.
    columns : ndarray of int
        For each voxel of the grid, or each vertex of both hemispheres, its column or -1.
    affine : ndarray or None
        From a voxel's indices to millimetres. None on the surface.
    n_left : int
        The vertices of the left hemisphere.
    regions : list of str
        The names of an atlas's regions, or none.
    """

    sfreq: float
    space: str
    columns: np.ndarray
    affine: np.ndarray | None = None
    n_left: int = 0
    regions: Sequence[str] = ()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"<{len(self.ch_names)} {self.noun} in {self.space}, at {self.sfreq:g} Hz>"

    @cached_property
    def ch_names(self) -> list[str]:
        """The names of the columns."""
        if self.regions:
            return list(self.regions)
        inside = np.argwhere(self.columns >= 0).tolist()
        if self.affine is not None:
            return [f"{i}_{j}_{k}" for i, j, k in inside]
        return [f"lh_{i}" if i < self.n_left else f"rh_{i - self.n_left}" for (i,) in inside]

    @property
    def noun(self) -> str:
        """What the columns are: "voxels", "vertices" or "regions"."""
        return "regions" if self.regions else "vertices" if self.affine is None else "voxels"

    @property
    def is_template(self) -> bool:
        """Whether a place in this space is the same in all subjects."""
        return self.space.partition("_")[0] not in _OWN_SPACES

    def copy(self) -> Self:
        """Return itself, since it cannot change."""
        return self

    def get_channel_types(self) -> list[str]:
        """Return "bold" for each column."""
        return ["bold"] * len(self.ch_names)

    def to_images(self, values: ArrayLike) -> "dict[str, Nifti1Image | GiftiImage]":
        """Put a value for each column back into the brain, with NaN elsewhere.

        Parameters
        ----------
        values : array of shape (n_columns,)

        Returns
        -------
        dict
            A NIfTI image under ``".nii.gz"``, or GIFTI images under ``"_hemi-L.func.gii"`` and
            ``"_hemi-R.func.gii"``: the endings of their files.
        """
        nibabel = import_optional("nibabel", extra="fmri")
        if (values := np.asarray(values, np.float32)).shape != (len(self.ch_names),):
            raise ValueError(
                f"values has the shape {values.shape}. Give one for each of the "
                f"{len(self.ch_names)} {self.noun}."
            )
        placed = np.where(self.columns >= 0, values[self.columns], np.float32("nan"))
        if self.affine is not None:
            return {".nii.gz": nibabel.Nifti1Image(placed, self.affine)}
        gifti, halves = nibabel.gifti, np.split(placed, [self.n_left])
        return {
            f"_hemi-{side[0]}.func.gii": gifti.GiftiImage(
                darrays=[gifti.GiftiDataArray(half)],
                meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=f"Cortex{side}"),
            )
            for side, half in zip(("Left", "Right"), halves, strict=True)
        }

    def read(self, run: Run) -> np.ndarray:
        """Return a run's raw signal, (n_volumes, n_columns). A region is its voxels' mean."""
        inside, parts = self.columns >= 0, []
        if self.affine is None:
            whole = np.hstack([_read_surface(path) for path in run.images])
            _check_size(run.path, whole.shape[1], inside.size)
            return self._reduce(whole[:, inside])
        with _opened(run.path) as image:
            step = max(_BATCH // inside.size, 1)
            for start in range(0, image.shape[3], step):
                volumes = np.asarray(image.dataobj[..., start : start + step], np.float32)
                parts.append(self._reduce(np.ascontiguousarray(volumes[inside].T)))
        return np.concatenate(parts)

    def _reduce(self, values: np.ndarray) -> np.ndarray:
        if not self.regions:
            return values
        owners, means = self.columns[self.columns >= 0], []
        for region in range(len(self.regions)):
            own = values[:, owners == region]
            # The medial wall is NaN throughout.
            own = own[:, ~np.isnan(own).all(axis=0)] if not np.isnan(own).all() else own
            means.append(own.mean(axis=1, dtype=float))
        return np.column_stack(means)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    nibabel = import_optional("nibabel", extra="fmri")
    try:
        # Otherwise each batch of volumes would unpack the file from its start.
        yield nibabel.load(path, **({} if path.suffix == ".gii" else {"keep_file_open": True}))
    except (nibabel.filebasedimages.ImageFileError, EOFError, ExpatError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole image ({error}). Copy it again.") from error


def _read_surface(path: Path) -> np.ndarray:
    """Return (n_maps, n_vertices)."""
    with _opened(path) as image:
        return np.vstack([array.data.T for array in image.darrays]).astype(np.float32)


def _check_size(path: Path, found: int, wanted: int) -> None:
    if found != wanted:
        raise ValueError(
            f"{path} has {found} vertices, but the first run has {wanted}. Give files of one mesh."
        )


def _on_surface(paths: Sequence[Path], sizes: list[int]) -> np.ndarray:
    if len(set(paths)) < 2 or paths[0].suffix != ".gii":
        raise ValueError(
            f"{paths[0]} does not fit runs on the surface. Give a GIFTI file for each hemisphere, "
            'with {hemi} for L and R, as in "atlas_hemi-{hemi}.label.gii".'
        )
    halves = [np.nan_to_num(_read_surface(path)[0]) for path in paths]
    for path, half, size in zip(paths, halves, sizes, strict=True):
        _check_size(path, len(half), size)
    return np.concatenate(halves)


def label_table(atlas: Path) -> Path:
    """Return where BIDS keeps the names of an atlas's regions."""
    return atlas.with_name(atlas.name.partition(".")[0] + ".tsv")


def _surface_atlas(paths: Sequence[Path], sizes: list[int]) -> tuple[np.ndarray, dict[int, str]]:
    labels, names = _on_surface(paths, sizes).astype(int), dict[int, str]()
    # The hemispheres may use the same numbers.
    shift = labels.max() + 1
    for path, side, first in zip(paths, ("lh", "rh"), (0, shift), strict=True):
        with _opened(path) as image:
            own = {label.key: getattr(label, "label", "") for label in image.labeltable.labels}
        names |= {first + n: f"{side}_{own.get(n) or f'region{n}'}" for n in set(labels.tolist())}
    labels[sizes[0] :] += shift * (labels[sizes[0] :] > 0)
    return labels, names


def _volume_atlas(path: Path, grid: Any) -> tuple[np.ndarray, dict[int, str]]:
    atlas = load_image(path, 3, "atlas")
    if not _same_grid(atlas, grid):
        processing = import_optional("nibabel.processing", extra="fmri")
        to = grid.shape[:3], grid.affine
        atlas = processing.resample_from_to(atlas, to, order=0, mode="grid-constant")
    if ((labels := np.nan_to_num(atlas.dataobj)) % 1).any():
        raise ValueError(f"{path} holds fractions. An atlas has a whole number for each region.")
    names = {int(number): f"region{number:.0f}" for number in np.unique(labels)}
    if (table := label_table(path)).is_file():
        keys = ["index", "name"]
        rows = read_table(table, required=keys, numeric=keys[:1], text=keys[1:], complete=keys)
        names |= dict(zip(rows["index"].astype(int), rows["name"], strict=True))
    return labels.astype(int), names


def find_places(
    runs: Sequence[Run], sfreq: float, mask: Sequence[Path], atlas: Sequence[Path]
) -> Places:
    """Choose the places that are in every run's brain mask, in ``mask`` and in ``atlas``.

    Those two have a path for the left and for the right hemisphere, or none.
    """
    first, affine, sizes = runs[0], None, [0]
    if first.is_surface:
        sizes = [_read_surface(path).shape[1] for path in first.images]
        inside = _on_surface(mask, sizes) != 0 if mask else np.ones(sum(sizes), bool)
        labels, names = _surface_atlas(atlas, sizes) if atlas else (inside, {})
    else:
        with _opened(first.path) as grid:
            affine, inside = grid.affine, np.ones(grid.shape[:3], bool)
        for run in runs:
            with _opened(run.path) as image:
                if image.ndim != 4 or not _same_grid(image, grid):
                    raise ValueError(
                        f"{run.path} is no series of volumes on the grid of {first.path.name}. "
                        "Choose a space with a fixed resolution, or runs that share a grid."
                    )
            assert run.mask is not None
            inside &= _on_grid(run.mask, grid, "The brain mask")
        inside &= _on_grid(mask[0], grid, "mask") if mask else True
        labels, names = _volume_atlas(atlas[0], grid) if atlas else (inside, {})
    if not (inside := inside & (labels > 0)).any():
        raise ValueError(
            f"No place of {first.path} is in the brain masks of all runs and in "
            f"{brief([*mask[:1], *atlas[:1]])}. A mask or atlas must be in the runs' space."
        )
    columns, regions = np.full(inside.shape, -1, np.int32), []
    if atlas:
        numbers, columns[inside] = np.unique(labels[inside], return_inverse=True)
        regions = [names[number] for number in numbers]
        if len(set(regions)) < len(regions):
            raise ValueError(f"Regions of {atlas[0]} share a name. Give each its own.")
    else:
        columns[inside] = np.arange(inside.sum())
    return Places(sfreq, space_of(first.path), columns, affine, sizes[0], regions)

"""One of fMRIPrep's runs as a time series: its clock, its confounds and its cleaned signal."""

import re
import warnings
from collections.abc import Sequence
from fnmatch import filter as matching
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from .._formats import read_table
from .._utils import brief, import_optional
from ..exceptions import DataWarning
from ._fmriprep import _SPATIAL_ENTITIES, _entities, _space, _timing
from ._realign import MOTION_COLUMNS

#: What is removed by default: head motion, and fMRIPrep's cosines for drifts slower than 128 s.
CONFOUNDS = (*MOTION_COLUMNS, "cosine*")
# A run may rightly have none of these.
_OPTIONAL = ("cosine*", "motion_outlier*")
_PATTERNS = "*_space-*desc-preproc_bold.nii", "*_space-*desc-preproc_bold.nii.gz"
_PATTERNS += ("*_hemi-L*_bold.func.gii",)  # type: ignore[assignment]
_LOBES = 3
# The most values that nilearn cleans at once, since it copies them several times.
_BATCH = 2**21


def find_runs(folder: Path) -> list[Path]:
    """List the preprocessed runs in all spaces. A left hemisphere stands for both."""
    folders = [*folder.glob("sub-*/func"), *folder.glob("sub-*/ses-*/func")]
    return sorted(p for own in folders for name in _PATTERNS for p in own.glob(f"sub-{name}"))


def space_of(path: Path) -> str:
    """Name a run's space, with its resolution or density."""
    density = _entities(path).get("den")
    return _space(path) + (f"_den-{density}" if density else "")


def choose_space(spaces: Sequence[str], wanted: str | None, where: object) -> str:
    """Return the one of ``spaces`` that is meant. Its resolution may go unsaid."""
    present = sorted(set(spaces))
    alike = [own for own in present if wanted is None or own.startswith(f"{wanted}_")]
    if wanted not in present and len(alike) != 1:
        cause = "has several spaces" if alike else f"has no space {wanted!r}"
        raise ValueError(f"{where} {cause}. Give space as one of {present}.")
    return wanted if wanted in present else alike[0]


def lanczos_weights(positions: np.ndarray, n_samples: int, width: float = 1) -> csr_array:
    """Return the weights (n_positions, n_samples) that interpolate a series between its samples.

    They pass what is slower than one cycle in ``2 * width`` samples. Beyond its ends, the series
    is taken to stay as it is there.
    """
    reach = int(np.ceil(_LOBES * width))
    samples = np.floor(positions).astype(int)[:, None] + np.arange(-reach, reach + 1)
    distances = (samples - positions[:, None]) / width
    taps = np.sinc(distances) * np.sinc(distances / _LOBES) * (np.abs(distances) < _LOBES)
    taps /= taps.sum(axis=1, keepdims=True)
    where = np.indices(taps.shape)[0].ravel(), samples.clip(0, n_samples - 1).ravel()
    return csr_array((taps.ravel(), where), shape=(len(positions), n_samples))


class Run:
    """A preprocessed run. Times are seconds from the start of its first volume, as in BIDS.

    Attributes
    ----------
    images : list of Path
        The NIfTI file, or the GIFTI files of the left and the right hemisphere.
    mask : Path or None
        The brain mask of a volume.
    t_r, reference : float
        The seconds between volumes, and the share of them at which a volume stands.
    n_volumes, n_unsteady : int
        The volumes, and how many of the first ones precede the scanner's steady state.
    """

    def __init__(self, path: Path, confounds: Sequence[str]) -> None:
        self.path, self.is_surface = path, path.suffix == ".gii"
        self.images, self.mask = [path], None
        if self.is_surface:
            self.images.append(_find(path, path.name.replace("_hemi-L", "_hemi-R")))
        else:
            stem = path.name.partition("desc-preproc_bold")[0] + "desc-brain_mask.nii"
            self.mask = _find(path, f"{stem}.gz", stem)
        sidecar = _find(path, path.name.partition(".")[0] + ".json")
        self.t_r, self.reference = _timing(sidecar)
        self.sfreq = 1 / self.t_r
        keys = "|".join([*_SPATIAL_ENTITIES, "hemi", "den", "desc"])
        stem = re.sub(rf"_({keys})-[^_]+", "", path.name).rpartition("_bold")[0]
        names = (f"{stem}_desc-confounds_{kind}.tsv" for kind in ("timeseries", "regressors"))
        self._read_confounds(table := _find(path, *names), confounds)
        self.files = [*self.images, *filter(None, [self.mask]), sidecar, table]

    def _read_confounds(self, path: Path, patterns: Sequence[str]) -> None:
        table = read_table(path)
        found = {pattern: matching(list(table), pattern) for pattern in patterns}
        if missing := [name for name in found if not found[name] and name not in _OPTIONAL]:
            present = dict.fromkeys(re.sub(r"\d\d+$", "*", name) for name in table)
            raise ValueError(f"{path} has no confound {missing}. It has {', '.join(present)}.")
        marks = matching(list(table), "non_steady_state_outlier*")
        self.columns = list(dict.fromkeys(name for own in found.values() for name in own))
        table = read_table(path, numeric=[*self.columns, *marks])
        unsteady = np.flatnonzero(table[marks].fillna(0).to_numpy(bool).any(axis=1))
        self.n_volumes, self.n_unsteady = len(table), int(unsteady.max(initial=-1)) + 1
        # A difference between volumes has no value at the first.
        values = table[self.columns].bfill(limit=1).where(table.index.to_series() == 0, axis=0)
        self._confounds = table[self.columns].fillna(values).to_numpy(float)[self.n_unsteady :]
        for row, column in np.argwhere(~np.isfinite(self._confounds)):
            raise ValueError(
                f"{path}, row {row + self.n_unsteady + 1}: {self.columns[column]} has no value. "
                "Choose other confounds, or run fMRIPrep again."
            )
        if len(self._confounds) < len(self.columns) + 2 * _LOBES:
            raise ValueError(
                f"{path} has {len(self._confounds)} steady volumes, too few to remove "
                f"{brief(self.columns)}. Choose fewer confounds, or leave the run out."
            )

    @property
    def seconds(self) -> float:
        """The length of the run."""
        return self.n_volumes * self.t_r

    def recorded(self, onset: float, duration: float, what: str) -> float:
        """Return how many seconds of a trial precede the end of the run."""
        if onset > self.seconds - 2 * self.t_r or onset + duration <= 0:
            raise ValueError(
                f"{what}, but the run lasts from 0 to {self.seconds:g} s. Check the onset, which "
                "is in seconds, and that the run is complete."
            )
        if onset + duration <= self.seconds + self.t_r:
            return duration
        warnings.warn(
            f"{what}, but the run ends {self.seconds - onset:.2f} s into it. The trial is cropped "
            "to that. Check that the run is complete.",
            DataWarning,
            stacklevel=2,
        )
        return self.seconds - onset

    def clean(self, series: np.ndarray) -> np.ndarray:
        """Return the steady volumes of (n_volumes, n_channels), which is overwritten.

        They have lost the confounds and a linear trend, and are z-scored. A channel that is flat
        or not finite becomes NaN.
        """
        signal = import_optional("nilearn.signal", extra="fmri")
        if len(series) != self.n_volumes:
            raise ValueError(
                f"{self.path} has {len(series)} volumes, but its table of confounds has "
                f"{self.n_volumes} rows. Use both as fMRIPrep wrote them."
            )
        series, step = series[self.n_unsteady :], max(_BATCH // len(series), 1)
        confounds = self._confounds[:, np.ptp(self._confounds, axis=0) > 0]
        options = {"confounds": confounds if confounds.size else None, "filter": False}
        for part in (series[:, k : k + step] for k in range(0, series.shape[1], step)):
            good = np.isfinite(part).all(axis=0) & (part != part[0]).any(axis=0)
            if good.any():
                values = part[:, good].astype(float)
                part[:, good] = signal.clean(values, standardize="zscore_sample", **options)
            part[:, ~good] = np.nan
        return series

    def sample(self, steady: np.ndarray, times: np.ndarray, step: float) -> np.ndarray:
        """Interpolate the steady volumes at ``times``, which are ``step`` apart. NaN outside."""
        positions = times / self.t_r - self.reference - self.n_unsteady
        weights = lanczos_weights(positions, len(steady), max(step / self.t_r, 1))
        values = weights.astype(steady.dtype) @ steady
        values[(positions < -0.5) | (positions > len(steady) - 0.5)] = np.nan
        return values


def _find(image: Path, *names: str) -> Path:
    for name in names:
        if (path := image.with_name(name)).is_file():
            return path
    raise FileNotFoundError(
        f"{image.with_name(names[0])} is missing. Copy all that fMRIPrep wrote for the run."
    )

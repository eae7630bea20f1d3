"""One subject's activity patterns, with what is known of their noise."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from .._inputs import FilePath
from .._storage import read_arrays, write_arrays
from .._utils import import_optional

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

_FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Patterns:
    """One subject's response estimates, one row per stimulus and run.

    Parameters
    ----------
    values : array-like of shape (n_estimates, n_voxels)
        The estimates.
    stimuli : array-like of shape (n_estimates,)
        The stimulus of each row. Labels are kept as strings.
    runs : array-like of shape (n_estimates,), default=None
        The run of each row, kept as strings. By default there is one run.
    covariance : array-like of shape (n_estimates, n_estimates), default=None
        How the noise of one voxel covaries between rows, in any unit. It comes from
        :func:`estimate_patterns` or :func:`design_covariance`. None means unknown; give the
        identity to state that the estimates are independent.
    n_effective_voxels : float, default=None
        The number of independent voxels that would make a correlation between two patterns as
        noisy as it is here. None means unknown.
    mask : Nifti1Image, default=None
        The voxels that the columns stand for, as used by :func:`nilearn.masking.unmask`.

    Examples
    --------
    >>> from skstrf.fmri import Patterns
    >>> patterns = Patterns([[1, 5], [3, 1], [10, 0], [30, 2]], list("abcd"), runs=[1, 1, 2, 2])
    >>> patterns.zscore().values
    array([[-1.,  1.],
           [ 1., -1.],
           [-1., -1.],
           [ 1.,  1.]])
    """

    values: Any = field(repr=False)
    stimuli: Any = field(repr=False)
    runs: Any = field(default=None, kw_only=True, repr=False)
    covariance: Any = field(default=None, kw_only=True, repr=False)
    n_effective_voxels: float | None = field(default=None, kw_only=True)
    mask: "SpatialImage | None" = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        values = np.asarray(self.values)
        if values.dtype != np.float32:
            values = values.astype(np.float64, copy=False)
        if values.ndim != 2 or values.size == 0:
            raise ValueError(
                f"values must have the shape (n_estimates, n_voxels), not {values.shape}."
            )
        n_rows = len(values)
        stimuli = _labels(self.stimuli, "stimuli", n_rows)
        runs = _labels(np.ones(n_rows, int) if self.runs is None else self.runs, "runs", n_rows)
        if not np.isfinite(values).all():
            row, voxel = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"The pattern of {str(stimuli[row])!r} is {values[row, voxel]} at voxel {voxel}. "
                "Leave out the voxels that were not measured."
            )
        if self.n_effective_voxels is not None and not 0 < self.n_effective_voxels < np.inf:
            raise ValueError(f"n_effective_voxels must be positive, not {self.n_effective_voxels}.")
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "stimuli", stimuli)
        object.__setattr__(self, "runs", runs)
        if self.covariance is not None:
            object.__setattr__(self, "covariance", _check_covariance(self.covariance, n_rows))

    def __repr__(self) -> str:
        return (
            f"<Patterns: {len(set(self.stimuli))} stimuli, {len(set(self.runs))} runs, "
            f"{self.values.shape[1]} voxels>"
        )

    def select(self, stimuli: ArrayLike) -> Self:
        """Keep the rows of the given stimuli, in their present order."""
        wanted = np.asarray(stimuli).astype(str)
        if unknown := sorted(set(wanted.tolist()) - set(self.stimuli.tolist())):
            raise ValueError(f"There is no pattern for the stimuli {unknown[:5]}.")
        keep = np.isin(self.stimuli, wanted)
        return replace(
            self,
            values=self.values[keep],
            stimuli=self.stimuli[keep],
            runs=self.runs[keep],
            covariance=None if self.covariance is None else self.covariance[np.ix_(keep, keep)],
        )

    def whiten(self) -> Self:
        """Remove the noise correlation that the design puts between the estimates of a run.

        Each run's rows are multiplied by the inverse square root of ``J C J``, where ``C`` is
        their covariance and ``J`` subtracts the run's mean. Row ``i`` stays as close to stimulus
        ``i`` as any whitening can, but takes in a little of the trials beside it.

        Returns
        -------
        Patterns
            Centred within each run, with ``J`` as the run's covariance.
        """
        if self.covariance is None:
            raise ValueError(
                "Whitening needs the covariance of the estimates. Get the patterns from "
                "estimate_patterns, or pass covariance=design_covariance(...)."
            )
        operator = np.zeros_like(self.covariance)
        for run, rows in self._rows_by_run():
            contrasts = linalg.helmert(len(rows))
            block = np.ix_(rows, rows)
            variances, axes = np.linalg.eigh(contrasts @ self.covariance[block] @ contrasts.T)
            if variances[0] <= 1e-12 * variances[-1]:
                raise ValueError(
                    f"The covariance of run {run} is singular, so some of its estimates cannot "
                    "be told apart. Leave out those stimuli with select()."
                )
            axes = contrasts.T @ axes
            operator[block] = (axes / np.sqrt(variances)) @ axes.T
        return replace(
            self,
            values=(operator @ self.values).astype(self.values.dtype, copy=False),
            covariance=operator @ self.covariance @ operator,
        )

    def zscore(self) -> Self:
        """Give each voxel mean 0 and standard deviation 1 over the stimuli of each run.

        A voxel that is constant within a run becomes 0 there. This removes a run's offset and
        gain, but not the correlation between neighbouring trials: see :meth:`whiten`.
        """
        values = np.empty_like(self.values)
        centring = np.eye(len(values))
        for _, rows in self._rows_by_run():
            run = self.values[rows].astype(np.float64)
            spread = np.where(np.ptp(run, axis=0) > 0, run.std(axis=0), np.inf)
            values[rows] = (run - run.mean(axis=0)) / spread
            centring[np.ix_(rows, rows)] -= 1 / len(rows)
        covariance = None if self.covariance is None else centring @ self.covariance @ centring
        return replace(self, values=values, covariance=covariance)

    def save(self, path: FilePath) -> None:
        """Write a ``.npz`` file that :meth:`load` and ``skstrf align`` read. It holds no pickle."""
        arrays = {
            "version": _FORMAT_VERSION,
            "values": self.values,
            "stimuli": self.stimuli,
            "runs": self.runs,
            "covariance": self.covariance,
            "n_effective_voxels": self.n_effective_voxels,
        }
        if self.mask is not None:
            arrays |= {"mask": np.asarray(self.mask.dataobj) > 0, "affine": self.mask.affine}
        write_arrays(path, arrays)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file from :meth:`save`, or any ``.npz`` with ``values`` and ``stimuli``."""
        try:
            arrays = read_arrays(path)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} is not a .npz file of plain arrays ({error}). Write it with "
                "skstrf.fmri.Patterns(values, stimuli, runs=runs).save(path)."
            ) from error
        if arrays.pop("version", 1) > _FORMAT_VERSION:
            raise ValueError(f"{path} was written by a newer skstrf. Upgrade to read it.")
        optional = {"runs", "covariance", "n_effective_voxels", "mask", "affine"}
        if set(arrays) - optional != {"values", "stimuli"}:
            raise ValueError(
                f"{path} holds {sorted(arrays)}. It needs 'values' and 'stimuli', and may have "
                "'runs', 'covariance' and 'n_effective_voxels'."
            )
        mask, affine = arrays.pop("mask", None), arrays.pop("affine", None)
        if mask is not None:
            mask = import_optional("nibabel", extra="fmri").Nifti1Image(mask.astype("u1"), affine)
        if "n_effective_voxels" in arrays:
            arrays["n_effective_voxels"] = float(arrays["n_effective_voxels"])
        try:
            return cls(**arrays, mask=mask)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    def _rows_by_run(self) -> Iterator[tuple[str, NDArray[np.intp]]]:
        for run in np.unique(self.runs):
            rows = np.flatnonzero(self.runs == run)
            if len(rows) < 2:
                raise ValueError(
                    f"Run {run} has one estimate, and nothing is left of it once the run's mean "
                    "is removed. Leave that run out."
                )
            yield run, rows


def _labels(labels: ArrayLike, name: str, n_rows: int) -> NDArray[np.str_]:
    array = np.asarray(labels).astype(str)
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name} has the shape {array.shape}, but values has {n_rows} rows. "
            "Give one label per row, with voxels as columns."
        )
    return array


def _check_covariance(covariance: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    matrix = np.asarray(covariance, dtype=np.float64)
    if matrix.shape != (n_rows, n_rows):
        raise ValueError(
            f"covariance has the shape {matrix.shape}, but there are {n_rows} estimates. "
            "It relates estimates to each other, not voxels."
        )
    tolerance = 1e-6 * np.abs(matrix).max()
    if not (0 < tolerance < np.inf and np.abs(matrix - matrix.T).max() <= tolerance):
        raise ValueError("covariance must be finite, symmetric and not all zero.")
    try:
        np.linalg.cholesky(matrix + tolerance * np.eye(n_rows))
    except np.linalg.LinAlgError:
        raise ValueError("covariance must be positive semi-definite.") from None
    return matrix

"""Read one array of (time, columns) from a MATLAB, HDF5 or NumPy file."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._utils import brief, check_positive

ARRAY_SUFFIXES = (".mat", ".h5", ".hdf5", ".npy")
# What people call the rate that they save beside a signal, in lower case and without underscores.
_RATES = {"fs", "sfreq", "sr", "srate", "samplerate", "samplingrate", "samplingfrequency"}


class MissingRate(ValueError):
    """Neither a file nor the user says at which rate its array is sampled."""


@dataclass(frozen=True)
class ArrayFile(os.PathLike[str]):
    """A path that also says which of the file's arrays is meant, and its rate in Hz."""

    path: Path
    variable: str | None = None
    sfreq: float | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def _leaves(content: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the numeric entries, by their paths through structures and groups."""
    for name, value in content.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}/")
        elif isinstance(value, int | float | np.number):
            yield prefix + name, np.asarray(value)
        elif getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":
            yield prefix + name, value  # type: ignore[misc]  # An HDF5 entry stays on disk.


def _choose(
    entries: dict[str, np.ndarray], file: ArrayFile, where: str
) -> tuple[np.ndarray, float | None]:
    arrays = [name for name, entry in entries.items() if entry.size > 1]
    wanted = [file.variable.replace(".", "/").strip("/")] if file.variable else arrays
    if len(wanted) != 1 or wanted[0] not in arrays:
        raise ValueError(
            f"{where} holds the arrays {brief(arrays, 20)}. Name one with variable in a predictor, "
            "or with sound_variable for the trials' sounds."
        )
    # A rate belongs to the arrays of its own structure, and to those further in.
    rates = {
        (home.count("/") + bool(home), float(np.ravel(entry)[0]))
        for name, entry in entries.items()
        for home, _, last in [name.rpartition("/")]
        if entry.size == 1 and last.lower().replace("_", "") in _RATES
        if wanted[0].startswith(home + "/" * bool(home))
    }
    stated = {rate for depth, rate in rates if depth == max(rates)[0]}
    sfreq = file.sfreq or (stated.pop() if len(stated) == 1 else None)
    return np.asarray(entries[wanted[0]]), sfreq and check_positive(sfreq, f"The rate in {where}")


def read_array(path: str | os.PathLike[str]) -> tuple[np.ndarray, float | None]:
    """Read a file's only array, or the one that an `ArrayFile` names.

    Returns
    -------
    values : ndarray of shape (n_times, n_columns)
        In the file's type. In a ``.npy`` file time runs down the rows. MATLAB and HDF5 have no
        such custom, so there it is the longer axis.
    sfreq : float or None
        The `ArrayFile`'s rate, or else that of a number named like ``fs`` beside the array.
    """
    import h5py
    from pymatreader import read_mat

    file = path if isinstance(path, ArrayFile) else ArrayFile(Path(path).expanduser())
    suffix, where = file.path.suffix.lower(), str(file)
    file.path.open("rb").close()
    try:
        if suffix in (".h5", ".hdf5"):
            content = h5py.File(file.path, "r")
        elif suffix == ".mat":
            content = read_mat(file.path)
        else:
            content = {file.variable or "values": np.load(file.path, allow_pickle=False)}
    except Exception as error:  # SciPy, zlib and HDF5 raise many kinds for a damaged file.
        raise ValueError(
            f"{where} is truncated, or holds no array of numbers ({error}). Save it again."
        ) from error
    try:
        values, sfreq = _choose(dict(_leaves(content)), file, where)
    finally:
        if isinstance(content, h5py.File):
            content.close()
    if suffix != ".npy":
        values = values.squeeze()
        values = values.T if len(values) < values.shape[-1] else values
    if values.ndim > 2:
        raise ValueError(f"{where} has the shape {values.shape}. Save it as (time, columns).")
    return values.reshape(len(values), -1), sfreq

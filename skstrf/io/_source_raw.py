"""A file of source estimates as an MNE ``Raw`` that reads from disk."""

from functools import lru_cache
from pathlib import Path

import mne
import numpy as np

from .._inputs import from_sources
from ._sources import SOURCE_TYPE, hemispheres


class RawSources(mne.io.BaseRaw):
    """A channel for each source. ``start_time`` is the estimate's time of its first sample."""

    def __init__(self, path: Path) -> None:
        signal, names, sfreq, self.start_time = _load(path)
        super().__init__(
            _info(tuple(names), sfreq),
            preload=False,
            last_samps=[signal.shape[1] - 1],
            filenames=[path],
            raw_extras=[{"path": path}],
            verbose=False,
        )

    def _read_segment_file(
        self,
        data: np.ndarray,
        idx: slice | np.ndarray,
        fi: int,
        start: int,
        stop: int,
        cals: np.ndarray,
        mult: np.ndarray | None,
    ) -> None:
        """Fill ``data``. This and ``_raw_extras`` are MNE's interface for new file formats."""
        data[:] = _load(self._raw_extras[fi]["path"])[0][idx, start:stop]


# For a whole cortex an Info takes a second and tens of megabytes, and each trial may have a file.
@lru_cache(maxsize=1)
def _info(names: tuple[str, ...], sfreq: float) -> mne.Info:
    return mne.create_info(list(names), sfreq, SOURCE_TYPE)


def _load(path: Path) -> tuple[np.ndarray, list[str], float, float]:
    for file in hemispheres(path):
        if not file.is_file():
            raise FileNotFoundError(f"{path} lacks its other hemisphere, {file.name}. Restore it.")
    states = [file.stat() for file in hemispheres(path) or [path]]
    return _read(path, *((state.st_size, state.st_mtime_ns) for state in states))


# MNE reads a file only as a whole, and it may hold many trials.
@lru_cache(maxsize=1)
def _read(path: Path, *version: tuple[int, int]) -> tuple[np.ndarray, list[str], float, float]:
    try:
        estimate = mne.read_source_estimate(path)
    except Exception as error:  # MNE's readers raise many kinds for a damaged file.
        raise ValueError(
            f"{path} cannot be read as a source estimate ({type(error).__name__}: {error}). Keep "
            "the name that MNE's save gave it. If it is damaged, copy it again."
        ) from error
    try:
        (signal,), names = from_sources([estimate])
    except ValueError as error:
        raise ValueError(str(error).replace("Source estimate 0", str(path))) from error
    # An .stc file holds its step as a float32, which makes 300 Hz 300.00001.
    plain = round(sfreq := float(estimate.sfreq), 3)
    sfreq = plain if np.isclose(plain, sfreq, rtol=1.5e-7, atol=0) else sfreq
    return signal.T, names, sfreq, float(estimate.tmin)

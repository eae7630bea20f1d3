"""Source estimates as recordings, and values by source as source estimates."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._utils import brief

if TYPE_CHECKING:
    import mne

#: MNE's type of the channels that are sources.
SOURCE_TYPE = "dipole"

_NAME = re.compile(r"(lh|rh|vol\d{1,3})_(\d+)")
_HEMISPHERE = re.compile(r"-[lr]h(?=\.stc$)")


def is_estimate(path: Path) -> bool:
    """Tell by its name whether a file holds a source estimate."""
    return path.suffix in (".stc", ".h5")


def hemispheres(path: Path) -> list[Path]:
    """List the two files of a surface estimate, the left first, or none for any other file."""
    if not _HEMISPHERE.search(path.name):
        return []
    return [path.with_name(_HEMISPHERE.sub(side, path.name)) for side in ("-lh", "-rh")]


def without_hemisphere(name: str) -> str:
    """Turn "owl-lh.stc" into "owl.stc"."""
    return _HEMISPHERE.sub("", name)


def are_sources(names: Iterable[str]) -> bool:
    """Tell whether all channels are named as sources are."""
    return all(_NAME.fullmatch(str(name)) for name in names)


def as_source_estimate(
    values: "pd.Series | pd.DataFrame | ArrayLike",
    names: Iterable[str] | None = None,
    *,
    times: ArrayLike | None = None,
    subject: str | None = None,
) -> "mne.SourceEstimate | mne.VolSourceEstimate | mne.MixedSourceEstimate":
    """Put scores or kernels back into MNE's source estimate, to plot, morph or save them.

    Parameters
    ----------
    values : Series, DataFrame or array of shape (n_sources,) or (n_sources, n_times)
        A row for each source, in any order. NaN stays NaN.
    names : sequence of str, optional
        The rows' names, as :func:`read_files` and :func:`~skstrf.as_trials` give them: ``lh_123``
        and ``rh_123`` on the surface, and ``vol0_123`` in a volume. By default the index.
    times : array of shape (n_times,), optional
        Evenly spaced seconds, such as a model's ``times_``. By default a DataFrame's columns. One
        column needs none, and lies at 0 s.
    subject : str, optional
        FreeSurfer's name of the brain, such as ``"fsaverage"``.

    Returns
    -------
    estimate : mne.SourceEstimate, mne.VolSourceEstimate or mne.MixedSourceEstimate
        As the names say.

    Examples
    --------
    >>> from skstrf.io import as_source_estimate
    >>> estimate = as_source_estimate([0.3, 0.2, 0.1], ["rh_4", "lh_9", "lh_2"])
    >>> estimate.lh_vertno.tolist(), estimate.data.ravel().tolist()
    ([2, 9], [0.1, 0.2, 0.3])
    """
    import mne

    labels = pd.Index([] if names is None else list(names)).astype(str)
    if isinstance(values, pd.Series | pd.DataFrame):
        if names is None:
            labels = values.index.astype(str)
        elif are_sources(values.index):
            values = values.loc[labels]  # Labelled rows keep their labels.
    data = np.asarray(values, dtype=float)
    if data.ndim not in (1, 2) or len(data) != len(labels) or not data.size:
        raise ValueError(
            f"values has the shape {data.shape}, and there are {len(labels)} names. Give a row and "
            "a name for each source. Of a model's coef_, give one feature, as in coef_[:, 0]."
        )
    if odd := [name for name in labels if not _NAME.fullmatch(name)]:
        raise ValueError(f"{brief(odd)} are not names of sources, such as lh_123 or vol0_123.")
    if labels.has_duplicates:
        raise ValueError(
            f"{labels[labels.duplicated()][0]} has several rows. Give those of one subject and "
            "model, or their mean."
        )
    data = data.reshape(len(labels), -1)
    if times is None and isinstance(values, pd.DataFrame) and data.shape[1] > 1:
        times = pd.to_numeric(values.columns, errors="coerce")
        times = None if isinstance(values.columns, pd.RangeIndex) else times
    tmin, tstep = _time_axis(times, data.shape[1])

    spaces, numbers = map(np.array, zip(*(name.split("_") for name in labels), strict=True))
    volumes = [int(space[3:]) for space in set(spaces) - {"lh", "rh"}]
    surfaces = ["lh", "rh"] if {"lh", "rh"} & set(spaces) else []
    rows, vertices = [], []
    for space in surfaces + [f"vol{index}" for index in range(max(volumes, default=-1) + 1)]:
        own = np.flatnonzero(spaces == space)
        rows.append(own[np.argsort(numbers[own].astype(int))])
        vertices.append(numbers[rows[-1]].astype(int))
    kind = mne.MixedSourceEstimate if surfaces else mne.VolSourceEstimate
    kind = kind if volumes else mne.SourceEstimate
    return kind(data[np.concatenate(rows)], vertices, tmin, tstep, subject=subject)


def _time_axis(times: ArrayLike | None, n_times: int) -> tuple[float, float]:
    """Return the first time and the step."""
    seconds = np.atleast_1d(np.asarray(0 if times is None else times, dtype=float))
    if seconds.shape == (n_times,) and np.isfinite(seconds).all():
        step = (seconds[-1] - seconds[0]) / (n_times - 1) if n_times > 1 else 1
        if step > 0 and np.allclose(np.diff(seconds), step, rtol=0.01, atol=0):
            return float(seconds[0]), float(step)
    raise ValueError(
        f"times must give the seconds of the {n_times} columns, rising in even steps; got "
        f"{brief(times)}."
    )

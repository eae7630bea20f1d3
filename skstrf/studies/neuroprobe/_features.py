"""Compute each window's stateless features once, and keep them on disk for every task."""

import math
import shutil
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from ..._inputs import EpochsLike, LazyEpochs
from ..._storage import fingerprint
from ..._utils import progress_bar, run_tasks, writing
from ...features import (
    EpochTransformer,
    MultibandSpectrogram,
    RecordingTransformer,
    multiband_pieces,
)

_WINDOWS_PER_JOB = 256


def split_stateless(
    estimator: BaseEstimator, n_stateless: int | None, tuned: Iterable[str]
) -> tuple[list[BaseEstimator], BaseEstimator]:
    """Return a pipeline's leading steps that learn nothing and are not tuned, and the rest."""
    steps = estimator.steps if type(estimator) is Pipeline else [("", estimator)]
    tuned = {name.split("__")[0] for name in tuned}
    if n_stateless is None:
        n_stateless = 0
        for name, step in steps[:-1]:
            if not isinstance(step, EpochTransformer) or tuned & {name, "steps"}:
                break
            n_stateless += 1
    elif not isinstance(n_stateless, Integral) or not 0 <= n_stateless < len(steps):
        raise ValueError(
            f"n_stateless must be an integer from 0 to {len(steps) - 1}, the number of the "
            f"pipeline's steps before its last, got {n_stateless!r}."
        )
    if clash := tuned & {name for name, _ in steps[:n_stateless]}:
        raise ValueError(f"param_grid tunes {sorted(clash)}, so n_stateless must stop before it.")
    if not n_stateless:
        return [], estimator
    shared = [step for _, step in steps[:n_stateless] if step not in (None, "passthrough")]
    return shared, estimator[n_stateless:]


@dataclass(frozen=True)
class FeatureFile:
    """The features of one recording's windows, a row for each of the sorted ``starts``."""

    path: Path
    starts: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        """The size of one window's features."""
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class StoredFeatures:
    """The features of a task's windows. Each read gives a new array, which a step may overwrite."""

    files: Sequence[FeatureFile]
    source_index: np.ndarray
    starts: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), *self.files[0].shape), self.files[0].dtype)
        flat = features.reshape(len(rows), -1).view(np.uint8)
        for index, stored in enumerate(self.files):
            targets = np.flatnonzero(self.source_index[rows] == index)
            places = np.searchsorted(stored.starts, self.starts[rows[targets]])
            with stored.path.open("rb", buffering=0) as file:
                for target, place in zip(targets, places.tolist(), strict=True):
                    file.seek(place * stored.row_bytes)
                    if file.readinto(flat[target].data) != stored.row_bytes:
                        raise OSError(f"{stored.path} was cut short while in use. Run again.")
        return features


class FeatureCache:
    """Temporary feature files for the recordings in use. The next session may reuse them."""

    def __init__(self, folder: Path, *, n_jobs: int | None, progress: bool) -> None:
        self.folder = folder
        self.n_jobs = n_jobs
        self.progress = progress
        self._files: dict[str, FeatureFile] = {}

    def features(self, steps: list[BaseEstimator], tasks: Sequence[LazyEpochs]) -> list[Any]:
        """Return the features of several tasks' windows, which come from the same recordings."""
        if not steps:
            return list(tasks)
        sources = tasks[0].sources
        keys = [fingerprint([steps, repr(source)]) for source in sources]
        needed = [
            np.unique(np.concatenate([X.starts[X.source_index == index] for X in tasks]))
            for index in range(len(sources))
        ]
        wanted = dict(zip(keys, needed, strict=True))
        for key, stored in list(self._files.items()):
            if key not in wanted or not np.isin(wanted[key], stored.starts).all():
                self._files.pop(key).path.unlink()
        for key, source, starts in zip(keys, sources, needed, strict=True):
            if key not in self._files:
                index = np.zeros(len(starts), int)
                X = LazyEpochs([source], index, starts, tasks[0].epoch_shape)
                self._files[key] = self._compute(steps, X)
        files = [self._files[key] for key in keys]
        return [StoredFeatures(files, X.source_index, X.starts) for X in tasks]

    def _compute(self, steps: list[BaseEstimator], X: LazyEpochs) -> FeatureFile:
        # A step that reads the whole recording does so once, and not for each job's windows.
        n_whole = max(
            (i + 1 for i, step in enumerate(steps) if isinstance(step, RecordingTransformer)),
            default=0,
        )
        for index, step in enumerate(steps[:n_whole], 1):
            if isinstance(step, RecordingTransformer) and "n_jobs" in step.get_params():
                n_jobs = step.get_params()["n_jobs"] or self.n_jobs
                step = clone(step).set_params(n_jobs=n_jobs, progress=self.progress)
            if type(step).transform is MultibandSpectrogram.transform and index == n_whole:
                stored = self._by_channels(step, X)
                if not steps[index:]:
                    return stored
                spectra = StoredFeatures([stored], X.source_index, X.starts)
                result = self._by_windows(steps[index:], spectra)
                stored.path.unlink()
                return result
            X = step.transform(X)
            if not isinstance(X, LazyEpochs):
                raise ValueError(
                    f"{type(step).__name__} loads the windows, but the pipeline needs the whole "
                    "recording up to its last filter, scaler or multiband spectrogram. Reorder it."
                )
        return self._by_windows(steps[n_whole:], X)

    def _by_channels(self, step: MultibandSpectrogram, X: LazyEpochs) -> FeatureFile:
        shape, pieces = multiband_pieces(step, X)
        stored = self._allocate(X.starts, shape, X.dtype)
        for rows, channel, values in pieces:
            offset = channel * stored.row_bytes // shape[0]
            with writing(stored.path), stored.path.open("r+b") as file:
                for row, window in zip(rows.tolist(), values, strict=True):
                    file.seek(row * stored.row_bytes + offset)
                    file.write(np.ascontiguousarray(window).data)
        return stored

    def _by_windows(
        self, steps: list[BaseEstimator], X: LazyEpochs | StoredFeatures
    ) -> FeatureFile:
        rows = np.arange(len(X.starts))
        sample = _transform(steps, X[rows[:2]])
        # A step that looks across windows would carry test windows into the training features.
        alone = _transform(steps, X[rows[:1]])[0]
        tolerance = 1e-2 * np.abs(np.nan_to_num(sample)).max()
        if not np.allclose(alone, sample[0], rtol=0, atol=tolerance, equal_nan=True):
            raise ValueError(
                "A window's features changed when it was transformed along with another, so the "
                "steps within n_stateless do not treat each window by itself. Lower n_stateless."
            )
        stored = self._allocate(X.starts, sample.shape[1:], sample.dtype)
        size = min(_WINDOWS_PER_JOB, -(-len(rows) // effective_n_jobs(self.n_jobs)))
        tasks = ((steps, X, part, stored) for part in np.split(rows, range(size, len(rows), size)))
        with progress_bar(
            desc="Features", enabled=self.progress, total=len(rows), unit="win"
        ) as bar:
            for count in run_tasks(_write, tasks, n_jobs=self.n_jobs):
                bar.update(count)
        return stored

    def _allocate(self, starts: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> FeatureFile:
        stored = FeatureFile(self.folder / f"{uuid.uuid4().hex}.bin", starts, shape, dtype)
        size, free = len(starts) * stored.row_bytes, shutil.disk_usage(self.folder).free
        if size > free:
            raise OSError(
                f"The features of one recording take {size / 1e9:.1f} GB, but {self.folder.parent} "
                f"has {free / 1e9:.1f} GB free. Choose another temp_folder, run fewer tasks at a "
                "time, or pass n_stateless=0 to compute them anew in each fold."
            )
        with writing(stored.path), stored.path.open("wb") as file:
            file.truncate(size)
        return stored


def _transform(steps: list[BaseEstimator], X: EpochsLike) -> np.ndarray:
    # The steps are never fitted: one that has to be says so here.
    for step in steps:
        X = step.transform(X)
    features = np.ascontiguousarray(X)
    if features.dtype.kind not in "biufc":
        raise ValueError(f"The stateless steps must give an array of numbers, got {type(X)}.")
    return features


def _write(steps: list[BaseEstimator], X: EpochsLike, rows: np.ndarray, stored: FeatureFile) -> int:
    features = _transform(steps, X[rows])
    with writing(stored.path), stored.path.open("r+b") as file:
        file.seek(int(rows[0]) * stored.row_bytes)
        file.write(features.data)
    return len(rows)

"""Put recordings with different gains on one scale."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._inputs import ContinuousSource, EpochsLike, LazyEpochs, Spans
from ..._utils import check_positive, run_tasks
from ._continuous import (
    BLOCK_SAMPLES,
    Derived,
    RecordingTransformer,
    channel_groups,
    recordings_of,
    robust_scale,
)


class RecordingScaler(RecordingTransformer):
    """Scale each channel by its median and spread over the whole of its own recording.

    The spread is 1.4826 times the median absolute deviation: the standard deviation of normal
    values, but hardly moved by artefacts. So a gain that differs between sessions cancels, while
    differences between windows stay. A flat channel becomes 0. ``X`` must come from
    :func:`cut_windows` or :func:`~skstrf.datasets.fetch_neuroprobe`, and stays lazy.

    Each call of ``transform`` reads the whole of every recording that ``X`` has a window in. For
    test windows that is the test session's signal, though not its labels.

    Parameters
    ----------
    clip : float, optional
        The largest absolute value after scaling. By default there is no limit.
    n_jobs : int, optional
        Groups of channels to work on at once. Each takes up to 1.5 GB.
    progress : bool, default=True
        Whether to show a progress bar for long work.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import RecordingScaler, cut_windows
    >>> X = cut_windows([[10, 20, 30, 40, 9000]], onsets=[2], duration=3, sfreq=1)
    >>> np.asarray(RecordingScaler(clip=5).fit_transform(X)).round(2)
    array([[[0.  , 0.67, 5.  ]]], dtype=float32)
    """

    def __init__(
        self, *, clip: float | None = None, n_jobs: int | None = None, progress: bool = True
    ) -> None:
        self.clip = clip
        self.n_jobs = n_jobs
        self.progress = progress

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Any:
        return np.inf if self.clip is None else check_positive(self.clip, "clip")

    def transform(self, X: EpochsLike) -> LazyEpochs:
        """Measure the recordings, and scale their windows as they are read.

        Parameters
        ----------
        X : lazy array of shape (n_epochs, n_channels, n_times)
            Windows on continuous recordings.

        Returns
        -------
        scaled : lazy array of shape (n_epochs, n_channels, n_times)
            The same windows on the scaled recordings.
        """
        X = self._check_channels(X)
        clip, sources = self._kernel(X.shape[1:]), recordings_of(X)
        for index in np.unique(X.source_index):
            source = sources[index]
            tasks = [
                (source, group) for group in channel_groups(source.present, 4 * source.n_times)
            ]
            options: dict[str, Any] = {"desc": "Scaling", "progress": self.progress}
            groups = run_tasks(_measure, tasks, n_jobs=self.n_jobs, **options)
            scales = np.zeros((X.shape[1], 2), np.float32)
            scales[source.present] = [pair for group in groups for pair in group]
            sources[index] = _Scaled(source, scales, clip)
        return replace(X, sources=sources, steps=())


def _measure(source: ContinuousSource, channels: np.ndarray) -> list[tuple[float, float]]:
    n_times = source.n_times
    spans = [(i, min(i + BLOCK_SAMPLES, n_times)) for i in range(0, n_times, BLOCK_SAMPLES)]
    whole = np.empty((len(channels), n_times), np.float32)
    for (start, stop), signal in zip(spans, source.spans(spans, channels), strict=True):
        whole[:, start:stop] = signal
    return [robust_scale(row) for row in whole]


class _Scaled(Derived):
    def __init__(self, source: ContinuousSource, scales: np.ndarray, clip: float) -> None:
        super().__init__(source)
        self.scales, self.clip = scales, clip

    def spans(self, spans: Spans, channels: np.ndarray) -> Iterator[np.ndarray]:
        centre, factor = self.scales[channels].T[:, :, None]
        for signal in self.source.spans(spans, channels):
            yield np.clip((signal - centre) * factor, -self.clip, self.clip)

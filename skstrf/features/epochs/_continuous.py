"""Windows that know the recording around them, and the base of the steps that read it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..._inputs import ContinuousSource, EpochsLike, LazyEpochs, Spans
from ..._utils import brief, check_positive
from ...exceptions import DataWarning
from ._base import ChannelMixer, EpochTransformer

if TYPE_CHECKING:
    from mne.io import BaseRaw

#: Samples read at once. With the margins of a line-noise filter at 2048 Hz, each half fills an
#: FFT of 2**17 points, which was the fastest.
BLOCK_SAMPLES = 204_800
#: Memory for the channels whose whole recording is held at once, in each job.
GROUP_BYTES = 1_500_000_000
# Channels mixed by one product: about a shaft.
_MIXED_ROWS = 8
#: Makes the median absolute deviation (MAD) of normal values their standard deviation.
_MAD_TO_SD = 1.4826
# A MAD below this share of the mean deviation is the rounding error of float32 filters.
_ROUNDING = 1e-4


def cut_windows(
    recording: "BaseRaw | np.ndarray",
    onsets: ArrayLike,
    duration: float,
    *,
    sfreq: float | None = None,
) -> LazyEpochs:
    """Mark windows on a continuous recording, for the steps that read around or beyond them.

    :class:`LineNoiseFilter`, :class:`RecordingScaler` and :class:`MultibandSpectrogram` take
    these windows, or those of :func:`~skstrf.datasets.fetch_neuroprobe`.

    Parameters
    ----------
    recording : mne.io.Raw or array of shape (n_channels, n_times)
        All of its channels and samples are used, whatever is marked as bad, so drop triggers
        and bad channels first. It is not copied, and a ``Raw`` need not be loaded.
    onsets : array-like of shape (n_epochs,)
        Where each window starts, in seconds from the recording's first sample.
    duration : float
        The length of a window in seconds. Both are rounded to the nearest sample.
    sfreq : float, optional
        The sampling rate in Hz, needed for an array.

    Returns
    -------
    X : lazy array of shape (n_epochs, n_channels, n_samples)
        Selecting epochs reads nothing; ``np.asarray(X)`` loads them as float32.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import cut_windows
    >>> np.asarray(cut_windows(np.arange(10)[None], [0.2, 0.5], 0.3, sfreq=10))[:, 0]
    array([[2., 3., 4.],
           [5., 6., 7.]], dtype=float32)
    """
    if not isinstance(recording, np.ndarray) and hasattr(recording, "first_samp"):
        if sfreq not in (None, recording.info["sfreq"]):
            raise ValueError(f"sfreq={sfreq}, but the Raw is at {recording.info['sfreq']:g} Hz.")
        sfreq, shape = recording.info["sfreq"], (len(recording.ch_names), int(recording.n_times))
    else:
        recording = np.asarray(recording)
        shape = recording.shape
        if len(shape) != 2 or not 0 < shape[0] <= shape[1] or recording.dtype.kind not in "iuf":
            raise ValueError(
                "recording must be a Raw, or numbers of shape (n_channels, n_times) with time "
                f"last; got {recording.dtype} of shape {shape}."
            )
    rate = check_positive(sfreq, "sfreq")
    n_samples = max(1, round(check_positive(duration, "duration") * rate))
    seconds = np.asarray(onsets, dtype=float)
    if seconds.ndim != 1:
        raise ValueError(f"onsets must hold one time per window, but has shape {seconds.shape}.")
    starts = np.rint(seconds * rate)
    if len(outside := seconds[~((starts >= 0) & (starts + n_samples <= shape[1]))]):
        raise ValueError(
            f"The windows at {brief(outside, 5)} s do not lie within the recording, which lasts "
            f"{shape[1] / rate:g} s. Onsets are in seconds from its first sample."
        )
    source = _Given(recording, shape, n_samples)
    index = np.zeros(len(starts), int)
    return LazyEpochs([source], index, starts.astype(np.int64), (shape[0], n_samples))


@dataclass(frozen=True, eq=False)
class _Given(ContinuousSource):
    recording: Any
    shape: tuple[int, ...]
    n_samples: int

    @property
    def n_times(self) -> int:
        return self.shape[1]

    @property
    def present(self) -> np.ndarray:
        return np.ones(self.shape[0], bool)

    def spans(self, spans: Spans, channels: np.ndarray) -> Iterator[np.ndarray]:
        for start, stop in spans:
            values = self.recording[channels, start:stop]
            # A Raw gives the times too.
            yield np.asarray(values[0] if isinstance(values, tuple) else values, np.float32)


class Derived(ContinuousSource):
    """A signal that is computed from another as it is read."""

    def __init__(self, source: ContinuousSource) -> None:
        self.source, self.n_samples = source, source.n_samples
        self.largest_skip, self.longest_span = source.largest_skip, source.longest_span

    @cached_property
    def n_times(self) -> int:
        """The length of the whole signal."""
        return self.source.n_times

    @property
    def present(self) -> np.ndarray:
        """A mask of the channels that have values."""
        return self.source.present


class _Mixed(Derived):
    def __init__(self, source: ContinuousSource, mixer: ChannelMixer) -> None:
        super().__init__(source)
        self.weights = mixer.weights(source.present).astype(np.float32)

    @property
    def present(self) -> np.ndarray:
        return np.asarray(self.weights.any(axis=1))

    def spans(self, spans: Spans, channels: np.ndarray) -> Iterator[np.ndarray]:
        needed = np.flatnonzero(self.weights[channels].any(axis=0))
        weights = self.weights[np.ix_(channels, needed)]
        # A channel uses only those near it, so most of the matrix need not be multiplied.
        blocks = []
        for first in range(0, len(channels), _MIXED_ROWS):
            rows = slice(first, first + _MIXED_ROWS)
            used = np.flatnonzero(weights[rows].any(axis=0))
            blocks.append((rows, slice(used[0], used[-1] + 1)))
        mixed = np.empty((0, 0), np.float32)
        for signal in self.source.spans(spans, needed):
            if mixed.shape[1] != signal.shape[1]:
                mixed = np.empty((len(channels), signal.shape[1]), np.float32)
            for rows, columns in blocks:
                np.matmul(weights[rows, columns], signal[columns], out=mixed[rows])
            yield mixed


class RecordingTransformer(EpochTransformer):
    """A step that reads the recording around its windows, though nothing of their labels."""

    def _check_epochs(self, X: EpochsLike) -> np.ndarray | LazyEpochs:
        if not (
            isinstance(X, LazyEpochs)
            and all(isinstance(source, ContinuousSource) for source in X.sources)
            and all(isinstance(step, ChannelMixer) for step in X.steps)
        ):
            raise ValueError(
                f"{type(self).__name__} needs the whole recording, which these epochs were cut "
                "from. Get X from skstrf.features.cut_windows or fetch_neuroprobe, and put only "
                "references, LineNoiseFilter and RecordingScaler before this step."
            )
        return super()._check_epochs(X)


def recordings_of(X: LazyEpochs) -> list[ContinuousSource]:
    """Return each source's whole signal, with the references that ``X`` has deferred."""
    recordings: list[Any] = list(X.sources)
    for mixer in X.steps:
        recordings = [_Mixed(recording, mixer) for recording in recordings]  # type: ignore[arg-type]
    return recordings


def reflected_spans(
    recording: ContinuousSource, spans: Spans, channels: np.ndarray, kind: Literal["even", "odd"]
) -> Iterator[np.ndarray]:
    """Read spans that may reach past the ends, by less than the recording's length."""
    spans, end = list(spans), recording.n_times
    # What lies past an end mirrors as many samples inside it.
    inner = [(max(0, min(a, 2 * end - 1 - b)), min(end, max(b, 1 - a))) for a, b in spans]
    signals = recording.spans(inner, channels)
    for (start, stop), (first, _), signal in zip(spans, inner, signals, strict=True):
        margins = max(0, -start), max(0, stop - end)
        if any(margins):
            signal = np.pad(signal, [(0, 0), margins], "reflect", reflect_type=kind)
        yield signal[:, max(0, start - first) :][:, : stop - start]


def channel_groups(present: np.ndarray, bytes_per_channel: int) -> list[np.ndarray]:
    """Divide the present channels into runs of neighbours that fit in memory together."""
    channels = np.flatnonzero(present)
    most = max(1, GROUP_BYTES // bytes_per_channel)
    runs = np.split(channels, np.flatnonzero(np.diff(channels) > 1) + 1)
    return [
        group for run in runs if len(run) for group in np.array_split(run, -(-len(run) // most))
    ]


def require_finite(values: np.ndarray) -> None:
    """Raise an error unless these results of a recording are all finite."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The recording holds NaN or infinity, which filters and medians would spread. Drop "
            "those channels, or fill the gaps."
        )


def robust_scale(values: np.ndarray) -> tuple[float, float]:
    """Return the median and 1 / (1.4826 MAD), or 0 for flat ``values``, which are overwritten."""
    centre = _median(values)
    np.abs(np.subtract(values, centre, out=values), out=values)
    require_finite(mean_deviation := values.mean())
    if (deviation := _median(values)) > _ROUNDING * mean_deviation:
        return centre, 1 / (_MAD_TO_SD * deviation)
    if mean_deviation > 0:
        warnings.warn(
            "A channel is flat in more than half of its recording, so it has no robust scale and "
            "is set to 0. Crop the recording, or drop the channel.",
            DataWarning,
            stacklevel=2,
        )
    return centre, 0.0


def _median(values: np.ndarray) -> float:
    # np.median selects up to three ranks, and NumPy's fast selection takes only one.
    values.partition(middle := len(values) // 2)
    lower = values[middle] if len(values) % 2 else values[:middle].max()
    return (float(lower) + float(values[middle])) / 2

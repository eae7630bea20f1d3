"""Spectra of a whole recording at several resolutions, cut into windows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._inputs import ContinuousSource, EpochsLike
from ..._utils import check_count, check_flag, check_positive, run_tasks
from ._continuous import (
    BLOCK_SAMPLES,
    RecordingTransformer,
    channel_groups,
    recordings_of,
    reflected_spans,
    require_finite,
    robust_scale,
)
from ._stft import stft_inside


class _Band(NamedTuple):
    """One spectrogram, in samples and bins. ``frames`` are those kept, from a window's first."""

    n_fft: int
    hop: int
    bins: range
    frames: np.ndarray
    clip: float

    @property
    def n_features(self) -> int:
        return len(self.frames) * len(self.bins)


class MultibandSpectrogram(RecordingTransformer):
    """Compute STFT magnitudes with long frames for slow rhythms and short ones for fast.

    The short-time Fourier transform (STFT) runs over the whole recording, with periodic Hann
    frames centred every ``hop`` seconds. Each channel and frequency is scaled by its median and
    spread over that recording, as :class:`RecordingScaler` scales samples, and clipped. A window
    then takes the frames from the one nearest to its start. So its features also see half a frame
    beyond it, and a test window's are scaled by the test session's signal, though not its labels.

    The output is ``(n_epochs, n_channels, n_features)`` in float32: band after band, and within
    a band all frequencies of one frame after another. The defaults give 348 features for a 1 s
    window, and are those of MAPA's front end (see :doc:`/datasets/neuroprobe`). ``X`` must come
    from :func:`cut_windows` or :func:`~skstrf.datasets.fetch_neuroprobe`. Each call of
    ``transform`` reads the whole of every recording that ``X`` has a window in.

    Parameters
    ----------
    sfreq : float
        Sampling rate in Hz.
    bands : sequence of (float, float), default=((2, 14), (16, 56), (64, 160))
        Each band's lowest and highest frequency in Hz, both included.
    window : float or one per band, default=(0.5, 0.125, 0.0625)
        Length of a frame in seconds. Frequencies are the multiples of ``1 / window`` Hz.
    hop : float, default=0.03125
        Step between frames in seconds. Both are rounded to the nearest sample.
    decim : int or one per band, default=(8, 2, 1)
        Keep every ``decim``-th frame of a window.
    scale : bool, default=True
        If False, the magnitudes are neither scaled nor clipped.
    clip : float or one per band, default=(15, 15, 20)
        The largest absolute value after scaling, or None for no limit.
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
    >>> from skstrf.features import MultibandSpectrogram, cut_windows
    >>> signal = np.random.default_rng(0).standard_normal((4, 60 * 2048))
    >>> X = cut_windows(signal, onsets=[10.0, 21.5, 40.2], duration=1, sfreq=2048)
    >>> MultibandSpectrogram(2048).fit_transform(X).shape
    (3, 4, 348)
    """

    def __init__(
        self,
        sfreq: float,
        *,
        bands: Sequence[tuple[float, float]] = ((2, 14), (16, 56), (64, 160)),
        window: float | Sequence[float] = (0.5, 0.125, 0.0625),
        hop: float = 0.03125,
        decim: int | Sequence[int] = (8, 2, 1),
        scale: bool = True,
        clip: float | Sequence[float | None] | None = (15, 15, 20),
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.bands = bands
        self.window = window
        self.hop = hop
        self.decim = decim
        self.scale = scale
        self.clip = clip
        self.n_jobs = n_jobs
        self.progress = progress

    def _per_band(self, name: str) -> list[Any]:
        value = getattr(self, name)
        if np.ndim(value) and len(value) != len(self.bands):
            raise ValueError(
                f"{name}={value!r} must be one value, or one for each of the {len(self.bands)} "
                "bands. With other bands, set window, decim and clip too."
            )
        return list(value) if np.ndim(value) else [value] * len(self.bands)

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Any:
        check_flag(self.scale, "scale")
        sfreq = check_positive(self.sfreq, "sfreq")
        hop = round(check_positive(self.hop, "hop") * sfreq)
        if not 1 <= hop <= epoch_shape[1]:
            raise ValueError(
                f"hop={self.hop} s is {hop} samples at {sfreq:g} Hz, but it must span from one "
                f"sample to a whole epoch ({epoch_shape[1]})."
            )
        if np.ndim(self.bands) != 2 or np.shape(self.bands)[1] != 2:  # type: ignore[arg-type]
            raise ValueError(f"bands must hold (low, high) pairs in Hz, got {self.bands!r}.")
        bands, settings = [], map(self._per_band, ("window", "decim", "clip"))
        for (low, high), window, decim, clip in zip(self.bands, *settings, strict=True):
            n_fft = round(check_positive(window, "window") * sfreq)
            # The bins are those of the window as given, so that every rate has the same ones.
            bins = range(int(np.ceil(low * window - 1e-9)), int(high * window + 1e-9) + 1)
            if not (bins and n_fft > 1 and 0 <= low <= high <= sfreq / 2):
                raise ValueError(
                    f"The band ({low}, {high}) Hz must hold a multiple of 1 / window = "
                    f"{1 / window:g} Hz, and end by half the sampling rate ({sfreq / 2:g} Hz)."
                )
            frames = np.arange(0, epoch_shape[1] // hop, check_count(decim, "decim"))
            limit = np.inf if clip is None else check_positive(clip, "clip")
            bands.append(_Band(n_fft, hop, bins, frames, limit))
        return bands

    def transform(self, X: EpochsLike) -> np.ndarray:
        """Compute the recordings' spectra, and give each window its frames.

        Parameters
        ----------
        X : lazy array of shape (n_epochs, n_channels, n_times)
            Windows on continuous recordings.

        Returns
        -------
        features : ndarray of shape (n_epochs, n_channels, n_features)
            NaN for the channels that a window's recording lacks.
        """
        shape, pieces = multiband_pieces(self, X)
        features = np.empty((len(X), *shape), np.float32)
        for rows, channel, values in pieces:
            features[rows, channel : channel + values.shape[1]] = values
        return features


Pieces = Iterator[tuple[np.ndarray, int, np.ndarray]]


def multiband_pieces(step: MultibandSpectrogram, X: EpochsLike) -> tuple[tuple[int, int], Pieces]:
    """Return the shape of a window's features, and the output as it is computed.

    A piece has its rows, its first channel, and the values of a few channels from there on.
    """
    X = step._check_channels(X)
    bands = step._kernel(X.shape[1:])
    n_features, n_bins = sum(b.n_features for b in bands), sum(len(b.bins) for b in bands)

    def pieces() -> Pieces:
        for index, source in enumerate(recordings_of(X)):
            if not len(rows := np.flatnonzero(X.source_index == index)):
                continue
            if (n_times := source.n_times) <= (longest := max(band.n_fft for band in bands)):
                raise ValueError(
                    f"A frame has {longest} samples, but the whole recording only {n_times}. "
                    "window is in seconds."
                )
            for group in channel_groups(~source.present, 4 * n_features * len(rows)):
                shape = len(rows), len(group), n_features
                yield rows, int(group[0]), np.broadcast_to(np.float32(np.nan), shape)
            size = 4 * (n_bins * n_times // bands[0].hop + n_features * len(rows))
            groups = channel_groups(source.present, size)
            tasks = [(source, group, X.starts[rows], bands, step.scale) for group in groups]
            options: dict[str, Any] = {"desc": "Spectra", "progress": step.progress}
            for channel, values in run_tasks(_features, tasks, n_jobs=step.n_jobs, **options):
                yield rows, channel, values

    return (X.shape[1], n_features), pieces()


def _magnitudes(
    source: ContinuousSource, channels: np.ndarray, bands: list[_Band]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return an array (n_channels, n_frames, n_bins) per band, and which channels vary at all."""
    hop, longest = bands[0].hop, max(band.n_fft for band in bands)
    n_frames, step = 1 + source.n_times // hop, max(1, BLOCK_SAMPLES // hop)
    blocks = [(first, min(first + step, n_frames)) for first in range(0, n_frames, step)]
    spans = [(a * hop - longest // 2, (b - 1) * hop - longest // 2 + longest) for a, b in blocks]
    spectra = [np.empty((len(channels), n_frames, len(band.bins)), np.float32) for band in bands]
    varies = np.zeros(len(channels), bool)
    signals = reflected_spans(source, spans, channels, "even")
    for (first, stop), signal in zip(blocks, signals, strict=True):
        # One channel at a time stays in the processor's cache.
        for channel, row in enumerate(signal):
            varies[channel] = varies[channel] or np.ptp(row) != 0
            for band, out in zip(bands, spectra, strict=True):
                length = (stop - first - 1) * hop + band.n_fft
                inside = row[None, longest // 2 - band.n_fft // 2 :][:, :length]
                np.abs(
                    stft_inside(inside, band.n_fft, hop, band.bins)[0], out=out[channel, first:stop]
                )
    return spectra, varies


def _features(
    source: ContinuousSource,
    channels: np.ndarray,
    starts: np.ndarray,
    bands: list[_Band],
    scale: bool,
) -> tuple[int, np.ndarray]:
    """Return the first of these channels, and features of shape (n_epochs, n_channels, n)."""
    edges = np.cumsum([0, *(band.n_features for band in bands)])
    features = np.empty((len(starts), len(channels), edges[-1]), np.float32)
    nearest = np.rint(starts / bands[0].hop).astype(np.intp)
    magnitudes, varies = _magnitudes(source, channels, bands)
    for band, spectra, first in zip(bands, magnitudes, edges[:-1], strict=True):
        frames = nearest[:, None] + band.frames
        for channel, spectrum in enumerate(spectra):
            values = spectrum.take(frames, axis=0).reshape(len(starts), -1)
            if scale and not varies[channel]:
                values[:] = 0  # Scaling would make a signal of its rounding errors.
            elif scale:
                scales = np.array([robust_scale(bin.copy()) for bin in spectrum.T], np.float32)
                centre, factor = np.tile(scales.T, len(band.frames))
                values -= centre
                values *= factor
                np.clip(values, -band.clip, band.clip, out=values)
            else:
                require_finite(values)
            features[:, channel, first : first + band.n_features] = values
    return int(channels[0]), features

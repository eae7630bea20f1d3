"""The gammatone spectrogram and its onsets."""

import math

import numpy as np

from ..._engine import TOLERANCE, frame_means
from ..._utils import check_choice, check_count, check_positive
from ._band_sums import assign_bands
from ._base import INT16_SCALE, AudioTransformer, check_band_limits, check_compression, compress
from ._edges import edges_per_frame
from ._filterbank import filter_amplitudes, frame_starts, gammatone_centres

_OUTPUTS = {"spectrogram": ["spectrogram"], "onsets": ["onsets"], "both": ["spectrogram", "onsets"]}


class GammatoneSpectrogram(AudioTransformer):
    """Auditory spectrogram from a bank of gammatone filters, and its onsets.

    Each filter's RMS amplitude is measured every millisecond, in steps of 16-bit audio, and
    compressed. Neighbouring filters are then summed into bands, and milliseconds averaged into
    frames. The defaults are those of Brodbeck et al. (2023, eLife 12:e85012) and reproduce
    Eelbrain's predictors. See :ref:`features`.

    Parameters
    ----------
    sfreq : float or None
        Sampling rate of the audio, in Hz. Files and pairs (waveform, sfreq) at other rates are
        resampled to it; None takes the lowest rate among those in ``fit``.
    sfreq_out : float, default=100
        Rate of the frames, in Hz. Frame ``i`` starts at ``i / sfreq_out`` seconds.
    n_bands : int or None, default=8
        Bands to sum the filters into, as evenly as they divide. 1 gives the gammatone envelope;
        None keeps every filter.
    n_filters : int, default=128
        Number of filters, evenly spaced on the ERB scale.
    fmin : float, default=80
        Centre of the lowest filter, in Hz.
    fmax : float, optional
        Where the filter after the highest would be centred, in Hz. By default 15000, or half of
        ``sfreq`` if that is less.
    compression : {"log", "power", None}, default="log"
        ln(1 + amplitude), amplitude ** ``exponent``, or the amplitude itself.
    exponent : float, default=0.6
        Exponent of the power law.
    output : {"spectrogram", "onsets", "both"}, default="spectrogram"
        "onsets" runs the edge detector of :class:`OnsetDetector` on each compressed filter before
        any summing, without storing the full spectrogram. "both" gives the spectrogram's bands,
        then the onsets'.
    saturation : float or None, default=30
        Saturation of the edge detector, as in :class:`OnsetDetector`.
    window : float, optional
        Length of the RMS window in seconds. By default two cycles of each filter's centre
        frequency. Windows look ahead from their start, which offsets the filters' delay.
    sfreq_analysis : float, default=1000
        Rate at which amplitudes are measured and compressed, in Hz. It is kept between
        ``sfreq_out`` and ``sfreq``.
    full_scale : float, optional
        The sample value that stands for full scale. By default 1 for floats and the range of the
        type for integers, so that both give the same result. Audio that does not fit its type,
        such as 16-bit values stored as floats, raises an error unless this is given. Files
        are always read at their own scale.
    channel : int, optional
        The audio channel to use, counted from 0. By default their mean. Mono is used as it is.
    n_jobs : int, optional
        Waveforms to work on at once.
    progress : bool, default=True
        Whether to show a progress bar for long work.

    Attributes
    ----------
    frequencies_ : ndarray of shape (n_bands,)
        Median centre frequency of each band's filters, in Hz, from low to high.
    filter_frequencies_ : ndarray of shape (n_filters,)
        Centre frequency of each filter, in Hz.
    sfreq_ : float
        The rate at which the audio is analysed, in Hz.
    n_features_in_ : int
        Number of audio channels of the first sound.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import GammatoneSpectrogram
    >>> tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000)
    >>> gammatone = GammatoneSpectrogram(16000, 100)
    >>> (frames,) = gammatone.fit_transform([tone])
    >>> frames.shape
    (50, 8)
    >>> round(gammatone.frequencies_[frames.mean(axis=0).argmax()])
    1053
    """

    def __init__(
        self,
        sfreq: float | None,
        sfreq_out: float = 100,
        *,
        n_bands: int | None = 8,
        n_filters: int = 128,
        fmin: float = 80,
        fmax: float | None = None,
        compression: str | None = "log",
        exponent: float = 0.6,
        output: str = "spectrogram",
        saturation: float | None = 30,
        window: float | None = None,
        sfreq_analysis: float = 1000,
        full_scale: float | None = None,
        channel: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.sfreq_out = sfreq_out
        self.n_bands = n_bands
        self.n_filters = n_filters
        self.fmin = fmin
        self.fmax = fmax
        self.compression = compression
        self.exponent = exponent
        self.output = output
        self.saturation = saturation
        self.window = window
        self.sfreq_analysis = sfreq_analysis
        self.full_scale = full_scale
        self.channel = channel
        self.n_jobs = n_jobs
        self.progress = progress

    def _fit_audio(self) -> None:
        check_compression(self.compression, self.exponent)
        check_choice(self.output, "output", _OUTPUTS)
        check_positive(self.sfreq_analysis, "sfreq_analysis")
        if self.saturation is not None:
            check_positive(self.saturation, "saturation")
        if self.window is not None and check_positive(self.window, "window") > 1:
            raise ValueError(
                f"window={self.window:g} is above the limit of 1 s. If you meant milliseconds, "
                f"pass {self.window / 1000:g}."
            )
        fmin, fmax = check_band_limits(self.fmin, self.fmax, self.sfreq_, default=15000)
        centres = gammatone_centres(fmin, fmax, check_count(self.n_filters, "n_filters"))
        bands = assign_bands(len(centres), self.n_bands)
        self.filter_frequencies_ = centres
        self.frequencies_ = np.array([np.median(centres[bands == b]) for b in np.unique(bands)])

    def _frames(self, audio: np.ndarray) -> np.ndarray:
        centres, n_out = self.filter_frequencies_, self._n_frames(audio)
        rate = min(max(self.sfreq_analysis, self.sfreq_out), self.sfreq_)
        # A last partial step would pull its frame's mean down, so it counts only if it is alone.
        n_whole = math.floor(len(audio) * float(rate) / self.sfreq_ + TOLERANCE)
        n_needed = math.floor((n_out - 1) * rate / self.sfreq_out + TOLERANCE) + 1
        starts = frame_starts(max(n_whole, n_needed), self.sfreq_, rate)
        windows = 2 / centres if self.window is None else np.full(len(centres), self.window)

        parts = {name: np.zeros((len(self.frequencies_), n_out)) for name in _OUTPUTS[self.output]}
        amplitudes = filter_amplitudes(audio, self.sfreq_, centres, starts, windows)
        for band, rms in zip(assign_bands(len(centres), self.n_bands), amplitudes, strict=True):
            level = compress(rms * INT16_SCALE, self.compression, self.exponent)
            if "spectrogram" in parts:
                parts["spectrogram"][band] += frame_means(level, rate, self.sfreq_out)
            if "onsets" in parts:
                parts["onsets"][band] += edges_per_frame(
                    level, rate, self.sfreq_out, self.saturation
                )
        arrays = list(parts.values())
        return (arrays[0] if len(arrays) == 1 else np.vstack(arrays)).T

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        bands = range(len(self.frequencies_))
        return [f"{name}{band}" for name in _OUTPUTS[self.output] for band in bands]

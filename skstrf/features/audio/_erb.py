"""A spectrogram that approximates auditory filters by Gaussian weights on a Fourier transform."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft, rfftfreq
from scipy.signal import get_window

from ..._utils import check_count
from ._base import AudioTransformer, check_band_limits, check_compression

_CORNER = 1 / 0.00437  # Hz; the ERB scale is the logarithm of the frequency plus this
_LOG_FLOOR = 1e-8
_SAMPLES_PER_CHUNK = 2**18


class ERBSpectrogram(AudioTransformer):
    """Power spectrogram with Gaussian bands on the ERB scale.

    This is the approximation to a gammatone spectrogram that deepSTRF uses. The short-time power
    spectrum of audio in ±1 is weighted by ``exp(-((f - centre) / width) ** 2)``, where the width
    is one equivalent rectangular bandwidth. With few bands, most frequencies fall between them;
    :class:`GammatoneSpectrogram` sums many filters and leaves no gaps. See :ref:`features`.

    Parameters
    ----------
    sfreq : float or None
        Sampling rate of the audio, in Hz. Files and pairs (waveform, sfreq) at other rates are
        resampled to it; None takes the lowest rate among those in ``fit``.
    sfreq_out : float, default=100
        Rate of the frames, in Hz. Window ``i`` is centred on ``i / sfreq_out`` seconds, and the
        audio is reflected at its ends.
    n_bands : int, default=8
        Number of bands.
    fmin : float, default=80
        Centre of the lowest band, in Hz.
    fmax : float, optional
        Centre of the highest band, in Hz. By default half of ``sfreq``.
    n_fft : int, default=1024
        Length of the Hann window, in samples.
    compression : {"log", "power", None}, default="log"
        ln(power + 1e-8), power ** ``exponent``, or the power itself.
    exponent : float, default=0.3
        Exponent of the power law; 0.3 on a power is 0.6 on an amplitude.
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
        Centre of each band in Hz, from low to high.
    weights_ : ndarray of shape (n_bands, n_fft // 2 + 1)
        Weight of each Fourier frequency in each band.
    sfreq_ : float
        The rate at which the audio is analysed, in Hz.
    n_features_in_ : int
        Number of audio channels of the first sound.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import ERBSpectrogram
    >>> tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000)
    >>> erb = ERBSpectrogram(16000, 100, n_bands=32)
    >>> (frames,) = erb.fit_transform([tone])
    >>> round(erb.frequencies_[frames.mean(axis=0).argmax()])
    995
    """

    def __init__(
        self,
        sfreq: float | None,
        sfreq_out: float = 100,
        *,
        n_bands: int = 8,
        fmin: float = 80,
        fmax: float | None = None,
        n_fft: int = 1024,
        compression: str | None = "log",
        exponent: float = 0.3,
        full_scale: float | None = None,
        channel: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.sfreq_out = sfreq_out
        self.n_bands = n_bands
        self.fmin = fmin
        self.fmax = fmax
        self.n_fft = n_fft
        self.compression = compression
        self.exponent = exponent
        self.full_scale = full_scale
        self.channel = channel
        self.n_jobs = n_jobs
        self.progress = progress

    def _fit_audio(self) -> None:
        check_compression(self.compression, self.exponent)
        fmin, fmax = check_band_limits(self.fmin, self.fmax, self.sfreq_, default=np.inf)
        n_bands = check_count(self.n_bands, "n_bands")
        bins = rfftfreq(check_count(self.n_fft, "n_fft", minimum=2), 1 / self.sfreq_)
        centres = np.geomspace(fmin + _CORNER, fmax + _CORNER, n_bands)[:, None] - _CORNER
        weights = np.exp(-(((bins - centres) / (24.7 * (1 + centres / _CORNER))) ** 2))
        if (empty := weights.max(axis=1) < 0.01).any():
            raise ValueError(
                f"The band at {centres[empty][0, 0]:.0f} Hz falls between two Fourier frequencies, "
                f"which are {bins[1]:.0f} Hz apart with n_fft={self.n_fft}. Raise n_fft or fmin."
            )
        self.frequencies_, self.weights_ = centres[:, 0], weights

    def _frames(self, audio: np.ndarray) -> np.ndarray:
        # Rounding each centre, and not the hop, keeps the frames from drifting.
        centres = np.arange(self._n_frames(audio)) * float(self.sfreq_) / self.sfreq_out
        starts = np.floor(centres + 0.5).astype(np.intp)
        padded = np.pad(audio, (self.n_fft // 2, self.n_fft // 2 + 1), mode="reflect")
        windows, taper = sliding_window_view(padded, self.n_fft), get_window("hann", self.n_fft)
        chunks = np.array_split(starts, -(-len(starts) * self.n_fft // _SAMPLES_PER_CHUNK))
        power = np.vstack([np.abs(rfft(windows[c] * taper)) ** 2 @ self.weights_.T for c in chunks])
        if self.compression == "log":
            return np.log(power + _LOG_FLOOR)
        return power**self.exponent if self.compression == "power" else power

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        return [f"spectrogram{band}" for band in range(len(self.frequencies_))]

"""The broadband envelope of a sound."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from ..._engine import frame_means
from ..._utils import check_choice
from ._base import INT16_SCALE, AudioTransformer, check_compression, compress


def hilbert_amplitude(audio: np.ndarray) -> np.ndarray:
    """Compute the magnitude of the analytic signal, with silence on either side of the sound."""
    # Without the silence, the circular transform would join the end to the start.
    n_fft = next_fast_len(2 * len(audio), real=True)
    spectrum = rfft(audio, n_fft)
    spectrum *= -1j  # irfft drops what this leaves at 0 Hz and at the Nyquist frequency
    return np.hypot(audio, irfft(spectrum, n_fft, overwrite_x=True)[: len(audio)])


class Envelope(AudioTransformer):
    """Broadband amplitude envelope, in steps of 16-bit audio.

    The amplitude is averaged within each frame and then compressed. For the sum of a compressed
    filterbank, which is the envelope of Brodbeck et al. (2023, eLife 12:e85012), use
    :class:`GammatoneSpectrogram` with ``n_bands=1``. See :ref:`features`.

    Parameters
    ----------
    sfreq : float or None
        Sampling rate of the audio, in Hz. Files and pairs (waveform, sfreq) at other rates are
        resampled to it; None takes the lowest rate among those in ``fit``.
    sfreq_out : float, default=100
        Rate of the frames, in Hz. Frame ``i`` starts at ``i / sfreq_out`` seconds.
    method : {"hilbert", "rms"}, default="hilbert"
        The mean magnitude of the analytic signal, or the root mean square of the samples.
    compression : {"log", "power", None}, default=None
        ln(1 + amplitude), amplitude ** ``exponent``, or the amplitude itself.
    exponent : float, default=0.6
        Exponent of the power law.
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
    sfreq_ : float
        The rate at which the audio is analysed, in Hz.
    n_features_in_ : int
        Number of audio channels of the first sound.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import Envelope
    >>> tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000)
    >>> (envelope,) = Envelope(16000, 100).fit_transform([tone])
    >>> envelope.shape, round(envelope[25, 0] / 32768, 3).item()
    ((50, 1), 0.5)
    """

    def __init__(
        self,
        sfreq: float | None,
        sfreq_out: float = 100,
        *,
        method: str = "hilbert",
        compression: str | None = None,
        exponent: float = 0.6,
        full_scale: float | None = None,
        channel: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.sfreq_out = sfreq_out
        self.method = method
        self.compression = compression
        self.exponent = exponent
        self.full_scale = full_scale
        self.channel = channel
        self.n_jobs = n_jobs
        self.progress = progress

    def _fit_audio(self) -> None:
        check_compression(self.compression, self.exponent)
        check_choice(self.method, "method", ("hilbert", "rms"))

    def _frames(self, audio: np.ndarray) -> np.ndarray:
        samples = audio**2 if self.method == "rms" else hilbert_amplitude(audio)
        # Rounding may leave the mean of a silent frame just below 0.
        means = np.maximum(frame_means(samples, self.sfreq_, self.sfreq_out), 0)
        amplitude = np.sqrt(means) if self.method == "rms" else means
        return compress(amplitude * INT16_SCALE, self.compression, self.exponent)[:, None]

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        return ["envelope"]

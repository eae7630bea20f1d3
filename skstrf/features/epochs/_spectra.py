"""Time-frequency features of epochs."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral

import numpy as np

from ..._utils import check_positive
from ._base import EpochTransformer, Kernel, present_rows
from ._stft import count_frames, hann, stft

Bands = Sequence[tuple[float, float]] | Mapping[str, tuple[float, float]]


class STFTSpectrogram(EpochTransformer):
    """Compute the magnitude of each channel's short-time Fourier transform.

    The output is ``(n_epochs, n_channels, n_frames, n_freqs)``. Frame ``k`` is centred ``k``
    hops into the epoch, which is reflected at its ends, and bin ``j`` is at ``j / window`` Hz.
    The window is a periodic Hann, and the transform is not scaled. With ``sfreq=2048`` the
    defaults give the spectrogram of Neuroprobe's baselines.

    Parameters
    ----------
    sfreq : float
        Sampling rate in Hz.
    window : float, default=0.25
        Length of a frame in seconds, rounded to the nearest sample.
    hop : float, default=0.0625
        Step between frames in seconds, rounded to the nearest sample.
    fmax : float or None, default=150.0
        Highest frequency to keep, in Hz, included. None keeps all.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import STFTSpectrogram
    >>> X = np.sin(2 * np.pi * 40 * np.arange(2048) / 2048).reshape(1, 1, -1)
    >>> spectrogram = STFTSpectrogram(sfreq=2048).fit_transform(X)
    >>> spectrogram.shape
    (1, 1, 17, 38)
    >>> int(spectrogram[0, 0, 8].argmax()) / 0.25
    40.0
    """

    def __init__(
        self, sfreq: float, *, window: float = 0.25, hop: float = 0.0625, fmax: float | None = 150.0
    ) -> None:
        self.sfreq = sfreq
        self.window = window
        self.hop = hop
        self.fmax = fmax

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        n_fft = _window_samples(self.window, self.sfreq, epoch_shape[1])
        hop = round(check_positive(self.hop, "hop") * self.sfreq)
        if hop < 1:
            raise ValueError(f"hop={self.hop} s is less than one sample at {self.sfreq} Hz.")
        n_freqs = n_fft // 2 + 1
        if self.fmax is not None:
            highest = check_positive(self.fmax, "fmax") * n_fft / self.sfreq
            n_freqs = min(n_freqs, int(highest + 1e-9) + 1)
        return partial(_each_channel, partial(_magnitude, n_fft, hop, n_freqs))


class BandPower(EpochTransformer):
    """Compute each channel's log power in frequency bands and time bins.

    The output is ``(n_epochs, n_channels, n_bins, n_bands)``, the base-10 logarithm of power in
    the signal's units squared: a sinusoid of amplitude ``a`` well inside a band gives
    ``log10(a**2 / 2)``. Each channel's mean over the epoch is removed. Power is measured in Hann
    frames that overlap by three quarters, and averaged over the frames centred in each bin. A
    flat channel gets the logarithm of the smallest normal float, not minus infinity.

    Parameters
    ----------
    sfreq : float
        Sampling rate in Hz.
    bands : sequence or dict of (float, float), default=((4, 8), (8, 13), (13, 30), (30, 70), \
(70, 150))
        Each band's lower edge (included) and upper edge (excluded), in Hz.
    n_bins : int, default=8
        Number of equal time bins in an epoch.
    window : float, default=0.25
        Length of a frame in seconds. Frequencies are ``1 / window`` Hz apart.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import BandPower
    >>> X = 2 * np.cos(2 * np.pi * 100 * np.arange(2048) / 2048).reshape(1, 1, -1)
    >>> power = BandPower(sfreq=2048, n_bins=4).fit_transform(X)
    >>> (10 ** power[0, 0, 1]).round(3)
    array([0., 0., 0., 0., 2.])
    """

    def __init__(
        self,
        sfreq: float,
        *,
        bands: Bands = ((4, 8), (8, 13), (13, 30), (30, 70), (70, 150)),
        n_bins: int = 8,
        window: float = 0.25,
    ) -> None:
        self.sfreq = sfreq
        self.bands = bands
        self.n_bins = n_bins
        self.window = window

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        n_times = epoch_shape[1]
        n_fft = _window_samples(self.window, self.sfreq, n_times)
        hop = max(1, n_fft // 4)
        if not isinstance(self.n_bins, Integral) or not 1 <= self.n_bins <= n_times // hop:
            raise ValueError(
                f"n_bins must be an integer from 1 to {n_times // hop}, got {self.n_bins!r}: a bin "
                "cannot be shorter than a quarter of the window. Shorten the window for more bins."
            )
        centres = np.minimum(np.arange(count_frames(n_times, n_fft, hop)) * hop, n_times - 1)
        in_bin = centres * self.n_bins // n_times == np.arange(self.n_bins)[:, None]
        bins = in_bin / in_bin.sum(axis=1, keepdims=True)
        bands = _band_weights(self.bands, self.sfreq, n_fft)
        return partial(_each_channel, partial(_log_power, n_fft, hop, bins, bands))


def _window_samples(window: float, sfreq: float, n_times: int) -> int:
    n_fft = round(check_positive(window, "window") * check_positive(sfreq, "sfreq"))
    if not 2 <= n_fft <= n_times:
        raise ValueError(
            f"window={window} s is {n_fft} samples at {sfreq} Hz, but it must span from 2 samples "
            f"to a whole epoch ({n_times}). The window is in seconds, and time is X's last axis."
        )
    return n_fft


def _band_weights(bands: Bands, sfreq: float, n_fft: int) -> np.ndarray:
    """Return the (n_freqs, n_bands) matrix that turns squared magnitudes into band power."""
    pairs = list(bands.values()) if isinstance(bands, Mapping) else bands
    if np.ndim(pairs) != 2 or np.shape(pairs)[1] != 2:
        raise ValueError(f"bands must hold (low, high) pairs in Hz, got {bands!r}.")
    index = np.arange(n_fft // 2 + 1)
    freqs = index * sfreq / n_fft
    columns = []
    for low, high in pairs:
        if not 0 <= low < high <= sfreq / 2:
            raise ValueError(
                f"The band ({low}, {high}) Hz must rise, from 0 at least to half the sampling "
                f"rate ({sfreq / 2} Hz) at most."
            )
        columns.append((freqs >= low) & (freqs < high))
        if not columns[-1].any():
            raise ValueError(
                f"The band ({low}, {high}) Hz holds none of the window's frequencies, which are "
                f"{sfreq / n_fft:g} Hz apart. Widen the band or lengthen the window."
            )
    inside = np.column_stack(columns)
    # Every bin but the first also stands for its negative frequency.
    scale = np.where(index == 0, 1, 2) / (n_fft * np.sum(hann(n_fft) ** 2))
    return (inside * scale[:, None])[: np.flatnonzero(inside.any(axis=1))[-1] + 1]


def _each_channel(function: Kernel, batch: np.ndarray) -> np.ndarray:
    """Apply a function of (n_signals, n_times), spending no time on absent channels."""
    signals = batch.reshape(-1, batch.shape[2])
    present = present_rows(signals)
    if present.all() or not present.any():
        values = function(signals)
    else:
        measured = function(signals[present])
        values = np.full((len(signals), *measured.shape[1:]), np.nan, measured.dtype)
        values[present] = measured
    return values.reshape(*batch.shape[:2], *values.shape[1:])


def _magnitude(n_fft: int, hop: int, n_freqs: int, signals: np.ndarray) -> np.ndarray:
    return np.abs(stft(signals, n_fft, hop, n_freqs))


def _log_power(
    n_fft: int, hop: int, bins: np.ndarray, bands: np.ndarray, signals: np.ndarray
) -> np.ndarray:
    mean = signals.mean(axis=1, keepdims=True, dtype=np.float64).astype(signals.dtype)
    magnitude = _magnitude(n_fft, hop, len(bands), signals - mean)
    power = bins @ (np.square(magnitude, dtype=np.float64) @ bands)
    return np.log10(np.maximum(power, np.finfo(signals.dtype).tiny)).astype(signals.dtype)

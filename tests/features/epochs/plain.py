"""The multiband front end on a whole array, with MNE and SciPy in float64."""

import mne
import numpy as np
from scipy import signal, stats

# At 2048 Hz: samples per frame, bins, the step between kept frames, and the clip.
BANDS = [(1024, range(1, 8), 8, 15), (256, range(2, 8), 2, 15), (128, range(4, 11), 1, 20)]


def shaft_mean(x, names):
    shafts = np.array([name.rstrip("0123456789") for name in names])
    return np.array([row - x[shafts == s].mean(axis=0) for row, s in zip(x, shafts, strict=True)])


def filtered(x, sfreq=2048, freqs=(60, 120, 180, 240, 300), l_freq=0.5):
    x = mne.filter.notch_filter(x.astype(float), sfreq, np.array(freqs), verbose="error")
    return mne.filter.filter_data(x, sfreq, l_freq, None, verbose="error") if l_freq else x


def robust(x):
    spread = 1.4826 * stats.median_abs_deviation(x, axis=-1)[..., None]
    return (x - np.median(x, axis=-1, keepdims=True)) / spread


def multiband(x, starts, n_samples=2048, hop=64, bands=BANDS, scale=True):
    parts = []
    for n_fft, bins, step, clip in bands:
        window = signal.get_window("hann", n_fft)
        transform = signal.ShortTimeFFT(window, hop, 1)
        frames = {"p0": 0, "p1": 1 + x.shape[1] // hop, "k_offset": n_fft}
        padded = np.pad(x, [(0, 0), (n_fft, n_fft)], "reflect")
        spectra = np.abs(transform.stft(padded, **frames))[:, bins]
        spectra = np.clip(robust(spectra), -clip, clip) if scale else spectra
        cut = [spectra[..., round(s / hop) :][..., : n_samples // hop : step] for s in starts]
        parts.append(np.swapaxes(cut, 2, 3).reshape(len(starts), len(x), -1))
    return np.concatenate(parts, axis=2)

"""The amplitude of a recording's frequency bands over time."""

import warnings
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .._engine import frame_means, n_frames
from .._inputs import Names, Trials, TrialsLike
from .._utils import check_choice, check_count, check_positive, run_tasks
from ..exceptions import DataWarning
from ._base import TrialTransformer
from .audio._envelope import hilbert_amplitude

_FEW_ROWS = 100

Band = tuple[float, float]


class BandEnvelope(TrialTransformer):
    """Amplitude of each channel in a frequency band, such as high gamma, over time.

    Each channel is band-passed with the zero-phase FIR filter of :func:`mne.filter.filter_data`.
    The magnitude of its analytic signal is then averaged within each frame: a sinusoid of
    amplitude ``a`` inside the band gives ``a``. The result is usually a TRF's ``y``. Remove line
    noise first, since high gamma contains the second harmonic of the mains.

    NaN stays "not measured". Each stretch between NaNs is filtered by itself, like a trial, and
    becomes NaN if it is shorter than the filter. So does a frame that holds any NaN.

    Parameters
    ----------
    sfreq : float
        Sampling rate of the recording, in Hz.
    sfreq_out : float, optional
        Rate of the frames, in Hz; by default ``sfreq``. Frame ``i`` starts at ``i / sfreq_out``
        seconds, like that of :class:`Envelope`.
    band : (float, float) or dict of them, default=(70, 150)
        The edges of the pass band in Hz. With named bands, the output has all channels of one
        band after another, named ``"{band}_{channel}"``.
    n_subbands : int, default=1
        Divide a band into this many parts, equally wide on a log scale, and take the geometric
        mean of their amplitudes. A wide band is otherwise ruled by its lowest frequencies, which
        are the strongest.
    compression : {"log", None}, default=None
        The natural logarithm, or the amplitude itself in the recording's units. The logarithm
        is NaN where a channel is flat.
    n_jobs : int, optional
        Channels to work on at once.
    progress : bool, default=True
        Whether to show a progress bar for long work.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import BandEnvelope
    >>> times = np.arange(4000) / 1000
    >>> signal = 3 * np.sin(2 * np.pi * 100 * times) + 20 * np.sin(2 * np.pi * 10 * times)
    >>> (high_gamma,) = BandEnvelope(1000, 100).fit_transform([signal])
    >>> high_gamma.shape, round(high_gamma[200, 0], 1).item()
    ((400, 1), 3.0)
    """

    _allow_nan = True

    def __init__(
        self,
        sfreq: float,
        sfreq_out: float | None = None,
        *,
        band: Band | Mapping[str, Band] = (70, 150),
        n_subbands: int = 1,
        compression: str | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.sfreq_out = sfreq_out
        self.band = band
        self.n_subbands = n_subbands
        self.compression = compression
        self.n_jobs = n_jobs
        self.progress = progress

    def _fit(self, trials: list[np.ndarray]) -> None:
        check_choice(self.compression, "compression", ("log", None))
        self._rate_out()
        self._filters()

    def _rate_out(self) -> float:
        return self.sfreq if self.sfreq_out is None else check_positive(self.sfreq_out, "sfreq_out")

    def _filters(self) -> list[list[dict[str, Any]]]:
        """Return the arguments of MNE's filter for each part of each band."""
        nyquist = check_positive(self.sfreq, "sfreq") / 2
        n_parts = check_count(self.n_subbands, "n_subbands")
        bands = list(self.band.values()) if isinstance(self.band, Mapping) else [self.band]
        if not bands or any(np.shape(b) != (2,) or not 0 < b[0] < b[1] < nyquist for b in bands):
            raise ValueError(
                "band must be (low, high) in Hz, or a dict of such pairs, between 0 and half the "
                f"sampling rate ({nyquist:g} Hz); got {self.band!r}. sfreq is the rate of the "
                "input, so take the envelope before any downsampling."
            )

        def part(low: float, high: float) -> dict[str, Any]:
            arguments = {"sfreq": self.sfreq, "l_freq": low, "h_freq": high, "verbose": "error"}
            # MNE's own transitions would be wider than a narrow part, and blur it with the next.
            width = "auto" if n_parts == 1 else min(high - low, low / 4, nyquist - high)
            return arguments | {"l_trans_bandwidth": width, "h_trans_bandwidth": width}

        edges = (np.geomspace(low, high, n_parts + 1).tolist() for low, high in bands)
        return [[part(*pair) for pair in pairwise(points)] for points in edges]

    def _read(self, X: TrialsLike) -> Trials:
        from mne.filter import create_filter

        trials = super()._read(X)
        n_taps = max(len(create_filter(None, **p)) for parts in self._filters() for p in parts)
        if n_taps > trials.lengths.min():
            message = (
                f"A trial is shorter than the filter ({n_taps / self.sfreq:.2f} s), which distorts "
                "its envelope. Take the envelope before cutting trials."
            )
            # scikit-learn's checks require a transformer to take a table of a few rows.
            if trials.layout != "single" or trials.lengths[0] > _FEW_ROWS:
                raise ValueError(message)
            warnings.warn(message, DataWarning, stacklevel=3)
        return trials

    def _transform_trial(self, trial: np.ndarray) -> np.ndarray:
        from mne.filter import create_filter

        rates, tasks = (self.sfreq, self._rate_out()), []
        for parts in self._filters():
            n_taps = max(len(create_filter(None, **part)) for part in parts)
            tasks += [(channel, parts, n_taps, rates) for channel in trial.T]
        options: dict[str, Any] = {
            "desc": "Band envelope",
            "progress": self.progress,
            "prefer": "threads",
        }
        frames = np.empty((n_frames(len(trial), *rates), len(tasks)))
        for index, column in enumerate(run_tasks(_frames, tasks, n_jobs=self.n_jobs, **options)):
            frames[:, index] = column
        if self.compression == "log":
            return np.log(np.where(frames > 0, frames, np.nan))
        return frames

    def _names_out(self, names_in: np.ndarray) -> Names:
        if isinstance(self.band, Mapping):
            return [f"{band}_{channel}" for band in self.band for channel in names_in]
        return names_in


def _frames(
    channel: np.ndarray, parts: list[dict[str, Any]], n_taps: int, rates: tuple[float, float]
) -> np.ndarray:
    from mne.filter import filter_data

    amplitude, missing = np.zeros(len(channel)), np.ones(len(channel))
    borders = np.flatnonzero(np.diff(np.isfinite(channel), prepend=False, append=False))
    for start, stop in borders.reshape(-1, 2):
        if stop - start < min(n_taps, len(channel)):
            continue
        # A filter lets a little of an offset through, which in DC recordings is not little.
        run = channel[start:stop].astype(np.float64)
        run -= np.median(run)
        # The analytic signal rings where a signal ends, so let it end outside the trial.
        padded = np.pad(run, n_taps, "reflect", reflect_type="odd")
        amplitude[start:stop], missing[start:stop] = 1, 0
        for part in parts:
            magnitude = hilbert_amplitude(filter_data(padded, **part))[n_taps:-n_taps]
            amplitude[start:stop] *= magnitude ** (1 / len(parts))
    # Rounding may leave the mean of a silent frame just below 0.
    means = np.maximum(frame_means(amplitude, *rates), 0)
    return np.where(frame_means(missing, *rates) > 0, np.nan, means)

"""What the transformers of waveforms share: one scale for all sample types, and compression."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._engine import n_frames
from ..._inputs import check_features
from ..._utils import check_choice, check_positive, run_tasks
from .._base import TrialTransformer

#: Full scale in steps of 16-bit audio, the unit for which ln(1 + amplitude) was published.
INT16_SCALE = 32768.0
COMPRESSIONS = ("log", "power", None)

# Mixing and resampling push floating-point audio a little past 1, but not this far.
_FLOAT_HEADROOM = 4
_MAX_CHANNELS = 64


def _midpoint(dtype: np.dtype) -> float:
    return 2.0 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" else 0.0


def infer_full_scale(audio: np.ndarray, where: str) -> float:
    """Find the value that stands for full scale, or raise if the type and the values disagree."""
    kind, bits = audio.dtype.kind, 8 * audio.dtype.itemsize
    middle = _midpoint(audio.dtype)
    peak = max(float(audio.max()) - middle, middle - float(audio.min()))
    scale = 1.0 if kind == "f" else 2.0 ** (bits - 1)
    if kind == "f":
        plausible = peak <= _FLOAT_HEADROOM
    else:
        # Wide integers are often 16-bit or 24-bit samples that were cast without rescaling.
        plausible = bits <= 16 or peak == 0 or peak > scale / 256
    if not plausible:
        raise ValueError(
            f"{where} is {audio.dtype} with a peak of {peak:g}, but full scale for that type is "
            f"{scale:g}. Compression depends on the level, so state the scale: for example "
            "full_scale=32768 for 16-bit samples that were cast to another type."
        )
    return scale


def compress(amplitude: np.ndarray, compression: str | None, exponent: float) -> np.ndarray:
    """Apply ln(1 + amplitude), a power law or nothing."""
    if compression == "log":
        return np.log1p(amplitude)
    return amplitude**exponent if compression == "power" else amplitude


def check_band_limits(fmin: Any, fmax: Any, sfreq: float, default: float) -> tuple[float, float]:
    """Return the limits of a filterbank; without ``fmax``, ``default`` or half of ``sfreq``."""
    low = check_positive(fmin, "fmin")
    high = min(default, sfreq / 2) if fmax is None else check_positive(fmax, "fmax")
    if not low < high <= sfreq / 2:
        raise ValueError(
            f"The filters need fmin < fmax <= sfreq / 2; got fmin={low:g}, fmax={high:g} and "
            f"sfreq={sfreq:g}. sfreq is the rate of the audio, such as 44100, and sfreq_out that "
            "of the frames."
        )
    return low, high


class AudioTransformer(TrialTransformer):
    """Turns each waveform into frames. A subclass implements ``_frames`` and ``_names_out``."""

    _keep_integers = True

    sfreq: float
    sfreq_out: float
    compression: str | None
    exponent: float
    full_scale: float | None
    n_jobs: int | None
    progress: bool

    def _frames(self, audio: np.ndarray) -> np.ndarray:
        """Map mono audio (n_samples,), with full scale at 1, to (n_frames, n_features_out)."""
        raise NotImplementedError

    def _fit(self, trials: list[np.ndarray]) -> None:
        sfreq = check_positive(self.sfreq, "sfreq")
        if check_positive(self.sfreq_out, "sfreq_out") > sfreq:
            raise ValueError(
                f"sfreq_out ({self.sfreq_out:g} Hz) is above sfreq ({sfreq:g} Hz). sfreq is the "
                "rate of the audio and sfreq_out that of the frames: are they swapped?"
            )
        check_choice(self.compression, "compression", COMPRESSIONS)
        check_positive(self.exponent, "exponent")
        self._full_scales(trials)

    def _full_scales(self, trials: list[np.ndarray]) -> list[float]:
        if trials[0].shape[1] > _MAX_CHANNELS:
            raise ValueError(
                f"Trial 0 of X has shape {trials[0].shape}, but a waveform is (n_samples,) or "
                f"(n_samples, n_channels) with at most {_MAX_CHANNELS} channels. Transpose it, "
                "or pass list(X) if each row is a waveform."
            )
        if self.full_scale is not None:
            return [check_positive(self.full_scale, "full_scale")] * len(trials)
        return [infer_full_scale(audio, f"Trial {i} of X") for i, audio in enumerate(trials)]

    def _n_frames(self, audio: np.ndarray) -> int:
        return n_frames(len(audio), self.sfreq, self.sfreq_out)

    def _transform_audio(self, audio: np.ndarray, full_scale: float, dtype: type) -> np.ndarray:
        mono = audio.sum(axis=1, dtype=np.float64)
        mono -= _midpoint(audio.dtype) * audio.shape[1]
        mono /= full_scale * audio.shape[1]
        return self._frames(mono).astype(dtype, copy=False)

    def transform(self, X: Any) -> Any:
        """Turn each waveform into frames.

        Parameters
        ----------
        X : list of arrays of shape (n_samples,) or (n_samples, n_channels)
            The waveforms, as integers or floats. Audio channels are averaged. A 2-D array is one
            waveform.

        Returns
        -------
        array or trials
            For each waveform, ``ceil(n_samples * sfreq_out / sfreq)`` frames by the output
            features. A list gives a 1-D object array.
        """
        check_is_fitted(self)
        trials = self._read(X)
        check_features(self, trials)
        scales = self._full_scales(trials.arrays)
        tasks = [(a, scale, trials.dtype) for a, scale in zip(trials.arrays, scales, strict=True)]
        options: dict[str, Any] = {
            "n_jobs": self.n_jobs,
            "progress": self.progress,
            "prefer": "threads",
        }
        results = run_tasks(self._transform_audio, tasks, desc=type(self).__name__, **options)
        return self._pack(list(results), trials.layout, X)

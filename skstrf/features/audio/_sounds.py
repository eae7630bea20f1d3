"""Bring any sound to one channel, one scale and one rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from ..._formats import read_audio
from ..._inputs import Trials, read_features
from ..._utils import check_positive
from .._records import has_rate, is_path, naming_trial, read_excerpt, split_pair

# Mixing and resampling push floating-point audio a little past 1, but not this far.
_FLOAT_HEADROOM = 4
_MAX_CHANNELS = 64
# Unrelated channels keep 1 / n_channels of their power in the mean. Two that correlate at -0.75
# keep this share of that.
_CANCELLED = 0.25
# Seconds by which an excerpt may outlast its sound, as when its end was rounded up.
_EXCERPT_TOLERANCE = 0.01
_MAX_RATIO_TERM = 10**5  # of the ratio of two rates; it holds any two whole rates up to 100 kHz


@dataclass(frozen=True)
class Sound:
    """One trial's samples, as they were given or read."""

    trial: Trials
    where: str
    sfreq: float | None
    is_file: bool
    excerpt: tuple[float, float] | None

    @classmethod
    def read(cls, item: Any, index: int) -> "Sound":
        """Read an array, a path, a pair (waveform, sfreq), or a record with one as ``audio``."""
        where, sfreq, excerpt = f"Trial {index} of X", None, None
        with naming_trial(index):
            if isinstance(item, Mapping):
                if "audio" not in item:
                    raise ValueError(
                        f"It has the fields {list(item)}, and no 'audio'. Pick a field with "
                        "TrialUnion([(name, transformer, field), ...])."
                    )
                item, excerpt = item["audio"], read_excerpt(item)
            if is_file := is_path(item):
                where += f" ({item})"
                item = read_audio(item)
            if has_rate(item):
                item, sfreq = split_pair(item)
        try:
            trial = read_features(
                [item if hasattr(item, "ndim") else np.asarray(item)], keep_integers=True
            )
        except ValueError as error:
            raise ValueError(str(error).replace("Trial 0 of X", where)) from error
        if trial.n_columns > _MAX_CHANNELS:
            raise ValueError(
                f"{where} has shape {trial.arrays[0].shape}, but a waveform is (n_samples,) or "
                f"(n_samples, n_channels) with at most {_MAX_CHANNELS} channels. Transpose it, "
                "or pass list(X) if each row is a waveform."
            )
        return cls(trial, where, sfreq, is_file, excerpt)

    def full_scale(self, stated: float | None) -> float:
        """Find the value that stands for full scale, or raise if type and values disagree."""
        if self.is_file:
            return 1.0
        if stated is not None:
            return check_positive(stated, "full_scale")
        audio = self.trial.arrays[0]
        kind, bits, middle = audio.dtype.kind, 8 * audio.dtype.itemsize, _midpoint(audio.dtype)
        peak = max(float(audio.max()) - middle, middle - float(audio.min()))
        scale = 1.0 if kind == "f" else 2.0 ** (bits - 1)
        if kind == "f":
            plausible = peak <= _FLOAT_HEADROOM
        else:
            # Wide integers are often 16-bit or 24-bit samples that were cast without rescaling.
            plausible = bits <= 16 or peak == 0 or peak > scale / 256
            # SciPy puts 24-bit samples in the upper bytes of an int32, leaving the lowest empty.
            plausible = plausible or (bits == 32 and peak > 2**15 and not (audio % 256).any())
        if not plausible:
            depths = {"32768": 16, "2**23": 24, "2**31": 32}
            options = [
                f"full_scale={v} for {n}-bit" for v, n in depths.items() if peak <= 2 ** (n - 1)
            ]
            raise ValueError(
                f"{self.where} is {audio.dtype} with a peak of {peak:g}, but full scale for that "
                f"type is {scale:g}. Compression depends on the level, so pass the file's path, or "
                f"state the scale: {', '.join(options) or 'full_scale= for these'} samples. SciPy "
                "reads 24-bit files as 32-bit."
            )
        return scale

    def mono(self, rate: float, full_scale: float | None, channel: int | None) -> np.ndarray:
        """Return one channel of the excerpt, with full scale at 1. ``rate`` is the sound's own."""
        audio, scale = self.trial.arrays[0], self.full_scale(full_scale)
        if self.excerpt:
            start, length = self.excerpt
            if start + length > len(audio) / rate + _EXCERPT_TOLERANCE:
                raise ValueError(
                    f"{self.where} lasts {len(audio) / rate:g} s, but its excerpt ends at "
                    f"{start + length:g} s. An excerpt is a stretch of the whole sound."
                )
            audio = audio[min(round(start * rate), len(audio) - 1) :][
                : max(round(length * rate), 1)
            ]
        if channel is not None and audio.shape[1] > 1:
            if channel >= audio.shape[1]:
                raise ValueError(
                    f"{self.where} has channels 0 to {audio.shape[1] - 1}, but channel={channel}."
                )
            audio = audio[:, channel : channel + 1]
        n_channels = audio.shape[1]
        mono = audio.sum(axis=1, dtype=np.float64)
        mono -= _midpoint(audio.dtype) * n_channels
        # The variance of a sum of unrelated channels is the sum of their variances.
        if n_channels > 1 and mono.var() < _CANCELLED * sum(c.var(dtype=float) for c in audio.T):
            raise ValueError(
                f"The channels of {self.where} have opposite polarity, and cancel in their mean. "
                "Take one of them with channel=0."
            )
        mono /= scale * n_channels
        return mono


def resample(audio: np.ndarray, sfreq: float, sfreq_out: float) -> np.ndarray:
    """Change the rate of a waveform, with no delay."""
    if sfreq == sfreq_out:
        return audio
    ratio = Fraction(sfreq_out / sfreq).limit_denominator(_MAX_RATIO_TERM)
    return resample_poly(audio, ratio.numerator, ratio.denominator)


def _midpoint(dtype: np.dtype) -> float:
    return 2.0 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" else 0.0

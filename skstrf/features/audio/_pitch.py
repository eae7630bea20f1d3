"""The pitch of a voice."""

import math
from collections.abc import Sequence

import numpy as np

from ..._engine import frame_means, n_frames
from ..._utils import check_choice, check_flag, check_positive, import_optional
from .._base import read_names
from ._base import AudioTransformer
from ._sounds import resample

_OUTPUTS = ("log_f0", "f0_change", "voicing")
_RATE, _TRACK_RATE = 16000, 100  # Hz, of the audio that is tracked and of the track
_HOP = _RATE // _TRACK_RATE
_LOWEST, _HIGHEST = 20, 2000  # Hz; a period needs 8 samples to be measured within 2 %
# A window holds this many periods of fmin. pYIN needs more than 2, and longer ones blur a glide.
_PERIODS = 2.4
# Semitones between pYIN's states. Its time grows with the square of their number.
_RESOLUTION = 0.25
_REACH = 0.04  # share of a period within which it is refined; pYIN errs by 2.4 % on low pure tones
# Frames tracked at once, which bounds the memory, and those on either side that only give context.
_CHUNK, _MARGIN = 3000, 100


def track_pitch(audio: np.ndarray, fmin: float, fmax: float) -> np.ndarray:
    """Return F0 in Hz at the middle of every 10 ms of audio at 16 kHz; NaN where unvoiced."""
    librosa = import_optional("librosa", extra="pitch")
    n_track, half = n_frames(len(audio), _RATE, _TRACK_RATE), round(_PERIODS * _RATE / fmin / 2)
    padded = np.pad(audio - audio.mean(), 2 * (half + _HOP))
    # One frame more than needed, because librosa would compile again for a single one.
    middles = 2 * (half + _HOP) + _HOP // 2 + _HOP * np.arange(n_track + 1)
    options = {"sr": _RATE, "frame_length": 2 * half, "hop_length": _HOP, "center": False}
    track = np.empty(n_track)
    for start in range(0, n_track, _CHUNK):
        first, last = max(start - _MARGIN, 0), min(start + _CHUNK + _MARGIN, n_track)
        piece = padded[middles[first] - half : middles[last] + half]
        f0 = librosa.pyin(piece, fmin=fmin, fmax=fmax, resolution=_RESOLUTION, **options)[0]
        track[start : start + _CHUNK] = f0[start - first : -1][:_CHUNK]
    for frame in np.flatnonzero(~np.isnan(track)):
        track[frame] = _RATE / _refine(padded, middles[frame], _RATE / track[frame])
    return track


def _refine(audio: np.ndarray, middle: int, period: float) -> float:
    """Find the shift near ``period``, in samples, under which the sound there changes least.

    pYIN chooses the octave and the voicing well, but its F0 moves in steps, and so would its slope.
    """
    reach = math.ceil(_REACH * period) + 1
    lags, width = np.arange(-reach, reach + 1) + round(period), 2 * round(period)
    earlier = (middle - (lags + width) // 2)[:, None] + np.arange(width)
    changes = (audio[earlier] - audio[earlier + lags[:, None]]) ** 2 @ np.hanning(width)
    if (best := changes.argmin()) in (0, len(lags) - 1):
        return period
    before, least, after = changes[best - 1 : best + 2]
    return lags[best] + (before - after) / (2 * (before - 2 * least + after))


class Pitch(AudioTransformer):
    """The fundamental frequency (F0) of a voice, its change, and whether there is one.

    F0 is tracked every 10 ms by pYIN (Mauch & Dixon 2014), as librosa implements it. The output
    never holds NaN. Needs the ``pitch`` extra. See :ref:`pitch`.

    Parameters
    ----------
    sfreq : float or None
        Sampling rate of the audio, in Hz. Files and pairs (waveform, sfreq) at other rates are
        resampled to it; None takes the lowest rate among those in ``fit``.
    sfreq_out : float, default=100
        Rate of the frames, in Hz. Frame ``i`` starts at ``i / sfreq_out`` seconds.
    outputs : str or sequence of str, default=("log_f0", "f0_change", "voicing")
        The output features:

        - "log_f0": the natural logarithm of F0 in Hz.
        - "f0_change": the slope of that per second, and 0 where unvoiced.
        - "voicing": the share of the frame that is voiced, from 0 to 1.
    fmin, fmax : float, default=60 and 500
        The range in which F0 is sought, in Hz. It suits adults' speech.
    unvoiced : {"interpolate", "mean"}, default="interpolate"
        Where there is no voice, "log_f0" runs straight from one voiced stretch to the next, or is
        the mean of the sound's voiced frames. If there are none, it is the middle of the range.
    relative : bool, default=False
        Whether to subtract that mean from "log_f0", which makes speakers comparable.
    full_scale : float, optional
        The sample value that stands for full scale, as for :class:`Envelope`.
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
    For the logarithm of each speaker's relative pitch, with 0 where there is no voice::

        pitch = Pitch(None, 100, outputs="log_f0", unvoiced="mean", relative=True)
        pitch.fit_transform(["first.wav", "second.wav"])
    """

    def __init__(
        self,
        sfreq: float | None,
        sfreq_out: float = 100,
        *,
        outputs: str | Sequence[str] = _OUTPUTS,
        fmin: float = 60,
        fmax: float = 500,
        unvoiced: str = "interpolate",
        relative: bool = False,
        full_scale: float | None = None,
        channel: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.sfreq_out = sfreq_out
        self.outputs = outputs
        self.fmin = fmin
        self.fmax = fmax
        self.unvoiced = unvoiced
        self.relative = relative
        self.full_scale = full_scale
        self.channel = channel
        self.n_jobs = n_jobs
        self.progress = progress

    def _fit_audio(self) -> None:
        self._outputs = read_names(self.outputs, "outputs", _OUTPUTS)
        check_choice(self.unvoiced, "unvoiced", ("interpolate", "mean"))
        check_flag(self.relative, "relative")
        fmin, fmax = check_positive(self.fmin, "fmin"), check_positive(self.fmax, "fmax")
        highest = min(_HIGHEST, self.sfreq_ / 2)
        if not (fmin >= _LOWEST and 2 * fmin <= fmax <= highest):
            raise ValueError(
                f"fmin and fmax must be at least an octave apart, within {_LOWEST} to {highest:g} "
                f"Hz; got {fmin:g} and {fmax:g}, for audio at {self.sfreq_:g} Hz."
            )

    def _frames(self, audio: np.ndarray) -> np.ndarray:
        log_f0 = np.log(track_pitch(resample(audio, self.sfreq_, _RATE), self.fmin, self.fmax))
        voiced, frames = ~np.isnan(log_f0), np.arange(len(log_f0))
        # The mean of the steps to either side, so that no slope spans a gap in the voice.
        steps = np.diff(log_f0, prepend=np.nan, append=np.nan) * _TRACK_RATE
        sides = np.array([steps[:-1], steps[1:]])
        change = np.nansum(sides, axis=0) / np.maximum(np.isfinite(sides).sum(axis=0), 1)
        mean = log_f0[voiced].mean() if voiced.any() else np.log(self.fmin * self.fmax) / 2
        if self.unvoiced == "interpolate" and voiced.any():
            log_f0 = np.interp(frames, frames[voiced], log_f0[voiced])
        level = np.nan_to_num(log_f0, nan=mean) - (mean if self.relative else 0)
        tracks = dict(zip(_OUTPUTS, (level, change, voiced.astype(float)), strict=True))
        chosen = np.column_stack([tracks[name] for name in self._outputs])
        return frame_means(chosen, _TRACK_RATE, self.sfreq_out)

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        return self._outputs

"""What the transformers of waveforms share: reading the sounds, and compression."""

from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._engine import n_frames
from ..._inputs import SoundLike, Sounds, TrialsOut, check_features, remember_features
from ..._utils import check_choice, check_count, check_positive, run_tasks
from .._base import TrialTransformer
from .._records import list_sounds
from ._sounds import Sound, resample

# In Hz. A rate below half the telephone's is that of a recording of the brain, not of a sound.
_LOWEST_RATE = 4000

#: Full scale in steps of 16-bit audio, the unit for which ln(1 + amplitude) was published.
INT16_SCALE = 32768.0


def check_compression(compression: object, exponent: object) -> None:
    """Raise unless these are arguments for `compress`."""
    check_choice(compression, "compression", ("log", "power", None))
    check_positive(exponent, "exponent")


def compress(amplitude: np.ndarray, compression: str | None, exponent: float) -> np.ndarray:
    """Apply ln(1 + amplitude), a power law or nothing."""
    if compression == "log":
        return np.log1p(amplitude)
    return amplitude**exponent if compression == "power" else amplitude


def check_band_limits(
    fmin: object, fmax: object, sfreq: float, default: float
) -> tuple[float, float]:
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
    """Turns each sound into frames.

    A subclass implements ``_fit_audio``, ``_frames`` and ``_names_out``.
    """

    _keep_integers = True

    sfreq: float | None
    sfreq_out: float
    full_scale: float | None
    channel: int | None
    n_jobs: int | None
    progress: bool

    def _fit_audio(self) -> None:
        """Check the subclass's parameters, and prepare for audio at ``sfreq_``."""
        raise NotImplementedError

    def _frames(self, audio: np.ndarray) -> np.ndarray:
        """Map mono audio (n_samples,), with full scale at 1, to (n_frames, n_features_out)."""
        raise NotImplementedError

    def _n_frames(self, audio: np.ndarray) -> int:
        return n_frames(len(audio), self.sfreq_, self.sfreq_out)

    def fit(self, X: Sounds, y: object = None) -> Self:
        """Check the parameters against the sounds.

        Parameters
        ----------
        X : list of sounds
            As for ``transform``.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        items, layout = list_sounds(X)
        whole = None if layout == "list" else self._read(X)
        rates = []
        for index, item in enumerate(items):
            sound = Sound.read(item, index)
            sound.full_scale(self.full_scale)
            rates.append(self._own_rate(sound))
            if not index:
                remember_features(self, whole or sound.trial)
        self.sfreq_ = min(rates) if self.sfreq is None else check_positive(self.sfreq, "sfreq")
        if check_positive(self.sfreq_out, "sfreq_out") > self.sfreq_:
            raise ValueError(
                f"sfreq_out ({self.sfreq_out:g} Hz) is above sfreq ({self.sfreq_:g} Hz). sfreq is "
                "the rate of the audio and sfreq_out that of the frames: are they swapped?"
            )
        if self.channel is not None:
            check_count(self.channel, "channel", minimum=0)
        self._fit_audio()
        return self

    def _own_rate(self, sound: Sound) -> float:
        if (rate := sound.sfreq or self.sfreq) is None:
            raise ValueError(
                f"{sound.where} is an array, which does not say its rate. Give sfreq, or pass "
                "paths or pairs (waveform, sfreq)."
            )
        if self.sfreq is not None and check_positive(self.sfreq, "sfreq") < _LOWEST_RATE <= rate:
            raise ValueError(
                f"{sound.where} has {rate:g} Hz, and resampling it to sfreq={self.sfreq:g} would "
                "remove most of the sound. sfreq is the rate of the audio: omit it. For frames at "
                f"that rate, pass sfreq_out={self.sfreq:g}."
            )
        return rate

    def _transform_sound(self, item: SoundLike, index: int) -> tuple[np.ndarray, type]:
        sound = Sound.read(item, index)
        rate = self._own_rate(sound)
        mono = sound.mono(rate, self.full_scale, self.channel)
        # Resampling rounds the length up, which must not add a frame.
        n_out = n_frames(len(mono), rate, self.sfreq_out)
        return self._frames(resample(mono, rate, self.sfreq_))[:n_out], sound.trial.dtype

    def transform(self, X: Sounds) -> TrialsOut:
        """Turn each sound into frames.

        Parameters
        ----------
        X : list of sounds
            Each is an array of shape (n_samples,) or (n_samples, n_channels), of integers or
            floats; the path of a sound file; a pair (waveform, sfreq); or a record with one of
            these as its ``audio``. A 2-D array is one waveform.

        Returns
        -------
        array or trials
            For each sound, ``ceil(duration * sfreq_out)`` frames by the output features. A list
            gives a 1-D object array.
        """
        check_is_fitted(self)
        items, layout = list_sounds(X)
        if layout != "list":
            check_features(self, self._read(X))
        results = list(
            run_tasks(
                self._transform_sound,
                [(item, index) for index, item in enumerate(items)],
                desc=type(self).__name__,
                n_jobs=self.n_jobs,
                progress=self.progress,
                prefer="threads",
            )
        )
        dtype = np.result_type(*{dtype for _, dtype in results})
        return self._pack([frames.astype(dtype, copy=False) for frames, _ in results], layout, X)

"""Acoustic onsets of a spectrogram or an envelope."""

import numpy as np
from sklearn.utils import Tags

from ..._engine import n_frames
from ..._utils import check_flag, check_positive
from .._base import TrialTransformer
from ._band_sums import assign_bands
from ._edges import edges_per_frame


class OnsetDetector(TrialTransformer):
    """Auditory edge detector of Fishbach, Nelken and Yeshurun (2001), in Eelbrain's form.

    The input is a spectrogram or an envelope, usually log-compressed. In each band, ten model
    neurons integrate it with time constants of 3 to 5 ms, and the output is by how much the fast
    ones lead the slow ones. The detector is causal, starts from silence in each trial, and reads
    negative levels as silence, so scale features after it and not before. To go from audio to
    onsets in little memory, use :class:`GammatoneSpectrogram` with ``output="onsets"``. See
    :ref:`features`.

    Parameters
    ----------
    sfreq : float
        Rate of the input frames, in Hz. The model runs at 1000 Hz; slower frames are held for
        their duration and faster ones averaged.
    sfreq_out : float, optional
        Rate of the output frames, in Hz. By default ``sfreq``.
    saturation : float or None, default=30
        Each neuron's response ``u`` becomes ``tanh(u / (2 * saturation))``. The default suits
        ln(1 + amplitude) of single filters. None leaves the neurons linear.
    offsets : bool, default=False
        Whether to detect falls in level instead of rises.
    n_bands : int, optional
        Bands to sum neighbouring features into after detection. By default they stay apart.

    Attributes
    ----------
    n_features_in_ : int
        Number of input bands.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import OnsetDetector
    >>> level = np.repeat([0.0, 8.0, 0.0], 200)[:, None]
    >>> OnsetDetector(1000, 100).fit_transform(level).argmax().item()
    20
    >>> OnsetDetector(1000, 100, offsets=True).fit_transform(level).argmax().item()
    40
    """

    def __init__(
        self,
        sfreq: float,
        sfreq_out: float | None = None,
        *,
        saturation: float | None = 30,
        offsets: bool = False,
        n_bands: int | None = None,
    ) -> None:
        self.sfreq = sfreq
        self.sfreq_out = sfreq_out
        self.saturation = saturation
        self.offsets = offsets
        self.n_bands = n_bands

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _fit(self, trials: list[np.ndarray]) -> None:
        check_positive(self.sfreq, "sfreq")
        for name in ("sfreq_out", "saturation"):
            if getattr(self, name) is not None:
                check_positive(getattr(self, name), name)
        check_flag(self.offsets, "offsets")
        assign_bands(trials[0].shape[1], self.n_bands)
        if (below := np.mean([(trial < 0).mean() for trial in trials])) > 0.25:
            raise ValueError(
                f"Negative values in data: {below:.0%} of X, which OnsetDetector would read as "
                "silence. It needs levels from 0 up, such as GammatoneSpectrogram gives: scale "
                "features after it."
            )

    def _transform_trial(self, trial: np.ndarray) -> np.ndarray:
        rate = self.sfreq if self.sfreq_out is None else self.sfreq_out
        bands = assign_bands(trial.shape[1], self.n_bands)
        result = np.zeros((bands[-1] + 1, n_frames(len(trial), self.sfreq, rate)))
        for band, level in zip(bands, trial.T, strict=True):
            result[band] += edges_per_frame(level, self.sfreq, rate, self.saturation, self.offsets)
        return result.T

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        kind = "offsets" if self.offsets else "onsets"
        if self.n_bands is None:
            return [f"{kind}_{name}" for name in names_in]
        return [f"{kind}{band}" for band in range(self.n_bands)]

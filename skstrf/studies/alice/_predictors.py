"""The paper's acoustic and word predictors."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..._utils import check_positive
from ...features import EventImpulses, GammatoneSpectrogram
from ..encoding import band_pass
from ._ladder import N_BANDS, PREDICTORS

PASS_BAND = (0.5, 20.0)


def make_predictors(
    records: Sequence[Mapping[str, object]],
    audio_sfreq: float,
    sfreq: float = 100,
    *,
    n_jobs: int | None = None,
    progress: bool = True,
) -> list[pd.DataFrame]:
    """Compute all predictors of the Alice paper's models.

    The acoustic ones come from 128 log-compressed gammatone filters and are filtered 0.5-20 Hz,
    as the EEG is. The word ones are unit impulses, not filtered.

    Parameters
    ----------
    records : sequence of mappings
        For each trial ``audio``, ``events`` and ``duration``, as in the ``records`` of
        :func:`~skstrf.datasets.fetch_alice`.
    audio_sfreq : float
        Sampling rate of the audio in Hz.
    sfreq : float, default=100
        Rate of the predictors in Hz, above 40.
    n_jobs : int, optional
        Waveforms to work on at once.
    progress : bool, default=True
        Whether to show progress.

    Returns
    -------
    list of DataFrame
        For each trial, frames by 21 columns: ``envelope``, ``onset_envelope``, ``spectrogram0``
        to ``spectrogram7`` and ``onsets0`` to ``onsets7`` from low to high frequency, ``word``,
        ``content`` and ``function``.

    Examples
    --------
    >>> sound = np.random.default_rng(0).uniform(-0.1, 0.1, 8000)
    >>> words = pd.DataFrame({"onset": [0.1, 0.3], "IsLexical": [0, 1]})
    >>> (frames,) = make_predictors([{"audio": sound, "events": words, "duration": 0.5}], 16000)
    >>> frames.shape, frames[["word", "content"]].sum().tolist()
    ((50, 21), [2.0, 1.0])
    """
    check_sfreq(sfreq)
    impulses = EventImpulses(sfreq, predictors=["onset", "content", "function"])
    words = impulses.fit_transform(list(records))
    gammatone = GammatoneSpectrogram(
        audio_sfreq, sfreq, n_bands=N_BANDS, output="both", n_jobs=n_jobs, progress=progress
    )
    acoustic = gammatone.fit_transform([record["audio"] for record in records])
    columns = [feature for features in PREDICTORS.values() for feature in features]
    tables = []
    for index, (bands, events) in enumerate(zip(acoustic, words, strict=True)):
        if len(bands) != len(events):
            raise ValueError(
                f"Trial {index} has {len(bands)} frames of audio, but its duration gives "
                f"{len(events)}. Check audio_sfreq, and give the duration of the audio."
            )
        bands = band_pass(bands, sfreq, PASS_BAND)
        envelopes = bands.reshape(len(bands), 2, N_BANDS).sum(axis=2)
        tables.append(pd.DataFrame(np.hstack([envelopes, bands, events]), columns=columns))
    return tables


def check_sfreq(sfreq: float) -> None:
    """Refuse a rate that cannot hold the pass band."""
    if check_positive(sfreq, "sfreq") <= 2 * PASS_BAND[1]:
        raise ValueError(f"sfreq must be above 40 Hz, as the band ends at 20 Hz; got {sfreq:g}.")

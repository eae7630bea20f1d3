"""The small real EEG recording that ships with the package."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Bunch

if TYPE_CHECKING:
    import pandas as pd


class FlickerEEG(Bunch):
    """The fields that `load_flicker_eeg` returns."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    trials: pd.DataFrame
    channels: pd.DataFrame
    ch_names: list[str]
    sfreq: float
    DESCR: str


def load_flicker_eeg() -> FlickerEEG:
    """Load real scalp EEG of one person watching pseudo-random flicker.

    There are 20 trials of 10.5 s at 240 Hz. In each, the attended cell of a speller repeats a
    2.1 s on/off code five times. Split by ``groups`` to hold out whole codes.

    The data are from Thielen, Marsman, Farquhar and Desain (2021), J. Neural Eng. 18:056007,
    doi:10.34973/9txv-z787, under CC0. ``DESCR`` has the details.

    Returns
    -------
    data : Bunch
        ``X`` of shape (20, 2520, 1), 0 for off and 1 for on; ``y`` of shape (20, 2520, 8), in
        µV; ``groups``, the code of each trial; ``trials`` (code, block) and ``channels`` (name)
        as DataFrames; ``ch_names``; ``sfreq`` in Hz; and ``DESCR``.

    Examples
    --------
    >>> data = load_flicker_eeg()
    >>> data.y.shape, data.sfreq
    ((20, 2520, 8), 240.0)
    """
    import pandas as pd

    folder = files(__package__) / "data"
    with (folder / "flicker_eeg.npz").open("rb") as file, np.load(file) as stored:
        names = stored["ch_names"].tolist()
        return FlickerEEG(
            X=stored["stimulus"][..., None].astype(np.float32),
            y=stored["eeg"],
            groups=stored["code"].astype(int),
            trials=pd.DataFrame({"code": stored["code"], "block": stored["block"]}, dtype=int),
            channels=pd.DataFrame({"name": names}),
            ch_names=names,
            sfreq=float(stored["sfreq"]),
            DESCR=(folder / "flicker_eeg.txt").read_text(encoding="utf-8"),
        )

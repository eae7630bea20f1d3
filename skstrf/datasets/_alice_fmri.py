"""The real fMRI time courses of story listening that ship with the package."""

from importlib.resources import files

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._inputs import contiguous_blocks, object_array
from .._utils import check_count


class AliceFMRI(Bunch):
    """The fields that `load_alice_fmri` returns."""

    X: np.ndarray
    y: dict[str, np.ndarray]
    y_mean: np.ndarray
    words: pd.DataFrame
    bold: np.ndarray
    motion: np.ndarray
    subjects: list[str]
    ch_names: list[str]
    sfreq: float
    DESCR: str


def load_alice_fmri(*, n_blocks: int = 5) -> AliceFMRI:
    """Load the BOLD signal of six language regions in 27 people who heard one story.

    The story is the first chapter of *Alice in Wonderland*: 2,127 words in 362 volumes of 2 s.

    The data are from Brennan, Stabler, Van Wagenen, Luh and Hale (2016), Brain and Language
    157-158, 81-94, under CC BY 4.0. ``DESCR`` has the details.

    Parameters
    ----------
    n_blocks : int, default=5
        The number of contiguous blocks that the story is cut into, as trials.

    Returns
    -------
    data : Bunch
        X
            A record for each block: all words as ``events``, and the block's ``excerpt`` in
            seconds, so that a language model still reads the story from its start.
        y
            For each subject, a DataFrame (n_volumes, 6) for each block. Each region is detrended
            and z-scored over the whole story.
        y_mean
            The mean of ``y`` over subjects, as trials.
        words
            ``word``, ``onset`` and ``offset``, in seconds from the start of the first volume.
        bold, motion
            The signal as published, and the realignment parameters: each (27, 362, 6).
        subjects, ch_names, sfreq, DESCR
            The labels of the subjects and regions, the rate in Hz, and the credit.

    Examples
    --------
    >>> data = load_alice_fmri()
    >>> data.bold.shape, len(data.words), data.y_mean[0].shape
    ((27, 362, 6), 2127, (73, 6))
    """
    from scipy.signal import detrend
    from scipy.stats import zscore

    folder = files(__package__) / "data"
    with (folder / "alice_fmri.npz").open("rb") as file, np.load(file) as archive:
        stored = dict(archive)
    tr, subjects, regions = (
        float(stored["tr"]),
        stored["subjects"].tolist(),
        stored["rois"].tolist(),
    )
    words = pd.DataFrame(
        {"word": stored["words"], "onset": stored["word_onset"], "offset": stored["word_offset"]}
    )
    clean = zscore(detrend(stored["bold"].astype(np.float64), axis=1), axis=1)
    folds = contiguous_blocks(clean.shape[1], check_count(n_blocks, "n_blocks", minimum=2))
    blocks = [block for _, block in folds]

    def trials(signal: np.ndarray) -> np.ndarray:
        return object_array([pd.DataFrame(signal[block], columns=regions) for block in blocks])

    excerpts = [(tr * int(block[0]), tr * int(block[-1] + 1)) for block in blocks]
    return AliceFMRI(
        X=object_array([{"events": words, "excerpt": excerpt} for excerpt in excerpts]),
        y=dict(zip(subjects, map(trials, clean), strict=True)),
        y_mean=trials(clean.mean(axis=0)),
        words=words,
        bold=stored["bold"],
        motion=stored["motion"],
        subjects=subjects,
        ch_names=regions,
        sfreq=1 / tr,
        DESCR=(folder / "alice_fmri.txt").read_text(encoding="utf-8"),
    )

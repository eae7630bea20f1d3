"""One task of the benchmark, ready for cross-validation."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ..._inputs import LazyEpochs
from ...model_selection import NeuroprobeSplit


class NeuroprobeTask(Bunch):
    """The fields that `fetch_neuroprobe` returns."""

    X: LazyEpochs
    y: np.ndarray
    groups: pd.DataFrame
    cv: NeuroprobeSplit
    recording: np.ndarray
    channels: pd.DataFrame
    all_channels: pd.DataFrame
    shared_regions: list[str]
    sfreq: float
    task: str
    regime: str
    tier: str
    label_mode: str

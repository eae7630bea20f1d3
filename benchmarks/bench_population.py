"""PopulationTRF against a ridge fit per listener, on real speech EEG (needs SKSTRF_TEST_DATA).

All 17 listeners heard the same 50 s, so each fold holds out one 10 s block of everybody's data.
"""

import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import cross_val_predict

from skstrf import PopulationTRF, RidgeTRFCV, as_trials
from skstrf.exceptions import AlphaEdgeWarning
from skstrf.features import TrialScaler
from skstrf.metrics import corrcoef

warnings.simplefilter("ignore", AlphaEdgeWarning)
stored = np.load(Path(os.environ["SKSTRF_TEST_DATA"]) / "trf/dtu_speech_group_means.npz")
eeg = TrialScaler().fit_transform(np.hstack(stored["eeg"]))
X, y = as_trials(stored["envelope"], eeg, n_blocks=5)
y = np.stack(y)


def scores(predicted):
    """Give each listener's mean r, with the blocks pooled and as the mean of the blocks."""
    by_block = np.mean([corrcoef(*pair) for pair in zip(y, predicted, strict=True)], axis=0)
    return np.reshape([corrcoef(y, predicted), by_block], (2, 17, 64)).mean(axis=2)


def predict(model, y):
    return np.stack(cross_val_predict(model.set_params(progress=False), X, y, cv=5))


sensors = np.tile(stored["ch_names"], 17)
together = scores(predict(PopulationTRF(0, 0.5, 64, sensors=sensors, cv=4), y))
separate = [predict(RidgeTRFCV(0, 0.5, 64, cv=4), own) for own in np.split(y, 17, axis=2)]
alone = scores(np.concatenate(separate, axis=2))
for name, ours, base in zip(["Blocks pooled", "Mean of blocks"], together, alone, strict=True):
    gain = ours.mean() / base.mean() - 1
    print(f"{name}: r = {ours.mean():.4f} against {base.mean():.4f} ({gain:+.1%}),", end=" ")
    print(f"better for {np.sum(ours > base)} of 17 listeners")

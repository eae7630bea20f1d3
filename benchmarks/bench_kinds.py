"""Which kind of estimator should ``skstrf init`` write? Scores, group kernels and time.

The data are 17 real listeners to 50 s of speech, from SKSTRF_TEST_DATA, and the predictors are the
envelope and its rises. Five blocks of time are held out in turn.
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
from _common import start
from scipy.stats import ttest_1samp, ttest_rel
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import skstrf
from skstrf.features import TrialScaler
from skstrf.metrics import corrcoef
from skstrf.stats import compare_models

SFREQ, WINDOW, N_BLOCKS = 64, (-0.1, 0.5), 5
FCZ = 46  # in BioSemi's order


def group_kernel(model, X, eeg):
    """Return how well the mean kernel predicts the mean EEG, and its N1's latency and t at FCz."""
    scores = []
    for test in range(N_BLOCKS):
        train = np.arange(N_BLOCKS) != test
        guess = np.mean([clone(model).fit(X[train], y[train]).predict(X[test]) for y in eeg], 0)
        scores.append(corrcoef(eeg[:, test].mean(axis=0), guess).mean())
    kernels = [skstrf.get_kernel(clone(model).fit(X, y)) for y in eeg]
    times, onsets = kernels[0].times_, np.array([kernel.coef_[FCZ, 1] for kernel in kernels])
    window = np.flatnonzero((times >= 0.06) & (times <= 0.16))
    trough = window[onsets.mean(axis=0)[window].argmin()]
    return np.mean(scores), 1000 * times[trough], ttest_1samp(onsets[:, trough], 0).statistic


def main():
    args = start(__doc__.splitlines()[0])
    data = np.load(Path(os.environ["SKSTRF_TEST_DATA"]) / "trf/dtu_speech_group_means.npz")
    envelope, eeg = data["envelope"].astype(float), data["eeg"][: 3 if args.quick else None]
    x = np.c_[envelope, np.maximum(np.diff(envelope, prepend=envelope[0]), 0)]
    size = len(x) // N_BLOCKS
    X = x[: size * N_BLOCKS].reshape(N_BLOCKS, size, -1)
    eeg = eeg[:, : size * N_BLOCKS].reshape(len(eeg), N_BLOCKS, size, -1).astype(float)
    bands, quiet = {"envelope": [0], "onsets": [1]}, {"progress": False}
    kinds = {
        "ridge": skstrf.RidgeTRFCV(*WINDOW, SFREQ, search="fast", **quiet),
        "banded": skstrf.BandedRidgeTRFCV(*WINDOW, SFREQ, bands=bands, **quiet),
        "bayesian": skstrf.BayesianTRF(*WINDOW, SFREQ, bands=bands, **quiet),
        "boosting": skstrf.BoostingTRF(*WINDOW, SFREQ, basis=0.05, partitions=4, **quiet),
    }
    warnings.simplefilter("ignore")
    ridge = None
    for name, trf in kinds.items():
        model, begin = make_pipeline(TrialScaler(), trf), time.process_time()
        table = compare_models({name: model}, X, dict(enumerate(eeg)), progress=False)
        seconds, r = time.process_time() - begin, table.groupby("subject")["score"].mean()
        ridge = r if ridge is None else ridge
        better = f"{(r > ridge).sum()} above ridge, p = {ttest_rel(r, ridge).pvalue:.2g}"
        group = "group r = {:.3f}, N1 at {:.0f} ms, t = {:.1f}".format(*group_kernel(model, X, eeg))
        print(f"{name}: r = {r.mean():.4f} ({better}), {seconds:.1f} s of CPU; {group}", flush=True)
    for penalty in (0.003, 0.03, 0.3, 3):
        trf = skstrf.RidgeTRF(*WINDOW, SFREQ, alpha=penalty * len(x))
        measured = group_kernel(make_pipeline(TrialScaler(), trf), X, eeg)
        print(
            "penalty {:g}: group r = {:.3f}, N1 at {:.0f} ms, t = {:.1f}".format(penalty, *measured)
        )


if __name__ == "__main__":
    main()

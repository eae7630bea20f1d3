"""LaggedCCA: its speed beside meegkit's CCA, and its accuracy beside a ridge decoder's.

The accuracy is measured on real speech EEG, and needs SKSTRF_TEST_DATA.
"""

import os
from pathlib import Path

import numpy as np
from _common import SFREQ, TRIAL_LENGTHS, peak_megabytes, reference_workload, report, start, timed
from meegkit.cca import nt_cca
from meegkit.utils import multishift

from skstrf import LaggedCCA, RidgeTRFCV
from skstrf.stats import match_mismatch

WINDOWS = (1, 2, 5)
# LaggedCCA's defaults were chosen on these listeners alone.
DESIGN = ("s13", "trials 1", "trials 2", "trials 3")


def meegkit_cca(X, y, model):
    """Do the same work. meegkit is handed the covariance, summed trial by trial."""
    x_mean, y_mean = (np.vstack(side).mean(axis=0) for side in (X, y))
    X, y = [x - x_mean for x in X], [trial - y_mean for trial in y]
    axes = np.linalg.eigh(sum(x.T @ x for x in X))[1][:, -model.n_spatial :]
    products = sums = 0
    for x, stimulus in zip(X, y, strict=True):
        sides = [(x @ axes, model.lags_), (stimulus, model.stimulus_lags_)]
        lagged = np.hstack([multishift(a, lags).reshape(len(a), -1) for a, lags in sides])
        products, sums = products + lagged.T @ lagged, sums + lagged.sum(axis=0)
    covariance = products - np.outer(sums, sums) / sum(map(len, X))
    return nt_cca(C=covariance, m=model.n_spatial * len(model.lags_))[2][: model.n_components]


def speed(job, lengths, n_channels, sfreq):
    y, X = reference_workload(lengths, n_features=1, n_channels=n_channels)
    model = LaggedCCA(-0.25, 0, sfreq, shrinkage=0).fit(X, y)
    # The default shrinkage is timed, and plain CCA is compared.
    fit = LaggedCCA(-0.25, 0, sfreq).fit
    ours, _ = timed(lambda: fit(X, y), repeats=5)
    theirs, r = timed(lambda: meegkit_cca(X, y, model), repeats=3)
    report(job, ours, "meegkit", theirs, floor=5)
    memory = [peak_megabytes(f) for f in (lambda: fit(X, y), lambda: meegkit_cca(X, y, model))]
    print(
        f"  {memory[0]:.0f} MB against {memory[1]:.0f} MB; the correlations differ by "
        f"{np.abs(r - model.correlations_).max():.1g} at most"
    )


def accuracy(folder, quick):
    files = {name: np.load(folder / f"dtu_speech_{name}.npz") for name in ("s07", "s13", "trials")}
    listeners = {name: files[name]["eeg"] for name in ("s07", "s13")}
    listeners |= {f"trials {i + 1}": e.astype("f4") for i, e in enumerate(files["trials"]["eeg"])}
    models = {
        "RidgeTRFCV": RidgeTRFCV(-0.25, 0, 64),
        "LaggedCCA": LaggedCCA(-0.25, 0, 64),
        "10 components": LaggedCCA(-0.25, 0, 64, n_components=10),
    }
    print(f"Per cent right for windows of {WINDOWS} s, with {list(models)}")
    found = {}
    for name, eeg in listeners.items():
        eeg = eeg[:2, :, :8] if quick else eeg
        speech = [files["s07"]["envelope"]] * len(eeg)
        tables = [
            match_mismatch(m, eeg, speech, windows=WINDOWS, n_blocks=5, n_permutations=0)
            for m in models.values()
        ]
        found[name] = 100 * np.array([table.accuracy for table in tables])
        print(f"{name:20}", *found[name].round(1), flush=True)
    for title, design in [("Design listeners", True), ("Other listeners", False)]:
        rows = [row for name, row in found.items() if (name in DESIGN) == design]
        print(f"{title:20}", *np.mean(rows, axis=0).round(1))
    print(f"{'All':20}", *np.mean(list(found.values()), axis=0).round(1))


if __name__ == "__main__":
    args = start(__doc__, lambda p: p.add_argument("--only", choices=["speed", "accuracy"]))
    if args.only != "accuracy":
        count = 1 if args.quick else None
        speed("10 trials of 50 s, 64 channels, 64 Hz", ([3200] * 10)[:count], 64, 64)
        speed("One Alice subject", TRIAL_LENGTHS[:count], 61, SFREQ)
    if args.only != "speed" and "SKSTRF_TEST_DATA" in os.environ:
        accuracy(Path(os.environ["SKSTRF_TEST_DATA"]) / "trf", args.quick)

"""Ridge, boosting, the linear core and StateNet on real EEG, with the stimulus held out.

Reads the recordings from SKSTRF_TEST_DATA and prints reStructuredText tables. Every model gets the
same five folds and lag window, and chooses its regularisation or its last epoch within the
training folds. r is per channel, over the pooled held-out predictions. Networks are trained with
several seeds: their figures are means over those, with the range of the mean r.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from _common import start, timed
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skstrf import BoostingTRF, RidgeTRFCV
from skstrf.metrics import corrcoef
from skstrf.nn import StateNetRegressor

N_FOLDS = 5


def speech(folder, name):
    """Cut 50 s of speech into five blocks; the first axis of each response is kept."""
    data = np.load(folder / f"dtu_speech_{name}.npz")
    X = np.split(data["envelope"][:, None].astype(float), N_FOLDS)
    return X, np.split(data["eeg"], N_FOLDS, axis=1), np.arange(N_FOLDS)


def flicker(folder):
    """Make one trial of each flicker code, with its presentations as repeats."""
    data = dict(np.load(folder / "cvep_flicker_s01.npz"))
    codes = np.unique(data["code"])
    X = [data["stimulus"][data["code"] == code][0, :, None].astype(float) for code in codes]
    return X, [data["eeg"][data["code"] == code] for code in codes], codes % N_FOLDS


def networks(sfreq, tmax, args):
    shared = {"tmax": tmax, "progress": False}
    shared |= {"max_epochs": 2} if args.quick else {}
    return StateNetRegressor(sfreq, core="linear", **shared), StateNetRegressor(sfreq, **shared)


def cross_validate(model, X, y, folds):
    """Return r per channel against single repeats, the parameters, and seconds per fit."""
    responses, predictions, seconds = [], [], []
    for fold in range(N_FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        fitted, data = clone(model), ([X[i] for i in train], [y[i] for i in train])
        seconds.append(timed(lambda fitted=fitted, data=data: fitted.fit(*data))[0])
        for i in test:
            repeats = list(y[i].reshape(-1, *y[i].shape[-2:]))
            responses += repeats
            predictions += [fitted.predict(X[i])] * len(repeats)
    n_parameters = getattr(fitted, "n_parameters_", fitted.coef_.size + fitted.n_outputs_)
    # The median leaves out the first fit's imports and compilation.
    return corrcoef(responses, predictions), n_parameters, np.median(seconds)


def over_seeds(model, X, y, folds, n_seeds):
    """Do the same for each seed of a network, giving r of shape (n_seeds, n_channels)."""
    models = [model]
    if isinstance(model, StateNetRegressor):
        models = [clone(model).set_params(random_state=seed) for seed in range(n_seeds)]
    r, n_parameters, seconds = zip(*(cross_validate(m, X, y, folds) for m in models), strict=True)
    return np.array(r), n_parameters[0], np.mean(seconds)


def describe(r):
    means = r.mean(axis=1)
    return f"{means.mean():.3f}" + f" ({means.min():.3f} to {means.max():.3f})" * (len(means) > 1)


def print_header(*names):
    print("\n.. list-table::\n   :header-rows: 1\n")
    print_row(*names)


def print_row(*cells):
    print("   * - " + "\n     - ".join(cells), flush=True)


def compare_models(folder, args):
    print_header("Data", "Model", "Mean r", "Best channel", "Parameters", "Seconds per fit")
    for label, data, sfreq, tmax in [
        ("Speech, listener 7", speech(folder, "s07"), 64, 0.5),
        ("Speech, listener 13", speech(folder, "s13"), 64, 0.5),
        ("Flicker", flicker(folder), 240, 0.3),
    ]:
        linear, statenet = networks(sfreq, tmax, args)
        for name, model in {
            "Ridge": RidgeTRFCV(0, tmax, sfreq, cv=4),
            "Boosting": BoostingTRF(0, tmax, sfreq, partitions=4),
            "Linear core": linear,
            "StateNet": statenet,
        }.items():
            r, n_parameters, seconds = over_seeds(model, *data, args.seeds)
            best = f"{r.mean(axis=0).max():.3f}"
            print_row(label, name, describe(r), best, f"{n_parameters:,}", f"{seconds:.2g}")


def compare_sharing(folder, args):
    X, blocks, folds = speech(folder, "group_means")
    blocks = [block[: 3 if args.quick else None] for block in blocks]
    n_listeners, _, n_sensors = blocks[0].shape
    subjects, sensors = np.divmod(np.arange(n_listeners * n_sensors), n_sensors)
    _, statenet = networks(64, 0.5, args)

    def apart(model):
        runs = [
            over_seeds(model, X, [block[listener] for block in blocks], folds, args.seeds)
            for listener in range(n_listeners)
        ]
        r, n_parameters, seconds = zip(*runs, strict=True)
        return np.mean(r, axis=2).T, sum(n_parameters), sum(seconds)

    def together(model):
        r, n_parameters, seconds = over_seeds(
            model, X, list(map(np.hstack, blocks)), folds, args.seeds
        )
        return r.reshape(len(r), n_listeners, -1).mean(axis=2), n_parameters, seconds

    embedded = clone(statenet).set_params(subjects=subjects, sensors=sensors)
    results = {
        "StateNet per listener": apart(statenet),
        "Shared backbone, subject embeddings": together(embedded),
        "Shared backbone, separate readouts": together(statenet),
        "Ridge per listener, searched by r": apart(
            RidgeTRFCV(0, 0.5, 64, cv=4, scoring="corrcoef")
        ),
    }
    print_header(
        f"Model ({n_listeners} listeners)",
        "Mean r",
        "Gain over the first row (95 % interval)",
        "Listeners who gain",
        "Parameters",
        "Seconds per fit",
    )
    baseline = results["StateNet per listener"][0].mean(axis=0)
    for index, (name, (by_seed, n_parameters, seconds)) in enumerate(results.items()):
        r, comparison = by_seed.mean(axis=0), ["", ""]
        if index:
            low, high = stats.ttest_rel(r, baseline).confidence_interval()
            gain = f"{np.mean(r - baseline):+.3f} ({low:+.3f} to {high:+.3f})"
            comparison = [gain, str(np.sum(r > baseline))]
        print_row(name, describe(by_seed), *comparison, f"{n_parameters:,}", f"{seconds:.2g}")


def main():
    args = start(__doc__, lambda parser: parser.add_argument("--seeds", type=int, default=3))
    torch.set_num_threads(args.threads)
    if not (root := os.environ.get("SKSTRF_TEST_DATA")):
        sys.exit("Set SKSTRF_TEST_DATA to the folder that holds trf/dtu_speech_s07.npz.")
    # Some listeners have nothing to predict, so that no alpha is better than the most extreme.
    warnings.filterwarnings("ignore", "The best alpha is on the edge")
    if args.quick:
        warnings.simplefilter("ignore", ConvergenceWarning)
    compare_models(Path(root) / "trf", args)
    compare_sharing(Path(root) / "trf", args)


if __name__ == "__main__":
    main()

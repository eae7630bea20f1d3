"""Voxelwise encoding beside himalaya: 2,700 volumes, 768 features x 4 lags, 20,000 voxels.

Both work in float32 on the same folds, alphas and score. Each time covers fitting and predicting
two further runs, since himalaya leaves part of its work to prediction. Its lag matrix is built
beforehand, and not timed.
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from _common import report, start, timed
from _voxelwise import ALPHAS, N_FOLDS, WINDOW, voxelwise_workload
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV, MultipleKernelRidgeCV
from himalaya.scoring import r2_score
from sklearn.model_selection import KFold

import skstrf
from skstrf.features import TimeLagger
from skstrf.metrics import corrcoef

SEARCH = {"alphas": ALPHAS, "cv": N_FOLDS, "scoring": "fve", "alpha_per_target": True}
# Batches as in himalaya's tutorials, but wider for the voxels, which is faster here.
BATCHES = {"n_targets_batch": 2000, "n_alphas_batch": 5, "n_targets_batch_refit": 2000}


def measured(function, y_test, clock):
    """Return the seconds, the peak megabytes held by NumPy, and the mean held-out r of a call."""
    tracemalloc.start()
    seconds, predicted = timed(function, clock=clock)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return seconds, megabytes, corrcoef([np.concatenate(y_test)], [predicted]).mean()


def clock(args):
    """Count CPU time on one thread, which other work on the machine disturbs least."""
    alone = args.threads == 1 and not args.device and args.backend == "numpy"
    return time.process_time if alone else time.perf_counter


def ours(args, model, data):
    X, y, X_test, y_test = data
    return measured(lambda: np.concatenate(model.fit(X, y).predict(X_test)), y_test, clock(args))


def himalaya(args, data, n_bands=1):
    X, y, X_test, y_test = data
    backend, lagger = set_backend(args.backend), TimeLagger(*WINDOW).fit(X)
    Z, Z_test = (np.concatenate(lagger.transform(runs)) for runs in (X, X_test))
    runs = np.repeat(range(len(X)), X.shape[1])
    cv = [
        [np.flatnonzero(np.isin(runs, side)) for side in fold] for fold in KFold(N_FOLDS).split(X)
    ]
    y, options = y.reshape(len(Z), -1), BATCHES | {"score_func": r2_score}

    def one_band():
        model = KernelRidgeCV(ALPHAS, cv=cv, solver_params=options, warn=False)
        return backend.to_numpy(model.fit(Z, y).predict(Z_test))

    def several_bands():
        search = {"alphas": ALPHAS, "n_iter": args.candidates, "progress_bar": False}
        model = MultipleKernelRidgeCV(
            "precomputed", solver_params=options | search, cv=cv, random_state=0
        )
        bands, test_bands = (np.split(lagged, n_bands, axis=1) for lagged in (Z, Z_test))
        model.fit(np.stack([band @ band.T for band in bands]), y)
        cross = np.stack([a @ b.T for a, b in zip(test_bands, bands, strict=True)])
        return backend.to_numpy(model.predict(cross))

    return measured(one_band if n_bands == 1 else several_bands, y_test, clock(args))


def compare(job, own, peer, theirs, *, r_floor, **targets):
    report(job, own[0], peer, theirs[0], **targets)
    ratio = own[2] / theirs[2]
    verdict = "met" if ratio >= r_floor else "MISSED"
    print(
        f"  held-out r: {own[2]:.4f} and {theirs[2]:.4f}, {ratio:.4f}x (floor {r_floor} {verdict})"
    )
    print(f"  memory beyond the input: {own[1]:,.0f} and {theirs[1]:,.0f} MB", flush=True)


def ridge(args, sizes):
    """RidgeTRFCV and BayesianTRF against one run of KernelRidgeCV."""
    data, common = voxelwise_workload(args.voxels, *sizes), {"device": args.device}
    own = ours(args, skstrf.RidgeTRFCV(*WINDOW, progress=False, **SEARCH, **common), data)
    theirs = himalaya(args, data)
    compare("13 alphas x 5 folds", own, "KernelRidgeCV", theirs, r_floor=0.995, floor=1.5, aim=5)
    return data, theirs


def fast(args, sizes):
    """The fast search alone against KernelRidgeCV."""
    data = voxelwise_workload(args.voxels, *sizes)
    model = skstrf.RidgeTRFCV(*WINDOW, search="fast", progress=False, **SEARCH)
    own, theirs = ours(args, model, data), himalaya(args, data)
    job = f"{args.voxels:,} voxels, {model.search_} search"
    compare(job, own, "KernelRidgeCV", theirs, r_floor=0.99, floor=6, aim=15)


def bayesian(args, sizes):
    """The part ``ridge``, and then BayesianTRF against the same run of the peer."""
    data, theirs = ridge(args, sizes)
    own = ours(args, skstrf.BayesianTRF(*WINDOW, device=args.device, progress=False), data)
    compare("BayesianTRF", own, "KernelRidgeCV", theirs, r_floor=0.95, floor=8)


def bands(args, sizes):
    """Three bands, with as many candidates for their ratios as the peer has."""
    data = voxelwise_workload(args.voxels, *sizes, n_bands=3)
    columns = dict(zip("abc", np.split(np.arange(data[0].shape[2]), 3), strict=True))
    options = {"max_candidates": args.candidates, "device": args.device, "progress": False}
    model = skstrf.BandedRidgeTRFCV(*WINDOW, bands=columns, **SEARCH, **options)
    own, theirs = ours(args, model, data), himalaya(args, data, n_bands=3)
    peer = f"MultipleKernelRidgeCV ({args.candidates} candidates)"
    job = f"Three bands ({model.cv_scores_.shape[1]} candidates)"
    compare(job, own, peer, theirs, r_floor=0.99, floor=1.5)


def prediction(args, sizes):
    """Prediction against one product with a lag matrix that is already built."""
    X, y, X_test, _ = voxelwise_workload(args.voxels, *sizes)
    model = skstrf.RidgeTRF(*WINDOW, alpha=1e4).fit(X[:1], y[:1])
    Z = np.concatenate(TimeLagger(*WINDOW).fit_transform(X_test))
    product, _ = timed(lambda: Z @ model.coef_.reshape(args.voxels, -1).T, repeats=3)
    report("Prediction", timed(lambda: model.predict(X_test), repeats=3)[0], "the product", product)


def scaling(args, sizes):
    """From half to five times the voxels, with y memory-mapped."""
    model, points = skstrf.RidgeTRFCV(*WINDOW, progress=False, device=args.device, **SEARCH), []
    for n_voxels in args.voxels // 2, 2 * args.voxels, 5 * args.voxels:
        with tempfile.TemporaryDirectory() as folder:
            X, y, X_test, y_test = voxelwise_workload(n_voxels, *sizes)
            np.save(Path(folder, "y.npy"), y)
            y, y_test = np.load(Path(folder, "y.npy"), mmap_mode="r"), y_test.copy()
            seconds, megabytes, _ = ours(args, model, (X, y, X_test, y_test))
        print(
            f"{n_voxels:,} voxels: {seconds:.3g} s, {megabytes:,.0f} MB, of which coef_ "
            f"{model.coef_.nbytes / 1e6:,.0f} MB; y is {y.nbytes / 1e6:,.0f} MB on disk",
            flush=True,
        )
        points.append((n_voxels, seconds))
    steps = np.diff(points, axis=0)
    slopes = " and ".join(f"{1000 * seconds / voxels:.3g} s" for voxels, seconds in steps)
    print(f"Each further 1,000 voxels: {slopes}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ridge, fast, bayesian, bands, prediction, scaling)}

    def add_arguments(parser):
        parser.add_argument("--only", nargs="+", choices=parts)
        parser.add_argument("--voxels", type=int, default=20_000)
        parser.add_argument("--candidates", type=int, default=20, help="for three bands")
        parser.add_argument("--device", help="skstrf's, such as cuda")
        parser.add_argument("--backend", default="numpy", help="himalaya's, such as torch_cuda")

    args = start(__doc__, add_arguments)
    if args.quick:
        args.voxels, args.candidates = 500, 3
    for name in args.only or ["fast", "bayesian", "bands", "prediction", "scaling"]:
        parts[name](args, (48, 20) if args.quick else ())

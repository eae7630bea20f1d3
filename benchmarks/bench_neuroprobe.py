"""One simulated Lite session, within-session, all 15 tasks: skstrf beside the official way.

The session has subject 1's 120 Lite electrodes and the real window times of its trial 1. The
signal is simulated (coloured noise of varying strength, with a weak response planted for each
task), and stored as uncompressed int16. The baseline follows the official script:
it loads the recording into memory with the neuroprobe package (10 GB), takes that package's
splits, and for each fold transforms the training and test windows one at a time with PyTorch,
before StandardScaler and LogisticRegression. It is timed on 2 tasks and scaled to 15 by their
numbers of windows, with the loading counted once. It is spared the script's scoring of the
training part and its search for each electrode's neighbours in every window.

Needs SKSTRF_TEST_DATA, torch and neuroprobe, 12 GB of free disk and 14 GB of memory; Linux only.
"""

import gc
import multiprocessing
import os
import re
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from _common import report, start, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skstrf.datasets import NEUROPROBE_TASKS
from skstrf.studies.neuroprobe import run_study

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.datasets.neuroprobe.standin import build_standin

COMPARED = ["speech", "word_index"]


def private_bytes():
    """Resident memory that no file backs."""
    status = Path("/proc/self/status").read_text()
    return 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))


def measured(function, threads, *args):
    threadpool_limits(threads)
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            peak[0] = max(peak[0], private_bytes())

    threading.Thread(target=watch, daemon=True).start()
    result = function(*args)
    done.set()
    return result, peak[0] / 1e9


def in_own_process(function, threads, *args):
    """Return the function's result and its process's peak private memory in GB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, function, threads, *args).result()


def ours(folder, tier, tasks, model="laplacian-spectrogram"):
    options = {"tier": tier, "tasks": tasks, "data_home": folder, "temp_folder": folder}
    return timed(
        lambda: run_study(
            model,
            regime="within-session",
            sessions=[(1, 1)],
            download=False,
            progress=False,
            **options,
        )
    )


def official(folder, tier, tasks, threads):
    os.environ["ROOT_DIR_BRAINTREEBANK"] = str(folder)
    import neuroprobe
    import torch

    torch.set_num_threads(threads)
    lists = getattr(neuroprobe.config, f"NEUROPROBE_{tier.upper()}_ELECTRODES")
    names = lists["btbank1"]
    contacts = [re.fullmatch(r"(.*?)(\d+)", name).groups() for name in names]
    neighbours = [
        [names.index(other) for k in (-1, 1) if (other := f"{probe}{int(number) + k}") in names]
        for probe, number in contacts
    ]

    def transform(window):
        referenced = torch.zeros_like(window)
        for channel, others in enumerate(neighbours):
            referenced[channel] = window[channel] - window[others].mean(dim=0)
        spectra = torch.stft(
            referenced, 512, 128, window=torch.hann_window(512), return_complex=True
        )
        kept = spectra[:, torch.fft.rfftfreq(512, 1 / 2048) <= 150]
        return kept.abs().transpose(1, 2).numpy()[None]

    def table(dataset):
        features, labels = [], []
        for index in range(len(dataset)):
            window, label = dataset[index]
            features.append(transform(window))
            labels.append(label)
        return np.concatenate(features).reshape(len(labels), -1), np.array(labels)

    begin = time.perf_counter()
    subject = neuroprobe.BrainTreebankSubject(1, cache=True, dtype=torch.float32)
    subject.set_electrode_subset(names)
    subject.load_neural_data(1)
    loaded = time.perf_counter()
    aurocs = {}
    for task in tasks:
        folds = neuroprobe.generate_splits_within_session(
            subject, 1, task, lite=tier == "lite", nano=tier == "nano", output_dict=False
        )
        for number, fold in enumerate(folds):
            X_train, y_train = table(fold["train_dataset"])
            X_test, y_test = table(fold["test_dataset"])
            scaler = StandardScaler(copy=False)
            model = LogisticRegression(max_iter=10000, tol=1e-3, random_state=42)
            model.fit(scaler.fit_transform(X_train), y_train)
            probabilities = model.predict_proba(scaler.transform(X_test))
            aurocs[task, number] = roc_auc_score(np.eye(2)[y_test], probabilities)
            del X_train, X_test
            gc.collect()
    return loaded - begin, time.perf_counter() - loaded, aurocs


def simulate_session(folder, tier, tasks, *, whole):
    if "SKSTRF_TEST_DATA" not in os.environ:
        sys.exit("Set SKSTRF_TEST_DATA to the folder that holds neuroprobe/labels.")
    signal = {"amplitude": 15, "every": 20, "swell": 0.2, "whole": whole}
    folder = build_standin(
        os.environ["SKSTRF_TEST_DATA"], folder, tier=tier, tasks=tasks, sessions=[(1, 1)], **signal
    )
    if whole:
        os.sync()  # Otherwise the first contestant pays for writing the recording out.
    return folder


def main():
    args = start(
        __doc__.splitlines()[0],
        lambda parser: parser.add_argument("--temp-folder", help="for the simulated recording"),
    )
    tier = "nano" if args.quick else "lite"
    tasks = COMPARED if args.quick else NEUROPROBE_TASKS
    compared = COMPARED[:1] if args.quick else COMPARED
    with tempfile.TemporaryDirectory(dir=args.temp_folder) as name:
        folder = simulate_session(name, tier, tasks, whole=not args.quick)
        (seconds, scores), memory = in_own_process(ours, args.threads, folder, tier, tasks)
        (loading, working, aurocs), their_memory = in_own_process(
            official, args.threads, folder, tier, compared, args.threads
        )

    n_windows = (scores["n_train"] + scores["n_test"]).groupby(scores["task"]).sum()
    scaled = loading + working * n_windows.sum() / n_windows[compared].sum()
    print(f"Official way: {loading:.3g} s to load, and {working:.3g} s for {', '.join(compared)}")
    job = f"{len(tasks)} tasks x 2 folds"
    report(job, seconds, "official way (scaled)", scaled, floor=5, aim=20)
    print(
        f"Peak private memory: skstrf {memory:.2f} GB (limit 6 GB "
        f"{'met' if memory < 6 else 'MISSED'}), official way {their_memory:.2f} GB"
    )
    own = scores.set_index(["task", "fold"])["test_roc_auc"]
    for (task, fold), auroc in aurocs.items():
        print(f"AUROC, {task}, fold {fold}: skstrf {own[task, fold]:.4f}, official {auroc:.4f}")
    worst = max(abs(own[key] - auroc) for key, auroc in aurocs.items())
    print(f"Largest difference: {worst:.1e} (limit 0.005 {'met' if worst < 0.005 else 'MISSED'})")


if __name__ == "__main__":
    main()

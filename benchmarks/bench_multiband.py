"""The multiband pipeline beside Neuroprobe's official baseline, on simulated recordings.

"speed" runs both on the full-size Lite session of bench_neuroprobe.py: all 15 tasks, within the
session. It needs SKSTRF_TEST_DATA and 12 GB of free disk; Linux only. "accuracy" trains on one
short session and tests on another, with the faults of real recordings added one at a time.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from _common import report, start
from bench_neuroprobe import in_own_process, ours, simulate_session

from skstrf.datasets import NEUROPROBE_TASKS
from skstrf.studies.neuroprobe import run_study

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.datasets.neuroprobe import troubled

MODELS = ["multiband", "laplacian-spectrogram"]
CONDITIONS = {
    "no fault": {"faults": ()},
    **{fault: {"faults": [fault]} for fault in troubled.FAULTS},
    "all three": {},
    "all three, no response": {"amplitude": 0},
}


def cpu_seconds(*args):
    begin = time.process_time()
    scores = ours(*args)[1]
    return time.process_time() - begin, scores["test_roc_auc"].mean()


def speed(args, folder):
    if args.quick:
        # A recording of real length is too slow for a check of the script.
        setting = troubled.write_sessions(folder, n_windows=40), "full", ["speech"]
    else:
        setting = simulate_session(folder, "lite", NEUROPROBE_TASKS, whole=True), "lite", None
    seconds = []
    for model in MODELS:
        (taken, auroc), memory = in_own_process(cpu_seconds, args.threads, *setting, model)
        print(f"{model}: peak private memory {memory:.2f} GB, mean AUROC {auroc:.3f}", flush=True)
        seconds.append(taken)
    report("multiband, CPU time", seconds[0], MODELS[1], seconds[1], floor=1)


def accuracy(args, folder):
    options = {"tasks": "speech", "sessions": [(1, 1)], "tier": "full", "data_home": folder}
    rows = []
    for condition, signal in CONDITIONS.items():
        for seed in [1] if args.quick else range(1, 6):
            troubled.write_sessions(
                folder, n_windows=20 if args.quick else 400, seed=seed, **signal
            )
            for model in [*MODELS, "band-power"]:
                scores = run_study(model, download=False, progress=False, **options)
                rows.append((condition, model, scores["test_roc_auc"].item()))
    table = pd.DataFrame(rows, columns=["condition", "model", "auroc"])
    summary = table.groupby(["condition", "model"], sort=False)["auroc"].agg(["mean", "sem"])
    print(summary.round(3).to_string())


def add_arguments(parser):
    parser.add_argument("--only", choices=["speed", "accuracy"], help="by default both")
    parser.add_argument("--temp-folder", help="for the simulated recordings")


def main():
    args = start(__doc__.splitlines()[0], add_arguments)
    for part in (accuracy, speed):
        if args.only in (None, part.__name__):
            with tempfile.TemporaryDirectory(dir=args.temp_folder) as folder:
                part(args, Path(folder))


if __name__ == "__main__":
    main()

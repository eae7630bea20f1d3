"""Thirty simulated subjects of the reference size through skstrf run, from files to the report.

The study runs in a process of its own, whose peak resident memory is reported. Three subjects run
first, to show how that depends on their number. With --release, a checkout of an earlier skstrf
runs the same study file.
"""

import os
import sys
import tempfile
from pathlib import Path

import mne
import numpy as np
from _common import SFREQ, TMAX, TMIN, TRIAL_LENGTHS, reference_workload, report, start, timed
from bench_alice import run
from scipy.io import savemat

LIMIT_MB = 1000
STUDY = """
[data]
format = "cnd"
subjects = {subjects}

[models]
spectrogram = ["spectrogram"]

[estimator]
kind = "{kind}"
tmin = {tmin}
tmax = {tmax}
{inner}

[validation]
cv = {cv}
"""


def cells(items):
    array = np.empty((1, len(items)), dtype=object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def write_folder(folder, n_subjects, lengths):
    """Write CND files. The subjects share a response, and each has noise of its own as well."""
    X, y = reference_workload(lengths)
    stim = {"data": cells(X), "names": cells(["spectrogram"]), "fs": SFREQ}
    savemat(folder / "dataStim.mat", {"stim": stim})
    names = mne.channels.make_standard_montage("biosemi64").ch_names[: y[0].shape[1]]
    locations = np.array([(name,) for name in names], [("labels", object)])
    for number in range(1, n_subjects + 1):
        rng = np.random.default_rng(number)
        trials = [(trial + rng.standard_normal(trial.shape)).astype(np.float32) for trial in y]
        eeg = {"data": cells(trials), "fs": SFREQ, "chanlocs": locations}
        savemat(folder / f"dataSub{number}.mat", {"eeg": eeg})


def cpu_seconds(usage):
    return usage.ru_utime + usage.ru_stime


def add_arguments(parser):
    parser.add_argument("--subjects", type=int, default=30)
    parser.add_argument("--estimator", default="ridge", choices=["ridge", "bayesian", "boosting"])
    parser.add_argument("--release", type=Path, help="a checkout to compare with")
    parser.add_argument("--cv", type=int, default=5, help="outer folds, and ridge's inner ones")


def main():
    args = start(__doc__.splitlines()[0], add_arguments)
    pools = ("OMP", "OPENBLAS", "MKL", "NUMBA")
    env = os.environ | {f"{pool}_NUM_THREADS": str(args.threads) for pool in pools}
    counts = [2] if args.quick else sorted({min(3, args.subjects), args.subjects})
    settings = {"kind": args.estimator, "cv": args.cv, "tmin": TMIN, "tmax": TMAX}
    settings["inner"] = f"cv = {args.cv}" if args.estimator == "ridge" else ""
    if args.quick:
        settings |= {"tmin": 0, "tmax": 0.1}
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary) / "study.toml"
        write_folder(path.parent, counts[-1], [500] * 5 if args.quick else TRIAL_LENGTHS)
        command = [sys.executable, "-m", "skstrf", "run", path, "--no-progress"]
        for count in counts:
            study = STUDY.format(subjects=list(range(1, count + 1)), **settings)
            path.write_text(f'output = "results{count}"\n{study}')
            seconds, usage = timed(lambda: run(command, env))
            # Linux counts in kilobytes, macOS in bytes.
            megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
            print(
                f"{count} subjects: {seconds:.0f} s ({cpu_seconds(usage):.0f} s of "
                f"CPU), peak resident memory {megabytes:,.0f} MB (limit {LIMIT_MB:,} MB "
                f"{'met' if megabytes < LIMIT_MB else 'MISSED'})",
                flush=True,
            )
        again = cpu_seconds(run(command, env))
        print(f"The same command again, with nothing to fit: {again:.1f} s of CPU", flush=True)
        if args.release:
            path.write_text(f'output = "release"\n{study}')
            theirs = cpu_seconds(run(command, env, args.release))
            report("Files to report", cpu_seconds(usage), "the release", theirs, floor=4, aim=10)


if __name__ == "__main__":
    main()

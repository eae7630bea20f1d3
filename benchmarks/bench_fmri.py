"""Story fMRI through ``skstrf run``.

``python benchmarks/bench_fmri.py voxels`` takes one simulated subject of 80,000 voxels and 3,000
volumes from fMRIPrep's files to the maps and the report, and gives the time and the peak memory.
``alice`` scores the real Alice regions, and needs the extra lm. ``null`` counts false positives of
the test of each voxel.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from skstrf.datasets import load_alice_fmri, make_story_fmri

VOXELS = """
[data]
format = "fmriprep"
path = "data"
task = "stories"
[predictors]
envelope = { kind = "envelope" }
words = { kind = "events" }
vectors = { kind = "array", file = "{stimulus}.npy", sfreq = 2 }
[models]
full = ["envelope", "words", "vectors"]
[estimator]
tmin = 2
tmax = 8
[statistics]
correction = "fdr"
[validation]
"""
ALICE = """
[data]
format = "fmriprep"
path = "."
task = "alice"
atlas = "atlas.nii.gz"
start = "recording"
sound = "alice.csv"
duration = 724
[predictors]
rate = { kind = "events" }
static = { kind = "static", model = "distilbert/distilgpt2", n_components = 30 }
context = { kind = "embedding", model = "distilbert/distilgpt2", layer = 4, n_components = 30 }
[models]
rate = ["rate"]
static = ["rate", "static"]
context = ["rate", "static", "context"]
[estimator]
tmin = 2
tmax = 8
[statistics]
n_permutations = 1000
"""
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def run(folder, text, *options):
    """Run a study in a process of its own, and return its seconds and its peak memory in GB."""
    (folder / "study.toml").write_text(text)
    start = time.perf_counter()
    command = [sys.executable, "-m", "skstrf", "run", folder / "study.toml", "--no-progress"]
    subprocess.run([*command, *options], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def voxels(folder, args):
    """Ten runs of 300 volumes. Two of them have the test story."""
    if not (folder / "data").exists():
        options = {"n_stories": 9, "seconds": 576, "voxel_size": 2.665, "random_state": 0}
        make_story_fmri(folder / "data", n_subjects=1, **options)
    for story in range(1, 10):
        vectors = np.random.default_rng(story).standard_normal((2 * 576, args.columns))
        np.save(folder / f"story_{story}.npy", vectors)
    text = VOXELS + ("cv = 5" if args.folds else 'test = "story_9"')
    with tempfile.TemporaryDirectory(dir=folder) as output:
        (folder / "study.toml").unlink(missing_ok=True)
        seconds, peak = run(folder, f'output = "{Path(output).name}"\n{text}')
        print(pd.read_csv(Path(output) / "scores.csv").to_string(index=False))
    print(f"{seconds:.0f} s, {peak:.2f} GB at the peak")


def alice(folder, args):
    """Lay the six regions' time courses out as six voxels of fMRIPrep's output."""
    data = load_alice_fmri()
    (folder / "stimuli").mkdir(exist_ok=True)
    data.words.to_csv(folder / "stimuli" / "alice.csv", index=False)
    numbers = np.arange(1, 7, dtype=np.uint8).reshape(6, 1, 1)
    nib.Nifti1Image(numbers, np.eye(4)).to_filename(folder / "atlas.nii.gz")
    names = pd.DataFrame({"index": numbers.ravel(), "name": data.ch_names})
    names.to_csv(folder / "atlas.tsv", sep="\t", index=False)
    for subject, bold, motion in zip(data.subjects, data.bold, data.motion, strict=True):
        made = folder / "derivatives" / "fmriprep" / f"sub-{subject}" / "func"
        made.mkdir(parents=True, exist_ok=True)
        stem = f"{made}/sub-{subject}_task-alice"
        confounds = pd.DataFrame(motion, columns=MOTION)
        confounds.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
        stem += "_space-T1w_desc"
        images = {"preproc_bold": bold.T.reshape(6, 1, 1, -1), "brain_mask": np.ones_like(numbers)}
        for name, values in images.items():
            nib.Nifti1Image(values, np.eye(4)).to_filename(f"{stem}-{name}.nii.gz")
        Path(f"{stem}-preproc_bold.json").write_text(json.dumps({"RepetitionTime": 2}))
    run(folder, ALICE)


def null(folder, args):
    """Predict slow noise from slow noise, with a test story and with five folds."""
    from scipy.signal import lfilter

    from skstrf import RidgeTRF
    from skstrf.stats import Comparison
    from skstrf.studies.encoding._fits.voxels import fit_voxels

    rng, trf = np.random.default_rng(0), RidgeTRF(2, 8, 0.5, alpha=100)
    for slowness in (0.3, 0.8):
        for n_columns in (1, 30):
            X, y = (
                list(lfilter([1], [1, -slowness], rng.standard_normal((5, 150, n)), axis=1))
                for n in (n_columns, 20_000)
            )
            for name, cv in {"test": [([0, 1, 2, 3], [4])], "folds": 5}.items():
                unit = Comparison({"m": trf}, X, {"s": y}, cv=cv).units("s")["m"]
                pvalues = fit_voxels(unit)["pvalues"]
                rates = ", ".join(f"{(pvalues <= p).mean():.4f} at {p}" for p in (0.05, 0.001))
                print(f"autocorrelation {slowness}, {n_columns:2} columns, {name:5}: {rates}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (voxels, alice, null)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases, nargs="?", default="voxels")
    parser.add_argument("--folder", type=Path, help="keep the data here, and use them again")
    parser.add_argument("--columns", type=int, default=100, help="of the array of vectors")
    parser.add_argument("--folds", action="store_true", help="five folds, and no test story")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (args.folder or Path(temporary)).mkdir(exist_ok=True)
        cases[args.case](args.folder or Path(temporary), args)

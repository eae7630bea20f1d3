"""A stand-in for ds002236: its real tables, with simulated images, sounds and models.

python -m tests.datasets.ds002236.standin FOLDER [--signal 0] [--per-bin 3]
"""

import argparse
import os
import tarfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage, signal, stats
from scipy.io import wavfile

from skstrf.datasets import fetch_ds002236
from skstrf.datasets._ds002236._registry import select_runs

T_R = 2.0
SHAPE = (14, 14, 12)
AFFINE = np.diag([3.75, 3.75, 5.0, 1.0])
TASKS = ("AudRhyme", "AudSem")


def unpack_metadata(test_data, folder):
    """Unpack the real tables of 81 subjects into ``folder``, and list those subjects."""
    with tarfile.open(Path(test_data) / "ds002236" / "metadata.tar.gz") as archive:
        for member in archive:
            if member.isfile():
                path = Path(folder, *Path(member.name).parts[1:])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return sorted(path.name for path in Path(folder).glob("sub-*"))


def n_scans(task, run):
    return (203, 198)[run - 1] if task.endswith("Sem") else 240


def ar1_noise(rng, shape, coefficient=0.3):
    """Stationary noise of unit variance, with time first."""
    white = rng.standard_normal(shape)
    white[1:] *= np.sqrt(1 - coefficient**2)
    return signal.lfilter([1], [1, -coefficient], white, axis=0)


@cache
def _step_response():
    times = np.arange(0, 32, 0.01)
    response = np.cumsum(stats.gamma.pdf(times, 6) - 0.167 * stats.gamma.pdf(times, 16))
    return times, response / response[-1]


def regressors(events, length, slice_time_ref=0.5):
    """Each trial's BOLD response, of shape (n_scans, n_trials), computed without nilearn."""
    since = (np.arange(length)[:, None] + slice_time_ref) * T_R - events["onset"].to_numpy()
    ended = since - events["duration"].to_numpy()
    return np.interp(since, *_step_response()) - np.interp(ended, *_step_response())


def planted_features(stimuli):
    """Ten features per word pair: its length, its condition, and some that no control has."""
    hidden = [
        np.random.default_rng(zlib.crc32(name.encode())).standard_normal(6)
        for name in stimuli["stimulus"]
    ]
    codes = pd.factorize(stimuli["condition"], sort=True)[0]
    features = np.column_stack([stimuli["text"].str.len(), np.eye(4)[codes, :3], hidden])
    return pd.DataFrame(stats.zscore(features), index=stimuli["stimulus"])


def anatomy():
    """A bright, textured ellipsoid on a dim background."""
    grid = np.indices(SHAPE).T - (np.array(SHAPE) - 1) / 2
    brain = np.square(grid / [5.2, 4.6, 4.2]).sum(axis=-1).T < 1
    texture = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(SHAPE), 1)
    return 30 + brain * (1000 + 600 * texture), brain


def simulate_run(rng, events, length, features, weights):
    """A 4-D run in which word trials evoke ``features @ weights``, in units of the noise's SD."""
    base, brain = anatomy()
    words = events[events["is_word"]]
    data = ar1_noise(rng, (length, *SHAPE))
    data[:, brain] += (
        regressors(words, length) @ features.loc[words["stimulus"]].to_numpy() @ weights
    )
    return np.moveaxis(base + 10 * data, 0, -1).round().astype(np.int16)


def write_sounds(folder, events):
    """Write a gliding tone for every sound that the events name."""
    for name in sorted({*events["stim1_file"], *events["stim2_file"]}):
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        times = np.arange(round(8000 * rng.uniform(0.5, 0.8))) / 8000
        sound = signal.chirp(times, rng.uniform(200, 900), times[-1], rng.uniform(900, 3000))
        sound *= rng.uniform(0.1, 0.8) * np.sin(np.pi * (times / times[-1]) ** rng.uniform(0.5, 2))
        path = folder / "stimuli" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        wavfile.write(path, 8000, (32767 * sound).astype(np.int16))


def write_models(folder, features):
    """Write a ladder that nears the planted features with size and steps, and three seeds."""
    rng, rows = np.random.default_rng(1), []
    families = [("small", 1e6, 0.4), ("medium", 1e7, 0.7), ("large", 1e8, 1.0)]
    families += [(f"seed{seed}", 1e7, 0.0) for seed in (1, 2, 3)]
    (folder / "models").mkdir(exist_ok=True)
    for family, params, quality in families:
        for step in (10, 1000):
            share = quality * (0.5 if step == 10 else 1)
            mixed = share * features + (1 - share) * rng.standard_normal(features.shape)
            path = f"models/{family}-{step}.csv"
            mixed.add_prefix("unit").round(4).to_csv(folder / path)
            kind = {"ladder": "toy"} if quality else {"seed_group": "toy"}
            rows.append({"family": family, "features": path, "step": step, "params": params} | kind)
    pd.DataFrame(rows).to_csv(folder / "models.csv", index=False)


def make_stand_in(test_data, folder, *, per_bin=3, strength=0.15, tasks=TASKS, seed=0):
    """Fill ``folder`` for the first ``per_bin`` children of each age bin, and list them."""
    import nibabel

    folder, rng = Path(folder), np.random.default_rng(seed)
    runs = select_runs(unpack_metadata(test_data, folder), tasks)
    counts = runs["subject"].value_counts()
    ages = pd.read_csv(folder / "participants.tsv", sep="\t", index_col=0)["age"]
    ages = ages[sorted(counts.index[counts == 2 * len(tasks)])]
    subjects = ages.groupby(np.digitize(ages, [10, 12])).head(per_bin).index.tolist()
    data = fetch_ds002236(subjects, tasks, images=False, data_home=folder, download=False)
    features = pd.concat(planted_features(rows) for _, rows in data.stimuli.groupby("task"))
    for (subject, task), events in data.events.groupby(["subject", "task"]):
        weights = strength * rng.standard_normal((10, anatomy()[1].sum())) / np.sqrt(10)
        for run, trials in events.groupby("run"):
            bold = simulate_run(rng, trials, n_scans(task, run), features, weights)
            name = f"{subject}/func/{subject}_task-{task}_run-0{run}_bold.nii.gz"
            nibabel.Nifti1Image(bold, AFFINE).to_filename(folder / name)
    write_sounds(folder, data.events)
    write_models(folder, features)
    (folder / "SIMULATED.txt").write_text("The images, sounds and models here are simulated.\n")
    return subjects


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--signal", type=float, default=0.15, help="0 gives pure noise")
    parser.add_argument("--per-bin", type=int, default=3, help="children in each age bin")
    args = parser.parse_args()
    if "SKSTRF_TEST_DATA" not in os.environ:
        parser.error("set SKSTRF_TEST_DATA to the folder that holds ds002236/metadata.tar.gz")
    if any(args.folder.glob("*")) and not (args.folder / "SIMULATED.txt").exists():
        parser.error(f"{args.folder} holds other files, which simulated ones could replace")
    chosen = make_stand_in(
        os.environ["SKSTRF_TEST_DATA"], args.folder, per_bin=args.per_bin, strength=args.signal
    )
    print(
        f"skstrf align --data-home {args.folder} --no-download --no-realign "
        f"--models {args.folder / 'models.csv'} --output-dir results --subjects {' '.join(chosen)}"
    )

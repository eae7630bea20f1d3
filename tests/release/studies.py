"""Tiny simulated data sets, and the calls to each study that a release's result folders answer.

Stored results are filed by their inputs, so these must be the same to the bit on every machine.
They are whole numbers from ``RandomState``, whose stream NumPy has frozen. Add cases freely, but a
change to existing data or calls orphans the folders of earlier releases.
"""

import json
import os
import shutil
from unittest import mock

import h5py
import mne
import numpy as np
import pandas as pd
from scipy.io import wavfile

from skstrf import RidgeTRF
from skstrf.studies import alice, alignment, neuroprobe

QUIET = {"download": False, "progress": False}

ALICE = ("boosting", "ridge", "statenet", "own")
NEUROPROBE = {
    "laplacian-spectrogram": {"regime": ["within-session", "cross-session", "cross-subject"]},
    "spectrogram": {},
    "voltage": {"regime": "within-session", "strict": True, "gap": 1.0},
    "band-power": {},
}
DS002236 = ("whitened", "original")


def write_alice(folder):
    """One subject, with segments of 0.6 s."""
    rng = np.random.RandomState(0)
    (folder / "stimuli").mkdir(parents=True)
    rows = ["Word,Segment,onset,offset,IsLexical"]
    for segment in range(1, 13):
        audio = rng.randint(-99, 100, (12, 800)) * rng.randint(1, 99, (12, 1))
        wavfile.write(folder / f"stimuli/{segment}.wav", 16000, audio.ravel().astype(np.int16))
        for place, word in enumerate(["the", "cat", "sat"]):
            onset = place / 8 + segment % 4 / 32
            rows.append(f"{word},{segment},{onset},{onset + 1 / 8},{int(place > 0)}")
    (folder / "stimuli/AliceChapterOne-EEG.csv").write_text("\n".join(rows) + "\n")

    names = [str(number) for number in range(1, 62)]
    places = rng.randint([-99, -99, 9], 100, (61, 3))
    places = 0.095 * places / np.linalg.norm(places, axis=1, keepdims=True)
    info = mne.create_info(names, 500, "eeg")
    positions = dict(zip(names, places, strict=True))
    info.set_montage(mne.channels.make_dig_montage(positions, coord_frame="head"), verbose="error")
    raw = mne.io.RawArray(rng.randint(-999, 1000, (61, 7000)) / 2**25, info, verbose="error")
    raw.set_annotations(mne.Annotations(np.arange(1, 13), 0.1, names[:12]))
    (folder / "eeg/S01").mkdir(parents=True)
    raw.save(folder / "eeg/S01/S01_alice-raw.fif", verbose="error")
    return folder


def own_estimator(**parameters):
    return RidgeTRF(0, 0.06, 50, alpha=10.0, **parameters)


def run_alice(data, output, estimator):
    filter_data = mne.filter.filter_data

    def rounded(*args, **kwargs):
        # The filtered EEG is part of the digest, and an FFT's last bits depend on the processor.
        return np.rint(filter_data(*args, **kwargs) * 2**28) / 2**28

    with mock.patch.object(mne.filter, "filter_data", rounded):
        return alice.run_study(
            "S01",
            output_dir=output,
            data_home=data,
            estimator=own_estimator() if estimator == "own" else estimator,
            models=["envelope", "words+classes"] if estimator == "ridge" else "envelope",
            tmin=0,
            tmax=0.06,
            sfreq=50,
            segments=[1, 2, 3],
            cv=3,
            report=False,
            **QUIET,
        )


def write_neuroprobe(folder):
    """Three recordings of 4 electrodes and 32 windows, as ``brainsets prepare`` writes them."""
    folder.mkdir(parents=True, exist_ok=True)
    starts, labels = np.arange(32.0), np.arange(32) % 2
    for subject, session in [(1, 0), (1, 1), (2, 4)]:
        path = folder / f"sub_{subject}_trial{session:03}.h5"
        signal = np.random.RandomState(session).randint(-999, 1000, (32 * 2048, 4))
        with h5py.File(path, "w") as file:
            file["seeg_data/data"] = signal.astype(np.int16)
            file["channels/name"] = [b"A1", b"A2", b"A3", b"A4"]
            file["channels/included"] = [True] * 4
            file["channels/localization_DesikanKilliany"] = [b"insula"] * 2 + [b"cuneus"] * 2
            for index, part in enumerate(["0$val", "0$test", "1$val", "1$test"]):
                group = file.create_group(f"splits/full$binary$within_session$speech$fold{part}")
                group["start"], group["label"] = (a.reshape(4, 8)[index] for a in (starts, labels))
        # A recording counts by its size and time.
        assert path.stat().st_size < 2**20
        os.truncate(path, 2**20)
        os.utime(path, (1_700_000_000, 1_700_000_000))
    return folder


def run_neuroprobe(data, output, baseline):
    return neuroprobe.run_study(
        baseline,
        tasks="speech",
        sessions=[(1, 1)],
        tier="full",
        output_dir=output,
        data_home=data,
        **NEUROPROBE[baseline],
        **QUIET,
    )


BOLD = "sub-01/func/sub-01_task-AudSem_run-0{}"


def write_images(folder):
    """Two runs. They count by their bytes, which depend on zlib, so a release keeps its own."""
    import nibabel

    rng = np.random.RandomState(0)
    folder.mkdir(parents=True)
    head = np.full((9, 9, 8, 1), 30)
    head[1:-1, 1:-1, 1:-1] = rng.randint(900, 1100, (7, 7, 6, 1))
    for run in (1, 2):
        bold = (head + (head > 30) * rng.randint(-8, 8, (9, 9, 8, 40))).astype(np.int16)
        nibabel.Nifti1Image(bold, np.diag([4.0, 4, 4, 1])).to_filename(folder / f"{run}.nii.gz")


def write_ds002236(folder, images):
    """One child, who hears three word pairs, a control and a null trial in each run."""
    (folder / "sub-01/func").mkdir(parents=True)
    (folder / "stimuli").mkdir()
    sidecar = json.dumps({"RepetitionTime": 2.0, "SliceTiming": [0.0, 1.0]})
    (folder / "dataset_description.json").write_text("{}")
    (folder / "task-AudSem_bold.json").write_text(sidecar)
    (folder / "participants.tsv").write_text(
        "participant_id\tage\tshifted_birthdate\tsex\thandedness\nsub-01\t9.5\t1900-01-01\t1\t2\n"
    )
    words = {1: ["cat", "sun", "egg"], 2: ["dog", "sky", "key"]}
    for run, primes in words.items():
        events = {"onset": [4.5, 16.25, 28, 40.75, 52], "duration": 1.75}
        events |= {"trial_type": [1, 4, 2, 0, 3], "accuracy": 1, "response_time": 1.5}
        events["stim1_file"] = [f"{w}.wav" for w in [primes[0], "tone", primes[1], "no", primes[2]]]
        events["stim2_file"] = "tree.wav"
        stem = folder / BOLD.format(run)
        pd.DataFrame(events).to_csv(f"{stem}_events.tsv", sep="\t", index=False)
        stem.with_name(f"{stem.name}_bold.json").write_text(sidecar)
        shutil.copy(images / f"{run}.nii.gz", f"{stem}_bold.nii.gz")
    properties = ("WF", "SF", "G_A", "G_C", "Friend", "P_Enemy", "O_Enemy")
    table = {"TASK": "semantic", "MODE": "aud", "PRIME": words[1] + words[2], "TARGET": "tree"}
    table |= {"ASS": 0.5} | {f"{word}_{name}": 1 for word in "PT" for name in properties}
    pd.DataFrame(table).to_csv(
        folder / "stimuli/Stimulus_Charactersitics.tsv", sep="\t", index=False
    )
    return folder


def run_ds002236(data, output, estimator):
    return alignment.prepare_ds002236(
        1, "AudSem", output_dir=output, estimator=estimator, data_home=data, **QUIET
    )

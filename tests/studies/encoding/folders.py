"""Write folders of recordings as labs have them: BIDS, CND and plain files."""

import json
import shutil

import mne
import numpy as np
import pandas as pd
import soundfile
from scipy.io import savemat
from scipy.signal import lfilter

SFREQ = 64
CHANNELS = ["Fz", "Cz", "Pz", "C3", "C4", "F3", "F4", "Oz"]
TOPOGRAPHY = np.array([0.9, 1, 0.4, 0.6, 0.6, 0.7, 0.7, -0.3])
LAGS = np.arange(32) / SFREQ
# Seconds from the sound to the simulated N1, and from a word to the response to its surprisal.
N1, N400 = 7 / SFREQ, 0.375
PAUSE = 2 * SFREQ


def bump(latency, width):
    return np.exp(-0.5 * ((LAGS - latency) / width) ** 2)


def respond(drive, kernel):
    response = lfilter(kernel, 1, drive - drive.mean())
    return response / response.std()


def loudness(sound, rate):
    """The compressed amplitude in each frame."""
    frames = (np.arange(len(sound)) * SFREQ // rate).astype(int)
    return (np.bincount(frames, np.abs(sound)) / np.bincount(frames)) ** 0.6


def impulses(onsets, heights, n_times):
    return np.bincount(np.rint(onsets * SFREQ).astype(int), heights, n_times)[:n_times]


def join(trials, rng, noise):
    """Lay trials of (n_times, n_channels) end to end with pauses, and add coloured noise."""
    pause = np.zeros((PAUSE, trials[0].shape[1]))
    signal = np.vstack([pause, *(part for trial in trials for part in (trial, pause))])
    onsets = np.cumsum([PAUSE, *(len(trial) + PAUSE for trial in trials[:-1])]) / SFREQ
    coloured = lfilter([0.6], [1, -0.8], rng.standard_normal(signal.shape), axis=0)
    return 1e-6 * (signal + noise * coloured), onsets


def write_fif(path, signal, onsets, marks, channels=CHANNELS, kind="eeg", sfreq=SFREQ):
    raw = mne.io.RawArray(signal.T, mne.create_info(channels, sfreq, kind), verbose="error")
    path.parent.mkdir(parents=True, exist_ok=True)
    raw.set_annotations(mne.Annotations(onsets, 0, marks)).save(
        path, overwrite=True, verbose="error"
    )


def write_bids_run(root, subject, signal, onsets, sounds, channels=CHANNELS):
    """Write volts at 64 Hz in BrainVision's format."""
    stem = root / subject / "eeg" / f"{subject}_task-listen"
    stem.parent.mkdir(parents=True, exist_ok=True)
    (root / "dataset_description.json").write_text('{"Name": "Test", "BIDSVersion": "1.9.0"}')
    (1e6 * signal).astype("<f4").tofile(f"{stem}_eeg.eeg")
    common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={stem.name}_eeg.eeg\n"
    header = [
        f"Brain Vision Data Exchange Header File Version 1.0\n{common}"
        f"MarkerFile={stem.name}_eeg.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED",
        f"NumberOfChannels={len(channels)}\nSamplingInterval={1e6 / SFREQ}",
        "[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]",
        *(f"Ch{number}={name},,1,µV" for number, name in enumerate(channels, start=1)),
    ]
    markers = f"Brain Vision Data Exchange Marker File, Version 1.0\n{common}[Marker Infos]\n"
    sidecar = json.dumps({"TaskName": "listen", "SamplingFrequency": SFREQ})
    for suffix, text in {"vhdr": "\n".join(header), "vmrk": markers, "json": sidecar}.items():
        stem.with_name(f"{stem.name}_eeg.{suffix}").write_text(text + "\n", encoding="utf-8")
    events = {"onset": onsets, "duration": 0, "trial_type": "story", "stim_file": sounds}
    pd.DataFrame(events).to_csv(f"{stem}_events.tsv", sep="\t", index=False)


def cells(rows):
    array = np.empty((len(rows), len(rows[0])), dtype=object)
    for index in np.ndindex(array.shape):
        array[index] = rows[index[0]][index[1]]
    return array


def write_cnd(folder, features, subjects, channels, positions=None, sfreq=SFREQ):
    """``features`` maps names to trials, and ``subjects`` numbers to trials."""
    folder.mkdir(parents=True, exist_ok=True)
    stim = {"data": cells(list(features.values())), "names": cells([list(features)]), "fs": SFREQ}
    savemat(folder / "dataStim.mat", {"stim": stim})
    locations = np.zeros(len(channels), [(field, object) for field in ("labels", "X", "Y", "Z")])
    for row, name in enumerate(channels):
        x, y, z = [np.empty(0)] * 3 if positions is None else positions[row]
        # EEGLAB's X points to the nose, and its Y to the left.
        locations[row] = name, y, -x, z
    for number, trials in subjects.items():
        eeg = {"data": cells([trials]), "fs": sfreq, "chanlocs": locations, "dataType": "EEG"}
        savemat(folder / f"dataSub{number}.mat", {"eeg": eeg})
    return folder


def write_textgrid(path, seconds, tiers):
    """``tiers`` maps names to lists of (onset, offset, label)."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, seconds, "<exists>"]
    lines.append(len(tiers))
    for name, rows in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, seconds, len(rows)]
        lines += [cell for onset, offset, label in rows for cell in (onset, offset, f'"{label}"')]
    path.write_text("\n".join(map(str, lines)) + "\n")


def write_lab(root, n_subjects=6, n_sounds=3, seconds=8, form="files"):
    """Simulate listeners who respond to the envelope and to words, in two groups."""
    rng, rate = np.random.default_rng(0), 8000
    (root / "stimuli").mkdir(parents=True)
    names, trials = [f"story{number}" for number in range(n_sounds)], []
    for name in names:
        level = np.repeat(rng.random(seconds * 16) ** 2, rate // 16)
        sound = 0.5 * level * np.sin(2 * np.pi * 200 * np.arange(len(level)) / rate)
        soundfile.write(root / f"stimuli/{name}.wav", sound, rate)
        onsets = np.sort(rng.choice(np.arange(0, seconds - 0.5, 0.125), 3 * seconds, replace=False))
        words = [(t, t + 0.125, rng.choice(["the", "cat", "sat", "down"])) for t in onsets]
        phones = [(t, end, rng.choice(["AE1", "T", "S"])) for t, end, _ in words]
        write_textgrid(
            root / f"stimuli/{name}.TextGrid", seconds, {"words": words, "phones": phones}
        )
        response = respond(loudness(sound, rate), bump(0.19, 0.02) / 2 - bump(N1, 0.015))
        response += respond(impulses(onsets, None, len(response)), bump(0.3, 0.03))
        trials.append(np.outer(response, TOPOGRAPHY))
    subjects = [f"{'sub-' if form == 'bids' else 'S'}{n + 1:02}" for n in range(n_subjects)]
    for subject in subjects:
        signal, onsets = join(trials, rng, noise=1.5)
        if form == "bids":
            write_bids_run(root, subject, signal, onsets, [f"{name}.wav" for name in names])
        else:
            write_fif(root / f"eeg/{subject}_raw.fif", signal, onsets, names)
    table = {"participant_id": subjects, "age": 20 + rng.permutation(n_subjects)}
    table["group"] = np.resize(["control", "patient"], n_subjects)
    pd.DataFrame(table).to_csv(root / "participants.tsv", sep="\t", index=False)
    return root


def write_alice(root, metadata, *, surprisal, difference, late=(), values=None, seed=0):
    """Simulate 12 listeners to the real audio and words of one Alice segment, in two groups.

    All respond to the envelope and to word onsets. ``surprisal`` is the size of their response to
    the table's NGRAM column, or to ``values``. The patients' response to the envelope is smaller
    by the share ``difference``. The triggers of the subjects in ``late`` come 200 ms late.
    """
    (root / "stimuli").mkdir(parents=True)
    shutil.copy(metadata / "12.wav", root / "stimuli")
    shutil.copy(metadata / "AliceChapterOne-EEG.csv", root / "words.csv")
    words = pd.read_csv(root / "words.csv").query("Segment == 12")
    envelope = loudness(*soundfile.read(root / "stimuli/12.wav"))
    heights = np.array(words["NGRAM"] if values is None else values)
    onsets, rng = words["onset"].to_numpy(), np.random.default_rng(seed)
    acoustic = respond(envelope, bump(0.19, 0.02) / 2 - bump(N1, 0.015))
    lexical = 0.5 * respond(impulses(onsets, None, len(envelope)), bump(0.25, 0.03))
    lexical -= surprisal * respond(
        impulses(onsets, heights - heights.mean(), len(envelope)), bump(N400, 0.04)
    )
    subjects = [f"sub-{number + 1:02}" for number in range(12)]
    groups = np.resize(["control", "patient"], len(subjects))
    for subject, group in zip(subjects, groups, strict=True):
        gain = rng.uniform(0.85, 1.15) * (1 - difference * (group == "patient"))
        signal, starts = join([np.outer(gain * acoustic + lexical, TOPOGRAPHY)], rng, noise=2.5)
        write_bids_run(root, subject, signal, starts + 0.2 * (subject in late), ["12.wav"])
    table = {
        "participant_id": subjects,
        "group": groups,
        "age": rng.integers(20, 70, len(subjects)),
    }
    pd.DataFrame(table).to_csv(root / "participants.tsv", sep="\t", index=False)
    return root


def write_listeners(root, data, form, chosen=slice(None)):
    """Write real listeners' mean responses to 50 s of speech, of which only the envelope is known.

    BIDS needs a sound, so it gets a tone with that envelope.
    """
    envelope, names, eeg = data["envelope"], data["ch_names"].tolist(), data["eeg"][chosen]
    numbers = [int(name.strip("Ss")) for name in data["subjects"][chosen]]
    if form == "cnd":
        features = {"envelope": [envelope[:, None]]}
        subjects = {number: [trial] for number, trial in zip(numbers, eeg, strict=True)}
        return write_cnd(root, features, subjects, names, data["ch_pos"])
    (root / "stimuli").mkdir(parents=True)
    level = np.repeat((envelope.clip(0) / envelope.max()) ** (1 / 0.6), 125)
    sound = 0.9 * level * np.sin(2 * np.pi * np.arange(len(level)) / 8)
    soundfile.write(root / "stimuli/speech.wav", sound, 125 * SFREQ)
    for number, trial in zip(numbers, eeg, strict=True):
        write_bids_run(root, f"sub-{number:02}", 1e-6 * trial, [0.0], ["speech.wav"], names)
    return root

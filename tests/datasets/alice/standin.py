"""Build a stand-in for the Alice data set: real layout and metadata, simulated EEG.

    python -m tests.datasets.alice.standin FOLDER --subjects S01 S26 --seconds 10

Real: the word table, the montage, and each subject's bad channels, segment onsets and missing
segments. Segment 12 is the real audio; the others are excerpts of it with the real lengths, so
their word times do not match their sound. The EEG is simulated from known kernels.
"""

import argparse
import os
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from scipy.io import wavfile
from scipy.signal import fftconvolve, lfilter

from skstrf.datasets import _alice_files
from tests.loopback import checksum, zip_bytes

RATE = 500
DURATIONS = (
    *(57.541, 60.845, 63.259, 69.989, 66.273, 63.778),
    *(62.897, 57.311, 57.226, 61.270, 56.170, 2_071_953 / 44100),
)
# Seconds from the stimulus to the peak of each simulated response.
ENVELOPE_LATENCY = 0.1
WORD_LATENCY = 0.2
WORD_TABLE = "AliceChapterOne-EEG.csv"


def build(
    folder,
    metadata,
    subjects=("S01",),
    *,
    seconds=None,
    envelope_gain=1.0,
    word_gain=0.0,
    class_gain=0.0,
    noise=1.0,
):
    """Write stimuli and recordings into ``folder``, in Eelbrain's layout.

    ``metadata`` is the test data's ``trf/alice`` folder. With ``seconds``, each segment is cut to
    about that length; the pauses between segments stay. The gains are the standard deviations, in
    microvolts at the best channel, of the responses to the envelope, to all words, and to
    function words alone. ``noise`` is that of the coloured noise in every channel.
    """
    folder, metadata = Path(folder), Path(metadata)
    drives, durations = _write_stimuli(folder / "stimuli", metadata, seconds)
    responses = []
    for gain, latency, width, drive in (
        (envelope_gain, ENVELOPE_LATENCY, 0.012, drives[0]),
        (word_gain, WORD_LATENCY, 0.025, drives[1]),
        (class_gain, WORD_LATENCY, 0.025, drives[2]),
    ):
        kernel = np.exp(-0.5 * ((np.arange(RATE // 2) / RATE - latency) / width) ** 2)
        parts = [fftconvolve(x - x.mean(), kernel) for x in drive]
        scale = gain / np.concatenate([part[: 1 - len(kernel)] for part in parts]).std()
        responses.append([scale * part for part in parts])
    responses = [sum(parts) for parts in zip(*responses, strict=True)]

    table = pd.read_csv(metadata / "subjects.csv", index_col="subject", dtype={"bads": str})
    positions = pd.read_csv(metadata / "montage.csv", dtype={"name": str}).set_index("name")
    for subject in subjects:
        row = table.loc[subject]
        onsets = row[[f"onset_{n}" for n in range(1, 13)]].to_numpy(float)
        if seconds is not None:
            first = min(np.nanmin(onsets), 1)
            onsets = onsets - np.r_[0, np.cumsum(np.subtract(DURATIONS, durations))[:-1]]
            onsets += first - np.nanmin(onsets)
        raw = _simulate(subject, onsets, responses, durations, positions * 0.095 / 9, noise)
        raw.info["bads"] = row["bads"].split() if row["n_bads"] else []
        bads = mne.pick_channels(raw.ch_names, raw.info["bads"]) if row["n_bads"] else []
        if len(bads):
            raw[bads, :] = raw.get_data(bads)[:, ::-1] * 50
        path = recording_path(folder, subject)
        path.parent.mkdir(parents=True, exist_ok=True)
        raw.save(path, overwrite=True, verbose="error")
    return folder


def recording_path(folder, subject):
    return Path(folder) / f"eeg/{subject}/{subject}_alice-raw.fif"


def topography(positions):
    """The weight of the simulated responses at each position: largest at the front of the top."""
    unit = positions / np.linalg.norm(positions, axis=1, keepdims=True)
    return np.exp(2 * (unit @ [0, 0.391, 0.92] - 1))


def serve(server, folder, monkeypatch, archive_of=_alice_files.ARCHIVE_OF):
    """Zip a stand-in as the repository does, and point the fetcher at it."""
    contents = {name: {} for name in _alice_files.ARCHIVES}
    for path in sorted(folder.glob("stimuli/*")):
        contents["stimuli.zip"][f"stimuli/{path.name}"] = path
    for path in sorted(folder.glob("eeg/*/*.fif")):
        contents[archive_of[path.parent.name]][path.relative_to(folder).as_posix()] = path
    monkeypatch.setattr(_alice_files, "BASE_URL", server.url)
    for name, members in contents.items():
        content = zip_bytes(members)
        server.files[route(name)] = server.files[f"bitstream/handle/1903/27591/{name}"] = content
        entry = (_alice_files.ARCHIVES[name][0], checksum(content))
        monkeypatch.setitem(_alice_files.ARCHIVES, name, entry)


def route(archive):
    return f"bitstreams/{_alice_files.ARCHIVES[archive][0]}/download"


def _write_stimuli(folder, metadata, seconds):
    """Return the envelope, word and function-word series of each segment, and its duration."""
    folder.mkdir(parents=True, exist_ok=True)
    audio_rate, speech = wavfile.read(metadata / "12.wav")
    words = pd.read_csv(metadata / WORD_TABLE)
    durations = DURATIONS if seconds is None else [seconds + 0.013 * n for n in range(12)]
    kept = (words["onset"] < np.take(durations, words["Segment"] - 1) - 0.01).to_numpy()
    header, *lines = (metadata / WORD_TABLE).read_bytes().strip().split(b"\r\n")
    lines = [line for line, keep in zip(lines, kept, strict=True) if keep]
    (folder / WORD_TABLE).write_bytes(b"\r\n".join([header, *lines, b""]))
    drives = [], [], []
    for number, duration in enumerate(durations, start=1):
        start = (number % 12) * len(speech) // 12
        audio = np.resize(np.roll(speech, -start), round(duration * audio_rate))
        wavfile.write(folder / f"{number}.wav", audio_rate, audio)
        # The log amplitude of the 10 ms that start at each EEG sample.
        energy = np.r_[0, np.cumsum(audio.astype(float) ** 2)]
        first = (np.arange(int(duration * RATE)) * audio_rate) // RATE
        last = np.minimum(first + audio_rate // 100, len(audio))
        drives[0].append(np.log1p(np.sqrt((energy[last] - energy[first]) / (last - first))))
        events = words[kept & (words["Segment"] == number)]
        for drive, chosen in zip(
            drives[1:], (events, events[events["IsLexical"] == 0]), strict=True
        ):
            samples = np.rint(chosen["onset"].to_numpy() * RATE).astype(int)
            drive.append(np.bincount(samples, minlength=len(first)).astype(float))
    return drives, durations


def _simulate(subject, onsets, responses, durations, positions, noise):
    rng = np.random.default_rng(int(subject[1:]))
    monitor = "Aux5" if subject == "S01" else "AUD"
    # The online reference comes last, after two channels of type "stim".
    names = [name for name in positions.index if name != "29"] + ["VEOG", monitor, "29"]
    types = ["eeg" if name in positions.index else "stim" for name in names]
    n_times = round((onsets[-1] + durations[-1] + 2.6) * RATE)
    source = np.zeros(n_times, dtype=np.float32)
    for onset, response in zip(onsets, responses, strict=True):
        if not np.isnan(onset):
            source[round(onset * RATE) :][: len(response)] += response
    weights = dict(zip(positions.index, topography(positions.to_numpy()), strict=True))
    data = np.empty((len(names), n_times))
    for row, name in zip(data, names, strict=True):
        coloured = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.standard_normal(n_times))
        row[:] = 1e-6 * (noise * coloured + weights.get(name, 0) * source)
    info = mne.create_info(names, RATE, types)
    places = dict(zip(positions.index, positions.to_numpy(), strict=True))
    info.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"), verbose="error")
    raw = mne.io.RawArray(data, info, verbose="error")
    present = np.flatnonzero(~np.isnan(onsets))
    return raw.set_annotations(mne.Annotations(onsets[present], 0.1, (present + 1).astype(str)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--subjects", nargs="+", default=["S01"])
    parser.add_argument("--seconds", type=float, help="length of a segment (default: the real one)")
    parser.add_argument("--word-gain", type=float, default=0.7)
    parser.add_argument("--noise", type=float, default=3.0)
    args = parser.parse_args()
    if "SKSTRF_TEST_DATA" not in os.environ:
        parser.error("set SKSTRF_TEST_DATA to the folder of test data")
    metadata = Path(os.environ["SKSTRF_TEST_DATA"]) / "trf/alice"
    options = {"seconds": args.seconds, "word_gain": args.word_gain, "noise": args.noise}
    print(build(args.folder, metadata, args.subjects, **options))


if __name__ == "__main__":
    main()

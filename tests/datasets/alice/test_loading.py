import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

from skstrf.datasets import fetch_alice
from skstrf.datasets._alice import read_stimuli
from skstrf.datasets._alice_files import AliceFiles

from .standin import WORD_TABLE, recording_path

NAMES = [str(number) for number in range(1, 62)]
S01_BADS = ["22", "24", "31", "32", "36", "49", "60"]


def load(folder, subjects="S01", **options):
    return fetch_alice(subjects, data_home=folder, download=False, **options)


def read_raw(folder, subject="S01"):
    return mne.io.read_raw_fif(recording_path(folder, subject), preload=True, verbose="error")


def save_raw(raw, folder, subject="S01"):
    raw.save(recording_path(folder, subject), overwrite=True, verbose="error")


def onset_of(raw, segment):
    return raw.annotations.onset[list(raw.annotations.description).index(str(segment))]


@pytest.mark.parametrize("subject", ["S01", "S26"])
def test_the_eeg_equals_the_papers_recipe_in_plain_mne(small, subject):
    raw = read_raw(small, subject).filter(0.5, 20, verbose="error")
    raw.interpolate_bads(verbose="error")
    events, codes = mne.events_from_annotations(raw, verbose="error")
    data = load(small, subject, bad_channels="interpolate")
    for segment, audio, eeg in zip(data.segments["segment"], data.X, data.y, strict=True):
        (start,) = events[events[:, 2] == codes[str(segment)], 0]
        expected = raw.get_data(NAMES, start)[:, ::5][:, : -(-len(audio) // 441)]
        assert_allclose(eeg, expected.T, atol=1e-12)
        assert_array_equal(audio, wavfile.read(small / f"stimuli/{segment}.wav")[1])
    assert data.info["bads"] == []


def test_neurons_and_repeats_hold_the_same_numbers(small):
    neurons = load(small, ["S26", "S01"])
    repeats = load(small, ["S26", "S01"], treat_subjects_as="repeats")
    for flat, stacked in zip(neurons.y, repeats.y, strict=True):
        assert stacked.shape == (2, len(flat), 61)
        assert_array_equal(flat, np.hstack(stacked))
    channels = neurons.channels
    assert channels["subject"].tolist() == ["S26"] * 61 + ["S01"] * 61
    assert channels["name"].tolist() == NAMES * 2
    assert channels.query("bad and subject == 'S01'")["name"].tolist() == S01_BADS
    assert_array_equal(np.isnan(neurons.y[1]), np.tile(channels["bad"], (len(neurons.y[1]), 1)))
    assert_allclose(channels.loc[0, ["x", "y", "z"]].astype(float), [0, 0.0371, 0.0875], atol=1e-4)
    assert (neurons.info["ch_names"], neurons.info["sfreq"]) == (NAMES, 100)
    assert neurons.info["bads"] == ["31", "60"]
    assert np.isnan(repeats.y[0][0]).all()
    assert neurons.segments["n_subjects"].tolist() == [1] + [2] * 11


def test_a_segment_that_nobody_has_is_left_out(small):
    data = load(small, ["S26", "S35"])
    assert data.segments["segment"].tolist() == list(range(2, 13))
    assert [set(record["events"]["Segment"]) for record in data.records] == [
        {number} for number in range(2, 13)
    ]
    assert len(data.words) == data.segments["n_words"].sum()
    with pytest.raises(ValueError, match="has any of segments"):
        load(small, "S26", segments=[1])


def test_the_real_stimuli(metadata):
    files = AliceFiles(metadata, metadata / WORD_TABLE, {12: metadata / "12.wav"}, {})
    records, rate = read_stimuli(files, [12])
    audio, words = records[12]["audio"], records[12]["events"]
    assert (rate, len(audio), np.abs(audio).max()) == (44100, 2_071_953, 14164)
    assert (len(words), words["IsLexical"].sum()) == (137, 60)


@pytest.mark.parametrize("sfreq", [64, 100, 128, 500])
def test_any_rate_samples_the_right_times_without_aliasing(copy, sfreq):
    raw = read_raw(copy)
    alias = np.sin(2 * np.pi * (sfreq - 7) * raw.times) if sfreq < 250 else 0
    raw[0, :] = np.sin(2 * np.pi * 7 * raw.times) + alias
    save_raw(raw, copy)
    data = load(copy, sfreq=sfreq, l_freq=None, h_freq=None, segments=[5])
    assert len(data.y[0]) == np.ceil(len(data.X[0]) * sfreq / 44100)
    times = round(onset_of(raw, 5) * 500) / 500 + np.arange(len(data.y[0])) / sfreq
    assert_allclose(data.y[0][:, 0], np.sin(2 * np.pi * 7 * times), atol=0.005)


@pytest.mark.parametrize("date", [None, 1e9])
@pytest.mark.parametrize("lead", [0.3, -0.04], ids=["before a mark", "through a mark"])
def test_a_cropped_file_stays_aligned(small, copy, lead, date):
    raw = read_raw(copy).set_meas_date(date)
    save_raw(raw.crop(onset_of(raw, 3) - lead, onset_of(raw, 5) + 0.5), copy)
    options = {"sfreq": 500, "l_freq": None, "h_freq": None, "bad_channels": "keep"}
    cropped, whole = load(copy, **options), load(small, segments=[3, 4, 5], **options)
    assert cropped.segments["segment"].tolist() == [3, 4, 5]
    whole.y[0][: 20 if lead < 0 else 0] = np.nan
    whole.y[2][251:] = np.nan
    assert_array_equal(np.vstack(cropped.y), np.vstack(whole.y))


def test_bad_spans_are_nan_and_do_not_leak_through_the_filter(small, copy):
    raw = read_raw(copy)
    start = round(onset_of(raw, 4) * 500)
    raw[:, start + 100 : start + 150] = 1e-2
    raw[0, start + 400 : start + 405] = np.nan
    raw.annotations.append(start / 500 + 0.2, 0.1, "BAD_jump")
    raw.annotations.append(start / 500 + 0.5, 0.05, "bad pop", ch_names=[["3"]])
    save_raw(raw.crop(tmin=0.5), copy)
    options = {"segments": [4], "bad_channels": "interpolate"}
    (masked,), (clean,) = load(copy, **options).y, load(small, **options).y
    expected = np.zeros(clean.shape, dtype=bool)
    expected[20:30] = expected[50:55, 2] = expected[80, 0] = True
    assert_array_equal(np.isnan(masked), expected)
    (bridged,) = load(copy, bad_spans="interpolate", **options).y
    assert np.abs(bridged - clean).max() < 5e-6
    assert_array_equal(bridged[~expected], masked[~expected])


def test_faulty_recordings_are_named(copy):
    raw = read_raw(copy)
    doubled = raw.copy()
    doubled.annotations.append(3.3, 0.1, "7")
    for faulty, message in [
        (doubled, "more than one annotation '7'"),
        (raw.copy().set_annotations(None), "no annotation '1' to '12'"),
        (raw.copy().drop_channels("29"), r"lacks the EEG channels \['29'\]"),
    ]:
        save_raw(faulty, copy)
        with pytest.raises(ValueError, match=message):
            load(copy)
    raw.annotations.onset[5] -= 0.5
    save_raw(raw, copy)
    with pytest.warns(UserWarning, match="segment 6 starts"):
        y = load(copy).y
    assert [n for n, trial in enumerate(y, 1) if np.isnan(trial).all()] == [5]


@pytest.mark.parametrize("name", ["eeg/S01/S01_alice-raw.fif", "stimuli/3.wav"])
@pytest.mark.parametrize("kept", [0.0002, 0.5])
def test_truncated_files_are_named(copy, name, kept):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(OSError, match=f"{name.split('/')[-1]}.*Delete the file"):
        load(copy)


def test_rescaled_audio_is_refused(copy):
    rate, audio = wavfile.read(copy / "stimuli/1.wav")
    wavfile.write(copy / "stimuli/1.wav", rate, audio / 2**15)
    with pytest.raises(ValueError, match="not mono 16-bit"):
        load(copy)


def test_the_split_bad_channel_of_s12_is_repaired(copy):
    raw = read_raw(copy)
    raw.info["bads"] = ["5", "9"]
    recording_path(copy, "S12").parent.mkdir()
    save_raw(raw, copy, "S12")
    with pytest.warns(UserWarning, match="'59'"):
        assert load(copy, "S12").info["bads"] == ["5", "9", "59"]

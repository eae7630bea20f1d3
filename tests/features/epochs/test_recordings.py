"""The steps that read a whole recording, against plain computations on the whole array."""

import pickle

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skstrf.exceptions import DataWarning
from skstrf.features import (
    BipolarReference,
    LaplacianReference,
    LineNoiseFilter,
    MultibandSpectrogram,
    RecordingScaler,
    ShaftMeanReference,
    cut_windows,
)
from skstrf.features.epochs import _continuous, _multiband
from tests.estimator_cases.epochs import ON_RECORDINGS

from . import plain

NAMES = ["A1", "B2", "A2", "A3", "B1"]


def recording(n_times, sfreq=2048, n_channels=5):
    rng = np.random.default_rng(0)
    hum = np.sin(2 * np.pi * 60 * np.arange(n_times) / sfreq) * rng.normal(0, 9, (n_channels, 1))
    x = rng.standard_normal((n_channels, n_times)) + hum + rng.normal(0, 20, (n_channels, 1))
    x[0, n_times // 2 :][:50] += 300
    return x.astype(np.float32)


def windows(x, starts, n_samples, sfreq=2048):
    return cut_windows(x, np.array(starts) / sfreq, n_samples / sfreq, sfreq=sfreq)


def cut(x, starts, n_samples):
    return np.array([x[:, start : start + n_samples] for start in starts])


@pytest.mark.parametrize("n_times", [102_400, 110_037])
def test_the_front_end_equals_mne_and_scipy(n_times, monkeypatch):
    x = recording(n_times)
    # Both ends, ties between two frames, and the artefact.
    starts = [n_times - 2048, 0, 32, 96, n_times // 2 - 999, 100_001, 96]
    wanted = plain.multiband(plain.filtered(plain.shaft_mean(x.astype(float), NAMES)), starts)
    steps = ShaftMeanReference(NAMES), LineNoiseFilter(2048, l_freq=0.5), MultibandSpectrogram(2048)
    found = make_pipeline(*steps).fit_transform(windows(x, starts, 2048))
    assert found.shape == (7, 5, 348) and found.max() == 20
    assert_allclose(found, wanted, atol=3e-4)
    monkeypatch.setattr(_continuous, "GROUP_BYTES", 300_000)
    monkeypatch.setattr(_multiband, "BLOCK_SAMPLES", 20_000)
    assert_allclose(
        make_pipeline(*steps).fit_transform(windows(x, starts, 2048)), wanted, atol=3e-4
    )


@settings(max_examples=20)
@given(
    st.integers(300, 400), st.integers(1, 40), st.integers(8, 65), st.integers(1, 4), st.booleans()
)
def test_any_frames_equal_scipys(n_times, hop, n_fft, decim, scale):
    x, starts = recording(n_times, n_channels=2), [0, 77, n_times - 50]
    bands = [(n_fft, range(1, 4), decim, 5), (16, range(2), 1, 5)]
    wanted = plain.multiband(x.astype(float), starts, 50, hop, bands, scale)
    edges = {"bands": [(1 / n_fft, 3 / n_fft), (0, 1 / 16)], "window": [n_fft, 16]}
    step = MultibandSpectrogram(1, **edges, hop=hop, decim=[decim, 1], clip=5, scale=scale)
    assert_allclose(step.transform(windows(x, starts, 50, 1)), wanted, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "freqs"),
    [({"line_freq": 50}, (50, 100, 150, 200)), ({"fmax": 60, "l_freq": 2}, (60,))],
)
def test_filtered_windows_are_windows_of_the_filtered_recording(options, freqs):
    x, starts = recording(130_000, 500, 11), [129_500, 0, 3, 60_000, 30_000]
    found = LineNoiseFilter(500, **options).fit_transform(windows(x, starts, 500, 500))
    wanted = cut(plain.filtered(x, 500, freqs, options.get("l_freq")), starts, 500)
    assert_allclose(found, wanted, atol=2e-4)
    assert_allclose(found[[3]], wanted[[3]], atol=2e-4)


@pytest.mark.parametrize("n_times", [110_000, 110_001])
def test_the_scaler_uses_the_whole_recording_and_cancels_its_gain(n_times, monkeypatch):
    monkeypatch.setattr(_continuous, "GROUP_BYTES", 1_000_000)
    x, starts = recording(n_times), [n_times // 2, 7]
    wanted = cut(np.clip(plain.robust(x.astype(float)), -8, 8), starts, 100)
    for gain in (1, np.float32([[1e-6], [1], [50], [2], [3]])):
        found = RecordingScaler(clip=8).fit_transform(windows(x * gain, starts, 100))
        assert_allclose(found, wanted, atol=1e-5)


def test_steps_chain_in_any_order_and_leave_the_recording_alone():
    x, starts = recording(9000, 500), [10, 8000]
    x.flags.writeable = False
    steps = [RecordingScaler(), BipolarReference(NAMES), LineNoiseFilter(500, fmax=60)]
    found = make_pipeline(*steps).fit_transform(windows(x, starts, 300, 500))
    z = plain.robust(x.astype(float))
    wanted = plain.filtered(z[[0, 2, 4]] - z[[2, 3, 1]], 500, (60,), None)
    assert found.shape == (2, 3, 300)
    assert_allclose(pickle.loads(pickle.dumps(found)), cut(wanted, starts, 300), atol=1e-4)


@pytest.mark.parametrize("preload", [True, False])
def test_a_raw_gives_the_windows_of_its_array(tmp_path, preload):
    x, path = recording(3000, 500), tmp_path / "a_raw.fif"
    info = mne.create_info(NAMES, 500, "seeg")
    mne.io.RawArray(x, info, first_samp=700, verbose="error").save(path, verbose="error")
    raw = mne.io.read_raw(path, preload=preload, verbose="error")
    assert_array_equal(cut_windows(raw, [5.0, 0.1], 1), cut(x, [2500, 50], 500))
    with pytest.raises(ValueError, match="the Raw is at 500 Hz"):
        cut_windows(raw, [0], 1, sfreq=250)


@pytest.mark.parametrize(
    ("shape", "onsets", "sfreq", "message"),
    [
        ((2, 100), [9.5], 10, r"\[9.5\] s do not lie within the recording, which lasts 10 s"),
        ((2, 100), [-0.1, np.nan], 10, r"\[-0.1, nan\]"),
        ((2, 100), [[1, 0, 2]], 10, "one time per window"),
        ((2, 100), [0], None, "sfreq"),
        ((100, 2), [0], 10, "time last"),
    ],
)
def test_impossible_windows_are_refused(shape, onsets, sfreq, message):
    with pytest.raises(ValueError, match=message):
        cut_windows(np.zeros(shape), onsets, 1, sfreq=sfreq)


@pytest.mark.parametrize("step", [case.estimator for case in ON_RECORDINGS], ids=repr)
def test_cut_epochs_and_gaps_are_refused(step):
    x = recording(5000, 512)
    X = windows(x, [0, 100], 512, 512)
    for epochs in (np.asarray(X), X.map(np.abs)):
        with pytest.raises(ValueError, match=r"needs the whole recording.*cut_windows"):
            clone(step).fit(epochs)
    with pytest.raises(ValueError, match="fitted on 5"):
        clone(step).fit(X).transform(windows(x[:3], [0], 512, 512))
    x[1, 1000] = np.nan
    with pytest.raises(ValueError, match="holds NaN"):
        np.asarray(step.transform(X))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (LineNoiseFilter(100), "below half of sfreq"),
        (LineNoiseFilter(2048), "lasts 6.6 s, but the recording only 2.4 s"),
        (RecordingScaler(clip=0), "clip must be"),
        (MultibandSpectrogram(256), r"\(64, 160\) Hz must"),
        (MultibandSpectrogram(512, bands=[(4, 8)]), "set window, decim and clip too"),
        (MultibandSpectrogram(512, bands=(4, 8)), "pairs"),
        (MultibandSpectrogram(512, hop=64), "to a whole epoch"),
        (MultibandSpectrogram(512, window=128), "window is in seconds"),
        (BipolarReference(["A1", "A3", "B2", "C1", "REF"]), "no bipolar pair"),
    ],
)
def test_bad_parameters_are_refused(step, message):
    with pytest.raises(ValueError, match=message):
        step.fit_transform(windows(recording(5000), [0], 512))


def test_flat_channels_become_zero_and_change_no_other():
    x = recording(20_000, 512)
    pipeline = make_pipeline(LineNoiseFilter(512, l_freq=1), MultibandSpectrogram(512))
    wanted = pipeline.fit_transform(windows(x, [19_000], 512, 512))
    x[1] = 7
    found = pipeline.fit_transform(windows(x, [19_000], 512, 512))
    assert not found[:, 1].any()
    assert_allclose(np.delete(found, 1, 1), np.delete(wanted, 1, 1), atol=1e-3)
    x[2, :15_000] = 0
    with pytest.warns(DataWarning, match="flat in more than half"):
        assert not RecordingScaler().transform(windows(x, [19_000], 512, 512))[:, 1:3].any()


def test_a_weak_channel_keeps_its_precision_beside_a_strong_one():
    x = recording(20_000, 512, 2) * np.float32([[1], [1e-6]])
    found = LineNoiseFilter(512, fmax=60).transform(windows(x, [5000], 512, 512))
    wanted = cut(plain.filtered(x, 512, (60,), None), [5000], 512)
    assert_allclose(found[:, 1], wanted[:, 1], atol=1e-10)


@given(
    st.lists(st.tuples(st.sampled_from(["A", "T1b", "s/A"]), st.integers(8, 12)), unique=True),
    st.sets(st.integers(0, 14)),
)
def test_references_equal_plain_loops(contacts, absent):
    contacts = [*contacts, ("Z", 1), ("Z", 2)]
    names = [f"{probe}{number}" for probe, number in contacts]
    x = np.random.default_rng(0).standard_normal((len(names), 3))
    x[[k for k in absent if k < len(names)]] = np.nan
    by_contact = dict(zip(contacts, x, strict=True))
    mean_removed, differences = [], []
    for (probe, number), row in by_contact.items():
        shaft = [v for (p, _), v in by_contact.items() if p == probe and not np.isnan(v[0])]
        mean_removed.append(row - np.mean(shaft, axis=0) if len(shaft) > 1 else row)
        if (probe, number + 1) in by_contact:
            differences.append(row - by_contact[probe, number + 1])
    assert_allclose(ShaftMeanReference(names).fit_transform(x[None])[0], mean_removed, atol=1e-12)
    assert_allclose(BipolarReference(names).fit_transform(x[None])[0], differences)


def test_a_laplacian_may_come_before_the_filter():
    x, step = recording(9000, 500), LaplacianReference(NAMES)
    found = make_pipeline(step, LineNoiseFilter(500, fmax=60)).fit_transform(
        windows(x, [4000], 500, 500)
    )
    wanted = plain.filtered(step.transform(x[None])[0], 500, (60,), None)
    assert_allclose(found, cut(wanted, [4000], 500), atol=2e-4)

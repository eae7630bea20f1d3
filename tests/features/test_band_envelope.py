import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skstrf import RidgeTRF
from skstrf.features import BandEnvelope

NOISE = np.random.default_rng(0).standard_normal((6000, 2))


def tone(frequency, n_times=4000):
    return np.sin(2 * np.pi * frequency * np.arange(n_times) / 1000)


@pytest.mark.parametrize("band", [(70, 150), (8, 13)])
def test_it_equals_mnes_envelope(band):
    # MNE joins the end to the start, so let both be silent.
    signal = np.pad(NOISE, [(2000, 2000), (0, 0)])
    raw = mne.io.RawArray(signal.T.copy(), mne.create_info(2, 1000, "ecog"), verbose="error")
    wanted = raw.filter(*band, verbose="error").apply_hilbert(envelope=True).get_data().T
    found = BandEnvelope(1000, band=band).fit_transform(signal)
    assert_allclose(found, wanted, atol=1e-3 * wanted.mean())
    frames = BandEnvelope(1000, 100, band=band, compression="log", n_jobs=2).fit_transform(signal)
    assert_allclose(frames, np.log(found.reshape(-1, 10, 2).mean(axis=1)))


def test_a_steady_tone_gives_its_amplitude_to_the_very_ends():
    (envelope,) = BandEnvelope(1000, 100).fit_transform([3 * tone(100, 4001) + 1e6])
    assert_allclose(envelope, 3, rtol=0.02)


def test_a_trf_finds_the_latency_of_modulated_high_gamma():
    rng = np.random.default_rng(0)
    x = rng.random((3000, 1))
    gain = np.repeat(np.roll(x, 12), 10)[:, None]
    y = BandEnvelope(1000, 100).fit_transform(gain * rng.standard_normal(gain.shape))
    trf = RidgeTRF(0, 0.3, 100).fit(x, y)
    assert trf.times_[trf.coef_.argmax()] == pytest.approx(0.12)


def test_subbands_let_weak_high_frequencies_count():
    noise = np.random.default_rng(0).standard_normal(4000)
    trials = [noise + 30 * tone(75) + amplitude * tone(143) for amplitude in (1, 4)]
    ratios = []
    for n_subbands in (1, 8):
        weak, strong = BandEnvelope(1000, n_subbands=n_subbands).fit_transform(trials)
        ratios.append(strong.mean() / weak.mean())
    assert ratios[0] < 1.01
    assert ratios[1] > 4 ** (1 / 8)


@settings(max_examples=15)
@given(st.integers(200, 5000), st.integers(1, 500))
def test_a_gap_divides_one_channel_into_trials(start, length):
    signal = NOISE.copy()
    signal[start : start + length, 0] = np.nan
    envelope = BandEnvelope(1000).fit(NOISE)
    found = envelope.transform(signal)
    before, after = envelope.transform([NOISE[:start], NOISE[start + length :]])
    assert_allclose(found[:, 0], np.r_[before[:, 0], [np.nan] * length, after[:, 0]])
    assert_allclose(found[:, 1], envelope.transform(NOISE)[:, 1], atol=1e-12)
    frames = BandEnvelope(1000, 100).fit_transform(signal)
    assert_allclose(frames, found.reshape(-1, 10, 2).mean(axis=1))


def test_what_is_too_short_or_flat_is_not_measured():
    signal = np.column_stack([NOISE[:, 0], np.full(6000, 7.0), np.full(6000, np.nan)])
    signal[[1000, 1050], 0] = np.nan
    found = BandEnvelope(1000, compression="log").fit_transform(signal.astype(np.float32))
    assert found.dtype == np.float32
    assert np.flatnonzero(np.isnan(found[:, 0])).tolist() == list(range(1000, 1051))
    assert np.isnan(found[:, 1:]).all()
    with pytest.raises(ValueError, match="shorter than the filter"):
        BandEnvelope(1000, band=(4, 8)).fit_transform(NOISE[:1000])


def test_named_bands_name_the_columns():
    table = pd.DataFrame({"A1": 2 * tone(10), "A2": 5 * tone(100)})
    envelope = BandEnvelope(1000, 64, band={"alpha": (8, 13), "gamma": (70, 150)})
    found = envelope.set_output(transform="pandas").fit_transform(table)
    assert len(found) == 256
    wanted = {"alpha_A1": 2, "alpha_A2": 0, "gamma_A1": 0, "gamma_A2": 5}
    assert found.median().to_dict() == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize("band", [(70, 150), (30, 20), (0, 4), "gamma", [(4, 8), (8, 13)], {}])
def test_an_impossible_band_is_refused(band):
    with pytest.raises(ValueError, match=r"half the sampling rate \(50 Hz\)"):
        BandEnvelope(100, band=band).fit(NOISE)

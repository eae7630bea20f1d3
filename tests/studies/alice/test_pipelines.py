import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.datasets import fetch_alice
from skstrf.features import EventImpulses, GammatoneSpectrogram, TrialScaler, TrialUnion
from skstrf.metrics import signal_power
from tests.datasets.alice.standin import ENVELOPE_LATENCY


@pytest.fixture(scope="module")
def data(small):
    return fetch_alice("S01", data_home=small, download=False)


def gammatone(data, n_bands):
    return GammatoneSpectrogram(data.audio_sfreq, data.sfreq, n_bands=n_bands, n_filters=8)


def test_audio_and_eeg_go_straight_into_a_cached_pipeline(data, tmp_path):
    steps = gammatone(data, 2), TrialScaler(), RidgeTRFCV(0, 0.2, data.sfreq)
    plain = cross_val_score(make_pipeline(*steps), data.X, data.y)
    assert plain.min() > 0.3
    for _ in range(2):
        cached = cross_val_score(make_pipeline(*steps, memory=str(tmp_path)), data.X, data.y)
        np.testing.assert_array_equal(cached, plain)
    assert list(tmp_path.rglob("output.pkl"))


def test_records_combine_sound_and_words(data):
    union = TrialUnion(
        [("sound", gammatone(data, 1), "audio"), ("words", EventImpulses(data.sfreq), None)]
    )
    model = make_pipeline(union, TrialScaler(), RidgeTRF(0, 0.2, data.sfreq, alpha=100))
    assert cross_val_score(model, data.records, data.y, cv=3).min() > 0.3
    trf = model.fit(data.records, data.y)[-1]
    assert trf.coef_.shape == (61, 2, 21)
    assert trf.times_[trf.coef_[0, 0].argmax()] == pytest.approx(ENVELOPE_LATENCY, abs=0.011)


def test_repeats_give_the_power_that_subjects_share(small):
    data = fetch_alice([1, 26, 35], treat_subjects_as="repeats", data_home=small, download=False)
    # The simulated response has a standard deviation of 1 microvolt at channel "1".
    assert 1e12 * signal_power(data.y)[0] == pytest.approx(1, abs=0.15)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.features import EventImpulses, GammatoneSpectrogram, TrialScaler, TrialUnion


def spectrogram():
    return GammatoneSpectrogram(4000, 100, n_filters=8, n_bands=2)


@pytest.fixture(scope="module")
def listening():
    """Simulated trials: channel 0 follows the low band by 30 ms, channel 1 words by 80 ms."""
    rng, records, y = np.random.default_rng(0), [], []
    for n in rng.integers(9000, 12000, 10):
        level = np.repeat(np.exp(rng.normal(5, 1, n // 80 + 1)), 80)[:n]
        audio = (level * rng.normal(size=n)).astype(np.int16)
        onsets = rng.choice(200, 20, replace=False)
        events = pd.DataFrame({"onset": onsets / 100})
        records.append({"audio": audio, "events": events, "duration": n / 4000})
        low = spectrogram().fit_transform([audio])[0][:, 0]
        response = 0.2 * rng.normal(size=(len(low), 2))
        response[3:, 0] += (low[:-3] - 14) / 3
        response[onsets + 8, 1] += 3
        y.append(response)
    return records, y


def test_waveforms_to_cross_validated_scores_with_and_without_a_cache(
    listening, tmp_path, monkeypatch
):
    records, y = listening
    X, y = [record["audio"] for record in records], [trial[:, 0] for trial in y]
    steps = (spectrogram(), TrialScaler(), RidgeTRFCV(0, 0.1, 100))
    scores = cross_val_score(make_pipeline(*steps), X, y)
    assert scores.min() > 0.9

    calls, frames = [], GammatoneSpectrogram._frames
    monkeypatch.setattr(GammatoneSpectrogram, "_frames", lambda *a: calls.append(1) or frames(*a))
    cached = make_pipeline(*steps, memory=str(tmp_path))
    for n_transformed in (5 * 10, 5 * 2):
        calls.clear()
        assert_allclose(cross_val_score(cached, X, y), scores, atol=1e-12)
        assert len(calls) == n_transformed


def test_sound_and_words_combine_in_one_pipeline(listening):
    union = TrialUnion([("sound", spectrogram(), "audio"), ("words", EventImpulses(100), None)])
    model = make_pipeline(union, TrialScaler(), RidgeTRF(0, 0.1, 100))
    assert cross_val_score(model, *listening, cv=2).min() > 0.9
    trf = model.fit(*listening)[-1]
    assert trf.times_[trf.coef_[0, 0].argmax()] == pytest.approx(0.03)
    assert trf.times_[trf.coef_[1, 2].argmax()] == pytest.approx(0.08)

"""The same numbers as MNE, mTRFpy and the reference fits of real recordings."""

import numpy as np
import pytest
from mne.decoding import ReceptiveField
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_predict

from skstrf import RidgeTRF, as_trials
from skstrf.datasets import load_flicker_eeg
from skstrf.metrics import corrcoef, normalized_corrcoef
from tests.trf import plain


@pytest.mark.parametrize(("tmin", "tmax"), [(-0.1, 0.4), (-0.25, -0.05), (0.05, 0.2)])
@pytest.mark.parametrize("penalty", ["ridge", "smoothness"])
def test_weights_and_predictions_equal_mne(tmin, tmax, penalty):
    from mne.decoding import TimeDelayingRidge

    X, y = (np.stack(trials) for trials in plain.random_trials([200] * 3))
    kind = "ridge" if penalty == "ridge" else ["laplacian", "ridge"]
    solver = TimeDelayingRidge(tmin, tmax, 64, alpha=5, reg_type=kind, fit_intercept=False)
    peer = ReceptiveField(tmin, tmax, 64, estimator=solver).fit(X.swapaxes(0, 1), y.swapaxes(0, 1))
    ours = RidgeTRF(tmin, tmax, 64, alpha=5, penalty=penalty, fit_intercept=False, padding="zero")
    assert_allclose(ours.fit(X, y).coef_, peer.coef_, atol=1e-10)
    if tmin < 0 < tmax:
        assert_allclose(ours.predict(X), peer.predict(X.swapaxes(0, 1)).swapaxes(0, 1), atol=1e-9)


@pytest.mark.parametrize("direction", [1, -1])
def test_weights_equal_mtrfpy(direction):
    stimulus, response = plain.random_trials([200, 150, 170])
    peer = pytest.importorskip("mtrf.model").TRF(direction=direction)
    peer.train(stimulus, response, 64, -0.1, 0.4, 0.2)
    first, last = np.sort(direction * np.array([np.floor(-0.1 * 64), np.ceil(0.4 * 64)])) / 64
    ours = RidgeTRF(first, last, 64, alpha=0.2 * 64 * 3, padding="zero")
    ours.fit(*(stimulus, response)[::direction])
    assert_allclose(ours.coef_, peer.weights.transpose(2, 0, 1) / 64, atol=1e-10)
    assert_allclose(ours.intercept_, np.ravel(peer.bias) / 64, atol=1e-10)


def predict_blocks(model, X, y):
    """Hold out five blocks of time in all trials at once, as rows of the whole lag matrix."""
    predicted = np.empty(y.shape)
    for block in np.split(np.arange(y.shape[1]), 5):
        hidden = y.astype(float)
        hidden[:, block] = np.nan
        predicted[:, block] = model.fit(X, hidden).predict(X)[:, block]
    return predicted


def speech(test_data, listener):
    stored = np.load(test_data / f"trf/dtu_speech_{listener}.npz")
    envelope = (stored["envelope"] - stored["envelope"].mean()) / stored["envelope"].std()
    return np.tile(envelope[:, None], (10, 1, 1)), stored["eeg"], stored["ch_names"]


@pytest.mark.parametrize(
    ("listener", "by_block", "best", "by_trial", "schoppe", "backward"),
    [
        ("s07", [0.0598, 0.1306], "FC6", [0.0604, 0.1311], 0.463, 0.267),
        ("s13", [0.0188, 0.0604], "Iz", [0.0173, 0.0568], 0.165, 0.162),
    ],
)
def test_speech_eeg_gives_the_reference_scores(
    test_data, listener, by_block, best, by_trial, schoppe, backward
):
    X, y, names = speech(test_data, listener)
    model = RidgeTRF(0, 0.5, 64, alpha=1000, padding="zero")
    predicted = predict_blocks(model, X, y)
    r = corrcoef(y, predicted)
    assert_allclose([r.mean(), r.max()], by_block, atol=5e-5)
    assert names[r.argmax()] == best
    normalized = normalized_corrcoef(y, predicted[0], level=1)
    assert np.nanmean(normalized) == pytest.approx(schoppe, abs=5e-4)
    r = corrcoef(y, cross_val_predict(model, X, y, cv=10))
    assert_allclose([r.mean(), r.max()], by_trial, atol=5e-5)
    eeg = (y - y.mean(axis=1, keepdims=True)) / y.std(axis=1, keepdims=True)
    decoder = RidgeTRF(-0.25, 0, 64, alpha=1e4, padding="zero", fit_intercept=False)
    assert corrcoef(X, predict_blocks(decoder, eeg, X))[0] == pytest.approx(backward, abs=5e-4)


def test_cutting_blocks_into_trials_changes_the_speech_score_little(test_data):
    X, y = as_trials(*speech(test_data, "s07")[:2], n_blocks=5)
    folds = [np.split(np.argsort(np.arange(50) % 5 == k), [40]) for k in range(5)]
    predicted = cross_val_predict(RidgeTRF(0, 0.5, 64, alpha=1000), X, y, cv=folds)
    assert corrcoef(y, predicted).mean() == pytest.approx(0.0598, abs=0.003)


def test_spikes_give_the_reference_scores(test_data):
    stored = np.load(test_data / "trf/grasshopper_receptor.npz")
    for x, y, expected in zip(stored["stimulus"], stored["spikes"], [0.346, 0.342], strict=True):
        X, y = ((x - x.mean()) / x.std())[None, :, None], y[None, :, None]
        model = RidgeTRF(0, 0.02, 1000, alpha=10, padding="zero")
        assert corrcoef(y, predict_blocks(model, X, y))[0] == pytest.approx(expected, abs=5e-4)


def test_the_shipped_flicker_eeg_gives_the_reference_scores():
    data = load_flicker_eeg()
    folds = [np.split(np.argsort(data.groups % 5 == k), [16]) for k in range(5)]
    model = RidgeTRF(0, 0.3, data.sfreq, alpha=100, padding="zero")
    r = corrcoef(data.y, cross_val_predict(model, data.X, data.y, cv=folds))
    assert_allclose([r.mean(), r[data.ch_names.index("Oz")]], [0.129, 0.284], atol=5e-4)

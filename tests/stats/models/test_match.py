import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from skstrf import LaggedCCA, RidgeTRF, as_trials
from skstrf.exceptions import LeakageWarning
from skstrf.features import TrialScaler
from skstrf.stats import decode_attention, match_mismatch
from skstrf.stats._models import match as _match

from ..simulations import DECODER, ENCODER, SFREQ, coloured, eeg_noise, most_allowed, respond
from ..simulations_models import no_match

CCA = LaggedCCA(-0.1, 0, SFREQ, n_components=3, stimulus_tmin=-0.04, stimulus_tmax=0.04)
QUICK = {"cv": 2, "n_permutations": 0}


@pytest.fixture(scope="module")
def listener():
    rng = np.random.default_rng(0)
    speech, other = coloured(rng, 2, 4, 500, 1)
    return 0.2 * respond(speech) + eeg_noise(rng, 4, 500, 3), speech, other


def plain_wins(recording, stimulus, weights, size, step):
    starts = [
        k
        for k in range(0, len(stimulus) - size + 1, step)
        if np.isfinite(stimulus[k : k + size]).all()
    ]

    def r(i, j):
        pairs = zip(recording[i : i + size].T, stimulus[j : j + size].T, strict=True)
        return np.nan_to_num([np.corrcoef(a, b)[0, 1] for a, b in pairs]) @ weights

    wins = [[r(i, i) > r(i, j) for j in starts if abs(i - j) >= size] for i in starts]
    return [np.mean(own) for own in wins if own]


@given(st.integers(3, 40), st.integers(4, 9), st.integers(0, 59))
def test_wins_equal_a_plain_loop(size, step, lost):
    recording, stimulus = np.random.default_rng(size).standard_normal((2, 60, 2)) * 1e-6 + 1e-3
    stimulus[lost, 1] = recording[59 - lost, 0] = np.nan
    arguments = recording, stimulus, np.array([0.3, 0.1]), size, step
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_match, "_WINDOWS_AT_ONCE", 4)
        assert_allclose(_match.window_wins(*arguments), plain_wins(*arguments))


@pytest.mark.parametrize("model", [ENCODER, DECODER, CCA])
def test_accuracy_equals_a_plain_cross_validation(listener, model):
    eeg, speech, _ = listener
    X, y = (speech, eeg) if model is ENCODER else (eeg, speech)
    wins = []
    for train, test in KFold(2).split(X):
        fitted = clone(model).fit(X[train], y[train])
        if model is CCA:
            pairs, weights = fitted.transform(X[test], y[test]), fitted.correlations_**2
        else:
            pairs, weights = (fitted.predict(X[test]), y[test]), np.ones(y.shape[2])
        for pair in zip(*pairs[:: -1 if model is ENCODER else 1], strict=True):
            wins += plain_wins(*pair, weights, 100, 50)
    table = match_mismatch(model, X, y, windows=[2], overlap=0.5, **QUICK)
    assert table.loc[0, ["n_windows", "accuracy"]].tolist() == pytest.approx([36, np.mean(wins)])


def test_accuracy_rises_with_the_window_and_is_significant(listener):
    model = make_pipeline(TrialScaler(), CCA)
    table = match_mismatch(
        model, *listener[:2], windows=[0.2, 1, 2, 10], cv=2, n_permutations=19, random_state=0
    )
    assert table.n_windows.tolist() == [200, 40, 20, 0] and table.iloc[3].isna().sum() == 3
    table = table[:3]
    assert table.accuracy.is_monotonic_increasing and (table.pvalue == 0.05).all()
    assert ((table.chance < table.threshold) & (table.threshold < table.accuracy)).all()


def test_an_unrelated_recording_is_rarely_significant():
    found = [no_match(np.random.default_rng(seed))["shifts"] for seed in range(8)]
    assert sum(found) <= most_allowed(8)


def test_a_stimulus_that_repeats_itself_ties(listener):
    speech = np.tile(listener[1][:, :50], (1, 10, 1))
    assert match_mismatch(DECODER, respond(speech), speech, windows=1, **QUICK).accuracy[0] == 0.5


def test_unmeasured_channels_change_nothing(listener):
    eeg, speech, _ = listener
    padded = np.concatenate([eeg, np.full((4, 500, 2), [np.nan, 1])], axis=2)
    assert_frame_equal(*(match_mismatch(ENCODER, speech, y, **QUICK) for y in (eeg, padded)))


def test_one_recording_and_one_stimulus_are_cut_in_time(listener):
    eeg, speech = (part.reshape(2000, -1) for part in listener[:2])
    expected = match_mismatch(DECODER, *as_trials(eeg, speech, n_blocks=2), **QUICK)
    assert_frame_equal(match_mismatch(DECODER, eeg, speech, **QUICK), expected)
    with pytest.warns(LeakageWarning, match="n_blocks"):
        match_mismatch(DECODER, listener[0], listener[1][[0] * 4], **QUICK | {"cv": KFold(2)})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cut = match_mismatch(DECODER, listener[0], listener[1][[0] * 4], n_blocks=2, **QUICK)
        assert_frame_equal(match_mismatch(DECODER, listener[0], listener[1][[0] * 4], **QUICK), cut)


def test_attention_is_decoded_by_cca(listener):
    table = decode_attention(CCA, *listener, windows=2, **QUICK)
    correct = []
    for train, test in KFold(2).split(listener[0]):
        model = clone(CCA).fit(listener[0][train], listener[1][train])
        u = model.transform(listener[0][test]).reshape(10, 100, 3)
        streams = [model.transform_stimulus(s[test]).reshape(u.shape) for s in listener[1:]]
        r = [
            [np.diag(np.corrcoef(a.T, b.T), 3) for a, b in zip(u, v, strict=True)] for v in streams
        ]
        correct += list(np.greater(*(r @ model.correlations_**2)))
    assert table.accuracy[0] == pytest.approx(np.mean(correct)) and table.accuracy[0] > 0.8
    held_out = (part[test] for part in listener)
    prefit = decode_attention(model, *held_out, windows=2, cv="prefit", n_permutations=0)
    assert prefit.accuracy[0] == pytest.approx(np.mean(correct[10:]))


def test_cca_beats_a_decoder_on_real_listeners(test_data):
    with np.load(test_data / "trf" / "dtu_speech_s07.npz") as data:
        eeg, speech = data["eeg"], [data["envelope"]] * 10
    decoder = make_pipeline(TrialScaler(), RidgeTRF(-0.25, 0, 64, alpha=1e4))
    ridge, cca = (
        match_mismatch(model, eeg, speech, windows=2, n_blocks=5, n_permutations=0).accuracy[0]
        for model in (decoder, LaggedCCA(-0.25, 0, 64))
    )
    assert cca > ridge + 0.02 > 0.7


def test_bad_input_is_named(listener):
    eeg, speech, _ = listener
    with pytest.raises(ValueError, match=r"No window has an impostor.*10 s"):
        match_mismatch(DECODER, eeg, speech, windows=[6, 500], **QUICK)
    with pytest.raises(ValueError, match="one recording"):
        match_mismatch(DECODER, eeg[0], speech[0], cv=KFold(2))
    with pytest.raises(ValueError, match="lags are negative"):
        match_mismatch(ENCODER, eeg, speech, stimulus_in="y", **QUICK)
    with pytest.raises(ValueError, match="X follows y"):
        match_mismatch(ENCODER, eeg, speech, **QUICK)

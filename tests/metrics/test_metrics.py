import pickle
import warnings
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

from skstrf import RidgeTRF
from skstrf.datasets import make_trf
from skstrf.metrics import (
    corrcoef,
    fve,
    make_trf_scorer,
    normalized_corrcoef,
    proportion_explained,
    signal_power,
)
from tests.trf import plain


@given(
    lengths=st.lists(st.integers(20, 60), min_size=1, max_size=3),
    unit=st.sampled_from([1e-15, 1, 1e9]),
    seed=st.integers(0, 100),
)
def test_scores_equal_their_definitions_in_any_unit(lengths, unit, seed):
    pred, true = plain.random_trials(lengths, n_features=3, seed=seed)
    true = plain.punch_holes(true, 2, 5, seed)
    scaled = [[trial * unit for trial in trials] for trials in (true, pred)]
    scores = [corrcoef(*scaled), fve(*scaled), proportion_explained(*scaled, error="l1")]
    assert_allclose(proportion_explained(*scaled), scores[1], atol=1e-12)
    for channel, (y, p) in enumerate(zip(np.vstack(true).T, np.vstack(pred).T, strict=True)):
        y, p = y[~np.isnan(y)], p[~np.isnan(y)]
        l1 = 1 - np.abs(y - p).sum() / np.abs(y - y.mean()).sum()
        assert_allclose(np.array(scores)[:, channel], [np.corrcoef(y, p)[0, 1], r2_score(y, p), l1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_flat_responses_score_nan_and_flat_predictions_zero(dtype):
    varying, flat = np.sin(np.arange(100_000)), np.full(100_000, 0.1)
    true = np.column_stack([flat, flat * np.nan, varying, varying + 1e3]).astype(dtype)
    pred = np.column_stack([varying, varying, flat, varying]).astype(dtype)
    assert_allclose(corrcoef(true, pred), [np.nan, np.nan, 0, 1], atol=1e-7)
    for error in ("l1", "l2"):
        assert np.isnan(proportion_explained(true, pred, error=error)).tolist() == [1, 1, 0, 0]


def test_mismatched_arguments_are_refused():
    y = np.arange(40.0).reshape(20, 2)
    with pytest.raises(ValueError, match="2 channels but y_pred has 1"):
        corrcoef(y, y[:, 0])
    with pytest.raises(ValueError, match="20 samples in y_true and 19"):
        corrcoef(y, y[1:])
    with pytest.raises(ValueError, match="Nothing was measured"):
        corrcoef(y * np.nan, y)
    with pytest.raises(ValueError, match="infinite"):
        corrcoef(y, y + np.inf)
    with pytest.warns(UserWarning, match="If its rows are trials"):
        corrcoef(*[np.arange(100.0).reshape(2, 50)] * 2)
    with warnings.catch_warnings(action="error"):
        assert corrcoef(*[np.arange(2e5).reshape(100, 2000)] * 2).shape == (2000,)  # many voxels
    for metric in signal_power, lambda trials: normalized_corrcoef(trials, trials):
        with pytest.raises(ValueError, match="at least 2 repeats"):
            metric([y, y])


def repeats(n_repeats, n_times, seed=0):
    """Return responses with a signal of variance 1 in noise of variance 4, and that signal."""
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((n_times, 2))
    return signal + 2 * rng.standard_normal((n_repeats, n_times, 2)), signal


def test_ceilings_equal_their_formulas_on_complete_data():
    (y, signal), (short, _) = repeats(4, 300), repeats(3, 100, seed=1)

    def power(r):
        return (len(r) * r.mean(0).var(0, ddof=1) - r.var(1, ddof=1).mean(0)) / (len(r) - 1)

    assert_allclose(signal_power(y), power(y))
    assert_allclose(signal_power([y, short]), (3 * power(y) + power(short)) / 4)
    covariance = [np.cov(y.mean(0)[:, c], signal[:, c])[0, 1] for c in range(2)]
    expected = covariance / np.sqrt(signal.var(0, ddof=1) * power(y))
    assert_allclose(normalized_corrcoef(y, signal), expected)
    assert_allclose(normalized_corrcoef([y * 1e-9], [signal * 1e-9]), expected)
    halves = [np.isin(range(4), half) for half in combinations(range(4), 2)]
    rho = np.mean([corrcoef(y[half].mean(0), y[~half].mean(0)) for half in halves], axis=0)
    expected = corrcoef(y, signal) / np.sqrt(2 * rho / (1 + rho))
    assert_allclose(normalized_corrcoef(y, signal, method="hsu"), expected)


@pytest.mark.parametrize("method", ["schoppe", "hsu"])
@pytest.mark.parametrize("n_repeats", [3, 33])
def test_the_true_signal_scores_one_despite_gaps_and_offsets(method, n_repeats):
    n_times = 60_000 // n_repeats
    (first, a), (second, b) = repeats(n_repeats, n_times), repeats(n_repeats, n_times, seed=1)
    first[0, 100:400] = first[1, 300:350, 0] = second[2, :, 1] = np.nan
    scores = normalized_corrcoef([first, second + 9], [a, b + 9], method=method)
    assert_allclose(scores, 1, atol=0.03)
    assert_allclose(signal_power([first, second + 9]), 1, atol=0.08)


@pytest.mark.parametrize("method", ["schoppe", "hsu"])
def test_channels_without_a_ceiling_are_nan_and_a_flat_prediction_is_zero(method):
    y, signal = repeats(2, 400)
    opposed = np.stack([signal[:, :1], -0.5 * signal[:, :1]])
    y = np.concatenate([y, opposed, opposed * np.nan, opposed * 0 + 0.1], axis=2)
    scores = normalized_corrcoef(y, signal[:, [0, 1, 0, 0, 0]] * [1, 0, 1, 1, 1], method=method)
    assert scores[0] > 0.7 and scores[1] == 0 and np.isnan(scores[2:]).all()


def test_scorers_understand_trials_repeats_and_channels():
    data, model = make_trf(n_trials=4, n_repeats=3, random_state=0), RidgeTRF(0, 0.4, 100)
    own = cross_val_score(model, data.X, data.y, cv=2)
    assert_allclose(cross_val_score(model, data.X, data.y, cv=2, scoring=make_trf_scorer()), own)
    scorer = pickle.loads(pickle.dumps(make_trf_scorer("normalized_corrcoef", channels=[1, 2])))
    expected = normalized_corrcoef(data.y, model.fit(data.X, data.y).predict(data.X))[1:3].mean()
    assert scorer(model, data.X, data.y) == pytest.approx(expected)
    X, y = np.stack(data.X), np.stack(data.y)[:, 0, :, 0]
    assert make_trf_scorer()(model.fit(X, y), X, y) == pytest.approx(model.score(X, y))
    with pytest.raises(TypeError, match="eror"):
        make_trf_scorer("proportion_explained", eror="l1")

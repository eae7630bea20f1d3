import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, as_trials
from skstrf._inputs import same_stimulus
from skstrf.datasets import load_flicker_eeg
from skstrf.exceptions import InferenceWarning
from skstrf.features import Envelope, TrialScaler, TrialUnion
from skstrf.metrics import normalized_corrcoef
from skstrf.stats import permutation_test
from skstrf.stats._models.pairings import draw_derangements, draw_shifts

from ..simulations import DECODER, ENCODER, SFREQ, PlainTRF, coloured, most_allowed, respond
from ..simulations_models import drifting

QUICK = {"cv": 2, "n_permutations": 19, "random_state": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("method", ["shift", "mismatch"])
def test_null_under_a_strong_signal(rng, method):
    X = [coloured(rng, n, 1) for n in (400, 380, 420, 400, 390, 410)]
    y = [respond(x) * [3, 3, 0, 0] + coloured(rng, len(x), 4) * [1, 1, 1, 0] for x in X]
    y[0][10:30, 1] = np.nan
    copies = [trial.copy() for trial in X + y]
    for trial in X + y:
        trial.flags.writeable = False
    result = permutation_test(ENCODER, X, y, method=method, **QUICK)
    assert result.null_distribution.shape == (19, 4)
    assert (result.statistic[:2] > 0.95).all() and result.null_distribution[:, :3].max() < 0.25
    assert_allclose(result.null_distribution[:, :3].mean(axis=0), 0, atol=0.04)
    assert result.significant.tolist() == [True, True, False, False]
    assert np.isnan(result.pvalue[3]) and result.mean_pvalue == 0.05
    for trial, copy in zip(X + y, copies, strict=True):
        assert_array_equal(trial, copy)


@pytest.mark.parametrize("method", ["shift", "mismatch"])
def test_each_null_value_is_a_whole_cross_validation(rng, method):
    X, y = coloured(rng, 2, 6, 100, 1)
    result = permutation_test(ENCODER, X, y, method=method, cv=2, n_permutations=2, random_state=0)
    assert result.statistic[0] == pytest.approx(cross_val_score(ENCODER, X, y, cv=2).mean())
    row = result.pairings[1]
    shifted = [np.roll(trial, k, axis=0) for trial, k in zip(y, row, strict=True)]
    pair = (X, shifted) if method == "shift" else (X[row], y)
    expected = cross_val_score(ENCODER, *pair, cv=2).mean()
    assert result.null_distribution[1, 0] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["shift", "mismatch"])
@pytest.mark.parametrize("decode", [False, True])
@pytest.mark.filterwarnings("ignore:.*The folds were changed")
def test_repeated_periodic_stimuli_never_pair_truly(rng, method, decode):
    x = np.tile(rng.standard_normal((5, 40, 1)), (2, 5, 1))
    eeg = respond(x) + coloured(rng, 10, 200, 1)
    setting = (DECODER, eeg, x) if decode else (ENCODER, x, eeg)
    result = permutation_test(*setting, method=method, **QUICK)
    if method == "shift":
        assert (np.abs((result.pairings + 20) % 40 - 20) >= 10).all()
        assert_array_equal(result.pairings[:, :5], result.pairings[:, 5:])
    else:
        assert (result.pairings % 5 != np.arange(10) % 5).all()
    assert result.null_distribution.max() < 0.3 < 0.5 < result.statistic[0]


def test_real_flicker_codes_are_periodic_and_distinct():
    data = load_flicker_eeg()
    assert same_stimulus(list(data.X)).tolist() == list(range(20))
    model = RidgeTRF(0, 0.15, data.sfreq, alpha=100)
    result = permutation_test(model, data.X[:8], data.y[:8, :, data.ch_names.index("Oz")], **QUICK)
    assert (np.abs((result.pairings + 252) % 504 - 252) >= 72).all()
    assert result.statistic[0] > 0.2 and np.abs(result.null_distribution).max() < 0.1


def test_all_trials_of_real_speech_share_their_stimulus(test_data):
    with np.load(test_data / "trf" / "dtu_speech_s07.npz") as data:
        X, y = [data["envelope"]] * 10, list(data["eeg"][..., :2])
    assert same_stimulus(y).tolist() == list(range(10))
    with pytest.raises(ValueError, match="only one stimulus"):
        permutation_test(RidgeTRF(0, 0.5, 64), X, y, method="mismatch")


@given(st.integers(25, 70), st.integers(210, 300), st.integers(1, 5), st.integers(0, 100))
def test_no_part_of_a_shifted_trial_is_aligned(period, length, margin, seed):
    rng = np.random.default_rng(seed)
    trial = np.resize(rng.standard_normal(period), length)
    options = {"margin": margin, "count": 20, "rng": rng}
    for shift in draw_shifts([trial], np.array([length]), np.array([0]), **options)[0][:, 0]:
        for near in range(shift - margin + 1, shift + margin):
            assert np.mean(np.roll(trial, near) == trial) < 0.35


@given(st.integers(2, 14), st.integers(1, 50))
def test_derangements_are_distinct_and_move_everything(n, count):
    orders = draw_derangements(n, count, np.random.default_rng(0))
    assert len(np.unique(orders, axis=0)) == min(count, {2: 1, 3: 2, 4: 9, 5: 44}.get(n, 265))
    assert (orders != np.arange(n)).all() and (np.sort(orders) == np.arange(n)).all()


def test_copies_are_found_despite_scale_length_and_drift(rng):
    a, b = coloured(rng, 2, 200, 3) + np.linspace(0, 100, 200)[:, None]
    assert same_stimulus([a, b, 1e-6 * a[:-2] + 5, b.astype("f4")]).tolist() == [0, 1, 0, 1]
    assert same_stimulus([{"audio": a}, {"audio": b}, {"audio": a.copy()}]).tolist() == [0, 1, 0]


@pytest.mark.filterwarnings("ignore:.*The folds were changed")
def test_a_delayed_copy_is_no_mismatch(rng):
    codes = rng.standard_normal((5, 200, 1))
    X = np.concatenate([codes, np.roll(codes, 2, axis=1)])
    result = permutation_test(ENCODER, X, respond(X), method="mismatch", **QUICK)
    assert (result.pairings % 5 != np.arange(10) % 5).all()


def test_repeats_reach_a_metric_that_needs_them(rng):
    X = coloured(rng, 4, 300, 1)
    y = [respond(x) + 2 * rng.standard_normal((5, 300, 1)) for x in X]
    options = QUICK | {"n_permutations": 2, "scoring": normalized_corrcoef}
    result = permutation_test(ENCODER, X, y, **options)
    assert result.statistic[0] == pytest.approx(1, abs=0.03)
    assert np.abs(result.null_distribution).max() < 0.3


def test_few_stimuli_are_also_judged_against_unrestricted_pairings(rng):
    X, y = coloured(rng, 3, 100, 1), coloured(rng, 3, 100, 200)
    with pytest.warns(UserWarning, match="only 2 distinct"):
        result = permutation_test(ENCODER, X, y, method="mismatch", cv=3, random_state=0)
    wrong_only = (1 + (result.null_distribution >= result.statistic).sum(axis=0)) / 3
    assert (result.pvalue >= wrong_only).all() and (result.pvalue > wrong_only).any()


def test_short_data_give_few_pairings_not_a_small_pvalue(rng):
    x = coloured(rng, 100, 1)
    with pytest.warns(UserWarning, match="only 9 distinct"):
        result = permutation_test(ENCODER, x, respond(x), cv=2, random_state=0)
    assert sorted(result.pairings.ravel()) == list(range(10, 100, 10))
    assert result.pvalue[0] == 0.1


@pytest.mark.parametrize("method", ["shift", "mismatch"])
def test_pipelines_from_audio_and_records(rng, method):
    levels = [np.exp(0.5 * coloured(rng, n, 1)) for n in (100, 110, 120, 130)]
    audio = [level.repeat(10) / 50 * rng.standard_normal(10 * len(level)) for level in levels]
    y, options = [respond(level) for level in levels], QUICK | {"n_permutations": 3}
    model = make_pipeline(Envelope(10 * SFREQ, SFREQ), TrialScaler(), ENCODER)
    assert permutation_test(model, audio, y, method=method, **options).pvalue[0] == 0.25
    model = make_pipeline(TrialUnion([("level", TrialScaler(), "level")]), ENCODER)
    records, y = [{"level": level[:100]} for level in levels], [trial[:100] for trial in y]
    assert permutation_test(model, records, y, method=method, **options).pvalue[0] == 0.25


def test_bad_input_is_named(rng):
    x = coloured(rng, 300, 1)
    with pytest.raises(ValueError, match="min_shift="):
        permutation_test(Ridge(), x, x)
    with pytest.raises(ValueError, match="sfreq="):
        permutation_test(Ridge(), x, x, min_shift=0.2)
    assert permutation_test(Ridge(), x, x, min_shift=0.2, sfreq=50, **QUICK).significant[0]
    with pytest.raises(ValueError, match="No shift of trial 0"):
        permutation_test(ENCODER, np.resize(x[:12], (300, 1)), x)
    with pytest.raises(ValueError, match="2 labels"):
        permutation_test(ENCODER, [x] * 3, [x] * 3, stimuli=["a", "b"])


@pytest.mark.parametrize("n_blocks, order", [(8, 1), (40, 1), (40, 2)])
def test_drift_is_not_mistaken_for_an_effect(rng, n_blocks, order):
    with pytest.warns(InferenceWarning, match="mean and slope" if order == 2 else "mean was"):
        found = drifting(rng, n_blocks=n_blocks, order=order, n_channels=200)["each channel"]
    assert found.sum() <= most_allowed(200)


def test_an_effect_is_found_on_top_of_drift(rng):
    x, drift = rng.standard_normal((2, 1500, 1)).cumsum(axis=1)
    y = np.hstack([respond(x) + drift, drift])
    y[100:170, 0] = np.nan
    X, y = as_trials(pd.DataFrame(x, columns=["x"]), y, n_blocks=30)
    with pytest.warns(InferenceWarning, match="drift"):
        result = permutation_test(ENCODER, X, y, method="mismatch", **QUICK)
    assert result.significant.tolist() == [True, False]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["stationary", "offsets", "only y"])
def test_trials_that_are_exchangeable_keep_their_means(rng, kind):
    X, y = coloured(rng, 2, 1000, 2).reshape(2, 20, 50, 2)
    if kind == "offsets":
        X, y = (a + 5 * rng.standard_normal((20, 1, 2)) for a in (X, y))
    elif kind == "only y":
        y = y.reshape(-1, 2).cumsum(axis=0).reshape(y.shape)
    options = QUICK | {"n_permutations": 1}
    result = permutation_test(ENCODER, X, y, method="mismatch", **options)
    assert result.statistic.mean() == pytest.approx(cross_val_score(ENCODER, X, y, cv=2).mean())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["shift", "mismatch"])
def test_blocks_give_one_stimulus_a_null(rng, method):
    X = np.tile(coloured(rng, 1, 600, 1), (2, 1, 1))
    y = respond(X) + coloured(rng, 2, 600, 1)
    result = permutation_test(PlainTRF(), X, y, method=method, n_blocks=6, **QUICK)
    assert result.pvalue[0] == 0.05 and result.null_distribution.max() < 0.4
    assert_array_equal(*np.split(result.pairings % 6, 2, axis=1))


def test_shifts_do_not_mistake_drift_for_an_effect(rng):
    x, drift = rng.standard_normal((2, 6, 300, 1)).cumsum(axis=2)
    y = np.concatenate([respond(x) + drift, rng.standard_normal((6, 300, 400)).cumsum(1)], axis=2)
    with pytest.warns(InferenceWarning, match="end to end"):
        found = permutation_test(PlainTRF(), x, y, **QUICK).pvalue <= 0.05
    assert found[0] and found[1:].sum() <= most_allowed(400)

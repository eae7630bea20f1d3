"""Repeated stimuli are found, and different ones are left apart."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from skstrf._inputs import copies as _copies
from skstrf._inputs import same_stimulus
from skstrf.exceptions import LeakageWarning
from skstrf.stats import compare_models

from ..simulations import ENCODER, coloured

THREE = [0, 1, 2] * 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def words(rng, n_times, first=10):
    onsets = np.cumsum(np.r_[first, rng.integers(19, 50, n_times // 19)])
    return np.isin(np.arange(n_times), onsets) * 1.0


def labels(trials, **options):
    return same_stimulus(list(trials), **options).tolist()


@pytest.mark.parametrize("n_nuisance", [1, 6, 100])
@pytest.mark.parametrize("sparse", [False, True])
def test_columns_that_differ_by_trial_hide_no_repeat(rng, n_nuisance, sparse):
    stimuli = [words(rng, 300) if sparse else coloured(rng, 300, 1) for _ in range(3)]
    X = [np.column_stack([coloured(rng, 300, n_nuisance), stimuli[i]]) for i in THREE]
    assert labels(X) == THREE


def test_one_stimulus_is_found_beside_a_nuisance_column(rng):
    sound = coloured(rng, 300, 1)
    assert labels(np.hstack([sound, eye]) for eye in coloured(rng, 4, 300, 1)) == [0] * 4


@pytest.mark.parametrize("repeated", [False, True])
def test_columns_that_every_trial_has_make_no_copies(rng, repeated):
    times = np.arange(400)
    drifts = np.cos(np.pi * (times[:, None] + 0.5) * np.arange(1, 25) / 400)
    shared = np.column_stack([times == 0, times, times % 25 == 0, np.ones(400), drifts])
    expected = THREE if repeated else list(range(9))
    own = coloured(rng, 9, 400, 1)[expected]
    assert labels(np.hstack([shared, x, coloured(rng, 400, 1)]) for x in own) == expected


def test_words_at_a_fixed_pace_differ_by_their_values(rng):
    X = np.zeros((9, 400, 2))
    X[:, ::20] = np.stack([np.ones((9, 20)), rng.normal(8, 1, (9, 20))], axis=-1)
    assert labels(X) == list(range(9))
    assert labels(X[THREE]) == THREE


def test_fields_that_differ_by_trial_hide_no_repeat(rng, tmp_path):
    sounds, eyes = coloured(rng, 3, 300, 1), coloured(rng, 9, 300, 1)
    tables = [pd.DataFrame({"onset": rng.uniform(size=4)}) for _ in range(3)]
    files = [tmp_path / f"{i}.csv" for i in range(3)]
    for file in files:
        file.touch()
    for field in (sounds, tables, files):
        records = [
            {"stimulus": field[i], "eye": eyes[trial], "trial": trial, "talker": "AB"[trial % 2]}
            for trial, i in enumerate(THREE)
        ]
        assert labels(records) == THREE
    assert labels({"events": tables[i].assign(trial=n)} for n, i in enumerate(THREE)) == THREE


@pytest.mark.parametrize("loudness", [1, 30])
@pytest.mark.parametrize("n_shared", [40, 240])
def test_a_shared_opening_makes_no_copies(rng, loudness, n_shared):
    opening = loudness * coloured(rng, n_shared, 2)
    X = [np.vstack([opening, coloured(rng, n - n_shared, 2)]) for n in (400, 380, 420, 600)]
    assert labels([*X, opening, X[1] * 2]) == [0, 1, 2, 3, 4, 1]


def test_a_short_trial_neither_makes_nor_hides_copies(rng):
    X = [words(rng, n) for n in (30, 3, 1, 60, *rng.integers(300, 400, 36))]
    assert labels(X) == list(range(40))
    assert labels([*X, 3 * X[7]])[-1] == 7


def test_a_trial_that_was_broken_off_is_still_a_copy(rng):
    a, b = coloured(rng, 2, 1000, 1)
    assert labels([a[:90], b, a, b[:500]]) == [0, 1, 0, 1]


@settings(max_examples=20)
@given(st.integers(0, 2), st.integers(100, 3000), st.sampled_from([1e-13, -1, 1e6]), st.booleans())
def test_copies_may_be_delayed_scaled_and_a_little_noisy(delay, n_times, scale, swap):
    rng = np.random.default_rng(n_times)
    a, b = rng.standard_normal((2, n_times + 2, 1))
    copy = scale * (a[delay:] + 0.1 * rng.standard_normal(a[delay:].shape))
    copy[50:53] = np.nan
    assert labels([copy, b, a] if swap else [a, b, copy.astype("f4")]) == [0, 1, 0]


def test_hashing_finds_what_comparing_all_pairs_does(rng, monkeypatch):
    sources, order = rng.standard_normal((60, 82)), rng.integers(60, size=200)
    X = [x[i % 3 :][:80] + 0.1 * rng.standard_normal(80) for i, x in enumerate(sources)]
    X += [sources[i, 1:81] for i in order]
    expected = [*range(60), *order]
    assert labels(X) == expected
    monkeypatch.setattr(_copies, "_ALL_PAIRS", 0)
    assert labels(X) == expected


def test_many_wide_epochs_stay_distinct(rng):
    assert same_stimulus(list(rng.standard_normal((500, 24, 306), dtype="f4"))).max() == 499


def test_ten_thousand_short_trials_take_little_memory(rng):
    X = list(coloured(rng, 9000, 50, 1))
    X += [2 * trial for trial in X[:1000]]
    tracemalloc.start()
    found = same_stimulus(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == [*range(9000), *range(1000)] and peak < 100e6


def test_a_change_of_the_folds_is_announced(rng):
    X, y = coloured(rng, 3, 100, 1), coloured(rng, 9, 100, 2)

    def score(order, **options):
        return compare_models({"model": ENCODER}, X[order], y, **options).score

    with pytest.warns(LeakageWarning, match=r"3 different stimuli.*\[0, 3, 6\].*were changed"):
        found = score(THREE, cv=3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_allclose(found, score(THREE, cv=3, groups=THREE))
        assert_allclose(score(sorted(THREE), cv=3), score(sorted(THREE), cv=KFold(3)))


def test_short_trials_do_not_repeat_themselves_by_chance(rng):
    assert all(_copies.recurrences(x).max() <= 1 for x in rng.standard_normal((300, 50)))
    assert _copies.recurrences(np.tile(rng.standard_normal(20), 3)).tolist() == [0, 20]


def test_stretches_of_one_story_are_different_stimuli(rng):
    story = {"events": pd.DataFrame({"onset": rng.uniform(size=9)}), "audio": (rng.random(999), 8)}
    spans = [(0, 11), (10, 21), (20, 31), (12, 18), (0.5, 11), (40, 50)]
    assert labels(story | {"excerpt": span} for span in spans) == [0, 1, 2, 1, 0, 3]
    records = [{"events": story["events"], "segment": i, "run": n} for n, i in enumerate(THREE)]
    assert labels(records) == THREE


def test_one_sound_is_one_stimulus_though_its_events_jitter(rng, tmp_path):
    files = [tmp_path / f"{i}.wav" for i in range(3)]
    for file in files:
        file.touch()
    events = [pd.DataFrame({"onset": rng.uniform(size=4)}) for _ in THREE]
    assert labels({"audio": files[i], "events": events[n]} for n, i in enumerate(THREE)) == THREE

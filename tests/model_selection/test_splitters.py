import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from skstrf import RidgeTRF, RidgeTRFCV, as_trials
from skstrf.datasets import make_trf
from skstrf.model_selection import ContiguousBlockSplit, CrossSessionSplit, CrossSubjectSplit

GROUPS = [("b", 1), ("a", 2), ("a", 1), ("b", 2), ("c", 1), ("c", 10), ("a", 1)]


def folds(splitter, groups):
    pairs = [(a.tolist(), b.tolist()) for a, b in splitter.split(np.zeros(7), groups=groups)]
    assert splitter.get_n_splits(groups=groups) == len(pairs)
    return pairs


@given(n_samples=st.integers(100, 130), n_splits=st.integers(2, 7), gap=st.integers(0, 20))
def test_blocks_cover_every_sample_once_and_the_gap_comes_out_of_training(n_samples, n_splits, gap):
    samples = np.arange(n_samples)
    pairs = list(ContiguousBlockSplit(n_splits, gap=gap).split(samples))
    assert np.concatenate([test for _, test in pairs]).tolist() == samples.tolist()
    for train, test in pairs:
        assert set(train) == {i for i in samples if np.abs(i - test).min() > gap}


@pytest.mark.parametrize(
    "groups",
    [GROUPS, np.array(GROUPS), pd.DataFrame(GROUPS, columns=["subject", "session"]).iloc[:, ::-1]],
)
def test_sessions_are_held_out_within_their_subject(groups):
    expected = [([1], [2, 6]), ([2, 6], [1]), ([3], [0]), ([0], [3]), ([5], [4]), ([4], [5])]
    assert folds(CrossSessionSplit(), groups) == expected


def test_one_label_per_sample_means_the_sessions_of_one_subject():
    assert folds(CrossSessionSplit(), [1, 1, 1, 1, 2, 2, 2])[0] == ([4, 5, 6], [0, 1, 2, 3])


def test_subjects_are_left_out_or_tested_against_an_anchor():
    assert folds(CrossSubjectSplit(), GROUPS)[1] == ([1, 2, 4, 5, 6], [0, 3])
    assert folds(CrossSubjectSplit(anchor="b"), GROUPS) == [([0, 3], [1, 2, 6]), ([0, 3], [4, 5])]
    assert folds(CrossSubjectSplit(anchor=("a", 2)), GROUPS) == [([1], [0, 3]), ([1], [4, 5])]


@pytest.mark.parametrize(
    ("splitter", "groups", "message"),
    [
        (CrossSessionSplit(), None, "needs groups"),
        (CrossSessionSplit(), [*GROUPS[:6], ("d", 1)], "Subject 'd' has only one session"),
        (CrossSubjectSplit(), ["a"] * 7, "only one subject"),
        (CrossSubjectSplit(), [1, 2, np.nan, 1, 2, 1, 2], "no label for sample 2"),
        (CrossSubjectSplit(anchor="z"), GROUPS, r"has \['b', 'a', 'c'\]"),
        (CrossSubjectSplit(), GROUPS[1:], "inconsistent numbers"),
        (ContiguousBlockSplit(8), None, r"7 sample\(s\) into 8"),
        (ContiguousBlockSplit(2, gap=50), None, "gap counts whole trials"),
    ],
)
def test_impossible_splits_are_refused(splitter, groups, message):
    with pytest.raises(ValueError, match=message):
        folds(splitter, groups)


@pytest.mark.parametrize("cv", [ContiguousBlockSplit(3), CrossSessionSplit(), CrossSubjectSplit()])
def test_metadata_routing_changes_nothing(cv):
    data, model = make_trf(n_trials=7, n_times=100, random_state=0), RidgeTRF(0, 0.4, 100)
    off = cross_val_score(model, data.X, data.y, groups=GROUPS, cv=cv)
    params = {} if isinstance(cv, ContiguousBlockSplit) else {"groups": GROUPS}
    with sklearn.config_context(enable_metadata_routing=True):
        on = cross_val_score(model, data.X, data.y, params=params, cv=cv)
        search = GridSearchCV(model, {"alpha": [1.0]}, cv=cv).fit(data.X, data.y, **params)
    assert on.tolist() == off.tolist() and search.best_score_ == pytest.approx(off.mean())


@pytest.mark.filterwarnings("ignore:The best alpha")
def test_shuffled_time_points_warn_where_they_can_be_seen():
    x, y = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2))), np.arange(600.0) % 7
    shuffled, model = KFold(5, shuffle=True, random_state=0), RidgeTRF(0, 3, 1)
    with pytest.raises(ValueError, match="scattered time points"):
        RidgeTRFCV(0, 3, 1, cv=shuffled).fit(x, y)
    for rows in [*next(shuffled.split(x)), np.random.default_rng(0).permutation(600)]:
        with pytest.raises(ValueError, match="index of X jumps"):
            model.fit(x.iloc[rows], y[rows])
    with warnings.catch_warnings(action="error"):
        cross_val_score(model, x, y, cv=ContiguousBlockSplit(5, gap=10))
        model.fit(x.set_axis(np.round(np.arange(600) * 1000 / 64).astype(int)), y)
        RidgeTRFCV(0, 3, 1, alphas=[1], cv=shuffled).fit(*as_trials(x, y, n_blocks=60))

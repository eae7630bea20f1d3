import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF
from skstrf._utils import memory as _memory
from skstrf.features import TimeLagger, TrialScaler, TrialUnion
from tests.trf import plain


@given(
    lengths=st.lists(st.integers(1, 20), min_size=1, max_size=3),
    first=st.integers(-9, 9),
    n_lags=st.integers(1, 6),
    padding=st.sampled_from(["mean", "zero"]),
)
def test_the_lagger_builds_the_plain_lag_matrix(lengths, first, n_lags, padding):
    X, lags = plain.random_trials(lengths)[0], range(first, first + n_lags)
    lagged = TimeLagger(lags[0], lags[-1], 1, padding=padding).fit_transform(X)
    assert_allclose(np.vstack(lagged), plain.stacked_lags(X, lags, padding))


def test_the_lagger_names_its_columns_and_a_delay_peaks_at_its_lag():
    x = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 2)), columns=["env", "word"])
    x.index += 5
    lagger = TimeLagger({"env": 0, "word": 0.07}, 0.07, 100).set_output(transform="pandas")
    lagged = lagger.fit_transform(x)
    assert list(lagged.columns[-2:]) == ["env_lag7", "word_lag7"]
    assert lagged.corrwith(x.env.shift(3)).idxmax() == "env_lag3"


def test_a_lag_matrix_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "memory_limit", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"about 1\.6 GB"):
        TimeLagger(0, 9.99, 100).fit([np.zeros(100_000)] * 2)


@pytest.mark.parametrize("unit", [1, 1e-15])
def test_the_scaler_pools_trials_and_skips_nan(unit):
    X = [x * unit for x in plain.punch_holes(plain.random_trials([50, 70], 4)[0], 2, 5)]
    for x in X:
        x[:, 2], x[:, 3] = 0.1 * unit, np.nan
    scaler, joined = TrialScaler().fit(X), np.vstack(X)[:, :2]
    scaled = np.vstack(scaler.transform(X))
    assert_allclose(scaled[:, :2], (joined - np.nanmean(joined, 0)) / np.nanstd(joined, 0))
    assert not scaled[:, 2].any() and np.isnan(scaled[:, 3]).all()
    assert_allclose(scaler.inverse_transform(scaled), np.vstack(X))
    alone = TrialScaler(per_trial=True).fit(X[:1]).transform(X)[1]
    assert_allclose(alone, TrialScaler().fit_transform(X[1]))


def test_the_global_pandas_setting_gives_one_frame_per_trial():
    X = np.stack(plain.random_trials([9, 9])[0])
    with sklearn.config_context(transform_output="pandas"):
        frames = TrialScaler().fit_transform(X)
    assert [list(frame.columns) for frame in frames] == [["x0", "x1"]] * 2


@pytest.fixture
def records():
    X, y = plain.random_trials([80, 90, 70, 60], n_features=3)
    tables = [pd.DataFrame(x[:-1, 1:], columns=["onset", "surprisal"]) for x in X]
    return [{"envelope": x[:, 0], "words": table} for x, table in zip(X, tables, strict=True)], y


def test_a_union_reads_fields_and_its_names_reach_the_estimator(records):
    union = TrialUnion([("sound", TrialScaler(), "envelope"), ("words", "passthrough", "words")])
    model = RidgeTRF(0, {"sound": 5, "words": 2}, 1)
    pipeline = clone(make_pipeline(union, model).set_output(transform="pandas")).fit(*records)
    assert list(pipeline[-1].feature_names_in_) == ["sound__x0", "words__onset", "words__surprisal"]
    assert pipeline[-1].support_.sum(axis=1).tolist() == [6, 3, 3]
    assert_array_equal(pipeline[0].transform(records[0])[1].iloc[:, 1:], records[0][1]["words"])
    assert not hasattr(union.transformer_list[0][1], "mean_")


def test_a_unions_branches_can_be_searched(records):
    union = TrialUnion([("sound", TrialScaler(), "envelope"), ("words", TrialScaler(), "words")])
    grid = {"trialunion__words": ["drop", "passthrough"], "trialunion__sound__with_std": [False]}
    search = GridSearchCV(make_pipeline(union, RidgeTRF(0, 2, 1)), grid, cv=2).fit(*records)
    assert search.best_params_["trialunion__words"] == "passthrough"
    assert not search.best_estimator_[0].named_transformers_.sound.with_std


def test_a_union_picks_columns():
    x = np.arange(12.0).reshape(4, 3)
    union = TrialUnion([("last", "passthrough", 2), ("rest", "passthrough", [0, 1])])
    assert_array_equal(union.fit_transform(x), x[:, [2, 0, 1]])
    assert_array_equal(union.fit_transform(x[None]), x[None, :, [2, 0, 1]])
    with pytest.raises(ValueError, match="X has 4 features, but TrialUnion is expecting 3"):
        union.transform(x[:, [0, 0, 1, 2]])


def test_union_errors(records):
    X, y = records
    with pytest.raises(ValueError, match=r"no field 'audio'. It has \['envelope', 'words'\]"):
        TrialUnion([("a", TrialScaler(), "audio")]).fit(X)
    with pytest.raises(ValueError, match="must differ"):
        TrialUnion([("a", TrialScaler()), ("a", TrialScaler())]).fit(X)
    with pytest.raises(TypeError, match=r"is a record.*TrialUnion"):
        RidgeTRF(0, 2, 1).fit(X, y)
    X[2]["envelope"] = X[2]["envelope"][::2]
    with pytest.raises(ValueError, match=r"trial 2 .*'a': 35, 'b': 69"):
        TrialUnion([("a", "passthrough", "envelope"), ("b", "passthrough", "words")]).fit_transform(
            X
        )

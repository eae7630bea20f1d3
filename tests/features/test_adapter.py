import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF
from skstrf.features import TimeLagger, TrialAdapter


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(n, 4)) * [3, 2, 1, 0.1] for n in (200, 250, 300)]
    return X, [np.roll(x[:, :3], 2, axis=0) + rng.normal(size=(len(x), 3)) for x in X]


def test_a_transformer_learns_from_the_training_trials_alone(data):
    *train, test = data[0]
    expected = PCA(2).fit(np.vstack(train)).transform(test)
    assert_allclose(TrialAdapter(PCA(2)).fit(train).transform([test])[0], expected)
    assert not hasattr(TrialAdapter(PCA()), "predict")
    assert not hasattr(TrialAdapter(Ridge()), "transform")


def test_lags_and_ridge_equal_the_trf_with_gaps_and_dead_channels(data):
    X, y = data
    y = [np.column_stack([t, np.full(len(t), 2.0), np.full(len(t), np.nan)]) for t in y]
    y[0][50:90, 1] = np.nan
    model = make_pipeline(TimeLagger(0, 0.04, 100), TrialAdapter(Ridge(5))).fit(X, y)
    trf = RidgeTRF(0, 0.04, 100, alpha=5).fit(X, y)
    assert_allclose(np.vstack(model.predict(X)), np.vstack(trf.predict(X)), atol=1e-9)
    assert model.score(X, y) == pytest.approx(trf.score(X, y))
    assert sorted(own.tolist() for own in model[-1].outputs_) == [[0, 2], [1]]


def test_a_regressor_of_one_output_is_fitted_to_each_channel(data):
    X = data[0]
    y = [np.random.default_rng(1).poisson(np.exp(0.3 * x[:, :2])).astype(float) for x in X]
    y[0][:30, 1] = np.nan
    plain = PoissonRegressor(alpha=0.01).fit(np.vstack(X[:2])[30:], np.vstack(y[:2])[30:, 1])
    held_out = cross_val_predict(TrialAdapter(PoissonRegressor(alpha=0.01)), X, y, cv=3)
    assert_allclose(held_out[2][:, 1], plain.predict(X[2]))


def test_names_reach_the_estimator_and_a_search_reaches_the_step(data):
    X = [pd.DataFrame(x, columns=list("abcd")) for x in data[0]]
    steps = TrialAdapter(PCA()), RidgeTRF(0, 0.04, 100)
    model = make_pipeline(*steps).set_output(transform="pandas")
    search = GridSearchCV(model, {"trialadapter__estimator__n_components": [1, 3]}, cv=3)
    best = search.fit(X, data[1]).best_estimator_
    assert best[-1].feature_names_in_.tolist() == ["pca0", "pca1", "pca2"]
    y = [(x["c"] + x["d"]).to_numpy() * np.where(np.arange(len(x)) < 9, np.nan, 1) for x in X]
    chosen = TrialAdapter(SelectKBest(f_regression, k=1)).fit(X, y)
    assert chosen.get_feature_names_out().tolist() == ["c"]


def test_nan_in_x_is_refused_or_left_out(data):
    x = data[0][0].copy()
    x[10:20, 0] = x[:, 3] = np.nan
    with pytest.raises(ValueError, match='nan_policy="omit"'):
        TrialAdapter(PCA(2)).fit([x])
    result = TrialAdapter(PCA(2), nan_policy="omit").fit_transform([x])[0]
    kept = ~np.isnan(x[:, 0])
    assert_array_equal(np.isnan(result).all(axis=1), ~kept)
    assert_allclose(result[kept], PCA(2).fit_transform(x[kept, :3]), atol=1e-10)


def test_a_classifier_is_refused(data):
    with pytest.raises(TypeError, match="transformer or regressor"):
        TrialAdapter(LogisticRegression()).fit(*data)

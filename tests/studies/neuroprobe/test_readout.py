import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

from skstrf.studies.neuroprobe import RidgeReadout


def table(n_rows, n_features, n_classes=2, offset=0):
    rng = np.random.default_rng(0)
    y = np.arange(2 * n_rows) % n_classes
    X = rng.standard_normal((len(y), n_features)) / np.arange(1, n_features + 1)
    X += 0.2 * X[:n_classes][y] + offset
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def auroc(model, X, y):
    evidence = model.decision_function(X)
    return roc_auc_score(y if evidence.ndim == 1 else y[:, None] == model.classes_, evidence)


@settings(max_examples=12)
@given(st.integers(6, 60), st.integers(1, 90), st.integers(2, 3), st.sampled_from([0, 0.001, 50]))
def test_it_equals_a_search_over_scikit_learns_ridge(n_rows, n_features, n_classes, offset):
    X, y, X_val, y_val = table(n_rows, n_features, n_classes, offset)
    model = RidgeReadout([30, 0.003, 0.5]).fit(X, y, X_val, y_val)
    others = [RidgeClassifier(alpha).fit(X, y) for alpha in (0.003, 0.5, 30)]
    scores = [auroc(other, X_val, y_val) for other in others]
    assert_allclose(model.val_scores_, scores)
    best = others[np.argmax(np.round(scores, 12))]
    assert model.alpha_ == best.alpha
    assert_allclose(model.decision_function(X_val), best.decision_function(X_val), atol=1e-6)
    assert_allclose(model.predict(X_val), best.predict(X_val), atol=1e-12)


@pytest.mark.parametrize("shape", [(400, 1500), (400, 390), (400, 30)])
@pytest.mark.parametrize("offset", [0, 20])
@pytest.mark.parametrize(("step", "error"), [(0, 0.01), (6, 0.002)])
def test_float32_is_close(shape, offset, step, error):
    X, y, X_val, y_val = (np.float32(part) for part in table(*shape, offset=offset))
    alpha = RidgeReadout().fit(X, y, X_val, y_val).alphas_[step]
    assert alpha == pytest.approx(10 ** (step / 2 - 3) * X.var(axis=0).sum(), rel=1e-3)
    found = RidgeReadout([alpha]).fit(X, y, X_val, y_val).decision_function(X_val)
    wanted = RidgeClassifier(alpha).fit(X.astype(float), y).decision_function(X_val)
    assert_allclose(found, wanted, atol=error * wanted.std())


def test_ties_go_to_the_smallest_penalty_in_any_unit():
    y = np.arange(20) % 2
    X = np.random.default_rng(0).standard_normal((20, 50)) + 5 * y[:, None]
    large, small = (RidgeReadout().fit(X * unit, y, X * unit, y) for unit in (1, 1e-6))
    assert (large.val_scores_ == 1).all()
    assert large.alpha_ == large.alphas_[0] == pytest.approx(1e12 * small.alpha_)


def test_without_val_the_end_of_each_class_chooses_and_all_rows_are_fitted():
    X, y, X_test, _ = table(100, 40)
    model = RidgeReadout([0.001, 1, 100]).fit(X, y)
    searched = RidgeReadout([0.001, 1, 100]).fit(X[:80], y[:80], X[80:], y[80:])
    assert_allclose(model.val_scores_, searched.val_scores_)
    wanted = RidgeClassifier(model.alpha_).fit(X, y).decision_function(X_test)
    assert_allclose(model.decision_function(X_test), wanted, atol=1e-7)


def test_constant_features_give_no_evidence():
    model = RidgeReadout().fit(np.ones((10, 3)), np.arange(10) % 2)
    assert_allclose(model.decision_function(np.eye(3)), 0, atol=1e-9)


def test_bad_calls_are_refused():
    X, y, X_val, y_val = table(10, 3)
    for model, arguments, message in [
        (RidgeReadout(), (X_val,), "both X_val and y_val"),
        (RidgeReadout(), (X_val, 0 * y_val), "AUROC needs each"),
        (RidgeReadout([0, 1]), (), "above 0"),
        (RidgeReadout(1.0), (), "list of penalties"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, *arguments)

"""Labelled parameters are honoured or refused, and a fit to few of the samples says so."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skstrf
from skstrf.exceptions import DataWarning
from skstrf.features import TimeLagger
from skstrf.nn import StateNetRegressor

from .test_contract import OPTIONS

pytestmark = pytest.mark.filterwarnings(
    "ignore::skstrf.exceptions.FitWarning", "error::skstrf.exceptions.DataWarning"
)
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["envelope", "word_onset"])
y = pd.DataFrame(X.to_numpy() @ rng.normal(size=(2, 4)), columns=["a1", "a2", "b1", "b2"])
y += rng.normal(size=y.shape)
SENSORS = pd.Series({"a1": "Fz", "a2": "Cz", "b1": "Fz", "b2": "Cz"})


def make(kind, tmax=0.05, **options):
    if kind == "StateNet":
        pytest.importorskip("torch")
        fixed = {"max_epochs": 1, "validation": None, "random_state": 0}
        return StateNetRegressor(100, tmax=tmax, **fixed, **options)
    return getattr(skstrf, kind)(0, tmax, 100, **OPTIONS[kind] | options)


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("key", ["word_onset", "word"])
def test_a_series_of_windows_is_read_by_label_before_and_after_saving(kind, key, tmp_path):
    model = make(kind, pd.Series({key: 0.08, "envelope": 0.02})).fit(X, y)
    assert_array_equal(model.support_.sum(axis=1), [3, 9])
    skstrf.save_trf(model, tmp_path / "model")
    loaded = skstrf.load_trf(tmp_path / "model")
    pd.testing.assert_series_equal(loaded.tmax, model.tmax)
    assert_allclose(clone(loaded).fit(X, y).coef_, model.coef_, atol=1e-12)


def test_the_lagger_reads_a_series_by_label_too():
    windows = {"word": 0.08, "envelope": 0.02}
    lagged = [TimeLagger(0, w, 100).fit_transform(X) for w in (windows, pd.Series(windows))]
    assert_array_equal(*lagged)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["pitch", "envelope"], "pitch"), (["word", "word"], "'word' more than once")],
)
def test_windows_with_other_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        make("RidgeTRF", pd.Series([0.08, 0.02], labels)).fit(X, y)


def test_labels_that_cannot_be_matched_for_want_of_names_are_reported():
    with pytest.raises(ValueError, match=r"tmax is labelled .* X has no column names"):
        make("RidgeTRF", pd.Series({"word": 0.08, "envelope": 0.02})).fit(X.to_numpy(), y)


def test_a_column_of_a_table_has_no_labels_and_is_taken_in_order():
    model = make("RidgeTRF", pd.Series([0.08, 0.02], [7, 3])).fit(X.to_numpy(), y)
    assert_array_equal(model.support_.sum(axis=1), [9, 3])


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        ("RidgeTRF", "alpha", pd.Series([1.0, 1e2, 1e3, 1e4], y.columns)),
        ("PopulationTRF", "sensors", SENSORS),
        ("BayesianTRF", "sensors", SENSORS),
        ("StateNet", "sensors", pd.Series(["Fz", "Cz", "Pz", "Oz"], y.columns)),
        ("StateNet", "subjects", pd.Series(["a", "a", "b", "b"], y.columns)),
    ],
)
def test_a_series_with_a_value_per_channel_is_read_by_label(kind, name, values, tmp_path):
    extra = {"shrinkages": [0.5]} if kind == "PopulationTRF" else {}
    expected = make(kind, **{name: values.to_numpy()}, **extra).fit(X, y)
    model = make(kind, **{name: values.iloc[[3, 1, 2, 0]]}, **extra).fit(X, y)
    assert_allclose(model.coef_, expected.coef_)
    if kind != "StateNet":
        skstrf.save_trf(model, tmp_path / "model")
        assert_allclose(clone(skstrf.load_trf(tmp_path / "model")).fit(X, y).coef_, model.coef_)
    with pytest.raises(ValueError, match=rf"{name} has no entry for the columns .*b2"):
        make(kind, **{name: values.rename({"b2": "c2"})}).fit(X, y)
    with pytest.raises(ValueError, match="y has no column names"):
        make(kind, **{name: values}).fit(X, y.to_numpy())


@pytest.mark.parametrize("kind", [*OPTIONS, "StateNet"])
def test_leaving_out_most_samples_is_reported_with_the_feature(kind):
    gappy = X.assign(word_onset=X.word_onset.where(np.arange(600) % 10 > 0))
    with pytest.warns(DataWarning, match=r"Only 40 % .*240 of 600.*word_onset'\) is NaN at 10 %"):
        make(kind, nan_policy="omit").fit(gappy, y)


@pytest.mark.parametrize("kind", [*OPTIONS, "StateNet"])
def test_ordinary_gaps_are_not_reported(kind):
    """A span that is NaN in both X and y is no loss, nor is a feature that is NaN throughout."""
    kept = np.arange(600)[:, None] % 200 < 80
    gappy = np.column_stack([np.where(kept, X, np.nan), np.full(600, np.nan)])
    with warnings.catch_warnings(action="error", category=DataWarning):
        make(kind, nan_policy="omit").fit(gappy, np.where(kept, y, np.nan))


@pytest.mark.parametrize("kind", [*OPTIONS, "StateNet"])
def test_nothing_left_is_an_error(kind):
    first = np.arange(600)[:, None] < 300
    with pytest.raises(ValueError, match="y is NaN wherever the lag window is free"):
        make(kind, nan_policy="omit").fit(np.where(first, np.nan, X), np.where(first, y, np.nan))

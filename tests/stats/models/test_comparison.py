"""Units of work, blocks of one stimulus, and subjects that load on demand."""

import warnings
import weakref
from collections.abc import Mapping

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone

from skstrf import RidgeTRF, as_trials
from skstrf.stats import compare_models, partition_variance
from skstrf.stats._models.blocks import split_data
from skstrf.stats._models.comparison import Comparison
from skstrf.stats._models.held_out import SubjectData

from ..simulations import SFREQ, coloured, eeg_noise

SHRUNK = RidgeTRF(0, 0.1, SFREQ, alpha=1e4)
NESTED = {"first": (SHRUNK, [0]), "both": SHRUNK}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def listeners(rng, signal, count=6):
    return {f"S{s}": signal + 0.5 * eeg_noise(rng, *signal.shape[:-1], 2) for s in range(count)}


@pytest.mark.parametrize("full", [SHRUNK, (SHRUNK, [0, 1])])
def test_reduced_models_are_not_measured_from_the_full_one(rng, full):
    X = coloured(rng, 4, 100, 3)
    models = {"full": full, "reduced": (SHRUNK, [0])}
    with pytest.raises(ValueError, match=r"columns of 'reduced' and more.*predictor_test"):
        compare_models(models, X, X, baseline="full", cv=2)
    assert compare_models(models, X, X, baseline="reduced", cv=2).gain.notna().sum() == 3


def test_units_do_not_depend_on_each_other(rng):
    X = coloured(rng, 4, 100, 3)
    y, models = listeners(rng, X[..., :1], 3), NESTED | {"two": (SHRUNK, [0, 1])}
    plan = Comparison(models, X, y, baseline="first", cv=2)
    units = {(s, name): u for s in plan.subjects[::-1] for name, u in plan.units(s).items()}
    results = {key: unit.score() for key, unit in units.items()}
    assert_frame_equal(
        plan.table(results),
        compare_models(models, X, y, baseline="first", cv=2),
        rtol=1e-9,
        atol=1e-12,
    )
    assert results["S1", "two"]["folds"].shape == (2, 2)
    assert_allclose(results["S1", "two"]["folds"].mean(axis=0), results["S1", "two"]["scores"])
    alone = Comparison(NESTED, X, {"S1": y["S1"]}, cv=2).units("S1")["both"]
    assert_allclose(alone.score()["scores"], results["S1", "both"]["scores"], atol=1e-12)
    assert_allclose(units["S1", "two"].fit().coef_, clone(SHRUNK).fit(X[..., :2], y["S1"]).coef_)


def test_lazy_subjects_are_loaded_once_and_let_go(rng):
    X = coloured(rng, 4, 100, 2)
    y, loaded = listeners(rng, X[..., :1]), []

    class Lazy(Mapping):
        __len__, __iter__ = y.__len__, y.__iter__

        def __getitem__(self, subject):
            assert sum(ref() is not None for ref in loaded) <= 2
            loaded.append(weakref.ref(trials := y[subject].copy()))
            return trials

    assert_frame_equal(compare_models(NESTED, X, Lazy()), compare_models(NESTED, X, y))
    assert len(loaded) == len(y)
    parts = (partition_variance(SHRUNK, X, v, bands={"a": 0, "b": 1}, cv=2) for v in (Lazy(), y))
    assert_frame_equal(*parts)


def test_blocks_hold_out_the_only_stimulus(rng):
    X, y = np.tile(coloured(rng, 1, 303, 2), (3, 1, 1)), coloured(rng, 3, 303, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = compare_models(NESTED, X, y, n_blocks=5)
    assert_frame_equal(table, compare_models(NESTED, X, y, n_blocks=5, groups=["story"] * 3))
    blocks = as_trials(X, y, n_blocks=5)
    assert_frame_equal(table, compare_models(NESTED, *blocks, groups=[*range(5)] * 3))


def test_a_repeat_that_ends_early_is_cut_at_the_same_samples(rng):
    x, times = coloured(rng, 400, 1), np.arange(400.0)
    stops = (400, 399, 210, 170)
    data = SubjectData.read([x[:n] for n in stops], [times[:n] for n in stops])
    data, splits = split_data(data, 4, None, 4)
    assert data.y.lengths.tolist() == [100] * 7 + [99, 100, 100, 100, 70]
    for train, test in splits.pairs:
        assert not np.intersect1d(*(np.hstack(data.take(side)[1]) for side in (train, test))).size


def test_blocks_refuse_what_they_cannot_cut(rng):
    X = coloured(rng, 4, 100, 2)
    for given, options, message in [
        ([{"x": x} for x in X], {"n_blocks": 2}, "Extract the features"),
        (X, {"n_blocks": 60}, "too few for 60"),
        (X, {"n_blocks": 2, "groups": range(8)}, "each of the 4 trial"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare_models({"a": SHRUNK}, given, X, **options)

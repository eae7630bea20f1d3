"""The conditional control, blocks of one stimulus, and subjects that load on demand."""

import warnings
import weakref
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, as_trials
from skstrf.exceptions import InferenceWarning
from skstrf.features import TrialScaler
from skstrf.stats import compare_models, group_test, partition_variance
from skstrf.stats._models.blocks import split_data
from skstrf.stats._models.comparison import Comparison
from skstrf.stats._models.control import N_SHIFTS, Control, chance_level
from skstrf.stats._models.held_out import SubjectData

from ..simulations import ENCODER, SFREQ, coloured, eeg_noise, respond

SHRUNK = RidgeTRF(0, 0.1, SFREQ, alpha=1e4)
NESTED = {"first": (SHRUNK, [0]), "both": SHRUNK}
CONTROL = {"cv": 2, "control": "conditional"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def listeners(rng, signal, count=6):
    return {f"S{s}": signal + 0.5 * eeg_noise(rng, *signal.shape[:-1], 2) for s in range(count)}


def significant(table):
    return group_test(table, alternative="greater", correction="max", random_state=0).significant


@pytest.mark.parametrize("kind", ["exact", "scaled", "noisy", "delayed"])
def test_a_copy_gains_only_without_the_control(rng, kind):
    x, noise = coloured(rng, 2, 4, 300, 1)
    copy = {"exact": x, "scaled": 5 - 3 * x, "noisy": x + 0.1 * noise, "delayed": np.roll(x, 1, 1)}
    X = np.concatenate([x, copy[kind]], axis=2).astype("f4")
    y = listeners(rng, np.roll(x, 1, axis=1) - np.roll(x, 2, axis=1))
    plain, table = compare_models(NESTED, X, y, cv=2), compare_models(NESTED, X, y, **CONTROL)
    assert significant(plain).all() or kind == "delayed"
    assert not significant(table).any()
    assert_allclose(table.score, plain.score, atol=1e-12)
    assert_allclose(table.gain, table.score - table.control)
    if kind in ("exact", "scaled"):
        assert (table.gain.dropna() == 0).all()


def test_a_real_effect_is_found_at_its_channel(rng):
    x, own = coloured(rng, 2, 4, 300, 1)
    X = [pd.DataFrame(t, columns=["word", "env"]) for t in np.concatenate([x + own, x], axis=2)]
    y = listeners(rng, 0.2 * (respond(x) + respond(own) * [0, 1]), 8)
    y = {s: [pd.DataFrame(t, columns=["Cz", "Pz"]) for t in trials] for s, trials in y.items()}
    y["S0"] = [trial[["Pz"]] for trial in y["S0"]]
    model = make_pipeline(TrialScaler(), ENCODER)
    table = compare_models({"sound": (model, "env"), "words": model}, X, y, **CONTROL)
    assert list(table.channel.cat.categories) == ["Pz", "Cz"]
    assert significant(table).tolist() == [True, False]


def test_the_control_keeps_what_the_baseline_predicts_and_shifts_the_rest(rng):
    x, own = coloured(rng, 2, 3, 2000, 1)[:, [0, 1, 2, 0]]
    predictable = np.roll(x, 3, axis=1) - np.roll(x, -2, axis=1)
    X = np.concatenate([predictable + own, x], axis=2)
    X[1, 7, 0] = np.nan
    given, control = X.copy(), Control([0], Control.draw_positions(rng))
    others = list(control.datasets(ENCODER, SubjectData.read(X, x), np.array([0, 1, 2, 0])))
    assert len(others) == N_SHIFTS
    assert_array_equal(X, given)
    for other in others:
        changed = np.array(other.x)
        assert_array_equal(changed[..., 1], X[..., 1])
        assert_array_equal(np.isnan(changed), np.isnan(X))
        assert_allclose(changed[0], changed[3])
        rest = (changed[0, :, :1] - predictable[0]).ravel()
        r = np.array([np.corrcoef(rest, np.roll(own[0, :, 0], k))[0, 1] for k in range(0, 2000)])
        assert r.max() > 0.97 and 100 < r.argmax() < 1900 and abs(r[0]) < 0.2


def test_chance_that_subjects_share_raises_the_level(rng):
    own, low = 0.01 * rng.standard_normal((30, N_SHIFTS, 8)), np.full((30, 8), -1.0)
    shared = 0.01 * rng.standard_normal((N_SHIFTS, 8))
    assert np.abs(chance_level(own, low).mean(axis=0)).max() < 0.01
    assert chance_level(own + shared, low).mean(axis=0).min() > 0.02
    assert_allclose(chance_level((own + shared)[:1], low[:1]), (own + shared)[:1].mean(axis=1))
    assert_array_equal(chance_level(own, -low), -low)


@pytest.mark.parametrize("kind", ["constant", "short"])
def test_a_predictor_that_shifting_cannot_undo_is_flagged(rng, kind):
    X = coloured(rng, 8, 10 if kind == "short" else 100, 2)
    if kind == "constant":
        X[..., 1] = rng.standard_normal((8, 1))
    with pytest.warns(InferenceWarning, match="gain is too low"):
        compare_models(NESTED, X, respond(X), **CONTROL)


def test_the_control_takes_one_recording_and_a_model_without_lags(rng):
    X = coloured(rng, 1000, 2)
    table = compare_models({"a": (Ridge(), 0), "b": Ridge()}, X, X.sum(axis=1), **CONTROL)
    assert table.control[1] == pytest.approx(table.score[0], abs=0.02) and table.gain[1] > 0.2


def test_the_control_needs_nested_columns(rng):
    X = coloured(rng, 4, 100, 2)
    for second in [(SHRUNK, [1]), (ENCODER, [0])]:
        models = {"a": (SHRUNK, [0]), "b": second}
        with pytest.raises(
            ValueError, match="columns of 'b' to include those of its baseline, 'a'"
        ):
            compare_models(models, X, X, **CONTROL)
    plan = Comparison(models, X, X, only_nested=True, **CONTROL)
    table = plan.table({(0, name): unit.score() for name, unit in plan.units(0).items()})
    assert table.control.isna().all()
    assert_frame_equal(table.drop(columns="control"), compare_models(models, X, X, cv=2))
    with pytest.raises(ValueError, match="Did you mean 'conditional'"):
        compare_models(NESTED, X, X, control="condition")


def test_units_do_not_depend_on_each_other(rng):
    X = coloured(rng, 4, 100, 3)
    y, models = listeners(rng, X[..., :1], 3), NESTED | {"two": (SHRUNK, [0, 1])}
    plan = Comparison(models, X, y, baseline="first", **CONTROL)
    units = {(s, name): u for s in plan.subjects[::-1] for name, u in plan.units(s).items()}
    results = {key: unit.score() for key, unit in units.items()}
    assert_frame_equal(
        plan.table(results),
        compare_models(models, X, y, baseline="first", **CONTROL),
        rtol=1e-9,
        atol=1e-12,
    )
    alone = Comparison(NESTED, X, {"S1": y["S1"]}, **CONTROL).units("S1")["both"]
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

"""What BoostingTRF promises beyond the contract of all linear TRFs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skstrf import BoostingTRF
from skstrf._trf.boosting.partitions import make_partitions
from skstrf._utils import memory as _memory

from .simulate import simulate

errors = pytest.mark.parametrize("error", ["l2", "l1"])


def make(**options):
    return BoostingTRF(**{"tmin": -0.02, "tmax": 0.07, "sfreq": 100, "delta": 0.02, **options})


def fitted(model):
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


@pytest.fixture
def data():
    return simulate([200, 230, 181, 250, 210, 190], n_channels=3)


@errors
@pytest.mark.parametrize("partitioning", ["interleaved", "contiguous"])
def test_n_jobs_changes_nothing(data, error, partitioning):
    X, y = data
    y[1][20:50, 1] = np.nan
    options = {"error": error, "test": True, "partitioning": partitioning}
    expected = fitted(make(**options).fit(X, y))
    for n_jobs in (2, 3):
        found = fitted(make(n_jobs=n_jobs, **options).fit(X, y))
        assert found.keys() == expected.keys()
        for name, value in found.items():
            if np.asarray(value).dtype.kind == "f":
                assert_allclose(value, expected[name], atol=1e-12)
            else:
                np.testing.assert_equal(value, expected[name])


@errors
@pytest.mark.parametrize("basis", [None, 0.05])
def test_offsets_and_units_change_no_prediction(data, error, basis):
    X, y = data
    model = make(error=error, basis=basis, test=True)
    expected, scores = np.vstack(model.fit(X, y).predict(X)), model.test_corrcoef_
    moved = [(x + np.array([1000, -30, 0])) * [1, 1e6, 1e-9] for x in X]
    model.fit(moved, [1e-13 * trial for trial in y])
    assert_allclose(1e13 * np.vstack(model.predict(moved)), expected, atol=1e-8)
    assert_allclose(model.test_corrcoef_, scores)


@errors
def test_flat_and_unmeasured_channels_change_no_other(data, error):
    X, y = data
    alone = make(error=error, test=True).fit(X, y)
    extended = [np.column_stack([np.full((len(t), 2), [0.1, np.nan]), t]) for t in y]
    model = make(error=error, test=True).fit(X, extended)
    assert not model.coef_[:2].any() and not model.n_steps_[:2].any() and model.failed_[:2].all()
    assert_allclose(model.intercept_[:2], [0.1, 0])
    assert_allclose(model.coef_[2:], alone.coef_, atol=1e-12)
    for name in ("test_corrcoef_", "test_proportion_explained_"):
        assert_allclose(getattr(model, name), [np.nan, np.nan, *getattr(alone, name)])


@errors
@pytest.mark.parametrize("padding", ["mean", "zero"])
def test_flat_and_duplicated_features_get_no_weight(data, error, padding):
    X, y = data
    model = make(error=error, basis=0.05, padding=padding)
    expected = model.fit(X, y).coef_
    model.fit([np.column_stack([x, np.full(len(x), 0.1), 3 * x[:, 0]]) for x in X], y)
    assert_allclose(model.coef_[:, :3], expected)
    assert not model.coef_[:, 3:].any()


@errors
def test_only_flat_features_predict_the_mean(data, error):
    X, y = data
    model = make(error=error, test=True).fit([np.ones_like(x) for x in X], y)
    assert model.failed_.all() and not model.coef_.any()
    assert_allclose(model.intercept_, np.vstack(y).mean(axis=0))
    assert_array_equal(model.test_corrcoef_, 0)


@errors
def test_a_channel_where_no_step_helps(error):
    x = np.random.default_rng(0).standard_normal((600, 1))
    y = np.column_stack([x[:, 0] * np.repeat([1, -1], 300), x[:, 0]])
    model = make(tmin=0, tmax=0, error=error, partitions=2).fit(x, y)
    assert_array_equal(model.failed_, [[True, True], [False, False]])
    assert not model.coef_[0].any() and not model.n_steps_[0].any()
    assert model.score(x, y) == pytest.approx(0.5)


def test_scores_exist_only_if_they_are_held_out():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((1000, 8)), rng.standard_normal((1000, 30))
    model = make(test=True, selective_stopping=1).fit(x, y)
    assert model.score(x, y) > 0.15
    assert model.test_corrcoef_.mean() < 0.02
    assert model.test_proportion_explained_.mean() < 0
    assert_allclose(model.partition_coef_.mean(axis=0), model.coef_)
    model.set_params(test=False).fit(x, y)
    assert not [name for name in fitted(model) if name.startswith(("test_", "partition_"))]


@errors
def test_a_test_partition_has_no_say_in_its_own_kernel(data, error):
    X, y = data
    before = make(error=error, test=True).fit(X, y).partition_coef_
    after = make(error=error, test=True).fit(X, [y[0], y[1][::-1], *y[2:]]).partition_coef_
    assert_allclose(after[1], before[1])
    assert not np.allclose(after[0], before[0])


def test_windows_by_name_and_the_spill_of_the_basis(data):
    X = [pd.DataFrame(x, columns=["band_0", "band_1", "word"]) for x in data[0]]
    model = make(tmin={"band": 0, "word": 0.03}, tmax=0.05, basis=0.05).fit(X, data[1])
    assert_array_equal(model.lags_, np.arange(-2, 8))
    assert not model.coef_[:, 2, model.lags_ < 1].any()
    assert model.coef_[:, :2, model.lags_ < 0].any()


def test_fitted_attributes_are_plain_data(data):
    for value in fitted(make(test=True).fit(*data)).values():
        assert np.asarray(value).dtype.kind in "bif"


@pytest.mark.parametrize(
    ("lengths", "partitioning", "pieces"),
    [
        ([100], "interleaved", [(0, 0, 33, 0), (0, 33, 67, 1), (0, 67, 100, 2)]),
        ([20] * 4, "interleaved", [(0, 0, 20, 0), (1, 0, 20, 1), (2, 0, 20, 2), (3, 0, 20, 0)]),
        ([60, 60], "interleaved", [(t, 20 * p, 20 * p + 20, p) for t in (0, 1) for p in range(3)]),
        ([32, 58], "contiguous", [(0, 0, 30, 0), (0, 30, 32, 1), (1, 0, 28, 1), (1, 28, 58, 2)]),
    ],
)
def test_pieces(lengths, partitioning, pieces):
    model = make(partitions=3, partitioning=partitioning).fit(*simulate(lengths))
    assert_array_equal(model.pieces_, pieces)
    assert_array_equal(model.runs_, [(-1, 0), (-1, 1), (-1, 2)])


@given(
    st.lists(st.integers(10, 60), min_size=1, max_size=12),
    st.integers(2, 10),
    st.sampled_from(["interleaved", "contiguous"]),
)
def test_partitions_cover_each_sample_once(lengths, count, partitioning):
    partitions = make_partitions(np.array(lengths), count, partitioning, 1)
    trials = np.repeat(np.arange(len(lengths)), lengths)
    stretches = [s for label in range(count) for s in partitions.stretches([label])]
    assert sorted(i for s in stretches for i in range(s.start, s.stop)) == [*range(sum(lengths))]
    assert all(trials[s.start] == trials[s.stop - 1] for s in stretches)
    assert [s.stop - s.start for s in partitions.stretches(range(count))] == lengths
    if partitioning == "contiguous":
        assert (np.diff(partitions.of_rows) >= 0).all()
        assert np.ptp(np.bincount(partitions.of_rows)) <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error": "l3"}, "error must be one of 'l2', 'l1'"),
        ({"delta": 0}, "delta must be a finite number, above 0"),
        ({"mindelta": 0}, "mindelta must be a finite number, above 0"),
        ({"mindelta": 0.1}, r"mindelta \(0.1\) is above delta \(0.02\)"),
        ({"partitions": 1}, "partitions must be an integer of at least 2"),
        ({"partitions": 2.5}, "partitions must be an integer"),
        ({"partitions": 2, "test": True}, "at least 3 partitions"),
        ({"partitions": 10**12}, "too few for partitions"),
        ({"partitions": 25}, "as long as the lags reach, 10 sample"),
        ({"tmin": 0.5, "tmax": 0.55}, "as long as the lags reach, 56 sample"),
        ({"partitioning": "random"}, "partitioning must be one of"),
        ({"test": 2}, "test must be one of"),
        ({"selective_stopping": -1}, "selective_stopping must be an integer of at least 0"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options).fit(*simulate([100] * 2))


def test_too_many_weights_for_l2_are_refused_and_l1_fits_them(monkeypatch):
    monkeypatch.setattr(_memory, "memory_limit", lambda: 2e8)
    X, y = simulate([600], n_features=60, n_channels=1)
    with pytest.raises(MemoryError, match=r'3,000 weights.*error="l1"'):
        make(tmin=0, tmax=0.49).fit(X, y)
    assert make(tmin=0, tmax=0.49, error="l1").fit(X, y).coef_.any()

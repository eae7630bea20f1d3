import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skstrf.features import AdapTrans, OnsetDetector


def levels(n, n_bands=2):
    return np.random.default_rng(n).uniform(0, 10, (n, n_bands))


def plain_edges(band, saturation, offsets):
    k, total = np.arange(40), 0
    weights = np.diff(np.exp(-((np.arange(11) - 5) ** 2) / 8))
    for tau, weight in zip(np.linspace(3, 5, 10), weights, strict=True):
        u = np.maximum(np.convolve(band, k * np.exp(-k / tau) / tau**2)[: len(band)], 0)
        total += weight * (np.tanh(u / (2 * saturation)) if saturation else u)
    return np.maximum(-total if offsets else total, 0)


@given(st.integers(1, 2500), st.sampled_from([None, 1e-3, 2, 30]), st.booleans())
def test_onsets_equal_the_plain_model(n, saturation, offsets):
    x = levels(n)
    ours = OnsetDetector(1000, saturation=saturation, offsets=offsets).fit_transform(x)
    assert_allclose(ours.T, [plain_edges(band, saturation, offsets) for band in x.T], atol=1e-13)


@pytest.mark.parametrize(("saturation", "offsets"), [(30, False), (None, False), (5, True)])
def test_onsets_equal_eelbrain(saturation, offsets):
    eelbrain = pytest.importorskip("eelbrain")
    x = levels(500) - 1
    dims = (eelbrain.UTS(0, 0.001, 500), eelbrain.Scalar("frequency", [1, 2]))
    theirs = eelbrain.edge_detector(eelbrain.NDVar(x, dims), saturation or 0, offsets)
    ours = OnsetDetector(1000, saturation=saturation, offsets=offsets).fit_transform(x)
    assert_allclose(ours, theirs.get_data(("time", "frequency")), atol=1e-13)


def test_slow_frames_are_held_at_the_rate_of_the_model():
    x = levels(30)
    expected = OnsetDetector(1000, 100).fit_transform(np.repeat(x, 10, axis=0))
    assert_allclose(OnsetDetector(100).fit_transform(x), expected, atol=1e-13)


def test_onsets_of_standardised_input_are_refused():
    with pytest.raises(ValueError, match="scale features after it"):
        OnsetDetector(100).fit(levels(100) - 5)


def test_adaptrans_equals_the_published_truncated_filter():
    x = levels(300, 4) - 5
    mels = np.linspace(*2595 * np.log10(1 + np.array([500, 20000]) / 700), 4)
    tau = 500 - 105 * np.log10(700 * (10 ** (mels / 2595) - 1))
    taps = np.exp(-10 / tau) ** np.arange(650)[:, None]
    padded = np.vstack([np.tile(x[0], (650, 1)), x])
    past = np.array([(padded[t : t + 650][::-1] * taps).sum(0) / taps.sum(0) for t in range(300)])
    expected = np.maximum(np.hstack([x - 0.75 * past, past - 0.75 * x]), 0)
    assert_allclose(AdapTrans(100).fit_transform(x), expected, atol=1e-11)


def test_adaptrans_takes_parameters_per_band():
    x = levels(50)
    both = AdapTrans(100, tau=[0.05, 0.2], adaptation=[0.5, 1]).fit_transform(x)
    alone = AdapTrans(100, tau=0.2, adaptation=1).fit_transform(x[:, 1:])
    assert_allclose(both[:, 1::2], alone)


@pytest.mark.parametrize("model", [OnsetDetector(100), AdapTrans(100)])
def test_no_output_depends_on_the_future_or_another_trial(model):
    x, changed = levels(60), levels(60)
    changed[40:] *= 3
    first, second = model.fit_transform([x, changed])
    assert_allclose(first[:40], second[:40], atol=1e-12)
    assert np.abs(first[40] - second[40]).max() > 0


def test_feature_names():
    x = levels(9)
    assert list(AdapTrans(100).fit(x).get_feature_names_out(["a", "b"])) == [
        "on_a",
        "on_b",
        "off_a",
        "off_b",
    ]
    assert list(OnsetDetector(100).fit(x).get_feature_names_out()) == ["onsets_x0", "onsets_x1"]
    summed = OnsetDetector(100, offsets=True, n_bands=1).fit(x)
    assert list(summed.get_feature_names_out()) == ["offsets0"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AdapTrans(100, tau=[0.1] * 3), "one for each of the 2 features"),
        (AdapTrans(100, tau=0), "above 0"),
        (AdapTrans(100, adaptation=1.5), "between 0 and 1"),
        (OnsetDetector(100, n_bands=3), "more than the 2"),
        (OnsetDetector(100, -1), "sfreq_out"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(levels(9))

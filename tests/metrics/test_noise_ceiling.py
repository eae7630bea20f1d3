import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skstrf import RidgeTRF
from skstrf.datasets import make_trf
from skstrf.metrics import corrcoef, noise_ceiling, normalized_corrcoef
from skstrf.stats import compare_models


def test_the_ceiling_is_what_the_true_response_scores():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((5000, 2))
    y = signal + rng.standard_normal((3, 5000, 2)) * [1, 2]
    y[0, :500] = np.nan
    assert_allclose(noise_ceiling(y), corrcoef(y, signal), atol=0.02)
    assert_allclose(noise_ceiling(y, of="single"), [0.5**0.5, 0.2**0.5], atol=0.03)
    assert_allclose(noise_ceiling([y * 1e-9, y * 1e-9 + 1e-6]), noise_ceiling(y))
    assert_allclose(noise_ceiling(np.array([signal, signal])), 1)


@pytest.mark.parametrize(("n_repeats", "slowness"), [(2, 0), (2, 0.8), (6, 0.8)])
def test_noise_gets_no_ceiling_and_no_score(n_repeats, slowness):
    rng = np.random.default_rng(0)
    y = lfilter([1], [1, -slowness], rng.standard_normal((n_repeats + 1, 200, 2000)), axis=1)
    assert 0.02 < np.isfinite(noise_ceiling(y[1:], level=0.05)).mean() < 0.07
    is_scored = np.isfinite(normalized_corrcoef(y[1:], y[0]))
    assert is_scored.mean() < 0.004 and (is_scored == np.isfinite(noise_ceiling(y[1:]))).all()


def test_each_subjects_ceiling_comes_from_the_others():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((4000, 1)) * [1, 0]
    y = {f"S{n}": n * (signal + n * rng.standard_normal((4000, 2))) for n in (1, 2, 1.5, 3)}
    table = noise_ceiling(y)
    assert_allclose(table[0], [corrcoef(own, signal)[0] for own in y.values()], atol=0.04)
    assert table[1].isna().all()
    with pytest.raises(ValueError, match="'short' and 'S1' differ"):
        noise_ceiling(y | {"short": signal[1:]})


def test_models_are_compared_as_a_share_of_the_ceiling():
    data = make_trf(n_trials=4, n_repeats=3, random_state=0)
    plain, share = (
        compare_models({"trf": RidgeTRF(0, 0.4, 100)}, data.X, data.y, cv=2, scoring=scoring)
        for scoring in ("corrcoef", normalized_corrcoef)
    )
    assert_allclose(share["score"], plain["score"] / noise_ceiling(data.y), atol=0.05)

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skstrf.datasets import make_trf
from tests.trf import plain


def test_the_response_is_the_kernel_applied_plus_noise_at_the_given_ratio():
    options = {"n_times": [4000, 3000], "n_features": 2, "tmin": -0.05, "tmax": 0.1}
    clean = make_trf(snr=np.inf, random_state=0, **options)
    expected = plain.stacked_lags(clean.X, range(-5, 11), "zero") @ clean.coef.reshape(4, -1).T
    assert_allclose(np.vstack(clean.y), expected, atol=1e-10)
    noise = np.vstack(make_trf(snr=0.25, random_state=0, **options).y) - expected
    assert_allclose(expected.var(axis=0) / noise.var(axis=0), 0.25, rtol=0.1)


def test_seeds_repeat_and_no_signal_means_no_kernel():
    first, second = (make_trf(snr=0, n_repeats=2, random_state=3) for _ in range(2))
    assert_array_equal(first.y[0], second.y[0])
    assert first.y[0].shape == (2, 1000, 4) and first.y[0].std() > 0 and not first.coef.any()

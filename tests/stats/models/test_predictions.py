import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import false_discovery_control

from skstrf.metrics import corrcoef
from skstrf.stats import prediction_test
from skstrf.stats._models import predictions as _predictions

OPTIONS = {"sfreq": 0.5, "block": 40, "random_state": 0}


def drifting(rng, shape, memory):
    return lfilter([1], [1, -memory], rng.normal(size=shape), axis=0)


def test_equals_a_plain_loop_over_every_order():
    rng = np.random.default_rng(0)
    pred, noise = rng.normal(size=(2, 100, 4))
    true = noise + pred * [0, 0.1, 0.2, -0.1]
    orders = itertools.permutations(range(5))
    null = np.array([corrcoef(true, pred.reshape(5, 20, 4)[[*o]].reshape(100, 4)) for o in orders])
    result = prediction_test(true, pred, n_permutations=40_000, **OPTIONS)
    assert_allclose(result.statistic, null[0])
    assert_allclose(result.pvalue, np.mean(null >= null[0], axis=0), atol=0.01)
    assert_allclose(result.corrected_pvalue, false_discovery_control(result.pvalue))


def test_false_positives_stay_near_the_level_and_effects_are_found():
    rng = np.random.default_rng(1)
    pred, true = drifting(rng, (300, 2100), 0.8), drifting(rng, (300, 2100), 0.5)
    true[:, 2000:] += 0.4 * pred[:, 2000:]
    result = prediction_test(true, pred, n_permutations=999, **OPTIONS)
    assert 0.035 < np.mean(result.pvalue[:2000] <= 0.05) < 0.07
    assert result.significant[2000:].mean() > 0.9 and result.significant[:2000].sum() < 15


@pytest.mark.parametrize("correction", ["fdr", "max", None])
def test_batches_offsets_and_dead_channels_change_nothing(monkeypatch, correction):
    rng = np.random.default_rng(2)
    pred, noise = rng.normal(size=(2, 2, 130, 3))
    true = noise + pred * [0.5, 0.1, 0]
    true[0, 10:30, 0] = np.nan
    options = OPTIONS | {"correction": correction, "n_permutations": 499}
    expected = prediction_test(true, pred, **options)
    offsets = np.array([0, 9])[:, None, None]
    dead = np.broadcast_to([np.nan, 0], (2, 130, 2))
    monkeypatch.setattr(_predictions, "_BATCH_VALUES", 1)
    result = prediction_test(
        np.dstack([true + offsets, dead]), np.dstack([pred + offsets, pred[..., :2]]), **options
    )
    assert_allclose(result.corrected_pvalue, [*expected.corrected_pvalue, np.nan, np.nan])
    assert_array_equal(result.significant[[0, 2, 3, 4]], [True, False, False, False])


def test_what_would_spoil_the_test_is_named():
    pred, *true = np.random.default_rng(3).normal(size=(3, 90, 2))
    with pytest.raises(ValueError, match="cut the test set into 4"):
        prediction_test(true[0], pred, **OPTIONS)
    slow = drifting(np.random.default_rng(0), (600, 40), 0.9)
    with pytest.raises(ValueError, match="Lengthen block"):
        prediction_test(slow[:, :20], slow[:, 20:], sfreq=1, block=3)


def test_repeats_are_tested_as_their_mean():
    pred, *true = np.random.default_rng(3).normal(size=(4, 200, 5))
    options = {"n_permutations": 99, **OPTIONS}
    found = prediction_test(true, [pred, pred, 2 * pred], **options)
    assert_allclose(found.pvalue, prediction_test(np.mean(true, axis=0), pred, **options).pvalue)
